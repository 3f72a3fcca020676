"""Accumulators, which compute a metric's *reduced distance*, such as a sum before its root.

An accumulator is a named tuple, whose type picks the compiled code. Its `step` returns the totals
of a vector of rows after one more column; `target` is the query's value in that column.

Under the kd-tree, a step must never lower a total, nor give a lower one when `values` moves away
from `target`: then the nearest point of a box is no further than any row inside it.
"""

from typing import Any, NamedTuple

import numpy as np

from skmini._core.jit import inline, method_call
from skmini._core.jit import vector as lanes

_ONE = float(1 << 20)  # what doubling a float64 adds to its high word
_BIAS = 1023.0


class Squares(NamedTuple):
    """The sum of squared differences."""

    def step(self, totals: Any, values: Any, target: Any, column: int) -> Any:
        gaps = values - target
        return totals + gaps * gaps


class Absolutes(NamedTuple):
    """The sum of absolute differences."""

    def step(self, totals: Any, values: Any, target: Any, column: int) -> Any:
        return totals + abs(values - target)


class Largest(NamedTuple):
    """The largest absolute difference."""

    def step(self, totals: Any, values: Any, target: Any, column: int) -> Any:
        return lanes.maximum(totals, abs(values - target))


class Mismatches(NamedTuple):
    """The number of columns that differ."""

    def step(self, totals: Any, values: Any, target: Any, column: int) -> Any:
        return totals + (values != target)


class RelativeGaps(NamedTuple):
    """The sum of absolute differences, each over the sum of the two magnitudes; 0 / 0 is 0."""

    def step(self, totals: Any, values: Any, target: Any, column: int) -> Any:
        sizes = lanes.maximum(abs(values) + abs(target), lanes.splat(5e-324))
        return totals + abs(values - target) / sizes


class RoughPowers(NamedTuple):
    """The weighted sum of absolute differences to the power p, within `rough_power_error`."""

    p: float
    weights: np.ndarray

    def step(self, totals: Any, values: Any, target: Any, column: int) -> Any:
        if not self.weights[column]:  # a power may be infinite
            return totals
        powers = rough_power(abs(values - target), self.p)
        return totals + lanes.splat(self.weights[column]) * powers


class Magnitudes(NamedTuple):
    """The sum of both rows' magnitudes."""

    def step(self, totals: Any, values: Any, target: Any, column: int) -> Any:
        return totals + (abs(values) + abs(target))


class Union(NamedTuple):
    """The number of ones in either row."""

    def step(self, totals: Any, values: Any, target: Any, column: int) -> Any:
        return totals + lanes.maximum(values, target)


class Present(NamedTuple):
    """The weight of the columns present in both rows. As below, `maximum` turns NaN into 0."""

    weights: np.ndarray

    def step(self, totals: Any, values: Any, target: Any, column: int) -> Any:
        zero, weight = lanes.splat(0.0), lanes.splat(self.weights[column])
        return totals + lanes.maximum(values * (target * zero) + weight, zero)


class PresentSquares(NamedTuple):
    """The sum of squared differences, over the columns present in both rows."""

    def step(self, totals: Any, values: Any, target: Any, column: int) -> Any:
        gaps = values - target
        return totals + lanes.maximum(gaps * gaps, lanes.splat(0.0))


class PresentShares(NamedTuple):
    """The weighted sum of absolute differences, each over its column's span and at most its cap."""

    spans: np.ndarray
    caps: np.ndarray
    weights: np.ndarray

    def step(self, totals: Any, values: Any, target: Any, column: int) -> Any:
        shares = abs(values - target) / lanes.splat(self.spans[column])
        shares = lanes.maximum(shares, lanes.splat(0.0))
        shares = lanes.minimum(shares, lanes.splat(self.caps[column]))
        return totals + shares * lanes.splat(self.weights[column])


@method_call
def step(accumulator: Any, totals: Any, values: Any, target: Any, column: int) -> Any:
    """Return `accumulator.step(...)`, which compiled code cannot call by itself."""
    return accumulator.step(totals, values, target, column)


def rough_power_error(p: float) -> float:
    """Return how far log2 of `rough_power` may be off, either way, between normal numbers."""
    return 0.008 * p + 0.008


@inline
def rough_power(values: Any, p: float) -> Any:
    """Return lanes to a power, roughly, and some fifty times sooner than `pow`.

    A float's bits, read as an integer, are its log2 with log2(1 + f) replaced by f between powers
    of two. Adding 0.346 f (1 - f) leaves an error below 0.0078, which p multiplies. The way back
    subtracts 0.343 f (1 - f), and is off by less than 0.005.
    """
    logs = lanes.high_word(values) * lanes.splat(1 / _ONE) - lanes.splat(_BIAS)
    logs = (logs + lanes.splat(0.346) * _arch(logs)) * lanes.splat(p)
    logs = lanes.minimum(lanes.maximum(logs, lanes.splat(-_BIAS)), lanes.splat(_BIAS + 1))
    logs = logs - lanes.splat(0.343) * _arch(logs)
    return lanes.from_high_word((logs + lanes.splat(_BIAS)) * lanes.splat(_ONE))


@inline
def _arch(logs: Any) -> Any:
    fractions = logs - lanes.floor(logs)
    return fractions - fractions * fractions
