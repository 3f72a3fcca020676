"""Stores the continuous columns of a long table in coarse bins, which spares sorting them.

A bin is a range of values. A node's histogram gives a bound on the gain inside each bin, and only
the rows of the few bins that might hold the best threshold are sorted. So thresholds stay exact,
and no result depends on where the bins end.
"""

from typing import Any, NamedTuple

import numpy as np

from skmini._core.jit import inline, kernel, signed, subroutine, unsigned
from skmini._core.memory import as_readonly
from skmini._core.parallel import Executor
from skmini.tree._growth.columns.binned import BLOCK, MAX_RANKS
from skmini.tree._growth.columns.sort import Sorter, make_sorter, sort_values
from skmini.tree._growth.records import Items, Record, size_of, weight_of
from skmini.tree._model.tree import LOW_BITS, LOW_MASK

MISSING_BIN = MAX_RANKS - 1
REFINED_MISSING = 2**31 - 1  # the rank of missing values among refined entries
_N_KEYS = 2**16
_SAMPLE_ROWS = 8192
_ROWS_PER_PASS = 256
_NANOSECONDS_PER_CELL = 4


class CoarseColumns(NamedTuple):
    """The columns' values, and the means to find their bins. The last three are by slot."""

    # The user's own matrix, flat, in whichever of these has its dtype: so one kernel serves all.
    doubles: np.ndarray
    singles: np.ndarray
    row_step: int
    firsts: np.ndarray  # where a column starts
    medians: np.ndarray  # which have bins of their own, since a column may be mostly one value
    bin_of_key: np.ndarray


class Refiner(NamedTuple):
    """The coarse columns, and one thread's arrays for sorting the rows of some bins."""

    columns: CoarseColumns
    is_open: np.ndarray  # by bin: it might hold the best threshold
    sorter: Sorter
    entries: np.ndarray
    items: Items


