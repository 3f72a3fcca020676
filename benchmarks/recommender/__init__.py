"""UserCFRecommender beside Surprise, LensKit, similaripy, implicit and EASE.

`workloads` holds the timings. The modules `quality`, `timed`, `reproduction` and `size` run
by themselves.
"""

from collections.abc import Iterator

from benchmarks.harness import Workload
from benchmarks.recommender import breadth, targets


def workloads() -> Iterator[Workload]:
    yield from targets.workloads()
    yield from breadth.workloads()
