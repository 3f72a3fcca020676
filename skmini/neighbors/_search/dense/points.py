"""The training rows as the dense searches see them."""

import numpy as np

from skmini._core.memory import as_readonly
from skmini._core.parallel import Executor
from skmini.neighbors._distances.metrics import Geometry
from skmini.neighbors._primitives.rows import map_rows, rows_per_chunk, sample_of


class Points:
    """The chosen rows, or the points that a geometry searches in their place, made on demand."""

    def __init__(self, rows: np.ndarray, chosen: np.ndarray, geometry: Geometry) -> None:
        self.rows, self.chosen, self.geometry = rows, chosen, geometry

    def locate(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return an array that holds the points of some rows, and where in it they are."""
        if self.geometry.embed is None:
            return self.rows, numbers
        return self._take(numbers), np.arange(len(numbers), dtype=np.int32)

    def most_at_once(self) -> int:
        """Return how many rows `locate` can take in a few megabytes."""
        return len(self.chosen) if self.geometry.embed is None else rows_per_chunk(self.rows)

    def whole(self, executor: Executor) -> np.ndarray:
        """Return every row's point, chosen or not."""
        embed = self.geometry.embed
        return self.rows if embed is None else map_rows(embed, self.rows, executor)

    def sample(self, size: int) -> np.ndarray:
        """Return up to `size` random points."""
        return self._take(sample_of(self.chosen, size))

    def _take(self, numbers: np.ndarray) -> np.ndarray:
        rows = self.rows.take(numbers, axis=0)
        return as_readonly(rows if self.geometry.embed is None else self.geometry.embed(rows))
