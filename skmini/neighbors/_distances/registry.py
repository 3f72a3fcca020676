"""Checks the parameters that choose a metric."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from skmini.neighbors._search.inverted import SPARSE_METRICS

ALGORITHMS = ("auto", "ball_tree", "kd_tree", "brute")

_ALIASES = {
    "cityblock": "manhattan",
    "infinity": "chebyshev",
    "l1": "manhattan",
    "l2": "euclidean",
    "p": "minkowski",
    "sokalmichener": "rogerstanimoto",
}
BOOLEAN = ("dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
# Each metric, and the keys that its metric_params may hold.
_KEYS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys((*BOOLEAN, "braycurtis", "canberra", "chebyshev", "correlation"), ("w",)),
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
POWERS = {name: p for p, name in _NAMED_POWERS.items()}


class Metric(NamedTuple):
    """A metric as scikit-learn reports it in `effective_metric_` and `effective_metric_params_`."""

    name: str | Callable[..., float]
    params: dict[str, Any]

    @property
    def takes_nan(self) -> bool:
        return self.name in ("gower", "nan_euclidean")

    @property
    def takes_sparse(self) -> bool:
        name = self.plain_name
        if not isinstance(name, str) or name in ("precomputed", "pyfunc"):
            return True
        return name in SPARSE_METRICS and not self.params

    @property
    def plain_name(self) -> str | Callable[..., float]:
        """The name, or what it is an alias of."""
        return _ALIASES.get(self.name, self.name) if isinstance(self.name, str) else self.name


def resolve_metric(metric: Any, p: Any = 2, metric_params: Any = None) -> Metric:
    """Check an estimator's three metric parameters, and combine them."""
    if not (metric_params is None or isinstance(metric_params, dict)):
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
    precision = read_params("mahalanobis", metric.params, n_columns)["VI"]
    diagonal = np.abs(np.diag(precision))
    scales = np.sqrt(diagonal + 1e-9 * (diagonal.max() or 1))
    scaled = precision / scales / scales[:, None]
    if np.linalg.eigvalsh(scaled + scaled.T)[0] < -1e-5 * n_columns:
        raise ValueError(
            "metric='mahalanobis' needs a positive semi-definite matrix, but under metric_params' "
            "some squared distances would be negative. Pass {'VI': numpy.linalg.pinv(V)} for a "
            "covariance matrix V, such as numpy.cov(X, rowvar=False)."
        )


def read_params(name: str, params: dict[str, Any], n_columns: int) -> dict[str, Any]:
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
