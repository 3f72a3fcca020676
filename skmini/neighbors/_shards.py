"""Searches one part of a training set, and merges the parts' answers into the whole's."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from skmini._core.csr import counts_to_indptr, row_indices
from skmini._core.parallel import Executor
from skmini.neighbors._distances.registry import Metric
from skmini.neighbors._prediction.voting import Voters, merge_voters, reach
from skmini.neighbors._search.searcher import Electorate, Examples


class Nearest(NamedTuple):
    """Queries x neighbours, nearest first, with ties in row order."""

    distances: np.ndarray
    rows: np.ndarray


class Shard:
    """An index of consecutive training rows, whose labels are codes into its own `classes`."""

    def __init__(self, examples: Examples, classes: np.ndarray, metric: Metric, algorithm: str):
        self.classes = classes
        self._metric, self._algorithm = metric, algorithm
        self._n_bytes = 12 * examples.rows.size  # the float64 rows, and the screen's copy
        self.electorate = Electorate(examples, metric, Executor(), algorithm)

    def voters(
        self, queries: np.ndarray, n_votes: int, codes: np.ndarray, executor: Executor
    ) -> Voters:
        """Return the queries' voters here; `codes` is each own class's code in the whole set."""
        voters = self.electorate.all_voters(queries, n_votes, executor)
        return voters._replace(labels=codes[voters.labels])

    def nearest(self, queries: np.ndarray, k: int, first_row: int, executor: Executor) -> Nearest:
        """Return the queries' k nearest rows here, or all if there are fewer."""
        k = min(k, self.electorate.n_voters)
        distances, rows = self.electorate.all_nearest(queries, k, executor)
        return Nearest(distances, rows + first_row)

    def __sizeof__(self) -> int:
        # A scheduler that knows the size sends the queries to the shard, and not the reverse.
        return self._n_bytes

    def __reduce__(self) -> tuple[Any, ...]:
        return Shard, (self.electorate.examples(), self.classes, self._metric, self._algorithm)


def pool_voters(parts: Sequence[Voters], n_votes: int) -> Voters:
    """Merge the voters from several shards, and drop those beyond the tie that reaches n_votes."""
    offsets, distances, labels, weights = merge_voters(parts)
    limits = reach(offsets, distances, weights, n_votes)
    kept = ~(distances > limits[row_indices(offsets)])  # a limit of NaN keeps them all
    return Voters(counts_to_indptr(kept)[offsets], distances[kept], labels[kept], weights[kept])


def pool_nearest(parts: Sequence[Nearest], k: int) -> Nearest:
    """Keep the k nearest of the rows from several shards, which must come in row order."""
    distances, rows = map(np.hstack, zip(*parts, strict=True))
    order = distances.argsort(axis=1, kind="stable")[:, :k]
    return Nearest(np.take_along_axis(distances, order, 1), np.take_along_axis(rows, order, 1))
