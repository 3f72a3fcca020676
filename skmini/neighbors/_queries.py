"""Searches a training set for many queries, a chunk at a time, and collects the results."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from skmini._core.data.sparse import read_stored
from skmini._core.data.tables import Table
from skmini._core.parallel import Executor
from skmini.neighbors._prediction.voting import compact
from skmini.neighbors._primitives.top_k import Neighbors
from skmini.neighbors._search import ordering
from skmini.neighbors._search.duplicates import take_rows
from skmini.neighbors._search.neighborhoods import Neighborhoods, concatenate, too_few_listed
from skmini.neighbors._training import TrainingSet

#: Takes the positions of some queries, those queries, and their own rows if they have any.
Work = Callable[[np.ndarray, Any, np.ndarray | None], Any]

_VALUES_PER_BATCH, _LEAST_BATCH = 1 << 20, 1024
_USUAL_COUNT = 32  # of the rows within a radius, for sizing chunks


class Queries(NamedTuple):
    """Queries that are converted as they are needed, so that memory does not grow with them."""

    n_rows: int
    batches: Iterable[tuple[int, Any]]  # the position of each one's first row, and its rows


def in_batches(X: Any, read: Callable[[Any], Any]) -> Queries:
    """Return the queries that `read` makes of a wrapped X, or of its slices if that is a copy."""
    n_rows, cuts = X.shape[0], []
    if not isinstance(X, Table):
        if X.format == "csr" and len(X.data) > _VALUES_PER_BATCH:
            X = read_stored(X)  # only a valid matrix is safe to slice
            cuts = X.indptr.searchsorted(np.arange(0, X.nnz, _VALUES_PER_BATCH // 2)).tolist()
    elif not (isinstance(X.source, np.ndarray) and X.has_only("iuf")):
        cuts = list(range(0, n_rows, max(_VALUES_PER_BATCH // X.n_columns, _LEAST_BATCH)))

    def read_slices() -> Iterator[tuple[int, Any]]:
        for start, stop in pairwise(sorted({*cuts, n_rows})):
            try:
                rows = read(X.slice_rows(start, stop) if isinstance(X, Table) else X[start:stop])
            except (TypeError, ValueError):
                read(X)  # fails with the row's number in the whole
                raise
            yield start, rows

    return Queries(n_rows, read_slices() if len(cuts) > 1 else [(0, read(X))])


class Search:
    """One call's search: for some queries, or with None for each training row among the others."""

    def __init__(self, training: TrainingSet, queries: Queries | None, executor: Executor) -> None:
        self.training = training.ready_for(queries and queries.n_rows, executor)
        self.n_queries, self._batches = queries or Queries(training.n_rows, [(0, None)])
        self.leaves_one_out, self._executor = queries is None, executor

    def map(self, work: Work, k: int) -> list[Any]:
        """Return what `work` gives for each chunk of the queries, sized for k neighbours each."""
        executor, results = self._executor, []
        indexes = [segment.searcher.index for _, segment in self.training.searched]

        def run(start: int, stop: int, _: int) -> Any:
            picked = np.arange(start, stop) if order is None else order[start:stop]
            if batch is None:
                chunk = indexes[0].take(picked)
            elif order is not None:
                chunk = take_rows(batch, picked)
            else:  # slicing a sparse matrix is slow
                chunk = batch if stop - start == size else batch[start:stop]
            result = work(
                np.add(picked, first, dtype=np.intp), chunk, picked if batch is None else None
            )
            advance(stop - start)
            return result

        with executor.progress(self.n_queries, "Searching") as advance:
            for first, batch in self._batches:  # noqa: B007 - `run` reads them
                size = self.n_queries if batch is None else batch.shape[0]
                for index in indexes:
                    index.expect(size, executor)
                order = indexes[0].arrange(batch, executor)
                step = 1 if size == 1 else min(i.chunk_size(k, size, executor) for i in indexes)
                results += executor.map(run, size, step)
        return results

    def nearest(self, k: int, with_distances: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """Return queries x k distances, if wanted, and positions. Ties come in row order."""
        distances = np.empty((self.n_queries, k if with_distances else 0))
        indices = np.empty((self.n_queries, k), np.intp)

        def work(positions: np.ndarray, chunk: Any, self_rows: np.ndarray | None) -> None:
            for which, near in self.training.nearest(chunk, k, self_rows):
                if (near.indptr[1:] - near.indptr[:-1]).min() < k:
                    raise too_few_listed(k)
                entries = near.indptr[:-1, None] + np.arange(k)
                indices[positions[which]] = ordering.ties_in_row_order(near).take(entries)
                if with_distances:
                    distances[positions[which]] = near.distances.take(entries)

        self.map(work, k)
        return distances, indices

    def within(
        self, radius: float, with_distances: bool, by_distance: bool
    ) -> list[tuple[np.ndarray, Neighbors]]:
        """Return pieces: some queries' positions, and their rows within a radius."""
        by_row = partial(
            ordering.by_row, n_rows=self.training.n_rows, with_distances=with_distances
        )
        arrange = ordering.by_distance if by_distance else by_row

        def work(positions: np.ndarray, chunk: Any, self_rows: np.ndarray | None) -> list[Any]:
            pieces = self.training.within(chunk, radius, self_rows)
            return [(positions[which], arrange(near)) for which, near in pieces]

        return [piece for chunk in self.map(work, _USUAL_COUNT) for piece in chunk]

    def neighborhoods(self, k: int) -> Neighborhoods:
        """Return every query's neighbourhood of class ids, with long ties compacted."""

        def work(positions: np.ndarray, chunk: Any, self_rows: np.ndarray | None) -> list[Any]:
            pieces = self.training.neighborhoods(chunk, k, self_rows)
            return [(positions[which], compact(near, k)) for which, near in pieces]

        positions, parts = zip(
            *(each for chunk in self.map(work, k) for each in chunk), strict=True
        )
        near, order = concatenate(parts), np.concatenate(positions)
        return near if (order[1:] > order[:-1]).all() else near.take(order.argsort())
