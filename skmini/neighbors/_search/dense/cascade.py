"""A filter in two stages, for wide rows such as embeddings and images.

The second, *fine* stage is the 16-bit filter of `quantized`, with its bound, but it computes D for
only the rows that pass the first. The first, *coarse* stage scans the `Projection` of each 16-bit
point, rounded to bytes. If a row is within the fine limit, D <= L, its coarse distance is at most
gain * L + e, where e is how far rounding moved the coarse query plus the most that it moved any
coarse row. Only rows beyond that are skipped, so the candidates are those of the fine stage alone.
"""

import math
from typing import NamedTuple

import numpy as np

from skmini._core.jit import inline, kernel, masks, signed, subroutine, unsigned
from skmini._core.jit import integer_dot as tiles
from skmini._core.jit.integer_dot import (
    BYTE_LIMIT,
    HAS_BYTE_PRODUCTS,
    PAIRS_AT_ONCE,
    TILE_QUERIES,
    TILE_ROWS,
)
from skmini._core.jit.vector import WIDTH, prefetch
from skmini._core.parallel import Executor
from skmini.neighbors._primitives.rows import first_indices
from skmini.neighbors._primitives.top_k import kth_bound, push
from skmini.neighbors._search.dense import quantized_scan as scans
from skmini.neighbors._search.dense.points import Points
from skmini.neighbors._search.dense.projection import (
    Projection,
    clipping_point,
    principal_directions,
)
from skmini.neighbors._search.dense.quantized import QuantizedFilter, quantize_rows
from skmini.neighbors._search.dense.quantized_scan import Queries, Rows, Scan, Sizes, scan_cost
from skmini.neighbors._search.dense.quantizer import OUTSIDE, Quantizer

