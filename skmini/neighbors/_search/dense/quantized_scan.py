"""The quantized filter's kernels, which keep only the least score in each *bucket* of rows.

All the rows of a bucket that cannot be ruled out become candidates, so a row costs little more than
its dot product. A *window* is the buckets that stay in the cache while every query meets them. A
query is *closed* if the scan gives up on it. D, K and E are as in `quantized`.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from skmini._core.jit import inline, kernel, masks, subroutine, unsigned
from skmini._core.jit import integer_dot as tiles
from skmini._core.jit.integer_dot import BYTE_LIMIT, TILE_QUERIES, TILE_ROWS
from skmini._core.jit.vector import WIDTH
from skmini._core.memory import aligned
from skmini.neighbors._primitives.top_k import kth_bound, new_buckets, new_heaps, push
from skmini.neighbors._search.dense.quantizer import OUTSIDE, RADIUS

CLOSED = -(2**31)  # the limit, below every score, of a query that gets no candidates
_BUCKETS_PER_WINDOW, _BYTES_PER_WINDOW = 1 << 12, 1 << 18
_LARGEST_BUCKET = 32
_NANOSECONDS_PER_BUCKET = 0.1
_NANOSECONDS_PER_PRODUCT = 0.0065 if TILE_ROWS > WIDTH else 0.016  # of 16-bit numbers
_BYTE_COST = 0.5 if BYTE_LIMIT == 127 else 0.65


class Rows(NamedTuple):
    """The quantized training rows."""

    words: np.ndarray  # as in `Quantized`, with TILE_ROWS slots
    starts: np.ndarray  # what each row's score starts from; OUTSIDE if it is not scanned
    indices: np.ndarray
    has_outsiders: bool
    error: float  # their part of E


class Sizes(NamedTuple):
    """How a scan is cut up."""

    bucket: int  # rows
    window: int  # buckets
    room: int  # buckets that a query may log, on average, before it is closed


class Queries(NamedTuple):
    """Each query's state during a scan."""

    norms: np.ndarray
    errors: np.ndarray  # their part of E
    limits: np.ndarray  # the highest score that a candidate can have
    heaps: np.ndarray  # the k lowest scores so far
    counts: np.ndarray  # of entries in the log, as of its last pruning


