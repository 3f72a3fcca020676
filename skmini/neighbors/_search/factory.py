"""Builds the index that searches under a metric."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from skmini._core.parallel import Executor
from skmini.neighbors._distances import accumulators as folds
from skmini.neighbors._distances import metrics as geometries
from skmini.neighbors._distances.metrics import Geometry
from skmini.neighbors._distances.registry import BOOLEAN, POWERS, Metric, read_params
from skmini.neighbors._search import ratios
from skmini.neighbors._search.base import Index
from skmini.neighbors._search.dense.index import DenseIndex
from skmini.neighbors._search.inverted import SPARSE_METRICS, SparseIndex
from skmini.neighbors._search.pairwise import (
    MatrixIndex,
    PairwiseIndex,
    call_on_pairs,
    library_pairwise,
)

_RATIOS = {
    "braycurtis": ratios.BrayCurtisIndex,
    "dice": ratios.DiceIndex,
    "jaccard": ratios.JaccardIndex,
    "nan_euclidean": ratios.NanEuclideanIndex,
}
_TUNED: dict[str, Callable[[int], Geometry]] = {
    "canberra": lambda _: geometries.Canberra(),
    "chebyshev": lambda _: Geometry(folds.Largest()),
    "correlation": geometries.Correlation,
    "cosine": geometries.Cosine,
    "euclidean": geometries.Euclidean,
    "hamming": geometries.Hamming,
    "haversine": lambda _: geometries.Haversine(),
    "manhattan": lambda _: Geometry(folds.Absolutes()),
    "sqeuclidean": partial(geometries.Euclidean, root=False),
}


def build_index(
    rows: Any,
    chosen: np.ndarray,
    metric: Metric,
    algorithm: str,
    is_categorical: np.ndarray | None,
    executor: Executor,
) -> Index:
    """Index the rows numbered `chosen`. `is_categorical` marks Gower's columns of codes."""
    name, params = metric.plain_name, dict(metric.params)
    if not isinstance(name, str) or name == "pyfunc":
        function: Any = params.pop("func") if name == "pyfunc" else name
        pairwise = partial(call_on_pairs, partial(function, **params) if params else function)
        return PairwiseIndex(rows, chosen, pairwise, executor, holds_gil=True)
    if name == "precomputed":
        return MatrixIndex(rows, chosen, executor)
    if not isinstance(rows, np.ndarray):
        if not metric.takes_sparse:
            raise ValueError(
                f"metric={metric.name!r} with metric_params={metric.params} cannot search sparse "
                f"X. Use one of {list(SPARSE_METRICS)} without metric_params, or pass X.toarray()."
            )
        return SparseIndex(rows, chosen, name)
    if is_categorical is not None:
        return ratios.GowerIndex(rows, chosen, is_categorical, executor)
    if name in _RATIOS and not params:
        return _RATIOS[name](rows, chosen, executor)
    params = read_params(name, params, rows.shape[1])
    if (geometry := _geometry(name, params, rows)) is not None:
        return DenseIndex(rows, chosen, geometry, algorithm, executor)
    dtype = bool if name in BOOLEAN else np.float64
    return PairwiseIndex(rows, chosen, library_pairwise(name, params), executor, dtype)


def _geometry(name: str, params: dict[str, Any], rows: np.ndarray) -> Geometry | None:
    """Return the tuned form of a metric, if it has one."""
    n_columns = rows.shape[1]
    p = params.get("p", POWERS.get(name, np.inf))
    if params and p == 2:
        return geometries.WeightedEuclidean(params["w"], rows)
    if params and p < np.inf:
        return geometries.Minkowski(float(p), params.get("w", np.ones(n_columns)))
    if name == "mahalanobis" and geometries.Mahalanobis.suits(params["VI"]):
        return geometries.Mahalanobis(params["VI"], rows)
    return None if params or name not in _TUNED else _TUNED[name](n_columns)
