"""Reads a COUNTED or SPARSE column of one node as entries, whose items are made on the spot."""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import overload

from skmini._core.jit import inline, signed, unsigned
from skmini.tree._records import ITEM_MASK, RANK_SHIFT, Items, Record, size_of, weight_of


class Counter(NamedTuple):
    """The COUNTED columns, and one thread's scratch arrays for counting them."""

    ranks: np.ndarray  # uint8, by slot and row
    weights: np.ndarray  # a histogram over ranks and labels, all zero between uses
    sizes: np.ndarray  # likewise
    is_used: np.ndarray  # one bit for each bin of the histogram
    entries: np.ndarray
    items: Items


class SparseList(NamedTuple):
    """The SPARSE columns, and one thread's scratch arrays for reading them."""

    stored: np.ndarray  # entries, by node and then by rank
    offsets: np.ndarray  # for the position at which a node starts, where its part of `stored` does
    buffer: np.ndarray  # room for `stored`
    entries: np.ndarray
    items: Items


def make_counter(ranks: np.ndarray, n_ranks: int, n_classes: int) -> Counter:
    """Allocate for columns of up to `n_ranks` values."""
    n_bins = n_ranks << (n_classes - 1).bit_length()
    weights, sizes = np.zeros((2, n_bins), np.int64)
    is_used = np.zeros(n_bins // 64 + 1, np.uint64)
    return Counter(ranks, weights, sizes, is_used, *_make_items(n_bins + 1))


def make_sparse_list(stored: np.ndarray, offsets: np.ndarray, n_classes: int) -> SparseList:
    """Allocate for columns that may have a cell in every row."""
    return SparseList(
        stored, offsets, np.empty_like(stored), *_make_items(len(offsets) + n_classes)
    )


def _make_items(n_items: int) -> tuple[np.ndarray, Items]:
    entries, weights, sizes = np.empty((3, n_items), np.int64)
    return entries, Items(np.empty(n_items, np.uint32), weights, sizes)


@inline
def count_column(
    counter: Counter, column: Record, members: np.ndarray, rows: Items, n_classes: int
) -> int:
    """Write an entry for each pair of rank and class among the rows `members`; return how many."""
    ranks, label_bits = counter.ranks[column["slot"]], 1
    while 1 << label_bits < n_classes:
        label_bits += 1
    is_weighted = len(rows.weights) > 0
    n_items = 0

    if 2 * len(members) >= column["n_ranks"] * n_classes:
        for position in range(len(members)):
            row = members[position] & ITEM_MASK
            _add_row(
                counter, signed(ranks[row]) << label_bits | signed(rows.labels[row]), rows, row
            )
        for rank in range(column["n_ranks"]):
            for label in range(n_classes):
                n_items += _take_bin(counter, rank, label, label_bits, is_weighted, n_items)
        return n_items

    # Most bins will be empty, so mark the others and visit only those.
    for position in range(len(members)):
        row = members[position] & ITEM_MASK
        at = signed(ranks[row]) << label_bits | signed(rows.labels[row])
        _add_row(counter, at, rows, row)
        counter.is_used[unsigned(at >> 6)] |= unsigned(1) << unsigned(at & 63)
    for word in range((column["n_ranks"] << label_bits) // 64 + 1):
        marks, counter.is_used[word] = counter.is_used[word], 0
        while marks:
            at = 64 * word + _lowest_bit(marks)
            marks &= marks - unsigned(1)
            rank, label = at >> label_bits, at & ((1 << label_bits) - 1)
            n_items += _take_bin(counter, rank, label, label_bits, is_weighted, n_items)
    return n_items


@inline
def _add_row(counter: Counter, at: int, rows: Items, row: int) -> None:
    if len(rows.weights):
        counter.weights[unsigned(at)] += rows.weights[row]
        counter.sizes[unsigned(at)] += rows.sizes[row]
    else:
        counter.weights[unsigned(at)] += 1


@inline
def _take_bin(
    counter: Counter, rank: int, label: int, label_bits: int, is_weighted: bool, item: int
) -> bool:
    """Empty a bin into an item, and tell whether it held anything."""
    at, to = unsigned(rank << label_bits | label), unsigned(item)
    weight = size = counter.weights[at]
    counter.weights[at] = 0
    if is_weighted:
        size, counter.sizes[at] = counter.sizes[at], 0
    counter.entries[to] = rank << RANK_SHIFT | item
    counter.items.labels[to], counter.items.weights[to] = label, weight
    counter.items.sizes[to] = size
    return weight > 0


def _lowest_bit(word: Any) -> int:
    return (int(word) & -int(word)).bit_length() - 1


@overload(_lowest_bit, jit_options={"_nrt": False})  # type: ignore[typeddict-unknown-key]
def _compile_lowest_bit(word: Any) -> Any:
    def lowest_bit(word: Any) -> Any:
        return signed(trailing_zeros(word))  # type: ignore[call-arg]

    return lowest_bit


@inline
def find_stored(sparse: SparseList, column: Record, node: Record) -> tuple[int, int]:
    """Return the range of `sparse.stored` that holds one column of one node."""
    start, end = sparse.offsets[node["start"]], sparse.offsets[node["stop"]]
    start += np.searchsorted(sparse.stored[start:end], column["first_rank"] << RANK_SHIFT)
    stop = start
    while stop < end and sparse.stored[stop] >> RANK_SHIFT <= column["missing_rank"]:
        stop += 1
    return start, stop


@inline
def add_zeros(
    sparse: SparseList, column: Record, rows: Items, tallies: np.ndarray, node: Record
) -> int:
    """Write an entry for each of the node's stored cells and each class's zeros; return how many.

    The zeros are whatever the stored cells leave of the node's totals.
    """
    start, stop = find_stored(sparse, column, node)
    stored, entries, items = sparse.stored[start:stop], sparse.entries, sparse.items
    for tally in tallies:
        tally["block"] = tally["total"]
    zeros_size, n_negative = node["size"], 0
    for item in range(len(stored)):
        row = stored[item] & ITEM_MASK
        items.labels[item], items.weights[item] = rows.labels[row], weight_of(rows, row)
        items.sizes[item] = size_of(rows, row)
        tallies[rows.labels[row]]["block"] -= items.weights[item]
        zeros_size -= items.sizes[item]
        n_negative += stored[item] >> RANK_SHIFT < column["zero_rank"]

    n_zeros = 0
    for label in range(len(tallies)):
        if tallies[label]["block"]:
            item = len(stored) + n_zeros
            items.labels[item], items.weights[item] = label, tallies[label]["block"]
            items.sizes[item], zeros_size = zeros_size, 0  # only a rank's whole size matters
            entries[n_negative + n_zeros] = column["zero_rank"] << RANK_SHIFT | item
            n_zeros += 1
    for item in range(len(stored)):
        entries[item + n_zeros * (item >= n_negative)] = stored[item] & ~ITEM_MASK | item
    return len(stored) + n_zeros
