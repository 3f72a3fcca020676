"""Measures a model against held-out ratings, in terms of user and item numbers."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from skmini._core.threads import Team
from skmini.recommender._matrix import keep_entries, row_numbers
from skmini.recommender._model import Model

N_PARTS = 5


class HeldOut(NamedTuple):
    """Ratings to predict, for rows of `histories` or, if that is None, for the model's users.

    Unknown users are negative. So are unknown items, each with a number of its own.
    """

    histories: csr_array | None
    rows: np.ndarray
    items: np.ndarray
    values: np.ndarray


def deal_parts(matrix: csr_array) -> Iterator[HeldOut]:
    """Deal each row's entries into N_PARTS parts in turn, and hold out one part at a time."""
    rows = row_numbers(matrix)
    parts = (np.arange(matrix.nnz) - matrix.indptr[rows]) % N_PARTS
    for part in range(N_PARTS):
        held = parts == part
        yield HeldOut(
            keep_entries(matrix, ~held), rows[held], matrix.indices[held], matrix.data[held]
        )


def _r2(truth: np.ndarray, errors: np.ndarray) -> float:
    unexplained, variance = np.mean(errors**2), np.var(truth - truth[0])
    return 1 - unexplained / variance if variance else float(unexplained == 0)


# Each takes the true ratings and the errors. Higher is better, as scikit-learn expects.
RATING_METRICS: dict[str, Callable[[np.ndarray, np.ndarray], float]] = {
    "rmse": lambda truth, errors: -np.sqrt(np.mean(errors**2)),
    "mse": lambda truth, errors: -np.mean(errors**2),
    "mae": lambda truth, errors: -np.mean(np.abs(errors)),
    "r2": _r2,
}


def score_ratings(model: Model, parts: Iterable[HeldOut], metric: str, team: Team) -> float:
    """Return a rating metric of all the parts' predictions together."""
    truth, errors = [], []
    for histories, rows, items, values in parts:
        truth.append(values)
        errors.append(model.predict(histories, rows, items, team) - values)
    return float(RATING_METRICS[metric](np.concatenate(truth), np.concatenate(errors)))


def _ndcg(hits: np.ndarray, n_relevant: np.ndarray, k: int) -> np.ndarray:
    gains = 1 / np.log2(np.arange(2, 2 + min(k, max(hits.shape[1], n_relevant.max()))))
    return hits @ gains[: hits.shape[1]] / gains.cumsum()[np.minimum(n_relevant, k) - 1]


def _average_precision(hits: np.ndarray, n_relevant: np.ndarray, k: int) -> np.ndarray:
    precisions = hits.cumsum(axis=1) / np.arange(1, 1 + hits.shape[1])
    return (precisions * hits).sum(axis=1) / np.minimum(n_relevant, k)


# Each takes users × ranks of hits, each user's number of relevant items, and k.
_USER_METRICS: dict[str, Callable[[np.ndarray, np.ndarray, int], np.ndarray]] = {
    "ndcg": _ndcg,
    "precision": lambda hits, n_relevant, k: hits.sum(axis=1) / k,
    "recall": lambda hits, n_relevant, k: hits.sum(axis=1) / n_relevant,
    "map": _average_precision,
    "mrr": lambda hits, n_relevant, k: hits.any(axis=1) / (1 + hits.argmax(axis=1)),
    "hit_rate": lambda hits, n_relevant, k: hits.any(axis=1),
}
RANKING_METRICS = (*_USER_METRICS, "coverage")


def score_rankings(
    model: Model,
    parts: Iterable[HeldOut],
    metric: str,
    k: int,
    team: Team,
    *,
    min_rating: float | None = None,
    rank_by: str = "relevance",
) -> float:
    """Return a metric of the top `k`, over the users with a history and a relevant item."""
    n_items = model.ratings.shape[1]
    user_scores, is_listed = [], np.zeros(n_items, bool)
    for part in parts:
        rows, items = _relevant_pairs(model, part, min_rating)
        if not len(rows):
            continue
        users, owners = np.unique(rows, return_inverse=True)
        lists = model.recommend(part.histories, users, k, team, rank_by=rank_by)
        is_filled = lists.filled()
        is_listed[lists.items[is_filled]] = True
        if metric in _USER_METRICS:
            relevant = np.sort(_pair_keys(owners, items))
            relevant = relevant[np.diff(relevant, prepend=-1) > 0]
            listed = _pair_keys(np.arange(len(users))[:, None], lists.items)
            hits = is_filled & (relevant.take(relevant.searchsorted(listed), mode="clip") == listed)
            user_scores.append(_USER_METRICS[metric](hits, np.bincount(relevant >> 32), k))
    if metric == "coverage":
        return float(is_listed.mean())
    return float(np.concatenate(user_scores).mean()) if user_scores else 0.0


def _relevant_pairs(
    model: Model, part: HeldOut, min_rating: float | None
) -> tuple[np.ndarray, np.ndarray]:
    starts = model.queries(part.histories, part.rows).histories.starts
    keep = (part.rows >= 0) & (np.diff(starts) > 0)[np.maximum(part.rows, 0)]
    if model.settings.is_implicit:
        keep &= part.values > 0
    if min_rating is not None:
        keep &= part.values >= min_rating
    return part.rows[keep], part.items[keep]


def _pair_keys(owners: np.ndarray, items: np.ndarray) -> np.ndarray:
    return owners.astype(np.int64) << 32 | items.view(np.uint32)
