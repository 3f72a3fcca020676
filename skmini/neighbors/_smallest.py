"""Keeps the k smallest of a stream of numbers, with the largest of them in front.

Each stream has a row of an array from `new_smallest`. Up to _SORTED_UP_TO numbers are kept in
falling order, which vectors keep without a branch to mispredict; past that they are a max-heap.
"""

import numpy as np

from skmini._core.jit import inline, subroutine
from skmini.neighbors import _lanes as lanes
from skmini.neighbors._lanes import WIDTH

_SORTED_UP_TO = 384


def new_smallest(k: int, count: int = 1) -> np.ndarray:
    """Return `count` rows that each hold k infinities, padded to whole vectors and one more."""
    smallest = np.empty((count, (k + WIDTH - 1) // WIDTH * WIDTH + WIDTH))
    smallest[:, :k], smallest[:, k:] = np.inf, -np.inf
    return smallest


@inline
def reset(smallest: np.ndarray, k: int) -> None:
    """Forget the numbers in the first row."""
    for at in range(k):
        smallest[0, at] = np.inf


@subroutine
def offer(smallest: np.ndarray, row: int, k: int, value: float) -> None:
    """Put a value in place of a row's largest, if it is smaller."""
    if k <= _SORTED_UP_TO:
        start, offered = row * smallest.shape[1], lanes.splat(value)
        current = lanes.load(smallest, start)
        for at in range(start, start + k, WIDTH):
            following = lanes.load(smallest, at + WIDTH)
            moved_up = lanes.shift(current, following)
            lanes.store(smallest, at, lanes.maximum(lanes.minimum(current, offered), moved_up))
            current = following
    elif value < smallest[row, 0]:
        _sift(smallest, row, k, value)


@inline
def sort(smallest: np.ndarray, k: int) -> None:
    """Put the first row in falling order."""
    if k > _SORTED_UP_TO:
        for size in range(k - 1, 0, -1):
            last, smallest[0, size] = smallest[0, size], smallest[0, 0]
            _sift(smallest, 0, size, last)
        for at in range(k // 2):
            smallest[0, at], smallest[0, k - 1 - at] = smallest[0, k - 1 - at], smallest[0, at]


@subroutine
def _sift(heaps: np.ndarray, row: int, size: int, value: float) -> None:
    at = 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size:
            child += heaps[row, child + 1] > heaps[row, child]
        if heaps[row, child] <= value:
            break
        heaps[row, at] = heaps[row, child]
        at = child
    heaps[row, at] = value
