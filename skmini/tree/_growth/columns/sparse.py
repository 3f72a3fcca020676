"""SPARSE columns: how they are stored, and read in one node.

All of them share one array of entries, without the zeros. Each column's ranks follow those of the
one before, so within a node's part of the array, each column's entries lie together.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from skmini._core.data.tables import MAX_ROWS
from skmini._core.jit import inline, kernel, signed, subroutine, unsigned
from skmini.tree._growth.columns.sort import Sorter, make_sorter, sort_values
from skmini.tree._growth.records import (
    NO_RANK,
    Items,
    Record,
    Search,
    count_value,
    make_items,
    size_of,
    weight_of,
)
from skmini.tree._model.tree import LOW_BITS, LOW_MASK

_CELLS_PER_CALL = 1_000_000


class SparseColumns(NamedTuple):
    """The SPARSE columns, shared by all threads."""

    entries: np.ndarray  # by node and then by rank
    offsets: np.ndarray  # for the position at which a node starts, where its entries do
    column_of_rank: np.ndarray


class SparseReader(NamedTuple):
    """The SPARSE columns, and one thread's scratch arrays for reading them."""

    columns: SparseColumns
    buffer: np.ndarray  # room for all the stored entries
    entries: np.ndarray
    items: Items


def store_sparse(matrix: csc_array, columns: np.ndarray, first: int) -> SparseColumns:
    """Store the columns of a matrix whose records are `columns[first:]`."""
    n_cells, n_rows = matrix.nnz, matrix.shape[0]
    if n_cells + len(columns) > MAX_ROWS:
        raise ValueError(f"X has {n_cells:,} stored cells, past the limit of {MAX_ROWS:,}.")
    values = np.fmin(matrix.data, np.inf)  # infinity is free to stand for missing
    cells = values, matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    entries = np.empty(n_cells, np.int64)
    column_of_rank = np.empty(n_cells + len(columns), np.uint32)
    sorter, n_ranks, offsets = make_sorter(n_rows), 0, np.zeros(n_rows + 1, np.int64)
    while first < len(columns):
        progress = first, offsets[-1], n_ranks
        first, offsets[-1], n_ranks = _rank_columns(
            *cells, columns, sorter, entries, column_of_rank, *progress
        )
    return SparseColumns(entries[: offsets[-1]], offsets, column_of_rank)


@kernel
def _rank_columns(
    values: np.ndarray,
    rows: np.ndarray,
    bounds: np.ndarray,
    columns: np.ndarray,
    sorter: Sorter,
    entries: np.ndarray,
    column_of_rank: np.ndarray,
    index: int,
    n_entries: int,
    n_ranks: int,
) -> tuple[int, int, int]:
    """Append the entries of some columns of a CSC matrix, leaving a rank free for each one's zeros.

    Returns the last three arguments for the next call.
    """
    enough = n_entries + _CELLS_PER_CALL
    while index < len(columns) and n_entries < enough:
        column = columns[index]
        start, stop = bounds[column["position"]], bounds[column["position"] + 1]
        own = entries[n_entries : n_entries + stop - start]
        sort_values(sorter, values[start:stop], rows[start:stop], own)
        last_rank = n_ranks + (own[-1] >> LOW_BITS) + 1
        column["zero_rank"] = n_ranks
        column["missing_rank"] = last_rank if sorter.ordered[len(own) - 1] == np.inf else NO_RANK
        for at in range(len(own)):
            own[at] += (n_ranks + signed(sorter.ordered[at] > 0)) << LOW_BITS
            if sorter.ordered[at] < 0:
                column["zero_rank"] = (own[at] >> LOW_BITS) + 1
        for rank in range(n_ranks, last_rank + 1):
            column_of_rank[rank] = index
        index, n_entries, n_ranks = index + 1, n_entries + len(own), last_rank + 1
    return index, n_entries, n_ranks


def make_sparse_reader(stored: SparseColumns, n_classes: int) -> SparseReader:
    """Allocate for columns that may have a cell in every row."""
    scratch = make_items(len(stored.offsets) + n_classes)
    return SparseReader(stored, np.empty_like(stored.entries), *scratch)


