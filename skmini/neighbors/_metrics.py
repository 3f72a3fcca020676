"""Turns the metric parameters into the index that searches under them."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skmini._core.threads import Team
from skmini.neighbors import _folds as folds
from skmini.neighbors import _geometries as geometries
from skmini.neighbors import _ratios as ratios
from skmini.neighbors._borrowed import MatrixIndex, PairwiseIndex
from skmini.neighbors._dense import DenseIndex
from skmini.neighbors._geometries import Geometry
from skmini.neighbors._index import Index
from skmini.neighbors._sparse import SPARSE_METRICS, SparseIndex

ALGORITHMS = ("auto", "ball_tree", "kd_tree", "brute")

_ALIASES = {
    "cityblock": "manhattan",
    "infinity": "chebyshev",
    "l1": "manhattan",
    "l2": "euclidean",
    "p": "minkowski",
    "sokalmichener": "rogerstanimoto",
}
_BOOLEAN = ("dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
# Each metric, and the keys that its metric_params may hold.
_KEYS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys((*_BOOLEAN, "braycurtis", "canberra", "chebyshev", "correlation"), ("w",)),
    **dict.fromkeys(("cosine", "euclidean", "hamming", "manhattan", "sqeuclidean"), ("w",)),
    **dict.fromkeys(("haversine", "precomputed"), ()),
    "gower": ("categorical_features",),
    "mahalanobis": ("V", "VI"),
    "minkowski": ("p", "w"),
    "nan_euclidean": ("copy", "missing_values", "squared"),
    "seuclidean": ("V",),
}
_MAX_POWER = 10_000
_NAMED_POWERS = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}
_POWERS = {name: p for p, name in _NAMED_POWERS.items()}


class Metric(NamedTuple):
    """A metric as scikit-learn reports it in `effective_metric_` and `effective_metric_params_`."""

    name: str | Callable[..., float]
    params: dict[str, Any]

    @property
    def takes_nan(self) -> bool:
        return self.name in ("gower", "nan_euclidean")


def resolve_metric(metric: Any, p: Any = 2, metric_params: Any = None) -> Metric:
    """Check an estimator's three metric parameters, and combine them."""
    if not isinstance(metric_params, dict | None):
        raise ValueError(f"metric_params must be a dict or None; got {metric_params!r}.")
    params = deepcopy(metric_params) if metric_params else {}
    if callable(metric) or (metric == "pyfunc" and callable(params.get("func"))):
        return Metric(metric, params)
    if not isinstance(metric, str) or _ALIASES.get(metric, metric) not in _KEYS:
        names = ", ".join(map(repr, sorted([*_KEYS, *_ALIASES])))
        raise ValueError(f"metric must be a function or one of {names}; got {metric!r}.")
    keys = _KEYS[_ALIASES.get(metric, metric)]
    if unknown := params.keys() - keys:
        raise ValueError(
            f"metric={metric!r} does not take {sorted(unknown)} in metric_params; it takes "
            f"{list(keys) or 'nothing'}."
        )
    if "p" not in keys:
        return Metric(metric, params)
    p, weights = params.get("p", p), params.get("w")
    is_number = isinstance(p, int | float | np.integer | np.floating)
    if not (is_number and (0 < p <= _MAX_POWER or p == np.inf)):
        raise ValueError(f"p must be above 0 and at most {_MAX_POWER}, or infinity; got {p!r}.")
    if p in _NAMED_POWERS and weights is None:
        return Metric(_NAMED_POWERS[float(p)], {})
    return Metric(metric, {"p": p, "w": weights})


def takes_sparse(metric: Any, p: Any, metric_params: Any) -> bool:
    """Tell whether an estimator with these parameters, valid or not, can fit sparse rows."""
    try:
        name, params = resolve_metric(metric, p, metric_params)
    except ValueError:
        return False
    if not isinstance(name, str) or name in ("precomputed", "pyfunc"):
        return True
    return _ALIASES.get(name, name) in SPARSE_METRICS and not params


