"""A scan in 16-bit integers that rules out nearly every row of a wide table, provably.

Rows and queries are shifted, scaled and rounded to whole numbers. Rounding moves a point by at
most sqrt(n_columns) / 2, so the distance D between two rounded points, which int32 holds exactly,
is within `error` = sqrt(n_columns) + 1 of their scaled true distance; the 1 covers every float64
rounding many times over. If k rows have D <= K, the k-th true distance is at most K + error, and
no row with D > K + 2 * error can reach or tie it. Only those rows are ruled out.

Sums would overflow for points beyond _RADIUS, so such rows are not scanned. They are at least
_RADIUS - |query| away, and a query whose limit reaches that far is handed back unanswered, as is
one with too many candidates.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skmini._core.jit import kernel, subroutine
from skmini._core.threads import Team
from skmini.neighbors import _lanes as lanes
from skmini.neighbors._arrays import aligned, frozen, offsets_of
from skmini.neighbors._lanes import TILE_QUERIES, TILE_ROWS
from skmini.neighbors._selection import replace_largest

_RADIUS = 32_000  # |x|^2 / 2 - x.q stays below 1.5 * _RADIUS^2, which is below 2^31
_OUTSIDE = 2**31 - 1  # the norm of a point that is not scanned: above every limit
_CLOSED = -(2**31)  # the limit of a query that is not answered: below every sum
_CELLS_PER_CHUNK = 1 << 17


class Grid(NamedTuple):
    """A point x becomes round((x - centre) * scale)."""

    centre: np.ndarray
    scale: float


class _Lists(NamedTuple):
    """Each query's progress. A sum is floor(|x|^2 / 2) - x.q, so D^2 = 2 sum + |q|^2, or 1 more."""

    norms: np.ndarray  # |q|^2
    limits: np.ndarray  # the largest sum that is still a candidate
    heaps: np.ndarray  # the k smallest sums, for one query after another
    counts: np.ndarray
    sums: np.ndarray  # queries x room
    places: np.ndarray  # queries x room


