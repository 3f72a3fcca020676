"""A model's training rows, weights and targets, and the searches over them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skmini._core.locks import lazy_property
from skmini._core.parallel import Executor
from skmini._core.validation.targets import as_repeats
from skmini.neighbors._prediction.targets import Targets
from skmini.neighbors._prediction.voting import compact
from skmini.neighbors._search.duplicates import take_rows
from skmini.neighbors._search.neighborhoods import (
    NEARLY,
    Neighborhoods,
    concatenate,
    too_few_listed,
)
from skmini.neighbors._search.searcher import Pieces, Searcher, SearchSettings
from skmini.neighbors._validation import Queries

#: Takes the positions of some queries, those queries, and their own rows if they have any.
Work = Callable[[np.ndarray, Any, np.ndarray | None], Any]


class TrainingData(NamedTuple):
    """Training data as plain arrays."""

    rows: Any  # a 2-D array of numbers, or a float64 CSR array that no one will change
    targets: np.ndarray  # rows x outputs, int32 class codes
    weights: np.ndarray | None  # as the user gave them


class TrainingSet:
    """Batches of training data, indexed when they are first searched. It never changes.

    The index can give its rows back, so no second copy of them is kept.
    """

    def __init__(
        self,
        batches: Sequence["TrainingData | TrainingSet"],
        settings: SearchSettings,
        executor: Executor,
        rescale: bool = True,
    ) -> None:
        self._rescale = rescale
        self._batches, self.settings, self._executor = tuple(batches), settings, executor
        first = batches[0]
        self.is_sparse: bool = (
            first.is_sparse if isinstance(first, TrainingSet) else sparse.issparse(first.rows)
        )

    def add(self, batch: TrainingData) -> "TrainingSet":
        """Return a set with one more batch."""
        return TrainingSet((*(self._batches or (self,)), batch), self.settings, self._executor)

    def data(self) -> TrainingData:
        """Return all the data, in the order in which they came."""
        if batches := self._batches:
            return _join([b.data() if isinstance(b, TrainingSet) else b for b in batches])
        rows = self.searcher.index.take(np.arange(self.searcher.n_rows))
        return TrainingData(rows, self.targets.values, self._weights)

    @lazy_property
    def searcher(self) -> Searcher:
        """The search of all the rows."""
        rows, targets, self._weights = self.data()
        repeats = (
            as_repeats(self._weights)
            if self._rescale and self._weights is not None
            else self._weights
        )
        searcher = Searcher(rows, repeats, self.settings, self._executor)
        self.targets, self._batches = Targets(targets, searcher, self._executor), ()
        return searcher

    @lazy_property
    def class_totals(self) -> list[np.ndarray]:
        """Each output's total weight by class, up to the last class that occurs."""
        weights = self.searcher.weights
        return [np.bincount(codes, weights) for codes in self.targets.values.T]

    def largest_k(self, *, leave_one_out: bool) -> int:
        """Return the largest k for which every query has enough weight of neighbours."""
        if (weights := self.searcher.weights) is None:
            return self.searcher.n_rows - leave_one_out
        # Taking a very heavy row from the total would leave only rounding errors.
        return largest_k((np.delete(weights, weights.argmax()) if leave_one_out else weights).sum())

    def map(
        self, work: Work, queries: Queries | None, k: int, executor: Executor, most: int = 2**31
    ) -> list[Any]:
        """Return what `work` gives for each chunk of the queries, or of the own rows if None."""
        index, results = self.searcher.index, []
        n_queries, batches = queries or (self.searcher.n_rows, [(0, None)])

        def run(start: int, stop: int, _: int) -> Any:
            picked = np.arange(start, stop) if order is None else order[start:stop]
            if batch is None:
                chunk = index.take(picked)
            elif order is not None:
                chunk = take_rows(batch, picked)
            else:  # slicing a sparse matrix is slow
                chunk = batch if stop - start == size else batch[start:stop]
            result = work(first + picked, chunk, picked if batch is None else None)
            advance(stop - start)
            return result

        with executor.progress(n_queries, "Searching") as advance:
            for first, batch in batches:  # noqa: B007 - `run` reads them
                size = n_queries if batch is None else batch.shape[0]
                index.expect(size, executor)
                order = index.arrange(batch, executor)
                results += executor.map(run, size, min(index.chunk_size(k, size, executor), most))
        return results

    def neighborhoods(self, queries: Any, k: int, self_rows: np.ndarray | None) -> Pieces:
        """Yield a chunk's neighbourhoods, which hold targets and weights that add up to k."""
        searcher = self.searcher
        return searcher.weighted(queries, k, partial(self.targets.look_up, searcher), self_rows)

    def all_neighborhoods(
        self, queries: Queries | None, k: int, executor: Executor
    ) -> Neighborhoods:
        """Return every query's neighbourhood of class codes, with long ties compacted."""

        def work(positions: np.ndarray, chunk: Any, self_rows: Any) -> list[Any]:
            pieces = self.neighborhoods(chunk, k, self_rows)
            return [(positions[which], compact(near, k)) for which, near in pieces]

        pieces = [piece for chunk in self.map(work, queries, k, executor) for piece in chunk]
        positions, parts = zip(*pieces, strict=True)
        near, order = concatenate(parts), np.concatenate(positions)
        return near if (order[1:] > order[:-1]).all() else near.take(order.argsort())

    def nearest(
        self, queries: Queries | None, k: int, executor: Executor, with_distances: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return queries x k distances, if wanted, and row numbers. Ties come in row order."""
        n_queries = queries.n_rows if queries else self.searcher.n_rows
        distances = np.empty((n_queries, k if with_distances else 0))
        indices = np.empty((n_queries, k), np.intp)

        def work(positions: np.ndarray, chunk: Any, self_rows: np.ndarray | None) -> None:
            for which, near in self.searcher.nearest(chunk, k, self_rows):
                if (near.indptr[1:] - near.indptr[:-1]).min() < k:
                    raise too_few_listed(k)
                rows, entries = near.values, near.indptr[:-1, None] + np.arange(k)
                if not (is_first := near.tie_starts()).all():
                    rows = np.sort(is_first.cumsum() << 32 | rows) & 0xFFFFFFFF
                indices[positions[which]] = rows.take(entries)
                if with_distances:
                    distances[positions[which]] = near.distances.take(entries)

        self.map(work, queries, k, executor)
        return distances, indices


def largest_k(weight: float) -> int:
    """Return the largest k that rows of this total weight can supply."""
    return int(weight / NEARLY**0.5)


def _join(batches: Sequence[TrainingData]) -> TrainingData:
    if len(batches) == 1:
        return batches[0]
    rows, targets, weights = zip(*batches, strict=True)
    joined = sparse.vstack(rows, format="csr") if sparse.issparse(rows[0]) else np.concatenate(rows)
    if all(part is None for part in weights):
        return TrainingData(joined, np.concatenate(targets), None)
    filled = [np.ones(len(b.targets)) if b.weights is None else b.weights for b in batches]
    return TrainingData(joined, np.concatenate(targets), np.concatenate(filled))
