"""A scan in small integers that rules out nearly every row of a wide table, provably.

Rows and queries are shifted, scaled and rounded to whole numbers. Rounding moves a point by at
most sqrt(n_columns) / 2, so the distance D between two rounded points, which int32 holds exactly,
is within `error` = sqrt(n_columns) + 1 of their scaled true distance; the 1 covers every float64
rounding many times over. If k rows have D <= K, the k-th true distance is at most K + error, and
no row with D > K + 2 * error can reach or tie it. Only those rows are ruled out.

Sums would overflow for points beyond _RADIUS, so such rows are not scanned. They are at least
_RADIUS - |query| away, and a query whose limit reaches that far is handed back unanswered, as is
one with too many candidates.

Points are 16-bit, or 8-bit and twice as fast where that needs no rounding at all, as with pixels.
Then `error` has only float64's roundings to cover, and other queries are handed back.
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
_BYTE_OFFSET = 127  # added to negated queries to make them unsigned; a row's start takes it back
_CELLS_PER_CHUNK = 1 << 20


class Grid(NamedTuple):
    """A point x becomes round((x - centre) * scale)."""

    centre: np.ndarray
    scale: float
    is_bytes: bool = False


def fit_byte_grid(sample: np.ndarray) -> Grid | None:
    """Return a grid on which a sample of rows are exact bytes; None if there is none."""
    low, high = float(sample.min()), float(sample.max())
    if not (lanes.HAS_BYTE_PRODUCTS and high - low <= 255 and (sample == np.rint(sample)).all()):
        return None
    # Doubling makes every squared norm even, so that halving it lets in no further candidates.
    scale = 2.0 if high - low <= 64 else 1.0
    is_unsigned = scale == 1 and low >= 0 and high <= 255
    centre = 128.0 if is_unsigned else np.ceil(low + (high - low) / 2)
    return Grid(np.full(sample.shape[1], centre), scale, is_bytes=True)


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
        n_columns = len(grid.centre)
        self._error = 1e-6 if grid.is_bytes else math.sqrt(n_columns) + 1 + tolerance * grid.scale
        shape, word = _layout(grid, len(chosen), TILE_ROWS)
        self._blocks = aligned(shape, word)
        self._starts = aligned((len(self._blocks) * TILE_ROWS,), np.int32)

        def fill(start: int, stop: int, _: int) -> None:
            span = slice(start * TILE_ROWS, stop * TILE_ROWS)
            self._starts[span] = _round(read(chosen[span]), grid, 1, self._blocks[start:stop])[1]

        team.map(fill, len(self._blocks), max(1, _CELLS_PER_CHUNK // (n_columns * TILE_ROWS)))
        self.has_outsiders = self._starts[: len(chosen)].max() == _OUTSIDE

    def candidates(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, Neighbors]:
        """Return the queries that are answered, and their candidates, with no scores."""
        grid = self._grid
        groups: np.ndarray = np.empty(*_layout(grid, len(queries), TILE_QUERIES))
        norms = _round(queries, grid, 1 if grid.is_bytes else -1, groups)[0]
        if grid.is_bytes:
            groups ^= 0x7F7F7F7F  # each signed byte q becomes the unsigned _BYTE_OFFSET - q
        lists = new_lists(np.empty_like(norms), k)
        tile = np.empty((TILE_QUERIES, TILE_ROWS), np.int32), np.empty(TILE_QUERIES, np.int64)
        _scan(self._blocks, self._starts, groups, norms, self._error, lists, *tile)
        if self.has_outsiders:
            reach = np.sqrt(np.maximum(2.0 * lists.limits + norms + 2, 0))
            lists.limits[reach + np.sqrt(norms) >= _RADIUS] = CLOSED
        answered, (offsets, scores, rows) = collect(lists, self._chosen)
        return answered, Neighbors(offsets, scores[:0], rows)


def _layout(grid: Grid, n_points: int, size: int) -> tuple[tuple[int, int, int], type]:
    """Return the shape and dtype of `groups[group, word of columns, slot]` with `size` slots."""
    per_word, word = (4, np.uint32) if grid.is_bytes else (2, np.int32)
    return (-(-n_points // size), -(-len(grid.centre) // per_word), size), word


def _round(points: np.ndarray, grid: Grid, sign: int, groups: np.ndarray) -> np.ndarray:
    """Fill `groups`; return each slot's squared norm, and what its score starts from as a row."""
    words = np.zeros(groups.shape[1], groups.dtype)
    cells = words.view(np.int8 if grid.is_bytes else np.int16)
    sums = np.empty((2, len(groups) * groups.shape[2]), np.int32)
    _round_points(points, grid.centre, sign * grid.scale, grid.is_bytes, cells, words, groups, sums)
    return sums


@kernel
def _round_points(
    points: np.ndarray,
    centre: np.ndarray,
    scale: float,
    is_bytes: bool,
    cells: np.ndarray,
    words: np.ndarray,
    groups: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Do the work of `_round`, a point at a time in `cells`, whose memory `words` shares.

    Spare slots, and points that the grid cannot hold, get zeros and sums of _OUTSIDE.
    """
    low, high = (-128.0, 127.0) if is_bytes else (-_RADIUS - 1.0, _RADIUS + 1.0)
    for group in range(len(groups)):
        for slot in range(groups.shape[2]):
            point, norm, total, n_moved = group * groups.shape[2] + slot, 0, 0, 0
            for column in range(points.shape[1] if point < len(points) else 0):
                place = (points[point, column] - centre[column]) * scale
                clipped = place if place > low else low
                rounded = np.rint(clipped if clipped < high else high)
                whole = cells[column] = np.int32(rounded)
                norm += np.int64(whole) * whole
                total += int(whole)
                n_moved += rounded != place
            fits = point < len(points) and norm <= _RADIUS**2 and not (is_bytes and n_moved)
            sums[0, point] = norm if fits else _OUTSIDE
            sums[1, point] = norm // 2 - is_bytes * _BYTE_OFFSET * total if fits else _OUTSIDE
            for word in range(len(words)):
                groups[group, word, slot] = words[word] if fits else 0


@kernel
def _scan(
    blocks: np.ndarray,
    starts: np.ndarray,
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
    n_words = blocks.shape[1]
    for query in range(len(norms)):
        lists.limits[query] = CLOSED if norms[query] == _OUTSIDE else _OUTSIDE - 1
    for block in range(len(blocks)):
        for group in range(len(groups)):
            tile = lanes.start_tile(starts, block * TILE_ROWS)
            for word in range(n_words):
                in_blocks = (block * n_words + word) * TILE_ROWS
                in_groups = (group * n_words + word) * TILE_QUERIES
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
                    limit = np.floor((reach * reach - norms[query]) / 2)
                    lists.limits[query] = int(limit) if limit < _OUTSIDE else _OUTSIDE - 1
