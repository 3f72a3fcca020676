"""A fitted recommender in terms of user and item numbers. Each index is built on first use."""

import numpy as np

from skmini._core.locks import lazy_property
from skmini._core.parallel import Executor
from skmini.recommender._data.interactions import Rows
from skmini.recommender._data.params import Settings
from skmini.recommender._data.updates import overwrite, renumber
from skmini.recommender._primitives.lists import TopLists
from skmini.recommender._primitives.queries import Queries
from skmini.recommender._ranking.preferences import build_likings, update_likings
from skmini.recommender._ranking.ranker import Ranker
from skmini.recommender._rating.predictor import RatingPredictor
from skmini.recommender._rating.rating_order import list_by_rating

# The ranker is patched until the users or the ratings have grown by this much, and then rebuilt.
_MOST_GROWTH = 1.25


class Model:
    """Answers for rows of `histories`, a matrix of new users, or of `ratings` if that is None.

    Negative rows and items are unknown ones.
    """

    def __init__(self, ratings: Rows, settings: Settings) -> None:
        self.ratings, self.settings = ratings, settings
        self._indexed_size = np.array([ratings.n_rows, ratings.n_entries])

    @lazy_property
    def choices(self) -> Rows:
        return self.without_zero_counts(self.ratings)

    @lazy_property
    def predictor(self) -> RatingPredictor:
        return RatingPredictor(self.ratings, self.settings)

    @lazy_property
    def ranker(self) -> Ranker:
        likings = build_likings(self.choices, self.settings.is_implicit)
        return Ranker(likings, self.choices.sizes(), self.settings)

    def updated(
        self, changes: Rows, moves: tuple[np.ndarray, np.ndarray], settings: Settings
    ) -> "Model":
        """Return the model with `changes` written over it, given its rows' and columns' moves."""
        ratings = overwrite(renumber(self.ratings, *moves, changes.shape), changes)
        model = Model(ratings, settings)
        can_patch = (
            "ranker" in vars(self)
            and (model._indexed_size <= _MOST_GROWTH * self._indexed_size).all()
            and 0 < changes.n_entries == self.without_zero_counts(changes).n_entries
        )
        if can_patch:
            changed = np.flatnonzero(changes.sizes())
            likings = update_likings(
                self.ranker.likings, model.choices, changed, moves, settings.is_implicit
            )
            model.ranker = Ranker(likings, model.choices.sizes(), settings)
            model._indexed_size = self._indexed_size
        return model

    def queries(self, histories: Rows | None, rows: np.ndarray) -> Queries:
        """Return the items that some users chose."""
        if histories is None:
            return Queries(self.choices, rows, True)
        return Queries(self.without_zero_counts(histories), rows, False)

    def without_zero_counts(self, histories: Rows) -> Rows:
        """Drop the entries that stand for no choice: a count of 0, though not a rating of 0."""
        if self.settings.is_implicit and not histories.values.all():
            return histories.keep(histories.values > 0)
        return histories

    def predict(
        self, histories: Rows | None, rows: np.ndarray, items: np.ndarray, executor: Executor
    ) -> np.ndarray:
        """Return each pair's rating, or its relevance if the feedback is implicit."""
        if self.settings.is_implicit:
            return self.ranker.score(self.queries(histories, rows), items, executor)
        return self.predictor.predict(
            self.predictor.profiles(histories), rows, items, executor
        ).ratings

    def recommend(
        self,
        histories: Rows | None,
        rows: np.ndarray,
        n: int,
        executor: Executor,
        rank_by: str,
        exclude_seen: bool = True,
        allowed: np.ndarray | None = None,
    ) -> TopLists:
        """List up to `n` of the items that a mask allows, for each row."""
        queries = self.queries(histories, rows)
        candidates = self.ranker.candidates(allowed, exclude_seen)
        if rank_by == "relevance":
            return self.ranker.recommend(queries, n, candidates, executor)
        profiles = self.predictor.profiles(histories)
        return list_by_rating(self.predictor, profiles, rows, n, candidates, executor)
