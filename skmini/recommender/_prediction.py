"""Predicts ratings: a centre, plus the weighted residuals of the most similar raters."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from skmini._core.threads import Team
from skmini.recommender._buffers import padded
from skmini.recommender._centering import Centering, UserCenters, row_sums
from skmini.recommender._dense_items import build_dense_items, make_dense_sums, sum_dense_items
from skmini.recommender._matrix import Rows, rows_of, transpose
from skmini.recommender._queries import Queries, chunk_size, group_by_query
from skmini.recommender._selection import make_shortlist
from skmini.recommender._settings import Settings
from skmini.recommender._similarity import PEARSON, PRODUCT_BASED, SIMILARITIES, Measure
from skmini.recommender._voting import RaterIndex, Votes, Workspace, vote


class Profiles(NamedTuple):
    """Centred histories. If `are_members`, they are the model's own users."""

    centers: UserCenters
    residuals: Rows
    are_members: bool

    def queries(self, rows: np.ndarray) -> Queries:
        return Queries(self.residuals, rows, self.are_members)


class Evidence(NamedTuple):
    """The neighbours behind one prediction, which is `base + sum(contributions) + clipping`."""

    users: np.ndarray
    similarities: np.ndarray
    weights: np.ndarray
    contributions: np.ndarray
    base: float
    clipping: float


