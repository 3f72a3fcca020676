"""Measures a model against held-out ratings, in terms of user and item numbers."""

from collections.abc import Callable, Iterable

import numpy as np

from skmini._core.data.columns import Column
from skmini._core.data.encoding import Vocabulary
from skmini._core.parallel import Executor
from skmini.recommender._evaluation.hold_out import HeldOut
from skmini.recommender._primitives.filters import Filters
from skmini.recommender._primitives.lists import TopLists


def _r2(truth: np.ndarray, errors: np.ndarray, weights: np.ndarray) -> float:
    shifted = truth - truth[0]  # so that equal ratings have a variance of exactly 0
    variance = _mean((shifted - _mean(shifted, weights)) ** 2, weights)
    unexplained = _mean(errors**2, weights)
    return 1 - unexplained / variance if variance else float(unexplained == 0)


def _mean(values: np.ndarray, weights: np.ndarray) -> float:
    return np.average(values, weights=weights / weights.max())  # scaled, so nothing overflows


# Each takes the true ratings, the errors and the weights. Higher is better, as in scikit-learn.
RATING_METRICS: dict[str, Callable[[np.ndarray, np.ndarray, np.ndarray], float]] = {
    "rmse": lambda truth, errors, weights: -np.sqrt(_mean(errors**2, weights)),
    "mse": lambda truth, errors, weights: -_mean(errors**2, weights),
    "mae": lambda truth, errors, weights: -_mean(np.abs(errors), weights),
    "r2": _r2,
}


def score_ratings(parts: Iterable[HeldOut], metric: str, executor: Executor) -> float:
    """Return a rating metric of all the parts' predictions together."""
    results = [
        (values, model.predict(histories, rows, items, executor) - values, weights)
        for model, histories, rows, items, values, weights, _ in parts
    ]
    return float(RATING_METRICS[metric](*map(np.concatenate, zip(*results, strict=True))))


def _ndcg(hits: np.ndarray, n_relevant: np.ndarray, k: int) -> np.ndarray:
    n_possible = _most_hits(n_relevant, k)
    gains = 1 / np.log2(np.arange(2, 2 + max(hits.shape[1], n_possible.max())))
    return hits @ gains[: hits.shape[1]] / gains.cumsum()[n_possible - 1]


def _average_precision(hits: np.ndarray, n_relevant: np.ndarray, k: int) -> np.ndarray:
    precisions = hits.cumsum(axis=1) / np.arange(1, 1 + hits.shape[1])
    return (precisions * hits).sum(axis=1) / _most_hits(n_relevant, k)


def _most_hits(n_relevant: np.ndarray, k: int) -> np.ndarray:
    return np.minimum(n_relevant, min(k, n_relevant.max()))  # k may be too large for NumPy


# Each takes users × ranks of hits, each user's number of relevant items, and k.
USER_METRICS: dict[str, Callable[[np.ndarray, np.ndarray, int], np.ndarray]] = {
    "ndcg": _ndcg,
    "precision": lambda hits, n_relevant, k: hits.sum(axis=1) * (1 / k),
    "recall": lambda hits, n_relevant, k: hits.sum(axis=1) / n_relevant,
    "map": _average_precision,
    "mrr": lambda hits, n_relevant, k: hits.any(axis=1) / (1 + hits.argmax(axis=1)),
    "hit_rate": lambda hits, n_relevant, k: np.asarray(hits.any(axis=1)),
}
RANKING_METRICS = (*USER_METRICS, "coverage")


def score_rankings(
    parts: Iterable[HeldOut],
    metric: str,
    k: int,
    executor: Executor,
    min_rating: float | None = None,
    rank_by: str = "relevance",
) -> float:
    """Return a metric of the top `k`, over the users with a history and a relevant item."""
    scores, weights, is_listed = [], [], np.zeros(1, bool)
    for part in parts:
        relevant = _keep_relevant(part, min_rating)
        if not len(relevant.rows):
            continue
        users, owners = Vocabulary.learn(Column("rows", relevant.rows))
        rows = users.values.astype(np.int32)
        filters = Filters(part.exclude_seen)
        lists = part.model.recommend(part.histories, rows, k, executor, rank_by, filters)
        if metric == "coverage":
            n_items = part.model.ratings.n_columns
            is_listed = is_listed | (
                np.bincount(lists.items[lists.filled()], minlength=n_items) > 0
            )
        else:
            scores.append(USER_METRICS[metric](*find_hits(lists, owners, relevant.items), k))
            weights.append(np.bincount(owners, relevant.weights) / np.bincount(owners))
    if metric == "coverage":
        return float(is_listed.mean())
    return float(_mean(np.concatenate(scores), np.concatenate(weights))) if scores else 0.0


def _keep_relevant(part: HeldOut, min_rating: float | None) -> HeldOut:
    histories = (part.histories or part.model.positive).matrix
    keep = (part.rows >= 0) & (histories.row_sizes() > 0)[np.maximum(part.rows, 0)]
    if part.model.settings.is_implicit:
        keep &= part.values > 0
    if min_rating is not None:
        keep &= part.values >= min_rating
    return part.keep(keep)


def find_hits(
    lists: TopLists, owners: np.ndarray, items: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Mark the listed items that are among some (list, item) pairs, and count each list's pairs."""
    relevant = np.sort(_pair_keys(owners, items))
    relevant = relevant[np.diff(relevant, prepend=-1) > 0]
    listed = _pair_keys(np.arange(len(lists.sizes))[:, None], lists.items)
    hits = lists.filled() & (relevant.take(relevant.searchsorted(listed), mode="clip") == listed)
    return hits, np.bincount(relevant >> 32)


def _pair_keys(owners: np.ndarray, items: np.ndarray) -> np.ndarray:
    return owners.astype(np.int64) << 32 | items.view(np.uint32)
