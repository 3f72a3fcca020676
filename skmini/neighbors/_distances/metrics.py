"""The metrics that have compiled code for dense rows, each as one small class."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from skmini._core.jit.vector import WIDTH
from skmini._core.memory import as_readonly
from skmini.neighbors._distances import accumulators, exact
from skmini.neighbors._distances.exact import TINY, Pairs, out_of_range
from skmini.neighbors._primitives.rows import first_indices, largest_magnitude
from skmini.neighbors._primitives.top_k import Cutoff

_NO_POSITIONS = np.empty(0, np.intp)
# Between these magnitudes, squared differences neither overflow nor vanish.
_SMALLEST, _LARGEST = 1e-135, 1e140


class DistanceMetric:
    """A metric whose distance rises with its accumulator's total, the reduced distance."""

    accumulator: Any
    #: How far above the k-th reduced distance a row may be, and still tie or beat it.
    rtol, atol = 1e-9, 0.0
    #: If not, reduced distances only find the candidates, and `write_exact` gives their distances.
    has_exact_rdist = True
    #: `transform(rows, indices)` returns the points to search in place of `rows[indices]`.
    transform: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None
    #: How far the distance between two such points may be from what it stands for.
    point_error = 0.0
    #: How long a step of the accumulator takes, compared with one of `Squares`.
    step_cost = 1
    #: The largest magnitude that a value may have.
    largest = np.inf

    def __init__(self, n_columns: int) -> None:
        self.n_columns = n_columns

    def reduced_cutoff(self, cutoff: Cutoff) -> Cutoff:
        """Return a cutoff on reduced distances that lists every row that `cutoff` would."""
        if cutoff.k:
            return Cutoff(cutoff.k, self.rtol, self.atol)
        return Cutoff(0, atol=self.to_rdist(cutoff.atol) * (1 + self.rtol) + self.atol)

    def to_rdist(self, distance: float) -> float:
        """Return the reduced distance that stands for a distance."""
        return distance

    def from_rdist(self, rdist: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return distances, and the positions of any that `write_exact` must compute again."""
        return rdist, _NO_POSITIONS

    def write_exact(self, pairs: Pairs) -> None:
        """Write the distances of some pairs, with this metric's kernel from `exact`."""
        raise NotImplementedError


class Manhattan(DistanceMetric):
    accumulator = accumulators.Absolutes()


class Chebyshev(DistanceMetric):
    accumulator = accumulators.Largest()


class Canberra(DistanceMetric):
    accumulator, step_cost = accumulators.RelativeGaps(), 3
    largest = 8e307  # so that two magnitudes can be added


class Hamming(DistanceMetric):
    accumulator = accumulators.Mismatches()

    def to_rdist(self, distance: float) -> float:
        return distance * self.n_columns

    def from_rdist(self, rdist: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return rdist / self.n_columns, _NO_POSITIONS


class Euclidean(DistanceMetric):
    accumulator, atol = accumulators.Squares(), 2 * TINY
    takes_root = True

    def to_rdist(self, distance: float) -> float:
        return distance * distance if self.takes_root else distance

    def from_rdist(self, rdist: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        (unsure,) = ((rdist < TINY) | (rdist == np.inf)).nonzero()
        return np.sqrt(rdist) if self.takes_root else rdist, unsure

    def write_exact(self, pairs: Pairs) -> None:
        exact.minkowski(pairs, 2.0, as_readonly(np.ones(self.n_columns)), self.takes_root)


class SquaredEuclidean(Euclidean):
    takes_root = False


class Minkowski(DistanceMetric):
    """Searched with rough powers, each within a factor F of the true one, and so is their sum.

    The true k-th sum is at most F times the k-th rough one, and a row or box that reaches it has
    a rough sum of at most F times that. `atol` covers numbers too small to be normal.
    """

    has_exact_rdist, step_cost = False, 10

    def __init__(self, p: float, weights: np.ndarray) -> None:
        self.accumulator = accumulators.RoughPowers(p, as_readonly(weights))
        factor = 2 ** (2 * accumulators.rough_power_error(p))
        self.rtol, self.atol = factor - 1, TINY ** min(p, 1) * max(1, float(weights.sum())) * factor

    def to_rdist(self, distance: float) -> float:
        with np.errstate(over="ignore"):
            return float(np.float64(distance) ** self.accumulator.p)

    def write_exact(self, pairs: Pairs) -> None:
        exact.minkowski(pairs, self.accumulator.p, self.accumulator.weights, True)


class _Transformed(DistanceMetric):
    """A metric that rises with the Euclidean distance between the points that `transform` makes.

    With t the `point_error` and e the k-th distance between points, the candidates reach to
    e + 2t, and (e + 2t)^2 <= 1.001 e^2 + 4004 t^2. `rtol` is wider still, for relative errors.
    """

    accumulator, rtol, has_exact_rdist = accumulators.Squares(), 0.002, False

    def __init__(self, point_error: float) -> None:
        self.point_error, self.atol = point_error, 4004 * point_error * point_error + TINY

    def to_rdist(self, distance: float) -> float:
        return distance * distance


class _Linear(_Transformed):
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

    def transform(self, rows: np.ndarray, indices: np.ndarray) -> np.ndarray:
        return rows.take(indices, axis=0) * self._roots

    def write_exact(self, pairs: Pairs) -> None:
        exact.minkowski(pairs, 2.0, self._weights, True)


class Cosine(_Transformed):
    """Half the squared distance between directions."""

    def __init__(self, n_columns: int) -> None:
        # float32 moves each direction by 6e-8; a cosine is off by at most n_columns * 2^-51.
        super().__init__(2e-7 + math.sqrt(n_columns * 2.0**-50))

    def to_rdist(self, distance: float) -> float:
        return 2 * distance

    def transform(self, rows: np.ndarray, indices: np.ndarray) -> np.ndarray:
        directions = np.empty((len(indices), rows.shape[1] + 1), np.float32)
        exact.write_directions(rows, indices, directions)
        return directions

    def write_exact(self, pairs: Pairs) -> None:
        exact.cosine(pairs, np.empty((3, WIDTH)))


class Correlation(Cosine):
    """The cosine distance between rows less their own means."""

    def transform(self, rows: np.ndarray, indices: np.ndarray) -> np.ndarray:
        return super().transform(self._centred(rows[indices]), first_indices(len(indices)))

    def write_exact(self, pairs: Pairs) -> None:
        rows, indices, queries, query_of, distances = pairs
        rows, places = self._centred(rows[indices]), first_indices(len(indices))
        first, last = query_of[0], query_of[-1]
        queries = self._centred(queries[first : last + 1])
        super().write_exact((rows, places, queries, query_of - first, distances))

    @staticmethod
    def _centred(rows: np.ndarray) -> np.ndarray:
        # Shrunk by a power of two so that no sum overflows; shifted so that constants become 0.
        rows = np.ldexp(rows.astype(np.float64), -np.frexp(abs(rows).max(1, keepdims=True))[1])
        rows -= rows[:, :1].copy()
        return as_readonly(rows - rows.mean(axis=1, keepdims=True))


class Haversine(_Transformed):
    """Rises with the chord between two points of the unit sphere."""

    def __init__(self, n_columns: int) -> None:
        if n_columns != 2:
            raise ValueError(
                f"metric='haversine' needs two columns, latitude and longitude; X has {n_columns}."
            )
        # Latitudes past a pole can cancel in the formula, leaving the root of a rounding error.
        super().__init__(1e-7)

    def to_rdist(self, distance: float) -> float:
        return (2 * math.sin(min(distance, math.pi) / 2)) ** 2

    def transform(self, rows: np.ndarray, indices: np.ndarray) -> np.ndarray:
        latitude, longitude = rows.take(indices, axis=0).T.astype(np.float64)
        ring = np.cos(latitude)
        return np.stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)], 1)

    def write_exact(self, pairs: Pairs) -> None:
        exact.haversine(pairs)


