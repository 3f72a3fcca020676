"""The class probabilities of a tree's nodes."""

import numpy as np

from skmini._core.csr import row_indices
from skmini._core.jit import kernel
from skmini._core.locks import lazy_property
from skmini.tree._model.tree import Tree

MAX_TABLE = 2**21  # nodes × classes; past this, probabilities are worked out for each call
_CELLS_PER_BATCH = 2**17
_COUNTS_PER_CALL = 10_000_000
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
        return self._work_out(distinct).take(positions, axis=0)

    def log_of(self, nodes: np.ndarray) -> np.ndarray:
        """Return the logarithms of what `of` gives."""
        with np.errstate(divide="ignore"):
            if self._has_table:
                return self._log_table.take(nodes, axis=0)
            return np.log(self.of(nodes))

    def most_likely(self, nodes: np.ndarray) -> np.ndarray:
        """Return each node's most likely class; of equal ones, the first."""
        known = self._known_classes  # read once: another thread's first call may replace it
        classes = known.take(nodes)
        if not np.count_nonzero(is_new := classes < 0):
            return classes
        if self._has_table:
            known[:] = self._table.argmax(axis=1)
        else:
            new, step = np.unique(nodes[is_new]), 1 + _CELLS_PER_BATCH // self._n_classes
            for batch in np.split(new, range(step, len(new), step)):
                known[batch] = self._work_out(batch).argmax(axis=1)
        return known.take(nodes)

    @lazy_property
    def _table(self) -> np.ndarray:
        tree = self._tree
        before = np.zeros((len(tree.parent) + 1, self._n_classes), np.int64)
        before[1 + row_indices(tree.count_offsets), tree.count_class] = tree.count_weight
        before.cumsum(axis=0, out=before)
        table = (before[tree.end] - before[:-1]) / tree.weight_unit
        if self._smoothing:
            _smooth(tree.parent, tree.weight, self._smoothing, table)
        else:
            table /= tree.weight[:, None]
        return self._restore_ties(table)

    @lazy_property
    def _log_table(self) -> np.ndarray:
        return np.log(self._table)

    @lazy_property
    def _known_classes(self) -> np.ndarray:
        """Each node's most likely class, or -1 until it is worked out. A pure node's is plain."""
        tree = self._tree
        is_plain = (tree.errors == 0) & (self._smoothing == 0)
        return np.where(is_plain, tree.count_class[tree.count_offsets[:-1]], np.intp(-1))

    def _work_out(self, nodes: np.ndarray) -> np.ndarray:
        rows, done = np.zeros((len(nodes), self._n_classes)), 0
        sums = np.zeros(self._n_classes, np.int64)
        while done < len(nodes):
            done += _unroll(self._tree, self._smoothing, nodes[done:], rows[done:], sums)
        return self._restore_ties(rows)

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


@kernel
def _unroll(
    tree: Tree, smoothing: float, nodes: np.ndarray, rows: np.ndarray, sums: np.ndarray
) -> int:
    """Fill the zeroed `rows` of the first few nodes, and return how many.

    The formula is unrolled towards the root, until the ancestors' share no longer counts.
    """
    n_done = n_counts = 0
    while n_done < len(nodes) and n_counts < _COUNTS_PER_CALL:
        node, row, share = nodes[n_done], rows[n_done], 1.0
        while share > _NEGLIGIBLE:
            to_parent = smoothing if node else 0.0
            share /= tree.weight[node] + to_parent
            start, stop = tree.count_offsets[node], tree.count_offsets[tree.end[node]]
            for at in range(start, stop):  # as whole numbers first, so that ties stay ties
                sums[tree.count_class[at]] += tree.count_weight[at]
            for class_ in tree.count_class[start:stop]:
                row[class_] += share * (sums[class_] / tree.weight_unit)
                sums[class_] = 0
            node, share, n_counts = tree.parent[node], share * to_parent, n_counts + stop - start
        n_done += 1
    return n_done
