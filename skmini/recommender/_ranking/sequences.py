"""Each user's items in order of time, and the scores of what neighbours chose next.

An *anchor* is one of a query's latest items in a neighbour's history. It scores the items that the
neighbour chose soon after it and, less, those just before.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from skmini._core.csr import CSR, row_span
from skmini._core.jit import inline, kernel, signed, subroutine, unsigned
from skmini._core.jit.vector import prefetch
from skmini._core.memory import as_readonly
from skmini.recommender._similarity.overlap import Neighborhoods

AFTER, BEFORE = 16, 8  # an anchor reaches so many steps
OLDEST_ANCHOR = 32  # by age

_NEAR, _FAR, _FAR_SHARE = 0.65, 0.9, 0.25  # how an anchor fades with each step
_BEFORE_SHARE, _TIED_SHARE = 0.2, 0.5  # of an earlier item and one at the same time
_MOST_TIED = 2 * BEFORE + 1  # more items at one time than this say nothing of each other
_FEWEST_ANCHORS = 50  # older items are skipped after so many, plus a quarter of a neighbourhood
_AGE_POWER = 1.25
_CROWD_POWER = 0.25  # an item with many anchors is a common one, which says less
_SORTED_AT_ONCE = 1 << 14


class Sequences(NamedTuple):
    """The entries of a users × items matrix, with each row ordered from the latest back.

    The latest item has the age 1. Items at one time have no order, and share their mean age.
    """

    items: np.ndarray
    preferences: np.ndarray
    times: np.ndarray
    ages: np.ndarray  # doubled, which makes them whole
    offsets: np.ndarray  # in the matrix's own order: where in its row each entry has gone


class Anchors(NamedTuple):
    """One query's anchors, and a closeness for each user, which is 0 between queries."""

    users: np.ndarray
    positions: np.ndarray  # in the training users' `Sequences`
    items: np.ndarray
    weights: np.ndarray
    closeness: np.ndarray


class SequenceIndex(NamedTuple):
    """The training users' sequences, and where in them each entry of `by_item` is."""

    indptr: np.ndarray
    sequences: Sequences
    by_item: CSR  # its values are the offsets
    step_weights: np.ndarray  # see `step_weights`
    now: float


def build_sequences(preferences: CSR, times: np.ndarray) -> Sequences:
    """Order each row by the times of its entries."""
    kinds = np.uint32, np.uint8, np.float64, np.int32, np.uint32
    sequences = Sequences(*(np.empty(preferences.nnz, kind) for kind in kinds))
    indptr, sizes = preferences.indptr, preferences.row_sizes()
    cursors = indptr.copy()
    # One sort for many rows, which a kernel then splits by row: that is quicker than sorting each.
    firsts = indptr.searchsorted(np.arange(0, len(times), _SORTED_AT_ONCE, dtype=np.uint32))
    for start, stop in pairwise([*firsts, len(sizes)]):
        order = times[indptr[start] : indptr[stop]].argsort()
        rows = np.arange(start, stop).repeat(sizes[start:stop])
        _sort_rows(preferences, times, start, stop, order, rows, cursors, sequences)
    return Sequences(*map(as_readonly, sequences))


def step_weights() -> np.ndarray:
    """Return the weights of the items from BEFORE steps before an anchor to AFTER steps after it.

    They go by half steps. Those of the whole steps add up to 1.
    """
    steps = np.arange(-2 * BEFORE, 2 * AFTER + 1) / 2
    skipped = np.maximum(np.abs(steps) - 1, 0)
    fading = _NEAR**skipped + _FAR_SHARE * _FAR**skipped
    weights = fading * np.select([steps < 0, steps == 0], [_BEFORE_SHARE, _TIED_SHARE], 1)
    return weights / weights[::2].sum()


def make_anchors(n_neighbors: int, by_item: CSR) -> Anchors:
    """Return room for as many anchors as a query can have."""
    room = min(_FEWEST_ANCHORS + (2 * OLDEST_ANCHOR + 1) * n_neighbors, by_item.nnz) + 1
    users, positions, items = (np.empty(room, np.uint32) for _ in range(3))
    return Anchors(users, positions, items, np.empty(room), np.zeros(by_item.n_columns))


@kernel
def _sort_rows(
    matrix: CSR,
    times: np.ndarray,
    first_row: int,
    stop_row: int,
    order: np.ndarray,
    rows: np.ndarray,
    cursors: np.ndarray,
    out: Sequences,
) -> None:
    """Fill a range of rows, given the `order` of their entries in time, and each one's row."""
    entries = out.items  # until each is replaced by its item
    for at in range(len(order) - 1, -1, -1):
        row = unsigned(rows[unsigned(order[at])])
        entries[cursors[row]] = matrix.indptr[first_row] + order[at]
        cursors[row] += 1
    for row in range(first_row, stop_row):
        start, stop = row_span(matrix, row)
        first = start
        while first < stop:  # through the spans of entries that share a time
            last = first
            while last < stop and times[entries[last]] == times[entries[first]]:
                out.offsets[entries[last]] = first - start
                last += 1
            for at in range(first, last):
                out.times[at], out.ages[at] = times[entries[at]], first + last + 1 - 2 * start
            order[first - start], first = first, last  # `order` is spent, and holds their cursors
        for entry in range(start, stop):  # so ties go by item, however the sort left them
            at = order[out.offsets[entry]]
            order[out.offsets[entry]] += 1
            out.items[at], out.preferences[at] = matrix.indices[entry], matrix.data[entry]
            out.offsets[entry] = at - start


