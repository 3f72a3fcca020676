"""Predicts ratings: a centre, plus the weighted residuals of the most similar raters."""

from functools import partial
from typing import NamedTuple

import numpy as np

from skmini._core.csr import CSR, row_span
from skmini._core.jit import kernel
from skmini._core.parallel import Executor, ScratchPool
from skmini.recommender._data.params import Settings
from skmini.recommender._primitives.queries import Queries, Targets, chunk_size, group_pairs
from skmini.recommender._rating.aggregate import (
    Aggregates,
    RaterIndex,
    aggregate,
    make_aggregates,
    make_workspace,
)
from skmini.recommender._rating.baseline import Centering, Centers
from skmini.recommender._similarity.dense import build_dense_columns
from skmini.recommender._similarity.measures import SIMILARITIES
from skmini.recommender._similarity.weighted import SimilarityIndex, row_norms


class Profiles(NamedTuple):
    """Centred histories. If `are_training_users`, they are the model's own users."""

    centers: Centers
    residuals: CSR
    are_training_users: bool

    def queries(self, rows: np.ndarray) -> Queries:
        return Queries(self.residuals, rows, self.are_training_users)


class Predictions(NamedTuple):
    """The predicted ratings of some pairs."""

    ratings: np.ndarray
    bases: np.ndarray  # b(u, i), or else the best mean known
    is_backed: np.ndarray  # whether there were enough neighbours


class RatingTerms(NamedTuple):
    """The neighbours behind one prediction, which is `base + sum(contributions) + clipping`."""

    users: np.ndarray
    similarities: np.ndarray
    weights: np.ndarray
    contributions: np.ndarray
    base: float
    clipping: float


class _Formula(NamedTuple):
    damping: float
    min_neighbors: int
    is_centered: bool
    lowest: float
    highest: float


class RatingPredictor:
    """Predicts ratings from a users × items matrix. Negative rows and items are unknown ones."""

    def __init__(self, ratings: CSR, settings: Settings) -> None:
        self._centering = centering = Centering(ratings, settings.center, settings.bias_penalty)
        self._training_users = Profiles(*centering.center(ratings), are_training_users=True)
        residuals = self._training_users.residuals
        measure, by_item = SIMILARITIES[settings.similarity], residuals.transpose()
        dense = build_dense_columns(by_item, measure.is_dot_product)
        options = measure, settings.shrinkage, settings.min_overlap
        similarity = SimilarityIndex(by_item, dense.slots, row_norms(residuals), *options)
        self._index = RaterIndex(by_item, similarity, settings.n_neighbors or ratings.n_rows)
        self._dense = dense if dense.tiles.size else None  # None leaves their code uncompiled
        self._formula = _Formula(
            settings.damping,
            settings.min_neighbors,
            settings.center is not None,
            centering.lowest,
            centering.highest,
        )
        self._workspaces = ScratchPool(partial(make_workspace, self._index, dense))
        self.steps_per_query = 2 * ratings.nnz + sum(ratings.shape)

    def profiles(self, histories: CSR | None) -> Profiles:
        """Centre new users' histories; None stands for the model's own users."""
        if histories is None:
            return self._training_users
        return Profiles(*self._centering.center(histories), are_training_users=False)

    def predict(
        self, profiles: Profiles, rows: np.ndarray, items: np.ndarray, executor: Executor
    ) -> Predictions:
        """Predict the rating of each (row, item) pair."""
        distinct, targets = group_pairs(rows, items)
        aggregates = make_aggregates(len(rows))

        def work(start: int, stop: int, thread: int) -> None:
            queries = profiles.queries(distinct[start:stop])
            with self._workspaces.borrow() as space:
                aggregate(
                    self._index, self._dense, queries, targets.part(start, stop), space, aggregates
                )

        size = chunk_size(len(distinct), self.steps_per_query, executor)
        executor.map(work, len(distinct), size, "Predicting")
        return self._finish(profiles, rows, items, aggregates)

    def explain(self, profiles: Profiles, row: np.ndarray, item: np.ndarray) -> RatingTerms:
        """Return the parts of the prediction for one row and one item, each in an array."""
        queries, (_, targets) = profiles.queries(row), group_pairs(row, item)
        aggregates = make_aggregates(1)
        with self._workspaces.borrow() as space:
            aggregate(self._index, self._dense, queries, targets, space, aggregates)
            prediction = self._finish(profiles, row, item, aggregates)
            base, n = prediction.bases[0], aggregates.counts[0] if prediction.is_backed[0] else 0
            raters = self._index.raters
            entries = space.chosen.ids[:n] + np.intp(row_span(raters, item[0])[0])
            users = raters.indices[entries].astype(np.intp)
            similarities = space.similarities[users]
        weights = similarities / (aggregates.weights[0] + self._formula.damping)
        contributions = profiles.centers.scales[max(row[0], -1)] * weights * raters.data[entries]
        rating = base + contributions.sum()
        clipping = min(max(rating, self._formula.lowest), self._formula.highest) - rating
        return RatingTerms(users, similarities, weights, contributions, base, clipping)

    def similarities(self, profiles: Profiles, row: np.ndarray) -> np.ndarray:
        """Return one row's similarity to each user, with 0 for those that are not positive."""
        no_targets = Targets(np.zeros(2, np.int64), np.empty(0, np.int64), np.empty(0, np.int32))
        queries = profiles.queries(row)
        with self._workspaces.borrow() as space:
            aggregate(self._index, self._dense, queries, no_targets, space, make_aggregates(0))
            return space.similarities.copy()

    def _finish(
        self, profiles: Profiles, rows: np.ndarray, items: np.ndarray, aggregates: Aggregates
    ) -> Predictions:
        n = len(rows)
        predictions = Predictions(np.empty(n), np.empty(n), np.empty(n, np.bool_))
        _apply_formula(self._formula, profiles.centers, rows, items, aggregates, predictions)
        return predictions


@kernel
def _apply_formula(
    formula: _Formula,
    centers: Centers,
    rows: np.ndarray,
    items: np.ndarray,
    aggregates: Aggregates,
    out: Predictions,
) -> None:
    """Write each pair's prediction, given its neighbours' sums."""
    for pair in range(len(rows)):
        row, item = max(rows[pair], -1), max(items[pair], -1)
        is_backed = aggregates.counts[pair] >= formula.min_neighbors
        if not centers.has_history[row]:
            base = centers.cold_start_ratings[item]
        elif formula.is_centered or not is_backed:
            base = centers.offsets[row] + centers.item_offsets[item]
        else:
            base = 0.0
        shift = (
            aggregates.totals[pair] / (aggregates.weights[pair] + formula.damping)
            if is_backed
            else 0.0
        )
        rating = base + centers.scales[row] * shift
        out.ratings[pair] = min(max(rating, formula.lowest), formula.highest)
        out.bases[pair], out.is_backed[pair] = base, is_backed
