"""The training set, ready to say who votes on a query and which rows are nearest to it."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from skmini._core.csr import counts_to_indptr, row_indices
from skmini._core.locks import lazy_property
from skmini._core.parallel import Executor
from skmini.neighbors._batches import Batches
from skmini.neighbors._distances.registry import Metric
from skmini.neighbors._prediction.voting import (
    Voters,
    merge_voters,
    reach,
    starts_tie,
    too_few_listed,
    whole_votes,
)
from skmini.neighbors._primitives.rows import kernel_rows
from skmini.neighbors._primitives.top_k import Neighbors
from skmini.neighbors._search.duplicates import Copies, has_many_copies
from skmini.neighbors._search.factory import build_index

Work = Callable[[np.ndarray, Any, np.ndarray | None], Any]


class Examples(NamedTuple):
    """Training data as plain arrays."""

    rows: Any  # a 2-D array of numbers, or a float64 CSR array that no one will change
    labels: np.ndarray  # rows x outputs, int32 class codes
    weights: np.ndarray | None  # how many times each row counts; some are positive


class Electorate:
    """An index of the rows with positive weight, and their labels.

    Where rows have many `Copies`, one stands for each set of them in the index.

    A method's `own` gives each query's own row, which is left out of its answer.
    """

    def __init__(
        self,
        examples: Examples,
        metric: Metric,
        executor: Executor,
        algorithm: str = "auto",
        is_categorical: np.ndarray | None = None,
    ) -> None:
        rows, self.labels, self.weights = examples
        n_rows, weights = len(self.labels), self.weights
        chosen = np.arange(n_rows, dtype=np.int32)
        if weights is not None:
            chosen = chosen[weights > 0]
        self.n_voters = len(chosen)
        self.total_weight = float(n_rows if weights is None else weights.sum())
        self._has_fractions = weights is not None and weights[chosen].min() < 1

        self._copies: Copies | None = None
        is_table = isinstance(rows, np.ndarray) and metric.name != "precomputed"
        if is_table and has_many_copies(rows, chosen):
            self._copies = Copies(
                kernel_rows(rows, executor), chosen, self.labels, weights, executor
            )
            chosen = self._copies.heads()
        self._n_indexed = len(chosen)
        self.index = build_index(rows, chosen, metric, algorithm, is_categorical, executor)

    def examples(self) -> Examples:
        """Return the examples that this was built from, with a copy of the rows."""
        return Examples(self.index.take(np.arange(len(self.labels))), self.labels, self.weights)

    @lazy_property
    def class_totals(self) -> list[np.ndarray]:
        """Each output's total weight by class, up to the last class that occurs."""
        return [np.bincount(codes, self.weights) for codes in self.labels.T]

    def most_votes(self, *, leave_one_out: bool) -> int:
        """Return the largest k for which every query has enough voters."""
        if self.weights is None or not leave_one_out:
            return whole_votes(self.total_weight - leave_one_out)
        # Taking a very heavy row from the total would leave only rounding errors.
        return whole_votes(np.delete(self.weights, self.weights.argmax()).sum())

    def map(
        self, work: Work, queries: Any, k: int, executor: Executor, most_at_once: int = 2**31
    ) -> list[Any]:
        """Call `work(positions, chunk, own)` on chunks of `queries`, or of the own rows if None."""
        if not isinstance(queries, Batches):
            return self._map_batch(work, queries, 0, k, executor, most_at_once, "Searching")
        results = []
        with executor.progress(queries.shape[0], "Searching") as advance:
            for first, batch in queries:
                results += self._map_batch(work, batch, first, k, executor, most_at_once, None)
                advance(batch.shape[0])
        return results

    def _map_batch(
        self,
        work: Work,
        queries: Any,
        first: int,
        k: int,
        executor: Executor,
        most_at_once: int,
        label: str | None,
    ) -> list[Any]:
        def run(start: int, stop: int, _: int) -> Any:
            if order is not None:
                picked = order[start:stop]
                # `take` is quicker, but would first copy the whole of any other layout.
                chunk = queries.take(picked, 0) if queries.flags.c_contiguous else queries[picked]
                return work(first + picked, chunk, None)
            positions = np.arange(first + start, first + stop)
            if queries is None:
                return work(positions, self.index.take(positions), positions)
            is_whole = stop - start == n_queries  # slicing a sparse matrix is slow
            return work(positions, queries if is_whole else queries[start:stop], None)

        n_queries = len(self.labels) if queries is None else queries.shape[0]
        self.index.expect(n_queries, executor)
        order = self.index.arrange(queries, executor)
        chunk_size = self.index.chunk_size(k, n_queries, executor)
        return executor.map(run, n_queries, min(chunk_size, most_at_once), label)

    def voters(
        self, queries: Any, n_votes: int, own: np.ndarray | None = None
    ) -> Iterator[tuple[np.ndarray, Voters]]:
        """Yield positions in `queries`, each once, with voters whose weights reach `n_votes`.

        They fall short only if there are no more.
        """
        k = n_votes * (2 if self._has_fractions else 1) + (own is not None)
        return self._voters(queries, n_votes, own, min(k, self._n_indexed))

    def all_voters(self, queries: Any, n_votes: int, executor: Executor) -> Voters:
        """Return every query's voters, compacted and in order."""

        def work(
            positions: np.ndarray, chunk: Any, own: np.ndarray | None
        ) -> list[tuple[Any, Voters]]:
            pieces = self.voters(chunk, n_votes, own)
            return [(positions[which], _compacted(voters, n_votes)) for which, voters in pieces]

        pieces = [piece for chunk in self.map(work, queries, n_votes, executor) for piece in chunk]
        positions, parts = zip(*pieces, strict=True)
        offsets, *columns = zip(*parts, strict=True)
        counts = np.concatenate([np.diff(part) for part in offsets])
        voters = Voters(counts_to_indptr(counts), *map(np.concatenate, columns))
        order = np.concatenate(positions)
        return voters if (order[1:] > order[:-1]).all() else voters.of(order.argsort())

    def _voters(
        self, queries: Any, n_votes: int, own: np.ndarray | None, k: int
    ) -> Iterator[tuple[np.ndarray, Voters]]:
        for which, found in self.index.search(queries, k):
            voters = self._as_voters(found, None if own is None else own[which])
            if not self._has_fractions or k == self._n_indexed:
                yield which, voters
                continue
            short = np.isnan(reach(voters.offsets, voters.distances, voters.weights, n_votes))
            if not short.all():
                yield which[~short], voters.of(np.flatnonzero(~short))
            # Light rows were nearest: look further, for a few queries at a time.
            further, rest = min(4 * k, self._n_indexed), which[short]
            step = self.index.chunk_size(further, len(which), Executor(1))
            for part in (rest[at : at + step] for at in range(0, len(rest), step)):
                own_part = None if own is None else own[part]
                for again, voters in self._voters(queries[part], n_votes, own_part, further):
                    yield part[again], voters

    def _as_voters(self, found: Neighbors, own: np.ndarray | None) -> Voters:
        if self._copies is not None:
            found, weights = self._copies.blocs(found)
        else:
            weights = np.ones(len(found.rows)) if self.weights is None else self.weights[found.rows]
        offsets, distances, rows = found
        if own is not None:
            own = own[row_indices(offsets)]
            if self._copies is None:
                weights[rows == own] = 0
            else:
                leaders, others = self._copies.companions
                weights = np.where(rows == leaders[own], others[own], weights)
            kept = weights > 0
            offsets = counts_to_indptr(kept)[offsets]
            distances, rows, weights = distances[kept], rows[kept], weights[kept]
        return Voters(offsets, distances, self.labels.take(rows, axis=0), weights)

    def all_nearest(
        self, queries: Any, k: int, executor: Executor, with_distances: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return queries x k distances, if wanted, and row numbers."""
        n_queries = len(self.labels) if queries is None else queries.shape[0]
        distances = np.empty((n_queries, k if with_distances else 0))
        rows = np.empty((n_queries, k), np.intp)

        def work(positions: np.ndarray, chunk: Any, own: np.ndarray | None) -> None:
            for which, found_distances, found_rows in self._nearest(chunk, k, own):
                rows[positions[which]] = found_rows
                if with_distances:
                    distances[positions[which]] = found_distances

        self.map(work, queries, k, executor)
        return distances, rows

    def _nearest(
        self, queries: Any, k: int, own: np.ndarray | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yield positions in `queries` with the distances and numbers of exactly k rows each."""
        needed = k + (own is not None)
        for which, found in self.index.search(queries, min(needed, self._n_indexed)):
            if self._copies is not None:
                found = self._copies.first_rows(found, needed)
            yield which, *_first_rows(found, k, None if own is None else own[which])


def _first_rows(found: Neighbors, k: int, own: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Return queries x k distances and rows, with ties in the order of their row numbers."""
    (offsets, distances, rows), owners = found, row_indices(found.offsets)
    if own is not None:
        kept = rows != own[owners]
        offsets, distances = counts_to_indptr(kept)[offsets], distances[kept]
        rows, owners = rows[kept], owners[kept]
    if (offsets[1:] - offsets[:-1]).min() < k:
        raise too_few_listed(k)
    if not (is_first := starts_tie(owners, distances)).all():
        rows = np.sort(is_first.cumsum() << 32 | rows) & 0xFFFFFFFF
    entries = offsets[:-1, None] + np.arange(k)
    return distances.take(entries), rows.take(entries)


def _compacted(voters: Voters, n_votes: int) -> Voters:
    has_long_ties = len(voters.distances) > 2 * (n_votes + 8) * (len(voters.offsets) - 1)
    return merge_voters([voters]) if has_long_ties else voters
