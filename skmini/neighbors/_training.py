"""A model's training rows, in segments, so that adding or forgetting a few rebuilds little.

Each segment indexes consecutive rows. New rows start a segment, and forgotten ones are only
marked. Every update earns some credit, in nanoseconds, and a segment is rebuilt together with all
later ones once the updates since it was built have paid for that. Queries search every segment.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from skmini._core.locks import lazy_property
from skmini._core.parallel import Executor
from skmini.neighbors._distances.metrics import GowerColumns
from skmini.neighbors._prediction.targets import Targets
from skmini.neighbors._primitives.neighborhoods import NEARLY, Neighborhoods, merge
from skmini.neighbors._search.pairwise import RatioIndex
from skmini.neighbors._search.searcher import Pieces, Searcher, SearchSettings

# Rough nanoseconds, which never affect an answer.
_SEGMENT_COST = 50_000  # what one more segment adds to a call
_SEGMENT_COST_PER_QUERY = 300
_LEAST_CREDIT = 10_000
# Forgetting a row earns the cost of indexing this many, so that queries have few to skip.
_ROWS_PER_FORGOTTEN = 32


class TrainingData(NamedTuple):
    """Training data as plain arrays."""

    rows: Any  # a 2-D array of numbers, or a float64 CSR array that no one will change
    targets: Any  # rows x outputs, or None
    weights: np.ndarray | None  # as the user gave them


class _Shape(NamedTuple):
    n_columns: int
    is_sparse: bool
    row_cost: float  # about how many nanoseconds it takes to index a row


class Segment(NamedTuple):
    """Consecutive training rows. The index gives them back, so no second copy is kept."""

    searcher: Searcher
    targets: Targets | None
    built_at: float  # the training set's credit at the time

    @classmethod
    def build(
        cls, data: TrainingData, settings: SearchSettings, executor: Executor, credit: float = 0
    ) -> "Segment":
        """Return a segment that indexes some data."""
        searcher = Searcher(data.rows, data.weights, settings, executor)
        targets = None if data.targets is None else Targets(data.targets, searcher, executor)
        return cls(searcher, targets, credit)

    @property
    def size(self) -> int:
        """The number of rows that were not forgotten."""
        return self.searcher.n_rows - len(self.searcher.forgotten)

    def take(self, rows: np.ndarray | None = None, *, with_rows: bool = True) -> TrainingData:
        """Return a copy of some rows' data; by default, of all that were not forgotten."""
        searcher, targets, _ = self
        if rows is None:
            rows = np.arange(searcher.n_rows)
            rows = np.delete(rows, searcher.forgotten) if len(searcher.forgotten) else rows
        return TrainingData(
            searcher.index.take(rows) if with_rows else None,
            None if targets is None else targets.values.take(rows, 0),
            None if searcher.weights is None else searcher.weights.take(rows),
        )


