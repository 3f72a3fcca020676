"""Solves for the weights with which a neighbourhood's likings best rebuild a user's history.

With L the neighbours' likings and x marking the user's items, the weights w minimise

    |x - Lᵀw|² + Σ penalties[v] · w[v]²

so neighbours who say the same thing share one vote. Conjugate gradients need only products with
L and Lᵀ, and converge in a few steps because the penalties dominate all but a few directions.
"""

import numpy as np

from skmini._core.jit import inline, kernel, signed, subroutine
from skmini._core.jit.dot import dot_bytes
from skmini._core.locks import lazy_property
from skmini._core.memory import aligned_zeros
from skmini.recommender._data.interactions import Rows, transpose
from skmini.recommender._primitives.accumulator import clear_tally
from skmini.recommender._primitives.queries import BATCH, Queries, history_span
from skmini.recommender._ranking.batches import NO_BATCH, Batch, clear_columns, multiply, sum_batch
from skmini.recommender._ranking.conjugate_gradients import (
    Solver,
    make_solver,
    start_solving,
    take_step,
)
from skmini.recommender._ranking.preferences import FULL_LIKING
from skmini.recommender._ranking.scores import ItemSums, LikingIndex, add_likings
from skmini.recommender._similarity.overlap import Neighborhoods

_SHRINKAGE = 40.0  # a neighbour's penalty grows with the length of its history plus this


class Ridge:
    """Gives neighbourhoods their ridge weights."""

    def __init__(self, index: LikingIndex, user_sizes: np.ndarray, penalty: float) -> None:
        self._index = index
        self._penalties = penalty * (user_sizes + _SHRINKAGE)

    def solve(self, queries: Queries, found: Neighborhoods, sums: ItemSums, batch: Batch) -> None:
        """Replace the weights in `found`."""
        n_neighbors, penalties = found.users.shape[1], self._penalties
        if batch is NO_BATCH:
            halves = aligned_zeros((2, len(sums.head)), np.int16)
            solver = make_solver(1, n_neighbors)
            _solve_each(self._index, penalties, queries, sums, halves, solver, found)
        else:
            products = aligned_zeros(batch.weights.shape, np.int64)
            solver, likings = make_solver(BATCH, n_neighbors), (self._by_user, self._index.by_item)
            _solve_batches(*likings, penalties, queries, batch, products, solver, found)

    @lazy_property
    def _by_user(self) -> Rows:
        return transpose(self._index.by_item)


@kernel
def _solve_each(
    index: LikingIndex,
    penalties: np.ndarray,
    queries: Queries,
    sums: ItemSums,
    halves: np.ndarray,
    solver: Solver,
    found: Neighborhoods,
) -> None:
    """Solve for one query after another, reading only its neighbours' likings."""
    lane, by_item = signed(0), sums.tally.sums
    for query in range(len(queries.rows)):
        users = found.users[query, : found.sizes[query]]
        start, stop = history_span(queries, query)
        for entry in range(start, stop):
            by_item[queries.histories.columns[entry]] = 1
        _match_sums(index, users, by_item, 1.0, halves, solver.products)
        for entry in range(start, stop):
            by_item[queries.histories.columns[entry]] = 0
        start_solving(solver, lane, penalties, found, query)

        while solver.steps_left[lane]:
            n_touched = add_likings(index, found, query, sums)
            unit = found.units[query] / FULL_LIKING
            _match_sums(index, users, by_item, unit, halves, solver.products)
            clear_tally(sums.tally, n_touched)
            take_step(solver, lane, found, query)


@subroutine
def _match_sums(
    index: LikingIndex,
    users: np.ndarray,
    sums: np.ndarray,
    unit: float,
    halves: np.ndarray,
    products: np.ndarray,
) -> None:
    """Write L·(unit × sums), given the sums by item.

    Those of the head are cut into signed `halves` of 16 bits, which SIMD multiplies far faster.
    """
    low, high = halves[0], halves[1]
    for slot in range(len(index.head_items)):
        total = signed(sums[index.head_items[slot]])
        high[slot] = (total + (1 << 15)) >> 16
        low[slot] = total - (signed(high[slot]) << 16)
    for at in range(len(users)):
        products[at] = dot_bytes(index.head[users[at]], low, high, len(low))
    starts, items, likings, _ = index.tail
    for at in range(len(users) if starts[-1] else 0):
        total = 0
        for entry in range(starts[users[at]], starts[users[at] + 1]):
            total += signed(sums[items[entry]]) * signed(likings[entry])
        products[at] += total
    for at in range(len(users)):
        products[at] *= unit / FULL_LIKING


@kernel
def _solve_batches(
    by_user: Rows,
    by_item: Rows,
    penalties: np.ndarray,
    queries: Queries,
    batch: Batch,
    products: np.ndarray,
    solver: Solver,
    found: Neighborhoods,
) -> None:
    """Solve for BATCH queries at a time. `products` has a row for each user."""
    for first in range(0, len(queries.rows), BATCH):
        lanes = range(min(BATCH, len(queries.rows) - first))
        clear_columns(batch.sums)
        for lane in lanes:
            start, stop = history_span(queries, first + lane)
            for entry in range(start, stop):
                batch.sums[queries.histories.columns[entry], lane] = 1
        multiply(by_user, batch.sums, products)
        n_unsolved = 0
        for lane in lanes:
            _read_lane(products, lane, found, first + lane, 1.0, solver.products)
            start_solving(solver, lane, penalties, found, first + lane)
            n_unsolved += solver.steps_left[lane] > 0

        while n_unsolved:
            sum_batch(by_item, found, first, batch)
            multiply(by_user, batch.sums, products)
            for lane in lanes:
                if solver.steps_left[lane]:
                    unit = found.units[first + lane] / FULL_LIKING
                    _read_lane(products, lane, found, first + lane, unit, solver.products)
                    take_step(solver, lane, found, first + lane)
                    n_unsolved -= solver.steps_left[lane] == 0


@inline
def _read_lane(
    products: np.ndarray, lane: int, found: Neighborhoods, query: int, unit: float, out: np.ndarray
) -> None:
    """Write the products of a query's neighbours, given what 1 stands for in the sums."""
    for at in range(found.sizes[query]):
        out[at] = products[found.users[query, at], lane] * (unit / FULL_LIKING)
