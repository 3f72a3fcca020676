"""ID3Classifier beside its peers. The module `accuracy` compares their quality."""

from collections.abc import Iterator

from benchmarks.harness import Workload
from benchmarks.tree import fitting, using


def workloads() -> Iterator[Workload]:
    yield from fitting.workloads()
    yield from using.workloads()
