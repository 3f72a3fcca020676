"""Searches a training set for many queries, a chunk at a time, and collects the results."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from skmini._core.data.sparse import read_stored
from skmini._core.data.tables import Table
from skmini._core.parallel import Executor
from skmini.neighbors._prediction.voting import compact
from skmini.neighbors._primitives import ordering
from skmini.neighbors._primitives.neighborhoods import Neighborhoods, concatenate, too_few_listed
from skmini.neighbors._primitives.top_k import Neighbors
from skmini.neighbors._search.duplicates import take_rows
from skmini.neighbors._search.pairwise import MatrixIndex
from skmini.neighbors._search.searcher import Pieces
from skmini.neighbors._training import TrainingSet

#: A search of `TrainingSet`: it takes queries, a k or a radius, and any own rows of theirs.
Method = Callable[[Any, Any, np.ndarray | None], Pieces]
#: Takes the positions of some queries and their neighbourhoods.
Use = Callable[[np.ndarray, Neighborhoods], Any]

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

    def map(self, method: Method, limit: float, use: Use, k: int) -> list[Any]:
        """Return what `use` makes of each piece of a search, in chunks sized for k neighbours."""
        results: list[Any] = []
        executor, has_failed = self._executor, False
        indexes = [segment.searcher.index for _, segment in self.training.searched]

        def run(start: int, stop: int, _: int) -> list[Any]:
            nonlocal has_failed
            picked = np.arange(start, stop) if order is None else order[start:stop]
            if batch is None:
                chunk = indexes[0].take(picked)
            elif order is not None:
                chunk = take_rows(batch, picked)
            else:  # slicing a sparse matrix is slow
                chunk = batch if stop - start == size else batch[start:stop]
            positions, used = np.add(picked, first, dtype=np.intp), []
            try:
                for which, near in method(chunk, limit, picked if batch is None else None):
                    if has_failed:  # a wide radius can make a chunk too long for Ctrl-C
                        break
                    used.append(use(positions[which], near))
            except BaseException:
                has_failed = True
                raise
            advance(stop - start)
            return used

        for index in indexes:
            index.expect(self.n_queries, k, executor)
        with executor.progress(self.n_queries, "Searching") as advance:
            for first, batch in self._batches:  # noqa: B007 - `run` reads them
                size = self.n_queries if batch is None else batch.shape[0]
                order = indexes[0].arrange(batch, executor)
                step = 1 if size == 1 else min(i.chunk_size(k, size, executor) for i in indexes)
                results += chain(*executor.map(run, size, step))
        return results

    def nearest(self, k: int, with_distances: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """Return queries x k distances, if wanted, and positions. Ties come in row order."""
        index = self.training.segments[0].searcher.index
        with_distances |= isinstance(index, MatrixIndex)
        distances = np.empty((self.n_queries, k if with_distances else 0))
        indices = np.empty((self.n_queries, k), np.intp)
        if isinstance(index, MatrixIndex) and isinstance(self._batches, list):  # read whole
            ((_, queries),) = self._batches
            if index.copy_nearest(queries, distances, indices):
                return distances, indices

        def write(positions: np.ndarray, near: Neighborhoods) -> None:
            if (near.indptr[1:] - near.indptr[:-1]).min() < k:
                raise too_few_listed(k)
            entries = near.indptr[:-1, None] + np.arange(k)
            indices[positions] = ordering.ties_in_row_order(near).take(entries)
            if with_distances:
                distances[positions] = near.distances.take(entries)

        self.map(self.training.nearest, k, write, k)
        return distances, indices

    def within(
        self, radius: float, with_distances: bool, by_distance: bool
    ) -> list[tuple[np.ndarray, Neighbors]]:
        """Return pieces: some queries' positions, and their rows within a radius."""

        def arrange(positions: np.ndarray, near: Neighborhoods) -> tuple[np.ndarray, Neighbors]:
            if by_distance:
                return positions, ordering.by_distance(near)
            return positions, ordering.by_row(near, self.training.n_rows, with_distances)

        return self.map(self.training.within, radius, arrange, _USUAL_COUNT)

    def neighborhoods(self, k: int) -> Neighborhoods:
        """Return every query's neighbourhood of class ids, with long ties compacted."""
        method = self.training.neighborhoods
        pieces = self.map(method, k, lambda positions, near: (positions, compact(near, k)), k)
        positions, parts = zip(*pieces, strict=True)
        near, order = concatenate(parts), np.concatenate(positions)
        return near if (order[1:] > order[:-1]).all() else near.take(order.argsort())
