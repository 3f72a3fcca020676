"""The class probabilities of a tree's nodes."""

from functools import cached_property

import numpy as np

from skmini._core.jit import kernel
from skmini.tree._tree import Tree

MAX_TABLE = 2**21  # nodes × classes; past this, probabilities are worked out for each call
_NEGLIGIBLE = 2.0**-60
_TOLERANCE = 1e-12  # the share by which rounded weights may differ and still be equal


class Probabilities:
    """Gives a node (class weights + smoothing × its parent's probabilities) / (weight + smoothing).

    The root has no parent, and is not smoothed.
    """

    def __init__(self, tree: Tree, n_classes: int, smoothing: float) -> None:
        self._tree, self._n_classes, self._smoothing = tree, n_classes, smoothing
        self._has_table = len(tree.parent) * n_classes <= MAX_TABLE

    def of(self, nodes: np.ndarray) -> np.ndarray:
        """Return a row of probabilities for each node."""
        if self._has_table:
            return self._table.take(nodes, axis=0)
        distinct, positions = np.unique(nodes, return_inverse=True)
        return np.array([self._of_node(node) for node in distinct.tolist()])[positions]

    def most_likely(self, nodes: np.ndarray) -> np.ndarray:
        """Return each node's most likely class; of equal ones, the first."""
        if self._has_table:
            return self._most_likely.take(nodes)
        distinct, positions = np.unique(nodes, return_inverse=True)
        return np.array([self._of_node(node).argmax() for node in distinct.tolist()])[positions]

    @cached_property
    def _table(self) -> np.ndarray:
        tree = self._tree
        before = np.zeros((len(tree.parent) + 1, self._n_classes), np.int64)
        owners = np.arange(1, len(before)).repeat(np.diff(tree.count_offsets))
        before[owners, tree.count_class] = tree.count_weight
        before.cumsum(axis=0, out=before)
        table = (before[tree.end] - before[:-1]) / tree.weight_unit
        if self._smoothing:
            _smooth(tree.parent, tree.weight, self._smoothing, table)
        else:
            table /= tree.weight[:, None]
        return self._restore_ties(table)

    @cached_property
    def _most_likely(self) -> np.ndarray:
        return self._table.argmax(axis=1)

    def _of_node(self, node: int) -> np.ndarray:
        """Unroll the formula towards the root, until the ancestors' share no longer counts."""
        tree, probabilities, share = self._tree, np.zeros(self._n_classes), 1.0
        while share > _NEGLIGIBLE:
            smoothing = self._smoothing if node else 0.0
            share /= tree.weight[node] + smoothing
            probabilities += share * tree.class_weights(node, self._n_classes)
            node, share = tree.parent[node], share * smoothing
        return self._restore_ties(probabilities)

    def _restore_ties(self, probabilities: np.ndarray) -> np.ndarray:
        """Make the likeliest classes equal where only the rounding of weights tells them apart."""
        if self._tree.weight_unit != 1:
            highest = probabilities.max(axis=-1, keepdims=True)
            np.copyto(probabilities, highest, where=probabilities >= highest * (1 - _TOLERANCE))
        return probabilities


@kernel
def _smooth(parent: np.ndarray, weight: np.ndarray, smoothing: float, table: np.ndarray) -> None:
    """Turn each node's class weights into probabilities, parents first."""
    for class_ in range(table.shape[1]):
        table[0, class_] /= weight[0]
    for node in range(1, len(parent)):
        for class_ in range(table.shape[1]):
            table[node, class_] += smoothing * table[parent[node], class_]
            table[node, class_] /= weight[node] + smoothing
