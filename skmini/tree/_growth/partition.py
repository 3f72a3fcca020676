"""Sends a node's rows down its branches."""

import numpy as np

from skmini._core.jit import inline, signed, unsigned
from skmini.tree._growth.columns.coarse import Refiner, rank_coarse_rows
from skmini.tree._growth.columns.histogram import HistogramBuilder, rank_binned_rows
from skmini.tree._growth.columns.sparse import SparseReader, rank_sparse_rows
from skmini.tree._growth.records import BINNED, NEVER, PRESORTED, SPARSE, Data, Record
from skmini.tree._growth.splitting.categorical import Branches
from skmini.tree._growth.splitting.sampling import Sampler, scramble, sort_column
from skmini.tree._growth.workspace import Workspace
from skmini.tree._model.tree import LEFT, LOW_BITS, LOW_MASK, RIGHT, STAY


@inline
def assign_branches(
    data: Data,
    work: Workspace,
    branches: Branches | None,
    node: Record,
    children: np.ndarray,
    edges: np.ndarray,
) -> tuple[int, int]:
    """Fill in `work.branch_of_row`, and write the node's children and edges; return their numbers.

    In the node's range of positions, the rows that stay will come first, then each child's.
    """
    start, stop, index = node["start"], node["stop"], node["column"]
    column, split, branch_of_row = data.columns[index], work.splits[index], work.branch_of_row
    entries = work.buffer[: stop - start]
    if column["storage"] == PRESORTED:
        entries = data.indices[column["slot"], start:stop]
    else:
        _rank_rows(data, work, work.builder, work.refiner, work.sparse, work.sampler, node)

    n_children, n_edges = 2, 0
    if branches is not None and column["is_category"]:
        n_children, n_edges = _assign_by_value(entries, work, branches, node, children, edges)
    else:
        n_left = _assign_by_threshold(entries, column, split, node, branch_of_row)
        children[0]["start"], children[1]["start"] = start, start + n_left

    for branch in range(n_children):
        child = children[branch]
        child["stop"] = children[branch + 1]["start"] if branch + 1 < n_children else stop
        child["depth"], child["seed"] = node["depth"] + 1, scramble(node["seed"], branch)
    return n_children, n_edges


@inline
def _rank_rows(
    data: Data,
    work: Workspace,
    builder: HistogramBuilder | None,
    refiner: Refiner | None,
    sparse: SparseReader | None,
    sampler: Sampler | None,
    node: Record,
) -> None:
    """Write to `work.buffer` an entry for each row in a node's chosen column, in any order."""
    column, split = data.columns[node["column"]], work.splits[node["column"]]
    members, entries = data.indices[0, node["start"] : node["stop"]], work.buffer
    if builder is not None and column["storage"] == BINNED:
        if refiner is not None and column["is_coarse"]:
            rank_coarse_rows(refiner.columns, builder.bins, column["slot"], split, members, entries)
        else:
            rank_binned_rows(builder, column, members, entries)
    elif sparse is not None and column["storage"] == SPARSE:
        rank_sparse_rows(sparse.columns, column, split, members, work.branch_of_row, entries)
    elif sampler is not None:
        sort_column(sampler, column, members, entries)


@inline
def _assign_by_threshold(
    entries: np.ndarray, column: Record, split: Record, node: Record, branch_of_row: np.ndarray
) -> int:
    """Send rows left or right, note one from each side of the threshold, and count the left."""
    low, high, missing_rank = split["low"], split["high"], column["missing_rank"]
    n_left = low_row = high_row = 0
    for position in range(len(entries)):
        rank, row = entries[position] >> LOW_BITS, entries[position] & LOW_MASK
        goes_left = (rank <= low) | ((rank == missing_rank) & (split["missing"] == LEFT))
        branch_of_row[row] = RIGHT - goes_left
        n_left += goes_left
        low_row = row if rank == low else low_row
        high_row = row if rank == high else high_row
    node["low_row"], node["high_row"], node["missing"] = low_row, high_row, split["missing"]
    return n_left


