"""Finds an item's most similar raters, and adds up their weighted residuals."""

from typing import NamedTuple

import numpy as np

from skmini._core.csr import CSR, row_span
from skmini._core.jit import inline, kernel, subroutine, unsigned
from skmini._core.memory import aligned_zeros
from skmini.recommender._data.interactions import row_size
from skmini.recommender._primitives.queries import Queries, Targets, history_span
from skmini.recommender._primitives.top_k import (
    TopK,
    list_top_keys,
    make_top_k,
    padded,
    quantize,
    trim,
)
from skmini.recommender._similarity.dense import (
    TILE,
    DenseColumns,
    DenseSums,
    make_dense_sums,
    sum_dense_columns,
)
from skmini.recommender._similarity.measures import Norms, Overlaps
from skmini.recommender._similarity.weighted import (
    SimilarityIndex,
    add_query,
    all_similarities,
    clear_query,
    similarity,
)


class RaterIndex(NamedTuple):
    """Each item's raters with their residuals, and how to choose neighbours among them."""

    raters: CSR
    similarity: SimilarityIndex
    n_neighbors: int


class Workspace(NamedTuple):
    """One thread's scratch space."""

    sums: DenseSums  # without dense items, one row that is 0 between queries
    moments: np.ndarray
    similarities: np.ndarray  # by user
    keys: np.ndarray  # those similarities, quantized
    closest: np.ndarray  # the users most similar to the query
    closest_keys: np.ndarray
    candidate_keys: np.ndarray  # of one item's candidates: its raters, or the closest users
    chosen: TopK  # the positions of its neighbours among those candidates


class Aggregates(NamedTuple):
    """For each pair: its neighbours' number, total similarity and weighted residuals."""

    counts: np.ndarray
    weights: np.ndarray
    totals: np.ndarray


def make_workspace(index: RaterIndex, dense: DenseColumns) -> Workspace:
    """Return what one thread needs to call `aggregate`."""
    n_users = index.raters.n_columns
    room = padded(n_users)
    return Workspace(
        make_dense_sums(dense, index.similarity.norms.size.max()),
        np.zeros((n_users, index.similarity.measure.n_moments)),
        aligned_zeros((n_users,), np.float64),
        aligned_zeros((room,), np.uint16),
        np.empty(room, np.uint32),
        np.empty(n_users, np.uint16),
        aligned_zeros((room,), np.uint16),
        make_top_k(n_users),
    )


def make_aggregates(n_pairs: int) -> Aggregates:
    """Return so many pairs without a neighbour."""
    return Aggregates(np.zeros(n_pairs, np.int32), np.zeros(n_pairs), np.zeros(n_pairs))


@kernel
def aggregate(
    index: RaterIndex,
    dense: DenseColumns | None,
    queries: Queries,
    targets: Targets,
    work: Workspace,
    aggregates: Aggregates,
) -> None:
    """Fill `aggregates` at the places of the queries' targets.

    A lone target's neighbours are left in `work.chosen`, as positions among its raters, and their
    similarities in `work.similarities`. A query without targets leaves everyone's there.
    """
    n_users = index.raters.n_columns
    speedup = 8 if index.similarity.measure.is_dot_product else 2  # of comparing users in order
    for query in range(len(queries.rows)):
        row = query % len(work.sums.counts)
        if dense is not None:  # noqa: SIM102 (Numba prunes only a bare test for None)
            if row == 0:
                sum_dense_columns(dense, queries, query, work.sums)
        sums = Overlaps(work.sums.counts[row], work.sums.products[row], work.moments)
        start, stop = history_span(queries, query)
        first, last = targets.starts[query], targets.starts[query + 1]
        if start == stop and first < last:  # a cold-start user has no neighbours
            continue
        n_added, norms = add_query(index.similarity, queries.histories, start, stop, sums)
        if queries.are_training_users and start < stop:
            sums.counts[queries.rows[query]] = 0

        n_asked = 0
        for target in range(first, last):
            n_asked += row_size(index.raters, targets.items[targets.places[target]])
        compares_all = first == last or n_asked * speedup > n_users
        n_closest = 0
        if compares_all:
            all_similarities(index.similarity, sums, norms, work.similarities)
            for user in range(n_users):
                work.keys[user] = quantize(work.similarities[user])
            if dense is not None:
                n_closest = _list_closest(index, targets, query, work)

        for target in range(unsigned(first), unsigned(last)):
            place = unsigned(targets.places[target])
            item, n, weight, total = targets.items[place], 0, 0.0, 0.0
            if dense is not None:
                n, weight, total = _sum_closest(index, dense, item, n_closest, work)
            if n < index.n_neighbors:
                n, weight, total = _sum_raters(index, item, compares_all, sums, norms, work)
            aggregates.counts[place] = n
            aggregates.weights[place], aggregates.totals[place] = weight, total
        if dense is None:
            clear_query(index.raters, queries.histories, start, stop, n_added, sums)


