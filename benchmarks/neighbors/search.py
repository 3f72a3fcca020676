"""Euclidean fit + predict against the fastest of all the peers, and embeddings against faiss."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from threadpoolctl import ThreadpoolController

from benchmarks.harness import Contest, Workload
from benchmarks.neighbors import peers, problems
from benchmarks.neighbors.problems import Problem
from skmini.neighbors import NearestNeighbors

TABLES: dict[str, Callable[[], Problem]] = {
    **{n: partial(problems.real, n) for n in ("letter", "shuttle", "covertype-50k", "optdigits")},
    "Fashion-MNIST": problems.fashion,
    "256 real-valued pixels": problems.small_pictures,
    "heavy tails 3,700 × 57": partial(problems.skewed, 3700, 57, 2.0),
    "skewed 100,000 × 4": partial(problems.skewed, 100_000, 4, 1.0),
    "clusters 80,000 × 11": partial(problems.clusters, 80_000, 11, 8000),
    "clusters 10,000 × 250": partial(problems.clusters, 10_000, 250, 2000),
    **{
        f"Gaussian {n:,} × {d}": partial(problems.gaussian, n, d)
        for n, d in [(500_000, 3), (100_000, 8), (50_000, 64), (20_000, 384)]
    },
}
OTHER_SHAPES: dict[str, Callable[[], Problem]] = {
    "Gaussian 100 × 4": partial(problems.gaussian, 100, 4),
    "Gaussian 1,000 × 30": partial(problems.gaussian, 1000, 30),
    "Gaussian 50,000 × 4, 10 queries": partial(problems.gaussian, 50_000, 4, 10),
    "Gaussian 3,000 × 1,001": partial(problems.gaussian, 3000, 1001),
    "Gaussian 20,000 × 384, 20 queries": partial(problems.gaussian, 20_000, 384, 20),
    "Gaussian 300,000 × 40, 50 queries": partial(problems.gaussian, 300_000, 40, 50),
    "Gaussian 200 × 50, 10,000 queries": partial(problems.gaussian, 200, 50, 10_000),
}


def against_all(make: Callable[[], Problem]) -> Contest:
    return peers.fit_and_predict(make(), peers.EUCLIDEAN)


def embeddings(name: str, n_rows: int, metric: str, *, one_at_a_time: bool = False) -> Contest:
    """Find the ten nearest rows: in one batch with `fit` included, or singly after it."""
    X, _, queries = problems.embeddings(name, n_rows)
    new = partial(NearestNeighbors, n_neighbors=10, metric=metric)

    def agree(ours: np.ndarray, theirs: np.ndarray) -> bool:
        """faiss works in float32, so it may swap near ties."""
        return (np.sort(ours[: len(theirs)]) == np.sort(theirs)).all(axis=1).mean() > 0.98

    if not one_at_a_time:
        return Contest(
            lambda: new().fit(X).kneighbors(queries, return_distance=False),
            peers.timed({"faiss": peers.faiss_unit_rows}, X, None, queries),
            agree,
        )
    singles = queries[: 10**6 // n_rows + 2, None]
    model = new().fit(X)
    search = peers.faiss_unit_rows(X, None)
    pools = ThreadpoolController()

    def faiss(limit: int | None) -> np.ndarray:
        with pools.limit(limits=limit):
            return np.vstack([search(query) for query in singles])

    return Contest(
        lambda: np.vstack([model.kneighbors(query, return_distance=False) for query in singles]),
        {"faiss": partial(faiss, None), "faiss, one thread": partial(faiss, 1)},
        agree,
    )


def workloads() -> Iterator[Workload]:
    for name, make in TABLES.items():
        label, headline = f"k-NN fit + predict, {name}", name in ("letter", "covertype-50k")
        yield Workload(label, partial(against_all, make), 2.5, {}, "k-NN fit + predict", headline)
    for name, make in OTHER_SHAPES.items():
        yield Workload(
            f"k-NN other shapes, {name}", partial(against_all, make), group="k-NN other shapes"
        )
    for name, n_rows, metric in [
        ("minilm", 50_000, "cosine"),
        ("minilm", 50_000, "euclidean"),
        ("e5", 50_000, "cosine"),
        ("minilm", 500_000, "cosine"),
    ]:
        label = f"k-NN embeddings, {name} {n_rows:,}, {metric}"
        build = partial(embeddings, name, n_rows, metric)
        headline = (n_rows, metric) == (50_000, "cosine")
        yield Workload(label, build, 4, group="k-NN embeddings", headline=headline)
        if metric == "cosine":
            build, group = partial(build, one_at_a_time=True), "k-NN embeddings, one at a time"
            yield Workload(f"{label}, one at a time", build, 4, group=group)
