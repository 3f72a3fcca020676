"""Integer sums for all users or all items, of which a query may touch few or most."""

from typing import NamedTuple

import numpy as np

from skmini._core.jit import subroutine
from skmini.recommender._selection import POSITIVE, Shortlist, make_shortlist, select_best

EVERYTHING = -1


class Tally(NamedTuple):
    """One thread's sums, which are 0 between queries, and room to pick the best of them.

    A query that will make few additions lists them in `touched`, repeats and all, so that its time
    does not grow with the number of sums. Any other reports EVERYTHING as their number.
    """

    sums: np.ndarray
    touched: np.ndarray
    scores: np.ndarray
    best: Shortlist


def make_tally(size: int) -> Tally:
    """Return `size` zeroed sums."""
    touched = np.empty(size // 2 + 1, np.uint32)
    return Tally(np.zeros(size, np.int32), touched, np.empty(size), make_shortlist(size))


@subroutine
def can_list(tally: Tally, n_additions: int) -> bool:
    """Tell whether so many additions are few enough to list."""
    return n_additions < len(tally.touched)


@subroutine
def take_best(
    tally: Tally, n_touched: int, least: int, scales: np.ndarray, k: int, all_ids: np.ndarray
) -> int:
    """Move to `tally.best` the `k` highest positive `sums * scales`, and zero the sums.

    Sums below `least` do not count, and `all_ids` counts from 0. Returns the number chosen.
    """
    sums, ids, scores, best = tally
    if n_touched == EVERYTHING:
        n_touched, ids = len(sums), all_ids
        for at in range(n_touched):
            scores[at] = (sums[at] if sums[at] >= least else 0) * scales[at]
            sums[at] = 0
    else:
        for at in range(n_touched):
            name = ids[at]
            scores[at] = (sums[name] if sums[name] >= least else 0) * scales[name]
            sums[name] = 0  # so a repeat scores nothing
    return select_best(scores, ids, n_touched, k, POSITIVE, best)


@subroutine
def clear_tally(tally: Tally, n_touched: int) -> None:
    """Zero the sums."""
    if n_touched == EVERYTHING:
        for at in range(len(tally.sums)):
            tally.sums[at] = 0
    else:
        for at in range(n_touched):
            tally.sums[tally.touched[at]] = 0
