"""The rating sets, each split into training rows and a held-out fifth."""

from functools import cache
from typing import NamedTuple

import numpy as np

from benchmarks import data
from skmini.datasets import make_ratings

REAL = ("ml-latest-small", "movietweetings-100k")
# Users, items, ratings and the seed.
SYNTHETIC = {
    "1M ratings": (6000, 3700, 1_000_000, 0),
    "dense": (5000, 100, 350_000, 0),
    "10k ratings": (400, 700, 12_500, 2),
    "100k ratings": (1500, 2200, 125_000, 3),
    "many users": (20_000, 900, 150_000, 4),
    "many items": (900, 60_000, 250_000, 5),
}


class Case(NamedTuple):
    """Integer (user, item) rows and their ratings."""

    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray

    @property
    def users(self) -> np.ndarray:
        return np.unique(self.X[:, 0])


@cache
def load(name: str) -> Case:
    """Return a real or a synthetic set by name."""
    if name not in SYNTHETIC:
        train, test = data.ratings_split(name)
        return Case(*_arrays(train), *_arrays(test))
    *sizes, seed = SYNTHETIC[name]
    X, y = make_ratings(*sizes, random_state=seed)
    held_out = np.random.default_rng(seed).random(len(y)) < 0.2
    return Case(X[~held_out], y[~held_out], X[held_out], y[held_out])


def sample(values: np.ndarray, size: int) -> np.ndarray:
    """Return at most `size` of the values, drawn at random, in their own order."""
    return values[np.sort(np.random.default_rng(0).permutation(len(values))[:size])]


def _arrays(table):
    return table[["user", "item"]].to_numpy(), table["rating"].to_numpy(float)
