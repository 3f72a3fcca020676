"""Exact distances between pairs of dense rows, summed in float64 from the first column to the last.

A metric's kernel writes the distance between each of `rows[indices]` and `queries[query_of]`:
infinity if that is too large for float64, and NaN if it is too small.
"""

import math

import numpy as np

from skmini._core.jit import inline, kernel, subroutine
from skmini._core.jit import vector as lanes
from skmini._core.jit.vector import COLUMNS_PER_LOAD, WIDTH
from skmini.neighbors._primitives.rows import padded

# A sum of powers below this may have lost digits to underflow.
TINY = 1e-290

#: `rows`, `indices`, `queries`, a rising `query_of`, and room for the `distances`.
Pairs = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def out_of_range() -> ValueError:
    """Return the error for distances that float64 cannot hold."""
    return ValueError(
        "Some distances are too large or too small for float64. Rescale X, for example with "
        "sklearn.preprocessing.MaxAbsScaler."
    )


def squared_distances(
    rows: np.ndarray, indices: np.ndarray, queries: np.ndarray, query_of: np.ndarray
) -> np.ndarray:
    """Return the squared distance for each pair of `rows[indices]`, `queries[query_of]`."""
    squares = np.empty(padded(len(indices)))
    _write_squares(rows, indices, queries, query_of, squares)
    return squares[: len(indices)]


