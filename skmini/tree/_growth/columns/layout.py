"""Chooses the form in which each column is quickest to search, and stores it so."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array, csr_array

from skmini._core.data.schema import Schema
from skmini._core.parallel import Executor
from skmini.tree._growth.columns.binned import BLOCK, MAX_RANKS, bin_codes, bin_numbers, make_bins
from skmini.tree._growth.columns.coarse import MISSING_BIN, CoarseColumns, store_coarse
from skmini.tree._growth.columns.presorted import copy_columns, sort_codes, sort_numbers
from skmini.tree._growth.columns.sparse import SparseColumns, store_sparse
from skmini.tree._growth.records import BINNED, COLUMN, PRESORTED, SPARSE, UNSORTED

_MAX_BINS = 2**15  # ranks × classes: a histogram should fit in the cache
COARSE_ROWS, _MAX_COARSE_CLASSES = 100_000, 32
_ROWS_PER_RANK = 4  # with fewer, a histogram would hardly shorten a column
_CELLS_PER_COPY = 120_000
_CELLS_PER_SORT = 40_000  # sorting makes several arrays of this size, which should stay cached
# A column of a sparse matrix is made dense if more than one cell in this many is stored.
_DENSE_RATIO = 16
# Sorting only the drawn columns, in each node, pays if they are at most one in this many.
DRAWN_RATIO = 12


class Features(NamedTuple):
    """The training table: its numbers, and its categories as codes from -1 (missing) up."""

    numbers: np.ndarray | csr_array
    codes: np.ndarray
    schema: Schema


class Storage(NamedTuple):
    """The stored columns. See `records` for the forms."""

    columns: np.ndarray  # COLUMN: categories, dense numbers, then SPARSE ones that have a cell
    n_dense: int
    indices: np.ndarray
    presorted: np.ndarray
    bins: np.ndarray | None
    coarse: CoarseColumns | None
    unsorted: np.ndarray
    sparse: SparseColumns | None
    row_cells: int  # how many cells a node works on for each of its rows, on average


class _Dense(NamedTuple):
    """Columns of one kind, and their records. One that no other form takes stays PRESORTED."""

    cells: np.ndarray
    records: np.ndarray  # COLUMN

    def left(self) -> np.ndarray:
        return (self.records["storage"] == PRESORTED).nonzero()[0]


def store_columns(
    features: Features,
    n_classes: int,
    max_features: int,
    may_bin: bool,
    may_coarsen: bool,
    executor: Executor,
) -> Storage:
    """Store every column. If allowed, those with few values are BINNED, and the others coarsely."""
    cells, columns, stored = _make_records(features)
    (n_rows, n_codes), n_dense = features.codes.shape, features.codes.shape[1] + cells.shape[1]
    codes = _Dense(features.codes, columns[:n_codes])
    numbers = _Dense(cells, columns[n_codes:n_dense])

    bins, coarse, unsorted = None, None, np.empty((0, 0))
    may_coarsen = may_coarsen and n_rows >= COARSE_ROWS and n_classes <= _MAX_COARSE_CLASSES
    if may_bin:
        max_ranks = min(MAX_RANKS, _MAX_BINS // n_classes)
        bins = _store_binned(codes, numbers, max_ranks, may_coarsen, executor)
        if may_coarsen and len(left := numbers.left()):
            coarse = store_coarse(cells, left, numbers.records["slot"][left], bins, executor)
            fields = ["storage", "is_coarse", "n_ranks", "missing_rank"]
            numbers.records[fields][left] = BINNED, 1, MAX_RANKS, MISSING_BIN
    if max_features * DRAWN_RATIO <= len(features.schema.categories):
        unsorted = _store_unsorted(numbers, executor)
    indices = _store_presorted(codes, numbers, executor)
    (presorted,) = (columns["storage"] == PRESORTED).nonzero()
    columns["slot"][presorted] = np.arange(1, len(indices))

    # Every PRESORTED column is partitioned, but the others are only read if drawn.
    n_others = n_dense - len(presorted)
    row_cells = len(indices) + min(n_others, max(max_features, n_others // DRAWN_RATIO))
    row_cells += len(stored.entries) // n_rows if stored else 0
    return Storage(columns, n_dense, indices, presorted, bins, coarse, unsorted, stored, row_cells)


def _make_records(features: Features) -> tuple[np.ndarray, np.ndarray, SparseColumns | None]:
    """Return the dense numbers, every column's record, and the SPARSE columns."""
    numbers, codes, is_category = features.numbers, features.codes, features.schema.is_categorical
    if not isinstance(numbers, np.ndarray):
        return _split_sparse(numbers.tocsc())
    columns = np.zeros(len(is_category), COLUMN)
    columns["position"] = (~is_category).argsort(kind="stable")
    if n_codes := codes.shape[1]:
        columns["is_category"][:n_codes], columns["n_ranks"][:n_codes] = 1, codes.max(axis=0) + 2
    return numbers, columns, None


