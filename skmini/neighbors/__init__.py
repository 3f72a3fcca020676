"""Exact nearest-neighbour classification."""

from skmini.neighbors._classifier import KNNClassifier
from skmini.neighbors._cv import KNNClassifierCV
from skmini.neighbors._plot import plot_k_scores

__all__ = ["KNNClassifier", "KNNClassifierCV", "plot_k_scores"]
