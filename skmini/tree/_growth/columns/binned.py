"""Stores columns as COUNTED.

Their ranks are bytes, in *tiles* of a few columns, row by row. The rows of a deep node lie far
apart, and this way one fetch from memory serves a whole tile. So a column starts at
`tiles[slot // TILE, slot % TILE]`, and has a rank every `TILE` bytes.
"""

import numpy as np

from skmini._core.jit import inline, kernel, unsigned
from skmini.tree._growth.columns.presorted import copy_columns
from skmini.tree._growth.columns.sort import Sorter, make_sorter, sort_values
from skmini.tree._growth.records import ITEM_MASK, NO_RANK

TILE = 8
MAX_RANKS = 256  # what a byte holds
_HASH_BITS = 12
_HASH_FACTOR = 0x2545F491


def make_tiles(n_slots: int, n_rows: int) -> np.ndarray:
    """Allocate the ranks of `n_slots` columns."""
    return np.empty((-(-n_slots // TILE), n_rows * TILE), np.uint8)


def tile_codes(codes: np.ndarray, tiles: np.ndarray, slots: np.ndarray) -> None:
    """Store each row of `codes`, a column of categories, whose -1 wraps round to rank 0."""
    tiles.reshape(len(tiles), -1, TILE)[slots // TILE, :, slots % TILE] = codes.astype(np.uint8) + 1


def tile_numbers(
    numbers: np.ndarray, positions: np.ndarray, max_ranks: int, tiles: np.ndarray, first_slot: int
) -> np.ndarray:
    """Store columns of numbers, and return their `n_ranks` and their `missing_rank`.

    A column with more than `max_ranks` values is given up, and has 0 ranks.
    """
    values = np.empty((len(positions), len(numbers)))
    copy_columns(numbers, positions, values)
    table, levels = np.empty(2**_HASH_BITS, np.int16), np.empty(max_ranks)
    results = np.zeros((2, len(positions)), np.int64)
    sorter, (entries, ranks) = make_sorter(max_ranks), np.empty((2, max_ranks), np.int64)
    _rank_few_values(values, tiles, first_slot, table, levels, sorter, entries, ranks, *results)
    return results


@kernel
def _rank_few_values(
    values: np.ndarray,
    tiles: np.ndarray,
    first_slot: int,
    table: np.ndarray,
    levels: np.ndarray,
    sorter: Sorter,
    entries: np.ndarray,
    ranks: np.ndarray,
    n_ranks: np.ndarray,
    missing_ranks: np.ndarray,
) -> None:
    """Number each column's values as they appear, then sort those few and renumber the cells.

    `table`, `levels`, `sorter`, `entries` and `ranks` are scratch space. A column with more values
    than `levels` holds is skipped; the others get their `n_ranks` and `missing_ranks`.
    """
    for column in range(len(values)):
        slot = first_slot + column
        cells = tiles[slot // TILE, slot % TILE :]
        n_levels = _number_values(values[column], cells, table, levels)
        if n_levels > len(levels):
            continue
        for number in range(n_levels):
            entries[number] = number
        sort_values(sorter, levels[:n_levels], entries, entries)
        is_in_order = True
        for rank in range(n_levels):
            ranks[entries[rank] & ITEM_MASK] = rank
            is_in_order &= entries[rank] & ITEM_MASK == rank
        for row in range(0 if is_in_order else values.shape[1]):
            cells[row * TILE] = ranks[cells[row * TILE]]
        n_ranks[column] = n_levels
        missing_ranks[column] = n_levels - 1 if sorter.ordered[n_levels - 1] == np.inf else NO_RANK


@inline
def _number_values(
    values: np.ndarray, cells: np.ndarray, table: np.ndarray, levels: np.ndarray
) -> int:
    """Write each value's position in `levels`, which the hash table finds; return how many differ.

    Gives up, with one more than `levels` holds, when that is full.
    """
    for at in range(len(table)):
        table[at] = -1
    n_levels = 0
    for row in range(len(values)):
        value = values[row]
        bits = np.float64(value).view(np.int64)
        hashed = ((bits ^ bits >> 32) & ITEM_MASK) * _HASH_FACTOR & ITEM_MASK
        at = hashed >> (32 - _HASH_BITS)
        while table[at] >= 0 and levels[unsigned(table[at])] != value:
            at = (at + 1) & (2**_HASH_BITS - 1)
        if table[at] < 0:
            if n_levels == len(levels):
                return n_levels + 1
            table[at], levels[n_levels] = n_levels, value
            n_levels += 1
        cells[unsigned(row * TILE)] = table[at]
    return n_levels
