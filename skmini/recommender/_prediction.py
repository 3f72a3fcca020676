"""Predicts ratings: a centre, plus the weighted residuals of the most similar raters."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from skmini._core.jit import kernel
from skmini._core.threads import Team
from skmini.recommender._centering import Centering, UserCenters
from skmini.recommender._matrix import rows_of
from skmini.recommender._queries import Queries, chunk_size, group_by_query
from skmini.recommender._selection import POSITIVE, Shortlist, make_shortlist, select_best
from skmini.recommender._settings import Settings
from skmini.recommender._similarity import (
    Overlaps,
    RaterIndex,
    build_rater_index,
    clear_overlaps,
    make_overlaps,
    measure_similarities,
)


class Profiles(NamedTuple):
    """Centred histories. If `are_members`, they are the model's own users."""

    centers: UserCenters
    are_members: bool

    def queries(self, rows: np.ndarray) -> Queries:
        return Queries(rows_of(self.centers.residuals), rows, self.are_members)


class Votes(NamedTuple):
    """For each target item: its neighbours' number, total similarity and weighted residuals."""

    counts: np.ndarray
    weights: np.ndarray
    totals: np.ndarray


class Evidence(NamedTuple):
    """The neighbours behind one prediction, which is `base + sum(contributions) + clipping`."""

    users: np.ndarray
    similarities: np.ndarray
    weights: np.ndarray
    contributions: np.ndarray
    base: float
    clipping: float


class _Workspace(NamedTuple):
    overlaps: Overlaps
    scores: np.ndarray  # the similarities of one item's raters
    best: Shortlist  # the ids are positions among those raters


