"""Picks the best few of many scores, without sorting and without unpredictable branches.

The loops write every value and advance only past those they keep. Indices are cast to unsigned,
which spares compiled code the test for negative ones.
"""

from typing import NamedTuple

import numpy as np

from skmini._core.jit import subroutine

POSITIVE = float(np.finfo(np.float64).tiny)  # the lowest score that counts as positive


class Shortlist(NamedTuple):
    """Room for the chosen scores and their ids, and twice as much to work in."""

    scores: np.ndarray
    ids: np.ndarray
    spare: np.ndarray


def make_shortlist(n_candidates: int) -> Shortlist:
    """Return room to choose among so many candidates."""
    size = n_candidates + 1
    return Shortlist(np.empty(size), np.empty(size, np.uint32), np.empty(2 * size))


@subroutine
def select_best(
    scores: np.ndarray, ids: np.ndarray, n: int, k: int, lowest: float, best: Shortlist
) -> int:
    """Copy to `best` the `k` highest of `scores[:n]` that reach `lowest`; return how many.

    Of equal scores, the lower ids win. The chosen keep the order that they came in.
    """
    floor = max(lowest, _guess_floor(scores, n, k, best.spare)) if n > 6 * k + 64 else lowest
    while True:
        n_kept = 0
        for at in range(n):
            score = scores[at]
            best.scores[np.uint64(n_kept)], best.ids[np.uint64(n_kept)] = score, ids[at]
            n_kept += score >= floor
        if n_kept >= k or floor == lowest:
            return n_kept if n_kept <= k else _trim(best, n_kept, k)
        floor = lowest


@subroutine
def sort_best(best: Shortlist, n: int) -> None:
    """Order the first `n` by falling score, then by rising id (Shell's sort)."""
    scores, ids = best.scores, best.ids
    gap = n
    while gap > 1:
        gap = 1 if gap < 16 else gap * 4 // 9
        for unsorted in range(gap, n):
            score, name, at = scores[unsorted], ids[unsorted], unsorted
            while at >= gap and (
                scores[at - gap] < score or (scores[at - gap] == score and ids[at - gap] > name)
            ):
                scores[at], ids[at] = scores[at - gap], ids[at - gap]
                at -= gap
            scores[at], ids[at] = score, name


@subroutine
def _guess_floor(scores: np.ndarray, n: int, k: int, spare: np.ndarray) -> float:
    """Estimate from a sample a score that somewhat more than `k` reach, 49 times in 50."""
    stride = 3 + int(np.sqrt(n)) // 4
    n_sampled = n // stride
    for at in range(n_sampled):
        spare[at] = scores[np.uint64(at * stride)]
    expected = k / stride
    return _kth_highest(spare, n_sampled, int(expected + 2 * np.sqrt(expected)) + 2)


@subroutine
def _trim(best: Shortlist, n: int, k: int) -> int:
    """Cut a shortlist of `n` down to its best `k`."""
    scores, ids, spare = best
    for at in range(n):
        spare[at] = scores[at]
    last_score = _kth_highest(spare, n, k)
    n_above = n_tied = 0
    for at in range(n):
        spare[np.uint64(n_tied)] = -np.float64(ids[at])
        n_tied += scores[at] == last_score
        n_above += scores[at] > last_score
    last_id = -_kth_highest(spare, n_tied, k - n_above)
    n_kept = 0
    for at in range(n):
        score, name = scores[at], ids[at]
        scores[np.uint64(n_kept)], ids[np.uint64(n_kept)] = score, name
        n_kept += (score > last_score) | ((score == last_score) & (name <= last_id))
    return n_kept


@subroutine
def _kth_highest(values: np.ndarray, n: int, k: int) -> float:
    """Return the `k`-th highest of `values[:n]`, by quickselect in the two halves of `values`."""
    here, there = np.uint64(0), np.uint64(len(values) // 2)
    while True:
        a, b, c = values[here], values[here + np.uint64(n // 2)], values[here + np.uint64(n - 1)]
        pivot = max(min(a, b), min(max(a, b), c))
        n_above = n_below = 0
        for at in range(n):
            value = values[here + np.uint64(at)]
            values[here + np.uint64(n_above)] = values[there + np.uint64(n_below)] = value
            n_above += value > pivot
            n_below += value < pivot
        if k <= n_above:
            n = n_above
        elif k <= n - n_below:
            return pivot
        else:
            n, k, here, there = n_below, k - (n - n_below), there, here
