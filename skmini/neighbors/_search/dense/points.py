"""The training rows as the dense searches see them, and brute force over them."""

import numpy as np

from skmini._core.memory import as_readonly
from skmini._core.parallel import Executor
from skmini.neighbors._distances.metrics import DistanceMetric
from skmini.neighbors._primitives.rows import fill_rows, first_indices, rows_per_chunk, sample_of
from skmini.neighbors._primitives.top_k import Cutoff, Found
from skmini.neighbors._search.brute import accumulate, scan

FEW_VALUES = 1 << 20  # a few megabytes


class Points:
    """The active rows, or the points that a metric searches in their place.

    Those are made on demand, and kept only if they are few.
    """

    def __init__(self, rows: np.ndarray, active: np.ndarray, metric: DistanceMetric) -> None:
        self.rows, self.active, self.metric = rows, active, metric
        self.are_kept = metric.transform is None or rows.size <= FEW_VALUES
        self._kept: np.ndarray | None = None

    def locate(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return an array that holds the points of some rows, and where in it they are."""
        if (transform := self.metric.transform) is None:
            return self.rows, indices
        if not self.are_kept:
            return as_readonly(transform(self.rows, indices)), first_indices(len(indices))
        if self._kept is None:
            self._kept = as_readonly(transform(self.rows, first_indices(len(self.rows))))
        return self._kept, indices

    def whole(self, executor: Executor) -> np.ndarray:
        """Return every row's point, active or not."""
        indices = first_indices(len(self.rows))
        first, _ = self.locate(indices[:1])
        if self.are_kept:
            return first
        points = np.empty((len(indices), first.shape[1]), first.dtype)
        return fill_rows(points, lambda part: self.locate(indices[part])[0], executor)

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

        most = len(active) if points.are_kept else rows_per_chunk(points.rows)
        return scan(rdist, queries, active, cutoff, most)
