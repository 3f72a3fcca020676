"""Who chose each item and how much they liked it, laid out for ranking.

The popular items, the *head*, account for nearly all the work. They are kept dense, in blocks of
64: a bit for "chose it" and a byte for the liking. The rest, the *tail*, stay sparse. A block is
admitted only if it is well filled, so memory stays proportional to the ratings. Preferences and the
sums made of them are integers, so no result depends on where the head ends.
"""

from typing import NamedTuple

import numpy as np

from skmini._core.csr import CSR, make_csr
from skmini._core.jit import kernel, subroutine
from skmini._core.jit.dot import MOST_BYTES
from skmini._core.memory import aligned_zeros
from skmini.recommender._data.interactions import (
    Patch,
    renumber,
)

FULL_LIKING = 64
BLOCK = 64

_HEAD_SHARE = 1 / 32  # the least that a block of the head is filled


class Preferences(NamedTuple):
    """The preferences of all users, from 0 to FULL_LIKING."""

    by_item: CSR  # items × users, the head included
    head_items: np.ndarray  # the item in each slot of the head; the last block may be short
    chosen: np.ndarray  # blocks × users: a bit for each slot
    head: np.ndarray  # users × slots
    tail: CSR  # users × items


def build_likings(histories: CSR, is_implicit: bool) -> Preferences:
    """Lay out a users × items matrix of ratings or counts."""
    preferences = _measure_likings(histories, is_implicit)
    by_item = preferences.transpose()
    head_items = _choose_head(by_item.row_sizes(), histories.n_rows)
    return Preferences(by_item, head_items, *_split(preferences, head_items))


def update_likings(
    old: Preferences,
    histories: CSR,
    changed: np.ndarray,
    moves: tuple[np.ndarray, np.ndarray],
    is_implicit: bool,
) -> Preferences:
    """Return the preferences of `histories`, given those from before some users' rows `changed`.

    `moves` holds the new numbers of the old users and items. CSR may not have lost an entry.
    """
    new_users, new_items = moves
    n_users, n_items = shape = histories.shape
    head_items = new_items[old.head_items].astype(np.uint32)
    preferences = _measure_likings(histories.take(changed), is_implicit)
    changed_chosen, changed_head, changed_tail = _split(preferences, head_items)

    sources = np.zeros(n_users, np.intp)  # a new user is a changed one, so any row will do
    sources[new_users] = np.arange(len(new_users))
    chosen, head = old.chosen.take(sources, axis=1), old.head.take(sources, axis=0)
    chosen[:, changed], head[changed] = changed_chosen, changed_head

    all_items = np.arange(n_items)
    tail = Patch(
        renumber(old.tail, new_users, new_items, shape),
        renumber(changed_tail, changed, all_items, shape),
    ).merged()
    by_item = Patch(
        renumber(old.by_item, new_items, new_users, (n_items, n_users)),
        renumber(preferences, changed, all_items, shape).transpose(),
    ).merged()
    return Preferences(by_item, head_items, chosen, head, tail)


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


def _measure_likings(histories: CSR, is_implicit: bool) -> CSR:
    preferences = np.empty(histories.nnz, np.uint8)
    _fill_likings(histories, 0, histories.n_rows, is_implicit, preferences)
    return histories.with_data(preferences)


def _split(preferences: CSR, head_items: np.ndarray) -> tuple[np.ndarray, np.ndarray, CSR]:
    n_users, n_items = preferences.shape
    n_blocks = -(-len(head_items) // BLOCK)
    chosen = np.zeros((n_blocks, n_users), np.uint64)
    head = aligned_zeros((n_users, n_blocks * BLOCK), np.uint8)
    room = preferences.nnz
    starts, items = np.zeros(n_users + 1, np.uint32), np.empty(room, np.uint32)
    tail = CSR(starts, items, np.empty(room, np.uint8), n_items)
    slots = find_slots(head_items, n_items)
    _deal_likings(preferences, 0, preferences.n_rows, slots, chosen, head, tail)
    n = starts[-1]
    return chosen, head, make_csr(starts, items[:n].copy(), tail.data[:n].copy(), n_items)


@kernel
def _fill_likings(
    histories: CSR, start: int, stop: int, is_implicit: bool, preferences: np.ndarray
) -> None:
    """Write the liking of each entry of some rows. It depends on that row alone."""
    for user in range(start, stop):
        first, last = histories.indptr[user], histories.indptr[user + 1]
        if first < last and is_implicit:
            _like_counts(histories.data[first:last], preferences[first:last])
        elif first < last:
            _like_ratings(histories.data[first:last], preferences[first:last])


@subroutine
def _like_ratings(ratings: np.ndarray, preferences: np.ndarray) -> None:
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
        preferences[at] = np.int32(liking * FULL_LIKING + 0.5)


@subroutine
def _like_counts(counts: np.ndarray, preferences: np.ndarray) -> None:
    """A liking rises from 1/2 to 1 with log(1 + count), up to the user's highest count."""
    highest = 0.0
    for at in range(len(counts)):
        highest = max(highest, counts[at])
    ceiling = np.log1p(highest)
    for at in range(len(counts)):
        share = 1.0 if counts[at] == highest else np.log1p(counts[at]) / ceiling
        preferences[at] = np.int32((1 + share) * FULL_LIKING / 2 + 0.5)


@kernel
def _deal_likings(
    preferences: CSR,
    start: int,
    stop: int,
    slots: np.ndarray,
    chosen: np.ndarray,
    head: np.ndarray,
    tail: CSR,
) -> None:
    """Copy each entry of some rows either to the head, or to the end of the tail."""
    n_tail = np.int64(tail.indptr[start])
    for user in range(start, stop):
        for entry in range(preferences.indptr[user], preferences.indptr[user + 1]):
            item, liking = preferences.indices[entry], preferences.data[entry]
            slot = slots[item]
            if slot < 0:
                tail.indices[n_tail], tail.data[n_tail] = item, liking
                n_tail += 1
            else:
                chosen[slot // BLOCK, user] |= np.uint64(1) << np.uint64(slot % BLOCK)
                head[user, slot] = liking
        tail.indptr[user + 1] = n_tail
