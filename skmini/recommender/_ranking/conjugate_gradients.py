"""Conjugate gradients for (L·Lᵀ + diag(penalties))·w = L·x, one step at a time.

The caller makes the products with L. Until a query is solved, its weights in `Neighborhoods` hold
the direction of the next step, rounded so that those products can be exact integer sums.
"""

from typing import NamedTuple

import numpy as np

from skmini._core.jit import subroutine
from skmini._core.jit.dot import dot
from skmini.recommender._similarity.overlap import Neighborhoods, round_weights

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
