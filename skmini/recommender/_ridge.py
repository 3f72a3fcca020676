"""Solves for the weights with which a neighbourhood's likings best rebuild a user's history.

With L the neighbours' likings and x marking the user's items, the weights w minimise

    |x - Lᵀw|² + Σ penalties[v] · w[v]²

so neighbours who say the same thing share one vote. Conjugate gradients need only products with
L and Lᵀ, and converge in a few steps because the penalties dominate all but a few directions.

A query can make those products from its own neighbours' rows. But where neighbourhoods hold a good
share of the users, it is quicker for BATCH queries to go through all the likings together, one in
each SIMD lane. The products are exact either way, so the choice changes no result.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from skmini._core.jit import kernel, signed, subroutine
from skmini.recommender._buffers import aligned_zeros
from skmini.recommender._conjugate_gradients import Solver, make_solver, start_solving, take_step
from skmini.recommender._lanes import combine_rows, dot
from skmini.recommender._likings import FULL_LIKING, Likings
from skmini.recommender._matrix import Rows, row_span, transpose
from skmini.recommender._neighborhoods import Neighborhoods
from skmini.recommender._queries import BATCH, Queries, history_span
from skmini.recommender._relevance import LikingIndex, add_likings
from skmini.recommender._tally import Tally, clear_tally

_SHRINKAGE = 40.0  # a neighbour's penalty grows with the length of its history plus this


class _Lanes(NamedTuple):
    """Integer vectors, each in a column, for BATCH queries."""

    directions: np.ndarray  # by user; 0 for all but the query's neighbours
    sums: np.ndarray  # by item
    products: np.ndarray  # by user


class Ridge:
    """Gives neighbourhoods their ridge weights."""

    def __init__(
        self, likings: Likings, index: LikingIndex, user_sizes: np.ndarray, penalty: float
    ) -> None:
        self._likings, self._index = likings, index
        self._penalties = penalty * (user_sizes + _SHRINKAGE)

    def solve(
        self, queries: Queries, found: Neighborhoods, head_sums: np.ndarray, tally: Tally
    ) -> None:
        """Replace the weights in `found`."""
        n_neighbors = found.users.shape[1]
        if not self._gains_from_lanes(found):
            solver = make_solver(1, n_neighbors)
            _solve_each(self._index, self._penalties, queries, head_sums, tally, solver, found)
            return
        n_items, n_users = self._likings.by_item.shape
        lanes = _Lanes(
            aligned_zeros((n_users, BATCH), np.int32),
            aligned_zeros((n_items, BATCH), np.int32),
            aligned_zeros((n_users, BATCH), np.int64),
        )
        solver = make_solver(BATCH, n_neighbors)
        _solve_together(
            self._by_user, self._likings.by_item, self._penalties, queries, lanes, solver, found
        )

    def _gains_from_lanes(self, found: Neighborhoods) -> bool:
        """Compare the rough times of a step, in nanoseconds."""
        n_users, n_slots = self._likings.head.shape
        by_item, tail = self._likings.by_item, self._likings.tail
        per_neighbor = 6 + n_slots / 16 + tail.n_entries / n_users
        per_batch = 2 * by_item.n_entries + 15 * sum(by_item.shape)
        return -(-len(found.sizes) // BATCH) * per_batch < found.sizes.sum() * per_neighbor

    @cached_property
    def _by_user(self) -> Rows:
        return transpose(self._likings.by_item)


@kernel
def _solve_each(
    index: LikingIndex,
    penalties: np.ndarray,
    queries: Queries,
    head_sums: np.ndarray,
    tally: Tally,
    solver: Solver,
    found: Neighborhoods,
) -> None:
    """Solve for one query after another, reading only its neighbours' likings."""
    lane = signed(0)
    for query in range(len(queries.rows)):
        users, size = found.users[query], found.sizes[query]
        start, stop = history_span(queries, query)
        for entry in range(start, stop):
            tally.sums[queries.histories.columns[entry]] = 1
        for slot in range(len(index.head_items)):
            head_sums[slot] = tally.sums[index.head_items[slot]]
        _match_sums(index, users, size, head_sums, tally.sums, 1.0, solver.products)
        for entry in range(start, stop):
            tally.sums[queries.histories.columns[entry]] = 0
        start_solving(solver, lane, penalties, found, query)

        while solver.steps_left[lane]:
            n_touched = add_likings(index, users, found.weights[query], size, head_sums, tally)
            unit = found.units[query] / FULL_LIKING
            _match_sums(index, users, size, head_sums, tally.sums, unit, solver.products)
            clear_tally(tally, n_touched)
            take_step(solver, lane, found, query)