@inline
def _sum_raters(
    index: RaterIndex, item: int, compares_all: bool, sums: Overlaps, norms: Norms, work: Workspace
) -> tuple[int, float, float]:
    """Return the number, total similarity and weighted residuals of an item's nearest raters."""
    start, stop = row_span(index.raters, item)
    raters, residuals = index.raters.indices[start:stop], index.raters.data[start:stop]
    if not compares_all:
        _compare_raters(index.similarity, raters, sums, norms, work)
    elif len(raters) <= index.n_neighbors:
        return _sum_all(raters, residuals, work)
    else:
        for at in range(len(raters)):
            work.candidate_keys[at] = work.keys[raters[at]]
    n, weight, total = _choose(raters, index.n_neighbors, work), 0.0, 0.0
    for at in range(n):
        position = work.chosen.ids[at]
        user, residual = raters[position], residuals[position]
        weight += work.similarities[user]
        total += work.similarities[user] * residual
    return n, weight, total


@inline
def _sum_all(
    raters: np.ndarray, residuals: np.ndarray, work: Workspace
) -> tuple[int, float, float]:
    """Like `_sum_raters`, for an item whose raters all count if their similarity is above 0."""
    n, weight, total = 0, 0.0, 0.0
    for at in range(len(raters)):
        work.chosen.ids[unsigned(n)] = at
        n += work.similarities[raters[at]] > 0
        weight += work.similarities[raters[at]]
        total += work.similarities[raters[at]] * residuals[at]
    return n, weight, total


@inline
def _compare_raters(
    index: SimilarityIndex, raters: np.ndarray, sums: Overlaps, norms: Norms, work: Workspace
) -> None:
    """Write the similarities of an item's raters alone, and their keys."""
    sharers, n_sharers = work.chosen.ids, unsigned(0)
    for at in range(len(raters)):  # most share no item; listing the others avoids a hard branch
        work.candidate_keys[at], sharers[n_sharers] = 0, at
        n_sharers += unsigned(sums.counts[raters[at]] > 0)
    for sharer in range(n_sharers):
        at = sharers[sharer]
        user = unsigned(raters[at])
        work.similarities[user] = similarity(index, sums, user, norms)
        work.candidate_keys[at] = quantize(work.similarities[user])


@inline
def _choose(candidates: np.ndarray, k: int, work: Workspace) -> int:
    """Put in `work.chosen` the positions of up to `k` candidates, given `work.candidate_keys`."""
    n = list_top_keys(work.candidate_keys, len(candidates), k, work.chosen.ids)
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
        if 3 * needed < n_raters and index.similarity.dense_slots[item] >= 0:
            wanted, saved = max(wanted, needed), saved + n_raters
    if saved < n_users + 8 * wanted:
        return 0
    n_closest = list_top_keys(work.keys, n_users, wanted, work.closest)
    for at in range(n_closest):
        work.closest_keys[at] = work.keys[work.closest[at]]
    return n_closest


@inline
def _closest_needed(index: RaterIndex, item: int) -> int:
    """Return a number of users that holds an item's neighbours, unless similar users avoid it."""
    k, n_raters = index.n_neighbors, row_size(index.raters, item)
    return int((1.25 * k + 2 * np.sqrt(k)) * index.raters.n_columns / (n_raters + 1))


@inline
def _sum_closest(
    index: RaterIndex, dense: DenseColumns, item: int, n_closest: int, work: Workspace
) -> tuple[int, float, float]:
    """Like `_sum_raters`, among the closest users. It holds only if `n_neighbors` are found."""
    if (
        not n_closest
        or item < 0
        or dense.slots[item] < 0
        or n_closest < _closest_needed(index, item)
    ):
        return 0, 0.0, 0.0
    slot, users = dense.slots[item], work.closest[:n_closest]
    rated, bit = dense.stored[slot // 64], unsigned(slot % 64)
    for at in range(n_closest):
        work.candidate_keys[at] = (rated[users[at]] >> bit) & unsigned(1)
    for at in range(n_closest):  # apart from the loop above, where it would become a branch
        work.candidate_keys[at] *= work.closest_keys[at]
    n, weight, total = _choose(users, index.n_neighbors, work), 0.0, 0.0
    for at in range(n):
        user = unsigned(users[work.chosen.ids[at]])
        residual = dense.tiles[user // unsigned(TILE), slot, user % unsigned(TILE)]
        weight += work.similarities[user]
        total += work.similarities[user] * residual
    return n, weight, total
