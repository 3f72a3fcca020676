"""Integer sums for all users or all items, of which a query may touch few or most."""

from typing import NamedTuple

import numpy as np

from skmini._core.jit import inline, subroutine
from skmini.recommender._primitives.top_k import TopK, make_top_k, padded, select_best

EVERYTHING = -1

_SWEEP_SPEED = 4  # so many sums are gone through in order in the time that one is looked up


class Accumulator(NamedTuple):
    """One thread's sums, which are 0 between queries, and room to pick the best of them.

    A query that makes few additions lists them in `touched`, repeats and all, so that its time
    does not grow with the number of sums. Any other reports EVERYTHING as their number.
    """

    sums: np.ndarray
    touched: np.ndarray
    amounts: np.ndarray  # what is to be added to each of `touched`
    scores: np.ndarray
    best: TopK


def make_accumulator(size: int) -> Accumulator:
    """Return `size` zeroed sums, and room to list as many additions."""
    room = padded(size)
    lists = np.empty(room, np.uint32), np.empty(room, np.int32), np.empty(room)
    return Accumulator(np.zeros(size, np.int32), *lists, make_top_k(size))


@inline
def is_few(accumulator: Accumulator, n_touched: int) -> bool:
    """Tell whether looking so many sums up is quicker than going through all."""
    return 0 <= n_touched <= len(accumulator.sums) // _SWEEP_SPEED


@subroutine
def take_best(
    accumulator: Accumulator,
    n_touched: int,
    least: int,
    scales: np.ndarray,
    k: int,
    all_ids: np.ndarray,
) -> int:
    """Move to `accumulator.best` the `k` highest positive `sums * scales`, and zero the sums.

    Sums below `least` do not count, and `all_ids` counts from 0. Returns the number chosen.
    """
    sums, ids, _, scores, best = accumulator
    if not is_few(accumulator, n_touched):
        n_touched, ids = len(sums), all_ids
        for at in range(n_touched):
            scores[at] = (sums[at] if sums[at] >= least else 0) * scales[at]
            sums[at] = 0
    else:
        for at in range(n_touched):
            name = ids[at]
            scores[at] = (sums[name] if sums[name] >= least else 0) * scales[name]
            sums[name] = 0  # so a repeat scores nothing
    return select_best(scores, ids, n_touched, k, 0.0, best)


@subroutine
def clear_accumulator(accumulator: Accumulator, n_touched: int) -> None:
    """Zero the sums."""
    if not is_few(accumulator, n_touched):
        for at in range(len(accumulator.sums)):
            accumulator.sums[at] = 0
    else:
        for at in range(n_touched):
            accumulator.sums[accumulator.touched[at]] = 0
