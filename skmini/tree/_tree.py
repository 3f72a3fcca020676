"""The fitted tree as plain arrays, and how a grown tree becomes one."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from skmini.tree._grower import Grown
from skmini.tree._records import NO_COLUMN, RANK_SHIFT, STAY
from skmini.tree._storage import Features
from skmini.tree._weights import Weights

_POWERS_OF_TEN = np.array([float(10**power) for power in range(23)])  # those that are exact


class Tree(NamedTuple):
    """A tree's nodes in depth-first order: a subtree is the range `node:end[node]`."""

    parent: np.ndarray  # -1 for the root
    end: np.ndarray
    depth: np.ndarray
    column: np.ndarray  # NO_COLUMN for a leaf
    threshold: np.ndarray  # the first child takes values up to this; NaN if there is none
    missing: np.ndarray  # the branch of missing numbers: STAY, LEFT or RIGHT
    weight: np.ndarray  # of the training rows that reached the node
    errors: np.ndarray  # the part of that weight outside the largest class
    impurity: np.ndarray
    gain: np.ndarray  # the fall in impurity that the node's split brings
    # The categories that lead to each child, sorted by the child's parent and then by code.
    edge_child: np.ndarray
    edge_code: np.ndarray
    # The classes of the training rows that ended in each node, laid out like a CSR matrix. Storing
    # no more than these keeps the tree smaller than the data, however many classes there are.
    count_offsets: np.ndarray
    count_class: np.ndarray
    count_weight: np.ndarray  # whole numbers
    weight_unit: float  # the `count_weight` of one row

    def children(self, node: int) -> list[int]:
        """Return a node's children, in the order of their branches."""
        children, child = [], node + 1
        while child < self.end[node]:
            children.append(child)
            child = int(self.end[child])
        return children

    def class_weights(self, node: int, n_classes: int) -> np.ndarray:
        """Return the weight of each class among the training rows that reached a node."""
        counts = slice(self.count_offsets[node], self.count_offsets[self.end[node]])
        totals = np.zeros(n_classes, np.int64)
        np.add.at(totals, self.count_class[counts], self.count_weight[counts])
        return totals / self.weight_unit

    def cut(self, becomes_leaf: np.ndarray) -> "Tree":
        """Return the tree without the nodes below those of a mask."""
        n_nodes = len(self.parent)
        cut_until = np.maximum.accumulate(np.where(becomes_leaf, self.end, 0))
        is_kept = np.append(True, cut_until[:-1] <= np.arange(1, n_nodes))
        kept = np.flatnonzero(is_kept)
        number = np.append(0, is_kept.cumsum()).astype(np.int32)
        is_leaf, has_edge = becomes_leaf[kept], is_kept[self.edge_child]
        # A new leaf's counts run up to the next node that is kept, so they cover its old subtree.
        offsets = self.count_offsets[np.append(kept, n_nodes)]
        return Tree(
            np.append(np.int32(-1), number[self.parent[kept[1:]]]),
            number[self.end[kept]],
            self.depth[kept],
            np.where(is_leaf, NO_COLUMN, self.column[kept]),
            np.where(is_leaf, np.nan, self.threshold[kept]),
            np.where(is_leaf, STAY, self.missing[kept]),
            self.weight[kept],
            self.errors[kept],
            self.impurity[kept],
            np.where(is_leaf, 0.0, self.gain[kept]),
            number[self.edge_child[has_edge]],
            self.edge_code[has_edge],
            *_merge_counts(offsets, self.count_class, self.count_weight),
            self.weight_unit,
        )


def assemble_tree(grown: Grown, features: Features, classes: np.ndarray, weights: Weights) -> Tree:
    """Put the nodes in order, and work out their links from the positions that they own."""
    nodes = grown.nodes.take(np.argsort(grown.nodes["start"] << RANK_SHIFT | grown.nodes["depth"]))
    start, depth = np.ascontiguousarray(nodes["start"]), nodes["depth"]

    by_level = np.argsort(level_keys := depth << RANK_SHIFT | start)
    level_keys = level_keys[by_level]
    parent = np.empty(len(nodes), np.int32)
    parent[by_level] = by_level[level_keys.searchsorted(level_keys - 2**RANK_SHIFT, "right") - 1]
    parent[0] = -1

    edges = grown.edges
    edge_child = by_level[level_keys.searchsorted(edges["depth"] << RANK_SHIFT | edges["start"])]
    edge_order = np.argsort(parent[edge_child].astype(np.int64) << RANK_SHIFT | edges["rank"])

    column = nodes["column"].astype(np.int32)
    at = np.flatnonzero((column != NO_COLUMN) & ~features.is_category[column])
    threshold, missing = np.full(len(nodes), np.nan), np.full(len(nodes), STAY, np.int8)
    if len(at):
        position = ((~features.is_category).cumsum() - 1)[column[at]]
        low, high = (features.numbers[nodes[row][at], position] for row in ("low_row", "high_row"))
        threshold[at] = _place_thresholds(low.astype(np.float64), high.astype(np.float64))
        missing[at] = nodes["missing"][at]

    rows, unit = grown.rows, weights.weight_unit
    row_weights = weights.weights[rows] if len(weights.weights) else np.ones(len(rows), np.int64)
    scaled_weight = nodes["scale"] * nodes["weight"]
    return Tree(
        parent,
        start.searchsorted(nodes["stop"]).astype(np.int32),
        depth.astype(np.int32),
        column,
        threshold,
        missing,
        nodes["weight"] / unit,
        (nodes["weight"] - nodes["majority"]) / unit,
        nodes["impurity"] / scaled_weight,
        np.where(nodes["gain"] > nodes["tolerance"], nodes["gain"] / scaled_weight, 0.0),
        edge_child[edge_order].astype(np.int32),
        (edges["rank"][edge_order] - 1).astype(np.int32),
        *_merge_counts(np.append(start, len(rows)), classes[rows], row_weights),
        unit,
    )


def _merge_counts(
    offsets: np.ndarray, classes: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Add up the weights of equal classes within each node."""
    counts = sparse.csr_array((weights, classes, offsets.astype(np.int32)), copy=True)
    counts.sum_duplicates()
    return counts.indptr, counts.indices, counts.data


def _place_thresholds(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Return a number between each pair, or infinity where `high` is missing.

    It is their midpoint, less the decimals that move it by under a thousandth of the gap, so that a
    rule can show it in full.
    """
    middle = low / 2 + high / 2
    _, gap_exponent = np.frexp(high / 2 - low / 2)
    decimals = np.ceil((10 - gap_exponent) * 0.30103).astype(int).clip(1)
    with np.errstate(over="ignore", invalid="ignore"):
        power = _POWERS_OF_TEN.take(decimals, mode="clip")
        short = np.rint(middle * power) / power + 0.0
        is_close = np.abs(short - middle) <= (high / 2 - low / 2) / 500
    threshold = np.where(is_close, short, middle)
    # Between neighbouring floats, the midpoint is rounded to one or the other.
    threshold = np.where((low <= threshold) & (threshold < high), threshold, low)
    return np.where(np.isnan(high), np.inf, threshold)
