"""Candidate lists for scans that pass each block of rows over many queries while it is in cache."""

from typing import NamedTuple

import numpy as np

from skmini._core.jit import inline, kernel
from skmini.neighbors import _lanes as lanes
from skmini.neighbors._selection import Neighbors
from skmini.neighbors._smallest import new_smallest, offer

#: The limit, below every score, of a query that a scan leaves to the tree.
CLOSED = -(2**31)

_MOST_HITS = 32  # that one block can have


class Lists(NamedTuple):
    """The rows that scored within each query's limit, as it was when they were scanned."""

    k: int
    limits: np.ndarray
    smallest: np.ndarray
    counts: np.ndarray
    scores: np.ndarray  # room x queries, so that short lists touch little memory
    places: np.ndarray


def room_for(k: int) -> int:
    """Return how many candidates a list holds."""
    return 6 * k + 1000


def new_lists(limits: np.ndarray, k: int) -> Lists:
    """Return empty lists, for scores of the same dtype as the queries' first limits."""
    shape = room_for(k), len(limits)
    counts, scores = np.zeros(len(limits), np.intp), np.empty(shape, limits.dtype)
    return Lists(k, limits, new_smallest(k, len(limits)), counts, scores, np.empty(shape, np.int32))


def collect(lists: Lists, numbers: np.ndarray) -> tuple[np.ndarray, Neighbors]:
    """Return the queries that are not closed, and their scores and rows, as `numbers[place]`."""
    (which,), total = (lists.limits != CLOSED).nonzero(), np.add.reduce(lists.counts)
    offsets, scores, rows = (
        np.empty(len(which) + 1, np.intp),
        np.empty(total),
        np.empty(total, np.int32),
    )
    end = _collect(
        lists.limits,
        lists.counts,
        lists.scores,
        lists.places,
        which,
        numbers,
        offsets,
        scores,
        rows,
    )
    return which, Neighbors(offsets, scores[:end], rows[:end])


@inline
def enlist(lists: Lists, query: int, scores: np.ndarray, line: int, hits: int, first: int) -> bool:
    """List the lanes `hits` of `scores[line]`, the first of which is the row at place `first`.

    A full list drops what its limit has since ruled out. If that is too little, the query is
    closed, and the result is False.
    """
    count, room = lists.counts[query], len(lists.scores)
    if count + _MOST_HITS > room:
        listed, count = count, 0
        for at in range(listed):
            score, place = lists.scores[at, query], lists.places[at, query]
            lists.scores[count, query], lists.places[count, query] = score, place
            count += score <= lists.limits[query]
        if 4 * count > 3 * room:
            lists.limits[query] = CLOSED
            return False
    while hits:
        lane = lanes.first_lane(hits)
        hits &= hits - 1
        lists.scores[count, query], lists.places[count, query] = scores[line, lane], first + lane
        count += 1
        offer(lists.smallest, query, lists.k, np.float64(scores[line, lane]))
    lists.counts[query] = count
    return True


@kernel
def _collect(
    limits: np.ndarray,
    counts: np.ndarray,
    listed_scores: np.ndarray,
    places: np.ndarray,
    which: np.ndarray,
    numbers: np.ndarray,
    offsets: np.ndarray,
    scores: np.ndarray,
    rows: np.ndarray,
) -> int:
    """Copy out the candidates that are within their final limits; return how many there are."""
    end = offsets[0] = 0
    for position in range(len(which)):
        query = which[position]
        for at in range(counts[query]):
            scores[end], rows[end] = listed_scores[at, query], places[at, query]
            end += listed_scores[at, query] <= limits[query]
        offsets[position + 1] = end
    for at in range(end):
        rows[at] = numbers[rows[at]]
    return end
