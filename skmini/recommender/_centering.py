"""The centre b(u, i): what a rating is expected to be before any neighbour is asked."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from skmini.recommender._matrix import with_values

_BIAS_SWEEPS = 10


class UserCenters(NamedTuple):
    """Some users' part of the centre, and their histories with the whole centre taken out."""

    has_history: np.ndarray
    offsets: np.ndarray
    scales: np.ndarray
    residuals: csr_array


class Centering:
    """Writes a rating as `offsets[user] + item_offsets[item] + scales[user] * residual`.

    With `center=None` the residuals are the ratings themselves. The offsets are then the users'
    means, which only a prediction without neighbours uses. Arrays by user or by item have one
    more entry at the end, for an unknown one: the number -1 reads it.
    """

    def __init__(self, ratings: csr_array, center: str | None, bias_penalty: float) -> None:
        self._center, self._penalty = center, bias_penalty
        self.lowest, self.highest = ratings.data.min(), ratings.data.max()
        # Measured from one of them, so that equal ratings leave residuals of exactly 0.
        self.mean = self.lowest + (ratings.data - self.lowest).mean()
        deviations = with_values(ratings, ratings.data - self.mean)
        if center == "baseline":
            item_effects = _fit_item_biases(deviations, bias_penalty)
        else:
            counts = np.bincount(ratings.indices, minlength=ratings.shape[1])
            item_effects = deviations.sum(axis=0) / np.maximum(counts, 1)
        item_effects = np.append(item_effects, 0)
        self.item_offsets = item_effects * (center == "baseline")
        self.stranger_ratings = self.mean + item_effects

    def center_users(self, histories: csr_array) -> UserCenters:
        """Centre the model's own users, or new ones."""
        sizes = np.diff(histories.indptr)
        scales = np.ones(len(sizes))
        if self._center == "baseline":
            rest = histories.data - self.stranger_ratings.take(histories.indices)
            shifts = row_sums(histories, rest) / (np.maximum(sizes, 1) + self._penalty)
            offsets = self.mean + shifts
        else:
            firsts = np.zeros(len(sizes))
            firsts[sizes > 0] = histories.data[histories.indptr[:-1][sizes > 0]]
            rest = histories.data - firsts.repeat(sizes)
            shifts = row_sums(histories, rest) / np.maximum(sizes, 1)
            offsets = firsts + shifts
        residuals = histories.data if self._center is None else rest - shifts.repeat(sizes)
        if self._center == "zscore":
            scales = np.sqrt(row_sums(histories, residuals**2) / np.maximum(sizes, 1))
            residuals /= np.where(scales > 0, scales, 1).repeat(sizes)
        by_user = np.append(sizes > 0, False), np.append(offsets, 0), np.append(scales, 0)
        return UserCenters(*by_user, with_values(histories, residuals))


def row_sums(matrix: csr_array, values: np.ndarray) -> np.ndarray:
    """Sum one value for each entry, row by row."""
    sums = np.zeros(matrix.shape[0])
    filled = np.flatnonzero(np.diff(matrix.indptr))
    sums[filled] = np.add.reduceat(values, matrix.indptr[filled])
    return sums


def _fit_item_biases(deviations: csr_array, penalty: float) -> np.ndarray:
    """Fit user and item biases in turn by penalised least squares; return the items'."""
    by_user = with_values(deviations, np.ones(deviations.nnz))
    by_item = by_user.T
    ones = np.ones(deviations.shape[0])
    user_sums, item_sums = row_sums(deviations, deviations.data), deviations.T @ ones
    user_counts = np.maximum(np.diff(deviations.indptr), 1) + penalty
    item_counts = np.maximum(by_item @ ones, 1) + penalty
    item_biases = item_sums / item_counts
    for _ in range(_BIAS_SWEEPS - 1):
        user_biases = (user_sums - by_user @ item_biases) / user_counts
        item_biases = (item_sums - by_item @ user_biases) / item_counts
    return item_biases
