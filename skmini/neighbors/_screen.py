"""A scan in small integers that rules out nearly every row of a wide table, provably.

Rows and queries are shifted, scaled and rounded to whole numbers. The distance D between two
rounded points, which int32 holds exactly, is within an error E of their scaled true distance: how
far the query moved, plus the most that any row did, plus a little for float64's own roundings. If
k rows have D <= K, the k-th true distance is at most K + E, and no row with D > K + 2E can reach or
tie it. Only those rows are ruled out.

Only the least score in each *bundle* of rows is kept, and a bundle that cannot be ruled out is
measured whole. That makes the cost of a row little more than its dot product.

Sums would overflow for points beyond RADIUS, so such rows are not scanned. They are at least
RADIUS - |query| away, and a query whose limit reaches that far is left to the sweep, as is one with
too many candidates.

Points are 16-bit, or 8-bit and twice as fast where the rows need no rounding, as with pixels.
"""

import math
from typing import NamedTuple

import numpy as np

from skmini._core.jit import inline, kernel, subroutine, unsigned
from skmini._core.threads import Team
from skmini.neighbors import _lanes as lanes
from skmini.neighbors import _tiles as tiles
from skmini.neighbors._arrays import aligned, frozen
from skmini.neighbors._bounds import kth_bound, new_piles
from skmini.neighbors._lanes import WIDTH
from skmini.neighbors._measures import squared_distances
from skmini.neighbors._points import Points
from skmini.neighbors._rounding import OUTSIDE, RADIUS, Grid, round_points, words_for
from skmini.neighbors._selection import Found, Neighbors
from skmini.neighbors._smallest import new_smallest, offer
from skmini.neighbors._sweep import Sweep
from skmini.neighbors._tiles import RUN, TILE_QUERIES, TILE_ROWS

_CLOSED = -(2**31)  # the limit, below every score, of a query that is left to the sweep
_BYTE_OFFSET = 127  # added to negated queries to make them unsigned; a row's start takes it back
_CELLS_PER_CHUNK = 1 << 19
_BUNDLES_PER_WINDOW, _BYTES_PER_WINDOW = 1 << 12, 1 << 18
_BUNDLE_COST = 0.1  # nanoseconds


class _Queries(NamedTuple):
    """Negated, rounded queries, and how the scan stands with each."""

    words: np.ndarray
    norms: np.ndarray
    errors: np.ndarray
    limits: np.ndarray  # the highest score that a candidate can have
    smallest: np.ndarray  # the k lowest scores so far
    counts: np.ndarray  # scratch space


