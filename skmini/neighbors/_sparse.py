"""Searches sparse rows through an inverted index: a query meets only the cells of its own columns.

Sums run over the columns in order and zeros add nothing, so distances equal the dense ones.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skmini._core.jit import kernel, subroutine
from skmini._core.threads import Team
from skmini.neighbors._arrays import frozen, owners_of
from skmini.neighbors._index import Found, ScanIndex, out_of_range
from skmini.neighbors._measures import TINY, cosine_distance
from skmini.neighbors._smallest import new_smallest, offer, reset

SPARSE_METRICS = ("cosine", "euclidean", "manhattan")

_LARGEST_SIZE = 1e300


class _Lines(NamedTuple):
    """The rows of a CSR matrix, or the columns of a CSC one."""

    starts: np.ndarray
    places: np.ndarray
    values: np.ndarray


class SparseIndex(ScanIndex):
    """Searches a CSR matrix with sorted indices under one of SPARSE_METRICS."""

    def __init__(self, rows: sparse.csr_array, chosen: np.ndarray, metric: str, team: Team) -> None:
        super().__init__(rows, chosen, 3 + rows.nnz / rows.shape[0] / 16, team)
        self._metric = metric
        self._lines, self._sizes = self._read(self._chosen_rows())
        starts, columns, values = self._lines
        # Hashed features can have far more columns than cells; those in use are numbered anew.
        self._used = np.unique(columns) if rows.shape[1] > len(columns) else None
        n_columns = rows.shape[1] if self._used is None else len(self._used)
        cells = values, self._number(columns), starts.astype(rows.indptr.dtype)
        self._postings = _lines_of(sparse.csr_array(cells, (len(chosen), n_columns + 1)).tocsc())

    def search(self, queries: Any, k: int) -> Found:
        return super().search(sparse.csr_array(queries, dtype=np.float64), k)

    def _distances(self, queries: sparse.csr_array, k: int) -> np.ndarray:
        lines, sizes = self._read(queries)
        block = np.zeros((len(sizes), len(self._chosen)))
        squared = self._metric != "manhattan"
        numbered = lines._replace(places=frozen(self._number(lines.places), np.int32))
        _add_overlaps(self._postings, numbered, squared, block)
        if self._metric == "cosine":
            _finish_cosines(self._sizes, sizes, block)
        elif not _measure_near(
            self._lines, self._sizes, lines, sizes, squared, k, new_smallest(k), block
        ):
            raise out_of_range()
        return block

    def _number(self, columns: np.ndarray) -> np.ndarray:
        """Return columns' numbers in the postings, whose last one is empty."""
        if self._used is None:
            return columns
        numbers = self._used.searchsorted(columns).astype(np.int32)
        known = numbers < len(self._used)
        known[known] = self._used[numbers[known]] == columns[known]
        return np.where(known, numbers, len(self._used))

    def _read(self, matrix: sparse.csr_array) -> tuple[_Lines, np.ndarray]:
        """Return the rows and their sizes: sums of squares, or for Manhattan of magnitudes."""
        lines = _lines_of(matrix)
        sizes = np.empty(matrix.shape[0])
        _write_sizes(lines, self._metric != "manhattan", sizes)
        if self._metric == "cosine":
            filled = sizes[lines.starts[1:] > lines.starts[:-1]]
            if not ((filled > 1e-60) & (filled < 1e60)).all():
                lines = _near_one(lines)
                _write_sizes(lines, True, sizes)
        if sizes.max() > _LARGEST_SIZE:
            raise out_of_range()
        return lines, sizes


def _lines_of(matrix: Any) -> _Lines:
    return _Lines(
        frozen(matrix.indptr, np.intp), frozen(matrix.indices, np.int32), frozen(matrix.data)
    )


