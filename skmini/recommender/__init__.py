"""User-based collaborative filtering, with splitters and scorers for model selection."""

from importlib import import_module
from typing import TYPE_CHECKING

from skmini.recommender._data.validation import matrix_to_pairs
from skmini.recommender._estimator import UserCFRecommender
from skmini.recommender._scorers import make_ranking_scorer, make_rating_scorer

if TYPE_CHECKING:
    from skmini.recommender._evaluation.splitters import LeaveLastOut, TimeSplit, UserKFold

__all__ = [
    "LeaveLastOut",
    "TimeSplit",
    "UserCFRecommender",
    "UserKFold",
    "make_ranking_scorer",
    "make_rating_scorer",
    "matrix_to_pairs",
]


def __getattr__(name: str) -> object:
    # The splitters need sklearn.model_selection, which takes longer to import than a small fit.
    if name in ("LeaveLastOut", "TimeSplit", "UserKFold"):
        return getattr(import_module("skmini.recommender._evaluation.splitters"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
