"""A scan in small integers that rules out nearly every row of a wide table, provably.

Rows and queries are shifted, scaled and rounded to whole numbers. The distance D between two
rounded points, which int32 holds exactly, is within an error E of their scaled true distance: how
far the query moved, plus the most that any row did, plus a little for float64's own roundings. If
k rows have D <= K, the k-th true distance is at most K + E, and no row with D > K + 2E can reach or
tie it. Only those rows are ruled out.

Sums would overflow for points beyond RADIUS, so such rows are not scanned. They are about
RADIUS - |query| away or more, and a query whose limit reaches that far is left to the sweep, as is
one with too many candidates.

Points are 16-bit, or 8-bit and twice as fast where the rows need no rounding, as with pixels.
"""

import numpy as np

from skmini._core.jit.integer_dot import TILE_ROWS
from skmini._core.jit.vector import WIDTH
from skmini._core.memory import aligned, as_readonly
from skmini._core.parallel import Executor
from skmini.neighbors._distances.exact import squared_distances
from skmini.neighbors._primitives.top_k import Found, Neighbors
from skmini.neighbors._search.brute import Sweep
from skmini.neighbors._search.dense.points import Points
from skmini.neighbors._search.dense.quantized_scan import Rows, Sizes, choose_sizes, list_candidates
from skmini.neighbors._search.dense.quantizer import OUTSIDE, Grid, Rounded, round_points, words_for

_BYTE_OFFSET = 127  # added to negated queries to make them unsigned; a row's start takes it back
_CELLS_PER_CHUNK = 1 << 19


class Screen:
    """Lists a few candidates that include each query's k nearest points by Euclidean distance."""

    def __init__(self, points: Points, grid: Grid, executor: Executor) -> None:
        self._points, self._grid = points, grid
        chosen, n_columns = points.chosen, len(grid.centre)
        words = aligned(*words_for(grid, len(chosen), TILE_ROWS))
        starts = aligned((len(words) * TILE_ROWS,), np.int32)

        def fill(start: int, stop: int, _: int) -> float:
            span = slice(start * TILE_ROWS, stop * TILE_ROWS)
            rows = round_points(*points.locate(chosen[span]), grid, words[start:stop])
            halves = np.floor(rows.norms / 2) - _BYTE_OFFSET * rows.totals
            starts[span] = np.where(rows.norms == OUTSIDE, OUTSIDE, halves)
            return float(rows.errors.max())

        size = max(1, _CELLS_PER_CHUNK // ((n_columns + 8) * TILE_ROWS))
        most_moved = max(executor.map(fill, len(words), size))
        has_outsiders = bool(starts[: len(chosen)].max() == OUTSIDE)
        self.is_exact = not (most_moved or has_outsiders)
        roundings = 1e-6 + 1e-10 * n_columns
        error = most_moved + points.geometry.tolerance * grid.scale + roundings
        self._rows = Rows(words, starts, chosen, has_outsiders, error)

    def candidates(self, queries: np.ndarray, k: int) -> Found:
        """Yield positions in `queries` and their candidates, with scores if those are exact."""
        rounded, sizes = self._negated(queries), self._sizes(k)
        offsets, owners, rows = list_candidates(self._rows, rounded, len(queries), k, sizes)
        if self._points.geometry.has_exact_scores:
            scores = squared_distances(self._points.rows, rows, queries, owners)
        else:
            scores = np.empty(0)
        (answered,) = (offsets[1:] > offsets[:-1]).nonzero()
        if len(answered) < len(queries):
            offsets = np.append(offsets[answered], len(rows))
            rest = np.delete(np.arange(len(queries)), answered)
            for which, found in Sweep(self._points).candidates(as_readonly(queries[rest]), k):
                yield rest[which], found
        if len(answered):
            yield answered, Neighbors(offsets, scores, rows)

    def most_queries(self, k: int) -> int:
        """Return how many queries' candidates make a few megabytes, at worst."""
        sizes = self._sizes(k)
        return 2**19 // (sizes.room * sizes.bundle)

    def _negated(self, queries: np.ndarray) -> Rounded:
        grid, numbers = self._grid, np.arange(len(queries), dtype=np.int32)
        words: np.ndarray = np.empty(*words_for(grid, len(queries), WIDTH))
        if not grid.is_bytes:
            return round_points(queries, numbers, Grid(grid.centre, -grid.scale), words)
        rounded = round_points(queries, numbers, grid, words)
        words ^= 0x7F7F7F7F  # each signed byte q becomes the unsigned _BYTE_OFFSET - q
        return rounded

    def _sizes(self, k: int) -> Sizes:
        n_columns, geometry = len(self._grid.centre), self._points.geometry
        row_cost = 8 + n_columns / 5 if geometry.has_exact_scores else 30 + 3 * n_columns
        return choose_sizes(len(self._rows.starts), 4 * self._rows.words.shape[1], row_cost, k)
