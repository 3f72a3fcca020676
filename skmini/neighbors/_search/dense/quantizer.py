"""Rounds points to small integers for the filter, and measures how far that moves them."""

import math
from typing import Any, NamedTuple

import numpy as np

from skmini._core.jit import inline, kernel
from skmini._core.jit import vector as lanes
from skmini._core.jit.integer_dot import HAS_BYTE_PRODUCTS
from skmini._core.jit.vector import COLUMNS_PER_LOAD, WIDTH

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
        return (-(-n_points // n_slots), -(-len(self.centre) // per_word), n_slots), dtype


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
    if high - low > 255:
        return None
    # A finer scale suits queries that are not whole. On an even scale, squared distances are at
    # least 4 apart, so that halving the norms lets in no further candidates.
    scale, centre = 2 * (85 // max(high - low, 1)), low + (high - low) / 2
    if not scale:
        scale, centre = 1.0, 128.0 if low >= 0 and high <= 255 else np.ceil(centre)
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


def quantize(points: np.ndarray, indices: np.ndarray, how: Quantizer, words: Any) -> Quantized:
    """Return `points[indices]` as integers, which are written to `words`."""
    sums = np.empty((3, len(words) * words.shape[2]))
    _round(points, indices, *how, words, sums)
    return Quantized(words, sums[0], sums[1], sums[2])


@kernel
def _round(
    points: np.ndarray,
    indices: np.ndarray,
    centre: np.ndarray,
    scale: float,
    is_bytes: bool,
    words: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Fill `words`, and the rows of `sums` with the other fields of `Quantized`."""
    n_columns, (_, n_words, n_slots), n_points = points.shape[1], words.shape, sums.shape[1]
    high = 127.0 if is_bytes else 32767.0
    for first in range(0, n_points, WIDTH):
        starts = lanes.row_starts(indices, first, len(indices), n_columns)
        block, slot = first // n_slots, first % n_slots
        position = block * n_words * n_slots + slot
        norms = totals = errors = lanes.splat(0.0)
        for column in range(0, n_columns, COLUMNS_PER_LOAD):
            a, b, c, d = lanes.load_across(points, starts, column, n_columns)
            a, errors = _snap(a, centre, column, scale, high, errors)
            b, errors = _snap(b, centre, column + 1, scale, high, errors)
            c, errors = _snap(c, centre, column + 2, scale, high, errors)
            d, errors = _snap(d, centre, column + 3, scale, high, errors)
            norms = norms + ((a * a + b * b) + (c * c + d * d))
            if is_bytes:
                totals = totals + ((a + b) + (c + d))
                lanes.store_words(words, position + column // 4 * n_slots, (a, b, c, d))
            else:
                lanes.store_words(words, position + column // 2 * n_slots, (a, b))
                if column + 2 < n_columns:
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
    """Round and clip one column, and add the squares of its moves to `errors`."""
    middle = centre[column] if column < len(centre) else 0.0
    places = (values - lanes.splat(middle)) * lanes.splat(scale)
    clipped = lanes.minimum(lanes.maximum(places, lanes.splat(-high - 1)), lanes.splat(high))
    whole = clipped + lanes.splat(_WHOLE) - lanes.splat(_WHOLE)
    moves = places - whole
    return whole, errors + moves * moves
