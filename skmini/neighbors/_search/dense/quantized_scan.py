"""The screen's kernels, which keep only the least score in each *bundle* of rows.

A bundle that cannot be ruled out is measured whole, so a row costs little more than its dot
product. D, K and E are as in `_screen`.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from skmini._core.jit import inline, kernel, masks, subroutine, unsigned
from skmini._core.jit import integer_dot as tiles
from skmini._core.jit.integer_dot import TILE_QUERIES, TILE_ROWS
from skmini._core.jit.vector import WIDTH
from skmini._core.memory import aligned
from skmini.neighbors._primitives.bounds import kth_bound, new_piles
from skmini.neighbors._primitives.heap import new_smallest, offer
from skmini.neighbors._search.dense.quantizer import OUTSIDE, RADIUS, Rounded

_CLOSED = -(2**31)  # the limit, below every score, of a query that gets no candidates
_BUNDLES_PER_WINDOW, _BYTES_PER_WINDOW = 1 << 12, 1 << 18
_LARGEST_BUNDLE = 32
_NANOSECONDS_PER_BUNDLE = 0.1


class Rows(NamedTuple):
    """The rounded training rows."""

    words: np.ndarray  # as in `Rounded`, with TILE_ROWS slots
    starts: np.ndarray  # what each row's score starts from; OUTSIDE if it is not scanned
    numbers: np.ndarray
    has_outsiders: bool
    error: float  # their part of E


class Sizes(NamedTuple):
    """How a scan is cut up."""

    bundle: int  # rows
    window: int  # bundles that every query meets while they are in the cache
    room: int  # bundles that a query may log, on average, before it is closed


class _Queries(NamedTuple):
    """How the scan stands with each query."""

    norms: np.ndarray
    errors: np.ndarray  # their part of E
    limits: np.ndarray  # the highest score that a candidate can have
    smallest: np.ndarray  # the k lowest scores so far
    counts: np.ndarray  # of entries in the log, as of its last pruning


@lru_cache(64)
def choose_sizes(n_rows: int, row_bytes: int, row_cost: float, k: int) -> Sizes:
    """Trade looking at bundles against measuring their rows, at `row_cost` nanoseconds each."""
    best = math.sqrt(n_rows * _NANOSECONDS_PER_BUNDLE / (k * row_cost))
    bundle = min(1 << max(round(math.log2(best)), 0), _LARGEST_BUNDLE)
    n_cached = _BYTES_PER_WINDOW // (row_bytes * bundle)
    window = min(n_cached, max(_BUNDLES_PER_WINDOW, 16 * k), n_rows // bundle + masks.WIDE)
    room = 8 * k + min(128 + n_rows // 32, 1000) // bundle
    return Sizes(bundle, max(1, window // masks.WIDE) * masks.WIDE, room)


def list_candidates(
    rows: Rows, queries: Rounded, n_queries: int, k: int, sizes: Sizes
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return offsets, and each candidate's query and row. The queries must be negated.

    A query gets none if it has too many, or if a row that is not scanned could be one.
    """
    limits, counts = np.empty(n_queries, np.int32), np.empty(n_queries, np.intp)
    state = _Queries(queries.norms, queries.errors, limits, new_smallest(k, n_queries), counts)
    minima = aligned((TILE_QUERIES, sizes.window + WIDTH), np.int32)  # uneven, for the cache
    log = np.empty((n_queries * sizes.room + 4 * sizes.window, 3), np.int32)
    end = _scan(
        rows, queries.words, state, k, sizes.bundle, sizes.window, minima, new_piles(k), log
    )
    offsets = np.empty(n_queries + 1, np.intp)
    owners, found = np.empty(end * sizes.bundle, np.int32), np.empty(end * sizes.bundle, np.int32)
    end = _unbundle(
        log[:end], counts, sizes.bundle, rows.starts, rows.numbers, offsets, owners, found
    )
    return offsets, owners[:end], found[:end]