@subroutine
def find_anchors(
    index: SequenceIndex,
    own: Sequences,
    start: int,
    stop: int,
    found: Neighborhoods,
    query: int,
    time_penalty: float,
    anchors: Anchors,
) -> int:
    """List the anchors of the history `own[start:stop]`, with weights that add up to 1.

    Returns their number. A weight rises with the neighbour's similarity and the query's preference
    for the item. It falls with the item's age, and with the time between the two users' events.
    """
    neighbors = found.neighbors.indices[query, : found.neighbors.sizes[query]]
    for at in range(len(neighbors)):
        anchors.closeness[neighbors[at]] = found.closeness[query, at]
    n, total, enough = 0, 0.0, found.closeness.shape[1] // 4 + _FEWEST_ANCHORS
    for entry in range(start, stop):
        age, first = own.ages[entry], n
        if age > 2 * OLDEST_ANCHOR or (n >= enough and age != own.ages[entry - 1]):
            break
        if not own.preferences[entry]:
            continue
        item, time, item_total = own.items[entry], min(own.times[entry], index.now), 0.0
        for at in range(index.by_item.indptr[item], index.by_item.indptr[item + 1]):
            anchors.positions[unsigned(n)] = at
            n += anchors.closeness[index.by_item.indices[at]] > 0
        for anchor in range(first, n):
            at = anchors.positions[anchor]
            user = index.by_item.indices[at]
            anchors.positions[anchor] = position = index.indptr[user] + index.by_item.data[at]
            anchors.users[anchor], anchors.items[anchor] = user, item
            distance = abs(index.sequences.times[position] - time) * time_penalty
            anchors.weights[anchor] = np.sqrt(anchors.closeness[user]) / (1 + distance)
            item_total += anchors.weights[anchor]
        if item_total > 0:
            factor = own.preferences[entry] / (age**_AGE_POWER * item_total**_CROWD_POWER)
            total += factor * item_total
            for anchor in range(first, n):
                anchors.weights[anchor] *= factor
    for user in neighbors:
        anchors.closeness[user] = 0
    for anchor in range(n):
        anchors.weights[anchor] /= total or 1.0
    return n


@subroutine
def add_all_next_items(
    index: SequenceIndex, anchors: Anchors, n: int, total: float, sums: np.ndarray
) -> None:
    """Call `add_next_items` for the first `n` anchors."""
    for anchor in range(n):
        soon = signed(anchors.positions[min(anchor + 8, n - 1)])
        for position in (soon - AFTER - 1, soon - 4, soon + BEFORE + 1):  # a cache line apart
            prefetch(index.sequences.items, position)
            prefetch(index.sequences.ages, position)
            prefetch(index.sequences.preferences, position)
        add_next_items(index, anchors, anchor, total, sums)


@inline
def add_next_items(
    index: SequenceIndex, anchors: Anchors, anchor: int, total: float, sums: np.ndarray
) -> tuple[int, int]:
    """Add `total` × an anchor's weight × the step's × the preference, for each item in reach.

    Returns the span of the sequences that holds those items.
    """
    items, preferences, _, ages, _ = index.sequences
    user, middle = anchors.users[anchor], signed(anchors.positions[anchor])
    row_start, row_stop = signed(index.indptr[user]), signed(index.indptr[user + 1])
    weight, age = total * anchors.weights[anchor], signed(ages[middle])
    # If more than _MOST_TIED items share this age, the place at `edge` is one of theirs.
    edge = row_start + (age - _MOST_TIED) // 2 - 1
    is_crowded = edge >= row_start and ages[edge] == age
    # However many items share a time, those in reach are within twice as many places.
    start, stop = max(row_start, middle - AFTER), min(row_stop, middle + 2 * BEFORE + 1)
    while start > max(row_start, middle - 2 * AFTER) and age - ages[start - 1] <= 2 * AFTER:
        start -= 1
    for entry in range(unsigned(start), unsigned(stop)):
        step = age - ages[entry]
        if step < -2 * BEFORE:
            break
        if step <= 2 * AFTER and (step or not (is_crowded or entry == middle)):
            step_weight = index.step_weights[unsigned(step + 2 * BEFORE)]
            sums[items[entry]] += weight * step_weight * preferences[entry]
    return start, stop
