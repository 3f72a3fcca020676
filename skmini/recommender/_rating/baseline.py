"""The centre b(u, i): what a rating is expected to be before any neighbour is asked."""

from typing import NamedTuple

import numpy as np

from skmini._core.csr import CSR
from skmini._core.jit import kernel

_BIAS_SWEEPS = 10


class Centers(NamedTuple):
    """Writes a rating as `offsets[user] + item_offsets[item] + scales[user] * residual`.

    With `center=None` the residuals are the ratings themselves. The offsets are then the users'
    means, which only a prediction without neighbours uses. Each array has one more entry at the
    end, for an unknown user or item: the number -1 reads it.
    """

    has_history: np.ndarray
    offsets: np.ndarray
    scales: np.ndarray
    item_offsets: np.ndarray
    cold_start_ratings: np.ndarray  # by item, for a user without a history


class Centering:
    """The items' part of the centre, from which any user's part follows."""

    def __init__(self, ratings: CSR, center: str | None, bias_penalty: float) -> None:
        self._center, self._penalty = center, bias_penalty
        self.lowest, self.highest = ratings.data.min(), ratings.data.max()
        # Measured from one of them, so that equal ratings leave residuals of exactly 0.
        self._mean = self.lowest + (ratings.data - self.lowest).mean()
        item_effects = _fit_item_effects(ratings, self._mean, center == "baseline", bias_penalty)
        item_effects = np.append(item_effects, 0)
        self._item_offsets = item_effects * (center == "baseline")
        self._cold_start_ratings = self._mean + item_effects

    def center(self, histories: CSR) -> tuple[Centers, CSR]:
        """Return the centres of the model's own users, or of new ones, and their residuals."""
        sizes = histories.row_sizes()
        scales = np.ones(len(sizes))
        if self._center == "baseline":
            rest = histories.data - self._cold_start_ratings.take(histories.indices)
            shifts = histories.row_sums(rest) / (np.maximum(sizes, 1) + self._penalty)
            offsets = self._mean + shifts
        else:
            firsts = np.zeros(len(sizes))
            firsts[sizes > 0] = histories.data[histories.indptr[:-1][sizes > 0]]
            rest = histories.data - firsts.repeat(sizes)
            shifts = histories.row_sums(rest) / np.maximum(sizes, 1)
            offsets = firsts + shifts
        residuals = histories.data if self._center is None else rest - shifts.repeat(sizes)
        if self._center == "zscore":
            scales = np.sqrt(histories.row_sums(residuals**2) / np.maximum(sizes, 1))
            residuals /= np.where(scales > 0, scales, 1).repeat(sizes)
        by_user = np.append(sizes > 0, False), np.append(offsets, 0), np.append(scales, 0)
        centers = Centers(*by_user, self._item_offsets, self._cold_start_ratings)
        return centers, histories.with_data(residuals)


def _fit_item_effects(ratings: CSR, mean: float, are_biases: bool, penalty: float) -> np.ndarray:
    """Return how far each item's mean is from the global one, or else its bias.

    User and item biases are fitted in turn, by penalised least squares.
    """
    deviations = ratings.data - mean
    item_sums, item_counts = np.zeros((2, ratings.n_columns))
    _sum_columns(ratings.indices, deviations, item_sums, item_counts)
    item_counts = np.maximum(item_counts, 1) + penalty * are_biases
    item_effects = item_sums / item_counts
    if are_biases:
        user_sums = ratings.row_sums(deviations)
        user_counts = np.maximum(ratings.row_sizes(), 1) + penalty
        for _ in range(_BIAS_SWEEPS - 1):
            raters_biases = np.zeros(ratings.n_columns)
            _sum_user_biases(ratings, user_sums, user_counts, item_effects, raters_biases)
            item_effects = (item_sums - raters_biases) / item_counts
    return item_effects


@kernel
def _sum_columns(
    columns: np.ndarray, values: np.ndarray, sums: np.ndarray, counts: np.ndarray
) -> None:
    for entry in range(len(columns)):
        sums[columns[entry]] += values[entry]
        counts[columns[entry]] += 1


@kernel
def _sum_user_biases(
    ratings: CSR,
    user_sums: np.ndarray,
    user_counts: np.ndarray,
    item_biases: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Fit each user's bias, given the items', and add it to the total of each item rated."""
    for user in range(len(user_sums)):
        items = ratings.indices[ratings.indptr[user] : ratings.indptr[user + 1]]
        explained = 0.0
        for at in range(len(items)):
            explained += item_biases[items[at]]
        bias = (user_sums[user] - explained) / user_counts[user]
        for at in range(len(items)):
            totals[items[at]] += bias
