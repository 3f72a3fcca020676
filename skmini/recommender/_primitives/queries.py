"""The users that a call asks about, known or new, and the items that it asks about for each."""

from typing import NamedTuple

import numpy as np

from skmini._core.csr import CSR, row_span
from skmini._core.jit import inline
from skmini._core.parallel import Executor

_BATCH = 32  # queries that can share a pass over the data
_STEP_COST = 0.25  # nanoseconds
_MOST_PER_CHUNK = 256


class Queries(NamedTuple):
    """Query `q` has the history in row `rows[q]` of `histories`, or none if that is negative.

    If `are_training_users`, the histories are the model's own, and a row is no neighbour of itself.
    """

    histories: CSR
    rows: np.ndarray
    are_training_users: bool

    def part(self, start: int, stop: int) -> "Queries":
        return Queries(self.histories, self.rows[start:stop], self.are_training_users)


class Targets(NamedTuple):
    """Query `q` asks about the `items` at the places `places[starts[q]:starts[q + 1]]`."""

    starts: np.ndarray
    places: np.ndarray
    items: np.ndarray

    def part(self, start: int, stop: int) -> "Targets":
        return Targets(self.starts[start : stop + 1], self.places, self.items)


@inline
def history_span(queries: Queries, query: int) -> tuple[int, int]:
    """Return where a query's history starts and stops in `queries.histories`."""
    return row_span(queries.histories, queries.rows[query])


def stable_order(keys: np.ndarray) -> np.ndarray:
    """Argsort int32 keys. Sorting them with their positions attached is several times faster."""
    packed = keys.astype(np.int64) << 32 | np.arange(len(keys))
    packed.sort()
    return packed & 0xFFFFFFFF


def group_pairs(rows: np.ndarray, items: np.ndarray) -> tuple[np.ndarray, Targets]:
    """Return the distinct rows of some (row, item) pairs, and the items that each asks about."""
    if len(rows) == 1:
        return rows, Targets(np.arange(2), np.arange(1), items)
    order = stable_order(rows)
    ordered = rows[order]
    is_start = np.ones(len(order) + 1, bool)
    is_start[1:-1] = ordered[1:] != ordered[:-1]
    starts = is_start.nonzero()[0]
    return ordered[starts[:-1]], Targets(starts, order, items)


def chunk_size(n_queries: int, steps_per_query: int, executor: Executor) -> int:
    """Return a number of queries that takes milliseconds at worst, and keeps each thread busy."""
    cost = _STEP_COST * steps_per_query
    return executor.chunk_size(n_queries, cost, most=_MOST_PER_CHUNK, batch=_BATCH)
