"""Reads a BINNED column of one node as entries, one for each pair of rank and class."""

from typing import NamedTuple

import numpy as np

from skmini._core.jit import inline, signed, unsigned
from skmini._core.jit.masks import trailing_zeros
from skmini.tree._growth.columns.binned import BLOCK
from skmini.tree._growth.records import BINNED, Data, Items, Record, Search, make_items
from skmini.tree._model.tree import LOW_BITS, LOW_MASK

_ROWS_PER_BIN = 4  # a column with fewer gets no histogram of its own, to bound the memory


class Histograms(NamedTuple):
    """For each BINNED column, its rows by rank and class in the last large node that read it."""

    spans: np.ndarray  # by slot: that node's start and stop; empty if there is none
    offsets: np.ndarray  # by slot: where the bins start; -1 if the column has none
    weights: np.ndarray
    sizes: np.ndarray  # empty without weights
    n_classes: int


class HistogramBuilder(NamedTuple):
    """The BINNED columns, and one thread's arrays for building their histograms."""

    bins: np.ndarray
    kept: Histograms
    weights: np.ndarray  # a histogram for small nodes, by rank and label, all zero between uses
    sizes: np.ndarray  # likewise
    is_used: np.ndarray  # one bit for each of its bins
    entries: np.ndarray
    items: Items


def make_builder(
    bins: np.ndarray, columns: np.ndarray, n_classes: int, is_weighted: bool
) -> HistogramBuilder:
    """Allocate for the BINNED ones among `columns`."""
    is_binned, n_ranks = columns["storage"] == BINNED, np.zeros(len(bins) * BLOCK, np.int64)
    n_ranks[columns["slot"][is_binned]] = columns["n_ranks"][is_binned]
    n_kept = n_ranks * n_classes
    n_kept[n_kept * _ROWS_PER_BIN > bins.shape[1] // BLOCK] = 0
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
    return HistogramBuilder(bins, kept, weights, sizes, is_used, *make_items(n_bins + 1))


def forget_histograms(builder: HistogramBuilder | None) -> None:
    """Call this once other threads own some of the rows counted, and may be reordering them."""
    if builder:
        builder.kept.spans.fill(0)


@inline
def rank_binned_rows(
    builder: HistogramBuilder, column: Record, members: np.ndarray, entries: np.ndarray
) -> None:
    """Write an entry for each of the rows `members`."""
    ranks = builder.bins[column["slot"] // BLOCK, column["slot"] % BLOCK :]
    for at in range(len(members)):
        row = members[at] & LOW_MASK
        entries[at] = signed(ranks[row * BLOCK]) << LOW_BITS | row


@inline
def read_histogram(
    builder: HistogramBuilder, data: Data, column: Record, rows: Items, search: Search
) -> int:
    """Write an entry for each pair of rank and class in a node, and return how many."""
    slot, kept, node, stats = column["slot"], builder.kept, search.node, search.stats
    ranks = builder.bins[slot // BLOCK, slot % BLOCK :]
    members = data.indices[0, node["start"] : node["stop"]]
    if kept.offsets[slot] < 0 or column["n_ranks"] * len(stats) > len(members):
        return _count_few_rows(builder, ranks, column["n_ranks"], members, rows, len(stats))

    _update_histogram(kept, data, ranks, column, rows, search)
    n_items = 0
    for rank in range(column["n_ranks"]):
        first = kept.offsets[slot] + rank * kept.n_classes
        for label in range(len(stats)):
            at = unsigned(first + stats[label]["class_"])
            size = kept.sizes[at] if len(kept.sizes) else kept.weights[at]
            _write_item(builder, n_items, rank, label, kept.weights[at], size)
            n_items += size > 0
    return n_items


@inline
def _update_histogram(
    kept: Histograms, data: Data, ranks: np.ndarray, column: Record, rows: Items, search: Search
) -> None:
    """Make a column's histogram that of this node, for the classes in it.

    If it is an ancestor's, and most of those rows are here, the others are taken out of it. So a
    lopsided split costs only as much as its small side.
    """
    slot, start, stop = column["slot"], search.node["start"], search.node["stop"]
    offset, old_start, old_stop = kept.offsets[slot], kept.spans[slot, 0], kept.spans[slot, 1]
    kept.spans[slot, 0], kept.spans[slot, 1] = start, stop
    sign, parts = -1, ((old_start, start), (stop, old_stop))
    if start < old_start or stop > old_stop or old_stop - old_start > 2 * (stop - start):
        sign, parts = 1, ((start, stop), (stop, stop))  # count afresh
        for rank in range(column["n_ranks"]):
            for stat in search.stats:
                at = unsigned(offset + rank * kept.n_classes + stat["class_"])
                kept.weights[at] = 0
                if len(kept.sizes):
                    kept.sizes[at] = 0

    for first, last in parts:
        members = data.indices[0, first:last]
        for position in range(len(members)):
            row = members[position] & LOW_MASK
            rank, class_ = signed(ranks[row * BLOCK]), signed(data.classes[row])
            at = unsigned(offset + rank * kept.n_classes + class_)
            if len(kept.sizes):
                kept.weights[at] += sign * rows.weights[row]
                kept.sizes[at] += sign * rows.sizes[row]
            else:
                kept.weights[at] += sign


@inline
def _count_few_rows(
    builder: HistogramBuilder,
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
        row = members[position] & LOW_MASK
        at = signed(ranks[row * BLOCK]) << label_bits | signed(rows.labels[row])
        builder.is_used[unsigned(at >> 6)] |= unsigned(1) << unsigned(at & 63)
        if is_weighted:
            builder.weights[unsigned(at)] += rows.weights[row]
            builder.sizes[unsigned(at)] += rows.sizes[row]
        else:
            builder.weights[unsigned(at)] += 1

    n_items = 0
    for word in range((n_ranks << label_bits) // 64 + 1):
        marks, builder.is_used[word] = builder.is_used[word], 0
        while marks:
            at = 64 * word + trailing_zeros(marks)
            marks &= marks - unsigned(1)
            weight = size = builder.weights[unsigned(at)]
            builder.weights[unsigned(at)] = 0
            if is_weighted:
                size, builder.sizes[unsigned(at)] = builder.sizes[unsigned(at)], 0
            rank, label = at >> label_bits, at & ((1 << label_bits) - 1)
            _write_item(builder, n_items, rank, label, weight, size)
            n_items += 1
    return n_items


@inline
def _write_item(
    builder: HistogramBuilder, item: int, rank: int, label: int, weight: int, size: int
) -> None:
    at, items = unsigned(item), builder.items
    builder.entries[at] = rank << LOW_BITS | item
    items.labels[at], items.weights[at], items.sizes[at] = label, weight, size
