"""Bounds the k-th least of many values in one pass, so that a second can list the few below it."""

import numpy as np

from skmini._core.jit import masks, subroutine
from skmini._core.jit import vector as lanes
from skmini._core.jit.vector import WIDTH
from skmini._core.memory import aligned

_PRIME = 2**31 - 1  # steps of it visit every vector of piles once, in no useful order


def new_piles(k: int) -> np.ndarray:
    """Return the scratch space for `kth_bound`."""
    return aligned((-(-3 * k // WIDTH), WIDTH))


@subroutine
def kth_bound(values: np.ndarray, start: int, stop: int, k: int, piles: np.ndarray) -> float:
    """Return a number that at least k of the values from `start` to `stop` do not exceed.

    They are dealt into some 3k piles. The k-th least of the piles' minima is such a number, and
    seldom far above the k-th value. To find it, each minimum between the best `low` and `high` so
    far is ranked by counting.
    """
    for line in range(len(piles)):
        least = lanes.splat(np.inf)
        for at in range(start + line * WIDTH, stop - WIDTH + 1, piles.size):
            least = lanes.minimum(least, lanes.load(values, at))
        lanes.store(piles, line * WIDTH, least)

    low, high = np.nan, np.inf  # not even -inf is at most NaN
    for turn in range(len(piles)):
        line = turn * _PRIME % len(piles) if turn else 0
        least = lanes.load(piles, line * WIDTH)
        between = lanes.below(least, high) & ~lanes.at_most(least, low)
        while between:
            minimum, rank = piles[line, masks.trailing_zeros(between)], 0
            between &= between - 1
            for at in range(0, piles.size, WIDTH):
                rank += masks.popcount(lanes.at_most(lanes.load(piles, at), minimum))
            high = minimum if (rank >= k) & (minimum < high) else high
            low = minimum if (rank < k) & (not minimum <= low) else low
    return high
