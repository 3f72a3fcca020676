"""Turns sample and class weights into whole numbers, whose sums are exact in any order."""

import math
from typing import NamedTuple

import numpy as np

_BITS = 60  # of an int64, for a sum over all rows
_RARE_CLASS = 10  # rows
_WHOLE_TOTAL = 2**16  # whole weights stay as they are up to this total, or 4 a row


class Weights(NamedTuple):
    """Each row's weight, for impurity, and its size, for the stopping rules.

    Both arrays are empty if every row counts once. A unit is the amount that stands for one row.
    """

    weights: np.ndarray
    sizes: np.ndarray
    weight_unit: float
    size_unit: float
    total_weight: int
    total_size: int


def weigh_rows(
    classes: np.ndarray, sample_weight: np.ndarray | None, class_weight: np.ndarray | None
) -> tuple[np.ndarray | None, Weights]:
    """Return the rows of positive weight, or None if all are, and the weights of those rows."""
    if sample_weight is None and class_weight is None:
        return None, _unweighted(len(classes))
    repeats = np.ones(len(classes)) if sample_weight is None else sample_weight
    factors = np.ones(len(classes)) if class_weight is None else class_weight[classes]
    kept = None
    if not (is_kept := (repeats > 0) & (factors > 0)).all():
        if not len(kept := np.flatnonzero(is_kept)):
            raise ValueError(
                "sample_weight and class_weight leave no row with a weight above zero."
            )
        repeats, factors = repeats[kept], factors[kept]
    if (repeats == 1).all() and (factors == 1).all():
        return kept, _unweighted(len(repeats))

    weights, unit = _as_integers(repeats)
    if class_weight is not None:
        # Class weights shift the balance between classes, but add no evidence.
        n_repeats = weights.sum() / unit
        weights, _ = _as_integers(repeats * factors)
        unit = weights.sum() / n_repeats
    sizes, size_unit = _as_integers(np.maximum(repeats, 1))
    totals = int(weights.sum()), int(sizes.sum())
    return kept, Weights(weights, sizes, float(unit), size_unit, *totals)


def scale_to_effective_size(
    weights: Weights,
    classes: np.ndarray,
    n_classes: int,
    sample_weight: np.ndarray | None,
    few_rows: int,
) -> Weights:
    """Return weights in a unit in which they add up to Kish's effective number of rows.

    Sample weights still count as repeated rows if they look like counts: whole numbers that reach
    down to 1 in every class that is not rare, or any weights of `few_rows` rows.
    """
    if not len(weights.weights):
        return weights
    repeats: np.ndarray | float = 1.0
    if sample_weight is not None:
        has_single = np.bincount(classes, sample_weight == 1, n_classes) > 0
        is_common = np.bincount(classes, minlength=n_classes) >= _RARE_CLASS
        are_whole = (sample_weight == np.rint(sample_weight)).all()
        if len(classes) <= few_rows or (are_whole and has_single[is_common].all()):
            repeats = sample_weight
    # Sorted, so that the sum does not depend on the order of the rows.
    squares = np.sort(weights.weights * (weights.weights / repeats))
    return weights._replace(weight_unit=float(squares.sum()) / weights.total_weight)


def _unweighted(n_rows: int) -> Weights:
    return Weights(np.empty(0, np.int64), np.empty(0, np.int64), 1.0, 1.0, n_rows, n_rows)


def fits_table(total: float, n_rows: int) -> bool:
    """Tell whether a table with one entry for each weight up to `total` is affordable."""
    return total <= max(4 * n_rows, _WHOLE_TOTAL)


def _as_integers(values: np.ndarray) -> tuple[np.ndarray, float]:
    """Return positive values times a power of two, rounded up, and that power."""
    if (values == np.rint(values)).all() and fits_table(values.sum(), len(values)):
        return values.astype(np.int64), 1.0
    exponent = min(_BITS - math.frexp(values.max() * len(values))[1], 1000)
    return np.ceil(np.ldexp(values, exponent)).astype(np.int64).clip(1), 2.0**exponent
