"""Picks the best few of many scores, a SIMD block at a time and without sorting.

An array of scores needs the spare elements that `padded` allows for.
"""

from typing import NamedTuple

import numpy as np

from skmini._core.jit import inline, signed, subroutine, unsigned
from skmini._core.jit.masks import (
    WIDE,
    compress,
    compress_range,
    first_lanes,
    integers_at_least,
    popcount,
)
from skmini._core.jit.vector import WIDTH, above, below, load

_N_KEYS = 1 << 16
_SHIFT = 52 - 11  # keeps 11 bits of the mantissa, which leaves 5 for 32 exponents
_ORIGIN = (int(np.float64(2).view(np.int64)) >> _SHIFT) - _N_KEYS


class TopK(NamedTuple):
    """Room for the chosen scores and their ids, and twice as much to work in."""

    scores: np.ndarray
    ids: np.ndarray
    spare: np.ndarray


def make_top_k(n_candidates: int) -> TopK:
    """Return room to choose among so many candidates."""
    size = padded(n_candidates)
    return TopK(np.empty(size), np.empty(size, np.uint32), np.empty(2 * size))


@subroutine
def select_best(
    scores: np.ndarray, ids: np.ndarray, n: int, k: int, lowest: float, best: TopK
) -> int:
    """Copy to `best` the `k` highest of `scores[:n]` that exceed `lowest`; return how many.

    Of equal scores, the lower ids win. The chosen keep the order that they came in.
    """
    floor = max(lowest, _guess_floor(scores, n, k, best.spare)) if n > 4 * k + 256 else lowest
    while True:
        n_kept = 0
        for at in range(0, n, WIDTH):
            block = load(scores, at)
            kept = above(block, floor) if floor == lowest else ~below(block, floor)
            kept &= first_lanes(n - at)
            compress_range(kept, at, best.ids, n_kept)
            n_kept += popcount(kept)
        if n_kept >= k or floor == lowest:
            break
        floor = lowest
    for at in range(n_kept):
        best.scores[at], best.ids[at] = scores[best.ids[at]], ids[best.ids[at]]
    return n_kept if n_kept <= k else trim(best, n_kept, k)


