"""Finds an item's most similar raters, and adds up their weighted residuals."""

from typing import NamedTuple

import numpy as np

from skmini._core.jit import inline, kernel, signed, subroutine, unsigned
from skmini.recommender._dense_items import DenseItems, DenseSums
from skmini.recommender._lanes import TILE
from skmini.recommender._matrix import Rows, row_size
from skmini.recommender._queries import Queries, history_span
from skmini.recommender._selection import Shortlist, select_best
from skmini.recommender._similarity import (
    Measure,
    Overlaps,
    add_item,
    clear_user,
    measure_everyone,
    similarity,
)


class RaterIndex(NamedTuple):
    """Each item's raters and their residuals."""

    raters: Rows
    dense_slots: np.ndarray  # not negative for an item that `DenseSums` already include
    measure: Measure
    n_neighbors: int
    all_ids: np.ndarray  # counts the users from 0


class Workspace(NamedTuple):
    """One thread's scratch space."""

    sums: DenseSums  # without dense items, one row that is 0 between queries
    moments: np.ndarray
    similarities: np.ndarray  # to every user
    scores: np.ndarray  # the similarities of one item's raters
    best: Shortlist
    closest: Shortlist  # the users most similar to the query


class Votes(NamedTuple):
    """For each target item: its neighbours' number, total similarity and weighted residuals."""

    counts: np.ndarray
    weights: np.ndarray
    totals: np.ndarray


@kernel
def vote(
    index: RaterIndex,
    dense: DenseItems | None,
    queries: Queries,
    target_starts: np.ndarray,
    targets: np.ndarray,
    needs_everyone: bool,
    work: Workspace,
    votes: Votes,
) -> None:
    """Fill `votes` for the items `targets[target_starts[q]:target_starts[q + 1]]` of each query.

    With `dense` items, row `q` of `work.sums` already holds their part. The last target's
    neighbours are left in `work.best`, and their residuals in `work.scores`. If `needs_everyone`,
    so are the last query's similarities in `work.similarities`.
    """
    measure, best = index.measure, work.best
    for query in range(len(queries.rows)):
        row = 0 if dense is None else query
        sums = Overlaps(work.sums.counts[row], work.sums.products[row], work.moments)
        start, stop = history_span(queries, query)
        n_met, inverse_norm = _add_history(index, queries.histories, start, stop, sums)
        if queries.are_members and start < stop:
            sums.counts[queries.rows[query]] = 0

        # Measuring everyone at once, with SIMD, pays if the targets have enough raters.
        first, last, n_asked = target_starts[query], target_starts[query + 1], 0
        for target in range(first, last):
            n_asked += row_size(index.raters, targets[target])
        knows_everyone = needs_everyone or 2 * n_asked > len(measure.sizes)
        size, n_closest = np.float64(stop - start), 0
        if knows_everyone:
            measure_everyone(measure, sums, size, inverse_norm, work.similarities)
            if dense is not None:
                n_closest = _list_closest(index, targets[first:last], work)

        for target in range(first, last):
            item, n = targets[target], 0
            if dense is not None:
                n = _choose_from_closest(index, dense, item, n_closest, work)
            if n < index.n_neighbors:
                if knows_everyone:
                    _look_up_raters(index.raters, item, work.similarities, work.scores)
                else:
                    _measure_raters(index, item, sums, size, inverse_norm, work)
                n_raters = row_size(index.raters, item)
                n = select_best(work.scores, index.all_ids, n_raters, index.n_neighbors, 0.0, best)
                _read_chosen_raters(index.raters, item, n, best.ids, work.scores)
            weight = total = 0.0
            for at in range(n):
                weight += best.scores[at]
                total += best.scores[at] * work.scores[at]
            votes.counts[target], votes.weights[target], votes.totals[target] = n, weight, total
        if dense is None:
            _clear(index, queries.histories, start, stop, n_met, sums)


@inline
def _read_chosen_raters(
    raters: Rows, item: int, n: int, ids: np.ndarray, residuals: np.ndarray
) -> None:
    """Turn `n` positions among an item's raters into users, and write their residuals."""
    first = unsigned(raters.starts[item])
    for at in range(n):
        ids[at], residuals[at] = raters.columns[first + ids[at]], raters.values[first + ids[at]]


