"""Stores columns as BINNED.

Their ranks are bytes, in blocks of a few columns, row by row. The rows of a deep node lie far
apart, and this way one fetch from memory serves a whole block. So a column starts at
`bins[slot // BLOCK, slot % BLOCK]`, and has a rank every `BLOCK` bytes.
"""

import numpy as np

from skmini._core.hashing import EMPTY, find_slot
from skmini._core.jit import kernel, unsigned
from skmini.tree._growth.columns.presorted import copy_columns
from skmini.tree._growth.records import NO_RANK

BLOCK = 8
MAX_RANKS = 256  # what a byte holds
_HASH_SLOTS = 2**12


def make_bins(n_slots: int, n_rows: int) -> np.ndarray:
    """Allocate the ranks of `n_slots` columns."""
    return np.zeros((-(-n_slots // BLOCK), n_rows * BLOCK), np.uint8)


def bin_codes(codes: np.ndarray, bins: np.ndarray, slots: np.ndarray) -> None:
    """Store each row of `codes`, a column of categories, whose -1 wraps round to rank 0."""
    bins.reshape(len(bins), -1, BLOCK)[slots // BLOCK, :, slots % BLOCK] = (
        codes.astype(np.uint8) + 1
    )


def bin_numbers(
    numbers: np.ndarray, positions: np.ndarray, max_ranks: int, bins: np.ndarray, first_slot: int
) -> np.ndarray:
    """Store columns of numbers, and return their `n_ranks` and their `missing_rank`.

    A column with more than `max_ranks` values is given up, and has 0 ranks.
    """
    values = np.empty((len(positions), len(numbers)))
    copy_columns(numbers, positions, values)
    levels = np.full((len(positions), max_ranks), np.nan)  # which sorts last
    n_ranks, slots = np.zeros(len(positions), np.int64), np.empty(_HASH_SLOTS, np.int16)
    _factorize(values.view(np.uint64), bins, first_slot, slots, levels.view(np.uint64), n_ranks)
    levels = levels[:, : n_ranks.max()]
    _renumber(bins, first_slot, levels.argsort().argsort().astype(np.uint8), n_ranks)
    return np.array([n_ranks, np.where((levels == np.inf).any(axis=1), n_ranks - 1, NO_RANK)])


@kernel
def _factorize(
    values: np.ndarray,
    bins: np.ndarray,
    first_slot: int,
    slots: np.ndarray,
    levels: np.ndarray,
    n_levels: np.ndarray,
) -> None:
    """Write each column's distinct values to `levels`, and its cells' places there to `bins`.

    A column with more values than `levels` holds is given up, and keeps 0 as its `n_levels`.
    """
    for column in range(len(values)):
        cells = bins[(first_slot + column) // BLOCK, (first_slot + column) % BLOCK :]
        found, n_found = levels[column], 0
        slots[:] = EMPTY
        for row in range(values.shape[1]):
            slot = find_slot(slots, found, values[column, row])
            if slots[slot] == EMPTY:
                if n_found == len(found):
                    break
                slots[slot], found[n_found] = n_found, values[column, row]
                n_found += 1
            cells[unsigned(row * BLOCK)] = slots[slot]
        else:
            n_levels[column] = n_found


@kernel
def _renumber(bins: np.ndarray, first_slot: int, ranks: np.ndarray, n_ranks: np.ndarray) -> None:
    """Replace each cell of some columns by the entry that it points to in the column's `ranks`."""
    for column in range(len(ranks)):
        cells = bins[(first_slot + column) // BLOCK, (first_slot + column) % BLOCK :]
        for at in range(0, len(cells) if n_ranks[column] > 1 else 0, BLOCK):
            cells[unsigned(at)] = ranks[column, cells[unsigned(at)]]
