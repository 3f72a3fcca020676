"""The other neighbour estimators beside their scikit-learn twins, and streams of updates."""

import pickle
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn import neighbors as theirs

import skmini
from benchmarks.harness import Contest, Workload, n_threads
from benchmarks.neighbors import problems
from benchmarks.neighbors.problems import Problem

TWINS = {
    "NearestNeighbors": theirs.NearestNeighbors,
    "KNeighborsTransformer": theirs.KNeighborsTransformer,
    "KNNRegressor": theirs.KNeighborsRegressor,
}
DATA: dict[str, tuple[Callable[[], Problem], dict[str, Any]]] = {
    "letter": (partial(problems.real, "letter"), {}),
    "shuttle": (partial(problems.real, "shuttle"), {}),
    "Gaussian 100,000 × 3": (partial(problems.gaussian, 100_000, 3), {}),
    "clusters 10,000 × 100": (partial(problems.clusters, 10_000, 100, 2000), {}),
    "sparse text": (partial(problems.text, 5000, 1000), {"metric": "cosine"}),
}
STREAM_LENGTH = 500


def kneighbors(new: Any, X: Any, queries: Any, radius: float) -> np.ndarray:
    return new(n_neighbors=10).fit(X).kneighbors(queries)[0]


def radius_neighbors(new: Any, X: Any, queries: Any, radius: float) -> np.ndarray:
    return np.array(list(map(len, new(radius=radius).fit(X).radius_neighbors(queries)[1])))


def radius_graph(new: Any, X: Any, queries: Any, radius: float) -> np.ndarray:
    return new(radius=radius).fit(X).radius_neighbors_graph(queries, None, "distance", True).data


def transform(new: Any, X: Any, queries: Any, radius: float) -> np.ndarray:
    return new(n_neighbors=30).fit(X).transform(queries).data


def regress(new: Any, X: Any, queries: Any, radius: float) -> np.ndarray:
    return new(weights="distance").fit(X, X @ np.ones(X.shape[1])).predict(queries)


JOBS = {
    "NearestNeighbors, 10 nearest": kneighbors,
    "NearestNeighbors, radius": radius_neighbors,
    "NearestNeighbors, sorted radius graph": radius_graph,
    "KNeighborsTransformer, 30 nearest": transform,
    "KNNRegressor": regress,
}


def beside_twin(name: str, make: Callable[[], Problem], settings: dict[str, Any]) -> Contest:
    """Fit and query. The radius holds 20 rows for the median query, and none lies on its edge."""
    (X, _, queries), estimator = make(), name.split(",")[0]
    search = skmini.NearestNeighbors(20, **settings).fit(X)
    radius = 1.000001 * np.median(search.kneighbors(queries[:200])[0][:, -1])

    def job(new: Any, **more: Any) -> Callable[[], np.ndarray]:
        return partial(JOBS[name], partial(new, **settings, **more), X, queries, radius)

    def agree(ours: np.ndarray, others: np.ndarray) -> bool:
        if estimator == "KNNRegressor":  # the twin breaks ties at the k-th distance its own way
            return np.corrcoef(ours, others)[0, 1] > 0.995
        return np.allclose(ours, others, atol=1e-4)

    twin = partial(job, TWINS[estimator], n_jobs=n_threads())
    peers = {"scikit-learn": twin()}
    if isinstance(X, np.ndarray) and len(X) < 50_000:
        peers["scikit-learn, brute"] = twin(algorithm="brute")
    return Contest(job(getattr(skmini, estimator)), peers, agree)


def from_a_graph() -> Contest:
    """Ask a fitted model for the neighbours that a sparse graph lists."""
    X, _, queries = problems.gaussian(50_000, 4, 20_000)
    linker = skmini.KNeighborsTransformer(n_neighbors=30)
    graph, asked = linker.fit_transform(X), linker.transform(queries)
    ours, twin = (
        library.NearestNeighbors(n_neighbors=30, metric="precomputed").fit(graph).kneighbors
        for library in (skmini, theirs)
    )
    return Contest(partial(ours, asked), {"scikit-learn": partial(twin, asked)}, np.array_equal)


def stream(make: Callable[[], Problem], settings: dict[str, Any], forgets: bool) -> Contest:
    """Update and then ask, one row at a time. The peer is the same model, only asked."""
    X, y, queries = make()
    updated, untouched = (skmini.KNNClassifier(**settings).fit(X, y) for _ in range(2))
    rows = [queries[at : at + 1] for at in range(STREAM_LENGTH + 1)]
    rng = np.random.default_rng(0)

    def ours() -> Any:
        for at in range(STREAM_LENGTH):
            if forgets:
                updated.forget(rng.integers(updated.n_samples_fit_))
            else:
                updated.partial_fit(rows[at], y[at : at + 1])
            updated.predict(rows[at + 1])
        return updated

    def equals_a_refit(model: Any, _: Any) -> bool:
        refit = pickle.loads(pickle.dumps(model))  # which indexes its rows afresh
        return np.array_equal(model.kneighbors(queries[:50]), refit.kneighbors(queries[:50]))

    only_ask = {"asking alone": lambda: [untouched.predict(row) for row in rows[1:]]}
    return Contest(ours, only_ask, equals_a_refit)


def workloads() -> Iterator[Workload]:
    for name in JOBS:
        for data, (make, settings) in DATA.items():
            build = partial(beside_twin, name, make, settings)
            group = name.split(",")[0]
            yield Workload(f"{name}, {data}", build, group=group, headline=data == "letter")
    yield Workload("NearestNeighbors, precomputed graph", from_a_graph, group="NearestNeighbors")
    for data, make, settings in [
        ("Gaussian 100,000 × 64", partial(problems.gaussian, 100_000, 64), {}),
        ("Gaussian 500,000 × 3", partial(problems.gaussian, 500_000, 3), {}),
    ]:
        for action in ("add", "forget"):
            build = partial(stream, make, settings, action == "forget")
            yield Workload(f"k-NN stream, {action} and ask, {data}", build, target=0.5)
