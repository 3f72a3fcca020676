"""A filter in two stages, for wide rows such as embeddings and images.

The second, *fine* stage is the 16-bit filter of `quantized`, with its bound, but it computes D for
only the rows that pass the first. The first, *coarse* stage scans the `Projection` of each 16-bit
point, rounded to bytes. If a row is within the fine limit, D <= L, its coarse distance is at most
gain * L + e, where e is how far rounding moved the coarse query plus the most that it moved any
coarse row. Only rows beyond that are skipped, so the candidates are those of the fine stage alone.

Queries unlike the rows lie mostly outside the projection. If too many rows pass for a batch of
them, the scan stops, and they go to a one-stage filter that is built when it is first needed.
"""

import math
from typing import NamedTuple

import numpy as np

from skmini._core.jit import inline, kernel, masks, signed, subroutine, unsigned
from skmini._core.jit import integer_dot as tiles
from skmini._core.jit.integer_dot import HAS_BYTE_PRODUCTS, PAIRS_AT_ONCE, TILE_QUERIES, TILE_ROWS
from skmini._core.jit.masks import WIDE
from skmini._core.jit.vector import WIDTH, prefetch
from skmini._core.locks import lazy_property
from skmini._core.parallel import Executor
from skmini.neighbors._primitives.rows import first_indices
from skmini.neighbors._primitives.top_k import kth_bound, push
from skmini.neighbors._search.dense import quantized_scan as scans
from skmini.neighbors._search.dense.points import BruteForce, Points
from skmini.neighbors._search.dense.projection import Projection
from skmini.neighbors._search.dense.quantized import QuantizedFilter, quantize_rows
from skmini.neighbors._search.dense.quantized_scan import Queries, Rows, Scan, Sizes, tile_scores
from skmini.neighbors._search.dense.quantizer import OUTSIDE, Quantizer

_BYTES_PER_WINDOW = 1 << 18
_MANY_QUERIES = 16  # from here on, a scan is bound by arithmetic and not by memory
_QUERIES_FOR_PREFETCH = 128


class _Coarse(NamedTuple):
    """The queries in the coarse stage."""

    words: np.ndarray
    norms: np.ndarray
    errors: np.ndarray  # e
    limits: np.ndarray  # the highest score that passes
    gain: float


class _Fine(NamedTuple):
    """The 16-bit points, row by row, as words."""

    rows: np.ndarray
    halves: np.ndarray  # of the rows' squared norms, rounded down
    queries: np.ndarray