@lru_cache(64)
def choose_sizes(n_rows: int, row_bytes: int, row_cost: float, k: int) -> Sizes:
    """Return the sizes that balance a scan against exact distances of `row_cost` nanoseconds."""
    best = math.sqrt(n_rows * _NANOSECONDS_PER_BUCKET / (k * row_cost)) if k else 1
    bucket = min(1 << max(round(math.log2(best)), 0), _LARGEST_BUCKET)
    n_cached = _BYTES_PER_WINDOW // (row_bytes * bucket)
    window = min(n_cached, max(_BUCKETS_PER_WINDOW, 16 * k), n_rows // bucket + masks.WIDE)
    room = 8 * k + min(128 + n_rows // 32, 1000) // bucket
    return Sizes(bucket, max(1, window // masks.WIDE) * masks.WIDE, room)


def scan_cost(n_rows: float, n_columns: int, is_bytes: bool) -> float:
    """Return about how many nanoseconds a query's integer products with some rows take."""
    return n_rows * n_columns * _NANOSECONDS_PER_PRODUCT * (_BYTE_COST if is_bytes else 1)


class Scan:
    """The working memory of one scan, for queries with these squared norms and errors."""

    def __init__(
        self, rows: Rows, norms: np.ndarray, errors: np.ndarray, k: int, sizes: Sizes
    ) -> None:
        limits, counts = np.empty(len(norms), np.int32), np.empty(len(norms), np.intp)
        self._queries = Queries(norms, errors, limits, new_heaps(k, len(norms)), counts)
        self._rows, self._k, self._sizes = rows, k, sizes
        self._log = np.empty((len(norms) * sizes.room + 4 * sizes.window, 3), np.int32)

    def run(self, scan: Callable[..., int], *arguments: Any) -> "Scan":
        """Fill the log with a kernel such as `scan_rows`, given its last arguments."""
        k, (bucket, window, _) = self._k, self._sizes
        minima = aligned((TILE_QUERIES, window + WIDTH), np.int32)  # uneven, for the cache
        space = minima, new_buckets(k), self._log
        end = scan(self._rows, self._queries, k, bucket, window, *space, *arguments)
        self._log = self._log[:end]
        return self

    def candidates(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Return which queries were closed, `indptr`, and each candidate's query and row.

        A query is closed if it has too many, or if a row that is not scanned could be one.
        """
        rows, counts, bucket = self._rows, self._queries.counts, self._sizes.bucket
        indptr = np.empty(len(counts) + 1, np.intp)
        query_of, found = np.empty((2, len(self._log) * bucket), np.int32)
        end = _list_rows(
            self._log, counts, bucket, rows.starts, rows.indices, indptr, query_of, found
        )
        return self._queries.limits == CLOSED, indptr, query_of[:end], found[:end]


@kernel
def scan_rows(
    rows: Rows,
    queries: Queries,
    k: int,
    bucket_size: int,
    window: int,
    minima: np.ndarray,
    scratch: np.ndarray,
    log: np.ndarray,
    words: np.ndarray,
    radius: float,
) -> int:
    """Log (query, bucket, score) for the buckets that may hold candidates; return how many.

    `radius` is scaled, and infinite unless k is 0. In the first window, a bound on the k-th score
    saves logging most of the buckets that the limit would only later rule out.
    """
    limits, end = queries.limits, 0
    open_queries(queries, radius, rows.error)
    n_buckets = -(-len(rows.starts) // (bucket_size * masks.WIDE)) * masks.WIDE
    for start in range(0, n_buckets, window):
        stop = min(start + window, n_buckets)
        for query in range(len(limits)):
            slot = query % TILE_QUERIES
            line = slot * minima.shape[1]
            if slot == 0:
                _score_buckets(
                    rows.words, rows.starts, bucket_size, start, stop, words, query, minima
                )
            if end + window > len(log):
                end = make_room(log, end, queries)
            if k and start == 0:
                bound = kth_bound(minima, line, line + stop, k, scratch)
                lower_limit(queries, query, bound, rows.error)
            for run in range(0, stop - start, masks.WIDE):
                hits = masks.integers_at_most(minima, line + run, limits[query])
                while hits:
                    at = run + masks.trailing_zeros(hits)
                    hits &= hits - 1
                    log[end, 0], log[end, 1], log[end, 2] = query, start + at, minima[slot, at]
                    end += 1
                    push(queries.heaps, query, k, float(minima[slot, at]))
                    if k and start and not hits:
                        lower_limit(queries, query, queries.heaps[query, 0], rows.error)
            if k and start == 0:
                lower_limit(queries, query, queries.heaps[query, 0], rows.error)
    return finish(rows, queries, log, end, 4 * rows.words.shape[1])


@inline
def open_queries(queries: Queries, radius: float, row_error: float) -> None:
    """Set each query's first limit."""
    for query in range(len(queries.limits)):
        queries.limits[query] = CLOSED if queries.norms[query] == OUTSIDE else OUTSIDE - 1
        _limit_to(queries, query, radius + queries.errors[query] + row_error)


@inline
def finish(rows: Rows, queries: Queries, log: np.ndarray, end: int, n_columns: int) -> int:
    """Close the queries that reach rows which were not scanned; return the pruned log's end."""
    nearest = RADIUS - math.sqrt(n_columns) / 2  # less the most that rounding moves a row
    for query in range(len(queries.limits) if rows.has_outsiders else 0):
        reach = math.sqrt(max(2.0 * queries.limits[query] + queries.norms[query] + 2, 0.0))
        if reach + math.sqrt(queries.norms[query]) >= nearest:
            queries.limits[query] = CLOSED
    return _prune(log, end, queries)


@subroutine
def _score_buckets(
    blocks: np.ndarray,
    starts: np.ndarray,
    bucket_size: int,
    start: int,
    stop: int,
    words: np.ndarray,
    first: int,
    minima: np.ndarray,
) -> None:
    """Write the least score in buckets `start` to `stop` for a tile of queries from `first` on.

    The rows of a bucket are WIDTH apart, so that WIDTH buckets make up a stretch of rows.
    """
    stride, is_single = minima.shape[1], bucket_size * WIDTH < TILE_ROWS
    depth = 1 if is_single else bucket_size * WIDTH // TILE_ROWS
    block = start * bucket_size // TILE_ROWS
    for position in range(0, stop - start, TILE_ROWS if is_single else WIDTH):
        least = tiles.start_minima()
        for _ in range(min(depth, len(blocks) - block)):
            tile = tile_scores(blocks, starts, block, words, first)
            block += 1
            least = tiles.lower_minima(least, tile)
            if is_single:
                tiles.store_sums(minima, position, stride, tile)
        if not is_single:
            tiles.store_sums(minima, position, stride, least)


@inline
def tile_scores(
    blocks: np.ndarray, starts: np.ndarray, block: int, words: np.ndarray, first: int
) -> Any:
    """Return the scores of a block of rows for the tile of queries from `first` on.

    A score is floor(|x|^2 / 2) - x.q, so that D^2 is twice the score plus |q|^2, or 1 more.
    """
    n_words = blocks.shape[1]
    asked = first // WIDTH * n_words * WIDTH + first % WIDTH
    tile = tiles.start_tile(starts, block * TILE_ROWS)
    for word in range(0, n_words, tiles.step_for(blocks)):
        row = (block * n_words + word) * TILE_ROWS
        tile = tiles.add_products(tile, blocks, row, words, asked + word * WIDTH)
    return tile


@inline
def lower_limit(queries: Queries, query: int, kth_score: float, row_error: float) -> None:
    """Rule out the scores at which D > K + 2E, given one that k rows reach."""
    distance = math.sqrt(2 * kth_score + queries.norms[query] + 1)
    _limit_to(queries, query, distance + 2 * (queries.errors[query] + row_error))


@inline
def _limit_to(queries: Queries, query: int, reach: float) -> None:
    """Rule out the scores at which D > `reach`."""
    limit = np.floor((reach * reach - queries.norms[query]) / 2)
    if limit < queries.limits[query]:
        queries.limits[query] = int(limit)


@subroutine
def _prune(log: np.ndarray, end: int, queries: Queries) -> int:
    """Drop what the limits have since ruled out, and count each query's entries; return the end."""
    for query in range(len(queries.counts)):
        queries.counts[query] = 0
    kept = 0
    for at in range(end):
        query, bucket, score = log[at, 0], log[at, 1], log[at, 2]
        to = unsigned(kept)
        log[to, 0], log[to, 1], log[to, 2] = query, bucket, score
        stays = int(score <= queries.limits[unsigned(query)])
        queries.counts[unsigned(query)] += stays
        kept += stays
    return kept


@subroutine
def make_room(log: np.ndarray, end: int, queries: Queries) -> int:
    """Prune the log. If it stays over half full, close the queries with more than their share."""
    end = _prune(log, end, queries)
    if 2 * end <= len(log):
        return end
    for query in range(len(queries.counts)):
        if 2 * queries.counts[query] * len(queries.counts) > len(log):
            queries.limits[query] = CLOSED
    return _prune(log, end, queries)


@kernel
def _list_rows(
    log: np.ndarray,
    counts: np.ndarray,
    bucket_size: int,
    starts: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    query_of: np.ndarray,
    rows: np.ndarray,
) -> int:
    """List the scanned rows of the logged buckets, query by query; return how many there are.

    The log's column of scores is reused to put the buckets in that order.
    """
    total = 0
    for query in range(len(counts)):
        indptr[query] = total
        total += counts[query]
    for at in range(len(log)):
        log[indptr[log[at, 0]], 2] = log[at, 1]
        indptr[log[at, 0]] += 1
    at = total = indptr[0] = 0
    for query in range(len(counts)):
        for _ in range(counts[query]):
            bucket = log[at, 2]
            at += 1
            first = bucket // WIDTH * WIDTH * bucket_size + bucket % WIDTH
            for place in range(first, min(first + WIDTH * bucket_size, len(indices)), WIDTH):
                query_of[unsigned(total)], rows[unsigned(total)] = query, indices[unsigned(place)]
                total += starts[unsigned(place)] != OUTSIDE
        indptr[query + 1] = total
    return total
