"""Turns ratings and counts into preferences, and indexes them by user and by item.

A preference is a byte from 0 to FULL. It depends on its user's own row alone, so an update changes
only the rows of the users that it names.
"""

from typing import NamedTuple

import numpy as np

from skmini._core.csr import CSR
from skmini._core.jit import kernel
from skmini._core.locks import lazy_property
from skmini._core.memory import aligned_zeros, as_readonly
from skmini.recommender._data.interactions import Interactions, Patch, renumber, renumber_indices
from skmini.recommender._primitives.products import FULL
from skmini.recommender._primitives.queries import Queries, stable_order
from skmini.recommender._ranking.sequences import Sequences, build_sequences

BLOCK = 64  # items in a block of the head
MOST_HEAD_ITEMS = 4 * BLOCK

_LEAST_FILL = 1 / 32  # of each block but the first
_ROWS_AT_ONCE = 1 << 14


class Head(NamedTuple):
    """All preferences, in few columns whose products come close to those of the whole rows."""

    columns: np.ndarray  # users × the most popular items, in whole blocks
    tails: np.ndarray  # one more column, which pools the other items


class Histories(NamedTuple):
    """Users' interactions as ranking reads them. A training user is no neighbour of their own."""

    interactions: Interactions
    preferences: CSR
    sequences: Sequences | None
    are_training_users: bool

    def queries(self, rows: np.ndarray) -> Queries:
        return Queries(self.interactions.matrix, rows, self.are_training_users)


def build_histories(
    interactions: Interactions, is_implicit: bool, are_training_users: bool
) -> Histories:
    """Return the histories of some interactions, which hold no count of 0."""
    matrix, times = interactions
    levels = np.empty(matrix.nnz, np.uint8)
    (_map_counts if is_implicit else _map_ratings)(matrix, levels)
    preferences = matrix.with_data(levels)
    sequences = None if times is None else build_sequences(preferences, times)
    return Histories(interactions, preferences, sequences, are_training_users)


class PreferenceIndex:
    """The training users' histories, and their preferences by item."""

    def __init__(self, users: Histories, by_item: CSR, offsets: np.ndarray | None) -> None:
        self.users, self.by_user, self.by_item = users, users.preferences, by_item
        self.offsets = offsets  # those of `Sequences`, for each entry of `by_item`

    @classmethod
    def build(cls, interactions: Interactions, is_implicit: bool) -> "PreferenceIndex":
        """Index all the interactions."""
        users = build_histories(interactions, is_implicit, True)
        return cls(users, *_transpose(users.preferences, users.sequences))

    def updated(
        self,
        interactions: Interactions,
        changed: np.ndarray,
        moves: tuple[np.ndarray, np.ndarray],
        is_implicit: bool,
    ) -> "PreferenceIndex":
        """Return the index of `interactions`, in which only the `changed` users' rows are new.

        `moves` holds the new numbers of the old users and items. No row may have lost an entry.
        """
        shape = interactions.matrix.shape
        _, rows, new, _ = build_histories(interactions.take_rows(changed), is_implicit, True)
        rows = renumber(rows, changed, np.arange(shape[1]), shape)
        columns, new_offsets = _transpose(rows, new)
        by_user = Patch(renumber(self.by_user, *moves, shape), rows)
        by_item = Patch(renumber(self.by_item, moves[1], moves[0], columns.shape), columns)
        preferences = interactions.matrix.with_data(by_user.apply(self.by_user.data, rows.data))
        old, sequences, offsets = self.users.sequences, None, None
        if old is not None and new is not None:
            old = old._replace(items=renumber_indices(old.items, moves[1]))
            sequences = Sequences(*map(by_user.apply, old, new))
            offsets = by_item.apply(self.offsets, new_offsets)  # type: ignore[arg-type]
        users = Histories(interactions, preferences, sequences, True)
        return PreferenceIndex(users, by_item.merged(columns.data), offsets)

    @lazy_property
    def head(self) -> Head:
        """The dense part that ridge weights are solved with."""
        n_users, popularity = self.by_user.n_rows, self.by_item.row_sizes()
        items = stable_order(-popularity)[:MOST_HEAD_ITEMS]
        fills = np.add.reduceat(popularity[items], np.arange(0, len(items), BLOCK)) / BLOCK
        width = BLOCK * max(1, int(np.count_nonzero(fills >= _LEAST_FILL * n_users)))
        head = aligned_zeros((n_users, width), np.uint8)
        for slot, item in enumerate(items[:width].tolist()):
            entries = slice(self.by_item.indptr[item], self.by_item.indptr[item + 1])
            head[:, slot][self.by_item.indices[entries]] = self.by_item.data[entries]
        rest = np.delete(popularity, items[:width]).astype(float)
        overlap = (rest @ rest) / max(rest.sum(), 1) ** 2  # of two random entries of the tail
        parts = np.array_split(head, 1 + n_users // _ROWS_AT_ONCE)  # which bounds the copy in each
        in_head = np.concatenate([np.count_nonzero(part, axis=1) for part in parts])
        return Head(head, (self.by_user.row_sizes() - in_head) * np.sqrt(overlap))


def _transpose(preferences: CSR, sequences: Sequences | None) -> tuple[CSR, np.ndarray | None]:
    if sequences is None:
        return preferences.transpose(), None
    offsets = as_readonly(preferences.with_data(sequences.offsets).transpose().data)
    return preferences.transpose(), offsets


@kernel
def _map_ratings(ratings: CSR, preferences: np.ndarray) -> None:
    """A preference rises from 0 to 1 as the z-score in its row goes from -4/3 to -2/3."""
    for user in range(len(ratings.indptr) - 1):
        start, stop = ratings.indptr[user], ratings.indptr[user + 1]
        # Measured from the first rating, so that equal ratings have a spread of exactly 0.
        origin, total, squares = ratings.data[start] if start < stop else 0.0, 0.0, 0.0
        for entry in range(start, stop):
            total += ratings.data[entry] - origin
            squares += (ratings.data[entry] - origin) * (ratings.data[entry] - origin)
        mean = total / max(stop - start, 1.0)
        variance = squares / max(stop - start, 1.0) - mean * mean
        slope = 1.5 / np.sqrt(variance) if variance > 0 else 0.0
        for entry in range(start, stop):
            preference = min(max((ratings.data[entry] - origin - mean) * slope + 2, 0.0), 1.0)
            preferences[entry] = np.int32(preference * FULL + 0.5)


@kernel
def _map_counts(counts: CSR, preferences: np.ndarray) -> None:
    """A preference rises from 1/2 to 1 with log(1 + count), up to the row's highest count."""
    for user in range(len(counts.indptr) - 1):
        highest = 0.0
        for entry in range(counts.indptr[user], counts.indptr[user + 1]):
            highest = max(highest, counts.data[entry])
        ceiling = np.log1p(highest)
        for entry in range(counts.indptr[user], counts.indptr[user + 1]):
            count = counts.data[entry]
            share = 1.0 if count == highest else np.log1p(count) / ceiling
            preferences[entry] = np.int32((1 + share) * FULL / 2 + 0.5)
