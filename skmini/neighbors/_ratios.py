"""The metrics that divide one sum over the columns by another, which no box can bound."""

from typing import Any, NamedTuple

import numpy as np

from skmini._core.jit import kernel
from skmini._core.threads import Team
from skmini.neighbors import _lanes as lanes
from skmini.neighbors._arrays import frozen, largest_magnitude
from skmini.neighbors._folds import Absolutes, step
from skmini.neighbors._index import ScanIndex, as_dense, out_of_range
from skmini.neighbors._lanes import WIDTH
from skmini.neighbors._tree import pack

# Between these magnitudes, squared differences neither overflow nor vanish.
_SMALLEST, _LARGEST = 1e-135, 1e140


class _Magnitudes(NamedTuple):
    """The sum of both rows' magnitudes."""

    def step(self, scores: Any, values: Any, target: Any, column: int) -> Any:
        return scores + (abs(values) + abs(target))


class _Union(NamedTuple):
    """The number of ones in either row."""

    def step(self, scores: Any, values: Any, target: Any, column: int) -> Any:
        return scores + lanes.maximum(values, target)


class _Present(NamedTuple):
    """The number of columns present in both rows. As below, `maximum` turns NaN into 0."""

    def step(self, scores: Any, values: Any, target: Any, column: int) -> Any:
        zero = lanes.splat(0.0)
        return scores + lanes.maximum(values * (target * zero) + lanes.splat(1.0), zero)


class _PresentSquares(NamedTuple):
    """The sum of squared differences."""

    def step(self, scores: Any, values: Any, target: Any, column: int) -> Any:
        gaps = values - target
        return scores + lanes.maximum(gaps * gaps, lanes.splat(0.0))


class _PresentShares(NamedTuple):
    """The sum of absolute differences, each over its column's span and at most its cap."""

    spans: np.ndarray
    caps: np.ndarray

    def step(self, scores: Any, values: Any, target: Any, column: int) -> Any:
        shares = abs(values - target) / lanes.splat(self.spans[column])
        shares = lanes.maximum(shares, lanes.splat(0.0))
        return scores + lanes.minimum(shares, lanes.splat(self.caps[column]))


class _RatioIndex(ScanIndex):
    """Divides the score of the fold `_above` by that of `_below`; 0 / 0 is `_undefined`."""

    _above: Any = Absolutes()
    _below: Any = _Magnitudes()
    _undefined = 0.0

    def __init__(self, rows: np.ndarray, chosen: np.ndarray, team: Team) -> None:
        super().__init__(rows, chosen, 1 + rows.shape[1] / 10, team)
        self._groups = pack(frozen(self._prepare(self._rows)), chosen, team)[0]

    def _prepare(self, rows: np.ndarray) -> np.ndarray:
        """Check rows or queries, and return what the folds read."""
        return rows

    def _distances(self, queries: Any, k: int) -> np.ndarray:
        block = np.empty((queries.shape[0], len(self._groups) * WIDTH))
        queries = frozen(self._prepare(as_dense(queries)))
        _write_ratios(self._above, self._below, self._undefined, self._groups, queries, block)
        return block


class BrayCurtisIndex(_RatioIndex):
    """The sum of |x - q| over the sum of |x| + |q|."""

    def _prepare(self, rows: np.ndarray) -> np.ndarray:
        if largest_magnitude(rows) > _LARGEST**2:
            raise out_of_range()
        return rows


class DiceIndex(_RatioIndex):
    """Bray-Curtis on whether each value is other than 0."""

    def _prepare(self, rows: np.ndarray) -> np.ndarray:
        return (rows != 0).astype(rows.dtype)


class JaccardIndex(DiceIndex):
    """The columns that are other than 0 in one row, as a share of those that are in either."""

    _below = _Union()


class NanEuclideanIndex(_RatioIndex):
    """Euclidean distance, scaled up from the columns present in both rows to all of them."""

    _above, _below, _undefined = _PresentSquares(), _Present(), np.inf

    def _prepare(self, rows: np.ndarray) -> np.ndarray:
        sizes = np.abs(rows, dtype=np.float64)
        if (sizes > _LARGEST).any() or ((sizes > 0) & (sizes < _SMALLEST)).any():
            raise out_of_range()
        return rows

    def _distances(self, queries: Any, k: int) -> np.ndarray:
        block = super()._distances(queries, k)
        return np.sqrt(np.multiply(block, queries.shape[1], out=block), out=block)


class GowerIndex(_RatioIndex):
    """The mean of |x - q| / range over numbers, and of x != q over categories, given as codes."""

    _below, _undefined = _Present(), np.inf

    def __init__(
        self, rows: np.ndarray, chosen: np.ndarray, is_categorical: np.ndarray, team: Team
    ) -> None:
        super().__init__(rows, chosen, team)
        used = self._chosen_rows()
        with np.errstate(over="ignore"):
            spans = np.fmax.reduce(used).astype(np.float64) - np.fmin.reduce(used)
        if np.isinf(spans).any():
            raise out_of_range()
        # A column without a range can only match or not, like a category.
        matched = is_categorical | ~(spans > 0)
        self._above = _PresentShares(np.where(matched, 1e-300, spans), np.where(matched, 1, np.inf))


@kernel
def _write_ratios(
    above: Any,
    below: Any,
    undefined: float,
    groups: np.ndarray,
    queries: np.ndarray,
    block: np.ndarray,
) -> None:
    """Write the ratio of two folds' scores for each query and each row that `pack` grouped."""
    n_columns = queries.shape[1]
    for group in range(len(groups)):
        for query in range(len(queries)):
            top = bottom = lanes.splat(0.0)
            for column in range(n_columns):
                values = lanes.load(groups, (group * n_columns + column) * WIDTH)
                target = lanes.splat(queries[query, column])
                top = step(above, top, values, target, column)
                bottom = step(below, bottom, values, target, column)
            ratios = top / bottom
            # Either way NaN loses, and nothing else does.
            if undefined:
                ratios = lanes.minimum(ratios, lanes.splat(undefined))
            else:
                ratios = lanes.maximum(ratios, lanes.splat(undefined))
            lanes.store(block, query * block.shape[1] + group * WIDTH, ratios)