class Mahalanobis(_Linear):
    """Its points are rows times the Cholesky factor of a precision matrix."""

    def __init__(self, precision: np.ndarray, rows: np.ndarray) -> None:
        self._precision = as_readonly(precision)
        self._factor = np.linalg.cholesky((precision + precision.T) / 2)
        super().__init__(float(np.abs(self._factor).sum()), rows)

    @classmethod
    def if_well_conditioned(cls, rows: np.ndarray, VI: np.ndarray) -> "Mahalanobis | None":
        """Return the metric if `VI` is far enough from singular to keep six digits, else None."""
        scales = np.sqrt(np.abs(np.diag(VI)))
        if not scales.all():
            return None
        spectrum = np.linalg.eigvalsh((VI + VI.T) / 2 / np.outer(scales, scales))
        return cls(VI, rows) if spectrum[0] > len(VI) ** 2 * 1e-9 else None

    def transform(self, rows: np.ndarray, indices: np.ndarray) -> np.ndarray:
        return rows.take(indices, axis=0) @ self._factor

    def write_exact(self, pairs: Pairs) -> None:
        exact.mahalanobis(pairs, self._precision)


class Ratio:
    """A metric that divides one accumulator's total by another's, which no box can bound."""

    numerator: Any
    denominator: Any
    undefined = 0.0  # the distance for 0 / 0: either 0 or infinity

    def prepare(self, rows: np.ndarray) -> np.ndarray:
        """Return what the accumulators read in place of these rows or queries."""
        return rows

    def finish(self, ratios: np.ndarray) -> np.ndarray:
        """Return the distances for some ratios, which it may overwrite."""
        return ratios


