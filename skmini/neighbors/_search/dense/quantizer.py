"""Rounds points to small integers for the filter, and measures how far that moves them."""

import math
from typing import Any, NamedTuple

import numpy as np

from skmini._core.jit import inline, kernel
from skmini._core.jit import vector as lanes
from skmini._core.jit.integer_dot import BYTE_LIMIT, BYTE_OFFSET, HAS_BYTE_PRODUCTS, words_per_step
from skmini._core.jit.vector import COLUMNS_PER_LOAD, WIDTH
from skmini._core.memory import aligned
from skmini.neighbors._primitives.rows import first_indices

RADIUS = 32_000  # |x|^2 / 2 - x.q stays below 1.5 * RADIUS^2, which is below 2^31
OUTSIDE = 2**31 - 1  # the squared norm given to a point beyond the radius

_ROWS_FOR_CENTRE = 15
_WHOLE = 1.5 * 2.0**52  # a number added to this loses its fraction


class Quantizer(NamedTuple):
    """A point x becomes round((x - centre) * scale), in 8 or 16 bits."""

    centre: np.ndarray
    scale: float
    is_bytes: bool = False

    def layout(self, n_points: int, n_slots: int) -> tuple[tuple[int, int, int], type]:
        """Return the shape and dtype of `Quantized.words`. `n_slots` is a multiple of WIDTH."""
        per_word, dtype = (4, np.uint32) if self.is_bytes else (2, np.int32)
        step = words_per_step(self.is_bytes)
        n_words = -(-len(self.centre) // (per_word * step)) * step
        return (-(-n_points // n_slots), n_words, n_slots), dtype

    def rows(
        self, points: np.ndarray, indices: np.ndarray, words: np.ndarray, negate: bool = False
    ) -> "Quantized":
        """Return `points[indices]` as integers, which are written to `words`."""
        sums = np.empty((3, len(words) * words.shape[2]))
        _round(points, indices, *self, negate, words, sums)
        return Quantized(words, sums[0], sums[1], sums[2])

    def queries(self, points: np.ndarray) -> "Quantized":
        """Return points as integers, with their words negated so that scores add products."""
        words: np.ndarray = np.empty(*self.layout(len(points), WIDTH))
        return self.rows(points, first_indices(len(points)), words, negate=True)

    def empty_rows(self, n_points: int) -> np.ndarray:
        """Return room for `round_rows`: int16 rows, padded to whole vectors of words."""
        return aligned((n_points, -(-len(self.centre) // (2 * WIDTH)) * 2 * WIDTH), np.int16)

    def round_rows(
        self, points: np.ndarray, indices: np.ndarray, out: np.ndarray, norms: np.ndarray
    ) -> None:
        """Write `points[indices]` in 16 bits, row by row, and their squared norms."""
        _round_rows(points, indices, self.centre, self.scale, out, norms)


class Quantized(NamedTuple):
    """Points as integers. Spare slots, and points beyond the radius, are zeros of norm OUTSIDE."""

    words: np.ndarray  # [point // slots, word of two or four columns, point % slots]
    norms: np.ndarray  # squared
    totals: np.ndarray  # of each point's coordinates
    errors: np.ndarray  # how far each point has moved


def fit_byte_quantizer(sample: np.ndarray, rows: np.ndarray) -> Quantizer | None:
    """Return a quantizer under which the rows are exact bytes, if the sample suggests one."""
    if not HAS_BYTE_PRODUCTS or np.count_nonzero(sample != np.rint(sample)):
        return None
    low, high = float(rows.min()), float(rows.max())
    if high - low > 2 * BYTE_LIMIT + 1:
        return None
    # A finer scale suits queries that are not whole. On an even scale, squared distances are at
    # least 4 apart, so that halving the norms lets in no further candidates.
    scale, centre = 2 * ((2 * BYTE_LIMIT + 1) // 3 // max(high - low, 1)), low + (high - low) / 2
    if not scale:
        scale, centre = 1.0, np.ceil(centre)
    return Quantizer(np.full(rows.shape[1], centre), float(scale), is_bytes=True)


def fit_quantizer(sample: np.ndarray) -> Quantizer | None:
    """Return a quantizer that resolves a sample of rows, with room to spare, or None."""
    few = sample[:: -(-len(sample) // _ROWS_FOR_CENTRE)]
    centre = np.sort(few, axis=0)[len(few) // 2].astype(np.float64)  # outliers leave it be
    with np.errstate(over="ignore"):
        gaps = sample - centre
        norms = np.sqrt(np.sort(np.einsum("ij,ij->i", gaps, gaps))).tolist()
    # Reach every row if that leaves the middling ones enough digits.
    median, nearly_all = norms[len(norms) // 2], norms[len(norms) * 49 // 50]
    reach = 4 * min(norms[-1], 4 * nearly_all, 16 * median or np.inf)
    return Quantizer(centre, RADIUS / reach) if 1e-100 < reach < 1e100 else None


@kernel
def _round(
    points: np.ndarray,
    indices: np.ndarray,
    centre: np.ndarray,
    scale: float,
    is_bytes: bool,
    negate: bool,
    words: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Fill `words`, and the rows of `sums` with the other fields of `Quantized`."""
    n_columns, (_, n_words, n_slots), n_points = points.shape[1], words.shape, sums.shape[1]
    high = float(BYTE_LIMIT) if is_bytes else 32767.0
    offset = lanes.splat(float(BYTE_OFFSET) if is_bytes else 0.0)
    for first in range(0, n_points, WIDTH):
        starts = lanes.row_starts(indices, first, len(indices), n_columns)
        block, slot = first // n_slots, first % n_slots
        position = block * n_words * n_slots + slot
        norms = totals = errors = lanes.splat(0.0)
        for column in range(0, n_words * (4 if is_bytes else 2), COLUMNS_PER_LOAD):
            a, b, c, d = lanes.load_across(points, starts, column, n_columns)
            a, errors = _snap(a, centre, column, scale, high, errors)
            b, errors = _snap(b, centre, column + 1, scale, high, errors)
            c, errors = _snap(c, centre, column + 2, scale, high, errors)
            d, errors = _snap(d, centre, column + 3, scale, high, errors)
            norms = norms + ((a * a + b * b) + (c * c + d * d))
            if negate:
                a, b, c, d = offset - a, offset - b, offset - c, offset - d
            if is_bytes:
                totals = totals + ((a + b) + (c + d))
                lanes.store_words(words, position + column // 4 * n_slots, (a, b, c, d))
            else:
                lanes.store_words(words, position + column // 2 * n_slots, (a, b))
                if column // 2 + 1 < n_words:
                    lanes.store_words(words, position + (column // 2 + 1) * n_slots, (c, d))
        lanes.store(sums, first, norms)
        lanes.store(sums, n_points + first, totals)
        lanes.store(sums, 2 * n_points + first, errors)
        for point in range(first, first + WIDTH):
            if point >= len(indices) or sums[0, point] > RADIUS**2 or sums[2, point] > RADIUS**2:
                sums[0, point], sums[1, point], sums[2, point] = OUTSIDE, 0.0, 0.0
                for word in range(n_words):
                    words[block, word, slot + point - first] = 0
            sums[2, point] = math.sqrt(sums[2, point])


@inline
def _snap(
    values: Any, centre: np.ndarray, column: int, scale: float, high: float, errors: Any
) -> tuple[Any, Any]:
    """Return one column rounded and clipped, and `errors` plus the squares of its moves."""
    middle = centre[column] if column < len(centre) else 0.0
    places = (values - lanes.splat(middle)) * lanes.splat(scale)
    whole = _nearest(places, high)
    moves = places - whole
    return whole, errors + moves * moves


@inline
def _nearest(places: Any, high: float) -> Any:
    """Return the nearest whole numbers from -high - 1 to high."""
    clipped = lanes.minimum(lanes.maximum(places, lanes.splat(-high - 1)), lanes.splat(high))
    return clipped + lanes.splat(_WHOLE) - lanes.splat(_WHOLE)


@kernel
def _round_rows(
    points: np.ndarray,
    indices: np.ndarray,
    centre: np.ndarray,
    scale: float,
    out: np.ndarray,
    norms: np.ndarray,
) -> None:
    """A point beyond the radius becomes zeros, of norm OUTSIDE."""
    n_columns, width = points.shape[1], out.shape[1]
    for at, row in enumerate(indices):
        ahead, squares = indices[min(at + 2, len(indices) - 1)] * n_columns, lanes.splat(0.0)
        for column in range(0, width, WIDTH):
            lanes.prefetch(points, ahead + column)
            lanes.prefetch(points, ahead + column + WIDTH // 2)
            values = lanes.load_first(points, row * n_columns + column, n_columns - column)
            gaps = values - lanes.load_first(centre, column, n_columns - column)
            whole = _nearest(gaps * lanes.splat(scale), 32767.0)
            lanes.store(out, at * width + column, whole)
            squares = squares + whole * whole
        norms[at] = lanes.total(squares)
        if norms[at] > RADIUS**2:
            norms[at] = OUTSIDE
            for first in range(at * width, (at + 1) * width, WIDTH):
                lanes.store(out, first, lanes.splat(0.0))
