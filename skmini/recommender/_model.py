"""A fitted recommender in terms of user and item numbers. Each index is built on first use."""

import numpy as np

from skmini._core.locks import lazy_property
from skmini._core.parallel import Executor
from skmini.recommender._data.interactions import Interactions, renumber
from skmini.recommender._data.params import Settings
from skmini.recommender._primitives.filters import Filters
from skmini.recommender._primitives.lists import TopLists, list_pairs
from skmini.recommender._ranking.preferences import Histories, PreferenceIndex, build_histories
from skmini.recommender._ranking.ranker import Ranker
from skmini.recommender._rating.predictor import Profiles, RatingPredictor

_MOST_PATCHED = 1 / 8  # if the changed users have a larger share of the entries, rebuild the index


class Model:
    """Answers for rows of `histories`, which are new users, or for its own if that is None.

    Negative rows and items are unknown ones.
    """

    def __init__(self, interactions: Interactions, settings: Settings) -> None:
        self.interactions, self.ratings, self.settings = interactions, interactions.matrix, settings

    @lazy_property
    def positive(self) -> Interactions:
        return self.without_zero_counts(self.interactions)

    @lazy_property
    def predictor(self) -> RatingPredictor:
        return RatingPredictor(self.ratings, self.settings)

    @lazy_property
    def index(self) -> PreferenceIndex:
        return PreferenceIndex.build(self.positive, self.settings.is_implicit)

    @lazy_property
    def ranker(self) -> Ranker:
        n_neighbors = self.settings.count_ranking_neighbors(self.ratings)
        return Ranker(self.index, self.settings, n_neighbors)

    def with_settings(self, settings: Settings) -> "Model":
        """Return a model of the same interactions and feedback, which shares this one's index."""
        model = Model(self.interactions, settings)
        vars(model).update({key: vars(self)[key] for key in {"index", "positive"} & {*vars(self)}})
        return model

    def updated(
        self, changes: Interactions, moves: tuple[np.ndarray, np.ndarray], settings: Settings
    ) -> "Model":
        """Return the model with `changes`, given the new numbers of its rows and columns."""
        old = self.interactions._replace(
            matrix=renumber(self.ratings, *moves, changes.matrix.shape)
        )
        model = Model(old.updated(changes, settings.is_implicit), settings)
        changed = np.flatnonzero(changes.matrix.row_sizes())
        n_entries = model.ratings.row_sizes()[changed].sum()
        if "index" in vars(self) and 0 < n_entries <= _MOST_PATCHED * model.ratings.nnz:
            model.index = self.index.updated(model.positive, changed, moves, settings.is_implicit)
        return model

    def without_zero_counts(self, histories: Interactions) -> Interactions:
        """Drop the entries that stand for no interaction: a count of 0, but not a rating of 0."""
        if self.settings.is_implicit and not histories.matrix.data.all():
            return histories.keep(histories.matrix.data > 0)
        return histories

    def histories(self, new_users: Interactions | None) -> Histories:
        """Return users as the ranker takes them. Histories without times are taken to be of now."""
        if new_users is None:
            return self.index.users
        matrix, times = self.without_zero_counts(new_users)
        if self.interactions.times is not None and times is None:
            times = matrix.with_data(np.full(matrix.nnz, np.inf)).data
        return build_histories(Interactions(matrix, times), self.settings.is_implicit, False)

    def profiles(self, new_users: Interactions | None) -> Profiles:
        """Return users as the predictor takes them."""
        return self.predictor.profiles(None if new_users is None else new_users.matrix)

    def predict(
        self,
        histories: Interactions | None,
        rows: np.ndarray,
        items: np.ndarray,
        executor: Executor,
    ) -> np.ndarray:
        """Return each pair's rating, or its relevance if the feedback is implicit."""
        if self.settings.is_implicit:
            return self.ranker.score(self.histories(histories), rows, items, executor)
        return self.predictor.predict(self.profiles(histories), rows, items, executor).ratings

    def recommend(
        self,
        histories: Interactions | None,
        rows: np.ndarray,
        n: int,
        executor: Executor,
        rank_by: str,
        filters: Filters,
    ) -> TopLists:
        """Return up to `n` items for each row. One without a history gets the popular items."""
        if rank_by == "relevance":
            return self.ranker.recommend(self.histories(histories), rows, n, filters, executor)
        predictor, profiles = self.predictor, self.profiles(histories)

        def score(rows: np.ndarray, items: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            ratings, _, is_backed = predictor.predict(profiles, rows, items, Executor(1))
            keys, is_cold = ratings, ~profiles.centers.has_history[np.maximum(rows, -1)]
            if is_cold.any():
                keys = np.where(is_cold, -self.ranker.popularity_ranks[items], ratings)
            return keys, ratings, ~is_backed

        queries = profiles.queries(rows)
        return list_pairs(score, predictor.steps_per_query, queries, n, filters, executor)
