"""Ranks items by relevance: finds neighbours, weighs them, and sums what they liked."""

from functools import cached_property

import numpy as np

from skmini._core.threads import Team
from skmini.recommender._buffers import aligned_zeros, with_padding
from skmini.recommender._likings import FULL_LIKING, Likings, find_slots
from skmini.recommender._matrix import Rows, rows_of
from skmini.recommender._neighborhoods import (
    SIZE_POWER,
    ChoiceIndex,
    Neighborhoods,
    find_neighborhoods,
    make_neighborhoods,
)
from skmini.recommender._queries import (
    Queries,
    chunk_size,
    group_by_query,
    history_span,
    stable_order,
)
from skmini.recommender._relevance import (
    Candidates,
    LikingIndex,
    TopLists,
    list_best_items,
    make_top_lists,
    score_items,
)
from skmini.recommender._ridge import N_VECTORS, solve_ridge
from skmini.recommender._settings import Settings
from skmini.recommender._tally import Tally, make_tally

_RIDGE_SHRINKAGE = 40.0  # a neighbour's penalty grows with the length of its history plus this
_RIDGE_STEPS = 20  # about as many passes over a neighbourhood as a ridge solution takes


class Ranker:
    """Ranks items for users, given all users' likings and the sizes of their histories."""

    def __init__(self, likings: Likings, user_sizes: np.ndarray, settings: Settings) -> None:
        self.likings = likings
        self._settings, self._user_sizes = settings, user_sizes
        n_users, n_items = likings.tail.shape
        self._n_neighbors = settings.count_ranking_neighbors(n_users)
        self._is_ridge = settings.ranking_weights == "ridge"
        n_passes = _RIDGE_STEPS if self._is_ridge else 1
        self._steps_per_query = n_passes * (likings.by_item.nnz + n_items) + 64 * self._n_neighbors

        all_ids = np.arange(max(n_users, n_items), dtype=np.uint32)
        user_scales = (np.maximum(user_sizes, 1) + settings.ranking_shrinkage) ** -SIZE_POWER
        slots = find_slots(likings.head_items, n_items)
        self._choices = ChoiceIndex(
            rows_of(likings.by_item),
            slots,
            likings.chosen,
            user_scales,
            all_ids,
            settings.min_overlap,
        )
        starts, *entries = rows_of(likings.tail)
        tail = Rows(starts, *map(with_padding, entries))
        self._index = LikingIndex(likings.head_items, likings.head, tail, all_ids)

        popularity = np.diff(likings.by_item.indptr)
        self._popular = stable_order(-popularity).astype(np.uint32)
        discount = 0.0 if self._is_ridge else settings.popularity_discount
        self._discounts = 1 / (1 + popularity / max(1, np.count_nonzero(user_sizes)) * discount)

    def candidates(self, allowed: np.ndarray | None, exclude_seen: bool) -> Candidates:
        """Describe the items that a mask allows, or all."""
        if allowed is None:
            return Candidates(self._discounts, self._popular, exclude_seen)
        popular = self._popular[allowed[self._popular]]
        return Candidates(self._discounts * allowed, popular, exclude_seen)

    def recommend(self, queries: Queries, n: int, candidates: Candidates, team: Team) -> TopLists:
        """List up to `n` candidates for each query."""
        n_queries = len(queries.rows)
        lists = make_top_lists(n_queries, max(1, min(n, len(candidates.popular))))

        def work(start: int, stop: int, thread: int) -> None:
            part, scratch = queries.part(start, stop), self._make_item_scratch()
            found = self._find(part, scratch)
            list_best_items(self._index, part, found, candidates, *scratch, lists.part(start, stop))

        team.map(work, n_queries, chunk_size(n_queries, self._steps_per_query, team), "Ranking")
        return lists

    def score(self, queries: Queries, items: np.ndarray, team: Team) -> np.ndarray:
        """Return the relevance of one item to each query; 0 if either is unknown."""
        order, distinct, starts = group_by_query(np.where(items >= 0, queries.rows, -1))
        queries, targets = queries._replace(rows=distinct), items[order]
        grouped, scores = np.empty(len(order)), np.zeros(len(items))

        def work(start: int, stop: int, thread: int) -> None:
            scratch = self._make_item_scratch()
            found = self._find(queries.part(start, stop), scratch)
            spans = starts[start : stop + 1]
            score_items(self._index, found, spans, targets, self._discounts, *scratch, grouped)

        size = chunk_size(len(distinct), self._steps_per_query, team)
        team.map(work, len(distinct), size, "Predicting")
        scores[order] = grouped
        return scores

    def neighbors(self, query: Queries) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return one query's neighbours, their similarities and their weights."""
        found = self._find(query, self._make_item_scratch())
        n = found.sizes[0]
        start, stop = history_span(query, 0)
        similarities = found.closeness[0, :n] / max(1, stop - start) ** (1 - SIZE_POWER)
        return found.users[0, :n], similarities, found.weights[0, :n] * found.units[0]

    def opinions(self, item: int) -> tuple[np.ndarray, np.ndarray, float]:
        """Return who chose an item, in order, their likings from 0 to 1, and its discount."""
        starts, users, likings = self._choices.choosers
        entries = slice(starts[item], starts[item + 1])
        return users[entries], likings[entries] / FULL_LIKING, self._discounts[item]

    def _find(self, queries: Queries, item_scratch: tuple[np.ndarray, Tally]) -> Neighborhoods:
        found = make_neighborhoods(len(queries.rows), self._n_neighbors)
        n_blocks, n_users = self.likings.chosen.shape
        masks = np.zeros(n_blocks, np.uint64)
        find_neighborhoods(self._choices, queries, masks, make_tally(n_users), found)
        if self._is_ridge:
            vectors = tuple(np.empty((N_VECTORS, self._n_neighbors)))
            solve_ridge(self._index, queries, self._penalties, *item_scratch, vectors, found)
        return found

    @cached_property
    def _penalties(self) -> np.ndarray:
        return self._settings.ridge_penalty * (self._user_sizes + _RIDGE_SHRINKAGE)

    def _make_item_scratch(self) -> tuple[np.ndarray, Tally]:
        return aligned_zeros(self.likings.head.shape[1:], np.int32), make_tally(
            len(self._discounts)
        )