@kernel
def _write_squares(
    rows: np.ndarray,
    indices: np.ndarray,
    queries: np.ndarray,
    query_of: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Give each lane one pair, since a single sum in column order would wait on every addition."""
    n_pairs, n_columns = len(indices), rows.shape[1]
    for first in range(0, n_pairs, WIDTH):
        row_starts = lanes.row_starts(indices, first, n_pairs, n_columns)
        query_starts = lanes.row_starts(query_of, first, n_pairs, n_columns)
        total = lanes.splat(0.0)
        for column in range(0, n_columns, COLUMNS_PER_LOAD):
            values = lanes.load_across(rows, row_starts, column, n_columns)
            targets = lanes.load_across(queries, query_starts, column, n_columns)
            for at in range(COLUMNS_PER_LOAD):
                gaps = values[at] - targets[at]
                total = total + gaps * gaps
        lanes.store(squares, first, total)


@kernel
def minkowski(pairs: Pairs, p: float, weights: np.ndarray, root: bool) -> None:
    """Write the p-th root of the weighted sum of differences to the power p, or the sum itself.

    Where the sum leaves float64's range, the root is taken in units of the largest difference.
    """
    rows, indices, queries, query_of, distances = pairs
    for pair, row in enumerate(indices):
        query, unit, total = query_of[pair], 1.0, 0.0
        for column in range(rows.shape[1]):
            gap = rows[row, column] - queries[query, column]
            total += weights[column] * (gap * gap if p == 2 else abs(gap) ** p)
        if total < TINY or (root and not total < np.inf):
            unit = total = 0.0
            for column in range(rows.shape[1]):
                gap = abs(rows[row, column] - queries[query, column])
                unit = gap if weights[column] and gap > unit else unit
            for column in range(rows.shape[1]):
                if unit and weights[column]:
                    gap = abs(rows[row, column] - queries[query, column])
                    share = 1.0 if gap == unit else gap / unit  # both may be infinite
                    total += weights[column] * share**p if root else np.nan
        if root:
            total = unit * (math.sqrt(total) if p == 2 else total ** (1 / p))
        distances[pair] = total


@kernel
def cosine(pairs: Pairs, sums: np.ndarray) -> None:
    """Write one less the cosine of the angle. `sums` is scratch space, of shape (3, WIDTH)."""
    rows, indices, queries, query_of, distances = pairs
    n_pairs, n_columns = len(indices), rows.shape[1]
    for first in range(0, n_pairs, WIDTH):
        row_starts = lanes.row_starts(indices, first, n_pairs, n_columns)
        query_starts = lanes.row_starts(query_of, first, n_pairs, n_columns)
        products = row_squares = query_squares = lanes.splat(0.0)
        for column in range(0, n_columns, COLUMNS_PER_LOAD):
            values = lanes.load_across(rows, row_starts, column, n_columns)
            targets = lanes.load_across(queries, query_starts, column, n_columns)
            for at in range(COLUMNS_PER_LOAD):
                products = products + values[at] * targets[at]
                row_squares = row_squares + values[at] * values[at]
                query_squares = query_squares + targets[at] * targets[at]
        lanes.store(sums, 0, products)
        lanes.store(sums, WIDTH, row_squares)
        lanes.store(sums, 2 * WIDTH, query_squares)
        for lane in range(min(WIDTH, n_pairs - first)):
            pair = first + lane
            if _is_safe(sums[1, lane]) and _is_safe(sums[2, lane]):
                distances[pair] = cosine_distance(sums[0, lane], sums[1, lane], sums[2, lane])
            else:
                distances[pair] = _rescaled_cosine(rows, indices[pair], queries, query_of[pair])


@inline
def _is_safe(square: float) -> bool:
    """Tell whether a row with this sum of squares has a `_safe_scale` of 1."""
    return 2.0**-160 < square < 2.0**200


@subroutine
def _rescaled_cosine(rows: np.ndarray, row: int, queries: np.ndarray, query: int) -> float:
    row_scale, query_scale = _safe_scale(rows, row), _safe_scale(queries, query)
    product = row_square = query_square = 0.0
    for column in range(rows.shape[1]):
        x, q = np.float64(rows[row, column]) * row_scale, queries[query, column] * query_scale
        product += x * q
        row_square += x * x
        query_square += q * q
    return cosine_distance(product, row_square, query_square)


@inline
def cosine_distance(product: float, row_square: float, query_square: float) -> float:
    """Return 1 - cosine. A row of zeros is at 0 from another, and at 1 from any other row."""
    if row_square * query_square == 0:
        return 0.0 if row_square == query_square else 1.0
    distance = 1 - product / math.sqrt(row_square * query_square)
    return 0.0 if distance < 0 else 2.0 if distance > 2 else distance


@kernel
def write_directions(rows: np.ndarray, indices: np.ndarray, directions: np.ndarray) -> None:
    """Scale `rows[indices]` to length 1, in one more column: a row of zeros points along that."""
    n_columns = rows.shape[1]
    for at, row in enumerate(indices):
        ahead, squares = indices[min(at + 2, len(indices) - 1)] * n_columns, lanes.splat(0.0)
        for column in range(0, n_columns, WIDTH):
            lanes.prefetch(rows, ahead + column)
            loaded = lanes.load_first(rows, row * n_columns + column, n_columns - column)
            squares = squares + loaded * loaded
        scale, square = 1.0, lanes.total(squares)
        if not _is_safe(square):
            scale, square = _safe_scale(rows, row), 0.0
            for column in range(n_columns):
                square += (np.float64(rows[row, column]) * scale) ** 2
        shrink, values, direction = 1 / math.sqrt(square or 1.0), rows[row], directions[at]
        for column in range(n_columns):
            direction[column] = np.float64(values[column]) * scale * shrink
        direction[n_columns] = square == 0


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
def haversine(pairs: Pairs) -> None:
    """Write the angle between two (latitude, longitude) points, all in radians."""
    rows, indices, queries, query_of, distances = pairs
    for pair, row in enumerate(indices):
        latitude, longitude = queries[query_of[pair], 0], queries[query_of[pair], 1]
        north = math.sin((latitude - rows[row, 0]) / 2)
        east = math.sin((longitude - rows[row, 1]) / 2)
        narrowing = math.cos(latitude) * math.cos(np.float64(rows[row, 0]))
        square = north * north + narrowing * east * east
        distances[pair] = 2 * math.asin(math.sqrt(min(max(square, 0.0), 1.0)))


@kernel
def mahalanobis(pairs: Pairs, precision: np.ndarray) -> None:
    """Write the root of gaps @ precision @ gaps."""
    rows, indices, queries, query_of, distances = pairs
    for pair, row in enumerate(indices):
        query, total, differ = query_of[pair], 0.0, False
        for left in range(rows.shape[1]):
            inner, gap = 0.0, rows[row, left] - queries[query, left]
            for right in range(rows.shape[1]):
                inner += precision[left, right] * (rows[row, right] - queries[query, right])
            total += inner * gap
            differ |= gap != 0
        distances[pair] = np.nan if differ and total < TINY else math.sqrt(total)
