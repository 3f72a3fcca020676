"""Weighs a query's own items, and then its neighbours: by similarity, or by ridge regression.

With L the neighbours' preferences and x the query's weights, the ridge weights w solve

    (H·Hᵀ + diag(penalties))·w = L·x

so neighbours who say the same thing share one vote. H is the *head* of L: the columns of the most
popular items, which hold most of what neighbours have in common, and one that pools the rest.
It is dense and stays in the cache, and conjugate gradients need few steps, since the penalties
dominate all but a few directions.
"""

from typing import NamedTuple

import numpy as np

from skmini._core.jit import kernel, signed, subroutine, unsigned
from skmini._core.jit.dot import combine_rows, dot, dot_bytes
from skmini.recommender._primitives.products import FULL, Vectors, round_weights
from skmini.recommender._primitives.queries import Queries, history_span
from skmini.recommender._ranking.preferences import BLOCK, MOST_HEAD_ITEMS, Head
from skmini.recommender._similarity.overlap import Neighborhoods

RIDGE_SHRINKAGE = 40.0  # a neighbour's penalty grows with the length of its history plus this
RIDGE_TOLERANCE = 0.04  # of the weights' error, relative to their size

_TAPER = 0.75  # in a full neighbourhood, similarities are measured from this share of the lowest
_MEAN_PRIOR = 3.0  # a user's mean is taken as if they had so many more ratings, all average
_MAX_STEPS = 25


class RatingScale(NamedTuple):
    """The mean of all ratings, and 1 / their standard deviation or else 0."""

    mean: float
    inverse_spread: float


class Recency(NamedTuple):
    """The `Sequences` of some histories, and a weight for each doubled age up to the last."""

    ages: np.ndarray
    offsets: np.ndarray
    weights: np.ndarray


class Solver(NamedTuple):
    """One thread's room to solve for ridge weights."""

    vectors: np.ndarray  # six rows, by neighbour
    head_sums: np.ndarray
    head_floats: np.ndarray
    head_weights: np.ndarray


def measure_scale(ratings: np.ndarray) -> RatingScale:
    """Return the scale of at least one rating."""
    shifted = ratings - ratings[0]  # so that equal ratings have a spread of exactly 0
    mean = shifted.mean()
    variance = np.square(shifted, out=shifted).mean() - mean * mean
    return RatingScale(ratings[0] + mean, 1 / np.sqrt(variance) if variance > 0 else 0.0)


def measure_rarities(popularity: np.ndarray) -> np.ndarray:
    """Return a factor for each item: the fewer users have it, the more sharing it says."""
    return (1 + popularity / 10) ** -0.3


def make_solver(n_neighbors: int) -> Solver:
    """Return room for one query at a time."""
    by_slot = (np.empty(MOST_HEAD_ITEMS, kind) for kind in (np.int32, np.float64, np.int16))
    return Solver(np.empty((6, n_neighbors)), *by_slot)


@kernel
def weigh_histories(
    queries: Queries,
    preferences: np.ndarray,
    scale: RatingScale | None,
    rarities: np.ndarray | None,
    recency: Recency | None,
    weights: np.ndarray,
    out: Vectors,
) -> None:
    """Write each query's items and their weights. `weights` is room for one history.

    A rating's weight rises with its z-score, and is negative for a very low one. Without a
    `scale`, the weights are the preferences.
    """
    values = queries.histories.data
    for query in range(len(queries.rows)):
        start, stop = history_span(queries, query)
        out.sizes[query] = size = stop - start
        for at in range(size):
            out.indices[query, at] = queries.histories.indices[unsigned(start + at)]
            weights[at] = preferences[unsigned(start + at)] / FULL
        if scale is not None:
            total = 0.0
            for at in range(size):
                weights[at] = (values[unsigned(start + at)] - scale.mean) * scale.inverse_spread
                total += weights[at]
            for at in range(size):
                z = weights[at] - total / (size + _MEAN_PRIOR)
                weights[at] = max(min(1 + 0.3 * z, 2 + 1.25 * z), -0.25)
        if rarities is not None:
            for at in range(size):
                weights[at] *= rarities[out.indices[query, at]]
        if recency is not None:
            for at in range(size):
                age = recency.ages[start + recency.offsets[start + at]]
                weights[at] *= recency.weights[min(age, len(recency.weights) - 1)]
        out.units[query] = round_weights(weights, size, out.weights[query])


