"""Scores dense rows where they lie, so that nothing has to be built first."""

from typing import Any

import numpy as np

from skmini._core.jit import kernel
from skmini._core.jit import vector as lanes
from skmini._core.jit.vector import WIDTH
from skmini._core.memory import aligned
from skmini.neighbors._distances.accumulators import step
from skmini.neighbors._primitives.packing import padded, write_group
from skmini.neighbors._primitives.top_k import Found
from skmini.neighbors._search.blocks import scan
from skmini.neighbors._search.dense.points import Points


class Sweep:
    """Finds the rows that score lowest under a fold by scoring them all."""

    def __init__(self, points: Points) -> None:
        self._points = points

    def candidates(self, queries: np.ndarray, k: int) -> Found:
        """Yield positions in `queries` and their candidates, with scores for distances."""
        points, geometry = self._points, self._points.geometry

        def score(asked: slice, slab: slice) -> np.ndarray:
            rows, numbers = points.locate(points.chosen[slab])
            block = aligned((asked.stop - asked.start, padded(len(numbers))))
            group = aligned((queries.shape[1], WIDTH))
            _score_all(geometry.fold, rows, numbers, queries[asked], group, block)
            return block

        return scan(score, len(queries), points.chosen, k, geometry.slack, points.most_at_once())


@kernel
def _score_all(
    fold: Any,
    rows: np.ndarray,
    numbers: np.ndarray,
    queries: np.ndarray,
    group: np.ndarray,
    block: np.ndarray,
) -> None:
    """Fill a queries x `numbers` block with scores, a group of rows at a time."""
    for first in range(0, len(numbers), WIDTH):
        write_group(rows, numbers, first, group)
        for query in range(len(queries)):
            total = lanes.splat(0.0)
            for column in range(queries.shape[1]):
                values = lanes.load(group, column * WIDTH)
                total = step(fold, total, values, lanes.splat(queries[query, column]), column)
            lanes.store(block, query * block.shape[1] + first, total)
