"""scikit-learn's tree, set up in each way that it can take a user's table."""

from typing import Any

import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier


def scikit_learn_trees(X: Any, y: Any, **parameters: Any) -> dict[str, Any]:
    """Return unfitted trees by name: one for numbers, or one for each way to read categories."""
    parameters = {"criterion": "entropy", "random_state": 0, **parameters}
    is_frame = isinstance(X, pd.DataFrame)
    text = [name for name in X if X[name].dtype.kind not in "biuf"] if is_frame else []
    if not text:
        return {"scikit-learn": DecisionTreeClassifier(**parameters)}
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False, dtype="float32")
    columns = make_column_transformer((encoder, text), remainder="passthrough")
    trees = {"scikit-learn, one-hot": make_pipeline(columns, DecisionTreeClassifier(**parameters))}
    has_native = "categorical_features" in DecisionTreeClassifier().get_params()
    if has_native and len(set(y)) == 2 and X[text].nunique().max() < 255:
        native = DecisionTreeClassifier(categorical_features=text, **parameters)
        trees["scikit-learn, native"] = native
    return trees


def with_prefix(tree: Any, grid: dict[str, Any]) -> dict[str, Any]:
    """Address a grid of parameters to a tree that may be the end of a pipeline."""
    prefix = f"{tree.steps[-1][0]}__" if hasattr(tree, "steps") else ""
    return {prefix + name: values for name, values in grid.items()}
