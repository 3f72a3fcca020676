"""Searches dense rows: the tree or the screen finds candidates, and exact distances decide."""

import math
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from skmini._core.threads import Team
from skmini.neighbors._arrays import (
    copy_rows,
    frozen,
    kernel_rows,
    largest_magnitude,
    map_rows,
    owners_of,
    sample_of,
)
from skmini.neighbors._geometries import Geometry
from skmini.neighbors._index import Found, Index, as_dense, out_of_range
from skmini.neighbors._lanes import WIDTH
from skmini.neighbors._lists import room_for
from skmini.neighbors._screen import Screen, fit_grid
from skmini.neighbors._selection import select
from skmini.neighbors._tree import FEW_ROWS, Tree

_FEW_COLUMNS = 4  # up to here the tree always wins
_PROBE_FROM = 8192  # with fewer rows than this, choosing well saves less than it costs
_PROBE_QUERIES = 24
# Nanoseconds for each row that a method looks at, as a + b * columns. Only their ratios matter.
_WALK_COST, _SWEEP_COST, _SCREEN_COST = (2.0, 0.1), (0.1, 0.04), (0.015, 0.0042)
_CELLS_PER_PIECE = 1 << 17


class DenseIndex(Index):
    """Searches under a `Geometry`. The choice of method never changes an answer."""

    def __init__(
        self, rows: np.ndarray, chosen: np.ndarray, geometry: Geometry, algorithm: str, team: Team
    ) -> None:
        self._geometry, self._chosen, self._n_columns = geometry, chosen, rows.shape[1]
        floats = kernel_rows(self._checked(rows), team)
        self._rows: np.ndarray | None = floats
        self._tree: Tree | None = None
        self._lock = threading.Lock()
        self._screen: Screen | None = None
        self._scans = self._scan_is_faster() if algorithm == "auto" else algorithm == "brute"
        if self._scans and geometry.is_euclidean:
            self._screen = self._make_screen(team)
        if self._screen is None:
            self._tree = self._make_tree(team)
        if self._screen is None and geometry.embed is None:
            self._rows = None  # the tree has them
        elif np.may_share_memory(floats, rows):
            self._rows = copy_rows(rows, team)

    def take(self, numbers: np.ndarray) -> np.ndarray:
        if self._rows is None:
            return self._get_tree().take(numbers)
        return self._rows.take(numbers, axis=0)

    def query_cost(self, k: int) -> float:
        n_rows = len(self._chosen)
        if self._scans:
            search = n_rows * self._cost(_SWEEP_COST if self._screen is None else _SCREEN_COST)
        else:
            search = min(n_rows, (k + WIDTH) << min(self._n_columns, 31)) * self._cost(_WALK_COST)
        return search * self._geometry.step_cost + k * (100 + self._n_columns)

    def _most_queries(self, k: int) -> int:
        listed = 2**19 // room_for(k) if self._scans else 2**12
        return min(listed, 2**16 // k, 2**18 // self._n_columns + 8)

    def _cost(self, terms: tuple[float, float]) -> float:
        return terms[0] + terms[1] * self._n_columns

    def search(self, queries: Any, k: int) -> Found:
        queries = self._checked(as_dense(queries))
        for which, candidates in self._candidates(frozen(self._embed(queries), np.float64), k):
            distances, unsure = self._geometry.distances(candidates.distances)
            if unsure is not None and len(unsure):
                owners = which.take(owners_of(candidates.offsets).take(unsure))
                distances[unsure] = self._measure(candidates.rows.take(unsure), queries, owners)
            found = select(candidates._replace(distances=distances), k)
            if found.distances.max() == np.inf:
                raise out_of_range()
            yield which, found

    def _candidates(self, points: np.ndarray, k: int) -> Found:
        if not self._scans:
            yield from self._get_tree().candidates(points, k)
            return
        scan = self._get_tree().sweep if self._screen is None else self._screen.candidates
        answered, candidates = scan(points, k)
        if len(answered):
            yield answered, candidates
        if len(answered) < len(points):
            rest = np.delete(np.arange(len(points)), answered)
            for which, candidates in self._get_tree().candidates(frozen(points[rest]), k):
                yield rest[which], candidates

    def _measure(self, rows: np.ndarray, queries: np.ndarray, owners: np.ndarray) -> np.ndarray:
        distances = np.empty(len(rows))
        for piece in _pieces(len(rows), self._n_columns):
            taken = frozen(self.take(rows[piece]))
            self._geometry.measure((taken, queries, owners[piece], distances[piece]))
        if np.isnan(distances).any():
            raise out_of_range()
        return distances

    def _checked(self, rows: np.ndarray) -> np.ndarray:
        if self._geometry.largest < np.inf and largest_magnitude(rows) > self._geometry.largest:
            raise out_of_range()
        return rows

    def _embed(self, rows: np.ndarray) -> np.ndarray:
        return rows if self._geometry.embed is None else self._geometry.embed(rows)

    def _points(self, numbers: np.ndarray) -> np.ndarray:
        """Return what is searched in place of the rows with these numbers, which must rise."""
        assert self._rows is not None
        first, last = numbers[0], numbers[-1]
        is_run = last - first + 1 == len(numbers)
        return frozen(self._embed(self._rows[first : last + 1] if is_run else self.take(numbers)))

    def _sample(self, size: int) -> np.ndarray:
        return frozen(self._embed(self.take(sample_of(self._chosen, size))))

    def _get_tree(self) -> Tree:
        # Beside a screen, the tree is built only if some query turns out to need it.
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

    def _make_screen(self, team: Team) -> Screen | None:
        size = min(max(_CELLS_PER_PIECE // 4 // self._n_columns, 50), 256)
        grid = fit_grid(self._sample(size))
        if grid is None:
            return None
        return Screen(self._points, self._chosen, grid, self._geometry.tolerance, team)

    def _scan_is_faster(self) -> bool:
        """Search a tree of a sample, and extrapolate how many leaves the whole one would visit."""
        n_rows = len(self._chosen)
        if n_rows <= FEW_ROWS or self._n_columns <= _FEW_COLUMNS:
            return False
        if n_rows < _PROBE_FROM:
            return self._geometry.is_euclidean or self._n_columns > 2 * _FEW_COLUMNS
        size = min(max(n_rows // 32, 2 * FEW_ROWS), 4096)
        points = self._sample(size + _PROBE_QUERIES)
        geometry, numbers = self._geometry, np.arange(size, dtype=np.int32)
        probe = Tree(points[:size], numbers, geometry.fold, geometry.slack, Team(1))
        visits = probe.mean_visits(frozen(points[size:], np.float64), 1)
        growth = math.log(visits) / math.log(size / WIDTH)
        walk = visits * (n_rows / size) ** growth * WIDTH * self._cost(_WALK_COST)
        return n_rows * self._cost(_SCREEN_COST if geometry.is_euclidean else _SWEEP_COST) < walk


def _pieces(n_rows: int, n_columns: int) -> Iterator[slice]:
    step = max(1, _CELLS_PER_PIECE // n_columns)
    return (slice(start, start + step) for start in range(0, n_rows, step))