@kernel
def weigh_by_similarity(found: Neighborhoods, weights: np.ndarray) -> None:
    """Give the neighbours weights that add up to 1. `weights` is room for one neighbourhood."""
    neighbors, closeness = found
    for query in range(len(closeness)):
        size, lowest, total = neighbors.sizes[query], np.inf, 0
        for at in range(size):
            lowest = min(lowest, closeness[query, at])
        origin = _TAPER * lowest if size == closeness.shape[1] else 0.0
        for at in range(size):
            weights[at] = (closeness[query, at] - origin) * np.sqrt(closeness[query, at] - origin)
        round_weights(weights, size, neighbors.weights[query])
        for at in range(size):
            total += signed(neighbors.weights[query, at])
        neighbors.units[query] = 1 / max(total, 1)


@kernel
def weigh_by_ridge(
    found: Neighborhoods,
    scales: np.ndarray,
    penalties: np.ndarray,
    head: Head,
    tolerance: float,
    space: Solver,
) -> None:
    """Give the neighbours their ridge weights. A closeness is L·x times the user's scale."""
    vectors = space.vectors
    weights, residuals, direction = vectors[0], vectors[1], vectors[2]
    products, diagonal, tails = vectors[3], vectors[4], vectors[5]
    for query in range(len(found.closeness)):
        users, rounded = found.neighbors.indices[query], found.neighbors.weights[query]
        size, error = found.neighbors.sizes[query], np.inf
        for at in range(size):
            diagonal[at], tails[at] = penalties[users[at]], head.tails[users[at]]
            residuals[at] = found.closeness[query, at] / scales[users[at]]
            weights[at] = direction[at] = 0.0
        for _ in range(_MAX_STEPS):
            for at in range(size):
                products[at] = diagonal[at] * weights[at]
            goal = tolerance**2 * dot(products, weights, size)
            for at in range(size):
                products[at] = residuals[at] / diagonal[at]
            last_error, error = error, dot(residuals, products, size)
            if error <= goal:
                break
            for at in range(size):
                direction[at] = products[at] + error / last_error * direction[at]
            unit = round_weights(direction, size, rounded)
            _multiply_by_gram(head.columns, users, rounded, size, unit, space, products)
            for at in range(size):
                direction[at] = rounded[at] * unit
            pooled = dot(tails, direction, size)
            for at in range(size):
                products[at] += diagonal[at] * direction[at] + tails[at] * pooled
            step = dot(residuals, direction, size) / dot(products, direction, size)
            for at in range(size):
                weights[at] += step * direction[at]
                residuals[at] -= step * products[at]
        found.neighbors.units[query] = round_weights(weights, size, rounded)


@subroutine
def _multiply_by_gram(
    head: np.ndarray,
    users: np.ndarray,
    weights: np.ndarray,
    size: int,
    unit: float,
    space: Solver,
    products: np.ndarray,
) -> None:
    """Write H·Hᵀ·(`unit` × `weights`), where H is the first `size` users' rows of the head."""
    width = head.shape[1]
    for slot in range(0, width, BLOCK):
        combine_rows(head, slot, users, weights, size, space.head_sums[slot:], BLOCK)
    for slot in range(width):
        space.head_floats[slot] = space.head_sums[slot]
    unit *= round_weights(space.head_floats, width, space.head_weights) / FULL**2
    for at in range(size):
        products[at] = dot_bytes(head[users[at]], space.head_weights, width) * unit