def fit_grid(sample: np.ndarray) -> Grid | None:
    """Return a grid that resolves a sample of rows, with room to spare; None if there is none."""
    with np.errstate(all="ignore"):
        centre = np.sort(sample, axis=0)[len(sample) // 8 : len(sample) - len(sample) // 8]
        centre = centre.mean(axis=0, dtype=np.float64)
        norms = np.sort(np.linalg.norm(sample - centre, axis=1))
        typical = norms[len(norms) * 49 // 50]
        scale = _RADIUS / (4 * min(norms[-1], 4 * typical))
    return Grid(centre, float(scale)) if 1e-100 < scale < 1e100 else None


class Screen:
    """Lists a few candidates that include each query's k nearest rows by Euclidean distance.

    `read(numbers)` returns rows. If they and the queries stand in for others, `tolerance` bounds
    how far that puts a distance off.
    """

    def __init__(
        self,
        read: Callable[[np.ndarray], np.ndarray],
        chosen: np.ndarray,
        grid: Grid,
        tolerance: float,
        team: Team,
    ) -> None:
        self._chosen, self._grid = chosen, grid
        n_columns, n_blocks = len(grid.centre), -(-len(chosen) // TILE_ROWS)
        self._error = math.sqrt(n_columns) + 1 + tolerance * grid.scale
        self._blocks = aligned((n_blocks, -(-n_columns // 2), TILE_ROWS), np.int32)
        self._half_norms = aligned((n_blocks * TILE_ROWS,), np.int32)

        def fill(start: int, stop: int, _: int) -> None:
            span = slice(start * TILE_ROWS, stop * TILE_ROWS)
            norms = _round(read(chosen[span]), grid, self._blocks[start:stop])
            self._half_norms[span] = np.where(norms == _OUTSIDE, norms, norms // 2)

        team.map(fill, n_blocks, max(1, _CELLS_PER_CHUNK // (n_columns * TILE_ROWS)))
        self._has_outsiders = self._half_norms[: len(chosen)].max() == _OUTSIDE

    def candidates(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return a mask of the queries that are answered, and their offsets and candidate rows."""
        groups = np.empty(
            (-(-len(queries) // TILE_QUERIES), self._blocks.shape[1], TILE_QUERIES), np.int32
        )
        norms = _round(queries, self._grid._replace(scale=-self._grid.scale), groups)
        lists = _Lists(
            norms,
            np.where(norms == _OUTSIDE, _CLOSED, _OUTSIDE - 1).astype(np.int32),
            np.full(len(norms) * k, np.inf),
            np.zeros(len(norms), np.intp),
            *np.empty((2, len(norms), room_for(k)), np.int32),
        )
        tile = np.empty((TILE_QUERIES, TILE_ROWS), np.int32), np.empty(TILE_QUERIES, np.int64)
        _scan(self._blocks, self._half_norms, groups, self._error, lists, *tile)

        limits, norms, counts = (
            part[: len(queries)] for part in (lists.limits, norms, lists.counts)
        )
        answered = limits != _CLOSED
        if self._has_outsiders:
            reach = np.sqrt(np.maximum(2.0 * limits + norms + 2, 0))
            answered &= reach + np.sqrt(norms) < _RADIUS
        width = counts.max(initial=0, where=answered)
        listed = (np.arange(width) < counts[:, None]) & answered[:, None]
        places = lists.places[: len(queries), :width][listed]
        return answered, offsets_of(counts[answered]), self._chosen.take(places)


def room_for(k: int) -> int:
    """Return how many candidates a query's list holds."""
    return 6 * k + 1000


def _round(points: np.ndarray, grid: Grid, groups: np.ndarray) -> np.ndarray:
    """Fill `groups[group, pair of columns, point]`; return the rounded points' squared norms."""
    n_groups, n_pairs, size = groups.shape
    rounded = np.zeros((n_groups * size, 2 * n_pairs), np.int16)
    norms = np.full(n_groups * size, _OUTSIDE, np.int32)
    _round_points(frozen(points), *grid, rounded, norms)
    groups[:] = rounded.view(np.int32).reshape(n_groups, size, n_pairs).transpose(0, 2, 1)
    return norms


@kernel
def _round_points(
    points: np.ndarray, centre: np.ndarray, scale: float, rounded: np.ndarray, norms: np.ndarray
) -> None:
    """Put points on the grid and note their squared norms; those beyond _RADIUS become zeros."""
    edge = _RADIUS + 1.0
    for point in range(len(points)):
        norm = 0
        for column in range(points.shape[1]):
            place = (points[point, column] - centre[column]) * scale
            place = place if place > -edge else -edge
            whole = np.int32(np.rint(place if place < edge else edge))
            rounded[point, column] = whole
            norm += np.int64(whole) * whole
        if norm <= _RADIUS**2:
            norms[point] = norm
        else:
            for column in range(points.shape[1]):
                rounded[point, column] = 0


@kernel
def _scan(
    blocks: np.ndarray,
    half_norms: np.ndarray,
    groups: np.ndarray,
    error: float,
    lists: _Lists,
    sums: np.ndarray,
    masks: np.ndarray,
) -> None:
    """Sum every block of rows against every group of negated queries, and list the candidates."""
    n_pairs = blocks.shape[1]
    for block in range(len(blocks)):
        for group in range(len(groups)):
            tile = lanes.start_tile(half_norms, block * TILE_ROWS)
            for pair in range(n_pairs):
                row = (block * n_pairs + pair) * TILE_ROWS
                query = (group * n_pairs + pair) * TILE_QUERIES
                tile = lanes.add_products(tile, blocks, row, groups, query)
            first = group * TILE_QUERIES
            if lanes.any_within(tile, lists.limits, first):
                slots = lanes.spill(tile, lists.limits, first, sums, masks)
                while slots:
                    slot = lanes.first_lane(slots)
                    slots &= slots - 1
                    _enlist(lists, first + slot, sums, slot, masks[slot], block * TILE_ROWS, error)
    for query in range(len(lists.counts)):
        _prune(lists, query)


@subroutine
def _enlist(
    lists: _Lists, query: int, sums: np.ndarray, slot: int, hits: int, first: int, error: float
) -> None:
    """Add a block's hits to a query's list and lower its limit, or close it if the list is full."""
    k, room = len(lists.heaps) // len(lists.counts), lists.sums.shape[1]
    if lists.counts[query] + TILE_ROWS > room:
        _prune(lists, query)
        if 4 * lists.counts[query] > 3 * room:
            lists.limits[query] = _CLOSED
            return
    count, top = lists.counts[query], query * k
    while hits:
        lane = lanes.first_lane(hits)
        hits &= hits - 1
        lists.sums[query, count], lists.places[query, count] = sums[slot, lane], first + lane
        count += 1
        replace_largest(lists.heaps, top, k, min(np.float64(sums[slot, lane]), lists.heaps[top]))
    lists.counts[query] = count
    reach = math.sqrt(2 * lists.heaps[top] + lists.norms[query] + 1) + 2 * error
    lists.limits[query] = int(min((reach * reach - lists.norms[query]) / 2 + 1, _OUTSIDE - 1.0))


@subroutine
def _prune(lists: _Lists, query: int) -> None:
    """Drop the candidates that a query's limit has since ruled out."""
    count = 0
    for at in range(lists.counts[query]):
        total = lists.sums[query, at]
        lists.sums[query, count], lists.places[query, count] = total, lists.places[query, at]
        count += total <= lists.limits[query]
    lists.counts[query] = count
