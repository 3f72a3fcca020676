"""The similarities of two rows of ratings. To add one, write a class and name it in SIMILARITIES.

`add` is called for each column that the query shares with a row, with the query's value `x` and
the row's `y`, and keeps its sums in `sums.products` and `sums.moments`. `finish` returns the
similarity from those sums, or 0 if it is not positive. Both are compiled.
"""

from typing import Any, NamedTuple

import numpy as np

from skmini._core.jit import method_call

_NOISE = 1e-12  # a correlation or a relative variance this small is rounding error


class Overlaps(NamedTuple):
    """For each row, sums over the columns that it shares with a query."""

    counts: np.ndarray
    products: np.ndarray
    moments: np.ndarray  # rows × n_moments


class Norms(NamedTuple):
    """The number of entries and the inverse Euclidean norm of a whole row, or of each row."""

    size: Any
    inverse: Any


class Cosine(NamedTuple):
    """The cosine, with norms over the whole rows."""

    n_moments: int = 0
    #: Whether `finish` needs only the counts, the norms and the sum of x · y, which dense columns
    #: give faster than `add`. False is always safe.
    is_dot_product: bool = True

    def add(self, sums: Overlaps, row: int, x: float, y: float, origin: float) -> None:
        sums.products[row] += x * y

    def finish(self, sums: Overlaps, row: int, query: Norms, norms: Norms) -> float:
        cosine = sums.products[row] * query.inverse * norms.inverse[row]
        return cosine if cosine > _NOISE else 0.0


class Pearson(NamedTuple):
    """Pearson's correlation over the shared columns; 0 if a side is constant there."""

    n_moments: int = 4
    is_dot_product: bool = False

    def add(self, sums: Overlaps, row: int, x: float, y: float, origin: float) -> None:
        x, y = x - origin, y - origin  # or values far from 0 would lose their precision
        sums.products[row] += x * y
        sums.moments[row, 0] += x
        sums.moments[row, 1] += y
        sums.moments[row, 2] += x * x
        sums.moments[row, 3] += y * y

    def finish(self, sums: Overlaps, row: int, query: Norms, norms: Norms) -> float:
        n, moments = max(sums.counts[row], 1.0), sums.moments
        x, y, xx, yy = moments[row, 0], moments[row, 1], moments[row, 2], moments[row, 3]
        x_spread, y_spread = xx - x * x / n, yy - y * y / n
        if x_spread <= _NOISE * xx or y_spread <= _NOISE * yy:
            return 0.0
        correlation = (sums.products[row] - x * y / n) / (np.sqrt(x_spread) * np.sqrt(y_spread))
        return correlation if correlation > _NOISE else 0.0


class MeanSquaredDifference(NamedTuple):
    """1 / (1 + the mean squared difference over the shared columns)."""

    n_moments: int = 0
    is_dot_product: bool = False

    def add(self, sums: Overlaps, row: int, x: float, y: float, origin: float) -> None:
        sums.products[row] += (x - y) * (x - y)

    def finish(self, sums: Overlaps, row: int, query: Norms, norms: Norms) -> float:
        n = max(sums.counts[row], 1.0)
        return n / (n + sums.products[row])


class Jaccard(NamedTuple):
    """The shared columns over all columns of either row."""

    n_moments: int = 0
    is_dot_product: bool = True

    def add(self, sums: Overlaps, row: int, x: float, y: float, origin: float) -> None:
        pass

    def finish(self, sums: Overlaps, row: int, query: Norms, norms: Norms) -> float:
        n = np.float64(sums.counts[row])
        return n / max(query.size + norms.size[row] - n, 1.0)


SIMILARITIES: dict[str, Any] = {
    "cosine": Cosine(),
    "pearson": Pearson(),
    "msd": MeanSquaredDifference(),
    "jaccard": Jaccard(),
}


@method_call
def add(measure: Any, sums: Overlaps, row: int, x: float, y: float, origin: float) -> None:
    """Call a similarity's `add`. `origin` is one of the query's values."""
    measure.add(sums, row, x, y, origin)


@method_call
def finish(measure: Any, sums: Overlaps, row: int, query: Norms, norms: Norms) -> float:
    """Call a similarity's `finish`."""
    return measure.finish(sums, row, query, norms)
