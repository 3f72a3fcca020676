"""The weight of a class in any node of a fitted tree, which stores only where rows ended."""

import numpy as np

from skmini._core.csr import row_indices
from skmini.tree._model.tree import LOW_BITS, LOW_MASK, Tree


class ClassCounts:
    """Prefix sums of a tree's counts, sorted by class and node: a subtree's count is one range."""

    def __init__(self, tree: Tree) -> None:
        nodes = row_indices(tree.count_offsets)
        keys = tree.count_class.astype(np.int64) << LOW_BITS | nodes
        order = keys.argsort()
        self._tree, self._keys = tree, keys[order]
        self._weight_before = np.append(0, tree.count_weight[order].cumsum())

    def of(self, nodes: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Return the weight of each class among the training rows that reached each node."""
        first, last = (
            self._weight_before[self._keys.searchsorted(classes << LOW_BITS | bound)]
            for bound in (nodes, self._tree.end[nodes])
        )
        return (last - first) / self._tree.weight_unit

    def present(self) -> tuple[np.ndarray, np.ndarray]:
        """Return every pair of a node and a class that reached it, in order."""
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
        return pairs >> LOW_BITS, pairs & LOW_MASK
