"""The metrics that the tree or the screen can search, each as one small class."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from skmini._core.memory import as_readonly
from skmini.neighbors._distances import accumulators as folds
from skmini.neighbors._distances import exact as measures
from skmini.neighbors._distances.exact import TINY
from skmini.neighbors._primitives.rows import largest_magnitude
from skmini.neighbors._primitives.top_k import Slack

# Candidate rows, queries, each row's query, and room for their distances.
Pairs = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]

# Scores this close, in proportion, may round to the same distance.
_ROUNDING = 1 + 1e-9
_NO_POSITIONS = np.empty(0, np.intp)


class Geometry:
    """A metric whose distance is the score that its fold gives a row."""

    slack = Slack(_ROUNDING, 0.0)
    #: If not, scores only find the candidates, and `measure` gives all their distances.
    has_exact_scores = True
    #: The fold is `Squares`, so that the screen can stand in for the tree.
    is_euclidean = False
    #: Maps rows to the points that are searched in their place, if those differ.
    embed: Callable[[np.ndarray], np.ndarray] | None = None
    #: How far the distance between two such points may be from what it stands for.
    tolerance = 0.0
    #: How long a step of the fold takes, compared with one of `Squares`.
    step_cost = 1
    #: The largest magnitude that a value may have.
    largest = np.inf

    def __init__(self, fold: Any) -> None:
        self.fold = fold

    def distances(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Convert exact scores; also return the positions that `measure` must settle."""
        return scores, _NO_POSITIONS

    def measure(self, pairs: Pairs) -> None:
        """Run this metric's kernel from `_measures`."""
        raise NotImplementedError


class Canberra(Geometry):
    step_cost = 3
    largest = 8e307  # so that two magnitudes can be added

    def __init__(self) -> None:
        super().__init__(folds.Ratios())


