"""The class probabilities of a tree's nodes, and each one's most likely class."""

import numpy as np
from scipy import sparse

from skmini._core.jit import inline, kernel
from skmini._core.locks import lazy_property
from skmini.tree._model.tree import Tree

MAX_TABLE = 2**21  # nodes × classes; past this, probabilities are worked out for each call
_CLASSES_PER_CALL = 64
_TOLERANCE = 1e-12  # the share by which rounded probabilities may differ and still be equal


@inline
def _smooth(class_weight: float, weight: float, inherited: float, smoothing: float) -> float:
    """Return a class's probability in a node, given that in its parent. It takes arrays too."""
    return (class_weight + smoothing * inherited) / (weight + smoothing)


class Probabilities:
    """What each node predicts. The root has no parent, and is not smoothed."""

    def __init__(self, tree: Tree, n_classes: int, smoothing: float) -> None:
        self._tree, self._n_classes, self._smoothing = tree, n_classes, smoothing
        self._has_table = len(tree.parent) * n_classes <= MAX_TABLE

    def of(self, nodes: np.ndarray) -> np.ndarray:
        """Return a row of probabilities for each node."""
        if self._has_table:
            return self._table.take(nodes, axis=0)
        is_needed, added = np.zeros(len(self._tree.parent), bool), nodes
        while len(added):  # the nodes and their ancestors
            is_needed[added] = True
            added = np.unique(self._tree.parent[added].clip(0))
            added = added[~is_needed[added]]
        return self._tabulate(np.flatnonzero(is_needed), is_needed.cumsum()[nodes] - 1)

    def most_likely(self, nodes: np.ndarray) -> np.ndarray:
        """Return each node's most likely class; of equal ones, the first."""
        return self._best_classes.take(nodes)

    @lazy_property
    def _table(self) -> np.ndarray:
        every = np.arange(len(self._tree.parent))
        return self._tabulate(every, every)

    @lazy_property
    def _by_class(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The tree's counts as a CSC matrix: `indptr` by class, nodes and weights."""
        tree = self._tree
        counts = tree.count_weight, tree.count_class, tree.count_offsets
        matrix = sparse.csr_array(counts, (len(tree.parent), self._n_classes)).tocsc()
        return matrix.indptr, matrix.indices, matrix.data

    def _tabulate(self, nodes: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """Return the probabilities of `nodes[wanted]`. `nodes` rise, and include all ancestors."""
        tree, (indptr, count_nodes, count_weights) = self._tree, self._by_class
        parents, weight = nodes.searchsorted(tree.parent[nodes]), tree.weight[nodes, None]
        depth = tree.depth[nodes]
        levels = np.split(depth.argsort(), np.bincount(depth).cumsum()[:-1])[1:]
        bounds = np.union1d(nodes, tree.end[nodes])
        starts, ends = bounds.searchsorted(nodes), bounds.searchsorted(tree.end[nodes])
        result, step = np.empty((len(wanted), self._n_classes)), 1 + MAX_TABLE // len(bounds)
        for first in range(0, self._n_classes, step):
            sizes = np.diff(indptr[first : first + step + 1])
            part = slice(indptr[first], indptr[first] + sizes.sum())
            before = np.zeros((len(bounds), len(sizes)), np.int64)
            at = (
                bounds.searchsorted(count_nodes[part], "right"),
                np.arange(len(sizes)).repeat(sizes),
            )
            np.add.at(before, at, count_weights[part])
            before.cumsum(axis=0, out=before)
            table = (before[ends] - before[starts]) / tree.weight_unit
            table[0] /= weight[0]
            for level in levels:
                inherited = table[parents[level]]
                table[level] = _smooth(table[level], weight[level], inherited, self._smoothing)
            result[:, first : first + step] = table[wanted]
        # Make the likeliest classes equal where only rounding tells them apart.
        highest = result.max(axis=1, keepdims=True)
        np.copyto(result, highest, where=result >= highest * (1 - _TOLERANCE))
        return result

    @lazy_property
    def _best_classes(self) -> np.ndarray:
        if self._has_table:
            return self._table.argmax(axis=1)
        tree, (indptr, nodes, weights) = self._tree, self._by_class
        best, sums, visited = np.zeros((3, len(tree.parent)), np.int64)
        highest, own = np.zeros((2, len(tree.parent)))
        scratch = sums, visited, own
        for first in range(0, self._n_classes, _CLASSES_PER_CALL):
            counts = indptr[first : first + _CLASSES_PER_CALL + 1], nodes, weights
            _compare_classes(tree, self._smoothing, first, counts, scratch, best, highest)
        _compare_parents(tree, self._smoothing, best, highest)
        return best


@kernel
def _compare_classes(
    tree: Tree,
    smoothing: float,
    first_class: int,
    counts: tuple[np.ndarray, ...],
    scratch: tuple[np.ndarray, ...],
    best: np.ndarray,
    highest: np.ndarray,
) -> None:
    """Update each node's `best` class and its `highest` probability, with those that reached it."""
    (indptr, nodes, weights), (sums, visited, own) = counts, scratch
    for class_ in range(len(indptr) - 1):
        n_visited = 0  # the nodes that the class reached, each before its parent
        for at in range(indptr[class_ + 1] - 1, indptr[class_] - 1, -1):
            node, previous = nodes[at], nodes[at - 1] if at > indptr[class_] else -1
            sums[node] += weights[at]
            while node > previous:  # the rest of the way is the previous node's too
                visited[n_visited], n_visited = node, n_visited + 1
                if node:
                    sums[tree.parent[node]] += sums[node]
                node = tree.parent[node]
        for node in visited[:n_visited][::-1]:
            class_weight, sums[node] = sums[node] / tree.weight_unit, 0
            inherited = own[tree.parent[node]] if node else class_weight / tree.weight[0]
            own[node] = _smooth(class_weight, tree.weight[node], inherited, smoothing)
            if own[node] * (1 - _TOLERANCE) > highest[node]:
                best[node], highest[node] = first_class + class_, own[node]


@kernel
def _compare_parents(tree: Tree, smoothing: float, best: np.ndarray, highest: np.ndarray) -> None:
    """Give a node its parent's best class where that wins with no row of its own."""
    for node in range(1, len(best)):
        parent = tree.parent[node]
        inherited = _smooth(0.0, tree.weight[node], highest[parent], smoothing)
        margin = 1 + _TOLERANCE if best[parent] < best[node] else 1 - _TOLERANCE
        if inherited * margin > highest[node]:
            best[node], highest[node] = best[parent], inherited
