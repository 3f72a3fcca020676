"""A scan in small integers that rules out nearly every row of a wide table, provably.

Rows and queries are shifted, scaled and rounded to integers. The distance D between two
integer points, which int32 holds exactly, is within an error E of their scaled true distance: how
far the query moved, plus the most that any row did, plus a little for float64's own roundings. If
k rows have D <= K, the k-th true distance is at most K + E, and no row with D > K + 2E can reach or
tie it. Only those rows are ruled out, or in a search of radius R those with D > R + E.

Sums would overflow for points beyond RADIUS, so such rows are not scanned. They are about
RADIUS - |query| away or more, and a query whose limit reaches that far is left to brute force, as
is one with too many candidates.

Points are 16-bit, or 8-bit and twice as fast where the rows need no rounding, as with pixels.
"""

import math

import numpy as np

from skmini._core.jit.integer_dot import TILE_ROWS
from skmini._core.jit.vector import WIDTH
from skmini._core.memory import aligned, as_readonly
from skmini._core.parallel import Executor
from skmini.neighbors._distances.exact import squared_distances
from skmini.neighbors._primitives.rows import pieces
from skmini.neighbors._primitives.top_k import Cutoff, Found, Neighbors
from skmini.neighbors._search.dense.points import BruteForce, Points
from skmini.neighbors._search.dense.quantized_scan import Rows, Sizes, choose_sizes, list_candidates
from skmini.neighbors._search.dense.quantizer import OUTSIDE, RADIUS, Quantized, Quantizer, quantize

_BYTE_OFFSET = 127  # added to negated queries to make them unsigned; a row's start takes it back
_VALUES_PER_CHUNK = 1 << 19
_LOG_SIZE = 1 << 19


class QuantizedFilter:
    """Lists a few candidates that include each query's k nearest points by Euclidean distance."""

    def __init__(self, points: Points, quantizer: Quantizer, executor: Executor) -> None:
        self._points, self.quantizer, self._fallback = points, quantizer, BruteForce(points)
        active, n_columns = points.active, len(quantizer.centre)
        words = aligned(*quantizer.layout(len(active), TILE_ROWS))
        starts = aligned((len(words) * TILE_ROWS,), np.int32)

        def fill(start: int, stop: int, _: int) -> float:
            span = slice(start * TILE_ROWS, stop * TILE_ROWS)
            rows = quantize(*points.locate(active[span]), quantizer, words[start:stop])
            halves = np.floor(rows.norms / 2) - _BYTE_OFFSET * rows.totals
            starts[span] = np.where(rows.norms == OUTSIDE, OUTSIDE, halves)
            return float(rows.errors.max())

        size = max(1, _VALUES_PER_CHUNK // ((n_columns + 8) * TILE_ROWS))
        most_moved = max(executor.map(fill, len(words), size))
        has_outsiders = bool(starts[: len(active)].max() == OUTSIDE)
        self.is_exact = not (most_moved or has_outsiders)
        roundings = 1e-6 + 1e-10 * n_columns
        error = most_moved + points.metric.point_error * quantizer.scale + roundings
        self._rows = Rows(words, starts, active, has_outsiders, error)

    def candidates(self, queries: np.ndarray, cutoff: Cutoff) -> Found:
        """Yield positions in `queries` and their candidates, with reduced distances if exact."""
        (k, _, reach), sizes = cutoff, self._sizes(cutoff.k)
        radius = np.inf if k else min(math.sqrt(reach) * self.quantizer.scale, 4.0 * RADIUS)
        if not k:  # up to where brute force is quicker
            sizes = sizes._replace(room=min(len(self._rows.starts) // 4, _LOG_SIZE // len(queries)))
        is_closed, indptr, query_of, rows = list_candidates(
            self._rows, self._negated(queries), len(queries), k, radius, sizes
        )
        rdist = np.empty(0)
        if self._points.metric.has_exact_rdist:
            rdist = squared_distances(self._points.rows, rows, queries, query_of)
        (answered,), (closed,) = (~is_closed).nonzero(), is_closed.nonzero()
        if len(answered):
            indptr = np.append(indptr[answered], len(rows)) if len(closed) else indptr
            yield answered, Neighbors(indptr, rdist, rows)
        # A radius search that was short of room tries again with fewer queries.
        may_retry = not k and len(queries) > 8 and sizes.room < len(self._rows.starts) // 4
        method = self if may_retry else self._fallback
        for piece in pieces(len(closed), len(queries) // (8 if may_retry else 1)):
            for which, found in method.candidates(as_readonly(queries[closed[piece]]), cutoff):
                yield closed[piece][which], found

    def most_queries(self, k: int) -> int:
        """Return how many queries' candidates make a few megabytes, at worst."""
        sizes = self._sizes(k)
        return 2**19 // (sizes.room * sizes.bucket)

    def _negated(self, queries: np.ndarray) -> Quantized:
        quantizer, indices = self.quantizer, np.arange(len(queries), dtype=np.int32)
        words: np.ndarray = np.empty(*quantizer.layout(len(queries), WIDTH))
        if not quantizer.is_bytes:
            return quantize(queries, indices, Quantizer(quantizer.centre, -quantizer.scale), words)
        quantized = quantize(queries, indices, quantizer, words)
        words ^= 0x7F7F7F7F  # each signed byte q becomes the unsigned _BYTE_OFFSET - q
        return quantized

    def _sizes(self, k: int) -> Sizes:
        n_columns, metric = len(self.quantizer.centre), self._points.metric
        row_cost = 8 + n_columns / 5 if metric.has_exact_rdist else 30 + 3 * n_columns
        return choose_sizes(len(self._rows.starts), 4 * self._rows.words.shape[1], row_cost, k)
