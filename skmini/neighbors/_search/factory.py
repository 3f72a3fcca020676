"""Builds the index that searches under a metric."""

from functools import partial
from typing import Any

import numpy as np

from skmini._core.parallel import Executor
from skmini.neighbors._distances.metrics import DistanceMetric, Gower, GowerColumns, Ratio
from skmini.neighbors._distances.registry import Metric
from skmini.neighbors._search.base import Index
from skmini.neighbors._search.dense.index import DenseIndex
from skmini.neighbors._search.inverted import SPARSE_METRICS, SparseIndex
from skmini.neighbors._search.pairwise import MatrixIndex, PairwiseIndex, RatioIndex, call_on_pairs


def build_index(
    rows: Any,
    active: np.ndarray,
    metric: Metric,
    algorithm: str,
    gower: GowerColumns | None,
    executor: Executor,
) -> Index:
    """Return an index of `rows[active]`. `gower` is needed for Gower's metric alone."""
    spec, params = metric.spec, dict(metric.params)
    if spec is None:
        function: Any = params.pop("func") if metric.name == "pyfunc" else metric.name
        matrix = partial(call_on_pairs, partial(function, **params) if params else function)
        return PairwiseIndex(rows, active, matrix, executor, holds_gil=True)
    if spec.name == "precomputed":
        return MatrixIndex(rows, active, executor)
    if not isinstance(rows, np.ndarray):
        if not metric.takes_sparse:
            raise ValueError(
                f"metric={metric.name!r} with metric_params={metric.params} cannot search sparse "
                f"X. Use one of {list(SPARSE_METRICS)} without metric_params, or pass X.toarray()."
            )
        return SparseIndex(rows, active, spec.name)

    params, compiled = spec.read_params(metric, rows.shape[1]), None
    if gower is not None:
        return RatioIndex(rows, active, Gower(gower, params.get("w")), executor)
    if params and spec.with_params:
        compiled = spec.with_params(rows, **params)
    elif not params and spec.plain:
        compiled = spec.plain(rows.shape[1])
    if isinstance(compiled, DistanceMetric):
        return DenseIndex(rows, active, compiled, algorithm, executor)
    if isinstance(compiled, Ratio):
        return RatioIndex(rows, active, compiled, executor)
    from scipy.spatial.distance import cdist

    matrix = partial(spec.matrix or partial(cdist, metric=spec.name), **params)
    return PairwiseIndex(rows, active, matrix, executor, spec.dtype)
