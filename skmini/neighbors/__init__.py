"""Exact nearest-neighbour search, classification and regression."""

from skmini.neighbors._classifier import KNNClassifier
from skmini.neighbors._cv import KNNClassifierCV
from skmini.neighbors._plot import plot_k_scores
from skmini.neighbors._regressor import KNNRegressor
from skmini.neighbors._unsupervised import KNeighborsTransformer, NearestNeighbors

__all__ = [
    "KNNClassifier",
    "KNNClassifierCV",
    "KNNRegressor",
    "KNeighborsTransformer",
    "NearestNeighbors",
    "plot_k_scores",
]