def build_index(
    rows: Any,
    chosen: np.ndarray,
    metric: Metric,
    algorithm: str,
    is_categorical: np.ndarray | None,
    team: Team,
) -> Index:
    """Index the rows numbered `chosen`. `is_categorical` marks Gower's columns of codes."""
    name, params = metric.name, dict(metric.params)
    if not isinstance(name, str) or name == "pyfunc":
        function: Any = params.pop("func") if name == "pyfunc" else name
        return PairwiseIndex(
            rows, chosen, partial(_call_on_pairs, function, params), team, holds_gil=True
        )
    name = _ALIASES.get(name, name)
    if name == "precomputed":
        return MatrixIndex(rows, chosen, team)
    if sparse.issparse(rows):
        if not takes_sparse(name, None, params):
            raise ValueError(
                f"metric={metric.name!r} with metric_params={metric.params} cannot search sparse "
                f"X. Use one of {list(SPARSE_METRICS)} without metric_params, or pass X.toarray()."
            )
        return SparseIndex(rows, chosen, name, team)
    if is_categorical is not None:
        return ratios.GowerIndex(rows, chosen, is_categorical, team)
    if name in _RATIOS and not params:
        return _RATIOS[name](rows, chosen, team)
    params = _read_params(name, params, rows.shape[1])
    if (geometry := _geometry(name, params, rows)) is not None:
        return DenseIndex(rows, chosen, geometry, algorithm, team)
    dtype = bool if name in _BOOLEAN else np.float64
    return PairwiseIndex(rows, chosen, _library_pairwise(name, params), team, dtype)


def _read_params(name: str, params: dict[str, Any], n_columns: int) -> dict[str, Any]:
    """Check a metric's arrays against the columns. Variances become their inverses."""

    def read(key: str, n_dimensions: int) -> np.ndarray:
        shape = (n_columns,) * n_dimensions
        try:
            array = np.asarray(params.get(key), np.float64)
        except (TypeError, ValueError):
            array = np.array(np.nan)
        if array.shape != shape or not np.isfinite(array).all():
            raise ValueError(
                f"metric={name!r} needs metric_params[{key!r}] to be finite numbers in the shape "
                f"{shape}, for X's {n_columns} columns; got {params.get(key)!r}."
            )
        if n_dimensions == 1 and not (array > 0 if key == "V" else array >= 0).all():
            limit = "positive" if key == "V" else "0 or more"
            raise ValueError(f"metric_params[{key!r}] must be {limit} throughout; got {array}.")
        return array

    if name == "haversine" and n_columns != 2:
        raise ValueError(
            f"metric='haversine' needs two columns, latitude and longitude; X has {n_columns}."
        )
    if name == "mahalanobis":
        if params.get("V") is None:
            return {"VI": read("VI", 2)}
        try:
            return {"VI": np.linalg.inv(read("V", 2))}
        except np.linalg.LinAlgError:
            raise ValueError(
                "metric='mahalanobis' cannot invert metric_params['V'], which is singular. Drop "
                "constant or redundant columns, or pass {'VI': numpy.linalg.pinv(V)}."
            ) from None
    if name == "seuclidean":
        return {"p": 2, "w": 1 / read("V", 1)}
    if name == "nan_euclidean":
        return params
    powers = {"p": params["p"]} if name == "minkowski" else {}
    return powers if params.get("w") is None else {**powers, "w": read("w", 1)}


def _geometry(name: str, params: dict[str, Any], rows: np.ndarray) -> Geometry | None:
    """Return the tuned form of a metric, if it has one."""
    n_columns = rows.shape[1]
    p = params.get("p", _POWERS.get(name, np.inf))
    if params and p == 2:
        return geometries.WeightedEuclidean(params["w"], rows)
    if params and p < np.inf:
        return geometries.Minkowski(float(p), params.get("w", np.ones(n_columns)))
    if name == "mahalanobis" and geometries.Mahalanobis.suits(params["VI"]):
        return geometries.Mahalanobis(params["VI"], rows)
    return None if params or name not in _TUNED else _TUNED[name](n_columns)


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


def _library_pairwise(name: str, params: dict[str, Any]) -> Callable[[Any, Any], np.ndarray]:
    if name == "nan_euclidean":
        from sklearn.metrics.pairwise import nan_euclidean_distances

        return partial(nan_euclidean_distances, **{**params, "copy": True})
    from scipy.spatial.distance import cdist

    return partial(cdist, metric=name, **params)


def _call_on_pairs(
    function: Callable[..., float], params: dict[str, Any], queries: Any, rows: Any
) -> np.ndarray:
    if sparse.issparse(rows):
        from sklearn.metrics import pairwise_distances

        return pairwise_distances(queries, rows, metric=partial(function, **params))
    from scipy.spatial.distance import cdist

    return cdist(queries, rows, partial(function, **params))
