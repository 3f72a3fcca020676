"""Ranks items by relevance: finds neighbours, weighs them, and sums what they liked."""

from functools import partial
from typing import NamedTuple

import numpy as np

from skmini._core.csr import CSR
from skmini._core.locks import lazy_property
from skmini._core.parallel import Executor, ScratchPool
from skmini.recommender._data.params import Settings
from skmini.recommender._primitives.filters import Filters
from skmini.recommender._primitives.lists import TopLists, list_pairs, make_top_lists
from skmini.recommender._primitives.products import BATCH, FULL, Multiplier, Vectors, make_vectors
from skmini.recommender._primitives.queries import Queries, group_pairs, stable_order
from skmini.recommender._ranking import weights
from skmini.recommender._ranking.preferences import Histories, PreferenceIndex
from skmini.recommender._ranking.scores import (
    ItemScales,
    Terms,
    TimeTerms,
    list_best_items,
    score_items,
)
from skmini.recommender._ranking.sequences import Anchors, SequenceIndex, make_anchors, step_weights
from skmini.recommender._ranking.trend import TimeWeights, measure_trend, weigh_by_absence
from skmini.recommender._similarity.overlap import OverlapSearch

_FEW_CELLS = 20_000  # a much smaller matrix never counts as dense
_TREND_PENALTY = 2.5  # the ridge penalty grows by this share for each unit of trend
_STEADY_REPEATS = 0.6  # the share of the trend's exponent that repeats are spared
_N_POPULAR = 100  # the items that `popularity_weight` adds to
_OLDEST = 1000  # older items weigh as much as one of this age
_MOST_PER_CHUNK, _CELLS_PER_CHUNK = 128, 1 << 20


class Workspace(NamedTuple):
    """One thread's scratch space."""

    to_users: Multiplier
    to_items: Multiplier
    solver: weights.Solver
    anchors: Anchors | None


