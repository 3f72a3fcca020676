"""ID3Classifier beside scikit-learn's tree. The module `accuracy` compares their quality."""

from collections.abc import Iterator

from benchmarks.harness import Workload
from benchmarks.tree import fitting, using


def workloads() -> Iterator[Workload]:
    yield from fitting.workloads()
    yield from using.workloads()
