"""How much a neighbour's vote counts, given its distance and its class."""

from collections.abc import Callable
from statistics import NormalDist
from typing import Any

import numpy as np

from skmini._core.csr import counts_to_indptr, ranges, row_indices
from skmini._core.validation.targets import read_class_weight
from skmini.neighbors._primitives.neighborhoods import NEARLY, Neighborhoods, too_few_listed

# Each takes distances as shares of the (k + 1)-th, and k.
_KERNELS: dict[str, Callable[[np.ndarray, int], np.ndarray]] = {
    "triangular": lambda shares, k: 1 - shares,
    "epanechnikov": lambda shares, k: 1 - shares**2,
    "gaussian": lambda shares, k: np.exp(
        -((shares * NormalDist().inv_cdf(0.5 / (k + 1))) ** 2) / 2
    ),
}
_NAMES = ("uniform", "distance", *_KERNELS)
_EDGE = 1e-6  # keeps a vote for neighbours that tie with the (k + 1)-th


def class_multipliers(class_weight: Any, classes: np.ndarray, totals: np.ndarray) -> Any:
    """Return what multiplies each class's votes, given the classes' total weights."""
    if class_weight is None:
        return np.ones(len(classes))
    return read_class_weight(class_weight, classes, np.arange(len(totals)), totals)


def check_weighting(weights: Any) -> None:
    """Require a known name, a function or None."""
    if not (
        weights is None or callable(weights) or (isinstance(weights, str) and weights in _NAMES)
    ):
        names = ", ".join(map(repr, _NAMES))
        raise ValueError(f"weights must be a function or one of {names}; got {weights!r}.")


def weight_needed(weights: Any, k: int) -> int:
    """Return how much weight a query's neighbours must hold, where the training rows have it."""
    return k + (isinstance(weights, str) and weights in _KERNELS)


def distance_weights(near: Neighborhoods, weights: Any, k: int) -> np.ndarray:
    """Return what each entry's vote is multiplied by."""
    if weights is None or weights == "uniform":
        return np.ones(len(near.distances))
    counts = near.indptr[1:] - near.indptr[:-1]
    if not counts.all():
        raise too_few_listed(k)
    if callable(weights):
        return _function_weights(near, weights, k)
    if near.distances.min() < 0:
        raise ValueError(f"weights={weights!r} needs distances of 0 or more, unlike this metric's.")
    with np.errstate(all="ignore"):
        if weights == "distance":
            return _inverse(near.distances, near.distances[near.indptr[:-1]], counts)
        width = near.k_distances(k + 1)
        width = np.fmin(width, near.distances[near.indptr[1:] - 1]).repeat(counts)
        # 0 / 0 and inf / inf are ties with the (k + 1)-th.
        shares = np.maximum(np.fmin(near.distances / width, 1 - _EDGE), _EDGE)
    return _KERNELS[weights](shares, k)


def _inverse(distances: np.ndarray, nearest: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return 1 / distance, times a power of two that keeps it in range.

    If the nearest are at 0, only they vote. If they are infinitely far, all vote alike.
    """
    units = np.where(
        nearest == np.inf, nearest, np.ldexp(nearest > 0, np.frexp(nearest)[1] - 1, dtype=float)
    )
    return np.fmin(units.repeat(counts) / distances, 1)  # 0 / 0 and inf / inf become 1


def _function_weights(
    near: Neighborhoods, function: Callable[[np.ndarray], Any], k: int
) -> np.ndarray:
    """Return each entry's weight from a function of a queries x k array of distances.

    A tie gets the mean of its columns' weights. A fraction of a vote takes a whole column, so with
    fractional sample weights there are more than k, and short rows repeat their last distance.
    """
    queries, is_first = row_indices(near.indptr), near.tie_starts()
    ties, queries, distances = is_first.cumsum() - 1, queries[is_first], near.distances[is_first]
    indptr = queries.searchsorted(np.arange(len(near.indptr)))
    held = np.minimum(np.bincount(ties, near.weights), k)
    before = held.cumsum() - held
    left = k - (before - before[indptr[:-1]][queries])
    used = np.minimum(held, left - k * (1 - NEARLY))
    spans = np.ceil(np.clip(used * NEARLY, 0, k)).astype(np.intp)  # each tie's number of columns

    starts = counts_to_indptr(spans)[indptr]
    lengths = np.diff(starts)
    tie_of_column = np.arange(len(spans)).repeat(spans)
    columns = np.minimum(np.arange(lengths.max()), lengths[:, None] - 1)
    shown = distances[tie_of_column[starts[:-1, None] + columns]]
    values = _checked(function(shown), shown.shape).ravel()
    values = values[ranges(np.arange(len(lengths)) * shown.shape[1], lengths)]
    return (np.bincount(tie_of_column, values, len(spans)) / np.maximum(spans, 1))[ties]


def _checked(result: Any, shape: tuple[int, ...]) -> np.ndarray:
    values = np.asarray(result, np.float64)
    if values.shape != shape:
        raise ValueError(f"The weights function got shape {shape}, but returned {values.shape}.")
    if not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError(
            "The weights function returned a negative, infinite or NaN weight. If it divides by "
            "the distance, allow for distances of 0."
        )
    largest = values.max(axis=1, keepdims=True)
    if not largest.all():
        raise ValueError(
            "All neighbors of some sample got zero weights from the weights function. Make it "
            "return a small positive weight instead."
        )
    return np.ldexp(values, -np.frexp(largest)[1])  # so that no sum overflows
