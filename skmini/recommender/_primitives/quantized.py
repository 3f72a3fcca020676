"""Ranks similarities roughly, by 16-bit grades, of which SIMD compares 32 at a time.

A higher grade always means a higher similarity. So the best grades hold the best similarities, and
only where several share the last grade must the similarities themselves be compared.
"""

import numpy as np

from skmini._core.jit import inline, signed, subroutine, unsigned
from skmini._core.jit.masks import WIDE, compress_range, integers_at_least, popcount
from skmini._core.jit.vector import WIDTH

_N_GRADES = 1 << 16
_SHIFT = 52 - 11  # keeps 11 bits of the mantissa, which leaves 5 for 32 exponents
_ORIGIN = (int(np.float64(2).view(np.int64)) >> _SHIFT) - _N_GRADES


@inline
def grade(similarity: float) -> int:
    """Grade a similarity by its leading bits. Only 0 gets 0, and none gets the highest grade."""
    bits = signed(np.float64(similarity).view(np.int64))
    return min(max((bits >> _SHIFT) - _ORIGIN, signed(bits > 0)), _N_GRADES - 2)


@subroutine
def list_top_grades(grades: np.ndarray, n: int, k: int, positions: np.ndarray) -> int:
    """List where the `k` highest positive `grades[:n]` are, and any tied with the last.

    Returns their number. Both arrays need the spare elements that `padded` allows for.
    """
    for at in range(WIDE):
        grades[unsigned(n + at)] = 0
    floor, step = signed(1), _N_GRADES // 2
    n_reaching = _count_reaching(grades, n, floor)
    while n_reaching > k and step:  # bisection
        n_higher = _count_reaching(grades, n, floor + step)
        is_enough = n_higher >= k
        floor += step * is_enough
        n_reaching += (n_higher - n_reaching) * is_enough
        step >>= 1
    n_listed = 0
    for at in range(0, n, WIDE):
        mask = integers_at_least(grades, at, floor)
        for half in range(2):
            lanes = (mask >> half * WIDTH) & ((1 << WIDTH) - 1)
            compress_range(lanes, at + half * WIDTH, positions, n_listed)
            n_listed += popcount(lanes)
    return n_listed


@inline
def _count_reaching(grades: np.ndarray, n: int, floor: int) -> int:
    count = 0
    for at in range(0, n, WIDE):
        count += popcount(integers_at_least(grades, at, floor))
    return count