@kernel
def _scan(
    rows: Rows,
    words: np.ndarray,
    queries: _Queries,
    k: int,
    bundle_size: int,
    window: int,
    minima: np.ndarray,
    piles: np.ndarray,
    log: np.ndarray,
) -> int:
    """Log (query, bundle, score) for the bundles that may hold the nearest rows; return how many.

    In the first window, a bound on the k-th score saves logging most of those that the limit
    would only later rule out.
    """
    limits, end = queries.limits, 0
    for query in range(len(limits)):
        limits[query] = _CLOSED if queries.norms[query] == OUTSIDE else OUTSIDE - 1
    n_bundles = -(-len(rows.starts) // (bundle_size * masks.WIDE)) * masks.WIDE
    for start in range(0, n_bundles, window):
        stop = min(start + window, n_bundles)
        for query in range(len(limits)):
            slot = query % TILE_QUERIES
            line = slot * minima.shape[1]
            if slot == 0:
                _score(rows.words, rows.starts, bundle_size, start, stop, words, query, minima)
            if end + window > len(log):
                end = _make_room(log, end, queries)
            if start == 0:
                bound = kth_bound(minima, line, line + stop, k, piles)
                _lower_limit(queries, query, bound, rows.error)
            for run in range(0, stop - start, masks.WIDE):
                hits = masks.integers_at_most(minima, line + run, limits[query])
                while hits:
                    at = run + masks.trailing_zeros(hits)
                    hits &= hits - 1
                    log[end, 0], log[end, 1], log[end, 2] = query, start + at, minima[slot, at]
                    end += 1
                    offer(queries.smallest, query, k, float(minima[slot, at]))
                    if start and not hits:
                        _lower_limit(queries, query, queries.smallest[query, 0], rows.error)
            if start == 0:
                _lower_limit(queries, query, queries.smallest[query, 0], rows.error)

    # A row that is not scanned may be within RADIUS by as much as rounding moved it.
    radius = RADIUS - math.sqrt(rows.words.shape[1])
    for query in range(len(limits) if rows.has_outsiders else 0):
        reach = math.sqrt(max(2.0 * limits[query] + queries.norms[query] + 2, 0.0))
        if reach + math.sqrt(queries.norms[query]) >= radius:
            limits[query] = _CLOSED
    return _prune(log, end, queries)


@subroutine
def _score(
    blocks: np.ndarray,
    starts: np.ndarray,
    bundle_size: int,
    start: int,
    stop: int,
    words: np.ndarray,
    first: int,
    minima: np.ndarray,
) -> None:
    """Write the least score in bundles `start` to `stop` for a tile of queries from `first` on.

    A score is floor(|x|^2 / 2) - x.q, so that D^2 is twice the score plus |q|^2, or 1 more. The
    rows of a bundle are WIDTH apart, so that WIDTH bundles make up a stretch of rows.
    """
    n_words, stride = blocks.shape[1], minima.shape[1]
    asked = first // WIDTH * n_words * WIDTH + first % WIDTH
    is_unbundled = bundle_size * WIDTH < TILE_ROWS
    depth = 1 if is_unbundled else bundle_size * WIDTH // TILE_ROWS
    block = start * bundle_size // TILE_ROWS
    for position in range(0, stop - start, TILE_ROWS if is_unbundled else WIDTH):
        least = tiles.start_minima()
        for _ in range(min(depth, len(blocks) - block)):
            tile = tiles.start_tile(starts, block * TILE_ROWS)
            for word in range(n_words):
                row = (block * n_words + word) * TILE_ROWS
                tile = tiles.add_products(tile, blocks, row, words, asked + word * WIDTH)
            block += 1
            least = tiles.lower_minima(least, tile)
            if is_unbundled:
                tiles.store_sums(minima, position, stride, tile)
        if not is_unbundled:
            tiles.store_sums(minima, position, stride, least)


@inline
def _lower_limit(queries: _Queries, query: int, kth_score: float, row_error: float) -> None:
    """Rule out the scores at which D > K + 2E, given one that k rows reach."""
    norm = queries.norms[query]
    reach = math.sqrt(2 * kth_score + norm + 1) + 2 * (queries.errors[query] + row_error)
    limit = np.floor((reach * reach - norm) / 2)
    if limit < queries.limits[query]:
        queries.limits[query] = int(limit)


@subroutine
def _prune(log: np.ndarray, end: int, queries: _Queries) -> int:
    """Drop what the limits have since ruled out, and count each query's entries; return the end."""
    for query in range(len(queries.counts)):
        queries.counts[query] = 0
    kept = 0
    for at in range(end):
        query, bundle, score = log[at, 0], log[at, 1], log[at, 2]
        to = unsigned(kept)
        log[to, 0], log[to, 1], log[to, 2] = query, bundle, score
        stays = int(score <= queries.limits[unsigned(query)])
        queries.counts[unsigned(query)] += stays
        kept += stays
    return kept


@subroutine
def _make_room(log: np.ndarray, end: int, queries: _Queries) -> int:
    """Prune the log. If it stays over half full, close the queries with more than their share."""
    end = _prune(log, end, queries)
    if 2 * end <= len(log):
        return end
    for query in range(len(queries.counts)):
        if 2 * queries.counts[query] * len(queries.counts) > len(log):
            queries.limits[query] = _CLOSED
    return _prune(log, end, queries)


@kernel
def _unbundle(
    log: np.ndarray,
    counts: np.ndarray,
    bundle_size: int,
    starts: np.ndarray,
    numbers: np.ndarray,
    offsets: np.ndarray,
    owners: np.ndarray,
    rows: np.ndarray,
) -> int:
    """List the scanned rows of the logged bundles, query by query; return how many there are.

    The log's column of scores is reused to put the bundles in that order.
    """
    total = 0
    for query in range(len(counts)):
        offsets[query] = total
        total += counts[query]
    for at in range(len(log)):
        log[offsets[log[at, 0]], 2] = log[at, 1]
        offsets[log[at, 0]] += 1
    at = total = offsets[0] = 0
    for query in range(len(counts)):
        for _ in range(counts[query]):
            bundle = log[at, 2]
            at += 1
            first = bundle // WIDTH * WIDTH * bundle_size + bundle % WIDTH
            for place in range(first, min(first + WIDTH * bundle_size, len(numbers)), WIDTH):
                owners[unsigned(total)], rows[unsigned(total)] = query, numbers[unsigned(place)]
                total += starts[unsigned(place)] != OUTSIDE
        offsets[query + 1] = total
    return total
