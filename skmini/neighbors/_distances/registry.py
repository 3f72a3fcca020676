"""Every named metric's record, and the checks of the parameters that choose a metric."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from skmini.neighbors._distances import metrics
from skmini.neighbors._distances.metrics import DistanceMetric, Ratio
from skmini.neighbors._primitives.rows import largest_magnitude

ALGORITHMS = ("auto", "ball_tree", "kd_tree", "brute")
NOT_DEFINITE = (
    "metric='mahalanobis' needs a positive semi-definite matrix, but under metric_params' some "
    "squared distances are negative, as with the inverse of a singular covariance matrix V. Pass "
    "{'VI': numpy.linalg.pinv(V)}."
)

_MAX_POWER = 10_000
_NAMED_POWERS = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}

Params = dict[str, Any]


class Metric(NamedTuple):
    """A metric as scikit-learn reports it in `effective_metric_` and `effective_metric_params_`."""

    name: str | Callable[..., float]
    params: Params

    @property
    def spec(self) -> "MetricSpec | None":
        """The metric's record, or None for a function."""
        return METRICS.get(self.name) if isinstance(self.name, str) else None

    @property
    def takes_nan(self) -> bool:
        return self.spec is not None and self.spec.takes_nan

    @property
    def takes_sparse(self) -> bool:
        return self.spec is None or (self.spec.takes_sparse and not self.params)


def resolve_metric(metric: Any, p: Any = 2, metric_params: Any = None) -> Metric:
    """Return an estimator's three metric parameters, checked and combined."""
    if not (metric_params is None or isinstance(metric_params, dict)):
        raise ValueError(f"metric_params must be a dict or None; got {metric_params!r}.")
    params = deepcopy(metric_params) if metric_params else {}
    if callable(metric) or (metric == "pyfunc" and callable(params.get("func"))):
        return Metric(metric, params)
    if not isinstance(metric, str) or metric not in METRICS:
        names = ", ".join(map(repr, sorted(METRICS)))
        raise ValueError(f"metric must be a function or one of {names}; got {metric!r}.")
    keys = METRICS[metric].keys
    if unknown := params.keys() - keys:
        raise ValueError(
            f"metric={metric!r} does not take {sorted(unknown)} in metric_params; it takes "
            f"{list(keys) or 'nothing'}."
        )
    if "p" not in keys:
        return Metric(metric, params)
    p, weights = params.get("p", p), params.get("w")
    is_number = isinstance(p, (int, float, np.integer, np.floating))
    if not (is_number and (0 < p <= _MAX_POWER or p == np.inf)):
        raise ValueError(f"p must be above 0 and at most {_MAX_POWER}, or infinity; got {p!r}.")
    if p in _NAMED_POWERS and weights is None:
        return Metric(_NAMED_POWERS[float(p)], {})
    return Metric(metric, {"p": p, "w": weights})


def check_definite(metric: Metric, n_columns: int) -> None:
    """Refuse a Mahalanobis matrix that makes some squared distance negative, beyond rounding."""
    if metric.name != "mahalanobis":
        return
    precision = read_precision(metric, n_columns)["VI"]
    diagonal = np.abs(np.diag(precision))
    scales = np.sqrt(diagonal + 1e-9 * (diagonal.max() or 1))
    scaled = precision / scales / scales[:, None]
    if np.linalg.eigvalsh(scaled + scaled.T)[0] < -1e-5 * n_columns:
        raise ValueError(NOT_DEFINITE)


def _read_array(metric: Metric, key: str, *shape: int) -> np.ndarray:
    """Return one of a metric's parameters as a checked float64 array."""
    try:
        array = np.asarray(metric.params.get(key), np.float64)
    except (TypeError, ValueError):
        array = np.array(np.nan)
    if array.shape != shape or not np.isfinite(array).all():
        raise ValueError(
            f"metric={metric.name!r} needs metric_params[{key!r}] to be finite numbers in the "
            f"shape {shape}, for X's {shape[0]} columns; got {metric.params.get(key)!r}."
        )
    if len(shape) == 1 and not (array > 0 if key == "V" else array >= 0).all():
        limit = "positive" if key == "V" else "0 or more"
        raise ValueError(f"metric_params[{key!r}] must be {limit} throughout; got {array}.")
    return array


def _read_weights(metric: Metric, n_columns: int) -> Params:
    params = {key: value for key, value in metric.params.items() if key != "w"}
    has_weights = metric.params.get("w") is not None
    return {**params, "w": _read_array(metric, "w", n_columns)} if has_weights else params


def _read_variances(metric: Metric, n_columns: int) -> Params:
    return {"w": 1 / _read_array(metric, "V", n_columns)}