@subroutine
def sort_best(best: TopK, n: int) -> None:
    """Order the first `n` by falling score, then by rising id: a merge sort without branches."""
    scores, ids = best.spare, best.spare[len(best.spare) // 2 :]
    run = 1
    while run < n:
        for at in range(n):
            scores[at], ids[at] = best.scores[at], best.ids[at]
        for start in range(0, n, 2 * run):
            middle, stop = unsigned(min(start + run, n)), unsigned(min(start + 2 * run, n))
            left, right = unsigned(start), middle
            for at in range(left, stop):
                a, b = scores[left], scores[right]
                is_ahead = (a > b) | ((a == b) & (ids[left] < ids[right]))
                takes_left = unsigned((right == stop) | ((left < middle) & is_ahead))
                taken = right - takes_left * (right - left)
                best.scores[at], best.ids[at] = scores[taken], ids[taken]
                left, right = left + takes_left, right + unsigned(1) - takes_left
        run *= 2


@subroutine
def _guess_floor(scores: np.ndarray, n: int, k: int, spare: np.ndarray) -> float:
    """Estimate from a sample a score that somewhat more than `k` reach, 49 times in 50."""
    stride = 4 + int(np.sqrt(n)) // 2
    n_sampled = n // stride
    for at in range(n_sampled):
        spare[at] = scores[unsigned(at * stride)]
    expected = k / stride
    return _kth_highest(spare, n_sampled, int(expected + 2 * np.sqrt(expected)) + 2, spare)


@subroutine
def trim(best: TopK, n: int, k: int) -> int:
    """Keep the best `k` of the first `n` in `best`; return `k`."""
    scores, ids, spare = best
    last_score = _kth_highest(scores, n, k, spare)
    n_kept = 0
    for at in range(0, n, WIDTH):
        kept = ~below(load(scores, at), last_score) & first_lanes(n - at)
        compress(scores, at, kept, scores, n_kept)
        compress(ids, at, kept, ids, n_kept)
        n_kept += popcount(kept)
    if n_kept == k:
        return k

    # Too many tie for the last place. Their ids, negated, are scores to choose by.
    for at in range(n_kept):
        spare[at] = -np.float64(ids[at]) if scores[at] == last_score else 1.0
    last_id = -_kth_highest(spare, n_kept, k, spare)
    n_kept, n = 0, n_kept
    for at in range(n):
        score, name = scores[at], ids[at]
        scores[unsigned(n_kept)], ids[unsigned(n_kept)] = score, name
        n_kept += (score > last_score) | (name <= last_id)
    return n_kept


@subroutine
def _kth_highest(values: np.ndarray, n: int, k: int, spare: np.ndarray) -> float:
    """Return the `k`-th highest of `values[:n]`, by quickselect in the two halves of `spare`."""
    start, here, there = 0, 0, len(spare) // 2
    while n > WIDTH:
        a, b, c = values[start], values[start + n // 2], values[start + n - 1]
        pivot = max(min(a, b), min(max(a, b), c))
        n_above = n_below = 0
        for at in range(0, n, WIDTH):
            block, in_use = load(values, start + at), first_lanes(n - at)
            higher, lower = above(block, pivot) & in_use, below(block, pivot) & in_use
            compress(values, start + at, lower, spare, there + n_below)
            compress(values, start + at, higher, spare, here + n_above)
            n_above += popcount(higher)
            n_below += popcount(lower)
        if k <= n_above:
            n = n_above
        elif k <= n - n_below:
            return pivot
        else:
            n, k, here, there = n_below, k - (n - n_below), there, here
        values, start = spare, here

    answer = np.inf
    for at in range(start, start + n):
        n_above = popcount(above(load(values, start), values[at]) & first_lanes(n))
        answer = min(answer, values[at] if n_above < k else np.inf)
    return answer


def padded(size: int) -> int:
    """Return the length of an array that holds `size` values and a block to spare after them."""
    return size + WIDE


def with_padding(values: np.ndarray) -> np.ndarray:
    """Return a copy with a block of zeros after each row."""
    padding = np.zeros((*values.shape[:-1], padded(0)), values.dtype)
    return np.concatenate([values, padding], axis=-1)


@inline
def quantize(similarity: float) -> int:
    """Return a 16-bit key, of which SIMD compares 32 at a time. Only 0 gets 0.

    A higher key means a higher similarity, so only ties for the last key need an exact comparison.
    """
    bits = signed(np.float64(similarity).view(np.int64))
    return min(max((bits >> _SHIFT) - _ORIGIN, signed(bits > 0)), _N_KEYS - 2)


@subroutine
def list_top_keys(keys: np.ndarray, n: int, k: int, positions: np.ndarray) -> int:
    """List where the `k` highest positive `keys[:n]` are, and any tied with the last.

    Returns their number. Both arrays need the spare elements that `padded` allows for.
    """
    for at in range(WIDE):
        keys[unsigned(n + at)] = 0
    floor, step = signed(1), _N_KEYS // 2
    n_reaching = _count_reaching(keys, n, floor)
    while n_reaching > k and step:  # bisection
        n_higher = _count_reaching(keys, n, floor + step)
        is_enough = n_higher >= k
        floor += step * is_enough
        n_reaching += (n_higher - n_reaching) * is_enough
        step >>= 1
    n_listed = 0
    for at in range(0, n, WIDE):
        mask = integers_at_least(keys, at, floor)
        for half in range(2):
            lanes = (mask >> half * WIDTH) & ((1 << WIDTH) - 1)
            compress_range(lanes, at + half * WIDTH, positions, n_listed)
            n_listed += popcount(lanes)
    return n_listed


@inline
def _count_reaching(keys: np.ndarray, n: int, floor: int) -> int:
    count = 0
    for at in range(0, n, WIDE):
        count += popcount(integers_at_least(keys, at, floor))
    return count
