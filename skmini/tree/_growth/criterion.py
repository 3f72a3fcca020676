"""The split criteria. To add one, write a class like `Gini` and name it in `CRITERIA`.

An impurity comes from a sum of one *term* per class, a function of the class's weight. Weights and
terms are whole numbers, so their sums are exact and cannot depend on the order of the rows.
Impurities are totals over the rows, not means, and are multiplied by `Criterion.scale`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from skmini._core.jit import inline, method_call, signed, unsigned

_LARGEST_TERM = 2.0**61
_BIT_IN_CHI_SQUARE = 2 * math.log(2)


class Entropy(NamedTuple):
    """Shannon's entropy, in bits."""

    #: Whether a class's rows cost no less for being mixed with others'. True lets the search skip
    #: more thresholds, and False is always safe.
    is_superadditive: bool = True

    def raw_term(self, weight: Any) -> Any:
        """Return the term of a weight, or of each in an array."""
        return weight * np.log2(weight + (weight == 0))

    def from_terms(self, difference: float, weight: int) -> float:
        """Return the impurity, given the total weight's term less the classes' terms."""
        return difference

    def gain_of_a_bit(self, mean_impurity: float, n_classes: int) -> float:
        """Return the gain that is as unlikely to arise by chance as one bit of information.

        Pruning converts its penalties on splits, which are in bits, by this.
        """
        return 1.0


class Gini(NamedTuple):
    """The Gini impurity."""

    is_superadditive: bool = False

    def raw_term(self, weight: Any) -> Any:
        return weight * 1.0 * weight

    def from_terms(self, difference: float, weight: int) -> float:
        return difference / (weight + (weight == 0))

    def gain_of_a_bit(self, mean_impurity: float, n_classes: int) -> float:
        return _BIT_IN_CHI_SQUARE * mean_impurity / (n_classes - 1)


class Scoring(NamedTuple):
    """How splits are compared: by their gain, or by gain / (split information + `extra_bits`).

    The gain includes `inherited_rows` × the column's gain per row in the node's ancestors.
    """

    kind: Any
    is_ratio: bool = False
    extra_bits: float = 0  # which keep a split of very few rows from having the best ratio
    inherited_rows: float = 0


CRITERIA = {
    "auto": Scoring(Entropy(), is_ratio=True, extra_bits=10, inherited_rows=20),
    "entropy": Scoring(Entropy()),
    "gain_ratio": Scoring(Entropy(), is_ratio=True),
    "gini": Scoring(Gini()),
}


class Criterion(NamedTuple):
    """An impurity, and the means to sum its terms in integers."""

    kind: Any  # such as `Entropy()`
    table: np.ndarray | None  # the term of every possible weight, unless there are too many
    scale: float  # chosen so that the largest term fills an int64


def make_criterion(kind: Any, total_weight: int, tabulate: bool) -> Criterion:
    """Return the criterion for weights of up to `total_weight`."""
    if not tabulate:
        return Criterion(kind, None, 1.0)
    terms = kind.raw_term(np.arange(total_weight + 1.0))
    scale = _LARGEST_TERM / max(terms[-1], 1.0)
    return Criterion(kind, (terms * scale).astype(np.int64), scale)


@inline
def for_node(criterion: Criterion, weight: int) -> Criterion:
    """Return the criterion with the scale that suits a node, unless its table fixes the scale."""
    kind, table, scale = criterion
    if table is None:
        scale = _LARGEST_TERM / raw_term(kind, weight + 1)
    return Criterion(kind, table, scale)


@inline
def term(criterion: Criterion, weight: int) -> int:
    """Return the scaled term of a weight."""
    return _term(criterion.kind, criterion.table, criterion.scale, weight)


@inline
def _term(kind: Any, table: np.ndarray | None, scale: float, weight: int) -> int:
    # With the table as an argument, only one of the two ways is compiled into the hot loops.
    if table is None:
        return signed(raw_term(kind, weight) * scale)
    return table[unsigned(weight)]


@inline
def impurity(criterion: Criterion, weight: int, terms: int) -> float:
    """Return the impurity of rows of this total weight, whose classes' terms sum to `terms`."""
    return from_terms(criterion.kind, float(term(criterion, weight) - terms), weight)


@method_call
def raw_term(self: Any, weight: Any) -> Any:
    return self.raw_term(weight)


@method_call
def from_terms(self: Any, difference: float, weight: int) -> float:
    return self.from_terms(difference, weight)


@method_call
def gain_of_a_bit(self: Any, mean_impurity: float, n_classes: int) -> float:
    return self.gain_of_a_bit(mean_impurity, n_classes)