class RatingPredictor:
    """Predicts ratings from a users × items matrix."""

    def __init__(self, ratings: csr_array, settings: Settings) -> None:
        self._settings = settings
        self._centering = Centering(ratings, settings.center, settings.bias_penalty)
        self._members = self._center(ratings, are_members=True)
        residuals = self._members.centers.residuals
        by_item, measure = transpose(residuals), _make_measure(residuals, settings)
        self._dense = build_dense_items(by_item, measure.kind in PRODUCT_BASED)
        self._index = RaterIndex(
            rows_of(by_item),
            self._dense.slots,
            measure,
            settings.n_neighbors or ratings.shape[0],
            np.arange(ratings.shape[0], dtype=np.uint32),
        )
        self.steps_per_query = 2 * ratings.nnz + sum(ratings.shape)

    def profiles(self, histories: csr_array | None) -> Profiles:
        """Centre new users' histories; None stands for the model's own users."""
        return self._members if histories is None else self._center(histories, are_members=False)

    def predict(
        self, profiles: Profiles, rows: np.ndarray, items: np.ndarray, team: Team
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each (row, item) pair's rating, and whether neighbours had a say in it.

        A negative row or item is one that the model does not know.
        """
        votes = self._collect_votes(profiles, rows, items, team)
        is_backed = votes.counts >= self._settings.min_neighbors
        bases, scales = self._baselines(profiles, rows, items, is_backed)
        weights = np.where(is_backed, votes.weights + self._settings.damping, np.inf)
        ratings = bases + scales * (votes.totals / weights)
        return ratings.clip(self._centering.lowest, self._centering.highest), is_backed

    def explain(self, profiles: Profiles, row: int, item: int) -> Evidence:
        """Return the parts of one prediction."""
        rows, items = np.array([row], np.int32), np.array([item], np.int32)
        work, votes = self._make_workspace(1), _make_votes(1)
        self._vote(profiles.queries(rows), np.array([0, int(item >= 0)]), items, False, work, votes)
        is_backed = votes.counts >= self._settings.min_neighbors
        bases, scales = self._baselines(profiles, rows, items, is_backed)
        n = votes.counts[0] * is_backed[0]
        users, similarities, residuals = work.best.ids[:n], work.best.scores[:n], work.scores[:n]
        weights = similarities / (votes.weights[0] + self._settings.damping)
        contributions = scales[0] * weights * residuals
        rating = bases[0] + contributions.sum()
        clipping = rating.clip(self._centering.lowest, self._centering.highest) - rating
        return Evidence(users, similarities, weights, contributions, bases[0], clipping)

    def similarities(self, profiles: Profiles, row: int) -> np.ndarray:
        """Return one row's similarity to each user, with 0 for those that are not positive."""
        query, work = profiles.queries(np.array([row], np.int32)), self._make_workspace(1)
        self._vote(query, np.array([0, 0]), np.empty(0, np.int32), True, work, _make_votes(0))
        return work.similarities[: len(self._index.all_ids)]

    def _center(self, histories: csr_array, are_members: bool) -> Profiles:
        centers = self._centering.center_users(histories)
        return Profiles(centers, rows_of(centers.residuals), are_members)

    def _collect_votes(
        self, profiles: Profiles, rows: np.ndarray, items: np.ndarray, team: Team
    ) -> Votes:
        order, distinct, starts = group_by_query(np.where(items >= 0, rows, -1))
        queries, targets = profiles.queries(distinct), items[order]
        grouped, votes = _make_votes(len(order)), _make_votes(len(rows))
        size = chunk_size(len(distinct), self.steps_per_query, team)
        workspaces: dict[int, Workspace] = {}

        def work(start: int, stop: int, thread: int) -> None:
            if thread not in workspaces:
                workspaces[thread] = self._make_workspace(min(size, len(distinct)))
            part, spans = queries.part(start, stop), starts[start : stop + 1]
            self._vote(part, spans, targets, False, workspaces[thread], grouped)

        team.map(work, len(distinct), size, "Predicting")
        for scattered, values in zip(votes, grouped, strict=True):
            scattered[order] = values
        return votes

    def _vote(
        self,
        queries: Queries,
        starts: np.ndarray,
        targets: np.ndarray,
        needs_everyone: bool,
        work: Workspace,
        votes: Votes,
    ) -> None:
        """Run `vote`, in batches for which the dense items are summed first, if there are any."""
        if not self._dense.tiles.size:
            vote(self._index, None, queries, starts, targets, needs_everyone, work, votes)
            return
        batch_size = len(work.sums.counts)
        for start in range(0, len(queries.rows), batch_size):
            batch, spans = queries.part(start, start + batch_size), starts[start:]
            sum_dense_items(self._dense, batch, work.sums)
            vote(self._index, self._dense, batch, spans, targets, needs_everyone, work, votes)

    def _baselines(
        self, profiles: Profiles, rows: np.ndarray, items: np.ndarray, is_backed: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each pair's b(u, i), or else the best mean known, and its residual's scale."""
        users, centering = profiles.centers, self._centering
        rows, items = np.maximum(rows, -1, dtype=np.intp), np.maximum(items, -1, dtype=np.intp)
        personal = users.offsets[rows] + centering.item_offsets[items]
        bases = np.where(users.has_history[rows], personal, centering.stranger_ratings[items])
        if self._settings.center is None:
            bases[is_backed] = 0
        return bases, users.scales[rows]

    def _make_workspace(self, n_queries: int) -> Workspace:
        measure = self._index.measure
        n_users = len(measure.sizes)
        return Workspace(
            make_dense_sums(self._dense, n_queries),
            np.zeros((n_users if measure.kind == PEARSON else 0, 4)),
            np.empty(padded(n_users)),
            np.empty(padded(n_users)),
            make_shortlist(n_users),
            make_shortlist(n_users),
        )


def _make_measure(residuals: csr_array, settings: Settings) -> Measure:
    norms = np.sqrt(row_sums(residuals, residuals.data**2))
    return Measure(
        SIMILARITIES.index(settings.similarity),
        settings.shrinkage,
        settings.min_overlap,
        np.diff(residuals.indptr).astype(np.float64),
        1 / np.where(norms > 0, norms, np.inf),
    )


def _make_votes(n_targets: int) -> Votes:
    return Votes(np.zeros(n_targets, np.int32), np.zeros(n_targets), np.zeros(n_targets))
