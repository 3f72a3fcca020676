"""A scan in small integers that rules out nearly every row of a wide table, provably.

Rows and queries are shifted, scaled and rounded to integers. The distance D between two integer
points, which int32 holds exactly, is within an error E of their scaled true distance: how far the
query moved, plus the most that any row did, plus a little for float64's own roundings. If k rows
have D <= K, the k-th true distance is at most K + E, and no row with D > K + 2E can reach or tie
it. Only those rows are ruled out, or in a search of radius R those with D > R + E.

Sums would overflow for points beyond RADIUS, so such rows are not scanned. They are about
RADIUS - |query| away or more, and a query whose limit reaches that far is left to brute force, as
is one with too many candidates.

Points are 16-bit, or 8-bit and up to twice as fast where the rows need no rounding, as with pixels.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from skmini._core.jit.integer_dot import BYTE_OFFSET, TILE_QUERIES, TILE_ROWS
from skmini._core.jit.masks import WIDE
from skmini._core.memory import aligned, as_readonly
from skmini._core.parallel import Executor
from skmini.neighbors._distances.exact import squared_distances
from skmini.neighbors._primitives.rows import pieces
from skmini.neighbors._primitives.top_k import Cutoff, Found, Neighbors
from skmini.neighbors._search.dense.points import BruteForce, Points
from skmini.neighbors._search.dense.quantized_scan import Rows, Scan, Sizes, choose_sizes, scan_rows
from skmini.neighbors._search.dense.quantizer import OUTSIDE, RADIUS, Quantizer

_VALUES_PER_CHUNK = 1 << 18
_LOG_SIZE = 1 << 19
_LEAST_SELECTIVITY = 16  # brute force is quicker if more than one row in so many is a candidate


class QuantizedFilter:
    """Lists a few candidates that include all the points within a Euclidean cutoff."""

    def __init__(self, points: Points, quantizer: Quantizer, executor: Executor) -> None:
        self._points, self.quantizer = points, quantizer
        self._rows = self._build(executor)

    def _build(self, executor: Executor) -> Rows:
        points, quantizer = self._points, self.quantizer
        words, starts, moved = quantize_rows(
            lambda part: points.locate(points.active[part]), len(points.active), quantizer, executor
        )
        has_outsiders = bool(starts[: len(points.active)].max() == OUTSIDE)
        self.is_exact = not (moved or has_outsiders)
        return Rows(words, starts, points.active, has_outsiders, self._row_error(moved))

    def _row_error(self, moved: float) -> float:
        """Return the rows' part of E, if rounding moved none by more than `moved`."""
        roundings = 1e-6 + 1e-10 * len(self.quantizer.centre)
        return moved + self._points.metric.point_error * self.quantizer.scale + roundings

    def candidates(self, queries: np.ndarray, cutoff: Cutoff) -> Found:
        """Yield positions in `queries` and their candidates, with reduced distances if exact."""
        sizes = self._sizes(cutoff.k)
        if cutoff.k:
            yield from self._candidates(queries, cutoff, np.inf, sizes)
            return
        # A few of the queries show how much room the radius needs, or that filtering cannot pay.
        radius = min(math.sqrt(cutoff.atol) * self.quantizer.scale, 4.0 * RADIUS)
        sizes = sizes._replace(room=len(self._rows.starts) // _LEAST_SELECTIVITY)
        if len(queries) > 4 * TILE_QUERIES:
            few = as_readonly(queries[:: -(-len(queries) // TILE_QUERIES)])
            is_closed, indptr, *_ = self._scan(few, 0, radius, sizes).candidates()
            usual = int(np.where(is_closed, 2 * sizes.room, np.diff(indptr)).mean())
            if usual > sizes.room:
                yield from BruteForce(self._points).candidates(queries, cutoff)
                return
            sizes = sizes._replace(room=4 * usual + 256)
        for piece in pieces(len(queries), 1 + _LOG_SIZE // sizes.room):
            for which, found in self._candidates(queries[piece], cutoff, radius, sizes):
                yield piece.start + which, found

    def _candidates(self, queries: Any, cutoff: Cutoff, radius: float, sizes: Sizes) -> Found:
        scan = self._scan(queries, cutoff.k, radius, sizes)
        is_closed, indptr, query_of, rows = scan.candidates()
        rdist = np.empty(0)
        if self._points.metric.has_exact_rdist:
            rdist = squared_distances(self._points.rows, rows, queries, query_of)
        (answered,), (closed,) = (~is_closed).nonzero(), is_closed.nonzero()
        if len(closed):
            indptr = np.append(indptr[answered], len(rows))
        for piece in pieces(len(closed), 64):  # slower, so fewer at a time
            rest = closed[piece]
            method = self._fallback(len(rest))
            for which, found in method.candidates(as_readonly(queries[rest]), cutoff):
                yield rest[which], found
        if len(answered):
            yield answered, Neighbors(indptr, rdist, rows)

    def most_queries(self, k: int) -> int:
        """Return how many queries' candidates make a few megabytes, at worst."""
        sizes = self._sizes(k)
        return _LOG_SIZE // (sizes.room * sizes.bucket)

    def _scan(self, queries: np.ndarray, k: int, radius: float, sizes: Sizes) -> Scan:
        quantized = self.quantizer.queries(queries)
        scan = Scan(self._rows, quantized.norms[: len(queries)], quantized.errors, k, sizes)
        return scan.run(scan_rows, quantized.words, radius)

    def _fallback(self, n_queries: int) -> "BruteForce | QuantizedFilter":
        """Return the method for queries that the scan closed."""
        return BruteForce(self._points)

    def _sizes(self, k: int) -> Sizes:
        row_cost = 8 + len(self.quantizer.centre) / 5
        row_cost *= 1 if self._points.metric.has_exact_rdist else 4
        return choose_sizes(len(self._rows.starts), 4 * self._rows.words.shape[1], row_cost, k)


def quantize_rows(
    locate: Callable[[slice], tuple[np.ndarray, np.ndarray]],
    n_rows: int,
    quantizer: Quantizer,
    executor: Executor,
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return `Rows.words` and `Rows.starts`, and the furthest that rounding moved a row.

    `locate(part)` returns an array that holds a slice of the rows, and where in it they are.
    """
    words = aligned(*quantizer.layout(n_rows + -n_rows % WIDE, TILE_ROWS))
    starts = aligned((len(words) * TILE_ROWS,), np.int32)

    def fill(start: int, stop: int, _: int) -> float:
        part = slice(start * TILE_ROWS, stop * TILE_ROWS)
        rows = quantizer.rows(*locate(part), words[start:stop])
        halves = np.floor(rows.norms / 2) - BYTE_OFFSET * rows.totals
        starts[part] = np.where(rows.norms == OUTSIDE, OUTSIDE, halves)
        return float(rows.errors.max())

    size = (1 + _VALUES_PER_CHUNK // ((len(quantizer.centre) + 8) * WIDE)) * WIDE // TILE_ROWS
    return words, starts, max(executor.map(fill, len(words), size))