@subroutine
def _match_sums(
    index: LikingIndex,
    users: np.ndarray,
    size: int,
    head_sums: np.ndarray,
    sums: np.ndarray,
    unit: float,
    products: np.ndarray,
) -> None:
    """Write L·(unit × sums), given the sums by item and again by slot of the head."""
    starts, items, likings, _ = index.tail
    for at in range(size):
        products[at] = dot(head_sums, index.head[users[at]], len(head_sums))
    for at in range(size if starts[-1] else 0):
        user, total = users[at], 0
        for entry in range(starts[user], starts[user + 1]):
            total += signed(sums[items[entry]]) * signed(likings[entry])
        products[at] += total
    for at in range(size):
        products[at] *= unit / FULL_LIKING


@kernel
def _solve_together(
    by_user: Rows,
    by_item: Rows,
    penalties: np.ndarray,
    queries: Queries,
    lanes: _Lanes,
    solver: Solver,
    found: Neighborhoods,
) -> None:
    """Solve for BATCH queries at a time, which share each pass over all users' likings."""
    for first in range(0, len(queries.rows), BATCH):
        batch = range(first, min(first + BATCH, len(queries.rows)))
        _clear(lanes.directions)
        _clear(lanes.sums)
        for query in batch:
            start, stop = history_span(queries, query)
            for entry in range(start, stop):
                lanes.sums[queries.histories.columns[entry], query - first] = 1
        _multiply(by_user, lanes.sums, lanes.products)
        n_unsolved = 0
        for query in batch:
            _read_lane(lanes.products, query - first, found, query, 1.0, solver.products)
            start_solving(solver, query - first, penalties, found, query)
            n_unsolved += solver.steps_left[query - first] > 0

        while n_unsolved:
            for query in batch:
                for at in range(found.sizes[query]):
                    user = found.users[query, at]
                    lanes.directions[user, query - first] = found.weights[query, at]
            _multiply(by_item, lanes.directions, lanes.sums)
            _multiply(by_user, lanes.sums, lanes.products)
            for query in batch:
                lane, unit = query - first, found.units[query] / FULL_LIKING
                if solver.steps_left[lane]:
                    _read_lane(lanes.products, lane, found, query, unit, solver.products)
                    take_step(solver, lane, found, query)
                    n_unsolved -= solver.steps_left[lane] == 0


@subroutine
def _multiply(matrix: Rows, vectors: np.ndarray, products: np.ndarray) -> None:
    """Write the product of a sparse matrix and BATCH columns."""
    for row in range(len(products)):
        start, stop = row_span(matrix, row)
        columns, values = matrix.columns[start:stop], matrix.values[start:stop]
        combine_rows(vectors, 0, columns, values, stop - start, products[row], BATCH)


@subroutine
def _read_lane(
    products: np.ndarray, lane: int, found: Neighborhoods, query: int, unit: float, out: np.ndarray
) -> None:
    """Write the products of a query's neighbours, given what 1 stands for in the sums."""
    for at in range(found.sizes[query]):
        out[at] = products[found.users[query, at], lane] * (unit / FULL_LIKING)


@subroutine
def _clear(vectors: np.ndarray) -> None:
    for row in range(len(vectors)):
        for lane in range(BATCH):
            vectors[row, lane] = 0