@subroutine
def _list_closest(index: RaterIndex, items: np.ndarray, work: Workspace) -> int:
    """List the most similar users, enough to hold the neighbours of the well-filled `items`.

    Returns their number, which is 0 if the list would save less than it costs.
    """
    n_users, k = len(index.measure.sizes), index.n_neighbors
    wanted = saved = 0
    for item in items:
        n_raters = row_size(index.raters, item)
        needed = _closest_needed(k, n_users, n_raters)
        if index.dense_slots[item] >= 0 and 3 * needed < n_raters:
            wanted, saved = max(wanted, needed), saved + n_raters
    if saved < n_users + 8 * wanted:
        return 0
    return select_best(work.similarities, index.all_ids, n_users, wanted, 0.0, work.closest)


@inline
def _closest_needed(k: int, n_users: int, n_raters: int) -> int:
    """Return a number of users among whom `k` rated an item, unless similar users avoid it."""
    return int((1.25 * k + 2 * np.sqrt(k)) * n_users / (n_raters + 1))


@subroutine
def _choose_from_closest(
    index: RaterIndex, dense: DenseItems, item: int, n_closest: int, work: Workspace
) -> int:
    """Choose an item's neighbours among the closest users. Only a full set is the right one."""
    slot, n_raters = dense.slots[item], row_size(index.raters, item)
    needed = _closest_needed(index.n_neighbors, len(index.measure.sizes), n_raters)
    if slot < 0 or n_closest < needed:
        return 0
    rated, bit, users = dense.rated[slot // 64], unsigned(slot % 64), work.closest.ids
    for at in range(n_closest):
        has_rated = signed((rated[users[at]] >> bit) & unsigned(1))
        work.scores[at] = work.closest.scores[at] * has_rated
    n = select_best(work.scores, users, n_closest, index.n_neighbors, 0.0, work.best)
    for at in range(n):
        user = unsigned(work.best.ids[at])
        work.scores[at] = dense.tiles[user // unsigned(TILE), slot, user % unsigned(TILE)]
    return n


@inline
def _look_up_raters(raters: Rows, item: int, similarities: np.ndarray, out: np.ndarray) -> None:
    first = unsigned(raters.starts[item])
    for at in range(raters.starts[item + 1] - first):
        out[at] = similarities[raters.columns[first + at]]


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
            n_met += row_size(index.raters, item)
            add_item(
                index.measure.kind, index.raters, item, residual, histories.values[start], sums
            )
    return n_met, 1 / np.sqrt(squares) if squares > 0 else 0.0


@subroutine
def _measure_raters(
    index: RaterIndex, item: int, sums: Overlaps, size: float, inverse_norm: float, work: Workspace
) -> None:
    """Write the similarities of an item's raters to `work.scores`."""
    (starts, raters, _), measure = index.raters, index.measure
    first, n_raters = unsigned(starts[item]), row_size(index.raters, item)
    sharers, n_sharers = work.best.ids, unsigned(0)
    for at in range(n_raters):  # most share no item; listing the others avoids a hard branch
        work.scores[at], sharers[n_sharers] = 0.0, at
        n_sharers += unsigned(sums.counts[raters[first + unsigned(at)]] > 0)
    for sharer in range(n_sharers):
        at = sharers[sharer]
        user = unsigned(raters[first + at])
        work.scores[at] = similarity(measure.kind, measure, sums, user, size, inverse_norm)


@subroutine
def _clear(
    index: RaterIndex, histories: Rows, start: int, stop: int, n_met: int, sums: Overlaps
) -> None:
    """Undo `_add_history`, rater by rater if it met few."""
    starts, raters, _ = index.raters
    if 6 * n_met > len(index.measure.sizes):
        for user in range(len(index.measure.sizes)):
            clear_user(index.measure.kind, sums, unsigned(user))
    else:
        for entry in range(start, stop):
            item = histories.columns[entry]
            for at in range(starts[item], starts[item + 1]):
                clear_user(index.measure.kind, sums, unsigned(raters[at]))
