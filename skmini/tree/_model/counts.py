"""The training rows of each class in any node. A fitted tree stores only where rows ended."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from skmini._core.csr import row_indices
from skmini.tree._model.tree import LOW_BITS, LOW_MASK, Tree


class RowCounts(NamedTuple):
    """The rows of each class that ended in each node, counted by their sample weights alone."""

    nodes: np.ndarray
    classes: np.ndarray
    rows: np.ndarray

    @classmethod
    def of_tree(cls, tree: Tree, weight_unit: float) -> "RowCounts":
        """Return the counts of a tree that had no class weights."""
        nodes = row_indices(tree.count_offsets)
        return cls(nodes, tree.count_class, tree.count_weight / weight_unit)

    @classmethod
    def of_rows(cls, nodes: np.ndarray, classes: np.ndarray, weights: Any) -> "RowCounts":
        """Return the counts of rows that ended in `nodes`. `weights` may be None."""
        keys, inverse = np.unique(nodes << LOW_BITS | classes, return_inverse=True)
        rows = np.bincount(inverse, weights).astype(np.float64)
        return cls(keys[rows > 0] >> LOW_BITS, keys[rows > 0] & LOW_MASK, rows[rows > 0])


class ClassCounts:
    """Prefix sums of row counts, sorted by class and node: a subtree's count is one range."""

    def __init__(self, tree: Tree, row_counts: RowCounts) -> None:
        nodes, classes, rows = row_counts  # in the order of the nodes
        self._unit = 2.0 ** np.floor(61 - np.log2(rows.sum()))  # sums of integers are exact
        counts = np.ceil(rows * self._unit).astype(np.int64)
        keys = classes.astype(np.int64) << LOW_BITS | nodes
        order = keys.argsort()
        self._tree, self._keys = tree, keys[order]
        self._rows_before = np.append(0, counts[order].cumsum())
        before = np.append(0, counts.cumsum())[nodes.searchsorted(np.arange(len(tree.end) + 1))]
        self.reached = (before[tree.end] - before[:-1]) / self._unit  # the rows of all classes

    def of(self, nodes: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Return the rows of each class that reached each node. The arguments are broadcast."""
        return self._between(nodes, self._tree.end[nodes], classes)

    def ended_in(self, nodes: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Return the rows of each class that went no further than each node."""
        return self._between(nodes, nodes + 1, classes)

    def by_node(self) -> list[dict[int, float]]:
        """Return, for each node, the rows of each class that reached it."""
        nodes, classes = self._keys & LOW_MASK, self._keys >> LOW_BITS
        # Add each count's ancestors, up to the first that the class's previous count has added.
        previous = np.append(-1, np.where(classes[1:] == classes[:-1], nodes[:-1], -1))
        found = []
        while len(nodes):
            found.append(nodes << LOW_BITS | classes)
            nodes = self._tree.parent[nodes].astype(np.int64)
            is_new = nodes > previous
            nodes, classes, previous = nodes[is_new], classes[is_new], previous[is_new]
        pairs = np.sort(np.concatenate(found))
        nodes, classes = pairs >> LOW_BITS, pairs & LOW_MASK
        counts = list(zip(classes.tolist(), self.of(nodes, classes).tolist(), strict=True))
        bounds = nodes.searchsorted(np.arange(len(self.reached) + 1)).tolist()
        return [dict(counts[start:stop]) for start, stop in pairwise(bounds)]

    def _between(self, starts: np.ndarray, stops: np.ndarray, classes: np.ndarray) -> np.ndarray:
        first, last = (
            self._rows_before[self._keys.searchsorted(classes << LOW_BITS | bound)]
            for bound in (starts, stops)
        )
        return (last - first) / self._unit