class TrainingSet:
    """Searchable training data. It never changes: updates return a set that shares segments.

    A row's *position* is its number among the rows that were not forgotten.
    """

    def __init__(
        self, segments: Sequence[Segment], settings: SearchSettings, shape: _Shape, credit: float
    ) -> None:
        self.segments, self.settings, self.shape, self._credit = segments, settings, shape, credit
        self.n_rows = self.n_active = 0
        self.is_weighted, self.has_whole_weights = False, True
        #: The segments that have active rows, each with its first row's position.
        self.searched: list[tuple[int, Segment]] = []
        for segment in segments:
            if (searcher := segment.searcher).n_active:
                self.searched.append((self.n_rows, segment))
            self.n_rows += segment.size
            self.n_active += searcher.n_active
            self.is_weighted |= searcher.weights is not None
            self.has_whole_weights &= searcher.has_whole_weights
        if not self.n_active:
            raise ValueError("Every sample_weight is zero, which leaves no row to learn from.")
        #: The weight that counts as one row: 1, or the active rows' mean if that is less.
        self.unit = 1.0
        if not self.has_whole_weights and any(s.searcher.least_weight < 1 for s in segments):
            total = sum(segment.searcher.total_weight() for segment in segments)
            self.unit = min(1.0, float(total / self.n_active))

    @classmethod
    def build(cls, data: TrainingData, settings: SearchSettings, executor: Executor) -> Self:
        """Return a set of one segment, which has its own copy of dense rows."""
        rows, is_sparse = data.rows, sparse.issparse(data.rows)
        n_values = 4 * rows.nnz / rows.shape[0] if is_sparse else rows.shape[1]
        shape = _Shape(rows.shape[1], is_sparse, 100 + 3 * n_values)
        return cls([Segment.build(data, settings, executor)], settings, shape, 0)

    def data(self, *, with_rows: bool = True) -> TrainingData:
        """Return a copy of all the data, by position."""
        return _join([segment.take(with_rows=with_rows) for segment in self.segments])

    def add(self, data: TrainingData, executor: Executor) -> "TrainingSet":
        """Return a set with more rows. Each pays for two, so a segment merges with its equal."""
        rows = data.rows
        if self.shape.is_sparse:
            data = data._replace(rows=sparse.csr_array(rows, dtype=np.float64))
        elif not isinstance(rows, np.ndarray):
            data = data._replace(rows=rows.toarray())
        return self._update(self.segments, data, 2 * rows.shape[0], executor)

    def forget(
        self, positions: np.ndarray, executor: Executor, *, with_rows: bool
    ) -> tuple["TrainingSet", TrainingData]:
        """Return a set without the rows at some sorted, distinct positions, and their data."""
        segments, removed, first, start = [], [], 0, 0
        for segment in self.segments:
            stop = int(positions.searchsorted(end := first + segment.size))
            if stop > start:
                rows, gaps = positions[start:stop] - first, segment.searcher.forgotten
                rows += (gaps - np.arange(len(gaps))).searchsorted(rows, "right")
                removed.append(segment.take(rows, with_rows=with_rows))
                segment = Segment(segment.searcher.forget(rows), *segment[1:])
            if segment.size:
                segments.append(segment)
            first, start = end, stop
        n_paid = _ROWS_PER_FORGOTTEN * len(positions)
        return self._update(segments, None, n_paid, executor), _join(removed)

    def with_columns(self, gower: GowerColumns) -> "TrainingSet":
        """Return a set that measures by other ranges under Gower's metric."""
        if np.array_equal(gower, np.asarray(self.settings.gower), equal_nan=True):
            return self
        segments = []
        for searcher, targets, built_at in self.segments:
            assert isinstance(searcher.index, RatioIndex)
            index = searcher.index.with_columns(gower)
            segments.append(Segment(searcher.replace(index=index), targets, built_at))
        return TrainingSet(segments, self.settings._replace(gower=gower), self.shape, self._credit)

    def ready_for(self, n_queries: int | None, executor: Executor) -> "TrainingSet":
        """Return this set, or one clean segment if so many queries would soon repay building it.

        None stands for the training rows themselves, which always do.
        """
        n_forgotten = sum(len(segment.searcher.forgotten) for segment in self.segments)
        if len(self.segments) == 1 and not n_forgotten:
            return self
        extra = (len(self.segments) - 1) * _SEGMENT_COST_PER_QUERY
        skipping = 20 * n_forgotten**2 / self.n_rows  # on average, if the forgotten lie together
        cost = self.n_rows * self.shape.row_cost + _SEGMENT_COST
        if n_queries is None or n_queries * (extra + skipping) > cost:
            return TrainingSet.build(self.data(), self.settings, executor)
        return self

    def _update(
        self, segments: Sequence[Segment], new: TrainingData | None, n_paid: int, executor: Executor
    ) -> "TrainingSet":
        """Return a set of these segments and any new rows, rebuilt as far as has been paid for.

        The update earns what it costs to index `n_paid` rows, and a share of a query's time.
        """
        row_cost, query_cost = self.shape.row_cost, self.segments[0].searcher.index.query_cost(1)
        credit = self._credit + n_paid * row_cost + max(_LEAST_CREDIT, query_cost / 8)
        parts = [] if new is None else [new]
        n_rows = sum(each.size for each in segments) + (0 if new is None else new.rows.shape[0])
        for at, segment in enumerate(segments):
            saves_a_segment = new is not None or at < len(segments) - 1
            paid = credit - segment.built_at + _SEGMENT_COST * saves_a_segment
            if paid >= n_rows * row_cost and (saves_a_segment or len(segment.searcher.forgotten)):
                segments, parts = segments[:at], [each.take() for each in segments[at:]] + parts
                break
            n_rows -= segment.size
        if parts:
            # Only the first segment is large enough for the user's choice of method to matter.
            settings = self.settings._replace(algorithm="auto") if segments else self.settings
            segments = [*segments, Segment.build(_join(parts), settings, executor, credit)]
        return TrainingSet(segments, self.settings, self.shape, credit)

    @lazy_property
    def class_totals(self) -> list[np.ndarray]:
        """Each output's total weight by class id, up to the last id that occurs."""
        _, targets, weights = self.data(with_rows=False)
        return [np.bincount(ids, weights) for ids in targets.T]

    def largest_k(self, *, leave_one_out: bool) -> int:
        """Return the largest k for which every query has enough weight of neighbours."""
        weights = self.data(with_rows=False).weights if self.is_weighted else None
        if weights is None:
            return self.n_rows - leave_one_out
        # Taking a very heavy row from the total would leave only rounding errors.
        weights = np.delete(weights, weights.argmax()) if leave_one_out else weights
        return largest_k(weights.sum() / self.unit)

    def nearest(self, queries: Any, k: int, self_rows: np.ndarray | None) -> Pieces:
        """Yield neighbourhoods of positions, with at least each query's first k rows."""
        return self._positions(queries, lambda each, part: each.nearest(part, k, self_rows))

    def within(self, queries: Any, radius: float, self_rows: np.ndarray | None) -> Pieces:
        """Yield the positions of the rows within a radius of each query, in no order."""
        return self._positions(queries, lambda each, part: each.within(part, radius, self_rows))

    def neighborhoods(self, queries: Any, k: int, self_rows: np.ndarray | None) -> Pieces:
        """Yield neighbourhoods of targets, whose weights are in units and add up to k."""

        def search(_: int, segment: Any, part: Any) -> Pieces:
            look_up = partial(segment.targets.look_up, segment.searcher)
            return segment.searcher.weighted(part, k, self.unit, look_up, self_rows)

        for which, near in _search_all(self.searched, search, queries):
            yield which, near if self.unit == 1 else near._replace(weights=near.weights / self.unit)

    def _positions(self, queries: Any, search_rows: Callable[[Searcher, Any], Pieces]) -> Pieces:
        def search(first: int, segment: Segment, part: Any) -> Pieces:
            forgotten = segment.searcher.forgotten
            for which, (indptr, distances, rows, ones) in search_rows(segment.searcher, part):
                if first or len(forgotten):
                    rows = (rows + (first - forgotten.searchsorted(rows))).astype(np.int32)
                yield which, Neighborhoods(indptr, distances, rows, ones)

        return _search_all(self.searched, search, queries)


