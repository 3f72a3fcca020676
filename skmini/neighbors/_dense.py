"""Searches dense rows: a fast method finds candidates, and exact distances decide among them.

A scan may leave a query unanswered, so the planner's methods are tried in turn, as far as the
tree's walk. What a later one needs is built only if some query gets that far.
"""

import math
import threading
from functools import cached_property
from typing import Any

import numpy as np

from skmini._core.threads import Team
from skmini.neighbors._arrays import (
    copy_rows,
    frozen,
    kernel_rows,
    largest_magnitude,
    map_rows,
    sample_of,
)
from skmini.neighbors._geometries import Geometry
from skmini.neighbors._index import Found, Index, as_dense, out_of_range, queries_per_chunk
from skmini.neighbors._lanes import WIDTH
from skmini.neighbors._lists import room_for
from skmini.neighbors._ordering import kd_order
from skmini.neighbors._planning import Planner
from skmini.neighbors._screen import Screen, fit_byte_grid, fit_grid
from skmini.neighbors._selection import Neighbors, select
from skmini.neighbors._tree import Tree

_GRIDS = {"bytes": fit_byte_grid, "screen": fit_grid}
_CELLS_PER_PIECE, _CELLS_PER_BATCH = 1 << 17, 1 << 20


class DenseIndex(Index):
    """Searches under a `Geometry`. The choice of method never changes an answer."""

    def __init__(
        self, rows: np.ndarray, chosen: np.ndarray, geometry: Geometry, algorithm: str, team: Team
    ) -> None:
        self._geometry, self._chosen, self._n_columns = geometry, chosen, rows.shape[1]
        floats = kernel_rows(self._checked(rows), team)
        self._rows: np.ndarray | None = floats
        self._tree: Tree | None = None
        self._screens: dict[str, Screen | None] = {}
        self._lock = threading.Lock()

        self._planner = Planner((len(chosen), self._n_columns), geometry, algorithm, self._sample)
        self._methods = self._planner.methods()
        while self._methods[0] in _GRIDS and self._get_screen(self._methods[0], team) is None:
            del self._methods[0]
        if self._methods[0] not in _GRIDS:
            self._tree = self._make_tree(team)

        if self._tree is not None and geometry.embed is None:
            self._rows = None  # the tree has them
        elif np.may_share_memory(floats, rows):
            self._rows = copy_rows(rows, team)

    def take(self, numbers: np.ndarray) -> np.ndarray:
        if self._rows is None:
            return self._get_tree().take(numbers)
        return self._rows.take(numbers, axis=0)

    def query_cost(self, k: int) -> float:
        return self._planner.query_cost(self._methods[0], k) + k * (100 + self._n_columns)

    def arrange(self, queries: Any, team: Team) -> np.ndarray | None:
        is_large = len(self._chosen) * self._n_columns > _CELLS_PER_PIECE
        if self._methods[0] != "walk" or not is_large or not isinstance(queries, np.ndarray):
            return None
        order, size = np.empty(len(queries), np.int32), 1 + _CELLS_PER_BATCH // self._n_columns
        for piece in _pieces(len(queries), size):
            batch = kernel_rows(queries[piece], team)
            order[piece] = piece.start + kd_order(batch, np.arange(len(batch)), 4 * WIDTH, team)
        return order

    def search(self, queries: Any, k: int) -> Found:
        queries = self._checked(as_dense(queries))
        points = queries if self._geometry.embed is None else as_dense(self._embed(queries))
        for which, (offsets, scores, rows) in self._candidates(points, k, self._methods):
            if not len(scores) or not self._geometry.has_exact_scores:
                distances = self._measure(rows, queries, which.repeat(offsets[1:] - offsets[:-1]))
            else:
                distances, unsure = self._geometry.distances(scores)
                if len(unsure):
                    owners = which.take(offsets.searchsorted(unsure, "right") - 1)
                    distances[unsure] = self._measure(rows.take(unsure), queries, owners)
            found = select(Neighbors(offsets, distances, rows), k)
            if found.distances[found.distances.argmax()] == np.inf:
                raise out_of_range()
            yield which, found

    def _candidates(self, points: np.ndarray, k: int, methods: list[str]) -> Found:
        if methods[0] == "walk":
            yield from self._get_tree().walk(points, k)
            return
        if methods[0] == "sweep":
            answered, candidates = self._get_tree().sweep(points, k)
        elif screen := self._get_screen(methods[0], Team(1)):
            answered, candidates = screen.candidates(points, k)
        else:
            answered = np.empty(0, np.intp)
        if len(answered):
            yield answered, candidates
        if len(answered) < len(points):
            rest = np.delete(np.arange(len(points)), answered)
            size = queries_per_chunk(self._planner.query_cost(methods[1], k))
            for piece in _pieces(len(rest), size):
                part = rest[piece]
                for which, candidates in self._candidates(frozen(points[part]), k, methods[1:]):
                    yield part[which], candidates

    def _measure(self, rows: np.ndarray, queries: np.ndarray, owners: np.ndarray) -> np.ndarray:
        distances = np.empty(len(rows))
        for piece in _pieces(len(rows), 1 + _CELLS_PER_PIECE // self._n_columns):
            taken = frozen(self.take(rows[piece]))
            self._geometry.measure((taken, queries, owners[piece], distances[piece]))
        if math.isnan(distances[distances.argmax()]):  # NaN counts as the largest
            raise out_of_range()
        return distances

    def _checked(self, rows: np.ndarray) -> np.ndarray:
        if self._geometry.largest < np.inf and largest_magnitude(rows) > self._geometry.largest:
            raise out_of_range()
        return rows

    def _embed(self, rows: np.ndarray) -> np.ndarray:
        return frozen(rows if self._geometry.embed is None else self._geometry.embed(rows))

    def _sample(self, size: int) -> np.ndarray:
        return self._embed(self.take(sample_of(self._chosen, size)))

    def _get_tree(self) -> Tree:
        with self._lock:
            if self._tree is None:
                self._tree = self._make_tree(Team(1))
            return self._tree

    def _make_tree(self, team: Team) -> Tree:
        geometry, points = self._geometry, self._rows
        assert points is not None
        if geometry.embed is not None:
            points = frozen(map_rows(geometry.embed, points, team))
        return Tree(points, self._chosen, geometry.fold, geometry.slack, team)

    def _get_screen(self, method: str, team: Team) -> Screen | None:
        with self._lock:
            if method not in self._screens:
                grid = _GRIDS[method](self._grid_sample)
                tolerance = self._geometry.tolerance
                screen = grid and Screen(self._read, self._chosen, grid, tolerance, team)
                # Unlike a far row, one that is not bytes may be anyone's neighbour.
                is_unfit = screen is not None and method == "bytes" and screen.has_outsiders
                self._screens[method] = None if is_unfit else screen
            return self._screens[method]

    @cached_property
    def _grid_sample(self) -> np.ndarray:
        return self._sample(min(max(2**15 // self._n_columns, 50), 256))

    def _read(self, numbers: np.ndarray) -> np.ndarray:
        """Return the points for rising row numbers."""
        first, last = numbers[0], numbers[-1]
        if self._rows is not None and last - first + 1 == len(numbers):
            return self._embed(self._rows[first : last + 1])
        return self._embed(self.take(numbers))

    def _most_queries(self, k: int) -> int:
        listed = 2**12 if self._methods[0] == "walk" else 2**19 // room_for(k)
        return min(listed, 2**16 // k, 2**18 // self._n_columns + 8)


def _pieces(n_items: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, n_items, size)]
