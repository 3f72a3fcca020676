"""Solves for the weights with which a neighbourhood's likings best rebuild a user's history.

With L the neighbours' likings and x marking the user's items, the weights w minimise

    |x - Lᵀw|² + Σ penalties[v] · w[v]²

so neighbours who say the same thing share one vote. Conjugate gradients need only products with
L and Lᵀ, and converge in a few steps because the penalties dominate all but a few directions.
"""

import numpy as np

from skmini._core.jit import kernel, signed, subroutine
from skmini.recommender._likings import FULL_LIKING
from skmini.recommender._neighborhoods import Neighborhoods, round_weights
from skmini.recommender._queries import Queries, history_span
from skmini.recommender._relevance import LikingIndex, add_likings
from skmini.recommender._tally import Tally, clear_tally

N_VECTORS = 5
_TOLERANCE = 3e-5  # of the residual, relative to the first
_MAX_STEPS = 200


@kernel
def solve_ridge(
    index: LikingIndex,
    queries: Queries,
    penalties: np.ndarray,
    head_sums: np.ndarray,
    tally: Tally,
    vectors: tuple[np.ndarray, ...],
    found: Neighborhoods,
) -> None:
    """Replace the weights in `found`. Each of the N_VECTORS `vectors` is scratch space."""
    weights, residual, direction, product, penalty = vectors
    for query in range(len(queries.rows)):
        users, rounded, size = found.users[query], found.weights[query], found.sizes[query]
        _match_history(index, queries, query, users, size, head_sums, tally, residual)
        error = 0.0
        for at in range(size):
            penalty[at] = penalties[users[at]]
            weights[at], direction[at] = 0.0, residual[at] / penalty[at]
            error += residual[at] * direction[at]
        goal = error * _TOLERANCE**2

        for _ in range(_MAX_STEPS):
            if error <= goal:
                break
            # Rounding the direction lets exact integer sums do the heavy work.
            unit = round_weights(direction, size, rounded)
            n_touched = add_likings(index, users, rounded, size, head_sums, tally)
            _match_sums(index, users, size, head_sums, tally.sums, unit / FULL_LIKING, product)
            clear_tally(tally, n_touched)
            slope = curvature = 0.0
            for at in range(size):
                direction[at] = rounded[at] * unit
                product[at] += penalty[at] * direction[at]
                slope += residual[at] * direction[at]
                curvature += product[at] * direction[at]
            step, last_error, error = slope / curvature, error, 0.0
            for at in range(size):
                weights[at] += step * direction[at]
                residual[at] -= step * product[at]
                error += residual[at] * residual[at] / penalty[at]
            for at in range(size):
                direction[at] = residual[at] / penalty[at] + error / last_error * direction[at]
        found.units[query] = round_weights(weights, size, rounded)


@subroutine
def _match_history(
    index: LikingIndex,
    queries: Queries,
    query: int,
    users: np.ndarray,
    size: int,
    head_sums: np.ndarray,
    tally: Tally,
    matches: np.ndarray,
) -> None:
    """Write L·x: how much each neighbour liked the items of a query's history."""
    start, stop = history_span(queries, query)
    for entry in range(start, stop):
        tally.sums[queries.histories.columns[entry]] = 1
    for slot in range(len(index.head_items)):
        head_sums[slot] = tally.sums[index.head_items[slot]]
    _match_sums(index, users, size, head_sums, tally.sums, 1.0, matches)
    for entry in range(start, stop):
        tally.sums[queries.histories.columns[entry]] = 0


@subroutine
def _match_sums(
    index: LikingIndex,
    users: np.ndarray,
    size: int,
    head_sums: np.ndarray,
    sums: np.ndarray,
    unit: float,
    matches: np.ndarray,
) -> None:
    """Write L·(unit × sums), given the sums by item and again by slot of the head."""
    starts, items, likings = index.tail
    for at in range(size):
        user, total = users[at], 0
        for slot in range(len(head_sums)):
            total += signed(head_sums[slot]) * signed(index.head[user, slot])
        for entry in range(starts[user], starts[user + 1]):
            total += signed(sums[items[entry]]) * signed(likings[entry])
        matches[at] = total * (unit / FULL_LIKING)
