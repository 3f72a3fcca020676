"""A sparse accumulator: sums for all users or all items, of which a query may touch few or most."""

from typing import NamedTuple

import numpy as np

from skmini._core.csr import CSR, row_span
from skmini._core.jit import inline, subroutine, unsigned
from skmini._core.jit.dot import scale
from skmini._core.jit.vector import WIDTH
from skmini.recommender._primitives.top_k import TopK, make_top_k, padded, select_best

EVERYTHING = -1

_SCAN_SPEED = 4  # so many sums are gone through in order in the time that one is looked up


class Accumulator(NamedTuple):
    """One thread's sums, which are 0 between queries, and room to pick the best of them.

    A query that makes few additions lists them in `touched`, repeats and all, so that its time
    does not grow with the number of sums. Any other reports EVERYTHING as their number.
    """

    sums: np.ndarray
    touched: np.ndarray
    amounts: np.ndarray  # what is to be added to each of `touched`
    scores: np.ndarray
    all_ids: np.ndarray  # 0, 1, 2...
    best: TopK


def make_accumulator(size: int) -> Accumulator:
    """Return `size` zeroed sums, and room to list as many additions."""
    room = padded(size)
    lists = np.empty(room, np.uint32), np.empty(room, np.int32), np.empty(room)
    return Accumulator(np.zeros(size), *lists, np.arange(size, dtype=np.uint32), make_top_k(size))


@subroutine
def add_rows(
    matrix: CSR, rows: np.ndarray, weights: np.ndarray, n: int, accumulator: Accumulator
) -> int:
    """Add `n` rows of bytes, each times an int16 weight; return the number of sums touched.

    Copying the rows end to end, in whole blocks, leaves one long loop of additions in place of
    many short ones, each with a mispredicted end.
    """
    touched, amounts = accumulator.touched, accumulator.amounts
    n_listed, is_complete = 0, True
    for at in range(n):
        start, stop = row_span(matrix, rows[at])
        if n_listed + stop - start > len(accumulator.sums):
            _add_listed(accumulator, n_listed)
            n_listed, is_complete = 0, False
        shift, entry = n_listed - start, start
        while entry < stop and entry + WIDTH <= len(matrix.data):
            scale(matrix.indices, entry, 1, touched, entry + shift)
            scale(matrix.data, entry, weights[at], amounts, entry + shift)
            entry += WIDTH
        while entry < stop:  # a block would pass the end of the matrix
            touched[entry + shift] = matrix.indices[entry]
            amounts[entry + shift] = np.int32(matrix.data[entry]) * weights[at]
            entry += 1
        n_listed += stop - start
    _add_listed(accumulator, n_listed)
    return n_listed if is_complete else EVERYTHING


@inline
def add_one(accumulator: Accumulator, n_touched: int, position: int, amount: float) -> int:
    """Add to one sum; return the new number touched."""
    accumulator.sums[position] += amount
    if not 0 <= n_touched < len(accumulator.sums):
        return EVERYTHING
    accumulator.touched[n_touched] = position
    return n_touched + 1


@subroutine
def _add_listed(accumulator: Accumulator, n: int) -> None:
    for at in range(unsigned(n)):
        accumulator.sums[accumulator.touched[at]] += accumulator.amounts[at]


@inline
def _is_few(accumulator: Accumulator, n_touched: int) -> bool:
    return 0 <= n_touched <= len(accumulator.sums) // _SCAN_SPEED


@subroutine
def take_best(
    accumulator: Accumulator,
    n_touched: int,
    scales: np.ndarray,
    boosts: np.ndarray,
    boost: float,
    k: int,
) -> int:
    """Move to `accumulator.best` the `k` highest positive `sums * (scales + boost * boosts)`.

    Zeroes the sums, and returns the number chosen.
    """
    sums, ids, _, scores, all_ids, best = accumulator
    if _is_few(accumulator, n_touched):
        for at in range(n_touched):
            name = ids[at]
            scores[at] = sums[name] * (scales[name] + boost * boosts[name])
            sums[name] = 0  # so a repeat scores nothing
    else:
        n_touched, ids = len(sums), all_ids
        for at in range(n_touched):
            scores[at] = sums[at] * (scales[at] + boost * boosts[at])
            sums[at] = 0
    return select_best(scores, ids, n_touched, k, 0.0, best)


@subroutine
def clear_accumulator(accumulator: Accumulator, n_touched: int) -> None:
    """Zero the sums."""
    if _is_few(accumulator, n_touched):
        for at in range(n_touched):
            accumulator.sums[accumulator.touched[at]] = 0
    else:
        for at in range(len(accumulator.sums)):
            accumulator.sums[at] = 0