def read_precision(metric: Metric, n_columns: int) -> Params:
    """Return Mahalanobis' `VI`, checked, whether it or its inverse `V` was given."""
    if metric.params.get("V") is None:
        return {"VI": _read_array(metric, "VI", n_columns, n_columns)}
    try:
        return {"VI": np.linalg.inv(_read_array(metric, "V", n_columns, n_columns))}
    except np.linalg.LinAlgError:
        raise ValueError(
            "metric='mahalanobis' cannot invert metric_params['V'], which is singular. Drop "
            "constant or redundant columns, or pass {'VI': numpy.linalg.pinv(V)}."
        ) from None


def _minkowski(rows: np.ndarray, p: float = 2, w: Any = None) -> DistanceMetric | None:
    w = np.ones(rows.shape[1]) if w is None else w
    if p == 2:
        return metrics.WeightedEuclidean(w, rows)
    return metrics.Minkowski(float(p), w) if p < np.inf else None


def _nan_euclidean_matrix(queries: np.ndarray, rows: np.ndarray, **params: Any) -> np.ndarray:
    from sklearn.metrics.pairwise import nan_euclidean_distances

    return nan_euclidean_distances(queries, rows, **{**params, "copy": True})


def _mahalanobis_matrix(queries: np.ndarray, rows: np.ndarray, VI: np.ndarray) -> np.ndarray:
    """Return SciPy's distances, with 0 where rounding made a square of 0 negative, and so NaN."""
    from scipy.spatial.distance import cdist

    distances = cdist(queries, rows, "mahalanobis", VI=VI)
    largest = max(largest_magnitude(queries), largest_magnitude(rows))
    may_overflow = largest * float(np.abs(VI).sum()) ** 0.5 > 1e150
    return distances if may_overflow else np.fmax(distances, 0, out=distances)


class MetricSpec(NamedTuple):
    """All that the search knows of a named metric. A name alone means SciPy's metric."""

    name: str
    #: `plain(n_columns)` returns the compiled metric when there are no `metric_params`.
    plain: Callable[[int], DistanceMetric | Ratio] | None = None
    #: `with_params(rows, **params)` returns it when there are, or None to fall back on `matrix`.
    with_params: Callable[..., DistanceMetric | Ratio | None] | None = None
    #: `matrix(queries, rows, **params)` returns all distances; by default SciPy's `cdist` does.
    matrix: Callable[..., np.ndarray] | None = None
    keys: tuple[str, ...] = ("w",)  # those that `metric_params` may hold
    read_params: Callable[[Metric, int], Params] = _read_weights  # checks them against X's width
    aliases: tuple[str, ...] = ()
    dtype: type = np.float64  # of the rows that `matrix` takes
    takes_nan: bool = False
    takes_sparse: bool = False  # which needs a case in the inverted index


_SPECS = (
    MetricSpec("braycurtis", lambda _: metrics.BrayCurtis()),
    MetricSpec("canberra", metrics.Canberra),
    MetricSpec("chebyshev", metrics.Chebyshev, aliases=("infinity",)),
    MetricSpec("correlation", metrics.Correlation),
    MetricSpec("cosine", metrics.Cosine, takes_sparse=True),
    MetricSpec("dice", lambda _: metrics.Dice(), dtype=bool),
    MetricSpec("euclidean", metrics.Euclidean, _minkowski, aliases=("l2",), takes_sparse=True),
    MetricSpec("gower", keys=("categorical_features", "w"), takes_nan=True),
    MetricSpec("hamming", metrics.Hamming),
    MetricSpec("haversine", metrics.Haversine, keys=()),
    MetricSpec("jaccard", lambda _: metrics.Jaccard(), dtype=bool),
    MetricSpec(
        "mahalanobis",
        with_params=metrics.Mahalanobis.if_well_conditioned,
        matrix=_mahalanobis_matrix,
        keys=("V", "VI"),
        read_params=read_precision,
    ),
    MetricSpec(
        "manhattan",
        metrics.Manhattan,
        lambda rows, w: _minkowski(rows, 1, w),
        aliases=("cityblock", "l1"),
        takes_sparse=True,
    ),
    MetricSpec("minkowski", None, _minkowski, keys=("p", "w"), aliases=("p",)),
    MetricSpec(
        "nan_euclidean",
        metrics.NanEuclidean,
        matrix=_nan_euclidean_matrix,
        keys=("copy", "missing_values", "squared"),
        takes_nan=True,
    ),
    MetricSpec("precomputed", keys=(), takes_sparse=True),
    MetricSpec("rogerstanimoto", aliases=("sokalmichener",), dtype=bool),
    MetricSpec("russellrao", dtype=bool),
    MetricSpec("seuclidean", None, _minkowski, keys=("V",), read_params=_read_variances),
    MetricSpec("sokalsneath", dtype=bool),
    MetricSpec("sqeuclidean", metrics.SquaredEuclidean),
    MetricSpec("yule", dtype=bool),
)
METRICS = {name: spec for spec in _SPECS for name in (spec.name, *spec.aliases)}
