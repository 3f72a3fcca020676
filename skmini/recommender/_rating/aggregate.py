"""Finds an item's most similar raters, and adds up their weighted residuals."""

from typing import NamedTuple

import numpy as np

from skmini._core.jit import inline, kernel, subroutine, unsigned
from skmini._core.memory import aligned_zeros
from skmini.recommender._data.interactions import row_size, row_span
from skmini.recommender._primitives.padding import padded
from skmini.recommender._primitives.quantized import grade, list_top_grades
from skmini.recommender._primitives.queries import Queries, Targets, history_span
from skmini.recommender._primitives.top_k import Shortlist, make_shortlist, trim
from skmini.recommender._similarity.dense import (
    TILE,
    DenseItems,
    DenseSums,
    make_dense_sums,
    sum_dense_items,
)
from skmini.recommender._similarity.weighted import (
    PEARSON,
    Extent,
    Measure,
    Overlaps,
    RaterIndex,
    add_history,
    clear_history,
    is_many,
    measure_everyone,
    similarity,
)


class Workspace(NamedTuple):
    """One thread's scratch space."""

    sums: DenseSums  # without dense items, one row that is 0 between queries
    moments: np.ndarray
    similarities: np.ndarray  # by user
    grades: np.ndarray  # of those similarities
    closest: np.ndarray  # the users most similar to the query
    closest_grades: np.ndarray
    ballot: np.ndarray  # the grades of one item's candidates: its raters, or the closest users
    chosen: Shortlist  # the positions of its neighbours among those candidates


class Votes(NamedTuple):
    """For each pair: its neighbours' number, total similarity and weighted residuals."""

    counts: np.ndarray
    weights: np.ndarray
    totals: np.ndarray


def make_workspace(index: RaterIndex, dense: DenseItems) -> Workspace:
    """Return what one thread needs to call `vote`."""
    n_users = index.raters.n_columns
    room = padded(n_users)
    return Workspace(
        make_dense_sums(dense, index.measure.sizes.max()),
        np.zeros((n_users if index.measure.kind == PEARSON else 0, 4)),
        aligned_zeros((n_users,), np.float64),
        aligned_zeros((room,), np.uint16),
        np.empty(room, np.uint32),
        np.empty(n_users, np.uint16),
        aligned_zeros((room,), np.uint16),
        make_shortlist(n_users),
    )


def make_votes(n_pairs: int) -> Votes:
    """Return so many pairs without a vote."""
    return Votes(np.zeros(n_pairs, np.int32), np.zeros(n_pairs), np.zeros(n_pairs))


@kernel
def vote(
    index: RaterIndex,
    dense: DenseItems | None,
    queries: Queries,
    targets: Targets,
    work: Workspace,
    votes: Votes,
) -> None:
    """Fill `votes` at the places of the queries' targets.

    A lone target's neighbours are left in `work.chosen`, as positions among its raters, and their
    similarities in `work.similarities`. A query without targets leaves everyone's there.
    """
    n_users = index.raters.n_columns
    for query in range(len(queries.rows)):
        row = query % len(work.sums.counts)
        if dense is not None:  # noqa: SIM102 (Numba prunes only a bare test for None)
            if row == 0:
                sum_dense_items(dense, queries, query, work.sums)
        sums = Overlaps(work.sums.counts[row], work.sums.products[row], work.moments)
        start, stop = history_span(queries, query)
        first, last = targets.starts[query], targets.starts[query + 1]
        if start == stop and first < last:  # a stranger has no neighbours
            continue
        n_met, inverse_norm = add_history(index, queries.histories, start, stop, sums)
        if queries.are_members and start < stop:
            sums.counts[queries.rows[query]] = 0

        n_asked = 0
        for target in range(first, last):
            n_asked += row_size(index.raters, targets.items[targets.places[target]])
        knows_everyone = first == last or is_many(index.measure, n_asked)
        extent, n_closest = (np.float64(stop - start), inverse_norm), 0
        if knows_everyone:
            measure_everyone(index.measure, sums, extent, work.similarities)
            for user in range(n_users):
                work.grades[user] = grade(work.similarities[user])
            if dense is not None:
                n_closest = _list_closest(index, targets, query, work)

        for target in range(unsigned(first), unsigned(last)):
            place = unsigned(targets.places[target])
            item, n, weight, total = targets.items[place], 0, 0.0, 0.0
            if dense is not None:
                n, weight, total = _poll_closest(index, dense, item, n_closest, work)
            if n < index.n_neighbors:
                n, weight, total = _poll_raters(index, item, knows_everyone, sums, extent, work)
            votes.counts[place], votes.weights[place], votes.totals[place] = n, weight, total
        if dense is None:
            clear_history(index, queries.histories, start, stop, n_met, sums)


