"""How each tuned metric scores dense rows: one column at a time, from left to right.

A fold is a named tuple, whose type picks the compiled code. Its `step` adds one column to the
scores of a lane of rows. A step must never lower a score, nor give a lower one when `values` moves
away from `target`: then the nearest point of a box scores no more than any row inside it.
"""

from typing import Any, NamedTuple

import numpy as np

from skmini._core.jit import inline, method_call
from skmini._core.jit import vector as lanes

_ONE = float(1 << 20)  # what doubling a float64 adds to its high word
_BIAS = 1023.0


class Squares(NamedTuple):
    """The sum of squared differences."""

    def step(self, scores: Any, values: Any, target: Any, column: int) -> Any:
        gaps = values - target
        return scores + gaps * gaps


class Absolutes(NamedTuple):
    """The sum of absolute differences."""

    def step(self, scores: Any, values: Any, target: Any, column: int) -> Any:
        return scores + abs(values - target)


class Largest(NamedTuple):
    """The largest absolute difference."""

    def step(self, scores: Any, values: Any, target: Any, column: int) -> Any:
        return lanes.maximum(scores, abs(values - target))


class Mismatches(NamedTuple):
    """The number of columns that differ."""

    def step(self, scores: Any, values: Any, target: Any, column: int) -> Any:
        return scores + (values != target)


class Ratios(NamedTuple):
    """The sum of absolute differences, each over the sum of the two magnitudes; 0 / 0 is 0."""

    def step(self, scores: Any, values: Any, target: Any, column: int) -> Any:
        sizes = lanes.maximum(abs(values) + abs(target), lanes.splat(5e-324))
        return scores + abs(values - target) / sizes


class RoughPowers(NamedTuple):
    """The weighted sum of absolute differences to the power p, within `rough_power_error`."""

    p: float
    weights: np.ndarray

    def step(self, scores: Any, values: Any, target: Any, column: int) -> Any:
        if not self.weights[column]:  # a power may be infinite
            return scores
        powers = rough_power(abs(values - target), self.p)
        return scores + lanes.splat(self.weights[column]) * powers


@method_call
def step(fold: Any, scores: Any, values: Any, target: Any, column: int) -> Any:
    """Call `fold.step`, which compiled code cannot do by itself."""
    return fold.step(scores, values, target, column)


def rough_power_error(p: float) -> float:
    """Return how far log2 of `rough_power` may be off, either way, between normal numbers."""
    return 0.008 * p + 0.008


@inline
def rough_power(values: Any, p: float) -> Any:
    """Raise lanes to a power, roughly, and some fifty times sooner than `pow`.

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
