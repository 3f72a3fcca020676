"""The users that a call asks about, whether the model knows them or not."""

from typing import NamedTuple

import numpy as np

from skmini._core.jit import inline
from skmini._core.threads import Team
from skmini.recommender._matrix import Rows, row_span


class Queries(NamedTuple):
    """Query `q` has the history in row `rows[q]` of `histories`, or none if that is negative.

    If `are_members`, the histories are the model's own, and a row is no neighbour of itself.
    """

    histories: Rows
    rows: np.ndarray
    are_members: bool

    def part(self, start: int, stop: int) -> "Queries":
        return Queries(self.histories, self.rows[start:stop], self.are_members)


@inline
def history_span(queries: Queries, query: int) -> tuple[int, int]:
    """Return where a query's history starts and stops in `queries.histories`."""
    row = queries.rows[query]
    return row_span(queries.histories, row) if row >= 0 else (0, 0)


def stable_order(keys: np.ndarray) -> np.ndarray:
    """Argsort int32 keys. Sorting them with their positions attached is several times faster."""
    packed = keys.astype(np.int64) << 32 | np.arange(len(keys))
    packed.sort()
    return packed & 0xFFFFFFFF


def group_by_query(owners: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Group the positions of the non-negative `owners`: return (order, distinct, starts).

    The positions of `distinct[g]` are `order[starts[g]:starts[g + 1]]`.
    """
    order = stable_order(owners)[np.count_nonzero(owners < 0) :]
    ordered = owners[order]
    is_start = np.ones(len(order) + 1, bool)
    is_start[1:-1] = ordered[1:] != ordered[:-1]
    starts = is_start.nonzero()[0]
    return order, ordered[starts[:-1]], starts


def chunk_size(n_queries: int, steps_per_query: int, team: Team) -> int:
    """Return a number of queries that takes milliseconds at worst, and keeps each thread busy."""
    fair_share = _FEWEST_TO_SHARE
    if n_queries > _FEWEST_TO_SHARE:
        fair_share = max(fair_share, -(-n_queries // (4 * team.size)))
    return max(1, min(_STEPS_PER_CHUNK // steps_per_query, fair_share, _MOST_PER_CHUNK))


_STEPS_PER_CHUNK = 200_000_000
_FEWEST_TO_SHARE = 32
_MOST_PER_CHUNK = 256
