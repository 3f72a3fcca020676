"""ID3 decision trees, and ways to show them."""

from skmini.tree._classifier import ID3Classifier
from skmini.tree._functions import (
    export_dict,
    export_graphviz,
    export_rules,
    export_sql,
    export_table,
    export_text,
    plot_tree,
)

__all__ = [
    "ID3Classifier",
    "export_dict",
    "export_graphviz",
    "export_rules",
    "export_sql",
    "export_table",
    "export_text",
    "plot_tree",
]