def _near_one(lines: _Lines) -> _Lines:
    """Scale each row by a power of two, which changes no digit, to bring its largest near 1."""
    owners, largest = owners_of(lines.starts), np.zeros(len(lines.starts))
    np.maximum.at(largest, owners, np.abs(lines.values))
    return lines._replace(values=frozen(np.ldexp(lines.values, -np.frexp(largest)[1][owners])))


@kernel
def _write_sizes(lines: _Lines, squared: bool, sizes: np.ndarray) -> None:
    for row in range(len(sizes)):
        size = 0.0
        for cell in range(lines.starts[row], lines.starts[row + 1]):
            value = float(lines.values[cell])
            size += value * value if squared else abs(value)
        sizes[row] = size


@kernel
def _add_overlaps(postings: _Lines, queries: _Lines, squared: bool, block: np.ndarray) -> None:
    """Sum, over the columns that a query and a row share, x * q, or else their common magnitude."""
    for query in range(len(block)):
        for cell in range(queries.starts[query], queries.starts[query + 1]):
            column, q = queries.places[cell], queries.values[cell]
            low, high = min(q, 0.0), max(q, 0.0)
            for at in range(
                np.uintp(postings.starts[column]), np.uintp(postings.starts[column + 1])
            ):
                x = postings.values[at]
                overlap = x * q if squared else abs(min(max(x, low), high))
                block[query, np.uint32(postings.places[at])] += overlap


@kernel
def _finish_cosines(row_sizes: np.ndarray, query_sizes: np.ndarray, block: np.ndarray) -> None:
    """Turn dot products into cosine distances."""
    for query in range(len(block)):
        size = query_sizes[query]
        for row in range(block.shape[1]):
            block[query, row] = cosine_distance(block[query, row], row_sizes[row], size)


@kernel
def _measure_near(
    rows: _Lines,
    row_sizes: np.ndarray,
    queries: _Lines,
    query_sizes: np.ndarray,
    squared: bool,
    k: int,
    smallest: np.ndarray,
    block: np.ndarray,
) -> bool:
    """Turn overlaps into distances: exact, or too large for rows that cannot be the nearest.

    A sum of differences equals the two sizes less twice the overlap. Computed either way, each
    of its fewer than 2^31 terms adds a rounding of at most 2^-53 of twice the sizes, so the two
    results differ by less than 2^-19 of the sizes. A row is ruled out only if it is beyond
    k others with that much counted against it and for them. Returns False on underflow.
    """
    for query in range(len(block)):
        reset(smallest, k)
        for row in range(block.shape[1]):
            most = (row_sizes[row] + query_sizes[query]) * (1 + 2.0**-19) - 2 * block[query, row]
            if most < smallest[0, 0]:
                offer(smallest, 0, k, most)
        for row in range(block.shape[1]):
            least = (row_sizes[row] + query_sizes[query]) * (1 - 2.0**-19) - 2 * block[query, row]
            block[query, row] = least + 1  # above both `least` and its root
            if least <= smallest[0, 0] + TINY:
                total, differ = _sum_gaps(rows, row, queries, query, squared)
                if squared and differ and total < TINY:
                    return False
                block[query, row] = math.sqrt(total) if squared else total
    return True


@subroutine
def _sum_gaps(
    rows: _Lines, row: int, queries: _Lines, query: int, squared: bool
) -> tuple[float, bool]:
    """Return the sum of two rows' squared or absolute differences, and whether they differ."""
    left, left_end = rows.starts[row], rows.starts[row + 1]
    right, right_end = queries.starts[query], queries.starts[query + 1]
    total, differ = 0.0, False
    while left < left_end or right < right_end:
        left_column = rows.places[left] if left < left_end else 2**31 - 1
        right_column = queries.places[right] if right < right_end else 2**31 - 1
        gap = 0.0
        if left_column <= right_column:
            gap += rows.values[left]
            left += 1
        if right_column <= left_column:
            gap -= queries.values[right]
            right += 1
        total += gap * gap if squared else abs(gap)
        differ |= gap != 0
    return total, differ
