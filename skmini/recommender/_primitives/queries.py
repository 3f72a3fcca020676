"""The users that a call asks about, known or new, and the lists that they get."""

from typing import NamedTuple

import numpy as np

from skmini._core.csr import CSR, row_span
from skmini._core.jit import inline
from skmini._core.parallel import Executor

BATCH = 32  # so many queries can share a pass over the data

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
    return executor.chunk_size(n_queries, cost, most=_MOST_PER_CHUNK, batch=BATCH)


class Candidates(NamedTuple):
    """The items that may be listed."""

    scales: np.ndarray  # each item's popularity discount, or 0 if it may not be listed
    popular: np.ndarray  # those that may, the most chosen first
    exclude_seen: bool


class TopLists(NamedTuple):
    """Query `q` gets `items[q, :sizes[q]]`, best first."""

    sizes: np.ndarray
    items: np.ndarray
    scores: np.ndarray
    is_fallback: np.ndarray

    def part(self, start: int, stop: int) -> "TopLists":
        return TopLists(*[array[start:stop] for array in self])

    def filled(self) -> np.ndarray:
        """Return a queries × ranks mask of the places that hold an item."""
        return np.arange(self.items.shape[1]) < self.sizes[:, None]

    def flat(self) -> list[np.ndarray]:
        """Return the items, ranks from 1, scores and fallback flags of all lists, end to end."""
        n_lists, n = self.items.shape
        ranks = np.arange(1, n + 1)[None].repeat(n_lists, axis=0)
        places = ... if self.sizes.sum() == ranks.size else self.filled()
        return [grid[places].ravel() for grid in (self.items, ranks, self.scores, self.is_fallback)]


def make_top_lists(n_queries: int, n: int) -> TopLists:
    """Return room for so many lists of `n` items."""
    shape = n_queries, n
    sizes, items = np.zeros(n_queries, np.int64), np.zeros(shape, np.int32)
    return TopLists(sizes, items, np.zeros(shape), np.zeros(shape, np.bool_))
