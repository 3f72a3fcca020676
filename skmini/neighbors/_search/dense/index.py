"""Searches dense rows: a fast method finds candidates, and exact distances decide among them."""

import math
from typing import Any

import numpy as np

from skmini._core.jit.vector import WIDTH
from skmini._core.locks import Lock
from skmini._core.memory import as_readonly
from skmini._core.parallel import Executor
from skmini.neighbors._distances.metrics import Geometry
from skmini.neighbors._primitives.rows import copy_rows, kernel_rows, largest_magnitude, pieces
from skmini.neighbors._primitives.top_k import Found, Neighbors, select
from skmini.neighbors._search.base import Index, as_dense, out_of_range
from skmini.neighbors._search.dense.kd_order import kd_order
from skmini.neighbors._search.dense.kd_tree import Tree
from skmini.neighbors._search.dense.planner import best_plan, building_cost, first_plan
from skmini.neighbors._search.dense.points import Points

_CELLS_IN_CACHE, _CELLS_PER_BATCH = 1 << 17, 1 << 20
_MOST_CELLS_UNINDEXED = 1 << 20
_FEW_QUERIES = 4096  # not worth putting in order
_QUERIES_PER_READING = 3  # a sweep reads the rows in about the time of this many queries


class DenseIndex(Index):
    """Searches under a `Geometry`. The choice of method never changes an answer.

    A few megabytes of rows are swept until that has cost as much as building something better.
    """

    def __init__(
        self,
        rows: np.ndarray,
        chosen: np.ndarray,
        geometry: Geometry,
        algorithm: str,
        executor: Executor,
    ) -> None:
        self._geometry, self._n_columns = geometry, rows.shape[1]
        points = Points(kernel_rows(self._checked(rows), executor), chosen, geometry)
        self._points: Points | None = points
        self._plan, self._lock = first_plan(points), Lock()
        self._patience = building_cost(points)  # nanoseconds of sweeping that are left
        if algorithm != "auto" or geometry.embed is not None or rows.size > _MOST_CELLS_UNINDEXED:
            self._build(points, algorithm, executor)
        if self._points is not None and np.may_share_memory(points.rows, rows):
            points.rows = copy_rows(rows, executor)

    def _build(self, points: Points, algorithm: str, executor: Executor) -> None:
        self._plan, self._patience = best_plan(points, algorithm, executor), np.inf
        if isinstance(self._plan.finder, Tree) and self._geometry.embed is None:
            self._points = None  # the tree has the rows

    def expect(self, n_queries: int, executor: Executor) -> None:
        if self._patience == np.inf:
            return
        with self._lock:
            self._patience -= (n_queries + _QUERIES_PER_READING) * self._plan.query_cost(1)
            if self._patience < 0 and self._points is not None:
                self._build(self._points, "auto", executor)

    def take(self, numbers: np.ndarray) -> np.ndarray:
        if (points := self._points) is not None:
            return points.rows.take(numbers, axis=0)
        assert isinstance(self._plan.finder, Tree)
        return self._plan.finder.take(numbers)

    def query_cost(self, k: int) -> float:
        return self._plan.query_cost(k) + k * (40 + self._n_columns / 4)

    def _most_queries(self, k: int) -> int:
        return self._plan.most_queries(k)

    def arrange(self, queries: Any, executor: Executor) -> np.ndarray | None:
        if not isinstance(queries, np.ndarray) or len(queries) <= _FEW_QUERIES:
            return None
        plan = self._plan
        if not isinstance(plan.finder, Tree) or plan.n_rows * plan.n_columns <= _CELLS_IN_CACHE:
            return None
        order = np.empty(len(queries), np.int32)
        for piece in pieces(len(queries), 1 + _CELLS_PER_BATCH // self._n_columns):
            batch = kernel_rows(queries[piece], executor)
            order[piece] = piece.start + kd_order(batch, np.arange(len(batch)), 4 * WIDTH, executor)
        return order

    def search(self, queries: Any, k: int) -> Found:
        geometry, queries = self._geometry, self._checked(as_dense(queries))
        points = queries if geometry.embed is None else as_dense(geometry.embed(queries))
        for which, (offsets, scores, rows) in self._plan.finder.candidates(points, k):
            if geometry.has_exact_scores:
                distances, unsure = geometry.distances(scores)
                if len(unsure):
                    owners = which.take(offsets.searchsorted(unsure, "right") - 1)
                    distances[unsure] = self._measure(rows.take(unsure), queries, owners)
            else:
                distances = self._measure(rows, queries, which.repeat(offsets[1:] - offsets[:-1]))
            found = select(Neighbors(offsets, distances, rows), k)
            if found.distances[found.distances.argmax()] == np.inf:
                raise out_of_range()
            yield which, found

    def _measure(self, rows: np.ndarray, queries: np.ndarray, owners: np.ndarray) -> np.ndarray:
        distances = np.empty(len(rows))
        for piece in pieces(len(rows), 1 + _CELLS_IN_CACHE // self._n_columns):
            taken = as_readonly(self.take(rows[piece]))
            self._geometry.measure((taken, queries, owners[piece], distances[piece]))
        if math.isnan(distances[distances.argmax()]):  # NaN counts as the largest
            raise out_of_range()
        return distances

    def _checked(self, rows: np.ndarray) -> np.ndarray:
        if self._geometry.largest < np.inf and largest_magnitude(rows) > self._geometry.largest:
            raise out_of_range()
        return rows
