"""Checks a loaded tree, since the kernels follow its arrays without looking."""

import numpy as np

from skmini._core.data.schema import Schema
from skmini.tree._model.counts import RowCounts
from skmini.tree._model.tree import LOW_BITS, NO_COLUMN, RIGHT, STAY, Tree

# By the array that they are as long as.
_DTYPES = {
    "parent": {
        **dict.fromkeys(["parent", "end", "depth", "column"], "i4"),
        **dict.fromkeys(["threshold", "weight", "errors", "impurity", "gain"], "f8"),
        "missing": "i1",
    },
    "edge_child": {"edge_child": "i4", "edge_code": "i4"},
    "count_offsets": {"count_offsets": "i4"},
    "count_class": {"count_class": "i4", "count_weight": "i8"},
}


def check_tree(tree: Tree, schema: Schema, n_classes: int) -> None:
    """Raise ValueError unless the arrays form a tree on these columns and classes."""
    for first, dtypes in _DTYPES.items():
        for name, dtype in dtypes.items():
            array, shape = getattr(tree, name), (len(getattr(tree, first)),)
            is_array = isinstance(array, np.ndarray)
            _require(is_array and array.dtype == dtype and array.shape == shape, f"{name} array")
    _check_nodes(tree)
    _check_splits(tree, schema)
    _check_counts(tree, n_classes)


def check_row_counts(counts: RowCounts, n_nodes: int, n_classes: int) -> None:
    """Raise ValueError unless the counts are positive, and of these nodes and classes."""
    nodes, classes, rows = counts
    _require(nodes.shape == classes.shape == rows.shape and rows.min() > 0, "row counts")
    _require(np.diff(nodes, prepend=0, append=n_nodes - 1).min() >= 0, "row counts")
    _require(classes.min() >= 0 and classes.max() < n_classes, "row counts")


def _check_nodes(tree: Tree) -> None:
    n_nodes, parent = len(tree.parent), tree.parent[1:]
    children, end = np.arange(1, n_nodes), tree.end[1:]
    _require(n_nodes and (tree.parent[0], tree.depth[0], tree.end[0]) == (-1, 0, n_nodes), "root")
    _require(((parent >= 0) & (parent < children)).all(), "parents")
    _require((tree.depth[1:] == tree.depth[parent] + 1).all(), "depths")
    _require(((children < end) & (end <= tree.end[parent])).all(), "subtrees")
    # A subtree is its root, directly followed by its children's subtrees.
    below = np.bincount(parent, end - children, n_nodes)
    has_sibling = end < tree.end[parent]
    _require((below == tree.end - np.arange(1, n_nodes + 1)).all(), "subtrees")
    _require((tree.parent[end[has_sibling]] == parent[has_sibling]).all(), "subtrees")


def _check_splits(tree: Tree, schema: Schema) -> None:
    n_nodes, column, child = len(tree.parent), tree.column, tree.edge_child
    _require(column.min() >= NO_COLUMN and column.max() < len(schema.categories), "columns")
    is_inner, n_children = column != NO_COLUMN, np.bincount(tree.parent[1:], minlength=n_nodes)
    is_category = is_inner & schema.is_categorical[column]
    is_number = is_inner & ~is_category
    _require(np.where(is_category, n_children >= 2, n_children == 2 * is_number).all(), "branches")
    _require((np.isnan(tree.threshold) != is_number).all(), "thresholds")
    _require(((tree.missing >= STAY) & (tree.missing <= RIGHT * is_number)).all(), "missing values")

    _require(((child > 0) & (child < n_nodes)).all(), "edges")
    has_edge, owners = np.bincount(child, minlength=n_nodes) > 0, tree.parent[child]
    _require((has_edge[1:] == is_category[tree.parent[1:]]).all(), "edges")
    n_codes = np.zeros(len(schema.categories), np.int64)
    n_codes[schema.category_columns] = [len(each) for each in schema.categories if each is not None]
    _require(((tree.edge_code >= -1) & (tree.edge_code < n_codes[column[owners]])).all(), "codes")
    _require((np.diff((owners.astype(np.int64) << LOW_BITS) + tree.edge_code) > 0).all(), "codes")


def _check_counts(tree: Tree, n_classes: int) -> None:
    offsets, classes = tree.count_offsets.astype(np.int64), tree.count_class
    _require(len(offsets) == len(tree.parent) + 1, "counts")
    _require(offsets[0] == 0 and offsets[-1] == len(classes), "counts")
    _require((np.diff(offsets) >= (tree.column == NO_COLUMN)).all(), "counts")
    _require(classes.min() >= 0 and classes.max() < n_classes, "classes")
    _require(np.isin(np.flatnonzero(np.diff(classes) <= 0) + 1, offsets).all(), "classes")
    _require(tree.count_weight.min() > 0 and 0 < tree.weight_unit < np.inf, "weights")
    _require(tree.weight.min() > 0 and np.isfinite(tree.weight.sum()), "weights")


def _require(condition: object, part: str) -> None:
    if not condition:
        raise ValueError(f"tree_ is damaged: look at its {part}.")
