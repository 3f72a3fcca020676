"""Reads a COUNTED column of one node as entries, one for each pair of rank and class."""

from typing import NamedTuple

import numpy as np

from skmini._core.jit import inline, signed, unsigned
from skmini._core.jit.masks import trailing_zeros
from skmini.tree._growth.columns.binned import TILE
from skmini.tree._growth.records import (
    COUNTED,
    ITEM_MASK,
    RANK_SHIFT,
    Data,
    Items,
    Record,
    make_items,
)

_ROWS_PER_BIN = 4  # a column with fewer gets no histogram of its own, to bound the memory


class Histograms(NamedTuple):
    """For each COUNTED column, its rows by rank and class in the last large node that read it."""

    spans: np.ndarray  # by slot: that node's start and stop; empty if there is none
    offsets: np.ndarray  # by slot: where the bins start; -1 if the column has none
    weights: np.ndarray
    sizes: np.ndarray  # empty without weights
    n_classes: int


class Counter(NamedTuple):
    """The COUNTED columns, and one thread's arrays for counting them."""

    tiles: np.ndarray
    kept: Histograms
    weights: np.ndarray  # a histogram for small nodes, by rank and label, all zero between uses
    sizes: np.ndarray  # likewise
    is_used: np.ndarray  # one bit for each of its bins
    entries: np.ndarray
    items: Items


def make_counter(
    tiles: np.ndarray, columns: np.ndarray, n_classes: int, is_weighted: bool
) -> Counter:
    """Allocate for the COUNTED ones among `columns`."""
    is_counted, n_ranks = columns["storage"] == COUNTED, np.zeros(len(tiles) * TILE, np.int64)
    n_ranks[columns["slot"][is_counted]] = columns["n_ranks"][is_counted]
    n_kept = n_ranks * n_classes
    n_kept[n_kept * _ROWS_PER_BIN > tiles.shape[1] // TILE] = 0
    kept = Histograms(
        np.zeros((len(n_ranks), 2), np.int64),
        np.where(n_kept, n_kept.cumsum() - n_kept, -1),
        np.empty(n_kept.sum(), np.int64),
        np.empty(n_kept.sum() * is_weighted, np.int64),
        n_classes,
    )
    n_bins = int(n_ranks.max(initial=0)) << (n_classes - 1).bit_length()
    weights, sizes = np.zeros((2, n_bins), np.int64)
    is_used = np.zeros(n_bins // 64 + 1, np.uint64)
    return Counter(tiles, kept, weights, sizes, is_used, *make_items(n_bins + 1))


def forget_histograms(counter: Counter | None) -> None:
    """Call this once other threads own some of the rows counted, and may be reordering them."""
    if counter:
        counter.kept.spans.fill(0)


@inline
def rank_counted_rows(
    counter: Counter, column: Record, members: np.ndarray, entries: np.ndarray
) -> None:
    """Write an entry for each of the rows `members`."""
    ranks = counter.tiles[column["slot"] // TILE, column["slot"] % TILE :]
    for at in range(len(members)):
        row = members[at] & ITEM_MASK
        entries[at] = signed(ranks[row * TILE]) << RANK_SHIFT | row


@inline
def count_column(
    counter: Counter, data: Data, column: Record, rows: Items, tallies: np.ndarray, node: Record
) -> int:
    """Write an entry for each pair of rank and class in a node, and return how many."""
    slot, kept = column["slot"], counter.kept
    ranks = counter.tiles[slot // TILE, slot % TILE :]
    members = data.lists[0, node["start"] : node["stop"]]
    if kept.offsets[slot] < 0 or column["n_ranks"] * len(tallies) > len(members):
        return _count_few_rows(counter, ranks, column["n_ranks"], members, rows, len(tallies))

    _update_histogram(kept, data, ranks, column, rows, tallies, node)
    n_items = 0
    for rank in range(column["n_ranks"]):
        first = kept.offsets[slot] + rank * kept.n_classes
        for label in range(len(tallies)):
            at = unsigned(first + tallies[label]["class_"])
            size = kept.sizes[at] if len(kept.sizes) else kept.weights[at]
            _write_item(counter, n_items, rank, label, kept.weights[at], size)
            n_items += size > 0
    return n_items


@inline
def _update_histogram(
    kept: Histograms,
    data: Data,
    ranks: np.ndarray,
    column: Record,
    rows: Items,
    tallies: np.ndarray,
    node: Record,
) -> None:
    """Make a column's histogram that of this node, for the classes in it.

    If it is an ancestor's, and most of those rows are here, the others are taken out of it. So a
    lopsided split costs only as much as its small side.
    """
    slot, start, stop = column["slot"], node["start"], node["stop"]
    offset, old_start, old_stop = kept.offsets[slot], kept.spans[slot, 0], kept.spans[slot, 1]
    kept.spans[slot, 0], kept.spans[slot, 1] = start, stop
    sign, parts = -1, ((old_start, start), (stop, old_stop))
    if start < old_start or stop > old_stop or old_stop - old_start > 2 * (stop - start):
        sign, parts = 1, ((start, stop), (stop, stop))  # count afresh
        for rank in range(column["n_ranks"]):
            for label in range(len(tallies)):
                at = unsigned(offset + rank * kept.n_classes + tallies[label]["class_"])
                kept.weights[at] = 0
                if len(kept.sizes):
                    kept.sizes[at] = 0

    for first, last in parts:
        members = data.lists[0, first:last]
        for position in range(len(members)):
            row = members[position] & ITEM_MASK
            rank, class_ = signed(ranks[row * TILE]), signed(data.classes[row])
            at = unsigned(offset + rank * kept.n_classes + class_)
            if len(kept.sizes):
                kept.weights[at] += sign * rows.weights[row]
                kept.sizes[at] += sign * rows.sizes[row]
            else:
                kept.weights[at] += sign


@inline
def _count_few_rows(
    counter: Counter,
    ranks: np.ndarray,
    n_ranks: int,
    members: np.ndarray,
    rows: Items,
    n_labels: int,
) -> int:
    """Count rows that leave most bins empty, marking the others so as to visit only those."""
    label_bits, is_weighted = 1, len(rows.weights) > 0
    while 1 << label_bits < n_labels:
        label_bits += 1
    for position in range(len(members)):
        row = members[position] & ITEM_MASK
        at = signed(ranks[row * TILE]) << label_bits | signed(rows.labels[row])
        counter.is_used[unsigned(at >> 6)] |= unsigned(1) << unsigned(at & 63)
        if is_weighted:
            counter.weights[unsigned(at)] += rows.weights[row]
            counter.sizes[unsigned(at)] += rows.sizes[row]
        else:
            counter.weights[unsigned(at)] += 1

    n_items = 0
    for word in range((n_ranks << label_bits) // 64 + 1):
        marks, counter.is_used[word] = counter.is_used[word], 0
        while marks:
            at = 64 * word + trailing_zeros(marks)
            marks &= marks - unsigned(1)
            weight = size = counter.weights[unsigned(at)]
            counter.weights[unsigned(at)] = 0
            if is_weighted:
                size, counter.sizes[unsigned(at)] = counter.sizes[unsigned(at)], 0
            rank, label = at >> label_bits, at & ((1 << label_bits) - 1)
            _write_item(counter, n_items, rank, label, weight, size)
            n_items += 1
    return n_items


@inline
def _write_item(counter: Counter, item: int, rank: int, label: int, weight: int, size: int) -> None:
    at, items = unsigned(item), counter.items
    counter.entries[at] = rank << RANK_SHIFT | item
    items.labels[at], items.weights[at], items.sizes[at] = label, weight, size