@inline
def list_sparse_columns(
    stored: SparseColumns, node: Record, candidates: np.ndarray, splits: np.ndarray
) -> int:
    """List the columns with a stored cell in a node, note where in `splits`, and count them."""
    entries, offsets, column_of_rank = stored
    n_found, previous = 0, -1
    for at in range(unsigned(offsets[node["start"]]), unsigned(offsets[node["stop"]])):
        index = signed(column_of_rank[unsigned(entries[at] >> LOW_BITS)])
        n_found += signed(index != previous)
        candidates[unsigned(n_found - 1)] = previous = index
        splits[unsigned(index)]["stop"] = signed(at) + 1
    start = offsets[node["start"]]
    for index in candidates[:n_found]:
        splits[index]["start"], start = start, splits[index]["stop"]
    return n_found


@inline
def read_with_zeros(
    sparse: SparseReader, column: Record, split: Record, rows: Items, search: Search
) -> int:
    """Write entries for a node's cells in one column, zeros included; return how many.

    The zeros are whatever the stored cells leave of the node's totals. They become one item for
    each class, as does any value with more cells than there are classes.
    """
    cells = sparse.columns.entries[split["start"] : split["stop"]]
    entries, items, node, stats = sparse.entries, sparse.items, search.node, search.stats
    for stat in stats:
        stat["block"] = 0
    start = n_items = 0
    while start < len(cells):
        rank, ahead = cells[start] >> LOW_BITS, start + len(stats)
        if ahead < len(cells) and cells[ahead] >> LOW_BITS == rank:
            start, _, size = count_value(cells, start, rows, stats)
            n_items = _add_classes(sparse, n_items, rank, size, stats)
        else:
            row, item = cells[start] & LOW_MASK, unsigned(n_items)
            entries[item], items.labels[item] = rank << LOW_BITS | n_items, rows.labels[row]
            items.weights[item], items.sizes[item] = weight_of(rows, row), size_of(rows, row)
            start, n_items = start + 1, n_items + 1

    for stat in stats:
        stat["block"] = stat["total"]
    size, n_negative = node["size"], 0
    for item in range(n_items):
        stats[items.labels[item]]["block"] -= items.weights[item]
        size -= items.sizes[item]
        n_negative += signed(entries[item] >> LOW_BITS < column["zero_rank"])
    n_zeros = _add_classes(sparse, n_items, column["zero_rank"], size, stats) - n_items

    # The zeros' entries belong between the negative cells' and the positive cells'.
    for at in range(n_items - 1, n_negative - 1, -1):
        entries[unsigned(at + n_zeros)] = entries[unsigned(at)]
    for zero in range(n_zeros):
        entries[unsigned(n_negative + zero)] = column["zero_rank"] << LOW_BITS | n_items + zero
    return n_items + n_zeros


@inline
def _add_classes(
    sparse: SparseReader, n_items: int, rank: int, size: int, stats: np.ndarray
) -> int:
    """Empty the classes' `block` into new items, and return the number of items."""
    items = sparse.items
    for label in range(len(stats)):
        weight, item = stats[label]["block"], unsigned(n_items)
        if weight:
            sparse.entries[item], items.labels[item] = rank << LOW_BITS | n_items, label
            items.weights[item], stats[label]["block"] = weight, 0
            items.sizes[item], size = size, 0  # only a rank's whole size matters
            n_items += 1
    return n_items


@subroutine
def rank_sparse_rows(
    stored: SparseColumns,
    column: Record,
    split: Record,
    members: np.ndarray,
    rank_of_row: np.ndarray,
    entries: np.ndarray,
) -> None:
    """Write an entry for each of the rows `members`, using `rank_of_row` as scratch."""
    for at in range(len(members)):
        rank_of_row[members[at] & LOW_MASK] = column["zero_rank"]
    for entry in stored.entries[split["start"] : split["stop"]]:
        rank_of_row[entry & LOW_MASK] = entry >> LOW_BITS
    for at in range(len(members)):
        row = members[at] & LOW_MASK
        entries[at] = signed(rank_of_row[row]) << LOW_BITS | row