class Hamming(Geometry):
    def __init__(self, n_columns: int) -> None:
        super().__init__(folds.Mismatches())
        self._n_columns = n_columns

    def distances(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return scores / self._n_columns, _NO_POSITIONS


class Euclidean(Geometry):
    slack = Slack(_ROUNDING, 2 * TINY)
    is_euclidean = True

    def __init__(self, n_columns: int, *, root: bool = True) -> None:
        super().__init__(folds.Squares())
        self._n_columns, self._root = n_columns, root

    def distances(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        (unsure,) = ((scores < TINY) | (scores == np.inf)).nonzero()
        return np.sqrt(scores) if self._root else scores, unsure

    def measure(self, pairs: Pairs) -> None:
        measures.minkowski(*pairs, 2.0, as_readonly(np.ones(self._n_columns)), self._root)


class Minkowski(Geometry):
    """Scored with rough powers, each within a factor F of the true one, and so is their sum.

    The true k-th sum is at most F times the k-th score, and a row or box that reaches it scores
    at most F times that. The margin covers powers and differences too small to be normal numbers.
    """

    has_exact_scores = False
    step_cost = 10

    def __init__(self, p: float, weights: np.ndarray) -> None:
        super().__init__(folds.RoughPowers(p, as_readonly(weights)))
        factor = 2 ** (2 * folds.rough_power_error(p))
        margin = TINY ** min(p, 1) * max(1.0, float(weights.sum())) * factor
        self.slack = Slack(factor, margin)

    def measure(self, pairs: Pairs) -> None:
        measures.minkowski(*pairs, self.fold.p, self.fold.weights, True)


class _Embedded(Geometry):
    """A metric that rises with the Euclidean distance between points that `embed` makes.

    With t the tolerance and e the k-th distance between points, the candidates reach to e + 2t,
    and (e + 2t)^2 <= 1.001 e^2 + 4004 t^2. The factor is wider still, for relative errors.
    """

    has_exact_scores = False
    is_euclidean = True

    def __init__(self, tolerance: float) -> None:
        super().__init__(folds.Squares())
        self.tolerance = tolerance
        self.slack = Slack(1.002, 4004 * tolerance * tolerance + TINY)


class _Linear(_Embedded):
    """A metric whose points are rows times a matrix, the magnitudes of which add up to `gain`.

    Rounding moves a point by at most n_columns * 2^-53 of its row's largest value times the gain.
    A query's values exceed the rows' by no more than its distance accounts for.
    """

    def __init__(self, gain: float, rows: np.ndarray) -> None:
        super().__init__(largest_magnitude(rows) * gain * rows.shape[1] * 2.0**-50)
        self.largest = 1e150 / max(gain, 1e-150)


class WeightedEuclidean(_Linear):
    """Its points are rows times the roots of the columns' weights."""

    def __init__(self, weights: np.ndarray, rows: np.ndarray) -> None:
        self._weights, self._roots = as_readonly(weights), np.sqrt(weights)
        super().__init__(float(self._roots.sum()), rows)

    def embed(self, rows: np.ndarray) -> np.ndarray:
        return rows * self._roots

    def measure(self, pairs: Pairs) -> None:
        measures.minkowski(*pairs, 2.0, self._weights, True)


class Cosine(_Embedded):
    """Half the squared distance between directions."""

    def __init__(self, n_columns: int) -> None:
        # float32 moves each direction by 6e-8; a cosine is off by at most n_columns * 2^-51.
        super().__init__(2e-7 + math.sqrt(n_columns * 2.0**-50))

    def embed(self, rows: np.ndarray) -> np.ndarray:
        directions = np.empty((len(rows), rows.shape[1] + 1), np.float32)
        measures.write_directions(as_readonly(rows), directions)
        return directions

    def measure(self, pairs: Pairs) -> None:
        measures.cosine(*pairs)


class Correlation(Cosine):
    """The cosine distance between rows less their own means."""

    def embed(self, rows: np.ndarray) -> np.ndarray:
        return super().embed(self._centred(rows))

    def measure(self, pairs: Pairs) -> None:
        rows, queries, owners, distances = pairs
        super().measure((self._centred(rows), self._centred(queries), owners, distances))

    @staticmethod
    def _centred(rows: np.ndarray) -> np.ndarray:
        # Shrunk by a power of two so that no sum overflows; shifted so that constants become 0.
        rows = np.ldexp(rows.astype(np.float64), -np.frexp(abs(rows).max(1, keepdims=True))[1])
        rows -= rows[:, :1].copy()
        return as_readonly(rows - rows.mean(axis=1, keepdims=True))


class Haversine(_Embedded):
    """Rises with the chord between two points of the unit sphere."""

    def __init__(self) -> None:
        # Latitudes past a pole can cancel in the formula, leaving the root of a rounding error.
        super().__init__(1e-7)

    def embed(self, rows: np.ndarray) -> np.ndarray:
        latitude, longitude = rows.T.astype(np.float64)
        ring = np.cos(latitude)
        return np.stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)], 1)

    def measure(self, pairs: Pairs) -> None:
        measures.haversine(*pairs)


class Mahalanobis(_Linear):
    """Its points are rows times the Cholesky factor of a precision matrix."""

    def __init__(self, precision: np.ndarray, rows: np.ndarray) -> None:
        self._precision = as_readonly(precision)
        self._factor = np.linalg.cholesky((precision + precision.T) / 2)
        super().__init__(float(np.abs(self._factor).sum()), rows)

    @staticmethod
    def suits(precision: np.ndarray) -> bool:
        """Tell whether a matrix is far enough from singular to keep six digits of a distance."""
        scales = np.sqrt(np.abs(np.diag(precision)))
        if not scales.all():
            return False
        spectrum = np.linalg.eigvalsh((precision + precision.T) / 2 / np.outer(scales, scales))
        return bool(spectrum[0] > len(precision) ** 2 * 1e-9)

    def embed(self, rows: np.ndarray) -> np.ndarray:
        return rows @ self._factor

    def measure(self, pairs: Pairs) -> None:
        measures.mahalanobis(*pairs, self._precision)
