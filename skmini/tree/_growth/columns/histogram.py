"""Reads a BINNED column of one node as entries, one for each pair of rank and class."""

from typing import NamedTuple

import numpy as np

from skmini._core.jit import inline, signed, unsigned
from skmini._core.jit.masks import trailing_zeros
from skmini._core.jit.vector import prefetch
from skmini.tree._growth.columns.binned import BLOCK, MAX_RANKS
from skmini.tree._growth.records import BINNED, Data, Items, Record, Search, make_items, weight_of
from skmini.tree._model.tree import LOW_BITS, LOW_MASK

_ROWS_PER_BIN = 4  # a column with fewer gets no histogram of its own, to bound the memory
_BLOCK_ROWS = 1024  # in a smaller node, too many of a block's columns are constant
_CACHED_ROWS, _ROWS_AHEAD = 100_000, 32  # in a longer table, a row's bins are fetched early


class Histograms(NamedTuple):
    """For each BINNED column, its rows by rank and class in the last large node that read it."""

    spans: np.ndarray  # by slot: that node's start and stop; empty if there is none
    offsets: np.ndarray  # by slot: where the bins start; -1 if the column has none
    n_ranks: np.ndarray  # by slot
    weights: np.ndarray
    sizes: np.ndarray  # empty without weights
    n_classes: int
    block_ranks: int  # the most ranks of a column; 0 if columns are not to be counted by block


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
    bins: np.ndarray, columns: np.ndarray, n_classes: int, is_weighted: bool, reads_all: bool
) -> HistogramBuilder:
    """Allocate for the BINNED ones among `columns`. With `reads_all`, nodes count by block."""
    is_binned, n_ranks = columns["storage"] == BINNED, np.zeros(len(bins) * BLOCK, np.int64)
    n_ranks[columns["slot"][is_binned]] = columns["n_ranks"][is_binned]
    is_kept = n_ranks * n_classes * _ROWS_PER_BIN <= bins.shape[1] // BLOCK
    # A spare slot is counted along with its block, and may hold any bytes.
    n_kept = np.where(n_ranks, n_ranks, MAX_RANKS) * n_classes * is_kept
    kept = Histograms(
        np.zeros((len(n_ranks), 2), np.int64),
        np.where(is_kept, n_kept.cumsum() - n_kept, -1),
        n_ranks,
        np.zeros(n_kept.sum(), np.int64),
        np.zeros(n_kept.sum() * is_weighted, np.int64),
        n_classes,
        int(n_ranks.max()) if reads_all and len(bins) and is_kept.all() else 0,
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

    _update_histograms(builder, data, rows, stats, node, slot, 1)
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
def count_blocks(builder: HistogramBuilder | None, node: Record) -> int:
    """Return how many blocks of columns a node should `update_blocks` of: all or none."""
    if builder is None:
        return 0
    n_bins = builder.kept.block_ranks * node["n_classes"]
    return len(builder.bins) if 0 < n_bins <= node["stop"] - node["start"] - _BLOCK_ROWS else 0


@inline
def update_blocks(
    builder: HistogramBuilder | None,
    data: Data,
    rows: Items,
    stats: np.ndarray,
    node: Record,
    first: int,
    last: int,
) -> None:
    """Make the histograms of some blocks of columns the node's, in one pass over each block."""
    if builder is not None:
        for block in range(first, last):
            _update_histograms(builder, data, rows, stats, node, block * BLOCK, BLOCK)


@inline
def _update_histograms(
    builder: HistogramBuilder,
    data: Data,
    rows: Items,
    stats: np.ndarray,
    node: Record,
    first: int,
    n_slots: int,
) -> None:
    """Make the histograms of one slot, or of a block, those of this node, for the classes in it.

    If they are an ancestor's, and most of those rows are here, the others are taken out. So a
    lopsided split costs only as much as its small side.
    """
    kept, start, stop = builder.kept, node["start"], node["stop"]
    old_start, old_stop = kept.spans[first, 0], kept.spans[first, 1]
    is_fresh = start < old_start or stop > old_stop or old_stop - old_start > 2 * (stop - start)
    for slot in range(first, first + n_slots):
        is_fresh |= (kept.spans[slot, 0] != old_start) | (kept.spans[slot, 1] != old_stop)
        kept.spans[slot, 0], kept.spans[slot, 1] = start, stop
    sign, parts = -1, ((old_start, start), (stop, old_stop))
    if is_fresh:
        sign, parts = 1, ((start, stop), (stop, stop))
        for slot in range(first, first + n_slots):
            for rank in range(kept.n_ranks[slot]):
                for stat in stats[: node["n_classes"]]:
                    at = unsigned(kept.offsets[slot] + rank * kept.n_classes + stat["class_"])
                    kept.weights[at] = 0
                    if len(kept.sizes):
                        kept.sizes[at] = 0

    ranks, offsets = builder.bins[first // BLOCK, first % BLOCK :], kept.offsets[first:]
    for part_start, part_stop in parts:
        members = data.indices[0, part_start:part_stop]
        for position in range(len(members)):
            if len(data.classes) > _CACHED_ROWS and position + _ROWS_AHEAD < len(members):
                prefetch(ranks, members[position + _ROWS_AHEAD] * BLOCK)
            row = members[position] & LOW_MASK
            class_, weight = signed(data.classes[row]), sign * weight_of(rows, row)
            _add_row(kept.weights, ranks, offsets, row, n_slots, kept.n_classes, class_, weight)
            if len(kept.sizes):
                size = sign * rows.sizes[row]
                _add_row(kept.sizes, ranks, offsets, row, n_slots, kept.n_classes, class_, size)


@inline
def _add_row(
    counts: np.ndarray,
    ranks: np.ndarray,
    offsets: np.ndarray,
    row: int,
    n_slots: int,
    n_classes: int,
    class_: int,
    amount: int,
) -> None:
    for lane in range(n_slots):
        rank = signed(ranks[unsigned(row * BLOCK + lane)])
        counts[unsigned(offsets[lane] + rank * n_classes + class_)] += amount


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