def store_coarse(
    numbers: np.ndarray,
    positions: np.ndarray,
    slots: np.ndarray,
    bins: np.ndarray,
    executor: Executor,
) -> CoarseColumns:
    """Bin the columns at `positions`, by the quantiles of a sample."""
    if numbers.dtype not in (np.float32, np.float64) or not numbers.flags.forc:
        numbers, positions = (
            numbers[:, positions].astype(np.float64, "F"),
            np.arange(len(positions)),
        )
    flat, n_slots = numbers.ravel("K"), len(bins) * BLOCK
    row_step, column_step = (
        (1, len(numbers)) if numbers.flags.f_contiguous else (numbers.shape[1], 1)
    )
    doubles, singles = (
        as_readonly(flat[: flat.size * (flat.dtype == each)], each) for each in "df"
    )
    by_slot = np.zeros(n_slots, np.int64), np.zeros(n_slots), np.empty((n_slots, _N_KEYS), np.uint8)
    columns = CoarseColumns(doubles, singles, row_step, *by_slot)
    columns.firsts[slots] = positions * column_step

    sample = np.sort(numbers[:: 1 + len(numbers) // _SAMPLE_ROWS, positions].T).astype(np.float64)
    for slot, values in zip(slots, sample, strict=True):
        values = values[~np.isnan(values)] if values[0] == values[0] else np.zeros(1)
        columns.medians[slot] = median = values[len(values) // 2]
        values = values[(values != median) | (values[0] == values[-1])]
        quantiles = values[np.arange(1, MISSING_BIN - 2) * len(values) // (MISSING_BIN - 2)]
        with np.errstate(over="ignore"):
            edges = _key((quantiles - median + 0.0).astype(np.float32).view(np.int32))
        sizes = np.diff(edges, prepend=0, append=_N_KEYS)
        columns.bin_of_key[slot] = np.arange(len(sizes), dtype=np.uint8).repeat(sizes)
    executor.map(
        lambda start, stop, _: _bin_rows(columns, slots, bins, start, stop),
        len(numbers),
        executor.chunk_size(len(numbers), _NANOSECONDS_PER_CELL * len(slots)),
    )
    return columns


def make_refiner(columns: CoarseColumns, n_rows: int, is_weighted: bool) -> Refiner:
    """Allocate for nodes of up to all the rows."""
    # The entries and labels are written after sorting, so they can reuse its scratch memory.
    scratch, weights = np.empty((3, n_rows + 1), np.int32), np.empty(n_rows + 1, np.int64)
    entries, labels = scratch[:2].ravel().view(np.int64), scratch[2].view(np.uint32)
    items = Items(labels, weights, np.empty_like(weights) if is_weighted else weights)
    return Refiner(columns, np.zeros(MAX_RANKS, bool), make_sorter(n_rows, scratch), entries, items)


@inline
def _key(bits: Any) -> Any:
    """Return the leading bits of a float32, as a number that rises with it. It takes arrays too."""
    return ((bits ^ (bits >> 31 & 0x7FFFFFFF)) >> 16) + _N_KEYS // 2


@inline
def _value(columns: CoarseColumns, slot: int, row: int) -> float:
    at = unsigned(columns.firsts[slot] + row * columns.row_step)
    return columns.doubles[at] if len(columns.doubles) else np.float64(columns.singles[at])


@inline
def _bin_of(columns: CoarseColumns, slot: int, value: float) -> int:
    """Return a value's bin. Keys are finest near the median, which suits heavy tails too."""
    median = columns.medians[slot]
    key = _key(np.float32(value - median + 0.0).view(np.int32))
    found = signed(columns.bin_of_key[slot, unsigned(key)]) + (value >= median) + (value > median)
    return found if value == value else MISSING_BIN


@kernel
def _bin_rows(
    columns: CoarseColumns, slots: np.ndarray, bins: np.ndarray, start: int, stop: int
) -> None:
    for first in range(start, stop, _ROWS_PER_PASS):
        for slot in slots:
            cells = bins[slot // BLOCK, slot % BLOCK :]
            for row in range(first, min(first + _ROWS_PER_PASS, stop)):
                cells[unsigned(row * BLOCK)] = _bin_of(columns, slot, _value(columns, slot, row))


@subroutine
def refine(
    refiner: Refiner,
    builder: Any,  # a HistogramBuilder
    n_binned: int,
    slot: int,
    members: np.ndarray,
    rows: Items,
    buffer: np.ndarray,
) -> int:
    """Write the builder's entries with each open bin replaced by its rows; return how many.

    An entry's rank is then the place of its value's first entry, and its item is its own place.
    `sorter.values_copy` gets the values of the entries in open bins.
    """
    columns, is_open, sorter, entries, items = refiner
    cells, median = builder.bins[slot // BLOCK, slot % BLOCK :], columns.medians[slot]
    is_open[_bin_of(columns, slot, median)] = False  # it has one value
    n_sorted = 0
    for member in members:
        buffer[unsigned(n_sorted)] = member
        n_sorted += is_open[cells[unsigned(member * BLOCK)]]
    for at in range(n_sorted):
        sorter.ordered[at] = _value(columns, slot, buffer[at])
    sort_values(sorter, sorter.ordered[:n_sorted], buffer, buffer)

    n_entries = n_taken = rank = 0
    previous, values = -1, sorter.values_copy
    for entry in builder.entries[:n_binned]:
        bin_, item = entry >> LOW_BITS, entry & LOW_MASK
        rank, previous = rank if bin_ == previous else n_entries, bin_
        if not is_open[bin_]:
            _copy_item(builder.items, item, items, n_entries)
            entries[n_entries] = (
                REFINED_MISSING if bin_ == MISSING_BIN else rank
            ) << LOW_BITS | n_entries
            values[n_entries], n_entries = median, n_entries + 1
        while n_taken < n_sorted and _bin_of(columns, slot, sorter.ordered[n_taken]) == bin_:
            values[n_entries] = sorter.ordered[n_taken]
            rank = rank if values[n_entries] == values[rank] else n_entries
            _copy_item(rows, buffer[n_taken] & LOW_MASK, items, n_entries)
            entries[n_entries] = rank << LOW_BITS | n_entries
            n_entries, n_taken = n_entries + 1, n_taken + 1
    return n_entries


@inline
def _copy_item(source: Items, item: int, target: Items, at: int) -> None:
    target.labels[at], target.weights[at] = source.labels[item], weight_of(source, item)
    target.sizes[at] = size_of(source, item)


@inline
def keep_threshold(refiner: Refiner, split: Record) -> None:
    """Note the values beside the threshold that was just found among refined entries.

    They are in open bins or the median's, since a threshold's gain is within both bins' bounds.
    """
    values, is_last = refiner.sorter.values_copy, split["high"] == REFINED_MISSING
    split["low_value"] = values[split["low"]]
    split["high_value"] = split["low_value"] if is_last else values[split["high"]]
    split["low"], split["high"] = 1, MISSING_BIN if is_last else 2


@subroutine
def rank_coarse_rows(
    columns: CoarseColumns,
    bins: np.ndarray,
    slot: int,
    split: Record,
    members: np.ndarray,
    entries: np.ndarray,
) -> None:
    """Write an entry for each row: of rank 1 or 2 if it is beside the threshold, or else 0 or 3."""
    cells, low, high = bins[slot // BLOCK, slot % BLOCK :], split["low_value"], split["high_value"]
    low_bin, high_bin = _bin_of(columns, slot, low), _bin_of(columns, slot, high)
    for at in range(len(members)):
        row = members[at]
        bin_ = signed(cells[unsigned(row * BLOCK)])
        rank = MISSING_BIN if bin_ == MISSING_BIN else 3 * (bin_ > high_bin)
        if (bin_ == low_bin) | (bin_ == high_bin):
            value = _value(columns, slot, row)
            rank = signed(value >= low) + (value > low) + (value > high)
        entries[at] = rank << LOW_BITS | row
