"""Predicts ratings: a centre, plus the weighted residuals of the most similar raters."""

from functools import partial
from typing import NamedTuple

import numpy as np

from skmini._core.jit import kernel
from skmini._core.parallel import Executor, ScratchPool
from skmini.recommender._data.interactions import Rows, row_span, transpose
from skmini.recommender._data.params import Settings
from skmini.recommender._primitives.queries import Queries, Targets, chunk_size, group_pairs
from skmini.recommender._rating.aggregate import Votes, make_votes, make_workspace, vote
from skmini.recommender._rating.baseline import Centering, Centers
from skmini.recommender._similarity.dense import build_dense_items
from skmini.recommender._similarity.weighted import PRODUCT_BASED, RaterIndex, make_measure


class Profiles(NamedTuple):
    """Centred histories. If `are_members`, they are the model's own users."""

    centers: Centers
    residuals: Rows
    are_members: bool

    def queries(self, rows: np.ndarray) -> Queries:
        return Queries(self.residuals, rows, self.are_members)


class Predictions(NamedTuple):
    """The ratings of some pairs."""

    ratings: np.ndarray
    bases: np.ndarray  # b(u, i), or else the best mean known
    is_backed: np.ndarray  # whether neighbours had a say


class Evidence(NamedTuple):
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

    def __init__(self, ratings: Rows, settings: Settings) -> None:
        self._centering = centering = Centering(ratings, settings.center, settings.bias_penalty)
        self._members = Profiles(*centering.center(ratings), are_members=True)
        residuals = self._members.residuals
        measure = make_measure(
            residuals, settings.similarity, settings.shrinkage, settings.min_overlap
        )
        by_item = transpose(residuals)
        dense = build_dense_items(by_item, measure.kind in PRODUCT_BASED)
        n_neighbors = settings.n_neighbors or ratings.n_rows
        self._index = RaterIndex(by_item, dense.slots, measure, n_neighbors)
        self._dense = dense if dense.tiles.size else None  # None leaves their code uncompiled
        self._formula = _Formula(
            settings.damping,
            settings.min_neighbors,
            settings.center is not None,
            centering.lowest,
            centering.highest,
        )
        self._workspaces = ScratchPool(partial(make_workspace, self._index, dense))
        self.steps_per_query = 2 * ratings.n_entries + sum(ratings.shape)

    def profiles(self, histories: Rows | None) -> Profiles:
        """Centre new users' histories; None stands for the model's own users."""
        if histories is None:
            return self._members
        return Profiles(*self._centering.center(histories), are_members=False)

    def predict(
        self, profiles: Profiles, rows: np.ndarray, items: np.ndarray, executor: Executor
    ) -> Predictions:
        """Predict the rating of each (row, item) pair."""
        distinct, targets = group_pairs(rows, items)
        votes = make_votes(len(rows))

        def work(start: int, stop: int, thread: int) -> None:
            queries = profiles.queries(distinct[start:stop])
            with self._workspaces.borrow() as space:
                vote(self._index, self._dense, queries, targets.part(start, stop), space, votes)

        size = chunk_size(len(distinct), self.steps_per_query, executor)
        executor.map(work, len(distinct), size, "Predicting")
        return self._conclude(profiles, rows, items, votes)

    def explain(self, profiles: Profiles, row: np.ndarray, item: np.ndarray) -> Evidence:
        """Return the parts of the prediction for one row and one item, each in an array."""
        votes = make_votes(1)
        with self._workspaces.borrow() as space:
            vote(
                self._index,
                self._dense,
                profiles.queries(row),
                group_pairs(row, item)[1],
                space,
                votes,
            )
            prediction = self._conclude(profiles, row, item, votes)
            base, n = prediction.bases[0], votes.counts[0] if prediction.is_backed[0] else 0
            raters = self._index.raters
            entries = space.chosen.ids[:n] + np.intp(row_span(raters, item[0])[0])
            users = raters.columns[entries].astype(np.intp)
            similarities = space.similarities[users]
        weights = similarities / (votes.weights[0] + self._formula.damping)
        contributions = profiles.centers.scales[max(row[0], -1)] * weights * raters.values[entries]
        rating = base + contributions.sum()
        clipping = min(max(rating, self._formula.lowest), self._formula.highest) - rating
        return Evidence(users, similarities, weights, contributions, base, clipping)

    def similarities(self, profiles: Profiles, row: np.ndarray) -> np.ndarray:
        """Return one row's similarity to each user, with 0 for those that are not positive."""
        no_targets = Targets(np.zeros(2, np.int64), np.empty(0, np.int64), np.empty(0, np.int32))
        with self._workspaces.borrow() as space:
            vote(self._index, self._dense, profiles.queries(row), no_targets, space, make_votes(0))
            return space.similarities.copy()

    def _conclude(
        self, profiles: Profiles, rows: np.ndarray, items: np.ndarray, votes: Votes
    ) -> Predictions:
        n = len(rows)
        predictions = Predictions(np.empty(n), np.empty(n), np.empty(n, np.bool_))
        _apply_formula(self._formula, profiles.centers, rows, items, votes, predictions)
        return predictions


@kernel
def _apply_formula(
    formula: _Formula,
    centers: Centers,
    rows: np.ndarray,
    items: np.ndarray,
    votes: Votes,
    out: Predictions,
) -> None:
    """Turn each pair's votes into its prediction."""
    for pair in range(len(rows)):
        row, item = max(rows[pair], -1), max(items[pair], -1)
        is_backed = votes.counts[pair] >= formula.min_neighbors
        if not centers.has_history[row]:
            base = centers.stranger_ratings[item]
        elif formula.is_centered or not is_backed:
            base = centers.offsets[row] + centers.item_offsets[item]
        else:
            base = 0.0
        shift = votes.totals[pair] / (votes.weights[pair] + formula.damping) if is_backed else 0.0
        rating = base + centers.scales[row] * shift
        out.ratings[pair] = min(max(rating, formula.lowest), formula.highest)
        out.bases[pair], out.is_backed[pair] = base, is_backed
