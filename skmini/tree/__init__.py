"""ID3 decision trees, and ways to show them."""

from skmini.tree._classifier import ID3Classifier
from skmini.tree._export.graphviz import export_graphviz
from skmini.tree._export.plot import plot_tree
from skmini.tree._export.text import export_dict, export_rules, export_text

__all__ = [
    "ID3Classifier",
    "export_dict",
    "export_graphviz",
    "export_rules",
    "export_text",
    "plot_tree",
]
