"""Makes room in a matrix for new rows and columns, and writes new entries over the old."""

import numpy as np

from skmini._core.jit import kernel, signed, unsigned
from skmini.recommender._data.interactions import Rows, check_size, make_rows, row_span


def renumber(
    matrix: Rows, new_rows: np.ndarray, new_columns: np.ndarray, shape: tuple[int, int]
) -> Rows:
    """Spread a matrix over a larger shape, given each row's and column's new, rising, number."""
    if shape == matrix.shape:
        return matrix
    sizes = np.zeros(shape[0] + 1, np.int32)
    sizes[new_rows + 1] = matrix.sizes()
    columns = matrix.columns
    if new_columns[-1] != len(new_columns) - 1:
        columns = np.empty(matrix.n_entries, np.int32)
        _look_up(new_columns.astype(np.int32), matrix.columns, columns)
    return make_rows(sizes.cumsum(dtype=np.int32), columns, matrix.values, shape[1])


def overwrite(matrix: Rows, changes: Rows) -> Rows:
    """Return a copy of `matrix` in which the entries of `changes` are added or replace others."""
    room = matrix.n_entries + changes.n_entries
    check_size(room)
    starts = np.zeros(len(matrix.starts), np.uint32)
    columns, values = np.empty(room, np.uint32), np.empty(room, matrix.values.dtype)
    merged = Rows(starts, columns, values, matrix.n_columns)
    for start, stop in matrix.chunks():
        _merge(matrix, changes, start, stop, merged)
    return make_rows(starts, columns[: starts[-1]], values[: starts[-1]], matrix.n_columns)


@kernel
def _look_up(table: np.ndarray, positions: np.ndarray, out: np.ndarray) -> None:
    """Write `table[positions]`. NumPy would first widen the positions, which is slower."""
    for at in range(len(positions)):
        out[at] = table[positions[at]]


@kernel
def _merge(old: Rows, new: Rows, first_row: int, stop_row: int, merged: Rows) -> None:
    """Merge a range of rows of two matrices. Where both have an entry, `new` wins."""
    n_merged = signed(merged.starts[first_row])
    for row in range(first_row, stop_row):
        at, stop = row_span(old, row)
        for change in range(new.starts[row], new.starts[row + 1]):
            column = new.columns[change]
            while at < stop and old.columns[at] <= column:
                merged.columns[n_merged], merged.values[n_merged] = old.columns[at], old.values[at]
                n_merged += int(old.columns[at] < column)
                at += 1
            merged.columns[n_merged], merged.values[n_merged] = column, new.values[change]
            n_merged += 1
        for step in range(stop - at):
            merged.columns[unsigned(n_merged + step)] = old.columns[unsigned(at + step)]
        for step in range(stop - at):
            merged.values[unsigned(n_merged + step)] = old.values[unsigned(at + step)]
        n_merged += stop - at
        merged.starts[row + 1] = n_merged
