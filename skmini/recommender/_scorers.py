"""Scorers for model selection, which take tables, pipelines and bare rating matrices."""

from dataclasses import dataclass
from typing import Any

from skmini._core.base import snapshot
from skmini._core.validation.parameters import check_choice, check_count, check_flag, check_number
from skmini.recommender._data.validation import MAX_RATING
from skmini.recommender._estimator import RANK_BY, UserCFRecommender
from skmini.recommender._evaluation.metrics import (
    RANKING_METRICS,
    RATING_METRICS,
    score_rankings,
    score_ratings,
)


def make_ranking_scorer(
    metric: str = "ndcg",
    k: int = 10,
    *,
    min_rating: float | None = None,
    rank_by: str = "relevance",
    exclude_seen: bool = True,
) -> "RankingScorer":
    """Make a scorer that compares each user's top `k` with the user's held-out items.

    The score is the mean over the users who have both a history and a relevant held-out item, or
    0 if there are none. A sparse matrix without y is held out as in `UserCFRecommender.score`.

    Parameters
    ----------
    metric : {"ndcg", "precision", "recall", "map", "mrr", "hit_rate", "coverage"}, default="ndcg"
        With m relevant items, precision divides the hits by k and recall by m; NDCG and MAP are 1
        for a list that starts with min(k, m) hits. Coverage is the share of all items that are in
        someone's list.
    k : int, default=10
        The length of the lists.
    min_rating : float, default=None
        Only held-out ratings of at least this are relevant. By default all are, apart from counts
        of 0.
    rank_by : {"relevance", "rating"}, default="relevance"
        The order of the lists, as in `UserCFRecommender.recommend`.
    exclude_seen : bool, default=True
        Leave a user's training items out of the lists and out of the held-out rows. Set it to False
        for things that are bought again.

    Returns
    -------
    callable
        ``scorer(estimator, X, y=None, sample_weight=None)``, for a recommender or a pipeline,
        search or ``FrozenEstimator`` around one. The weights are as in `UserCFRecommender.score`.

    Examples
    --------
    >>> from skmini.datasets import make_ratings
    >>> from skmini.recommender import UserCFRecommender, make_ranking_scorer
    >>> X, y = make_ratings()
    >>> model = UserCFRecommender().fit(X[3000:], y[3000:])
    >>> make_ranking_scorer("hit_rate", k=10)(model, X[:3000], y[:3000]) > 0.5
    True
    """
    check_choice(metric, "metric", RANKING_METRICS)
    check_count(k, "k")
    check_choice(rank_by, "rank_by", RANK_BY)
    check_flag(exclude_seen, "exclude_seen")
    if min_rating is not None:
        check_number(min_rating, "min_rating", -MAX_RATING)
    return RankingScorer(metric, k, min_rating, rank_by, bool(exclude_seen))


def make_rating_scorer(metric: str = "rmse") -> "RatingScorer":
    """Make a scorer of predicted ratings that, unlike scikit-learn's, works without a y.

    A sparse matrix without y is held out as in `UserCFRecommender.score`.

    Parameters
    ----------
    metric : {"rmse", "mse", "mae", "r2"}, default="rmse"
        The errors are negated, so that higher is better.

    Returns
    -------
    callable
        ``scorer(estimator, X, y=None, sample_weight=None)``, for a recommender or a pipeline,
        search or ``FrozenEstimator`` around one. The weights are as in `UserCFRecommender.score`.

    Examples
    --------
    >>> from skmini.datasets import make_ratings
    >>> from skmini.recommender import UserCFRecommender, make_rating_scorer
    >>> X, y = make_ratings()
    >>> model = UserCFRecommender().fit(X[3000:], y[3000:])
    >>> -1 < make_rating_scorer("rmse")(model, X[:3000], y[:3000]) < 0
    True
    """
    check_choice(metric, "metric", RATING_METRICS)
    return RatingScorer(metric)


@dataclass(frozen=True)
class RankingScorer:
    """What `make_ranking_scorer` returns."""

    metric: str
    k: int
    min_rating: float | None
    rank_by: str
    exclude_seen: bool = True

    def __call__(self, estimator: Any, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        recommender, X = _unwrap(estimator, X)
        recommender._model(self.rank_by)  # checks that it is fitted, and can rank so
        needs_values = self.min_rating is not None
        parts = recommender._hold_out(X, y, sample_weight, needs_values, self.exclude_seen)
        executor = recommender._executor()
        return score_rankings(parts, self.metric, self.k, executor, self.min_rating, self.rank_by)


@dataclass(frozen=True)
class RatingScorer:
    """What `make_rating_scorer` returns."""

    metric: str

    def __call__(self, estimator: Any, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        recommender, X = _unwrap(estimator, X)
        recommender._model("rating")  # checks that it is fitted, and on ratings
        parts = recommender._hold_out(X, y, sample_weight, needs_values=True)
        return score_ratings(parts, self.metric, recommender._executor())


def _unwrap(estimator: Any, X: Any) -> tuple[UserCFRecommender, Any]:
    """Return the recommender inside scikit-learn's wrappers, and X as it reaches it."""
    from sklearn.frozen import FrozenEstimator

    while not isinstance(estimator, UserCFRecommender):
        if isinstance(estimator, FrozenEstimator):
            estimator = estimator.estimator
        elif hasattr(estimator, "best_estimator_"):
            estimator = estimator.best_estimator_
        elif hasattr(estimator, "steps"):
            X = estimator[:-1].transform(X) if len(estimator) > 1 else X
            estimator = estimator[-1]
        else:
            raise TypeError(
                "This scorer needs a UserCFRecommender, or a pipeline or fitted search that ends "
                f"in one; got {type(estimator).__name__}."
            )
    return snapshot(estimator), X
