"""The weight of a class in any node of a fitted tree, which stores only where rows ended."""

import numpy as np

from skmini._core.csr import row_indices
from skmini.tree._growth.records import ITEM_MASK, RANK_SHIFT
from skmini.tree._model.tree import Tree


class ClassWeights:
    """Orders a tree's counts by class and then by node, so that a subtree's of one are a range."""

    def __init__(self, tree: Tree) -> None:
        owners = row_indices(tree.count_offsets)
        keys = tree.count_class.astype(np.int64) << RANK_SHIFT | owners
        order = keys.argsort()
        self._tree, self._keys = tree, keys[order]
        self._weight_before = np.append(0, tree.count_weight[order].cumsum())

    def of(self, nodes: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Return the weight of each class among the training rows that reached each node."""
        first, last = (
            self._weight_before[self._keys.searchsorted(classes << RANK_SHIFT | bound)]
            for bound in (nodes, self._tree.end[nodes])
        )
        return (last - first) / self._tree.weight_unit

    def present(self) -> tuple[np.ndarray, np.ndarray]:
        """Return every pair of a node and a class that reached it, in order."""
        nodes, classes = self._keys & ITEM_MASK, self._keys >> RANK_SHIFT
        # Each count climbs until it meets the way up from its class's count before.
        previous = np.append(-1, np.where(classes[1:] == classes[:-1], nodes[:-1], -1))
        found = []
        while len(nodes):
            found.append(nodes << RANK_SHIFT | classes)
            nodes = self._tree.parent[nodes].astype(np.int64)
            is_new = nodes > previous
            nodes, classes, previous = nodes[is_new], classes[is_new], previous[is_new]
        pairs = np.sort(np.concatenate(found))
        return pairs >> RANK_SHIFT, pairs & ITEM_MASK
