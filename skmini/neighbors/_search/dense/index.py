"""Searches dense rows: a fast method finds candidates, and exact distances decide among them."""

import math
from typing import Any

import numpy as np

from skmini._core.jit.vector import WIDTH
from skmini._core.locks import Lock
from skmini._core.memory import as_readonly
from skmini._core.parallel import Executor
from skmini.neighbors._distances.exact import out_of_range
from skmini.neighbors._distances.metrics import DistanceMetric
from skmini.neighbors._primitives.rows import (
    copy_rows,
    first_indices,
    kernel_rows,
    largest_magnitude,
    pieces,
)
from skmini.neighbors._primitives.top_k import Cutoff, Found, Neighbors
from skmini.neighbors._search.base import Index, as_dense
from skmini.neighbors._search.dense import planner
from skmini.neighbors._search.dense.kd_tree import KDTree, kd_order
from skmini.neighbors._search.dense.points import FEW_VALUES, Points

_VALUES_IN_CACHE, _VALUES_PER_BATCH = 1 << 17, 1 << 20
_LEAST_BATCH = 64  # a smaller call never waits for a cascade
_FEW_QUERIES = 4096  # not worth putting in order
_QUERIES_PER_READING = 3  # brute force reads the rows in about the time of this many queries


class DenseIndex(Index):
    """Searches under a `DistanceMetric`. The choice of method never changes an answer.

    A few megabytes of rows are searched by brute force until that has cost as much as building
    something better. A filter of up to some 100 MB of rows gives way to a cascade likewise.
    """

    def __init__(
        self,
        rows: np.ndarray,
        active: np.ndarray,
        metric: DistanceMetric,
        algorithm: str,
        executor: Executor,
    ) -> None:
        self._metric, self._n_columns = metric, rows.shape[1]
        points = Points(kernel_rows(self._checked(rows), executor), active, metric)
        self._points: Points | None = points
        self._plan, self._lock = planner.first_plan(points), Lock()
        # The nanoseconds that queries may still lose before each is built.
        self._budget, self._cascade_budget = planner.building_cost(points), np.inf
        if algorithm != "auto" or rows.size > FEW_VALUES:
            self._build(points, algorithm, executor)
        if self._points is not None and np.may_share_memory(points.rows, rows):
            points.rows = copy_rows(rows, executor)

    def _build(self, points: Points, algorithm: str, executor: Executor) -> None:
        self._plan, self._budget = planner.best_plan(points, algorithm, executor), np.inf
        if self._plan.cascade_saving(1):
            self._cascade_budget = planner.cascade_cost(points)
        if isinstance(self._plan.method, KDTree) and self._metric.transform is None:
            self._points = None  # the tree has the rows

    def expect(self, n_queries: int, k: int, executor: Executor) -> None:
        if self._budget < np.inf:
            with self._lock:
                self._budget -= (n_queries + _QUERIES_PER_READING) * self._plan.query_cost(1)
                if self._budget < 0 and self._points is not None:
                    self._build(self._points, "auto", executor)
        if n_queries >= _LEAST_BATCH and self._cascade_budget < np.inf:
            with self._lock:
                self._cascade_budget -= n_queries * self._plan.cascade_saving(k)
                if self._cascade_budget < 0 and self._points is not None:
                    self._plan = planner.with_cascade(self._plan, self._points, executor)
                    self._cascade_budget = np.inf

    def take(self, indices: np.ndarray) -> np.ndarray:
        if (points := self._points) is not None:
            return points.rows.take(indices, axis=0)
        assert isinstance(self._plan.method, KDTree)
        return self._plan.method.take(indices)

    def query_cost(self, k: int) -> float:
        return self._plan.query_cost(k) + k * (40 + self._n_columns / 4)

    def _most_queries(self, k: int) -> int:
        return self._plan.most_queries(k)

    def arrange(self, queries: Any, executor: Executor) -> np.ndarray | None:
        if not isinstance(queries, np.ndarray) or len(queries) <= _FEW_QUERIES:
            return None
        plan = self._plan
        if not isinstance(plan.method, KDTree) or plan.n_rows * plan.n_columns <= _VALUES_IN_CACHE:
            return None
        order = np.empty(len(queries), np.int32)
        for piece in pieces(len(queries), 1 + _VALUES_PER_BATCH // self._n_columns):
            batch = kernel_rows(queries[piece], executor)
            order[piece] = piece.start + kd_order(batch, np.arange(len(batch)), 4 * WIDTH, executor)
        return order

    def _search(self, queries: Any, cutoff: Cutoff) -> Found:
        metric, queries = self._metric, self._checked(as_dense(queries))
        points = queries
        if metric.transform is not None:
            points = as_dense(metric.transform(queries, first_indices(len(queries))))
        candidates = self._plan.method.candidates(points, metric.reduced_cutoff(cutoff))
        for which, (indptr, rdist, rows) in candidates:
            if metric.has_exact_rdist:
                distances, unsure = metric.from_rdist(rdist)
                if len(unsure):
                    query_of = which.take(indptr.searchsorted(unsure, "right") - 1)
                    distances[unsure] = self._exact(rows.take(unsure), queries, query_of)
            else:
                distances = self._exact(rows, queries, which.repeat(indptr[1:] - indptr[:-1]))
            found = cutoff.apply(Neighbors(indptr, distances, rows))
            if _largest(found.distances) == np.inf:
                raise out_of_range()
            yield which, found

    def _exact(self, rows: np.ndarray, queries: np.ndarray, query_of: np.ndarray) -> np.ndarray:
        distances = np.empty(len(rows))
        for piece in pieces(len(rows), 1 + _VALUES_IN_CACHE // self._n_columns):
            if (points := self._points) is not None:
                held, places = points.rows, rows[piece]
            else:
                held = as_readonly(self.take(rows[piece]))
                places = first_indices(len(held))
            self._metric.write_exact((held, places, queries, query_of[piece], distances[piece]))
        if math.isnan(_largest(distances)):
            raise out_of_range()
        return distances

    def _checked(self, rows: np.ndarray) -> np.ndarray:
        if self._metric.largest < np.inf and largest_magnitude(rows) > self._metric.largest:
            raise out_of_range()
        return rows


def _largest(distances: np.ndarray) -> float:
    """Return the largest distance, or NaN if there is one, sooner than `max` does for a few."""
    return distances[distances.argmax()] if len(distances) else 0.0
