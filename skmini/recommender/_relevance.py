"""Sums a neighbourhood's likings into the relevance of items, and lists the best."""

from typing import NamedTuple

import numpy as np

from skmini._core.jit import kernel, signed, subroutine, unsigned
from skmini.recommender._lanes import WIDTH, scale
from skmini.recommender._likings import FULL_LIKING
from skmini.recommender._matrix import Rows, row_span
from skmini.recommender._neighborhoods import Neighborhoods
from skmini.recommender._queries import Queries, history_span
from skmini.recommender._selection import sort_best
from skmini.recommender._tally import EVERYTHING, Tally, clear_tally, take_best


class LikingIndex(NamedTuple):
    """What each user liked: see `Likings`."""

    head_items: np.ndarray
    head: np.ndarray
    tail: Rows  # with WIDTH spare entries
    all_ids: np.ndarray


class Candidates(NamedTuple):
    """The items that may be listed."""

    scales: np.ndarray  # each item's popularity discount, or 0 if it may not be listed
    popular: np.ndarray  # those that may, the most chosen first
    exclude_seen: bool


class TopLists(NamedTuple):
    """Query `q` gets `items[q, :sizes[q]]`, best first."""

    sizes: np.ndarray
    items: np.ndarray
    scores: np.ndarray
    is_fallback: np.ndarray

    def part(self, start: int, stop: int) -> "TopLists":
        return TopLists(*[array[start:stop] for array in self])

    def filled(self) -> np.ndarray:
        """Return a queries × ranks mask of the places that hold an item."""
        return np.arange(self.items.shape[1]) < self.sizes[:, None]


def make_top_lists(n_queries: int, n: int) -> TopLists:
    """Return room for so many lists of `n` items."""
    shape = n_queries, n
    sizes, items = np.zeros(n_queries, np.int64), np.zeros(shape, np.int32)
    return TopLists(sizes, items, np.zeros(shape), np.zeros(shape, np.bool_))


@kernel
def list_best_items(
    index: LikingIndex,
    queries: Queries,
    found: Neighborhoods,
    candidates: Candidates,
    head_sums: np.ndarray,
    tally: Tally,
    lists: TopLists,
) -> None:
    """Fill each query's list with the most relevant items, and then with popular ones."""
    n = lists.items.shape[1]
    for query in range(len(queries.rows)):
        size = found.sizes[query]
        n_touched = add_likings(
            index, found.users[query], found.weights[query], size, head_sums, tally
        )
        start, stop = history_span(queries, query)
        seen = queries.histories.columns[start : stop if candidates.exclude_seen else start]
        for item in seen:
            tally.sums[item] = 0
        n_best = take_best(tally, n_touched, signed(1), candidates.scales, n, index.all_ids)
        sort_best(tally.best, n_best)
        for at in range(n_best):
            lists.items[query, at] = tally.best.ids[at]
            lists.scores[query, at] = tally.best.scores[at] * (found.units[query] / FULL_LIKING)
        lists.sizes[query] = n_best
        if n_best < n:
            _add_popular(candidates.popular, seen, tally.sums, lists, query)


@kernel
def score_items(
    index: LikingIndex,
    found: Neighborhoods,
    target_starts: np.ndarray,
    targets: np.ndarray,
    scales: np.ndarray,
    head_sums: np.ndarray,
    tally: Tally,
    scores: np.ndarray,
) -> None:
    """Write the relevance of `targets[target_starts[q]:target_starts[q + 1]]` for each query."""
    for query in range(len(found.sizes)):
        size = found.sizes[query]
        n_touched = add_likings(
            index, found.users[query], found.weights[query], size, head_sums, tally
        )
        for target in range(target_starts[query], target_starts[query + 1]):
            item = targets[target]
            scores[target] = tally.sums[item] * scales[item] * (found.units[query] / FULL_LIKING)
        clear_tally(tally, n_touched)


@subroutine
def add_likings(
    index: LikingIndex,
    users: np.ndarray,
    weights: np.ndarray,
    size: int,
    head_sums: np.ndarray,
    tally: Tally,
) -> int:
    """Tally weight × liking by item over `users[:size]`; return the number touched.

    The sums of the head are also left in `head_sums`, by slot.
    """
    _sum_head(index.head, users, weights, size, head_sums)
    n_touched = len(index.head_items)
    for slot in range(n_touched):
        tally.sums[index.head_items[slot]] = head_sums[slot]
        tally.touched[slot] = index.head_items[slot]

    # Copying the rows end to end, in whole blocks, leaves one long loop of additions in place of
    # many short ones, each with a mispredicted end.
    _, items, likings = index.tail
    n_added, is_listed = n_touched, True
    for at in range(size):
        start, stop = row_span(index.tail, users[at])
        if n_touched + stop - start > len(tally.sums):
            _add_listed(tally, n_added, n_touched)
            n_added, n_touched, is_listed = 0, 0, False
        entry = start
        while True:
            scale(items, entry, 1, tally.touched, n_touched + entry - start)
            scale(likings, entry, weights[at], tally.amounts, n_touched + entry - start)
            entry += WIDTH
            if entry >= stop:
                break
        n_touched += stop - start
    _add_listed(tally, n_added, n_touched)
    return n_touched if is_listed else EVERYTHING


@subroutine
def _add_listed(tally: Tally, start: int, stop: int) -> None:
    for at in range(unsigned(start), unsigned(stop)):
        tally.sums[tally.touched[at]] += tally.amounts[at]


@subroutine
def _sum_head(
    head: np.ndarray, users: np.ndarray, weights: np.ndarray, size: int, sums: np.ndarray
) -> None:
    for slot in range(len(sums)):
        sums[slot] = 0
    n_grouped = size - size % 4
    for at in range(0, n_grouped, 4):  # four rows at once read and write the sums less often
        a, b, c, d = users[at], users[at + 1], users[at + 2], users[at + 3]
        wa, wb, wc, wd = weights[at], weights[at + 1], weights[at + 2], weights[at + 3]
        for slot in range(len(sums)):
            sums[slot] += (
                wa * head[a, slot] + wb * head[b, slot] + wc * head[c, slot] + wd * head[d, slot]
            )
    for at in range(n_grouped, size):
        user, weight = users[at], weights[at]
        for slot in range(len(sums)):
            sums[slot] += weight * head[user, slot]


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
