"""A fitted recommender in terms of user and item numbers. Each index is built on first use."""

import numpy as np

from skmini._core.csr import CSR
from skmini._core.locks import lazy_property
from skmini._core.parallel import Executor
from skmini.recommender._data.interactions import (
    Patch,
    renumber,
)
from skmini.recommender._data.params import Settings
from skmini.recommender._primitives.queries import Queries, TopLists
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

    def __init__(self, ratings: CSR, settings: Settings) -> None:
        self.ratings, self.settings = ratings, settings
        self._indexed_size = np.array([ratings.n_rows, ratings.nnz])

    @lazy_property
    def interactions(self) -> CSR:
        return self.without_zero_counts(self.ratings)

    @lazy_property
    def predictor(self) -> RatingPredictor:
        return RatingPredictor(self.ratings, self.settings)

    @lazy_property
    def ranker(self) -> Ranker:
        preferences = build_likings(self.interactions, self.settings.is_implicit)
        return Ranker(preferences, self.interactions.row_sizes(), self.settings)

    def updated(
        self, changes: CSR, moves: tuple[np.ndarray, np.ndarray], settings: Settings
    ) -> "Model":
        """Return the model with `changes` written over it, given its rows' and columns' moves."""
        ratings = Patch(renumber(self.ratings, *moves, changes.shape), changes).merged()
        model = Model(ratings, settings)
        can_patch = (
            "ranker" in vars(self)
            and (model._indexed_size <= _MOST_GROWTH * self._indexed_size).all()
            and 0 < changes.nnz == self.without_zero_counts(changes).nnz
        )
        if can_patch:
            changed = np.flatnonzero(changes.row_sizes())
            preferences = update_likings(
                self.ranker.preferences, model.interactions, changed, moves, settings.is_implicit
            )
            model.ranker = Ranker(preferences, model.interactions.row_sizes(), settings)
            model._indexed_size = self._indexed_size
        return model

    def queries(self, histories: CSR | None, rows: np.ndarray) -> Queries:
        """Return the items that some users chose."""
        if histories is None:
            return Queries(self.interactions, rows, True)
        return Queries(self.without_zero_counts(histories), rows, False)

    def without_zero_counts(self, histories: CSR) -> CSR:
        """Drop the entries that stand for no choice: a count of 0, though not a rating of 0."""
        if self.settings.is_implicit and not histories.data.all():
            return histories.keep(histories.data > 0)
        return histories

    def predict(
        self, histories: CSR | None, rows: np.ndarray, items: np.ndarray, executor: Executor
    ) -> np.ndarray:
        """Return each pair's rating, or its relevance if the feedback is implicit."""
        if self.settings.is_implicit:
            return self.ranker.score(self.queries(histories, rows), items, executor)
        return self.predictor.predict(
            self.predictor.profiles(histories), rows, items, executor
        ).ratings

    def recommend(
        self,
        histories: CSR | None,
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
