"""The training rows as the dense searches see them, and brute force over them."""

import numpy as np

from skmini._core.memory import as_readonly
from skmini._core.parallel import Executor
from skmini.neighbors._distances.metrics import DistanceMetric
from skmini.neighbors._primitives.rows import map_rows, rows_per_chunk, sample_of
from skmini.neighbors._primitives.top_k import Cutoff, Found
from skmini.neighbors._search.brute import accumulate, scan


class Points:
    """The active rows, or the points that a metric searches in their place, made on demand."""

    def __init__(self, rows: np.ndarray, active: np.ndarray, metric: DistanceMetric) -> None:
        self.rows, self.active, self.metric = rows, active, metric

    def locate(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return an array that holds the points of some rows, and where in it they are."""
        if self.metric.transform is None:
            return self.rows, indices
        points = self.metric.transform(self.rows.take(indices, axis=0))
        return as_readonly(points), np.arange(len(indices), dtype=np.int32)

    def whole(self, executor: Executor) -> np.ndarray:
        """Return every row's point, active or not."""
        transform = self.metric.transform
        return self.rows if transform is None else map_rows(transform, self.rows, executor)

    def sample(self, size: int) -> np.ndarray:
        """Return up to `size` random points."""
        points, places = self.locate(sample_of(self.active, size))
        return as_readonly(points.take(places, axis=0))


class BruteForce:
    """Computes every point's reduced distance where it lies, so that nothing is built first."""

    def __init__(self, points: Points) -> None:
        self._points = points

    def candidates(self, queries: np.ndarray, cutoff: Cutoff) -> Found:
        """Yield positions in `queries` and their candidates, with reduced distances."""
        points, active = self._points, self._points.active

        def rdist(asked: np.ndarray, part: slice) -> np.ndarray:
            return accumulate(asked, *points.locate(active[part]), points.metric.accumulator)

        most = len(active) if points.metric.transform is None else rows_per_chunk(points.rows)
        return scan(rdist, queries, active, cutoff, most)
