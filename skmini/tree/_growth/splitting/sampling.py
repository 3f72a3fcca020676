"""What `max_features` needs: drawing columns, and sorting an UNSORTED one once it is drawn.

Columns are drawn in the order of a random priority: a hash of the node's seed and the column's
place in the table. So a draw depends neither on storage nor on which thread splits the node.
"""

from typing import NamedTuple

import numpy as np

from skmini._core.jit import inline, signed, subroutine, unsigned
from skmini.tree._growth.columns.sort import Sorter, make_sorter, sort_values
from skmini.tree._growth.records import Record
from skmini.tree._model.tree import LOW_BITS, LOW_MASK

_N_PRIORITIES = 2**32


class Sampler(NamedTuple):
    """The UNSORTED columns, and one thread's scratch arrays for drawing and sorting."""

    values: np.ndarray  # by slot and row, with infinity for a missing cell
    positions: np.ndarray  # each stored column's place in the table
    priorities: np.ndarray  # of the candidates being drawn
    entries: np.ndarray
    sorter: Sorter


def make_sampler(values: np.ndarray, columns: np.ndarray) -> Sampler:
    """Allocate for nodes of up to all the rows."""
    positions, n_rows = columns["position"].astype(np.uint32), values.shape[1]
    size = max(n_rows, len(columns))
    scratch = np.empty(len(columns)), np.empty(size, np.int64)
    return Sampler(values, positions, *scratch, make_sorter(size))


@inline
def scramble(seed: int, salt: int) -> int:
    """Hash two numbers into one below 2³². Under one seed, no two salts below 2³² collide."""
    state = (seed + salt * 0x61C88647) & LOW_MASK
    state = (state ^ state >> 16) * 0x45D9F3B & LOW_MASK
    state = (state ^ state >> 16) * 0x45D9F3B & LOW_MASK
    return state ^ state >> 16


@subroutine
def draw_more(
    sampler: Sampler, candidates: np.ndarray, node: Record, n_drawn: int, n_wanted: int
) -> int:
    """Put the candidates that are next in priority after the first `n_drawn`, in order.

    Returns how many are now drawn: at least one more, and usually over `n_wanted`. The rest are
    never sorted, so drawing a few of many columns takes one pass.
    """
    priorities, first = sampler.priorities, n_drawn
    limit = _N_PRIORITIES // len(candidates) * min(n_drawn + n_wanted, len(candidates))
    while n_drawn == first:
        limit += limit // 2 + 1
        for at in range(unsigned(first), unsigned(len(candidates))):
            priority = scramble(
                node["seed"], -1 - signed(sampler.positions[unsigned(candidates[at])])
            )
            if priority < limit:
                priorities[n_drawn] = priority
                candidates[n_drawn], candidates[at] = candidates[at], candidates[n_drawn]
                n_drawn += 1
    sort_values(
        sampler.sorter, priorities[first:n_drawn], candidates[first:n_drawn], sampler.entries
    )
    for at in range(first, n_drawn):
        candidates[at] = sampler.entries[at - first] & LOW_MASK
    return n_drawn


@inline
def sort_column(sampler: Sampler, column: Record, members: np.ndarray, entries: np.ndarray) -> None:
    """Write the sorted entries of the rows `members`, ranked among themselves."""
    values, n_rows = sampler.values[column["slot"]], len(members)
    gathered = sampler.sorter.ordered[:n_rows]
    for at in range(n_rows):
        gathered[at] = values[members[at] & LOW_MASK]
    sort_values(sampler.sorter, gathered, members, entries)
    while n_rows and sampler.sorter.ordered[n_rows - 1] == np.inf:
        n_rows -= 1
        entries[n_rows] = column["missing_rank"] << LOW_BITS | entries[n_rows] & LOW_MASK
