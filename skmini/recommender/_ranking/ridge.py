"""Solves for the weights with which a neighbourhood's preferences best rebuild a user's history.

With L the neighbours' preferences and x marking the user's items, the weights w minimise

    |x - Lᵀw|² + Σ penalties[v] · w[v]²

so neighbours who say the same thing share one vote. Conjugate gradients need only products with
L and Lᵀ, and converge in a few steps because the penalties dominate all but a few directions.
"""

from typing import NamedTuple

import numpy as np

from skmini._core.csr import CSR
from skmini._core.jit import inline, kernel, signed, subroutine
from skmini._core.jit.dot import dot, dot_bytes
from skmini._core.locks import lazy_property
from skmini._core.memory import aligned_zeros
from skmini.recommender._primitives.accumulator import clear_accumulator
from skmini.recommender._primitives.queries import BATCH, Queries, history_span
from skmini.recommender._ranking.batches import NO_BATCH, Batch, clear_columns, multiply, sum_batch
from skmini.recommender._ranking.preferences import FULL_LIKING
from skmini.recommender._ranking.scores import ItemSums, LikingIndex, add_likings
from skmini.recommender._similarity.overlap import Neighborhoods, round_weights

_SHRINKAGE = 40.0  # a neighbour's penalty grows with the length of its history plus this
_TOLERANCE = 3e-5  # of the residual, relative to the first
_MAX_STEPS = 200


class Solver(NamedTuple):
    """Each *lane* is the state of one query: a row, by neighbour, or a number."""

    weights: np.ndarray
    residuals: np.ndarray
    penalties: np.ndarray
    errors: np.ndarray  # Σ residual² / penalty
    goals: np.ndarray
    steps_left: np.ndarray  # 0 once the query is solved
    products: np.ndarray  # one row, which the caller fills before each call
    direction: np.ndarray  # one row of scratch space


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
            solver, preferences = (
                make_solver(BATCH, n_neighbors),
                (self._by_user, self._index.by_item),
            )
            _solve_batches(*preferences, penalties, queries, batch, products, solver, found)

    @lazy_property
    def _by_user(self) -> CSR:
        return self._index.by_item.transpose()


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
    """Solve for one query after another, reading only its neighbours' preferences."""
    lane, by_item = signed(0), sums.accumulator.sums
    for query in range(len(queries.rows)):
        users = found.users[query, : found.sizes[query]]
        start, stop = history_span(queries, query)
        for entry in range(start, stop):
            by_item[queries.histories.indices[entry]] = 1
        _match_sums(index, users, by_item, 1.0, halves, solver.products)
        for entry in range(start, stop):
            by_item[queries.histories.indices[entry]] = 0
        start_solving(solver, lane, penalties, found, query)

        while solver.steps_left[lane]:
            n_touched = add_likings(index, found, query, sums)
            unit = found.units[query] / FULL_LIKING
            _match_sums(index, users, by_item, unit, halves, solver.products)
            clear_accumulator(sums.accumulator, n_touched)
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
    starts, items, preferences, _ = index.tail
    for at in range(len(users) if starts[-1] else 0):
        total = 0
        for entry in range(starts[users[at]], starts[users[at] + 1]):
            total += signed(sums[items[entry]]) * signed(preferences[entry])
        products[at] += total
    for at in range(len(users)):
        products[at] *= unit / FULL_LIKING


@kernel
def _solve_batches(
    by_user: CSR,
    by_item: CSR,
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
                batch.sums[queries.histories.indices[entry], lane] = 1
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


def make_solver(n_lanes: int, n_neighbors: int) -> Solver:
    """Return room to solve for so many queries side by side."""
    shape = n_lanes, n_neighbors
    return Solver(
        np.empty(shape),
        np.empty(shape),
        np.empty(shape),
        np.empty(n_lanes),
        np.empty(n_lanes),
        np.zeros(n_lanes, np.int64),
        np.empty(n_neighbors),
        np.empty(n_neighbors),
    )


@subroutine
def start_solving(
    solver: Solver, lane: int, user_penalties: np.ndarray, found: Neighborhoods, query: int
) -> None:
    """Start from weights of 0, given L·x in `solver.products`."""
    for at in range(found.sizes[query]):
        solver.penalties[lane, at] = user_penalties[found.users[query, at]]
    for at in range(found.sizes[query]):
        solver.weights[lane, at] = solver.direction[at] = 0.0
        solver.residuals[lane, at] = solver.products[at]
    solver.errors[lane], solver.goals[lane], solver.steps_left[lane] = np.inf, 0.0, _MAX_STEPS
    _turn(solver, lane, found, query)
    solver.goals[lane] = solver.errors[lane] * _TOLERANCE**2


@subroutine
def take_step(solver: Solver, lane: int, found: Neighborhoods, query: int) -> None:
    """Move along the direction d as far as is best, given L·Lᵀ·d in `solver.products`."""
    size, unit = found.sizes[query], found.units[query]
    weights, residuals = solver.weights[lane], solver.residuals[lane]
    direction, products = solver.direction, solver.products
    for at in range(size):
        direction[at] = found.weights[query, at] * unit
        products[at] += solver.penalties[lane, at] * direction[at]
    step = dot(residuals, direction, size) / dot(products, direction, size)
    for at in range(size):
        weights[at] += step * direction[at]
        residuals[at] -= step * products[at]
    solver.steps_left[lane] -= 1
    _turn(solver, lane, found, query)


@subroutine
def _turn(solver: Solver, lane: int, found: Neighborhoods, query: int) -> None:
    """Write to `found` the direction that follows `solver.direction`, or else the solution."""
    size, scaled, direction = found.sizes[query], solver.products, solver.direction
    for at in range(size):
        scaled[at] = solver.residuals[lane, at] / solver.penalties[lane, at]
    error = dot(solver.residuals[lane], scaled, size)
    momentum, solver.errors[lane] = error / solver.errors[lane], error
    for at in range(size):
        direction[at] = scaled[at] + momentum * direction[at]
    if error <= solver.goals[lane]:
        solver.steps_left[lane] = 0
    result = direction if solver.steps_left[lane] else solver.weights[lane]
    found.units[query] = round_weights(result, size, found.weights[query])
