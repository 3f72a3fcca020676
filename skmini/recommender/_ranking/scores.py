"""Sums a neighbourhood's preferences into the relevance of items, and lists the best."""

from typing import NamedTuple

import numpy as np

from skmini._core.csr import CSR, row_span
from skmini._core.jit import inline, kernel, signed, subroutine, unsigned
from skmini._core.jit.dot import combine_rows, scale
from skmini._core.jit.vector import WIDTH
from skmini.recommender._primitives.accumulator import (
    EVERYTHING,
    Accumulator,
    clear_accumulator,
    take_best,
)
from skmini.recommender._primitives.queries import (
    BATCH,
    Candidates,
    Queries,
    Targets,
    TopLists,
    history_span,
)
from skmini.recommender._primitives.top_k import sort_best
from skmini.recommender._ranking.batches import Batch, sum_batch
from skmini.recommender._ranking.preferences import BLOCK, FULL_LIKING
from skmini.recommender._similarity.overlap import Neighborhoods


class LikingIndex(NamedTuple):
    """What each user liked: see `Preferences`."""

    head_items: np.ndarray
    head: np.ndarray
    tail: CSR  # with WIDTH spare entries
    by_item: CSR
    all_ids: np.ndarray


class ItemSums(NamedTuple):
    """One thread's room to sum preferences."""

    accumulator: Accumulator
    head: np.ndarray  # by slot


@kernel
def list_best_items(
    index: LikingIndex,
    queries: Queries,
    found: Neighborhoods,
    candidates: Candidates,
    sums: ItemSums,
    batch: Batch,
    lists: TopLists,
) -> None:
    """Fill each query's list with the most relevant items, and then with popular ones."""
    n, accumulator = lists.items.shape[1], sums.accumulator
    for query in range(len(queries.rows)):
        n_touched = _sum_items(index, found, query, sums, batch)
        start, stop = history_span(queries, query)
        seen = queries.histories.indices[start : stop if candidates.exclude_seen else start]
        for item in seen:
            accumulator.sums[item] = 0
        n_best = take_best(accumulator, n_touched, signed(1), candidates.scales, n, index.all_ids)
        sort_best(accumulator.best, n_best)
        for at in range(n_best):
            lists.items[query, at] = accumulator.best.ids[at]
            lists.scores[query, at] = accumulator.best.scores[at] * (
                found.units[query] / FULL_LIKING
            )
        lists.sizes[query] = n_best
        if n_best < n:
            _add_popular(candidates.popular, seen, accumulator.sums, lists, query)


@kernel
def score_items(
    index: LikingIndex,
    found: Neighborhoods,
    targets: Targets,
    scales: np.ndarray,
    sums: ItemSums,
    batch: Batch,
    scores: np.ndarray,
) -> None:
    """Write the relevance of each known target at its place."""
    for query in range(len(found.sizes)):
        n_touched = _sum_items(index, found, query, sums, batch)
        unit = found.units[query] / FULL_LIKING
        for target in range(targets.starts[query], targets.starts[query + 1]):
            place = targets.places[target]
            item = targets.items[place]
            if item >= 0:
                scores[place] = sums.accumulator.sums[item] * scales[item] * unit
        clear_accumulator(sums.accumulator, n_touched)


@inline
def _sum_items(
    index: LikingIndex, found: Neighborhoods, query: int, sums: ItemSums, batch: Batch
) -> int:
    """Do the job of `add_likings`, through `batch` unless it is empty. Queries come in turn."""
    if not len(batch.sums):
        return add_likings(index, found, query, sums)
    lane = query % BATCH
    if lane == 0:
        sum_batch(index.by_item, found, query, batch)
    for item in range(len(batch.sums)):
        sums.accumulator.sums[item] = batch.sums[item, lane]
    return EVERYTHING


@subroutine
def add_likings(index: LikingIndex, found: Neighborhoods, query: int, sums: ItemSums) -> int:
    """Accumulator weight × liking by item over a query's neighbours; return the number touched."""
    users, weights, size = found.users[query], found.weights[query], found.sizes[query]
    accumulator, head_sums = sums
    for slot in range(0, len(head_sums), BLOCK):
        combine_rows(index.head, slot, users, weights, size, head_sums[slot:], BLOCK)
    n_touched = len(index.head_items)
    for slot in range(n_touched):
        accumulator.sums[index.head_items[slot]] = head_sums[slot]
        accumulator.touched[slot] = index.head_items[slot]

    # Copying the rows end to end, in whole blocks, leaves one long loop of additions in place of
    # many short ones, each with a mispredicted end.
    starts, items, preferences, _ = index.tail
    n_added, is_listed = n_touched, True
    for at in range(size if starts[-1] else 0):
        start, stop = row_span(index.tail, users[at])
        if n_touched + stop - start > len(accumulator.sums):
            _add_listed(accumulator, n_added, n_touched)
            n_added, n_touched, is_listed = 0, 0, False
        entry = start
        while True:
            scale(items, entry, 1, accumulator.touched, n_touched + entry - start)
            scale(preferences, entry, weights[at], accumulator.amounts, n_touched + entry - start)
            entry += WIDTH
            if entry >= stop:
                break
        n_touched += stop - start
    _add_listed(accumulator, n_added, n_touched)
    return n_touched if is_listed else EVERYTHING


@subroutine
def _add_listed(accumulator: Accumulator, start: int, stop: int) -> None:
    for at in range(unsigned(start), unsigned(stop)):
        accumulator.sums[accumulator.touched[at]] += accumulator.amounts[at]


@subroutine
def _add_popular(
    popular: np.ndarray, seen: np.ndarray, marks: np.ndarray, lists: TopLists, query: int
) -> None:
    """Lengthen one list with popular items. `marks` has a 0 for each item, before and after."""
    items, n_scored = lists.items[query], lists.sizes[query]
    _mark(marks, seen, items, n_scored, signed(1))
    size = n_scored
    for item in popular:
        if size == len(items):
            break
        if not marks[item]:
            items[size], lists.is_fallback[query, size] = item, True
            size += 1
    lists.sizes[query] = size
    _mark(marks, seen, items, n_scored, signed(0))


@subroutine
def _mark(marks: np.ndarray, seen: np.ndarray, listed: np.ndarray, size: int, mark: int) -> None:
    for item in seen:
        marks[item] = mark
    for at in range(size):
        marks[listed[at]] = mark
