"""An inverted index: for each column of a sparse matrix, the rows that have a value in it."""

from typing import Any, NamedTuple

import numpy as np

from skmini._core.csr import counts_to_indptr
from skmini._core.jit import inline, kernel, unsigned
from skmini._core.memory import as_readonly

_CELLS_PER_CALL = 1 << 22


class Lines(NamedTuple):
    """The rows of a CSR matrix, or the columns of a CSC one."""

    starts: np.ndarray
    places: np.ndarray
    values: np.ndarray


class Postings(NamedTuple):
    """Columns as lists of cells, or in full where that takes no more room, as for stop words."""

    listed: Lines
    full: np.ndarray  # those columns x rows
    full_numbers: np.ndarray  # each column's place in `full`, or -1


def lines_of(matrix: Any) -> Lines:
    """Return a CSR matrix's arrays in the one form that the kernels take."""
    return Lines(
        as_readonly(matrix.indptr, np.intp),
        as_readonly(matrix.indices, np.int32),
        as_readonly(matrix.data),
    )


def invert(rows: Lines, n_columns: int) -> Postings:
    """Return the postings of some rows."""
    n_rows, counts = len(rows.starts) - 1, np.zeros(n_columns, np.int32)
    np.add.at(counts, rows.places, np.int32(1))
    (frequent,) = (counts >= 2 * n_rows / 3).nonzero()
    full_numbers = np.full(n_columns, -1, np.int32)
    full_numbers[frequent], counts[frequent] = np.arange(len(frequent)), 0
    starts = counts_to_indptr(counts)
    listed = Lines(starts, np.empty(starts[-1], np.int32), np.empty(starts[-1]))
    postings = Postings(listed, np.zeros((len(frequent), n_rows)), full_numbers)
    ends = starts.copy()
    step = max(1, _CELLS_PER_CALL * n_rows // (len(rows.values) + 1))
    for start in range(0, n_rows, step):
        _post(rows, start, min(start + step, n_rows), postings, ends)
    return postings


@kernel
def _post(rows: Lines, start: int, stop: int, postings: Postings, ends: np.ndarray) -> None:
    """File the cells of rows `start` to `stop`. `ends` is how far each column's list has got."""
    for row in range(start, stop):
        for cell in range(unsigned(rows.starts[row]), unsigned(rows.starts[row + 1])):
            column, value = np.uint32(rows.places[cell]), rows.values[cell]
            if postings.full_numbers[column] >= 0:
                postings.full[postings.full_numbers[column], row] = value
            else:
                at = unsigned(ends[column])
                postings.listed.places[at], postings.listed.values[at] = row, value
                ends[column] += 1


@inline
def add_overlaps(
    postings: Postings, column: int, value: float, multiply: bool, overlaps: np.ndarray
) -> None:
    """Add, for each row, its value in a column times another, or else their common magnitude."""
    listed, number = postings.listed, postings.full_numbers[column]
    for at in range(unsigned(listed.starts[column]), unsigned(listed.starts[column + 1])):
        overlaps[np.uint32(listed.places[at])] += _overlap(listed.values[at], value, multiply)
    for row in range(postings.full.shape[1] if number >= 0 else 0):
        overlaps[row] += _overlap(postings.full[number, row], value, multiply)


@inline
def _overlap(a: float, b: float, multiply: bool) -> float:
    return a * b if multiply else abs(min(max(a, min(b, 0.0)), max(b, 0.0)))
