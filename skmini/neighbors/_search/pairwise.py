"""Indexes that compute every pair's distance: for ratios, SciPy's metrics, functions, matrices."""

from collections.abc import Callable
from copy import copy
from itertools import product, starmap
from typing import Any

import numpy as np
from scipy import sparse

from skmini._core.csr import CSR, from_scipy
from skmini._core.jit import kernel, signed, unsigned
from skmini._core.memory import as_readonly
from skmini._core.parallel import Executor
from skmini.neighbors._distances.metrics import Gower, GowerColumns, Ratio
from skmini.neighbors._primitives.rows import copy_rows
from skmini.neighbors._primitives.top_k import Cutoff, Found, Neighbors, keep_entries
from skmini.neighbors._search.base import Index, as_dense
from skmini.neighbors._search.brute import accumulate, scan


class _ScanIndex(Index):
    """Computes the distance to every active row, in about `pair_cost` nanoseconds each."""

    def __init__(self, rows: Any, active: np.ndarray, pair_cost: float, executor: Executor) -> None:
        self._rows = rows if sparse.issparse(rows) else copy_rows(rows, executor)
        self._active, self._pair_cost = active, pair_cost

    def _distances(self, queries: Any, part: slice) -> np.ndarray:
        """Return queries x a slice of the active rows, without NaN, and perhaps padded."""
        raise NotImplementedError

    def take(self, indices: np.ndarray) -> Any:
        return self._rows[indices]

    def query_cost(self, k: int) -> float:
        return len(self._active) * self._pair_cost

    def _search(self, queries: Any, cutoff: Cutoff) -> Found:
        for which, found in scan(self._distances, queries, self._active, cutoff):
            yield which, cutoff.apply(found)


class RatioIndex(_ScanIndex):
    """Searches under a `Ratio`."""

    def __init__(self, rows: Any, active: np.ndarray, metric: Ratio, executor: Executor) -> None:
        super().__init__(rows, active, 1 + rows.shape[1] / 10, executor)
        self._metric, self._values = metric, as_readonly(metric.prepare(self._rows))

    def with_columns(self, columns: GowerColumns) -> "RatioIndex":
        """Return an index of the same rows under Gower's metric with other ranges."""
        assert isinstance(self._metric, Gower)
        other = copy(self)
        other._metric = Gower(columns, self._metric.weights)
        other._values = as_readonly(other._metric.prepare(self._rows))
        return other

    def _search(self, queries: Any, cutoff: Cutoff) -> Found:
        return super()._search(as_dense(self._metric.prepare(as_dense(queries))), cutoff)

    def _distances(self, queries: np.ndarray, part: slice) -> np.ndarray:
        metric = self._metric
        ratio = metric.numerator, metric.denominator, metric.undefined
        ratios = accumulate(queries, self._values, self._active[part], *ratio)
        return metric.finish(ratios)


class PairwiseIndex(_ScanIndex):
    """Asks `pairwise(queries, rows)` for a matrix of distances. NaN counts as infinitely far."""

    def __init__(
        self,
        rows: Any,
        active: np.ndarray,
        pairwise: Callable[[Any, Any], np.ndarray],
        executor: Executor,
        dtype: type = np.float64,
        holds_gil: bool = False,
    ) -> None:
        pair_cost = 5000 if holds_gil else 3 + rows.shape[1]
        super().__init__(rows, active, pair_cost, executor)
        self._pairwise, self._dtype, self.holds_gil = pairwise, dtype, holds_gil
        targets = self._rows if len(active) == rows.shape[0] else self._rows[active]
        self._targets: Any = targets.astype(dtype, copy=False)
        pairwise(self._targets[:1], self._targets[:1])  # bad parameters should fail in fit

    def _search(self, queries: Any, cutoff: Cutoff) -> Found:
        queries = sparse.csr_array(queries) if sparse.issparse(self._rows) else as_dense(queries)
        return super()._search(queries.astype(self._dtype), cutoff)

    def _distances(self, queries: Any, part: slice) -> np.ndarray:
        distances = self._pairwise(queries, self._targets[part])
        return np.fmin(distances, np.inf, out=distances)


class MatrixIndex(_ScanIndex):
    """Each query is a dense row of its distances to the training rows, or a sparse one.

    A sparse row lists only some of them, so it may yield fewer than k.
    """

    def __init__(self, rows: Any, active: np.ndarray, executor: Executor) -> None:
        n_listed = rows.nnz / rows.shape[0] + 1 if sparse.issparse(rows) else None
        pair_cost = 1 if n_listed is None else 20 * n_listed / len(active)
        super().__init__(rows if n_listed is None else rows.copy(), active, pair_cost, executor)
        self._is_active = np.zeros(rows.shape[0], bool)
        self._is_active[active] = True

    def copy_nearest(self, queries: Any, distances: np.ndarray, indices: np.ndarray) -> bool:
        """Fill queries x k arrays from a graph that lists them first, or else return False.

        None stands for the training rows, each without itself.
        """
        graph = self._rows if queries is None else queries
        if not sparse.issparse(graph) or len(self._active) < len(self._is_active):
            return False
        return _copy_nearest(from_scipy(graph), queries is None, distances, indices)

    def _search(self, queries: Any, cutoff: Cutoff) -> Found:
        if not sparse.issparse(queries):
            yield from super()._search(queries, cutoff)
            return
        indptr, indices = queries.indptr.astype(np.intp), queries.indices.astype(np.int32)
        listed = Neighbors(indptr, queries.data.copy(), indices)  # `select` sorts in place
        if len(self._active) < len(self._is_active):
            listed = keep_entries(listed, self._is_active[indices])
        yield np.arange(queries.shape[0]), cutoff.apply(listed)

    def _distances(self, queries: np.ndarray, part: slice) -> np.ndarray:
        has_all = len(self._active) == queries.shape[1]
        return queries[:, part if has_all else self._active[part]]


@kernel
def _copy_nearest(graph: CSR, skips_own: bool, distances: np.ndarray, indices: np.ndarray) -> bool:
    """Copy each row's first k entries, ties in row order; fail if it is short or not sorted."""
    k = indices.shape[1]
    for query in range(len(indices)):
        n_copied, last = 0, 0.0
        for entry in range(graph.indptr[query], graph.indptr[query + 1]):
            distance, row = graph.data[entry], signed(graph.indices[entry])
            if (n_copied == k and distance > last) or (skips_own and row == query):
                continue
            if distance < last:
                return False
            at, n_copied, last = n_copied, min(n_copied + 1, k), distance
            distances[query, unsigned(n_copied - 1)] = distance
            while at and distances[query, at - 1] == distance and indices[query, at - 1] > row:
                at -= 1
                if at + 1 < k:
                    indices[query, at + 1] = indices[query, at]
            if at < k:
                indices[query, unsigned(at)] = row
        if n_copied < k:
            return False
    return True


def call_on_pairs(function: Callable[[Any, Any], float], queries: Any, rows: Any) -> np.ndarray:
    """Return queries x rows results. No pair is skipped: a function promises no inequality."""
    if sparse.issparse(rows):
        from sklearn.metrics import pairwise_distances

        return pairwise_distances(queries, rows, metric=function)
    results = starmap(function, product(queries, rows))  # makes each row's view only once
    return np.fromiter(results, np.float64, len(queries) * len(rows)).reshape(len(queries), -1)