class Cascade(QuantizedFilter):
    """Lists the same candidates as a 16-bit filter, reading fewer and narrower columns."""

    def __init__(
        self, points: Points, quantizer: Quantizer, projection: Projection, executor: Executor
    ) -> None:
        self.projection = projection
        self._coarse = Quantizer(np.zeros(projection.n_columns), 1.0, HAS_BYTE_PRODUCTS)
        super().__init__(points, quantizer, executor)

    def _build(self, executor: Executor) -> Rows:
        # Shuffled, so that limits fall early even where rows are sorted by topic.
        order = np.random.default_rng(0).permutation(self._points.active)
        self._fine, norms = self.quantizer.empty_rows(len(order)), np.empty(len(order))

        def project(part: slice) -> tuple[np.ndarray, np.ndarray]:
            fine = self._fine[part]
            self.quantizer.round_rows(*self._points.locate(order[part]), fine, norms[part])
            return self.projection(fine), first_indices(len(fine))

        words, starts, moved = quantize_rows(project, len(order), self._coarse, executor)
        (outsiders,) = (norms == OUTSIDE).nonzero()
        blocks, slots = np.divmod(outsiders, TILE_ROWS)
        starts[outsiders], words[blocks, :, slots] = OUTSIDE, 0
        self._halves = (norms // 2).astype(np.int32)
        self._coarse_error = moved + 2e-4 * math.sqrt(self.projection.n_columns)
        self._moved = math.sqrt(len(self.quantizer.centre)) / 2  # the most that rounding can
        return Rows(words, starts, order, len(outsiders) > 0, self._row_error(self._moved))

    def _scan(self, queries: np.ndarray, k: int, radius: float, sizes: Sizes) -> Scan:
        fine, norms = self.quantizer.empty_rows(len(queries)), np.empty(len(queries))
        self.quantizer.round_rows(queries, first_indices(len(queries)), fine, norms)
        asked = self._coarse.queries(self.projection(fine))
        limits = np.full(len(asked.norms), scans.CLOSED, np.int32)
        errors = asked.errors + self._coarse_error
        coarse = _Coarse(asked.words, asked.norms, errors, limits, self.projection.gain)
        # A few queries share no cached rows, and gain more from a good first limit.
        sizes = sizes._replace(window=max(sizes.window, 128 // len(queries) * WIDE))
        flags = np.zeros(sizes.window * TILE_QUERIES // WIDTH + WIDE, np.uint16)
        pairs = np.empty((3, sizes.window * TILE_QUERIES + WIDTH), np.int32)
        scan = Scan(self._rows, norms, np.full(len(norms), self._moved), k, sizes)
        both = _Fine(self._fine.view(np.int32), self._halves, fine.view(np.int32))
        return scan.run(_scan_cascade, radius, coarse, both, flags, pairs)

    def most_queries(self, k: int) -> int:
        return super().most_queries(k) * 2 // 3  # the rest of the memory holds their two forms

    def _fallback(self, n_queries: int) -> BruteForce | QuantizedFilter:
        return self._one_stage if n_queries >= _MANY_QUERIES else BruteForce(self._points)

    @lazy_property
    def _one_stage(self) -> QuantizedFilter:
        return QuantizedFilter(self._points, self.quantizer, Executor(1))

    def _sizes(self, k: int) -> Sizes:
        row_bytes = self._fine[0].nbytes + 4 * self._rows.words.shape[1]
        window = max(_BYTES_PER_WINDOW // row_bytes, 8 * k, 256)
        window = -(-min(window, len(self._halves)) // WIDE) * WIDE
        return Sizes(1, window, 8 * k + min(128 + len(self._halves) // 32, 1000))


@kernel
def _scan_cascade(
    rows: Rows,
    queries: Queries,
    k: int,
    bucket_size: int,
    window: int,
    scores: np.ndarray,
    scratch: np.ndarray,
    log: np.ndarray,
    radius: float,
    coarse: _Coarse,
    fine: _Fine,
    flags: np.ndarray,
    pairs: np.ndarray,
) -> int:
    """Like `scan_rows`, with buckets of one row. `flags` is zeros, and `pairs` is scratch space.

    Each query's first limit comes from the rows of the first window with the best coarse scores.
    """
    end, n_passed, n_queries = 0, 0, len(queries.limits)
    # A large batch needs most of the next window's fine rows, so each tile fetches its share.
    n_lines = TILE_ROWS * fine.rows.shape[1] // WIDTH * TILE_QUERIES // n_queries + 1
    n_lines = n_lines if k and n_queries >= _QUERIES_FOR_PREFETCH else 0
    scans.open_queries(queries, radius, rows.error)
    for query in range(n_queries):
        if k:
            n_pairs = _list_best(rows, coarse.words, query, k, window, scores, scratch, pairs)
            _score_pairs(fine, pairs, n_pairs)
            for at in range(n_pairs):
                push(queries.heaps, query, k, float(pairs[2, at]))
            scans.lower_limit(queries, query, queries.heaps[query, 0], rows.error)
            for at in range(k):  # the scan will meet these rows again
                queries.heaps[query, at] = np.inf
        _follow_limit(coarse, queries, query)
    for start in range(0, len(rows.starts), window):
        stop = min(start + window, len(rows.starts))
        ahead = stop * fine.rows.shape[1]
        for first in range(0, n_queries, TILE_QUERIES):
            for row in range(start, stop, TILE_ROWS):
                for _ in range(n_lines):
                    prefetch(fine.rows, ahead)
                    ahead += WIDTH
                tile = tile_scores(rows.words, rows.starts, row // TILE_ROWS, coarse.words, first)
                position = (row - start) // WIDTH * TILE_QUERIES
                tiles.store_masks(flags, position, tile, coarse.limits, first)
            n_pairs = _list_pairs(flags, start, stop, first, pairs)
            _score_pairs(fine, pairs, n_pairs)
            n_passed += n_pairs
            for at in range(n_pairs):
                row, query, score = pairs[0, at], pairs[1, at], pairs[2, at]
                if score <= queries.limits[unsigned(query)]:
                    if end == len(log):
                        end = scans.make_room(log, end, queries)
                    log[end, 0], log[end, 1], log[end, 2] = query, row, score
                    end += 1
                    if k and score < queries.heaps[query, 0]:
                        push(queries.heaps, query, k, float(score))
                        scans.lower_limit(queries, query, queries.heaps[query, 0], rows.error)
            for query in range(first, min(first + TILE_QUERIES, n_queries)):
                _follow_limit(coarse, queries, query)
        if n_queries >= _MANY_QUERIES and n_passed > n_queries * (len(rows.starts) / 32 + stop / 8):
            for query in range(n_queries):
                queries.limits[query] = scans.CLOSED
            break
    return scans.finish(rows, queries, log, end, 2 * fine.rows.shape[1])


@inline
def _list_best(
    rows: Rows,
    words: np.ndarray,
    query: int,
    k: int,
    window: int,
    scores: np.ndarray,
    scratch: np.ndarray,
    pairs: np.ndarray,
) -> int:
    """Pair a query with about the k best coarse rows of the first window; return how many."""
    slot, stop, end = query % TILE_QUERIES, min(window, len(rows.starts)), 0
    for row in range(0, stop if slot == 0 else 0, TILE_ROWS):
        tile = tile_scores(rows.words, rows.starts, row // TILE_ROWS, words, query)
        tiles.store_sums(scores, row, scores.shape[1], tile)
    line = slot * scores.shape[1]
    bound = int(min(kth_bound(scores, line, line + stop, k, scratch), OUTSIDE - 1.0))
    for run in range(0, stop, WIDE):
        hits = masks.integers_at_most(scores, line + run, bound)
        while hits:
            pairs[0, end], pairs[1, end] = run + masks.trailing_zeros(hits), query
            hits, end = hits & hits - 1, end + 1
    return end


@inline
def _list_pairs(flags: np.ndarray, start: int, stop: int, first: int, pairs: np.ndarray) -> int:
    """Write the row and query of each bit that `store_masks` set; return how many there are.

    A mask that has more bits goes to the back of the queue, which spares an unpredictable branch.
    """
    at = end = 0
    for run in range(0, (stop - start) // WIDTH * TILE_QUERIES, WIDE):
        filled = masks.integers_at_least(flags, run, 1)
        while filled:
            pairs[2, unsigned(end)] = run + masks.trailing_zeros(filled)
            filled, end = filled & filled - 1, end + 1
    while at < end:
        place = pairs[2, unsigned(at)] & 0x7FFFFFFF  # divides faster if it cannot be negative
        mask = signed(flags[place])
        row = start + place // TILE_QUERIES * WIDTH + masks.trailing_zeros(mask)
        pairs[0, unsigned(at)], pairs[1, unsigned(at)] = row, first + place % TILE_QUERIES
        flags[place], pairs[2, unsigned(end)] = mask & mask - 1, place  # so all end as zeros
        at, end = at + 1, end + (mask & mask - 1 != 0)
    return end


@subroutine
def _score_pairs(fine: _Fine, pairs: np.ndarray, n_pairs: int) -> None:
    """Write the fine score of each of the first pairs, after its row and its query."""
    for at in range(n_pairs, n_pairs + PAIRS_AT_ONCE):
        pairs[0, at] = pairs[1, at] = 0
    for at in range(0, n_pairs, PAIRS_AT_ONCE):
        tiles.dot_pairs(fine.rows, fine.queries, fine.rows.shape[1], pairs, at, pairs.shape[1])
    for at in range(n_pairs):
        pairs[2, at] = fine.halves[unsigned(pairs[0, at])] - pairs[2, at]


@inline
def _follow_limit(coarse: _Coarse, queries: Queries, query: int) -> None:
    """Set a query's coarse limit to the highest score of a row that is within its fine limit."""
    square = 2.0 * queries.limits[query] + queries.norms[query] + 1
    reach = coarse.gain * math.sqrt(max(square, 0.0)) + coarse.errors[query]
    limit = min(np.floor((reach * reach - coarse.norms[query]) / 2), OUTSIDE - 1.0)
    coarse.limits[query] = int(limit) if square >= 0 else scans.CLOSED
