"""Exact distances between pairs of dense rows, summed in float64 from the first column to the last.

A metric's kernel takes candidate `rows`, the `queries`, and for each row the query that `owners`
pairs it with, and writes one distance for each row: infinity if it is too large for float64, and
NaN if it is too small.
"""

import math

import numpy as np

from skmini._core.jit import inline, kernel, subroutine
from skmini._core.jit import vector as lanes
from skmini._core.jit.vector import COLUMNS_PER_LOAD, WIDTH
from skmini.neighbors._primitives.packing import padded

# A sum of powers below this may have lost digits to underflow.
TINY = 1e-290


def squared_distances(
    rows: np.ndarray, numbers: np.ndarray, queries: np.ndarray, owners: np.ndarray
) -> np.ndarray:
    """Return the score that `Squares` gives each pair of `rows[numbers]`, `queries[owners]`."""
    squares = np.empty(padded(len(numbers)))
    _write_squares(rows, numbers, queries, owners, squares)
    return squares[: len(numbers)]


@kernel
def _write_squares(
    rows: np.ndarray,
    numbers: np.ndarray,
    queries: np.ndarray,
    owners: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Give each lane one pair, since a single sum in column order would wait on every addition."""
    n_pairs, n_columns = len(numbers), rows.shape[1]
    for first in range(0, n_pairs, WIDTH):
        row_starts = lanes.row_starts(numbers, first, n_pairs, n_columns)
        query_starts = lanes.row_starts(owners, first, n_pairs, n_columns)
        total = lanes.splat(0.0)
        for column in range(0, n_columns, COLUMNS_PER_LOAD):
            values = lanes.load_across(rows, row_starts, column, n_columns)
            targets = lanes.load_across(queries, query_starts, column, n_columns)
            for at in range(COLUMNS_PER_LOAD):
                gaps = values[at] - targets[at]
                total = total + gaps * gaps
        lanes.store(squares, first, total)


@kernel
def minkowski(
    rows: np.ndarray,
    queries: np.ndarray,
    owners: np.ndarray,
    distances: np.ndarray,
    p: float,
    weights: np.ndarray,
    root: bool,
) -> None:
    """The p-th root of the weighted sum of differences to the power p, or that sum itself.

    Where the sum leaves float64's range, the root is taken in units of the largest difference.
    """
    for pair in range(len(rows)):
        query, unit, total = owners[pair], 1.0, 0.0
        for column in range(rows.shape[1]):
            gap = rows[pair, column] - queries[query, column]
            total += weights[column] * (gap * gap if p == 2 else abs(gap) ** p)
        if total < TINY or (root and not total < np.inf):
            unit = total = 0.0
            for column in range(rows.shape[1]):
                gap = abs(rows[pair, column] - queries[query, column])
                unit = gap if weights[column] and gap > unit else unit
            for column in range(rows.shape[1]):
                if unit and weights[column]:
                    gap = abs(rows[pair, column] - queries[query, column])
                    share = 1.0 if gap == unit else gap / unit  # both may be infinite
                    total += weights[column] * share**p if root else np.nan
        if root:
            total = unit * (math.sqrt(total) if p == 2 else total ** (1 / p))
        distances[pair] = total


@kernel
def cosine(
    rows: np.ndarray, queries: np.ndarray, owners: np.ndarray, distances: np.ndarray
) -> None:
    """One less the cosine of the angle."""
    for pair in range(len(rows)):
        query = owners[pair]
        row_scale, query_scale = _safe_scale(rows, pair), _safe_scale(queries, query)
        product = row_square = query_square = 0.0
        for column in range(rows.shape[1]):
            x, q = np.float64(rows[pair, column]) * row_scale, queries[query, column] * query_scale
            product += x * q
            row_square += x * x
            query_square += q * q
        distances[pair] = cosine_distance(product, row_square, query_square)


@inline
def cosine_distance(product: float, row_square: float, query_square: float) -> float:
    """Exactly 0 for equal rows and 1 for orthogonal ones. Zeros are 1 from all but zeros."""
    if row_square * query_square == 0:
        return 0.0 if row_square == query_square else 1.0
    distance = 1 - product / math.sqrt(row_square * query_square)
    return 0.0 if distance < 0 else 2.0 if distance > 2 else distance


@kernel
def write_directions(rows: np.ndarray, directions: np.ndarray) -> None:
    """Scale rows to length 1, in one more column: a row of zeros points along that one."""
    for row in range(len(rows)):
        scale, square = _safe_scale(rows, row), 0.0
        for column in range(rows.shape[1]):
            square += (np.float64(rows[row, column]) * scale) ** 2
        shrink = 1 / math.sqrt(square) if square else 0.0
        for column in range(rows.shape[1]):
            directions[row, column] = np.float64(rows[row, column]) * scale * shrink
        directions[row, rows.shape[1]] = square == 0


@subroutine
def _safe_scale(rows: np.ndarray, row: int) -> float:
    """Return a power of two, which changes no digit, that keeps a row's fourth powers in range."""
    largest, scale = 0.0, 1.0
    for column in range(rows.shape[1]):
        largest = max(largest, abs(np.float64(rows[row, column])))
    while largest * scale > 2.0**100 and scale:
        scale *= 2.0**-100
    while 0 < largest * scale < 2.0**-100:
        scale *= 2.0**100
    return scale


@kernel
def haversine(
    rows: np.ndarray, queries: np.ndarray, owners: np.ndarray, distances: np.ndarray
) -> None:
    """The angle between two (latitude, longitude) points, all in radians."""
    for pair in range(len(rows)):
        latitude, longitude = queries[owners[pair], 0], queries[owners[pair], 1]
        north = math.sin((latitude - rows[pair, 0]) / 2)
        east = math.sin((longitude - rows[pair, 1]) / 2)
        narrowing = math.cos(latitude) * math.cos(np.float64(rows[pair, 0]))
        square = north * north + narrowing * east * east
        distances[pair] = 2 * math.asin(math.sqrt(min(max(square, 0.0), 1.0)))


@kernel
def mahalanobis(
    rows: np.ndarray,
    queries: np.ndarray,
    owners: np.ndarray,
    distances: np.ndarray,
    precision: np.ndarray,
) -> None:
    """The root of gaps @ precision @ gaps."""
    for pair in range(len(rows)):
        query, total, differ = owners[pair], 0.0, False
        for left in range(rows.shape[1]):
            inner, gap = 0.0, rows[pair, left] - queries[query, left]
            for right in range(rows.shape[1]):
                inner += precision[left, right] * (rows[pair, right] - queries[query, right])
            total += inner * gap
            differ |= gap != 0
        distances[pair] = np.nan if differ and total < TINY else math.sqrt(total)
