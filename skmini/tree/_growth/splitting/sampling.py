"""What `max_features` needs: drawing columns, and sorting an UNSORTED one once it is drawn.

Each column's *lot* is a hash of the node's seed and the column's place in the table, and the lowest
lots are drawn first. So a draw depends neither on storage nor on which thread splits the node.
"""

from typing import Any, NamedTuple

import numpy as np

from skmini._core.jit import inline, signed, subroutine, unsigned
from skmini.tree._growth.columns.sort import Sorter, make_sorter, sort_values
from skmini.tree._growth.records import ITEM_MASK, RANK_SHIFT, Record

_N_LOTS = 2**32


class Sampler(NamedTuple):
    """The UNSORTED columns, and one thread's scratch arrays for drawing and sorting."""

    values: np.ndarray  # by slot and row, with infinity for a missing cell
    positions: np.ndarray  # each stored column's place in the table
    lots: np.ndarray  # of the candidates being drawn
    gathered: np.ndarray  # a node's values, in the order of its rows
    entries: np.ndarray
    sorter: Sorter


def make_sampler(values: np.ndarray, columns: np.ndarray) -> Sampler:
    """Allocate for nodes of up to all the rows."""
    positions, n_rows = columns["position"].astype(np.uint32), values.shape[1]
    size = max(n_rows, len(columns))
    scratch = np.empty(len(columns)), np.empty(n_rows), np.empty(size, np.int64)
    return Sampler(values, positions, *scratch, make_sorter(size))


@inline
def scramble(seed: int, salt: Any) -> Any:
    """Hash two numbers into one below 2³². Under one seed, no two salts below 2³² collide."""
    state = (seed + salt * 0x61C88647) & ITEM_MASK
    state = (state ^ state >> 16) * 0x45D9F3B & ITEM_MASK
    state = (state ^ state >> 16) * 0x45D9F3B & ITEM_MASK
    return state ^ state >> 16


@inline
def lot_of(node: Record, position: Any) -> Any:
    """Return the lot of the table's column at a position, or of each in an array."""
    return scramble(node["seed"], -1 - position)


@subroutine
def draw_more(
    sampler: Sampler, candidates: np.ndarray, node: Record, n_drawn: int, n_wanted: int
) -> int:
    """Put the candidates with the next lowest lots after the first `n_drawn`, in order.

    Returns how many are now drawn: at least one more, and usually over `n_wanted`. The rest are
    never sorted, so drawing a few of many columns takes one pass.
    """
    lots, first = sampler.lots, n_drawn
    limit = _N_LOTS // len(candidates) * min(n_drawn + n_wanted, len(candidates))
    while n_drawn == first:
        limit += limit // 2 + 1
        for at in range(unsigned(first), unsigned(len(candidates))):
            lot = lot_of(node, signed(sampler.positions[unsigned(candidates[at])]))
            if lot < limit:
                lots[n_drawn] = lot
                candidates[n_drawn], candidates[at] = candidates[at], candidates[n_drawn]
                n_drawn += 1
    sort_values(sampler.sorter, lots[first:n_drawn], candidates[first:n_drawn], sampler.entries)
    for at in range(first, n_drawn):
        candidates[at] = sampler.entries[at - first] & ITEM_MASK
    return n_drawn


@inline
def sort_column(sampler: Sampler, column: Record, members: np.ndarray) -> None:
    """Write the rows `members` to `sampler.entries`, ranked among themselves."""
    values, n_rows = sampler.values[column["slot"]], len(members)
    gathered, entries = sampler.gathered[:n_rows], sampler.entries[:n_rows]
    for at in range(n_rows):
        gathered[at] = values[members[at] & ITEM_MASK]
    sort_values(sampler.sorter, gathered, members, entries)
    while n_rows and sampler.sorter.ordered[n_rows - 1] == np.inf:
        n_rows -= 1
        entries[n_rows] = column["missing_rank"] << RANK_SHIFT | entries[n_rows] & ITEM_MASK