class Ranker:
    """Ranks items for rows of some `Histories`. A negative row has no history."""

    def __init__(self, index: PreferenceIndex, settings: Settings, n_neighbors: int) -> None:
        self.index, self._settings = index, settings
        by_item, (matrix, times) = index.by_item, index.users.interactions
        sizes, popularity = matrix.row_sizes(), by_item.row_sizes()
        self._n_neighbors = n_neighbors
        self._search = OverlapSearch(sizes, settings.ranking_shrinkage, settings.min_overlap)
        self._scale = None if settings.is_implicit else weights.measure_scale(matrix.data)
        # Ridge discounts popular items, which a trend needs to choose among: so weaken it.
        penalty = settings.ridge_penalty * (1 + _TREND_PENALTY * settings.trend)
        self._penalties = penalty * (sizes + weights.RIDGE_SHRINKAGE)
        self._is_ridge = settings.ranking_weights == "ridge"

        n_users = max(1, int(np.count_nonzero(sizes)))
        if self._is_ridge:  # which discounts popular items by itself
            scales, self._rarities = _scales_for_density(by_item, n_users), None
        else:
            scales = 1 / (1 + settings.popularity_discount / n_users * popularity)
            self._rarities = weights.measure_rarities(popularity)
        popular, self._trend = stable_order(-popularity), None
        rises, shares = np.ones(len(scales)), np.zeros(len(scales))
        if times is not None and settings.trend and matrix.nnz:
            self._trend = trend = measure_trend(index.users.interactions, settings.is_implicit)
            popular = popular[np.argsort(-trend.counts[popular], kind="stable")]
            rises, top = trend.ratios**settings.trend, popular[:_N_POPULAR]
            shares[top] = trend.counts[top] / trend.counts.sum()
        self.items = ItemScales(scales, scales * (rises - 1), popular.astype(np.uint32))

        self._time_terms = None
        if index.users.sequences is not None and index.offsets is not None:
            places = index.users.sequences, by_item.with_data(index.offsets)
            now = self._trend.now if self._trend else 0.0
            self._time_terms = partial(
                TimeTerms,
                sequences=SequenceIndex(matrix.indptr, *places, step_weights(), now),
                repeat_weight=settings.repeat_weight * settings.is_implicit,
                # What people buy again follows fashion less than what they try.
                repeat_scales=rises**-_STEADY_REPEATS,
                popular_items=np.flatnonzero(shares),
                popular_shares=shares,
                rises=rises,
            )
            self._age_weights = np.maximum(np.arange(2 * _OLDEST + 1) / 2, 1) ** -settings.recency
        self.workspaces = ScratchPool(partial(_make_workspace, index, self._n_neighbors))
        # About the worst time of a query, in nanoseconds, and the cells that it takes.
        self._cost = min(matrix.nnz, 50 * matrix.n_rows) + 50 * self._n_neighbors + matrix.nnz / 16
        self._most = max(1, min(_MOST_PER_CHUNK, _CELLS_PER_CHUNK // self._n_neighbors))

    def recommend(
        self, histories: Histories, rows: np.ndarray, n: int, filters: Filters, executor: Executor
    ) -> TopLists:
        """Return up to `n` items for each row: the most relevant, and then popular ones."""
        queries = histories.queries(rows)
        if filters.included is not None:
            score = partial(self._score_for_lists, histories)
            return list_pairs(score, int(self._cost), queries, n, filters, executor)
        items, allowed = self.items, filters.allowed
        if allowed is not None:
            popular = items.popular[allowed[items.popular]]
            items = ItemScales(items.scales * allowed, items.boosts * allowed, popular)
        lists = make_top_lists(len(rows), min(n, len(items.popular)))
        exclusions = filters.exclusions(queries)

        def work(start: int, stop: int, thread: int) -> None:
            seen, excluded = (each.part(start, stop) for each in exclusions)
            with self.workspaces.borrow() as space:
                terms = self.find_terms(histories, rows[start:stop], space)
                sums, out = space.to_items.accumulator, lists.part(start, stop)
                list_best_items(*terms, items, seen, excluded, sums, out)

        executor.map(work, len(rows), self._chunk_size(len(rows), executor), "Ranking")
        return lists

    def score(
        self, histories: Histories, rows: np.ndarray, items: np.ndarray, executor: Executor
    ) -> np.ndarray:
        """Return the relevance of each (row, item) pair; 0 if either is unknown."""
        (rows, targets), scores = group_pairs(rows, items), np.zeros(len(items))

        def work(start: int, stop: int, thread: int) -> None:
            with self.workspaces.borrow() as space:
                terms = self.find_terms(histories, rows[start:stop], space)
                asked = targets.part(start, stop)
                score_items(*terms, self.items, asked, space.to_items.accumulator, scores)

        executor.map(work, len(rows), self._chunk_size(len(rows), executor), "Predicting")
        return scores

    def similar_items(self, items: np.ndarray, n: int, executor: Executor) -> TopLists:
        """Return up to `n` other items for each, by the overlap of their users."""
        by_item = self.index.by_item
        k = min(n, by_item.n_rows)
        lists = make_top_lists(len(items), k)

        def work(start: int, stop: int, thread: int) -> None:
            part, out = items[start:stop], lists.part(start, stop)
            with self.workspaces.borrow() as space:
                queries = Queries(by_item, part, True)
                users = _weigh(queries, by_item, space.to_users)
                found = self._item_search.find(users, part, k, space.to_items)
            similarities, others = found.similarities(users.sizes), found.neighbors.indices
            order = np.lexsort((others, -similarities))
            out.sizes[:], out.items[:] = found.neighbors.sizes, np.take_along_axis(others, order, 1)
            out.scores[:] = np.take_along_axis(similarities, order, 1)

        executor.map(work, len(items), self._chunk_size(len(items), executor), "Comparing")
        return lists

    def find_terms(
        self, histories: Histories, rows: np.ndarray, space: Workspace
    ) -> tuple[Terms, TimeTerms | None]:
        """Return the weighted neighbourhoods of some rows, with all else that their scores need."""
        queries, sequences, settings = histories.queries(rows), histories.sequences, self._settings
        time_weights, recency, times = TimeWeights(*np.zeros((4, len(rows)))), None, None
        if sequences is not None and self._time_terms is not None and space.anchors is not None:
            recency = weights.Recency(sequences.ages, sequences.offsets, self._age_weights)
            times = self._time_terms(queries, sequences, anchors=space.anchors)
            time_weights.sequence[:] = settings.sequence_weight
            time_weights.popularity[:] = settings.popularity_weight
            if trend := self._trend:
                weigh_by_absence(queries, sequences.times, trend.now, trend.horizon, time_weights)
        own_items = _weigh(
            queries, histories.preferences, space.to_items, self._scale, self._rarities, recency
        )
        own_rows = rows if histories.are_training_users else np.full_like(rows, -1)
        found = self._search.find(own_items, own_rows, self._n_neighbors, space.to_users)
        if self._is_ridge:
            system = self._search.scales, self._penalties, self.index.head
            weights.weigh_by_ridge(found, *system, weights.RIDGE_TOLERANCE, space.solver)
        else:
            weights.weigh_by_similarity(found, space.solver.vectors[0])
        products = space.to_items.multiply_in_batches(found.neighbors)
        return Terms(self.index.by_user, own_items, found, products, time_weights), times

    def _score_for_lists(
        self, histories: Histories, rows: np.ndarray, items: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        scores = self.score(histories, rows, items, Executor(1))
        is_fallback = scores <= 0
        keys = np.where(is_fallback, -self.popularity_ranks[items], scores)
        return keys, np.where(is_fallback, 0, scores), is_fallback

    @lazy_property
    def popularity_ranks(self) -> np.ndarray:
        """Each item's place among the popular ones, from 0."""
        return self.items.popular.argsort()

    @lazy_property
    def _item_search(self) -> OverlapSearch:
        sizes, settings = self.index.by_item.row_sizes(), self._settings
        return OverlapSearch(sizes, settings.ranking_shrinkage, settings.min_overlap)

    def _chunk_size(self, n_queries: int, executor: Executor) -> int:
        return executor.chunk_size(n_queries, self._cost, most=self._most, batch=BATCH)


def _scales_for_density(by_item: CSR, n_users: int) -> np.ndarray:
    """Return each item's factor for ridge scores, which is 1 unless users have most of the items.

    Ridge explains away what everyone has in common. In a matrix this full, popularity is the best
    guide, so it is put back.
    """
    popularity = by_item.row_sizes()
    density = by_item.nnz / (n_users * np.count_nonzero(popularity) + _FEW_CELLS)
    power = min(max(4 * density - 1, 0), 1)
    if not power:
        return np.ones(len(popularity))
    mean_preferences = by_item.row_sums(by_item.data / FULL) / np.maximum(popularity, 1)
    return ((popularity / n_users) ** 3 / np.maximum(mean_preferences, 2 / 3)) ** power


def _weigh(
    queries: Queries,
    preferences: CSR,
    space: Multiplier,
    scale: weights.RatingScale | None = None,
    rarities: np.ndarray | None = None,
    recency: weights.Recency | None = None,
) -> Vectors:
    """Return the queries' histories as weighted vectors."""
    indptr, rows = queries.histories.indptr, np.maximum(queries.rows, 0)
    vectors = make_vectors(len(rows), (indptr[rows + 1] - indptr[rows]).max())
    scratch = space.accumulator.scores
    weights.weigh_histories(queries, preferences.data, scale, rarities, recency, scratch, vectors)
    return vectors


def _make_workspace(index: PreferenceIndex, n_neighbors: int) -> Workspace:
    by_user, by_item = index.by_user, index.by_item
    anchors = None if index.offsets is None else make_anchors(n_neighbors, by_item)
    solver = weights.make_solver(n_neighbors)
    return Workspace(Multiplier(by_item, by_user), Multiplier(by_user, by_item), solver, anchors)
