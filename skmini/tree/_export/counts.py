"""The training rows of each class in any node. A fitted tree stores only where rows ended."""

from itertools import pairwise

import numpy as np

from skmini._core.csr import row_indices
from skmini.tree._model.tree import LOW_BITS, LOW_MASK, Tree


class ClassCounts:
    """Prefix sums of a tree's counts, sorted by class and node: a subtree's count is one range.

    Rows count as their sample weights, and `class_scale` takes the class weights out again.
    """

    def __init__(self, tree: Tree, class_scale: np.ndarray | None) -> None:
        counts, self._unit = tree.count_weight, tree.weight_unit
        if class_scale is not None:
            rows = counts / tree.weight_unit / class_scale[tree.count_class]
            rows = np.where(np.isclose(rows, rows.round(), rtol=1e-7, atol=0), rows.round(), rows)
            self._unit = 2.0 ** np.floor(61 - np.log2(rows.sum()))  # sums of integers are exact
            counts = np.ceil(rows * self._unit).astype(np.int64)
        keys = tree.count_class.astype(np.int64) << LOW_BITS | row_indices(tree.count_offsets)
        order = keys.argsort()
        self._tree, self._keys = tree, keys[order]
        self._rows_before = np.append(0, counts[order].cumsum())
        before = np.append(0, counts.cumsum())[tree.count_offsets]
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