@inline
def _poll_raters(
    index: RaterIndex,
    item: int,
    knows_everyone: bool,
    sums: Overlaps,
    extent: Extent,
    work: Workspace,
) -> tuple[int, float, float]:
    """Return the votes of an item's most similar raters."""
    start, stop = row_span(index.raters, item)
    raters, residuals = index.raters.columns[start:stop], index.raters.values[start:stop]
    if not knows_everyone:
        _measure_raters(index.measure, raters, sums, extent, work)
    elif len(raters) <= index.n_neighbors:
        return _poll_all(raters, residuals, work)
    else:
        for at in range(len(raters)):
            work.ballot[at] = work.grades[raters[at]]
    n, weight, total = _choose(raters, index.n_neighbors, work), 0.0, 0.0
    for at in range(n):
        position = work.chosen.ids[at]
        user, residual = raters[position], residuals[position]
        weight += work.similarities[user]
        total += work.similarities[user] * residual
    return n, weight, total


@inline
def _poll_all(
    raters: np.ndarray, residuals: np.ndarray, work: Workspace
) -> tuple[int, float, float]:
    """Return the votes of all of an item's raters. A similarity of 0 adds nothing."""
    n, weight, total = 0, 0.0, 0.0
    for at in range(len(raters)):
        work.chosen.ids[unsigned(n)] = at
        n += work.similarities[raters[at]] > 0
        weight += work.similarities[raters[at]]
        total += work.similarities[raters[at]] * residuals[at]
    return n, weight, total


@inline
def _measure_raters(
    measure: Measure, raters: np.ndarray, sums: Overlaps, extent: Extent, work: Workspace
) -> None:
    """Write the similarities of an item's raters alone, and their ballot."""
    sharers, n_sharers = work.chosen.ids, unsigned(0)
    for at in range(len(raters)):  # most share no item; listing the others avoids a hard branch
        work.ballot[at], sharers[n_sharers] = 0, at
        n_sharers += unsigned(sums.counts[raters[at]] > 0)
    for sharer in range(n_sharers):
        at = sharers[sharer]
        user = unsigned(raters[at])
        work.similarities[user] = similarity(measure.kind, measure, sums, user, extent)
        work.ballot[at] = grade(work.similarities[user])


@inline
def _choose(candidates: np.ndarray, k: int, work: Workspace) -> int:
    """Put in `work.chosen` the positions of up to `k` candidates, given their ballot."""
    n = list_top_grades(work.ballot, len(candidates), k, work.chosen.ids)
    if n <= k:
        return n
    for at in range(n):
        work.chosen.scores[at] = work.similarities[candidates[work.chosen.ids[at]]]
    return trim(work.chosen, n, k)


@subroutine
def _list_closest(index: RaterIndex, targets: Targets, query: int, work: Workspace) -> int:
    """List the most similar users, enough to hold the neighbours of a query's dense targets.

    Returns their number, which is 0 if the list would save less than it costs.
    """
    n_users, wanted, saved = index.raters.n_columns, 0, 0
    for target in range(targets.starts[query], targets.starts[query + 1]):
        item = targets.items[targets.places[target]]
        n_raters, needed = row_size(index.raters, item), _closest_needed(index, item)
        if 3 * needed < n_raters and index.dense_slots[item] >= 0:
            wanted, saved = max(wanted, needed), saved + n_raters
    if saved < n_users + 8 * wanted:
        return 0
    n_closest = list_top_grades(work.grades, n_users, wanted, work.closest)
    for at in range(n_closest):
        work.closest_grades[at] = work.grades[work.closest[at]]
    return n_closest


@inline
def _closest_needed(index: RaterIndex, item: int) -> int:
    """Return a number of users that holds an item's neighbours, unless similar users avoid it."""
    k, n_raters = index.n_neighbors, row_size(index.raters, item)
    return int((1.25 * k + 2 * np.sqrt(k)) * index.raters.n_columns / (n_raters + 1))


@inline
def _poll_closest(
    index: RaterIndex, dense: DenseItems, item: int, n_closest: int, work: Workspace
) -> tuple[int, float, float]:
    """Return the votes of an item's raters among the closest users. Only a full set is right."""
    if (
        not n_closest
        or item < 0
        or dense.slots[item] < 0
        or n_closest < _closest_needed(index, item)
    ):
        return 0, 0.0, 0.0
    slot, users = dense.slots[item], work.closest[:n_closest]
    rated, bit = dense.rated[slot // 64], unsigned(slot % 64)
    for at in range(n_closest):
        work.ballot[at] = (rated[users[at]] >> bit) & unsigned(1)
    for at in range(n_closest):  # apart from the loop above, where it would become a branch
        work.ballot[at] *= work.closest_grades[at]
    n, weight, total = _choose(users, index.n_neighbors, work), 0.0, 0.0
    for at in range(n):
        user = unsigned(users[work.chosen.ids[at]])
        residual = dense.tiles[user // unsigned(TILE), slot, user % unsigned(TILE)]
        weight += work.similarities[user]
        total += work.similarities[user] * residual
    return n, weight, total
