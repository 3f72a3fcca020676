"""The metrics that divide one sum over the columns by another, which no box can bound."""

from typing import Any, NamedTuple

import numpy as np

from skmini._core.jit import kernel
from skmini._core.jit import vector as lanes
from skmini._core.jit.vector import WIDTH
from skmini._core.memory import aligned, as_readonly
from skmini._core.parallel import Executor
from skmini.neighbors._distances.accumulators import Absolutes, step
from skmini.neighbors._primitives.packing import padded, write_group
from skmini.neighbors._primitives.rows import largest_magnitude
from skmini.neighbors._primitives.top_k import Found
from skmini.neighbors._search.base import ScanIndex, as_dense, out_of_range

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

    def __init__(self, rows: np.ndarray, chosen: np.ndarray, executor: Executor) -> None:
        super().__init__(rows, chosen, 1 + rows.shape[1] / 10, executor)
        self._values = as_readonly(self._prepare(self._rows))

    def _prepare(self, rows: np.ndarray) -> np.ndarray:
        """Check rows or queries, and return what the folds read."""
        return rows

    def search(self, queries: Any, k: int) -> Found:
        return super().search(as_readonly(self._prepare(as_dense(queries)), np.float64), k)

    def _distances(self, queries: np.ndarray, slab: slice) -> np.ndarray:
        numbers, group = self._chosen[slab], aligned((queries.shape[1], WIDTH))
        block = aligned((len(queries), padded(len(numbers))))
        folds = self._above, self._below, self._undefined
        _write_ratios(*folds, self._values, numbers, queries, group, block)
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
        return (rows != 0).astype(np.float32)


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

    def _distances(self, queries: np.ndarray, slab: slice) -> np.ndarray:
        block = super()._distances(queries, slab)
        return np.sqrt(np.multiply(block, queries.shape[1], out=block), out=block)


class GowerIndex(_RatioIndex):
    """The mean of |x - q| / range over numbers, and of x != q over categories, given as codes."""

    _below, _undefined = _Present(), np.inf

    def __init__(
        self, rows: np.ndarray, chosen: np.ndarray, is_categorical: np.ndarray, executor: Executor
    ) -> None:
        used = rows if len(chosen) == len(rows) else rows[chosen]
        lows, highs = (extreme.reduce(used).astype(np.float64) for extreme in (np.fmin, np.fmax))
        # Halving a column keeps its shares, and makes room for its differences.
        self._scales = np.where(highs / 2 - lows / 2 > _LARGEST**2, 0.5, 1)
        spans = highs * self._scales - lows * self._scales
        super().__init__(rows, chosen, executor)
        # A column without a range can only match or not, like a category.
        matched = is_categorical | ~(spans > 0)
        self._above = _PresentShares(np.where(matched, 1e-300, spans), np.where(matched, 1, np.inf))

    def _prepare(self, rows: np.ndarray) -> np.ndarray:
        return rows if self._scales.min() == 1 else rows * self._scales


@kernel
def _write_ratios(
    above: Any,
    below: Any,
    undefined: float,
    rows: np.ndarray,
    numbers: np.ndarray,
    queries: np.ndarray,
    group: np.ndarray,
    block: np.ndarray,
) -> None:
    """Fill a queries x `numbers` block with the ratio of two folds' scores."""
    for first in range(0, len(numbers), WIDTH):
        write_group(rows, numbers, first, group)
        for query in range(len(queries)):
            top = bottom = lanes.splat(0.0)
            for column in range(queries.shape[1]):
                values = lanes.load(group, column * WIDTH)
                target = lanes.splat(queries[query, column])
                top = step(above, top, values, target, column)
                bottom = step(below, bottom, values, target, column)
            ratios = top / bottom
            # Either way NaN loses, and nothing else does.
            if undefined:
                ratios = lanes.minimum(ratios, lanes.splat(undefined))
            else:
                ratios = lanes.maximum(ratios, lanes.splat(undefined))
            lanes.store(block, query * block.shape[1] + first, ratios)
