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

from skmini._core.jit import kernel
from skmini._core.threads import Team
from skmini.neighbors import _lanes as lanes
from skmini.neighbors._arrays import aligned
from skmini.neighbors._lanes import TILE_QUERIES, TILE_ROWS
from skmini.neighbors._lists import CLOSED, Lists, collect, enlist, new_lists
from skmini.neighbors._selection import Neighbors

_RADIUS = 32_000  # |x|^2 / 2 - x.q stays below 1.5 * _RADIUS^2, which is below 2^31
_OUTSIDE = 2**31 - 1  # the norm of a point that is not scanned: above every limit
_CELLS_PER_CHUNK = 1 << 20


class Grid(NamedTuple):
    """A point x becomes round((x - centre) * scale)."""

    centre: np.ndarray
    scale: float


def fit_grid(sample: np.ndarray) -> Grid | None:
    """Return a grid that resolves a sample of rows, with room to spare; None if there is none."""
    with np.errstate(all="ignore"):
        # The mean of the nearer half of the rows, which outliers do not drag away.
        norms = np.linalg.norm(sample - sample.mean(axis=0, dtype=np.float64), axis=1)
        centre = sample[norms.argsort()[: len(norms) // 2 + 1]].mean(axis=0, dtype=np.float64)
        norms = np.sort(np.linalg.norm(sample - centre, axis=1))
        # Reach every row if that leaves the middling ones enough digits.
        median, nearly_all = norms[len(norms) // 2], norms[len(norms) * 49 // 50]
        scale = _RADIUS / (4 * min(norms[-1], 4 * nearly_all, 16 * median or np.inf))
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
            norms = self._half_norms[span]
            _round(read(chosen[span]), *grid, self._blocks[start:stop], norms)
            norms >>= norms != _OUTSIDE

        team.map(fill, n_blocks, max(1, _CELLS_PER_CHUNK // (n_columns * TILE_ROWS)))
        self._has_outsiders = self._half_norms[: len(chosen)].max() == _OUTSIDE

    def candidates(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, Neighbors]:
        """Return the queries that are answered, and their candidates, with no scores."""
        shape = -(-len(queries) // TILE_QUERIES), self._blocks.shape[1], TILE_QUERIES
        groups, norms = np.empty(shape, np.int32), np.empty(shape[0] * TILE_QUERIES, np.int32)
        _round(queries, self._grid.centre, -self._grid.scale, groups, norms)
        lists = new_lists(np.empty_like(norms), k)
        tile = np.empty((TILE_QUERIES, TILE_ROWS), np.int32), np.empty(TILE_QUERIES, np.int64)
        _scan(self._blocks, self._half_norms, groups, norms, self._error, lists, *tile)
        if self._has_outsiders:
            reach = np.sqrt(np.maximum(2.0 * lists.limits + norms + 2, 0))
            lists.limits[reach + np.sqrt(norms) >= _RADIUS] = CLOSED
        answered, (offsets, scores, rows) = collect(lists, self._chosen)
        return answered, Neighbors(offsets, scores[:0], rows)


def _round(
    points: np.ndarray, centre: np.ndarray, scale: float, groups: np.ndarray, norms: np.ndarray
) -> None:
    pairs = np.zeros(groups.shape[1], np.int32)
    _round_points(points, centre, scale, pairs.view(np.int16), pairs, groups, norms)


@kernel
def _round_points(
    points: np.ndarray,
    centre: np.ndarray,
    scale: float,
    rounded: np.ndarray,
    pairs: np.ndarray,
    groups: np.ndarray,
    norms: np.ndarray,
) -> None:
    """Put points on the grid, in `groups[group, pair of columns, slot]`, with their squared norms.

    Spare slots and points beyond _RADIUS get zeros. `rounded` and `pairs` share their memory.
    """
    edge, size = _RADIUS + 1.0, groups.shape[2]
    for group in range(len(groups)):
        for slot in range(size):
            point, norm = group * size + slot, 0
            for column in range(points.shape[1] if point < len(points) else 0):
                place = (points[point, column] - centre[column]) * scale
                place = place if place > -edge else -edge
                whole = np.int32(np.rint(place if place < edge else edge))
                rounded[column] = whole
                norm += np.int64(whole) * whole
            is_inside = point < len(points) and norm <= _RADIUS**2
            norms[point] = norm if is_inside else _OUTSIDE
            for pair in range(len(pairs)):
                groups[group, pair, slot] = pairs[pair] if is_inside else 0


@kernel
def _scan(
    blocks: np.ndarray,
    half_norms: np.ndarray,
    groups: np.ndarray,
    norms: np.ndarray,
    error: float,
    lists: Lists,
    sums: np.ndarray,
    masks: np.ndarray,
) -> None:
    """Score each block of rows against every group of negated queries, and list the candidates.

    A score is floor(|x|^2 / 2) - x.q, so that D^2 is twice the score plus |q|^2, or 1 more.
    """
    n_pairs = blocks.shape[1]
    for query in range(len(norms)):
        lists.limits[query] = CLOSED if norms[query] == _OUTSIDE else _OUTSIDE - 1
    for block in range(len(blocks)):
        for group in range(len(groups)):
            tile = lanes.start_tile(half_norms, block * TILE_ROWS)
            for pair in range(n_pairs):
                in_blocks = (block * n_pairs + pair) * TILE_ROWS
                in_groups = (group * n_pairs + pair) * TILE_QUERIES
                tile = lanes.add_products(tile, blocks, in_blocks, groups, in_groups)
            if not lanes.any_within(tile, lists.limits, group * TILE_QUERIES):
                continue
            slots = lanes.spill(tile, lists.limits, group * TILE_QUERIES, sums, masks)
            while slots:
                slot = lanes.first_lane(slots)
                slots &= slots - 1
                query = group * TILE_QUERIES + slot
                if enlist(lists, query, sums, slot, masks[slot], block * TILE_ROWS):
                    reach = math.sqrt(2 * lists.smallest[query, 0] + norms[query] + 1) + 2 * error
                    limit = (reach * reach - norms[query]) / 2 + 1
                    lists.limits[query] = int(limit) if limit < _OUTSIDE else _OUTSIDE - 1
