"""Finds an item's most similar raters, and adds up their weighted residuals."""

from typing import NamedTuple

import numpy as np

from skmini._core.jit import kernel, subroutine
from skmini.recommender._dense_items import DenseSums
from skmini.recommender._matrix import Rows
from skmini.recommender._queries import Queries, history_span
from skmini.recommender._selection import Shortlist, select_best
from skmini.recommender._similarity import (
    COSINE,
    Measure,
    Overlaps,
    add_item,
    clear_user,
    similarity,
)


class RaterIndex(NamedTuple):
    """Each item's raters and their residuals."""

    raters: Rows
    dense_slots: np.ndarray  # not negative for an item that `DenseSums` already include
    has_dense_items: bool
    measure: Measure
    n_neighbors: int
    positions: np.ndarray  # counts from 0, as far as any item has raters


class Workspace(NamedTuple):
    """One thread's scratch space."""

    sums: DenseSums  # without dense items, one row that is 0 between queries
    moments: np.ndarray
    similarities: np.ndarray  # to every user
    scores: np.ndarray  # the similarities of one item's raters
    best: Shortlist  # its ids are positions among those raters


class Votes(NamedTuple):
    """For each target item: its neighbours' number, total similarity and weighted residuals."""

    counts: np.ndarray
    weights: np.ndarray
    totals: np.ndarray


@kernel
def vote(
    index: RaterIndex,
    queries: Queries,
    target_starts: np.ndarray,
    targets: np.ndarray,
    needs_everyone: bool,
    work: Workspace,
    votes: Votes,
) -> None:
    """Fill `votes` for the items `targets[target_starts[q]:target_starts[q + 1]]` of each query.

    The last target's neighbours are left in `work.best`; and if `needs_everyone`, the last query's
    similarities in `work.similarities`.
    """
    starts, raters, residuals = index.raters
    measure, scores, best = index.measure, work.scores, work.best
    for query in range(len(queries.rows)):
        row = query if index.has_dense_items else 0
        sums = Overlaps(work.sums.counts[row], work.sums.products[row], work.moments)
        start, stop = history_span(queries, query)
        n_met, inverse_norm = _add_history(index, queries.histories, start, stop, sums)
        if queries.are_members and start < stop:
            sums.counts[queries.rows[query]] = 0

        # Measuring everyone at once, with SIMD, pays if the targets have enough raters.
        n_asked = 0
        for target in range(target_starts[query], target_starts[query + 1]):
            n_asked += np.int64(starts[targets[target] + 1] - starts[targets[target]])
        knows_everyone = needs_everyone or 2 * n_asked > len(measure.sizes)
        size = np.float64(stop - start)
        if knows_everyone:
            _measure_everyone(measure, sums, size, inverse_norm, work.similarities)

        for target in range(target_starts[query], target_starts[query + 1]):
            first = np.uint64(starts[targets[target]])
            n_raters = np.int64(starts[targets[target] + 1] - first)
            if knows_everyone:
                for at in range(n_raters):
                    scores[at] = work.similarities[raters[first + np.uint64(at)]]
            else:
                _measure_some(measure, sums, size, inverse_norm, raters, first, n_raters, work)
            n = select_best(scores, index.positions, n_raters, index.n_neighbors, 0.0, best)
            weight = total = 0.0
            for at in range(n):
                weight += best.scores[at]
                total += best.scores[at] * residuals[first + best.ids[at]]
            votes.counts[target], votes.weights[target], votes.totals[target] = n, weight, total
        if not index.has_dense_items:
            _clear(index, queries.histories, start, stop, n_met, sums)


@subroutine
def _add_history(
    index: RaterIndex, histories: Rows, start: int, stop: int, sums: Overlaps
) -> tuple[int, float]:
    """Add a history's sparse items to `sums`; return the raters met and its inverse norm."""
    n_met, squares = 0, 0.0
    for entry in range(start, stop):
        item, residual = histories.columns[entry], histories.values[entry]
        squares += residual * residual
        if index.dense_slots[item] < 0:
            n_met += np.int64(index.raters.starts[item + 1] - index.raters.starts[item])
            add_item(
                index.measure.kind, index.raters, item, residual, histories.values[start], sums
            )
    return n_met, 1 / np.sqrt(squares) if squares > 0 else 0.0


@subroutine
def _measure_everyone(
    measure: Measure, sums: Overlaps, size: float, inverse_norm: float, out: np.ndarray
) -> None:
    if measure.kind == COSINE:  # a loop of its own, which has no branch and so is vectorised
        for user in range(len(out)):
            out[user] = similarity(
                np.int64(COSINE), measure, sums, np.uint32(user), size, inverse_norm
            )
    else:
        for user in range(len(out)):
            out[user] = similarity(measure.kind, measure, sums, np.uint32(user), size, inverse_norm)


@subroutine
def _measure_some(
    measure: Measure,
    sums: Overlaps,
    size: float,
    inverse_norm: float,
    raters: np.ndarray,
    first: int,
    n_raters: int,
    work: Workspace,
) -> None:
    """Write the similarities of `raters[first:first + n_raters]` to `work.scores`."""
    sharers, n_sharers = work.best.ids, np.uint64(0)
    for at in range(n_raters):  # most share no item; listing the others avoids a hard branch
        work.scores[at], sharers[n_sharers] = 0.0, at
        n_sharers += np.uint64(sums.counts[raters[first + np.uint64(at)]] > 0)
    for sharer in range(n_sharers):
        at = sharers[sharer]
        user = raters[first + at]
        work.scores[at] = similarity(measure.kind, measure, sums, user, size, inverse_norm)


@subroutine
def _clear(
    index: RaterIndex, histories: Rows, start: int, stop: int, n_met: int, sums: Overlaps
) -> None:
    """Undo `_add_history`, rater by rater if it met few."""
    starts, raters, _ = index.raters
    if 6 * n_met > len(index.measure.sizes):
        for user in range(len(index.measure.sizes)):
            clear_user(index.measure.kind, sums, np.uint32(user))
    else:
        for entry in range(start, stop):
            item = histories.columns[entry]
            for at in range(starts[item], starts[item + 1]):
                clear_user(index.measure.kind, sums, raters[at])