_BYTES_PER_WINDOW = 1 << 18
_PROBE_QUERIES = 48
_USUAL_K = 10
_FEWEST_ROWS, _FEWEST_COLUMNS, _LEAST_COST = 1024, 48, 8000  # less would not repay the building
_MOST_COLUMNS = 1 << 15  # so that no coarse point is beyond RADIUS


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
        starts[outsiders], words[outsiders // words.shape[2], :, outsiders % words.shape[2]] = (
            OUTSIDE,
            0,
        )
        self._halves = (norms // 2).astype(np.int32)
        self._coarse_error = moved + 2e-4 * math.sqrt(self.projection.n_columns)
        self._moved = math.sqrt(len(self.quantizer.centre)) / 2  # the most that rounding can
        return Rows(words, starts, order, len(outsiders) > 0, self._row_error(self._moved))

    def _scan(self, queries: np.ndarray, k: int, radius: float, sizes: Sizes) -> Scan:
        fine, norms = self.quantizer.empty_rows(len(queries)), np.empty(len(queries))
        self.quantizer.round_rows(queries, first_indices(len(queries)), fine, norms)
        asked = self._coarse.queries(self.projection(fine))
        limits, errors = (
            np.full(len(asked.norms), scans.CLOSED, np.int32),
            asked.errors + self._coarse_error,
        )
        coarse = _Coarse(asked.words, asked.norms, errors, limits, self.projection.gain)
        # A few queries share no cached rows, and gain from a good first limit.
        sizes = sizes._replace(
            window=max(sizes.window, 2**12 // len(queries) // masks.WIDE * masks.WIDE)
        )
        flags = np.zeros(sizes.window * TILE_QUERIES // WIDTH + masks.WIDE, np.uint16)
        pairs = np.empty((3, sizes.window * TILE_QUERIES + WIDTH), np.int32)
        scan = Scan(self._rows, norms, np.full(len(norms), self._moved), k, sizes)
        both = _Fine(self._fine.view(np.int32), self._halves, fine.view(np.int32))
        return scan.run(_scan_cascade, radius, coarse, both, flags, pairs)

    def _sizes(self, k: int) -> Sizes:
        row_bytes = self._fine[0].nbytes + 4 * self._rows.words.shape[1]
        window = max(_BYTES_PER_WINDOW // row_bytes, 8 * k, 256)
        window = -(-min(window, len(self._halves)) // masks.WIDE) * masks.WIDE
        return Sizes(1, window, 8 * k + min(128 + len(self._halves) // 32, 1000))


def fit_cascade(
    points: Points, quantizer: Quantizer, budget: float, executor: Executor
) -> Cascade | None:
    """Return the quickest cascade, if it should clearly beat a filter that takes `budget` ns."""
    n_rows, n_columns = len(points.active), len(quantizer.centre)
    if (
        n_rows < _FEWEST_ROWS
        or budget < _LEAST_COST
        or not _FEWEST_COLUMNS <= n_columns <= _MOST_COLUMNS
    ):
        return None
    n_held = min(max(n_rows // (4 * _USUAL_K), 256), 4096)
    drawn = points.sample(min(n_rows // 12, 8192) + 256 + n_held)
    sample, norms = quantizer.empty_rows(len(drawn)), np.empty(len(drawn))
    order = np.random.default_rng(0).permutation(first_indices(len(drawn)))
    quantizer.round_rows(drawn, order, sample, norms)
    sample = sample[:, :n_columns].astype(np.float32)
    sample -= (mean := sample.mean(axis=0))
    held, directions = sample[:n_held], principal_directions(sample[n_held:], n_rows)
    cost, width = _best_width(held, directions, n_rows)
    if cost > 0.8 * budget:
        return None
    projection = Projection(directions[:, :width] if width < n_columns else None, held[:256])
    centred = quantizer._replace(
        centre=quantizer.centre + mean.astype(np.float64) / quantizer.scale
    )
    return Cascade(points, centred, projection, executor)


def _best_width(held: np.ndarray, directions: np.ndarray, n_rows: int) -> tuple[float, int]:
    """Return a query's least cost in nanoseconds, and the number of directions that gives it.

    Some of the held-out rows search the others, to count those that would pass the coarse stage.
    """
    n_columns = held.shape[1]
    squares = _squares_from_first(held)
    nearest = np.sqrt(np.partition(squares, 1, axis=1)[:, 1:2].clip(0))  # the nearest is itself
    # Limits start high and end at about this sample's, or with more rows, lower still.
    weight = 2 * math.sqrt(n_rows * 4 * _USUAL_K * len(held)) / squares.size

    def cost(width: int, squares: np.ndarray, clip: float) -> tuple[float, int]:
        error = clip / BYTE_LIMIT * math.sqrt(width / 3)
        n_passed = weight * (np.count_nonzero(squares <= (nearest + error) ** 2) - len(squares))
        coarse_cost = scan_cost(n_rows, width, HAS_BYTE_PRODUCTS) + n_rows / 40
        coarse_cost += scan_cost(5 * width, n_columns, False) * (width < n_columns)  # projecting
        return coarse_cost + n_passed * (8 + scan_cost(4, n_columns, False)), width

    best = cost(n_columns, squares, clipping_point(held[:64]))
    partial, width, energy = np.zeros_like(squares), 0, 0.0
    while (stop := width + max(16, width // 48 * 8)) < min(directions.shape[1] + 1, n_columns):
        if scan_cost(n_rows, stop, HAS_BYTE_PRODUCTS) > best[0]:
            break
        coordinates, width = held @ directions[:, width:stop], stop
        partial += _squares_from_first(coordinates)
        energy += float(np.vdot(coordinates, coordinates)) / len(held)
        best = min(best, cost(width, partial, 3.3 * math.sqrt(energy / width)))
    return best


def _squares_from_first(rows: np.ndarray) -> np.ndarray:
    """Return rough squared distances from the first few rows to all of them."""
    norms = np.einsum("ij,ij->i", rows, rows)
    return -2 * rows[:_PROBE_QUERIES] @ rows.T + norms + norms[:_PROBE_QUERIES, None]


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
    end, n_queries, n_words = 0, len(queries.limits), fine.rows.shape[1]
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
    # Many queries read nearly every fine row, so their tiles take turns to prefetch the next ones.
    pace = -(-TILE_ROWS * n_words * TILE_QUERIES // (WIDTH * n_queries)) if n_queries >= 128 else 0
    for start in range(0, len(rows.starts), window):
        stop = min(start + window, len(rows.starts))
        ahead = stop * n_words
        for first in range(0, n_queries, TILE_QUERIES):
            for row in range(start, stop, TILE_ROWS):
                for _ in range(pace):
                    prefetch(fine.rows, ahead)
                    ahead += WIDTH
                tile = scans.tile_scores(
                    rows.words, rows.starts, row // TILE_ROWS, coarse.words, first
                )
                tiles.store_masks(
                    flags, (row - start) // WIDTH * TILE_QUERIES, tile, coarse.limits, first
                )
            n_pairs = _list_pairs(flags, start, stop, first, pairs)
            _score_pairs(fine, pairs, n_pairs)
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
    return scans.finish(rows, queries, log, end, 2 * n_words)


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
        tile = scans.tile_scores(rows.words, rows.starts, row // TILE_ROWS, words, query)
        tiles.store_sums(scores, row, scores.shape[1], tile)
    line = slot * scores.shape[1]
    bound = int(min(kth_bound(scores, line, line + stop, k, scratch), OUTSIDE - 1.0))
    for run in range(0, stop, masks.WIDE):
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
    for run in range(0, (stop - start) // WIDTH * TILE_QUERIES, masks.WIDE):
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
