"""Ranks items by relevance: finds neighbours, weighs them, and sums what they liked."""

from functools import partial
from typing import NamedTuple

import numpy as np

from skmini._core.csr import CSR, row_span
from skmini._core.locks import lazy_property
from skmini._core.memory import aligned_zeros
from skmini._core.parallel import Executor, ScratchPool
from skmini.recommender._data.interactions import (
    row_size,
)
from skmini.recommender._data.params import Settings
from skmini.recommender._primitives.accumulator import Accumulator, make_accumulator
from skmini.recommender._primitives.queries import (
    Candidates,
    Queries,
    TopLists,
    chunk_size,
    group_pairs,
    make_top_lists,
    stable_order,
)
from skmini.recommender._primitives.top_k import with_padding
from skmini.recommender._ranking.batches import Batch, make_batch
from skmini.recommender._ranking.preferences import FULL_LIKING, Preferences, find_slots
from skmini.recommender._ranking.ridge import Ridge
from skmini.recommender._ranking.scores import ItemSums, LikingIndex, list_best_items, score_items
from skmini.recommender._similarity.overlap import (
    SIZE_POWER,
    ChoiceIndex,
    Neighborhoods,
    find_neighborhoods,
    make_neighborhoods,
)

_RIDGE_PASSES = (
    4  # ridge weights take about as long as so many passes over all preferences, at worst
)


class _Scratch(NamedTuple):
    """One thread's space for the kernels."""

    masks: np.ndarray
    by_user: Accumulator
    by_item: ItemSums


class Ranker:
    """Ranks items for users, given all users' preferences and the sizes of their histories."""

    def __init__(
        self, preferences: Preferences, user_sizes: np.ndarray, settings: Settings
    ) -> None:
        self.preferences = preferences
        self._settings, self._user_sizes = settings, user_sizes
        n_users, n_items = preferences.tail.shape
        self._n_neighbors = settings.count_ranking_neighbors(n_users)
        self._is_ridge = settings.ranking_weights == "ridge"
        n_passes = _RIDGE_PASSES if self._is_ridge else 1
        self._steps_per_query = n_passes * (preferences.by_item.nnz + n_items)
        self._steps_per_query += 64 * self._n_neighbors

        all_ids = np.arange(max(n_users, n_items), dtype=np.uint32)
        user_scales = (np.maximum(user_sizes, 1) + settings.ranking_shrinkage) ** -SIZE_POWER
        slots = find_slots(preferences.head_items, n_items)
        self._choices = ChoiceIndex(
            preferences.by_item,
            slots,
            preferences.chosen,
            user_scales,
            all_ids,
            settings.min_overlap,
        )
        starts, items, values, _ = preferences.tail
        tail = CSR(starts, with_padding(items), with_padding(values), n_items)
        self._index = LikingIndex(
            preferences.head_items, preferences.head, tail, preferences.by_item, all_ids
        )
        self._scratch = ScratchPool(partial(_make_scratch, preferences))

        popularity = preferences.by_item.row_sizes()
        self._popular = stable_order(-popularity).astype(np.uint32)
        discount = 0.0 if self._is_ridge else settings.popularity_discount
        self._discounts = 1 / (1 + popularity / max(1, np.count_nonzero(user_sizes)) * discount)

    def candidates(self, allowed: np.ndarray | None, exclude_seen: bool) -> Candidates:
        """Describe the items that a mask allows, or all."""
        if allowed is None:
            return Candidates(self._discounts, self._popular, exclude_seen)
        popular = self._popular[allowed[self._popular]]
        return Candidates(self._discounts * allowed, popular, exclude_seen)

    def recommend(
        self, queries: Queries, n: int, candidates: Candidates, executor: Executor
    ) -> TopLists:
        """List up to `n` candidates for each query."""
        n_queries = len(queries.rows)
        lists = make_top_lists(n_queries, max(1, min(n, len(candidates.popular))))

        def work(start: int, stop: int, thread: int) -> None:
            part, out = queries.part(start, stop), lists.part(start, stop)
            with self._scratch.borrow() as scratch:
                found, batch = self._find(part, scratch)
                list_best_items(self._index, part, found, candidates, scratch.by_item, batch, out)

        executor.map(
            work, n_queries, chunk_size(n_queries, self._steps_per_query, executor), "Ranking"
        )
        return lists

    def score(self, queries: Queries, items: np.ndarray, executor: Executor) -> np.ndarray:
        """Return the relevance of one item to each query; 0 if either is unknown."""
        distinct, targets = group_pairs(queries.rows, items)
        queries, scores = queries._replace(rows=distinct), np.zeros(len(items))

        def work(start: int, stop: int, thread: int) -> None:
            part, asked = queries.part(start, stop), targets.part(start, stop)
            with self._scratch.borrow() as scratch:
                found, batch = self._find(part, scratch)
                score_items(
                    self._index, found, asked, self._discounts, scratch.by_item, batch, scores
                )

        size = chunk_size(len(distinct), self._steps_per_query, executor)
        executor.map(work, len(distinct), size, "Predicting")
        return scores

    def neighbors(self, query: Queries) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return one query's neighbours, their similarities and their weights."""
        with self._scratch.borrow() as scratch:
            found, _ = self._find(query, scratch)
        n, history_size = found.sizes[0], row_size(query.histories, query.rows[0])
        similarities = found.closeness[0, :n] / max(1, history_size) ** (1 - SIZE_POWER)
        return found.users[0, :n], similarities, found.weights[0, :n] * found.units[0]

    def opinions(self, item: int) -> tuple[np.ndarray, np.ndarray, float]:
        """Return who chose an item, in order, their preferences from 0 to 1, and its discount."""
        item_users = self.preferences.by_item
        entries = slice(*row_span(item_users, item))
        preferences = item_users.data[entries] / FULL_LIKING
        return item_users.indices[entries], preferences, self._discounts[max(item, 0)]

    def _find(self, queries: Queries, scratch: _Scratch) -> tuple[Neighborhoods, Batch]:
        """Return the weighted neighbourhoods, and the room that suits summing over them."""
        found = make_neighborhoods(len(queries.rows), self._n_neighbors)
        find_neighborhoods(self._choices, queries, scratch.masks, scratch.by_user, found)
        batch = make_batch(self.preferences, found)
        if self._is_ridge:
            self._ridge.solve(queries, found, scratch.by_item, batch)
        return found, batch

    @lazy_property
    def _ridge(self) -> Ridge:
        return Ridge(self._index, self._user_sizes, self._settings.ridge_penalty)


def _make_scratch(preferences: Preferences) -> _Scratch:
    n_users, n_items = preferences.tail.shape
    masks = np.zeros(len(preferences.chosen), np.uint64)
    head_sums = aligned_zeros(preferences.head.shape[1:], np.int32)
    return _Scratch(
        masks, make_accumulator(n_users), ItemSums(make_accumulator(n_items), head_sums)
    )