class RatingPredictor:
    """Predicts ratings from a users × items matrix."""

    def __init__(self, ratings: csr_array, settings: Settings) -> None:
        self._settings = settings
        self._centering = Centering(ratings, settings.center, settings.bias_penalty)
        self._members = Profiles(self._centering.center_users(ratings), True)
        residuals = self._members.centers.residuals
        self._index = build_rater_index(
            residuals, settings.similarity, settings.shrinkage, settings.min_overlap
        )
        self._n_neighbors = settings.n_neighbors or ratings.shape[0]
        self._positions = np.arange(np.diff(self._index.raters.starts).max(), dtype=np.uint32)
        self.steps_per_query = 2 * ratings.nnz + sum(ratings.shape)

    def profiles(self, histories: csr_array | None) -> Profiles:
        """Centre new users' histories; None stands for the model's own users."""
        if histories is None:
            return self._members
        return Profiles(self._centering.center_users(histories), False)

    def predict(
        self, profiles: Profiles, rows: np.ndarray, items: np.ndarray, team: Team
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each (row, item) pair's rating, and whether neighbours had a say in it.

        A negative row or item is one that the model does not know.
        """
        votes = self._collect_votes(profiles, rows, items, team)
        is_backed = votes.counts >= self._settings.min_neighbors
        bases, scales = self._centers(profiles, rows, items, is_backed)
        weights = np.where(is_backed, votes.weights + self._settings.damping, np.inf)
        ratings = bases + scales * (votes.totals / weights)
        return ratings.clip(self._centering.lowest, self._centering.highest), is_backed

    def explain(self, profiles: Profiles, row: int, item: int) -> Evidence:
        """Return the parts of one prediction."""
        rows, items = np.array([row], np.int32), np.array([item], np.int32)
        workspace, votes = self._make_workspace(), _make_votes(1)
        if item >= 0:
            self._vote(profiles.queries(rows), np.arange(2), items, workspace, votes)
        is_backed = votes.counts >= self._settings.min_neighbors
        bases, scales = self._centers(profiles, rows, items, is_backed)
        n = votes.counts[0] * is_backed[0]
        starts, raters, residuals = self._index.raters
        entries = starts[max(item, 0)] + workspace.best.ids[:n]
        similarities = workspace.best.scores[:n]
        weights = similarities / (votes.weights[0] + self._settings.damping)
        contributions = scales[0] * weights * residuals[entries]
        rating = bases[0] + contributions.sum()
        clipping = rating.clip(self._centering.lowest, self._centering.highest) - rating
        return Evidence(raters[entries], similarities, weights, contributions, bases[0], clipping)

    def similarities(self, profiles: Profiles, row: int) -> np.ndarray:
        """Return one row's similarity to each user, with 0 for those that are not positive."""
        overlaps = make_overlaps(self._index)
        _measure_first(self._index, profiles.queries(np.array([row], np.int32)), overlaps)
        return overlaps.similarities

    def _collect_votes(
        self, profiles: Profiles, rows: np.ndarray, items: np.ndarray, team: Team
    ) -> Votes:
        order, distinct, starts = group_by_query(np.where(items >= 0, rows, -1))
        queries, targets = profiles.queries(distinct), items[order]
        grouped, votes = _make_votes(len(order)), _make_votes(len(rows))

        def work(start: int, stop: int, thread: int) -> None:
            part = queries.part(start, stop)
            self._vote(part, starts[start : stop + 1], targets, self._make_workspace(), grouped)

        size = chunk_size(len(distinct), self.steps_per_query, team)
        team.map(work, len(distinct), size, "Predicting")
        for scattered, values in zip(votes, grouped, strict=True):
            scattered[order] = values
        return votes

    def _vote(
        self, queries: Queries, starts: np.ndarray, items: np.ndarray, work: _Workspace, out: Votes
    ) -> None:
        _vote(self._index, queries, starts, items, self._n_neighbors, self._positions, work, out)

    def _centers(
        self, profiles: Profiles, rows: np.ndarray, items: np.ndarray, is_backed: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each pair's b(u, i), or else the best mean known, and its residual's scale."""
        offsets, scales, residuals = profiles.centers
        centering = self._centering
        known_rows, known_items = np.maximum(rows, 0), np.maximum(items, 0)
        has_history = (rows >= 0) & (
            residuals.indptr[known_rows + 1] > residuals.indptr[known_rows]
        )
        personal = offsets[known_rows] + np.where(
            items >= 0, centering.item_offsets[known_items], 0
        )
        general = np.where(items >= 0, centering.stranger_ratings[known_items], centering.mean)
        bases = np.where(has_history, personal, general)
        if self._settings.center is None:
            bases[is_backed] = 0
        return bases, scales[known_rows]

    def _make_workspace(self) -> _Workspace:
        n_raters = len(self._positions)
        return _Workspace(make_overlaps(self._index), np.empty(n_raters), make_shortlist(n_raters))


def _make_votes(n_targets: int) -> Votes:
    return Votes(np.zeros(n_targets, np.int32), np.zeros(n_targets), np.zeros(n_targets))


@kernel
def _vote(
    index: RaterIndex,
    queries: Queries,
    target_starts: np.ndarray,
    targets: np.ndarray,
    n_neighbors: int,
    positions: np.ndarray,
    work: _Workspace,
    votes: Votes,
) -> None:
    """Fill `votes` for the items `targets[target_starts[q]:target_starts[q + 1]]` of each query.

    `positions` counts from 0. The last target's neighbours are left in `work.best`.
    """
    starts, raters, residuals = index.raters
    overlaps, scores, best = work
    for query in range(len(queries.rows)):
        is_crowded = measure_similarities(index, queries, query, overlaps)
        for target in range(target_starts[query], target_starts[query + 1]):
            first = np.uint64(starts[targets[target]])
            n_raters = np.int64(starts[targets[target] + 1] - first)
            for at in range(n_raters):
                scores[at] = overlaps.similarities[raters[first + np.uint64(at)]]
            n = select_best(scores, positions, n_raters, n_neighbors, POSITIVE, best)
            weight = total = 0.0
            for at in range(n):
                weight += best.scores[at]
                total += best.scores[at] * residuals[first + best.ids[at]]
            votes.counts[target], votes.weights[target], votes.totals[target] = n, weight, total
        clear_overlaps(index, queries, query, overlaps, is_crowded)


@kernel
def _measure_first(index: RaterIndex, queries: Queries, overlaps: Overlaps) -> None:
    measure_similarities(index, queries, np.int64(0), overlaps)
