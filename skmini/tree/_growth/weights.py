"""Turns sample and class weights into whole numbers, whose sums are exact in any order."""

import math
from typing import NamedTuple

import numpy as np

_BITS = 60  # of an int64, for a sum over all rows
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
    n_rows: int, repeats: np.ndarray | None, emphasis: np.ndarray | None
) -> tuple[np.ndarray | None, Weights]:
    """Combine the sample weights (`repeats`) and each row's class weight (`emphasis`).

    Returns the rows of positive weight, or None if all are, and the weights of those rows.
    """
    factors = [factor for factor in (repeats, emphasis) if factor is not None]
    if all(factor.all() for factor in factors):
        return None, _weigh_positive(n_rows, repeats, emphasis)
    kept = np.flatnonzero(np.all(factors, axis=0))
    if not len(kept):
        raise ValueError("sample_weight and class_weight leave no row with a weight above zero.")
    repeats, emphasis = (None if factor is None else factor[kept] for factor in (repeats, emphasis))
    return kept, _weigh_positive(len(kept), repeats, emphasis)


def _weigh_positive(
    n_rows: int, repeats: np.ndarray | None, emphasis: np.ndarray | None
) -> Weights:
    if all(factor is None or (factor == 1).all() for factor in (repeats, emphasis)):
        empty = np.empty(0, np.int64)
        return Weights(empty, empty, 1.0, 1.0, n_rows, n_rows)

    repeats = np.ones(n_rows) if repeats is None else repeats
    weights, weight_unit = _as_integers(repeats)
    if emphasis is not None:
        # Class weights shift the balance between classes, but add no evidence.
        n_repeats = weights.sum() / weight_unit
        weights, _ = _as_integers(repeats * emphasis)
        weight_unit = weights.sum() / n_repeats
    sizes, size_unit = _as_integers(np.maximum(repeats, 1))
    return Weights(
        weights, sizes, float(weight_unit), size_unit, int(weights.sum()), int(sizes.sum())
    )


def fits_table(total: float, n_rows: int) -> bool:
    """Tell whether a table with one entry for each weight up to `total` is affordable."""
    return total <= max(4 * n_rows, _WHOLE_TOTAL)


def _as_integers(values: np.ndarray) -> tuple[np.ndarray, float]:
    """Return positive values times a power of two, rounded up, and that power."""
    if (values == np.rint(values)).all() and fits_table(values.sum(), len(values)):
        return values.astype(np.int64), 1.0
    exponent = min(_BITS - math.frexp(values.max() * len(values))[1], 1000)
    return np.ceil(np.ldexp(values, exponent)).astype(np.int64).clip(1), 2.0**exponent
