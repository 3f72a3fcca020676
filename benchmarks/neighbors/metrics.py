"""Fit + predict under each metric and on awkward rows, against scikit-learn."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.neighbors import KNeighborsTransformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, OneHotEncoder

from benchmarks.harness import Contest, Workload
from benchmarks.neighbors import peers, problems
from benchmarks.neighbors.problems import Problem
from skmini import KNNClassifier

narrow = partial(problems.gaussian, 50_000, 4, 5000)
wide = partial(problems.gaussian, 10_000, 50, 500)
codes = partial(problems.whole_numbers, 10_000, 40, 4, 500)
text = partial(problems.text, 15_000, 1000)


def flags(n_columns: int) -> Problem:
    X, y, queries = problems.whole_numbers(10_000, n_columns, 2, 500)
    return Problem(X > 0, y, queries > 0)


def positive(make: Callable[[], Problem]) -> Problem:
    X, y, queries = make()
    return Problem(np.abs(X), y, np.abs(queries))


def places() -> Problem:
    X, y, queries = problems.gaussian(50_000, 2, 5000)
    return Problem(X / 9, y, queries / 9)


def incomplete() -> Problem:
    X, y, queries = wide()
    return Problem(np.where(X > 1.5, np.nan, X), y, np.where(queries < -1.5, np.nan, queries))


def matrices() -> Problem:
    X, y, queries = problems.gaussian(3000, 5, 1500)
    return Problem(cdist(X, X), y, cdist(queries, X))


def graphs() -> Problem:
    X, y, queries = narrow()
    graph = KNeighborsTransformer(n_neighbors=10)
    return Problem(graph.fit_transform(X), y, graph.transform(queries))


def taxicab(a: np.ndarray, b: np.ndarray) -> float:
    return np.abs(a - b).sum()


def contest(make: Callable[[], Problem], settings: dict[str, Any]) -> Contest:
    return peers.fit_and_predict(make(), peers.SCIKIT_LEARN, **settings)


def gower() -> Contest:
    """scikit-learn has no such metric, but Manhattan on scaled and one-hot columns equals it."""
    X, y, queries = problems.frames("adult")
    X, queries = X.fillna("none"), queries.fillna("none")[:1000]

    def encoded() -> np.ndarray:
        halves = make_pipeline(OneHotEncoder(handle_unknown="ignore"), FunctionTransformer(halve))
        encoder = make_column_transformer(
            (MinMaxScaler(), make_column_selector(dtype_include="number")), remainder=halves
        )
        rows = sparse.csr_matrix(encoder.fit_transform(X))
        return peers.scikit_learn(rows, y, p=1)(sparse.csr_matrix(encoder.transform(queries)))

    return Contest(
        lambda: KNNClassifier(metric="gower").fit(X, y).predict(queries),
        {"scikit-learn": encoded},
        peers.agreement(KNNClassifier(metric="gower").fit(X, y), queries),
    )


def halve(matrix: Any) -> Any:
    return matrix / 2


TUNED = {
    **{
        f"{label}, {shape}": (make, settings)
        for label, settings in {
            "manhattan": {"p": 1},
            "minkowski p=1.5": {"p": 1.5},
            "cosine": {"metric": "cosine"},
            "euclidean k=100": {"n_neighbors": 100},
        }.items()
        for shape, make in {"4 columns": narrow, "50 columns": wide}.items()
    },
    "chebyshev, 50 columns": (wide, {"metric": "chebyshev"}),
    "hamming, 40 columns": (codes, {"metric": "hamming"}),
    "cosine, sparse text": (text, {"metric": "cosine"}),
    "copies of 4,096 rows": (partial(problems.whole_numbers, 100_000, 12, 2, 5000), {}),
    "chebyshev, all tied": (partial(flags, 30), {"metric": "chebyshev"}),
}
OTHERS = {
    "manhattan, sparse text": (partial(problems.text, 5000, 300), {"p": 1}),
    "correlation": (wide, {"metric": "correlation"}),
    "canberra": (wide, {"metric": "canberra"}),
    "braycurtis, 50 columns": (partial(positive, wide), {"metric": "braycurtis"}),
    "jaccard, 14 columns": (partial(flags, 14), {"metric": "jaccard"}),
    "haversine": (places, {"metric": "haversine"}),
    "seuclidean": (wide, {"metric": "seuclidean", "metric_params": {"V": np.arange(1.0, 51)}}),
    "mahalanobis": (narrow, {"metric": "mahalanobis", "metric_params": {"VI": np.eye(4) + 0.5}}),
    "nan_euclidean": (incomplete, {"metric": "nan_euclidean"}),
    "precomputed": (matrices, {"metric": "precomputed"}),
    "precomputed graph": (graphs, {"metric": "precomputed"}),
    "function, 20 columns": (partial(problems.gaussian, 1000, 20, 100), {"metric": taxicab}),
    "function, 3 columns": (partial(problems.gaussian, 2000, 3, 100), {"metric": taxicab}),
}


def workloads() -> Iterator[Workload]:
    for cases, target in ((TUNED, 2), (OTHERS, 1)):
        for name, (make, settings) in cases.items():
            build = partial(contest, make, settings)
            yield Workload(f"k-NN metrics, {name}", build, target, group="k-NN metrics")
    yield Workload("k-NN metrics, gower on adult", gower, group="k-NN metrics")