class BrayCurtis(Ratio):
    """The sum of |x - q| over the sum of |x| + |q|."""

    numerator, denominator = accumulators.Absolutes(), accumulators.Magnitudes()

    def prepare(self, rows: np.ndarray) -> np.ndarray:
        if largest_magnitude(rows) > _LARGEST**2:
            raise out_of_range()
        return rows


class Dice(BrayCurtis):
    """Bray-Curtis on whether each value is other than 0."""

    def prepare(self, rows: np.ndarray) -> np.ndarray:
        return (rows != 0).astype(np.float32)


class Jaccard(Dice):
    """The columns that are other than 0 in one row, as a share of those that are in either."""

    denominator: Any = accumulators.Union()


class NanEuclidean(Ratio):
    """Euclidean distance, scaled up from the columns present in both rows to all of them."""

    numerator, undefined = accumulators.PresentSquares(), np.inf

    def __init__(self, n_columns: int) -> None:
        self._n_columns, self.denominator = n_columns, accumulators.Present(np.ones(n_columns))

    def prepare(self, rows: np.ndarray) -> np.ndarray:
        sizes = np.abs(rows, dtype=np.float64)
        if (sizes > _LARGEST).any() or ((sizes > 0) & (sizes < _SMALLEST)).any():
            raise out_of_range()
        return rows

    def finish(self, ratios: np.ndarray) -> np.ndarray:
        return np.sqrt(np.multiply(ratios, self._n_columns, out=ratios), out=ratios)


class GowerColumns(NamedTuple):
    """What Gower's metric knows of the training columns. An empty one has NaN for its range."""

    is_categorical: np.ndarray
    lows: np.ndarray
    highs: np.ndarray


class Gower(Ratio):
    """The weighted mean of |x - q| / range over numbers, and of x != q over category codes."""

    undefined = np.inf

    def __init__(self, columns: GowerColumns, w: np.ndarray | None = None) -> None:
        is_categorical, lows, highs = columns
        if w is not None and not w.any():
            raise ValueError("metric_params['w'] must give some column a weight above 0.")
        # Scaled by a power of two, which changes no digit, so that no sum of them overflows.
        self.weights = np.ones(len(lows)) if w is None else np.ldexp(w, 1 - np.frexp(w.max())[1])
        # Halving a column keeps its shares, and makes room for its differences.
        self._scales = np.where(highs / 2 - lows / 2 > _LARGEST**2, 0.5, 1)
        spans = highs * self._scales - lows * self._scales
        # A column without a range can only match or not, like a category. One without weight is
        # capped in the same way, since 0 times infinity is NaN.
        matched = is_categorical | ~(spans > 0) | (self.weights == 0)
        spans, caps = np.where(matched, 1e-300, spans), np.where(matched, 1, np.inf)
        self.numerator = accumulators.PresentShares(spans, caps, self.weights)
        self.denominator = accumulators.Present(self.weights)

    def prepare(self, rows: np.ndarray) -> np.ndarray:
        return rows if self._scales.min() == 1 else rows * self._scales
