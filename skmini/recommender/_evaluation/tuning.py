"""Chooses how much times count, by predicting the latest training rows from the earlier ones."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from skmini._core.parallel import Executor
from skmini.recommender._data.interactions import Interactions, renumber
from skmini.recommender._data.params import TIME_WEIGHTS, Settings
from skmini.recommender._evaluation.metrics import USER_METRICS, find_hits
from skmini.recommender._model import Model
from skmini.recommender._primitives.filters import Filters
from skmini.recommender._ranking.preferences import Histories, build_histories
from skmini.recommender._ranking.ranker import Ranker
from skmini.recommender._ranking.trend import kth_highest, measure_trend

# Pairs of recency and sequence_weight. The first ignores order, and the second is the usual one.
_ORDERS = ((0.0, 0.0), (0.5, 2.0), (0.25, 0.3))
_TREND = 1.25
_POPULARITY_WEIGHT, _CONCENTRATED = 10.0, 0.012  # the weight rises up to this concentration

_USERS_PER_ROUND = 128
_FEWEST_ROUNDS, _MOST_ROUNDS = 5, 24
_MOST_WORK = 1 << 25  # rounds × entries, since a query of a large log takes long
_LIST_LENGTH = 30
_CLEAR = 2.0  # a difference of so many standard errors is not chance
_FEW_USERS = 200  # too few to show that order helps, so it is assumed to
_TREND_TEST_SHARE = 0.1


def choose_time_weights(model: Model, executor: Executor) -> Settings:
    """Return the model's settings with a number for each "auto" among the time parameters."""
    settings, (matrix, times) = model.settings, model.positive
    if times is None or not matrix.nnz:
        zeros: dict[str, Any] = dict.fromkeys(TIME_WEIGHTS, 0.0)
        return settings._replace(**zeros)
    if settings.trend == "auto":
        settings = settings._replace(
            trend=_TREND * float(_has_trend(model.positive, settings.is_implicit))
        )
    if settings.popularity_weight == "auto":
        share = 0.0
        if settings.trend and np.count_nonzero(matrix.row_sizes()) >= _FEW_USERS:
            concentration = measure_trend(model.positive, settings.is_implicit).concentration()
            share = min(max(concentration / _CONCENTRATED, 0.0), 1.0) ** 2
        settings = settings._replace(popularity_weight=_POPULARITY_WEIGHT * share)
    if settings.repeat_weight == "auto":
        repeated = float(np.mean(matrix.data > 1)) if settings.is_implicit else 0.0
        settings = settings._replace(repeat_weight=repeated)
    given = settings.recency, settings.sequence_weight
    orders = [
        tuple(
            usual if value == "auto" else value for usual, value in zip(order, given, strict=True)
        )
        for order in _ORDERS
    ]
    recency, sequence_weight = _choose_order(model, list(dict.fromkeys(orders)), executor)
    return settings._replace(recency=recency, sequence_weight=sequence_weight)


def _has_trend(interactions: Interactions, is_implicit: bool) -> bool:
    """Tell whether the trend of the earlier events predicts the latest, or does no harm."""
    matrix, times = interactions
    assert times is not None
    if _is_order_only(interactions):
        return False
    is_late = times >= kth_highest(times, 1 + int(_TREND_TEST_SHARE * len(times)))
    if is_late.all():
        return True
    totals, ratios, *_ = measure_trend(interactions.keep(~is_late), is_implicit)
    late = np.bincount(matrix.indices[is_late], minlength=len(totals)) * (totals > 0)
    # The square root hedges, as the few items that fell sharply would outweigh the rest.
    factors = np.sqrt(ratios) / np.average(np.sqrt(ratios), weights=totals)
    return late @ np.log(factors) > -(_CLEAR**2) / 2


def _is_order_only(interactions: Interactions) -> bool:
    """Tell whether times are positions in each user's history: most start at the same number."""
    matrix, times = interactions
    assert times is not None
    firsts = np.flatnonzero(times == times.min())
    n_starting = len(np.unique(matrix.indptr.searchsorted(firsts, "right")))
    is_common = len(firsts) == n_starting > np.count_nonzero(matrix.row_sizes()) / 2
    return bool(is_common and (times == times.min() + 1).any())


def _choose_order(
    model: Model, orders: list[tuple[float, ...]], executor: Executor
) -> tuple[float, ...]:
    """Return the order that best predicts users' last items. The first wins unless clearly beaten.

    Users are tried a round at a time, and an order drops out once it is clearly behind. If the
    first does so at once, order matters so much that no more rounds are needed.
    """
    if len(orders) == 1:
        return orders[0]
    fixed = model.settings._replace(trend=0.0, popularity_weight=0.0, repeat_weight=0.0)
    n_neighbors, rankers = fixed.count_ranking_neighbors(model.ratings), {}
    for order in orders:
        settings = fixed._replace(recency=order[0], sequence_weight=order[1])
        rankers[order] = Ranker(model.index, settings, n_neighbors)
    scores = {order: np.empty(0) for order in orders}
    for histories, users, owners, items in _hold_out_last(model):
        for order in scores:
            lists = rankers[order].recommend(histories, users, _LIST_LENGTH, Filters(), executor)
            gains = USER_METRICS["ndcg"](*find_hits(lists, owners, items), _LIST_LENGTH)
            scores[order] = np.append(scores[order], gains)
        best = max(scores.values(), key=np.sum)
        scores = {order: gains for order, gains in scores.items() if not _beats(best, gains, 1.25)}
        is_obvious = orders[0] not in scores and len(best) <= _USERS_PER_ROUND
        if len(scores) == 1 or is_obvious:
            break
    leader, plain, usual = max(scores, key=lambda order: scores[order].sum()), *orders[:2]
    default = usual if len(scores[leader]) < _FEW_USERS or plain not in scores else plain
    return default if default in scores and not _beats(scores[leader], scores[default]) else leader


def _beats(scores: np.ndarray, others: np.ndarray, margin: float = 1.0) -> bool:
    """Tell whether the same users' scores are clearly higher than the others."""
    gaps = scores - others
    return gaps.sum() > margin * _CLEAR * np.sqrt(gaps @ gaps)


def _hold_out_last(model: Model) -> Iterator[tuple[Histories, np.ndarray, np.ndarray, np.ndarray]]:
    """Yield rounds of random users without the items of their last time.

    Each has the histories, the users, and for each held-out item its user's position and itself.
    """
    interactions, shape = model.positive, model.ratings.shape
    users = np.flatnonzero(interactions.matrix.row_sizes() > 1).astype(np.int32)
    n_rounds = min(max(len(users) // (8 * _USERS_PER_ROUND), _FEWEST_ROUNDS), _MOST_ROUNDS)
    n_rounds = min(n_rounds, max(2, _MOST_WORK // interactions.matrix.nnz))
    users = np.random.RandomState(0).permutation(users)[: n_rounds * _USERS_PER_ROUND]
    for first in range(0, len(users), _USERS_PER_ROUND):
        rows = np.sort(users[first : first + _USERS_PER_ROUND])
        part = interactions.take_rows(rows)
        owners, items, _, times = part.events()
        assert times is not None
        is_last = times == np.maximum.reduceat(times, part.matrix.indptr[:-1])[owners]
        matrix, times = part.keep(~is_last)
        earlier = Interactions(renumber(matrix, rows, np.arange(shape[1]), shape), times)
        histories = build_histories(earlier, model.settings.is_implicit, True)
        yield histories, rows, owners[is_last], items[is_last]
