"""Finds the nearest of some weighted rows. It knows nothing of their targets."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from skmini._core.csr import row_indices
from skmini._core.parallel import Executor
from skmini.neighbors._distances.registry import Metric
from skmini.neighbors._primitives.top_k import Neighbors
from skmini.neighbors._search.duplicates import find_duplicates
from skmini.neighbors._search.factory import build_index
from skmini.neighbors._search.neighborhoods import Neighborhoods

#: Positions among some queries, each once, with their neighbourhoods.
Pieces = Iterator[tuple[np.ndarray, Neighborhoods]]
#: Turns what an index found, and each query's own row if it has one, into neighbourhoods.
LookUp = Callable[[Neighbors, np.ndarray | None], Neighborhoods]


class SearchSettings(NamedTuple):
    """What an index needs besides its rows."""

    metric: Metric
    algorithm: str = "auto"
    is_categorical: np.ndarray | None = None  # for Gower's metric


class Searcher:
    """An index of the *active* rows: those with positive weight.

    Where they have many duplicates, the index holds one representative of each group. A method's
    `self_rows` gives each query's own row, which is left out of its neighbourhood.
    """

    def __init__(
        self, rows: Any, weights: np.ndarray | None, settings: SearchSettings, executor: Executor
    ) -> None:
        self.n_rows, self.weights = rows.shape[0], weights
        active = np.arange(self.n_rows, dtype=np.int32)
        if weights is not None:
            active = active[weights > 0]
        self.n_active = len(active)
        self.has_fractions = weights is not None and weights[active].min() < 1
        is_table = isinstance(rows, np.ndarray) and settings.metric.name != "precomputed"
        self.duplicates = find_duplicates(rows, active, executor) if is_table else None
        if self.duplicates is not None:
            active = np.sort(self.duplicates.representatives)
        self._n_indexed = len(active)
        self.index = build_index(rows, active, *settings, executor)

    def nearest(self, queries: Any, k: int, self_rows: np.ndarray | None) -> Pieces:
        """Yield neighbourhoods with each query's first k rows. Their values are row numbers."""
        k += self_rows is not None
        for which, found in self.index.search(queries, min(k, self._n_indexed)):
            if (groups := self.duplicates) is not None:
                sizes = groups.sizes.take(groups.of_row.take(found.indices))
                indptr, distances, heads, _ = Neighborhoods(*found, sizes.astype(float)).trim(k)
                counts = np.minimum(groups.sizes.take(groups.of_row.take(heads)), k)
                found = groups.expand(Neighbors(indptr, distances, heads), counts)
            yield which, self.without_self(found, _part(self_rows, which))

    def weighted(
        self, queries: Any, k: int, look_up: LookUp, self_rows: np.ndarray | None
    ) -> Pieces:
        """Yield neighbourhoods whose weights add up to k, unless the rows run out."""
        n_rows = k * (2 if self.has_fractions else 1) + (self_rows is not None)
        return self._search(queries, k, look_up, self_rows, n_rows)

    def _search(
        self, queries: Any, k: int, look_up: LookUp, self_rows: np.ndarray | None, n_rows: int
    ) -> Pieces:
        """Look up each query's `n_rows` nearest, and then more for those that fall short of k."""
        for which, found in self.index.search(queries, min(n_rows, self._n_indexed)):
            near = look_up(found, _part(self_rows, which))
            if not self.has_fractions or n_rows >= self._n_indexed:
                yield which, near
                continue
            is_short = np.isnan(near.k_distances(k))
            if not is_short.all():
                yield which[~is_short], near.take(np.flatnonzero(~is_short))
            rest, step = which[is_short], self.index.chunk_size(4 * n_rows, len(which), Executor(1))
            for part in (rest[at : at + step] for at in range(0, len(rest), step)):
                again = self._search(queries[part], k, look_up, _part(self_rows, part), 4 * n_rows)
                yield from ((part[positions], more) for positions, more in again)

    def without_self(self, found: Neighbors, self_rows: np.ndarray | None) -> Neighborhoods:
        """Return single rows as neighbourhoods of row numbers, each with a weight of 1."""
        near = Neighborhoods(*found, np.ones(len(found.indices)))
        if self_rows is None:
            return near
        return near.keep(found.indices != self_rows[row_indices(found.indptr)])


def _part(self_rows: np.ndarray | None, which: np.ndarray) -> np.ndarray | None:
    return None if self_rows is None else self_rows[which]
