"""Chooses how to search dense rows, from estimates of time that never affect an answer.

There are four methods: *bytes* and *screen* scan the rows as 8-bit and 16-bit integers, the *sweep*
scans the tree's leaves, and the *walk* descends the tree.
"""

import math
from collections.abc import Callable

import numpy as np

from skmini._core.threads import Team
from skmini.neighbors._geometries import Geometry
from skmini.neighbors._index import as_dense
from skmini.neighbors._lanes import TILE_ROWS, WIDTH
from skmini.neighbors._tree import FEW_ROWS, Tree

# Nanoseconds for each row that a method looks at, as a + b * columns.
_ROW_COSTS = {
    "bytes": (0.015, 0.0022),
    "screen": (0.015, 0.0042) if TILE_ROWS > WIDTH else (0.05, 0.01),
    "sweep": (0.1, 0.03),
    "walk": (2.0, 0.1),
}
_FEW_COLUMNS = 4  # up to here the walk always wins
_PROBE_FROM = 8192  # with fewer rows than this, choosing well saves less than it costs
_PROBE_QUERIES = 24


class Planner:
    """Estimates each method's time. `sample(size)` returns random points of the rows."""

    def __init__(
        self,
        shape: tuple[int, int],
        geometry: Geometry,
        algorithm: str,
        sample: Callable[[int], np.ndarray],
    ) -> None:
        (self._n_rows, self._n_columns), self._geometry = shape, geometry
        if algorithm != "auto":
            self._visits = float(self._n_rows if algorithm == "brute" else 0)
        elif self._n_rows <= FEW_ROWS or self._n_columns <= _FEW_COLUMNS:
            self._visits = 0.0
        else:
            self._visits = (
                self._most_visits(0) if self._n_rows < _PROBE_FROM else self._probe(sample)
            )

    def methods(self) -> list[str]:
        """Return the scans that should beat the walk, fastest first, and then the walk."""
        walk = self._visits * self._row_cost("walk")
        scans = ["screen", "sweep"] if self._geometry.is_euclidean else ["sweep"]
        scans = [scan for scan in scans if self._n_rows * self._row_cost(scan) < walk]
        may_be_bytes = "screen" in scans and self._geometry.embed is None
        return ["bytes"] * may_be_bytes + [*scans, "walk"]

    def query_cost(self, method: str, k: int) -> float:
        """Return about how many nanoseconds a method takes for a query, erring on the long side."""
        n_rows: float = self._n_rows
        if method == "walk":
            n_rows = min(self._most_visits(k), 8 * k * self._visits or np.inf)
        return n_rows * self._row_cost(method)

    def _probe(self, sample: Callable[[int], np.ndarray]) -> float:
        """Return about how many rows a walk looks at.

        A tree of a sample is searched, and its visits are assumed to grow as a power of its size.
        """
        geometry, size = self._geometry, min(max(self._n_rows // 32, 2 * FEW_ROWS), 4096)
        points, numbers = sample(size + _PROBE_QUERIES), np.arange(size, dtype=np.int32)
        probe = Tree(points[:size], numbers, geometry.fold, geometry.slack, Team(1))
        leaves = probe.mean_visits(as_dense(points[size:]), 1)
        return leaves * WIDTH * (self._n_rows / size) ** math.log(leaves, size / WIDTH)

    def _most_visits(self, k: int) -> int:
        """Return how many rows a walk looks at if they fill every dimension evenly."""
        return min(self._n_rows, (k + WIDTH) << min(self._n_columns, 31))

    def _row_cost(self, method: str) -> float:
        fixed, per_column = _ROW_COSTS[method]
        return fixed + per_column * self._n_columns * self._geometry.step_cost