class Screen:
    """Lists a few candidates that include each query's k nearest points by Euclidean distance."""

    def __init__(self, points: Points, grid: Grid, team: Team) -> None:
        self._points, self._grid = points, grid
        chosen, n_columns = points.chosen, len(grid.centre)
        self._blocks = aligned(*words_for(grid, len(chosen), TILE_ROWS))
        self._starts = aligned((len(self._blocks) * TILE_ROWS,), np.int32)

        def fill(start: int, stop: int, _: int) -> float:
            span = slice(start * TILE_ROWS, stop * TILE_ROWS)
            rows = round_points(*points.locate(chosen[span]), grid, self._blocks[start:stop])
            starts = np.floor(rows.norms / 2) - _BYTE_OFFSET * rows.totals
            self._starts[span] = np.where(rows.norms == OUTSIDE, OUTSIDE, starts)
            return rows.errors.max()

        size = max(1, _CELLS_PER_CHUNK // ((n_columns + 8) * TILE_ROWS))
        most_moved = max(team.map(fill, len(self._blocks), size))
        self._has_outsiders = self._starts[: len(chosen)].max() == OUTSIDE
        self.is_exact = not (most_moved or self._has_outsiders)
        roundings = 1e-6 + 1e-10 * n_columns
        self._error = most_moved + points.geometry.tolerance * grid.scale + roundings

    def candidates(self, queries: np.ndarray, k: int) -> Found:
        """Yield positions in `queries` and their candidates, with scores if those are exact."""
        asked = self._round(queries, k)
        bundle_size = self._bundle_size(k)
        log, end = self._scan(asked, k, bundle_size)
        offsets = np.empty(len(queries) + 1, np.intp)
        owners, rows = np.empty((2, end * bundle_size), np.int32)
        end = _unbundle(
            log, end, asked.counts, bundle_size, self._starts, self._points.chosen, offsets,
            owners, rows,
        )  # fmt: skip
        owners, rows = owners[:end], rows[:end]
        scores = np.empty(0)
        if self._points.geometry.has_exact_scores:
            scores = squared_distances(self._points.rows, rows, queries, owners)

        is_closed = asked.limits[: len(queries)] == _CLOSED
        (answered,), (rest,) = (~is_closed).nonzero(), is_closed.nonzero()
        if len(rest):
            offsets = np.append(offsets[answered], end)
            for which, found in Sweep(self._points).candidates(frozen(queries[rest]), k):
                yield rest[which], found
        if len(answered):
            yield answered, Neighbors(offsets, scores, rows)

    def most_queries(self, k: int) -> int:
        """Return how many queries' candidates make a few megabytes, at worst."""
        return 2**19 // (self._room(k) * self._bundle_size(k))

    def _round(self, queries: np.ndarray, k: int) -> _Queries:
        grid, numbers = self._grid, np.arange(len(queries), dtype=np.int32)
        words: np.ndarray = np.empty(*words_for(grid, len(queries), WIDTH))
        if grid.is_bytes:
            _, norms, _, errors = round_points(queries, numbers, grid, words)
            words ^= 0x7F7F7F7F  # each signed byte q becomes the unsigned _BYTE_OFFSET - q
        else:
            negated = Grid(grid.centre, -grid.scale)
            _, norms, _, errors = round_points(queries, numbers, negated, words)
        limits, counts = np.empty(len(norms), np.int32), np.empty(len(queries), np.intp)
        smallest = new_smallest(k, len(queries))
        return _Queries(words, norms, errors + self._error, limits, smallest, counts)

    def _bundle_size(self, k: int) -> int:
        """Return the power of two that best trades looking at bundles against measuring them."""
        n_columns, geometry = len(self._grid.centre), self._points.geometry
        measuring = 8 + n_columns / 5 if geometry.has_exact_scores else 30 + 3 * n_columns
        best = math.sqrt(len(self._starts) * _BUNDLE_COST / (k * measuring))
        return 1 << min(max(round(math.log2(best)), 0), 5)

    def _room(self, k: int) -> int:
        """Return how many bundles a query may log, on average, before the sweep takes over."""
        return 8 * k + min(128 + len(self._starts) // 32, 1000) // self._bundle_size(k)

    def _scan(self, queries: _Queries, k: int, bundle_size: int) -> tuple[np.ndarray, int]:
        """Return a log of (query, bundle, score) for the candidates, and its length."""
        n_fit = _BYTES_PER_WINDOW * TILE_ROWS // (self._blocks[0].nbytes * bundle_size)
        n_runs = max(1, min(n_fit, max(_BUNDLES_PER_WINDOW, 16 * k)) // RUN)
        minima = aligned((TILE_QUERIES, (n_runs + 1) * RUN), np.int32)  # uneven, for the cache
        room = len(queries.counts) * self._room(k) + 4 * n_runs * RUN
        log = np.empty((room, 3), np.int32)
        return log, _scan(
            self._blocks, self._starts, self._has_outsiders, bundle_size, n_runs * RUN, queries, k,
            minima, new_piles(k), log,
        )  # fmt: skip


@kernel
def _scan(
    blocks: np.ndarray,
    starts: np.ndarray,
    has_outsiders: bool,
    bundle_size: int,
    window: int,
    queries: _Queries,
    k: int,
    minima: np.ndarray,
    piles: np.ndarray,
    log: np.ndarray,
) -> int:
    """Log the bundles that may hold each query's nearest rows; return the length of the log.

    Every query meets a `window` of bundles while it is in the cache. In the first, a bound on the
    k-th score saves logging most of those that the limit would only later rule out.
    """
    limits, end = queries.limits, 0
    for query in range(len(limits)):
        limits[query] = _CLOSED if queries.norms[query] == OUTSIDE else OUTSIDE - 1
    n_bundles = -(-len(starts) // (bundle_size * RUN)) * RUN
    for start in range(0, n_bundles, window):
        stop = min(start + window, n_bundles)
        for query in range(len(queries.counts)):
            line = query % TILE_QUERIES * minima.shape[1]
            if not line:
                _score(blocks, starts, bundle_size, start, stop, queries.words, query, minima)
            if end + window > len(log):
                end = _make_room(log, end, queries)
            if start == 0:
                _lower_limit(queries, query, kth_bound(minima, line, line + stop, k, piles))
            for run in range(0, stop - start, RUN):
                hits = tiles.within(minima, line + run, limits[query])
                while hits:
                    at = run + lanes.first_lane(hits)
                    hits &= hits - 1
                    score = minima[query % TILE_QUERIES, at]
                    log[end, 0], log[end, 1], log[end, 2] = query, start + at, score
                    end += 1
                    offer(queries.smallest, query, k, float(score))
                    if start and not hits:
                        _lower_limit(queries, query, queries.smallest[query, 0])
            if start == 0:
                _lower_limit(queries, query, queries.smallest[query, 0])

    for query in range(len(queries.counts) if has_outsiders else 0):
        reach = math.sqrt(max(2.0 * limits[query] + queries.norms[query] + 2, 0.0))
        if reach + math.sqrt(queries.norms[query]) >= RADIUS:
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
def _lower_limit(queries: _Queries, query: int, kth_score: float) -> None:
    """Rule out the scores at which D > K + 2E, given one that k rows reach."""
    norm = queries.norms[query]
    reach = math.sqrt(2 * kth_score + norm + 1) + 2 * queries.errors[query]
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
        log[unsigned(kept), 0], log[unsigned(kept), 1], log[unsigned(kept), 2] = (
            query,
            bundle,
            score,
        )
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
    end: int,
    counts: np.ndarray,
    bundle_size: int,
    starts: np.ndarray,
    chosen: np.ndarray,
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
    for at in range(end):
        log[offsets[log[at, 0]], 2] = log[at, 1]
        offsets[log[at, 0]] += 1
    at = total = offsets[0] = 0
    for query in range(len(counts)):
        for _ in range(counts[query]):
            bundle = log[at, 2]
            at += 1
            first = bundle // WIDTH * WIDTH * bundle_size + bundle % WIDTH
            for place in range(first, min(first + WIDTH * bundle_size, len(chosen)), WIDTH):
                owners[unsigned(total)], rows[unsigned(total)] = query, chosen[unsigned(place)]
                total += starts[unsigned(place)] != OUTSIDE
        offsets[query + 1] = total
    return total
