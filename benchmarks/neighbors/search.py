"""Euclidean fit + predict, against the fastest of all the peers."""

from collections.abc import Callable, Iterator
from functools import partial

from benchmarks.harness import Contest, Workload
from benchmarks.neighbors import peers, problems
from benchmarks.neighbors.problems import Problem

MAIN: dict[str, Callable[[], Problem]] = {
    **{n: partial(problems.real, n) for n in ("letter", "shuttle", "covertype-50k", "optdigits")},
    "Fashion-MNIST": problems.fashion,
    **{
        f"Gaussian {n:,} × {d}": partial(problems.gaussian, n, d)
        for n, d in [(500_000, 3), (100_000, 8), (100_000, 16), (100_000, 64), (50_000, 384)]
    },
}
OTHER_SHAPES: dict[str, Callable[[], Problem]] = {
    **{
        f"Gaussian {n:,} × {d}": partial(problems.gaussian, n, d)
        for n, d in [(100, 4), (1000, 30), (3000, 16), (7000, 6), (3000, 1001), (2_000_000, 2)]
    },
    "Gaussian 300,000 × 40, 50 queries": partial(problems.gaussian, 300_000, 40, 50),
    "Gaussian 50,000 × 4, 10 queries": partial(problems.gaussian, 50_000, 4, 10),
    "Gaussian 200 × 50, 10,000 queries": partial(problems.gaussian, 200, 50, 10_000),
    "Gaussian 4,000 × 250, float32": partial(problems.single_precision, 4000, 250),
    "clusters 80,000 × 11": partial(problems.clusters, 80_000, 11, 8000),
    "clusters 30,000 × 100": partial(problems.clusters, 30_000, 100, 3000),
}


def against_all(make: Callable[[], Problem]) -> Contest:
    problem, rivals = make(), dict(peers.EUCLIDEAN)
    if problem.X.shape[1] == 2:
        del rivals["faiss"]  # float32 cannot tell such close neighbours apart
    return peers.fit_and_predict(problem, rivals)


def workloads() -> Iterator[Workload]:
    for name, make in MAIN.items():
        headline = name in ("letter", "covertype-50k")
        yield Workload(
            f"k-NN fit + predict, {name}",
            partial(against_all, make),
            target=2,
            peer_targets={"scikit-learn": 3} if headline else {},
            group="k-NN fit + predict",
            headline=headline,
        )
    for name, make in OTHER_SHAPES.items():
        yield Workload(f"k-NN other shapes, {name}", partial(against_all, make))
