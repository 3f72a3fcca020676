"""Ranks each column, and stores it in the form that is quickest to search."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from skmini._core.jit import kernel
from skmini._core.tables import MAX_ROWS
from skmini._core.threads import Team
from skmini.tree._records import COLUMN, COUNTED, NO_RANK, RANK_SHIFT, SORTED, SPARSE

MAX_COUNTED_RANKS = 256  # what a byte holds
_MAX_BINS = 2**15  # ranks × classes: a histogram should fit in the cache
_GLANCE = 2048
_HASH_BITS = 12
_HASH_FACTOR = 0x2545F491
_CELLS_PER_CHUNK = 150_000
# A column of a sparse matrix is made dense if more than one cell in this many is stored.
_DENSE_RATIO = 16


class Features(NamedTuple):
    """The training table: its numbers, and its categories as codes from -1 (missing) up."""

    numbers: np.ndarray | sparse.csr_array
    codes: np.ndarray
    is_category: np.ndarray  # for each column of the table


class Storage(NamedTuple):
    """The ranked columns. See `_records` for the three forms."""

    columns: np.ndarray  # COLUMN
    lists: np.ndarray
    counted: np.ndarray
    sparse_entries: np.ndarray
    sparse_offsets: np.ndarray
    row_cells: int  # how many cells a row has here, on average


def store_columns(features: Features, n_classes: int, may_count: bool, team: Team) -> Storage:
    """Rank every column. Those with few values are COUNTED, if `may_count`."""
    numbers, n_rows = features.numbers, features.codes.shape[0]
    columns = np.zeros(len(features.is_category), COLUMN)
    columns["is_category"] = features.is_category
    dense = np.arange(len(columns))
    entries = np.empty(0, np.int64)
    if sparse.issparse(numbers):
        numbers = numbers.tocsc()  # type: ignore[union-attr]
        is_dense = np.diff(numbers.indptr) > n_rows // _DENSE_RATIO
        entries = _store_sparse(numbers[:, ~is_dense], columns, np.flatnonzero(~is_dense))
        dense, numbers = dense[is_dense], numbers[:, is_dense].toarray(order="F")

    sources = iter(numbers.T), iter(features.codes.T)
    cells = {index: next(sources[int(features.is_category[index])]) for index in dense.tolist()}
    chunk_size = max(1, _CELLS_PER_CHUNK // n_rows)
    max_ranks = min(MAX_COUNTED_RANKS, _MAX_BINS // n_classes) if may_count else 0
    counted = np.empty((len(dense) if max_ranks else 0, n_rows), np.uint8)

    def count(start: int, stop: int, _: int) -> None:
        scratch = np.empty((2, 2**_HASH_BITS), np.int64)
        for slot, index in enumerate(dense[start:stop].tolist(), start):
            if features.is_category[index]:
                _count_codes(cells[index], counted[slot], max_ranks, columns[index])
            else:
                _count_numbers(cells[index], counted[slot], max_ranks, scratch, columns[index])
            columns[index]["slot"] = slot

    team.map(count, len(counted), chunk_size)

    to_sort = np.flatnonzero(columns["storage"] == SORTED).tolist()
    lists = np.empty((1 + len(to_sort), n_rows), np.int64)
    lists[0] = np.arange(n_rows)

    def sort(start: int, stop: int, _: int) -> None:
        for slot, index in enumerate(to_sort[start:stop], 1 + start):
            _sort_column(cells[index], lists[slot], columns[index])
            columns[index]["slot"] = slot

    team.map(sort, len(to_sort), max(1, chunk_size // 4))
    offsets = np.zeros(n_rows + 1 if len(dense) < len(columns) else 1, np.int64)
    offsets[-1] = len(entries)
    return Storage(
        columns, lists, counted, entries, offsets, len(dense) + len(entries) // n_rows + 1
    )


def _count_codes(codes: np.ndarray, ranks: np.ndarray, max_ranks: int, column: np.void) -> None:
    """Store a column of categories as COUNTED, if it has few enough values."""
    n_ranks = int(codes.max()) + 2
    if n_ranks <= max_ranks:
        np.add(codes, 1, out=ranks, casting="unsafe")
        column["storage"], column["n_ranks"] = COUNTED, n_ranks


def _count_numbers(
    cells: np.ndarray, ranks: np.ndarray, max_ranks: int, scratch: np.ndarray, column: np.void
) -> None:
    """Store a column of numbers as COUNTED, if it has few enough values."""
    # A glance at the first rows spares most continuous columns from being copied.
    for part in (cells[:_GLANCE], cells) if len(cells) > 10 * _GLANCE else (cells,):
        keys = np.add(part, 0.0, dtype=np.float64).view(np.int64)  # -0.0 becomes 0.0
        n_found = _number_distinct(keys, ranks, max_ranks, scratch[0], scratch[1])
        if n_found > max_ranks:
            return
    found = scratch[1, :n_found].view(np.float64)
    levels = np.unique(found)  # all kinds of NaN become one, the last
    _renumber(ranks, levels.searchsorted(found))
    column["storage"], column["n_ranks"] = COUNTED, len(levels)
    column["missing_rank"] = len(levels) - 1 if np.isnan(levels[-1]) else NO_RANK


@kernel
def _number_distinct(
    keys: np.ndarray, numbers: np.ndarray, limit: int, table: np.ndarray, found: np.ndarray
) -> int:
    """Number the distinct keys as they appear, through a hash table, and return how many.

    Gives up when there are more than `limit`.
    """
    table[:] = -1
    n_found = 0
    for row in range(len(keys)):
        key = keys[row]
        folded = (key ^ key >> 32) & 0xFFFFFFFF
        at = (folded * _HASH_FACTOR & 0xFFFFFFFF) >> (32 - _HASH_BITS)
        while table[at] >= 0 and found[table[at]] != key:
            at = (at + 1) & (2**_HASH_BITS - 1)
        if table[at] < 0:
            if n_found == limit:
                return limit + 1
            table[at], found[n_found] = n_found, key
            n_found += 1
        numbers[row] = table[at]
    return n_found


@kernel
def _renumber(numbers: np.ndarray, new_numbers: np.ndarray) -> None:
    for row in range(len(numbers)):
        numbers[row] = new_numbers[numbers[row]]


def _sort_column(cells: np.ndarray, entries: np.ndarray, column: np.void) -> None:
    """Store a column as SORTED."""
    if column["is_category"]:
        entries[:] = (cells.astype(np.int64) + 1) << RANK_SHIFT | np.arange(len(cells))
        entries.sort()
        column["n_ranks"] = (entries[-1] >> RANK_SHIFT) + 1
        return
    values = np.fmin(cells, np.inf, dtype=np.float64)  # infinity is free to stand for missing
    rows = _nearly_sorted_rows(values, entries)
    values = values.take(rows)
    if (values[1:] < values[:-1]).any():
        order = values.argsort(kind="stable")  # quick where little is out of place
        rows, values = rows.take(order), values.take(order)
    entries[0] = 0
    entries[1:] = values[1:] != values[:-1]
    entries.cumsum(out=entries)
    column["missing_rank"] = entries[-1] if values[-1] == np.inf else NO_RANK
    entries <<= RANK_SHIFT
    entries |= rows


def _nearly_sorted_rows(values: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Return the rows in the order of their values' leading bits, using `keys` as scratch.

    Each row's number replaces its value's last bits: sorting is several times quicker than argsort.
    """
    row_mask = (1 << len(values).bit_length()) - 1
    bits = values.view(np.int64)
    np.right_shift(bits, 63, out=keys)
    keys &= 2**63 - 1
    keys ^= bits  # negative floats, as integers, are in reverse order until flipped
    keys &= ~row_mask
    keys |= np.arange(len(values))
    keys.sort()
    return keys & row_mask


def _store_sparse(matrix: sparse.csc_array, columns: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Store the columns `indices` as SPARSE, and return their list of entries."""
    slots = np.arange(len(indices))
    # Each column gets a zero and a missing value too, so that both have a rank.
    values = np.concatenate([matrix.data, np.repeat([0.0, np.nan], len(slots))])
    if len(values) > MAX_ROWS:
        raise ValueError(f"X has {matrix.nnz:,} stored cells, past the limit of {MAX_ROWS:,}.")
    levels = np.unique(values)
    owners = np.concatenate([slots.repeat(np.diff(matrix.indptr)), slots, slots])
    _, ranks = np.unique(owners << RANK_SHIFT | levels.searchsorted(values), return_inverse=True)
    zero_ranks, missing_ranks = ranks[matrix.nnz :].reshape(2, len(slots))
    columns["storage"][indices], columns["zero_rank"][indices] = SPARSE, zero_ranks
    columns["missing_rank"][indices] = missing_ranks
    columns["first_rank"][indices[1:]] = missing_ranks[:-1] + 1
    return np.sort(ranks[: matrix.nnz] << RANK_SHIFT | matrix.indices)