def largest_k(weight: float) -> int:
    """Return the largest k that rows of this total weight can supply."""
    return int(weight / NEARLY**0.5)


def _search_all(
    segments: list[tuple[int, Segment]], search: Callable[[int, Any, Any], Pieces], queries: Any
) -> Pieces:
    """Yield the merged neighbourhoods that `search(first position, segment, queries)` finds."""
    for which, near in search(*segments[0], queries):
        if len(segments) == 1:
            yield which, near
        elif queries.shape[0] == 1:
            yield which, merge(near, next(_search_all(segments[1:], search, queries))[1])
        else:
            for part, more in _search_all(segments[1:], search, queries[which]):
                yield which[part], merge(near.take(part), more)


def _join(parts: Sequence[TrainingData]) -> TrainingData:
    if len(parts) == 1:
        return parts[0]
    rows, targets, weights = zip(*parts, strict=True)
    if any(each is not None for each in weights):
        sizes = [(part.targets if part.rows is None else part.rows).shape[0] for part in parts]
        weights = [np.ones(n) if w is None else w for n, w in zip(sizes, weights, strict=True)]
    return TrainingData(_stack(rows), _stack(targets), _stack(weights))


def _stack(parts: Sequence[Any]) -> Any:
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    return None if parts[0] is None else sparse.vstack(parts, format="csr")
