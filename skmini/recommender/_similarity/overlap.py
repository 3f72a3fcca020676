"""Finds the users who chose the most similar items, whatever they thought of them."""

from typing import NamedTuple

import numpy as np

from skmini._core.csr import CSR
from skmini._core.jit import kernel, subroutine, unsigned
from skmini._core.jit.dot import dot
from skmini._core.jit.masks import popcount
from skmini.recommender._data.interactions import (
    row_size,
)
from skmini.recommender._primitives.accumulator import EVERYTHING, Accumulator, is_few, take_best
from skmini.recommender._primitives.queries import Queries, history_span
from skmini.recommender._ranking.preferences import BLOCK

# The similarity is shared / (size_u ** (1 - SIZE_POWER) * (size_v + shrinkage) ** SIZE_POWER).
# Cosine has 0.5, and favours users who chose nearly everything.
SIZE_POWER = 0.7
# All the weights of a neighbourhood add up to about this, so a sum of preferences fits in int32.
TOTAL_WEIGHT = 1 << 24
# In a full neighbourhood, similarities are measured from this share of the lowest.
_TAPER = 0.75


class ChoiceIndex(NamedTuple):
    """Who chose what: see `Preferences`."""

    item_users: CSR  # of each item
    slots: np.ndarray
    chosen: np.ndarray
    user_scales: np.ndarray  # (size_v + shrinkage) ** -SIZE_POWER
    all_ids: np.ndarray
    min_overlap: int


class Neighborhoods(NamedTuple):
    """Query `q` has the neighbours `users[q, :sizes[q]]`, in no set order.

    A neighbour's real weight is `weights[q, n] * units[q]`.
    """

    sizes: np.ndarray
    users: np.ndarray
    closeness: np.ndarray  # the similarity, without the factor that depends on the query alone
    weights: np.ndarray
    units: np.ndarray


def make_neighborhoods(n_queries: int, n_neighbors: int) -> Neighborhoods:
    """Return room for so many neighbourhoods."""
    shape = n_queries, n_neighbors
    return Neighborhoods(
        np.empty(n_queries, np.int64),
        np.empty(shape, np.uint32),
        np.empty(shape),
        np.empty(shape, np.int32),
        np.empty(n_queries),
    )


@kernel
def find_neighborhoods(
    index: ChoiceIndex,
    queries: Queries,
    masks: np.ndarray,
    accumulator: Accumulator,
    found: Neighborhoods,
) -> None:
    """Fill `found`, with weights made from the similarities. `masks` has a 0 for each block."""
    n_neighbors = found.users.shape[1]
    for query in range(len(queries.rows)):
        n_touched = _count_shared_items(index, queries, query, masks, accumulator)
        if queries.are_training_users and queries.rows[query] >= 0:
            accumulator.sums[queries.rows[query]] = 0
        size = take_best(
            accumulator, n_touched, index.min_overlap, index.user_scales, n_neighbors, index.all_ids
        )
        found.sizes[query] = size
        lowest = np.inf
        for at in range(size):
            found.users[query, at] = accumulator.best.ids[at]
            found.closeness[query, at] = accumulator.best.scores[at]
            lowest = min(lowest, accumulator.best.scores[at])
        origin = _TAPER * lowest if size == n_neighbors else 0.0
        weights = accumulator.best.scores
        for at in range(size):
            weights[at] = (weights[at] - origin) * np.sqrt(weights[at] - origin)
        round_weights(weights, size, found.weights[query])
        found.units[query] = 1 / TOTAL_WEIGHT


@subroutine
def round_weights(weights: np.ndarray, size: int, rounded: np.ndarray) -> float:
    """Scale weights to integers whose sizes add up to TOTAL_WEIGHT; return what 1 stands for."""
    signs = rounded
    for at in range(size):
        signs[at] = -1 if weights[at] < 0 else 1
    total = dot(weights, signs, size)
    factor = TOTAL_WEIGHT / total if total > 0 else 0.0
    for at in range(size):
        rounded[at] = np.rint(weights[at] * factor)
    return total / TOTAL_WEIGHT


@subroutine
def _count_shared_items(
    index: ChoiceIndex, queries: Queries, query: int, masks: np.ndarray, accumulator: Accumulator
) -> int:
    """Accumulator the items that each user shares with a query; return the number touched."""
    start, stop = history_span(queries, query)
    items, counts = queries.histories.indices, accumulator.sums
    starts, item_users = index.item_users.indptr, index.item_users.indices
    n_choices = n_head_choices = 0
    for entry in range(start, stop):
        n = row_size(index.item_users, items[entry])
        n_choices += n
        n_head_choices += n if index.slots[items[entry]] >= 0 else 0
    is_listed = is_few(accumulator, n_choices)
    # Comparing a block's bits costs about a quarter of what visiting one chooser does.
    uses_bits = not is_listed and 4 * n_head_choices > len(masks) * len(counts)

    n_touched = 0
    for entry in range(start, stop):
        item = items[entry]
        slot = index.slots[item]
        if uses_bits and slot >= 0:
            masks[slot // BLOCK] |= np.uint64(1) << np.uint64(slot % BLOCK)
            continue
        for at in range(starts[item], starts[item + 1]):
            user = item_users[at]
            counts[user] += 1
            if is_listed:
                accumulator.touched[unsigned(n_touched)] = user
                n_touched += 1
    for block in range(len(masks)):
        mask, masks[block] = masks[block], 0
        if mask:
            for user in range(len(counts)):
                counts[user] += popcount(index.chosen[block, user] & mask)
    return n_touched if is_listed else EVERYTHING
