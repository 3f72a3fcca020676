"""Who chose each item and how much they liked it, laid out for ranking.

The popular items, the *head*, account for nearly all the work. They are kept dense, in blocks of
64: a bit for "chose it" and a byte for the liking. The rest, the *tail*, stay sparse. A block is
admitted only if it is well filled, so memory stays proportional to the ratings. Likings and the
sums made of them are integers, so no result depends on where the head ends.
"""

from typing import NamedTuple

import numpy as np

from skmini._core.jit import kernel, subroutine
from skmini._core.jit.dot import MOST_BYTES
from skmini._core.memory import aligned_zeros
from skmini.recommender._data.interactions import Rows, make_rows, transpose
from skmini.recommender._data.updates import overwrite, renumber

FULL_LIKING = 64
BLOCK = 64

_HEAD_SHARE = 1 / 32  # the least that a block of the head is filled


class Likings(NamedTuple):
    """The likings of all users, from 0 to FULL_LIKING."""

    by_item: Rows  # items × users, the head included
    head_items: np.ndarray  # the item in each slot of the head; the last block may be short
    chosen: np.ndarray  # blocks × users: a bit for each slot
    head: np.ndarray  # users × slots
    tail: Rows  # users × items


def build_likings(histories: Rows, is_implicit: bool) -> Likings:
    """Lay out a users × items matrix of ratings or counts."""
    likings = _measure_likings(histories, is_implicit)
    by_item = transpose(likings)
    head_items = _choose_head(by_item.sizes(), histories.n_rows)
    return Likings(by_item, head_items, *_split(likings, head_items))


def update_likings(
    old: Likings,
    histories: Rows,
    changed: np.ndarray,
    moves: tuple[np.ndarray, np.ndarray],
    is_implicit: bool,
) -> Likings:
    """Return the likings of `histories`, given those from before some users' rows `changed`.

    `moves` holds the new numbers of the old users and items. Rows may not have lost an entry.
    """
    new_users, new_items = moves
    n_users, n_items = shape = histories.shape
    head_items = new_items[old.head_items].astype(np.uint32)
    likings = _measure_likings(histories.take(changed), is_implicit)
    changed_chosen, changed_head, changed_tail = _split(likings, head_items)

    sources = np.zeros(n_users, np.intp)  # a new user is a changed one, so any row will do
    sources[new_users] = np.arange(len(new_users))
    chosen, head = old.chosen.take(sources, axis=1), old.head.take(sources, axis=0)
    chosen[:, changed], head[changed] = changed_chosen, changed_head

    all_items = np.arange(n_items)
    tail = overwrite(
        renumber(old.tail, new_users, new_items, shape),
        renumber(changed_tail, changed, all_items, shape),
    )
    by_item = overwrite(
        renumber(old.by_item, new_items, new_users, (n_items, n_users)),
        transpose(renumber(likings, changed, all_items, shape)),
    )
    return Likings(by_item, head_items, chosen, head, tail)


def find_slots(head_items: np.ndarray, n_items: int) -> np.ndarray:
    """Return each item's slot in the head, or -1."""
    slots = np.full(n_items, -1, np.int32)
    slots[head_items] = np.arange(len(head_items))
    return slots


def _choose_head(popularity: np.ndarray, n_users: int) -> np.ndarray:
    ranked = np.argsort(-popularity)
    per_block = np.add.reduceat(popularity[ranked], np.arange(0, len(ranked), BLOCK))
    n_blocks = np.count_nonzero(per_block >= _HEAD_SHARE * BLOCK * n_users)
    return ranked[: min(n_blocks * BLOCK, MOST_BYTES)].astype(np.uint32)


def _measure_likings(histories: Rows, is_implicit: bool) -> Rows:
    likings = np.empty(histories.n_entries, np.uint8)
    for start, stop in histories.chunks():
        _fill_likings(histories, start, stop, is_implicit, likings)
    return histories.with_values(likings)


def _split(likings: Rows, head_items: np.ndarray) -> tuple[np.ndarray, np.ndarray, Rows]:
    n_users, n_items = likings.shape
    n_blocks = -(-len(head_items) // BLOCK)
    chosen = np.zeros((n_blocks, n_users), np.uint64)
    head = aligned_zeros((n_users, n_blocks * BLOCK), np.uint8)
    room = likings.n_entries
    starts, items = np.zeros(n_users + 1, np.uint32), np.empty(room, np.uint32)
    tail = Rows(starts, items, np.empty(room, np.uint8), n_items)
    slots = find_slots(head_items, n_items)
    for start, stop in likings.chunks():
        _deal_likings(likings, start, stop, slots, chosen, head, tail)
    n = starts[-1]
    return chosen, head, make_rows(starts, items[:n].copy(), tail.values[:n].copy(), n_items)


@kernel
def _fill_likings(
    histories: Rows, start: int, stop: int, is_implicit: bool, likings: np.ndarray
) -> None:
    """Write the liking of each entry of some rows. It depends on that row alone."""
    for user in range(start, stop):
        first, last = histories.starts[user], histories.starts[user + 1]
        if first < last and is_implicit:
            _like_counts(histories.values[first:last], likings[first:last])
        elif first < last:
            _like_ratings(histories.values[first:last], likings[first:last])


@subroutine
def _like_ratings(ratings: np.ndarray, likings: np.ndarray) -> None:
    """A liking rises from 0 to 1 as the rating's z-score goes from -4/3 to -2/3."""
    # Measured from the first rating, so that equal ratings have a spread of exactly 0.
    origin, total, squares = ratings[0], 0.0, 0.0
    for at in range(len(ratings)):
        total += ratings[at] - origin
        squares += (ratings[at] - origin) * (ratings[at] - origin)
    mean = total / len(ratings)
    variance = squares / len(ratings) - mean * mean
    inverse_spread = 1 / np.sqrt(variance) if variance > 0 else 0.0
    for at in range(len(ratings)):
        liking = min(max((ratings[at] - origin - mean) * (1.5 * inverse_spread) + 2, 0.0), 1.0)
        likings[at] = np.int32(liking * FULL_LIKING + 0.5)


@subroutine
def _like_counts(counts: np.ndarray, likings: np.ndarray) -> None:
    """A liking rises from 1/2 to 1 with log(1 + count), up to the user's highest count."""
    highest = 0.0
    for at in range(len(counts)):
        highest = max(highest, counts[at])
    ceiling = np.log1p(highest)
    for at in range(len(counts)):
        share = 1.0 if counts[at] == highest else np.log1p(counts[at]) / ceiling
        likings[at] = np.int32((1 + share) * FULL_LIKING / 2 + 0.5)


@kernel
def _deal_likings(
    likings: Rows,
    start: int,
    stop: int,
    slots: np.ndarray,
    chosen: np.ndarray,
    head: np.ndarray,
    tail: Rows,
) -> None:
    """Copy each entry of some rows either to the head, or to the end of the tail."""
    n_tail = np.int64(tail.starts[start])
    for user in range(start, stop):
        for entry in range(likings.starts[user], likings.starts[user + 1]):
            item, liking = likings.columns[entry], likings.values[entry]
            slot = slots[item]
            if slot < 0:
                tail.columns[n_tail], tail.values[n_tail] = item, liking
                n_tail += 1
            else:
                chosen[slot // BLOCK, user] |= np.uint64(1) << np.uint64(slot % BLOCK)
                head[user, slot] = liking
        tail.starts[user + 1] = n_tail
