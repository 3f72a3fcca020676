"""Searches by distances that come from elsewhere: a library, a function or a matrix."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from skmini._core.threads import Team
from skmini.neighbors._arrays import offsets_of
from skmini.neighbors._index import Found, ScanIndex, as_dense
from skmini.neighbors._selection import Neighbors, select


class PairwiseIndex(ScanIndex):
    """Asks `pairwise(queries, rows)` for a matrix of distances. NaN counts as infinitely far."""

    def __init__(
        self,
        rows: Any,
        chosen: np.ndarray,
        pairwise: Callable[[Any, Any], np.ndarray],
        team: Team,
        dtype: type = np.float64,
        holds_gil: bool = False,
    ) -> None:
        pair_cost = 5000 if holds_gil else 3 + rows.shape[1]
        super().__init__(rows, chosen, pair_cost, team)
        self._pairwise, self._dtype, self.holds_gil = pairwise, dtype, holds_gil
        self._targets = self._chosen_rows().astype(dtype, copy=False)
        pairwise(self._targets[:1], self._targets[:1])  # bad parameters should fail in fit

    def _distances(self, queries: Any, k: int) -> np.ndarray:
        queries = sparse.csr_array(queries) if sparse.issparse(self._rows) else as_dense(queries)
        distances = self._pairwise(queries.astype(self._dtype), self._targets)
        return np.fmin(distances, np.inf, out=distances)


class MatrixIndex(ScanIndex):
    """Each query is a dense row of its distances to the training rows, or a sparse one.

    A sparse row lists only some of them, so it may yield fewer than k.
    """

    def __init__(self, rows: Any, chosen: np.ndarray, team: Team) -> None:
        super().__init__(
            rows,
            chosen,
            rows.nnz * 20 / rows.shape[0] ** 2 + 1e-3 if sparse.issparse(rows) else 1,
            team,
        )
        self._is_chosen = np.zeros(rows.shape[0], bool)
        self._is_chosen[chosen] = True

    def search(self, queries: Any, k: int) -> Found:
        if not sparse.issparse(queries):
            yield from super().search(queries, k)
            return
        kept = self._is_chosen[queries.indices]
        offsets = offsets_of(kept)[queries.indptr]
        listed = Neighbors(offsets, queries.data[kept], queries.indices[kept])
        yield np.arange(queries.shape[0]), select(listed, k)

    def _distances(self, queries: np.ndarray, k: int) -> np.ndarray:
        return queries if self._is_chosen.all() else queries[:, self._chosen]
