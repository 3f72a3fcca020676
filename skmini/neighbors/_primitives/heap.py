"""Keeps the k smallest of a stream of numbers, with the largest of them in front.

Each stream has a row of an array from `new_smallest`. Up to _SORTED_UP_TO numbers are kept in
falling order, which vectors keep without a branch to mispredict; past that they are a max-heap.
"""

from typing import Any

import numpy as np

from skmini._core.jit import inline, subroutine
from skmini._core.jit import vector as lanes
from skmini._core.jit.vector import WIDTH
from skmini._core.memory import aligned

_SORTED_UP_TO = 384


def new_smallest(k: int, count: int = 1) -> np.ndarray:
    """Return `count` rows of k infinities, padded with -inf to whole vectors and one more."""
    smallest = aligned((count, (k + WIDTH - 1) // WIDTH * WIDTH + WIDTH))
    smallest[:] = -np.inf
    smallest[:, :k] = np.inf
    return smallest


@inline
def inserted(current: Any, following: Any, value: float) -> Any:
    """Return lanes of falling numbers after a value takes its place and the largest drops out."""
    return lanes.maximum(
        lanes.minimum(current, lanes.splat(value)), lanes.shift(current, following)
    )


@subroutine
def offer(smallest: np.ndarray, row: int, k: int, value: float) -> None:
    """Put a value in place of a row's largest, if it is smaller."""
    if k <= _SORTED_UP_TO:
        start = row * smallest.shape[1]
        current = lanes.load(smallest, start)
        for at in range(start, start + k, WIDTH):
            following = lanes.load(smallest, at + WIDTH)
            lanes.store(smallest, at, inserted(current, following, value))
            current = following
    elif value < smallest[row, 0]:
        at = 0
        while 2 * at + 1 < k:
            child = 2 * at + 1
            child += smallest[row, child + 1] > smallest[row, child]
            if smallest[row, child] <= value:
                break
            smallest[row, at] = smallest[row, child]
            at = child
        smallest[row, at] = value
