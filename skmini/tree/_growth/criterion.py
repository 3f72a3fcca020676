"""Entropy and Gini impurity, summed in integers.

Both come from a sum of one *term* per class: w·log₂(w) for entropy and w² for Gini, where w is the
class's weight. Weights and terms are whole numbers, so their sums are exact and cannot depend on
the order of the rows. Impurities are totals over the rows, not means, times `Measure.scale`.
"""

from typing import NamedTuple

import numpy as np

from skmini._core.jit import inline, signed, unsigned

LARGEST_TERM = 2.0**61
# Rounding moves a term by about 2⁻⁵² of itself. Gains closer than this share of one are equal.
TIE_TOLERANCE = 2.0**-44


class Measure(NamedTuple):
    """How to turn a weight into a term."""

    table: np.ndarray | None  # the term of every possible weight, unless there are too many
    is_gini: bool
    scale: float  # chosen so that the largest term fills an int64


def tabulated(total_weight: int, is_gini: bool) -> Measure:
    """Return a measure with a table of the terms up to `total_weight`."""
    weights = np.arange(total_weight + 1, dtype=np.float64)
    terms = weights * (weights if is_gini else np.log2(np.maximum(weights, 1)))
    scale = LARGEST_TERM / max(terms[-1], 1.0)
    return Measure((terms * scale).astype(np.int64), is_gini, scale)


def untabulated(is_gini: bool) -> Measure:
    """Return a measure that computes its terms. Each node sets the scale that suits its weight."""
    return Measure(None, is_gini, 1.0)


@inline
def term(measure: Measure, weight: int) -> int:
    """Return the scaled term of a weight."""
    return _term(measure.table, measure.is_gini, measure.scale, weight)


@inline
def _term(table: np.ndarray | None, is_gini: bool, scale: float, weight: int) -> int:
    # With the table as an argument, only one of the two ways is compiled into the hot loops.
    if table is None:
        factor = float(weight) if is_gini else np.log2(weight + (weight == 0))
        return signed(weight * factor * scale)
    return table[unsigned(weight)]


@inline
def impurity(measure: Measure, weight: int, terms: int) -> float:
    """Return the impurity of rows of this total weight, whose classes' terms sum to `terms`."""
    difference = float(term(measure, weight) - terms)
    return difference / (weight + (weight == 0)) if measure.is_gini else difference
