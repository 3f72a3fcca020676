"""k-NN beside scikit-learn, scikit-learn-intelex, faiss, SciPy and pykdtree."""

from collections.abc import Iterator

from benchmarks.harness import Workload
from benchmarks.neighbors import family, methods, metrics, search


def workloads() -> Iterator[Workload]:
    for module in (search, metrics, methods, family):
        yield from module.workloads()