@inline
def _assign_by_value(
    entries: np.ndarray,
    work: Workspace,
    branches: Branches,
    node: Record,
    children: np.ndarray,
    edges: np.ndarray,
) -> tuple[int, int]:
    """Send rows to their values' branches, start the children, write the edges; count both."""
    n_rows_of, n_values = branches.cursors, work.splits[node["column"]]["n_values"]
    for branch in range(n_values + 1):
        n_rows_of[branch] = 0
    for position in range(len(entries)):
        branch = unsigned(branches.of_rank[unsigned(entries[position] >> LOW_BITS)])
        work.branch_of_row[entries[position] & LOW_MASK] = branch
        n_rows_of[branch] += 1

    n_children, start = 0, node["start"] + n_rows_of[STAY]
    while n_children < n_values and n_rows_of[n_children + 1]:
        children[n_children]["start"] = start
        n_children += 1
        start += n_rows_of[n_children]

    n_edges = 0
    for rank in branches.ranks[:n_values]:
        if branches.of_rank[rank] != STAY:
            edge = edges[n_edges]
            edge["start"] = children[branches.of_rank[rank] - 1]["start"]
            edge["depth"], edge["rank"] = node["depth"] + 1, rank
            n_edges += 1
    return n_children, n_edges


@inline
def partition_indices(
    data: Data,
    work: Workspace,
    sparse: SparseReader | None,
    branches: Branches | None,
    node: Record,
    children: np.ndarray,
    first: int,
    last: int,
) -> None:
    """Reorder the node's part of `indices[first:last]` by branch, keeping each branch's order.

    The SPARSE columns' entries go along with `indices[0]`.
    """
    start, stop = node["start"], node["stop"]
    branch_of_row, buffer = work.branch_of_row, work.buffer
    if sparse is not None and first == 0:
        stored, offsets, _ = sparse.columns
        n_right = _partition_two_ways(
            stored[offsets[start] : offsets[stop]], branch_of_row, sparse.buffer
        )
        offsets[children[1]["start"]] = offsets[stop] - n_right
    is_last_level = node["depth"] + 1 >= data.params["max_depth"]
    for slot in range(first, last):
        if slot and (is_last_level or work.constant_at[data.presorted[slot - 1]] != NEVER):
            continue  # no node below will read it
        entries = data.indices[slot, start:stop]
        if branches is not None and (len(children) > 2 or children[0]["start"] > start):
            branches.cursors[STAY] = 0
            for branch in range(len(children)):
                branches.cursors[branch + 1] = children[branch]["start"] - start
            _partition_many_ways(entries, branch_of_row, buffer, branches.cursors)
        else:
            _partition_two_ways(entries, branch_of_row, buffer)


@inline
def _partition_two_ways(entries: np.ndarray, branch_of_row: np.ndarray, buffer: np.ndarray) -> int:
    """Put the left branch's entries first, and return the number of the others."""
    # Every entry is written to both sides, and one side moves on: there is nothing to predict.
    n_right = 0
    for position in range(len(entries)):
        entry = entries[position]
        entries[unsigned(position - n_right)] = buffer[unsigned(n_right)] = entry
        n_right += signed(branch_of_row[entry & LOW_MASK]) - LEFT
    right = entries[len(entries) - n_right :]
    for position in range(n_right):
        right[position] = buffer[position]
    return n_right


@inline
def _partition_many_ways(
    entries: np.ndarray, branch_of_row: np.ndarray, buffer: np.ndarray, cursors: np.ndarray
) -> None:
    """Move each branch's entries to the positions that start at its cursor."""
    for position in range(len(entries)):
        branch = branch_of_row[entries[position] & LOW_MASK]
        buffer[unsigned(cursors[branch])] = entries[position]
        cursors[branch] += 1
    for position in range(len(entries)):
        entries[position] = buffer[position]
