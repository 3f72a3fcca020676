"""Top lists, and how to make them from scored pairs."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skmini._core.csr import CSR, make_csr
from skmini._core.jit import kernel, signed, subroutine
from skmini._core.parallel import Executor
from skmini.recommender._primitives.accumulator import Accumulator, make_accumulator
from skmini.recommender._primitives.filters import Filters
from skmini.recommender._primitives.queries import Queries, chunk_size, history_span
from skmini.recommender._primitives.top_k import select_best, sort_best

_STEPS_PER_PAIR = 2000  # overstated, so that a chunk is small enough to stay in the cache

# Takes rows and items; returns each pair's key to sort by, its score, and whether it is a fallback.
ScorePairs = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]


class TopLists(NamedTuple):
    """Query `q` gets `items[q, :sizes[q]]`, best first."""

    sizes: np.ndarray
    items: np.ndarray
    scores: np.ndarray
    is_fallback: np.ndarray

    def part(self, start: int, stop: int) -> "TopLists":
        return TopLists(*[array[start:stop] for array in self])

    def filled(self) -> np.ndarray:
        """Return a queries × ranks mask of the places that hold an item."""
        return np.arange(self.items.shape[1]) < self.sizes[:, None]

    def flat(self) -> list[np.ndarray]:
        """Return the items, ranks from 1, scores and fallback flags of all lists, end to end."""
        n_lists, n = self.items.shape
        ranks = np.arange(1, n + 1)[None].repeat(n_lists, axis=0)
        places = ... if self.sizes.sum() == ranks.size else self.filled()
        return [grid[places].ravel() for grid in (self.items, ranks, self.scores, self.is_fallback)]


def make_top_lists(n_queries: int, n: int) -> TopLists:
    """Return room for so many lists of `n` items."""
    shape = n_queries, max(n, 1)
    sizes, items = np.zeros(n_queries, np.int64), np.zeros(shape, np.int32)
    return TopLists(sizes, items, np.zeros(shape), np.zeros(shape, np.bool_))


@subroutine
def fill_history(queries: Queries, query: int, by_item: np.ndarray, value: float) -> None:
    """Write a value for each item of a query's history."""
    start, stop = history_span(queries, query)
    for entry in range(start, stop):
        by_item[queries.histories.indices[entry]] = value


def list_pairs(
    score: ScorePairs,
    steps_per_query: int,
    queries: Queries,
    n: int,
    filters: Filters,
    executor: Executor,
) -> TopLists:
    """Return each query's `n` best items, by scoring every pair that the filters allow."""
    n_queries, n_items = len(queries.rows), queries.histories.n_columns
    allowed = np.ones(n_items, bool) if filters.allowed is None else filters.allowed
    items = np.flatnonzero(allowed)
    everything = make_csr(np.array([0, len(items)]), items, np.empty(len(items)), n_items)
    included = filters.included or Queries(everything, np.zeros(n_queries, np.int32), False)
    most = int(included.histories.row_sizes().max(initial=0))
    lists, exclusions = make_top_lists(n_queries, min(n, most)), filters.exclusions(queries)

    def work(start: int, stop: int, thread: int) -> None:
        pairs = included.histories.take(included.rows[start:stop])
        pairs = pairs if filters.included is None else pairs.keep(allowed[pairs.indices])
        if not pairs.nnz:
            return
        rows, out = queries.rows[start:stop].repeat(pairs.row_sizes()), lists.part(start, stop)
        keys, scores, is_fallback = score(rows, pairs.indices.astype(np.int32))
        seen, excluded = (each.part(start, stop) for each in exclusions)
        _select_pairs(pairs.with_data(keys), seen, excluded, make_accumulator(n_items), out)
        out.scores[:], out.is_fallback[:] = scores[out.items], is_fallback[out.items]
        out.items[:] = pairs.indices[out.items]

    steps = steps_per_query + _STEPS_PER_PAIR * most
    executor.map(work, n_queries, chunk_size(n_queries, steps, executor), "Ranking")
    return lists


@kernel
def _select_pairs(
    keys: CSR, seen: Queries, excluded: Queries, space: Accumulator, lists: TopLists
) -> None:
    """List the positions of each row's highest keys, but for the items to leave out."""
    for query in range(len(lists.sizes)):
        for history in (seen, excluded):
            fill_history(history, query, space.sums, -np.inf)
        start, size = keys.indptr[query], signed(keys.indptr[query + 1] - keys.indptr[query])
        for at in range(size):
            space.scores[at] = keys.data[start + at] + space.sums[keys.indices[start + at]]
        for history in (seen, excluded):
            fill_history(history, query, space.sums, 0.0)
        n = select_best(
            space.scores, space.all_ids, size, lists.items.shape[1], -np.inf, space.best
        )
        sort_best(space.best, n)
        lists.sizes[query] = n
        for at in range(n):
            lists.items[query, at] = start + space.best.ids[at]
