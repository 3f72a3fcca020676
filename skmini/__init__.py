"""Exact, fast and explainable k-NN, ID3 and user-based collaborative filtering."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from skmini.neighbors import (
        KNeighborsTransformer,
        KNNClassifier,
        KNNClassifierCV,
        KNNRegressor,
        NearestNeighbors,
    )
    from skmini.recommender import UserCFRecommender
    from skmini.tree import ID3Classifier

__version__ = "0.3.0"
__all__ = [
    "ID3Classifier",
    "KNNClassifier",
    "KNNClassifierCV",
    "KNNRegressor",
    "KNeighborsTransformer",
    "NearestNeighbors",
    "UserCFRecommender",
]

_HOMES = {
    "ID3Classifier": "tree",
    "KNNClassifier": "neighbors",
    "KNNClassifierCV": "neighbors",
    "KNNRegressor": "neighbors",
    "KNeighborsTransformer": "neighbors",
    "NearestNeighbors": "neighbors",
    "UserCFRecommender": "recommender",
}


def __getattr__(name: str) -> object:
    # Imported on first use, so that a program pays only for the estimator that it runs.
    if name in _HOMES:
        return getattr(import_module(f"skmini.{_HOMES[name]}"), name)
    if name in {"datasets", *_HOMES.values()}:
        return import_module(f"skmini.{name}")
    raise AttributeError(f"module 'skmini' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