def _split_sparse(matrix: csc_array) -> tuple[np.ndarray, np.ndarray, SparseColumns | None]:
    n_stored = np.diff(matrix.indptr)
    is_dense = n_stored > matrix.shape[0] // _DENSE_RATIO
    dense, rest = np.flatnonzero(is_dense), np.flatnonzero(~is_dense & (n_stored > 0))
    columns = np.zeros(len(dense) + len(rest), COLUMN)
    columns["position"], columns["storage"][len(dense) :] = np.append(dense, rest), SPARSE
    stored = store_sparse(matrix, columns, len(dense)) if len(rest) else None
    return matrix[:, dense].toarray(order="F"), columns, stored


def _store_binned(
    codes: _Dense, numbers: _Dense, max_ranks: int, make_room: bool, executor: Executor
) -> np.ndarray:
    """Store the columns of up to `max_ranks` values as BINNED, and return the bins.

    With `make_room`, the other columns of numbers get slots too.
    """
    n_rows, every = len(numbers.cells), np.arange(len(numbers.records))
    (coded,) = (codes.records["n_ranks"] <= max_ranks).nonzero()
    max_ranks = min(max_ranks, n_rows // _ROWS_PER_RANK)

    def try_binning(cells: np.ndarray, positions: np.ndarray, bins: np.ndarray) -> np.ndarray:
        results = executor.map(
            lambda start, stop, _: bin_numbers(
                cells, positions[start:stop], max_ranks, bins, start
            ),
            len(positions),
            _whole_blocks(len(cells)),
        )
        return np.hstack([np.empty((2, 0), np.int64), *results])

    # A glance at the first rows spares most continuous columns from being copied.
    glance = numbers.cells[: 3 * max_ranks // 2 + 1]
    (tried,) = try_binning(glance, every, make_bins(len(every), len(glance)))[0].nonzero()
    placed = np.append(tried, np.delete(every, tried)) if make_room else tried
    bins = make_bins(len(placed) + len(coded), n_rows)
    n_ranks, missing_ranks = try_binning(numbers.cells, tried, bins)
    records = numbers.records
    records["storage"][tried] = np.where(n_ranks, BINNED, PRESORTED)
    records["slot"][placed] = np.arange(len(placed))
    records["n_ranks"][tried], records["missing_rank"][tried] = n_ranks, missing_ranks

    slots = len(placed) + np.arange(len(coded))
    codes.records["storage"][coded], codes.records["slot"][coded] = BINNED, slots
    executor.map(
        lambda start, stop, _: bin_codes(codes.cells.T[coded[start:stop]], bins, slots[start:stop]),
        len(coded),
        _whole_blocks(n_rows),
    )
    return bins


def _store_unsorted(numbers: _Dense, executor: Executor) -> np.ndarray:
    """Store the columns that are left as UNSORTED, and return their values."""
    left, records, n_rows = numbers.left(), numbers.records, len(numbers.cells)
    records["storage"][left], records["slot"][left] = UNSORTED, np.arange(len(left))
    records["missing_rank"][left] = n_rows  # above any rank within a node
    values = np.empty((len(left), n_rows))
    _copy(numbers.cells, left, values, executor)
    return values


def _store_presorted(codes: _Dense, numbers: _Dense, executor: Executor) -> np.ndarray:
    """Return the rows in order, and after them the sorted entries of each column that is left."""
    codes_left, numbers_left, n_rows = codes.left(), numbers.left(), len(codes.cells)
    indices = np.empty((1 + len(codes_left) + len(numbers_left), n_rows), np.int64)
    indices[0] = np.arange(n_rows)
    of_codes, of_numbers = indices[1 : 1 + len(codes_left)], indices[1 + len(codes_left) :]
    _copy(numbers.cells, numbers_left, of_numbers.view(np.float64), executor)

    def sort_some_codes(start: int, stop: int, _: int) -> None:
        sort_codes(codes.cells.T[codes_left[start:stop]], of_codes[start:stop])

    def sort_some_numbers(start: int, stop: int, _: int) -> None:
        missing_ranks = sort_numbers(of_numbers[start:stop])
        numbers.records["missing_rank"][numbers_left[start:stop]] = missing_ranks

    executor.map(sort_some_codes, len(codes_left), 1 + _CELLS_PER_SORT // n_rows)
    executor.map(sort_some_numbers, len(numbers_left), 1 + _CELLS_PER_SORT // n_rows)
    return indices


def _copy(cells: np.ndarray, positions: np.ndarray, values: np.ndarray, executor: Executor) -> None:
    executor.map(
        lambda start, stop, _: copy_columns(cells, positions[start:stop], values[start:stop]),
        len(positions),
        _whole_blocks(len(cells)),
    )


def _whole_blocks(n_rows: int) -> int:
    """Return how many columns make a chunk, so that threads seldom write to one block."""
    return BLOCK * (1 + _CELLS_PER_COPY // n_rows // BLOCK)
