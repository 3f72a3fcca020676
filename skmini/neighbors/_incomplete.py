"""The metrics that take missing values, which average over the columns present in both rows."""

from typing import Any, NamedTuple

import numpy as np

from skmini._core.jit import kernel
from skmini._core.threads import Team
from skmini.neighbors import _lanes as lanes
from skmini.neighbors._folds import step
from skmini.neighbors._index import ScanIndex, as_dense, out_of_range
from skmini.neighbors._lanes import WIDTH
from skmini.neighbors._tree import pack

# Between these magnitudes, squared differences neither overflow nor vanish.
_SMALLEST, _LARGEST = 1e-135, 1e140


class _PresentSquares(NamedTuple):
    """The sum of squared differences."""

    def step(self, scores: Any, values: Any, target: Any, column: int) -> Any:
        gaps = values - target
        return scores + lanes.maximum(gaps * gaps, lanes.splat(0.0))  # NaN becomes 0


class _PresentShares(NamedTuple):
    """The sum of absolute differences, each over its column's span and at most its cap."""

    spans: np.ndarray
    caps: np.ndarray

    def step(self, scores: Any, values: Any, target: Any, column: int) -> Any:
        shares = abs(values - target) / lanes.splat(self.spans[column])
        shares = lanes.maximum(shares, lanes.splat(0.0))  # NaN becomes 0
        return scores + lanes.minimum(shares, lanes.splat(self.caps[column]))


class _IncompleteIndex(ScanIndex):
    def __init__(self, rows: np.ndarray, chosen: np.ndarray, fold: Any, team: Team) -> None:
        super().__init__(rows, chosen, pair_cost=2 + rows.shape[1] / 5)
        self._fold, self._groups = fold, pack(rows, chosen, team)[0]

    def _means(self, queries: Any, scale: float) -> np.ndarray:
        block = np.empty((queries.shape[0], len(self._groups) * WIDTH))
        _write_means(self._fold, self._groups, as_dense(queries), scale, block)
        return block[:, : len(self._chosen)]


class NanEuclideanIndex(_IncompleteIndex):
    """Euclidean distance, scaled up from the columns present in both rows to all of them."""

    def __init__(self, rows: np.ndarray, chosen: np.ndarray, team: Team) -> None:
        super().__init__(self._checked(rows), chosen, _PresentSquares(), team)

    def _distances(self, queries: Any, k: int) -> np.ndarray:
        return np.sqrt(self._means(self._checked(as_dense(queries)), float(queries.shape[1])))

    @staticmethod
    def _checked(rows: np.ndarray) -> np.ndarray:
        sizes = np.abs(rows, dtype=np.float64)
        if (sizes > _LARGEST).any() or ((sizes > 0) & (sizes < _SMALLEST)).any():
            raise out_of_range()
        return rows


class GowerIndex(_IncompleteIndex):
    """The mean of |x - q| / range over numbers, and of x != q over categories, given as codes."""

    def __init__(
        self, rows: np.ndarray, chosen: np.ndarray, is_categorical: np.ndarray, team: Team
    ) -> None:
        used = rows[chosen]
        with np.errstate(over="ignore"):
            spans = np.fmax.reduce(used).astype(np.float64) - np.fmin.reduce(used)
        if np.isinf(spans).any():
            raise out_of_range()
        # A column without a range can only match or not, like a category.
        matched = is_categorical | ~(spans > 0)
        fold = _PresentShares(np.where(matched, 1e-300, spans), np.where(matched, 1.0, np.inf))
        super().__init__(rows, chosen, fold, team)

    def _distances(self, queries: Any, k: int) -> np.ndarray:
        return self._means(queries, 1.0)


@kernel
def _write_means(
    fold: Any, groups: np.ndarray, queries: np.ndarray, scale: float, block: np.ndarray
) -> None:
    """Write each pair's mean step times `scale`, or infinity if no column is present in both."""
    n_columns, zero, one = queries.shape[1], lanes.splat(0.0), lanes.splat(1.0)
    for group in range(len(groups)):
        for query in range(len(queries)):
            total = count = zero
            for column in range(n_columns):
                target = queries[query, column]
                if target == target:
                    values = lanes.load(groups, (group * n_columns + column) * WIDTH)
                    total = step(fold, total, values, lanes.splat(target), column)
                    count = count + lanes.maximum(values - values + one, zero)
            means = lanes.minimum(total / count * lanes.splat(scale), lanes.splat(np.inf))
            lanes.store(block, query * block.shape[1] + group * WIDTH, means)
