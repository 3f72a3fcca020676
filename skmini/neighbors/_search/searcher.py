"""Finds the nearest of some weighted rows. It knows nothing of their targets."""

import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from skmini._core.csr import row_indices
from skmini._core.locks import lazy_property
from skmini._core.parallel import Executor
from skmini.neighbors._distances.metrics import DistanceMetric, Gower, GowerColumns, Ratio
from skmini.neighbors._distances.registry import Metric
from skmini.neighbors._primitives.neighborhoods import Neighborhoods
from skmini.neighbors._primitives.top_k import Neighbors
from skmini.neighbors._search.base import Index
from skmini.neighbors._search.dense.index import DenseIndex
from skmini.neighbors._search.duplicates import find_duplicates
from skmini.neighbors._search.inverted import SPARSE_METRICS, SparseIndex
from skmini.neighbors._search.pairwise import MatrixIndex, PairwiseIndex, RatioIndex, call_on_pairs

#: Positions among some queries, each once, with their neighbourhoods.
Pieces = Iterator[tuple[np.ndarray, Neighborhoods]]
#: Turns what an index found, and each query's own row if it has one, into neighbourhoods.
LookUp = Callable[[Neighbors, np.ndarray | None], Neighborhoods]


class SearchSettings(NamedTuple):
    """What an index needs besides its rows."""

    metric: Metric
    algorithm: str = "auto"
    gower: GowerColumns | None = None


class Searcher:
    """An index of the *active* rows: those with positive weight that were not forgotten.

    Where they have many duplicates, the index holds one representative of each group. A method's
    `self_rows` gives each query's own row, which is left out of its neighbourhood.
    """

    forgotten = np.empty(0, np.int32)  # sorted; the index still holds them

    def __init__(
        self, rows: Any, weights: np.ndarray | None, settings: SearchSettings, executor: Executor
    ) -> None:
        self.n_rows, self.weights = rows.shape[0], weights
        active = np.arange(self.n_rows, dtype=np.int32)
        self.least_weight, self.has_whole_weights = 1.0, True
        if weights is not None:
            active = active[weights > 0]
            self.least_weight = float(weights[active].min(initial=1))
            self.has_whole_weights = bool((weights == np.rint(weights)).all())
        self.n_active = len(active)
        is_table = settings.metric.name != "precomputed"
        self.duplicates = find_duplicates(rows, active, executor) if is_table else None
        if self.duplicates is not None:
            active = np.sort(self.duplicates.representatives())
        elif not self.n_active:  # never searched, but an index must have a row
            active = np.zeros(1, np.int32)
        self._n_indexed = len(active)
        self.index = build_index(rows, active, *settings, executor)

    def replace(self, **attributes: Any) -> "Searcher":
        """Return a shallow copy with some other attributes."""
        other = object.__new__(Searcher)
        other.__dict__ = vars(self) | attributes
        return other

    def forget(self, rows: np.ndarray) -> "Searcher":
        """Return a searcher that shares this one's index, and never finds some more of its rows."""
        forgotten = np.concatenate([self.forgotten, rows], dtype=np.int32)
        forgotten.sort()
        n_lost = len(rows) if self.weights is None else np.count_nonzero(self.weights[rows])
        return self.replace(forgotten=forgotten, n_active=self.n_active - n_lost)

    def n_forgotten(self, groups: np.ndarray) -> Any:
        """Return how many members each of some groups of duplicates has lost."""
        if self.duplicates is None or not len(self.forgotten):
            return 0
        losers = np.sort(self.duplicates.of_row.take(self.forgotten))
        return losers.searchsorted(groups, "right") - losers.searchsorted(groups)

    def total_weight(self) -> Fraction:
        """Return the active rows' weight, exactly, so that their order and history are lost."""
        if self.weights is None:
            return Fraction(self.n_active)
        return self._first_weight - _exact_sum(self.weights[self.forgotten])

    @lazy_property
    def _first_weight(self) -> Fraction:
        return _exact_sum(self.weights)

    def nearest(self, queries: Any, k: int, self_rows: np.ndarray | None) -> Pieces:
        """Yield neighbourhoods with each query's first k rows. Their values are row numbers."""

        def look_up(found: Neighbors, self_rows: np.ndarray | None) -> Neighborhoods:
            if (groups := self.duplicates) is not None:
                # The first k of a group are among its first k, its own row and its forgotten ones.
                found_groups = groups.of_row.take(found.indices)
                most = k + 1 + self.n_forgotten(found_groups)
                found = groups.expand(found, np.minimum(groups.sizes(found_groups), most))
            return self.active_rows(found, self_rows)

        return self._search(queries, k, k, look_up, self_rows, False)

    def weighted(
        self, queries: Any, k: int, unit: float, look_up: LookUp, self_rows: np.ndarray | None
    ) -> Pieces:
        """Yield neighbourhoods whose weights add up to k units, unless the rows run out."""
        is_light = self.least_weight < unit
        return self._search(queries, k << is_light, k * unit, look_up, self_rows, is_light)

    def within(self, queries: Any, radius: float, self_rows: np.ndarray | None) -> Pieces:
        """Yield the numbers of all the rows within a radius of each query, in no order."""
        for which, found in self.index.search_radius(queries, radius):
            if self.duplicates is not None:
                found = self.duplicates.expand(found)
            yield which, self.active_rows(found, _part(self_rows, which))

    def active_rows(self, found: Neighbors, self_rows: np.ndarray | None) -> Neighborhoods:
        """Return single rows, but for forgotten and own ones, each with a weight of 1."""
        near, rows = Neighborhoods(*found, np.ones(len(found.indices))), found.indices
        kept = None if self_rows is None else rows != self_rows[row_indices(found.indptr)]
        if len(self.forgotten):
            is_active = self.forgotten.take(self.forgotten.searchsorted(rows), mode="clip") != rows
            kept = is_active if kept is None else kept & is_active
        return near if kept is None or np.count_nonzero(kept) == len(kept) else near.keep(kept)

    def _search(
        self,
        queries: Any,
        n_rows: int,
        weight: float,
        look_up: LookUp,
        self_rows: np.ndarray | None,
        is_light: bool,
    ) -> Pieces:
        """Look up each query's `n_rows` nearest, then more for those still short of `weight`."""
        n_wanted = n_rows + (self_rows is not None)
        n_asked = n_wanted + min(len(self.forgotten), 2 + n_rows // 8)
        may_fall_short = (is_light or len(self.forgotten)) and n_rows < self.n_rows
        for which, found in self.index.search(queries, min(n_asked, self._n_indexed)):
            if self.duplicates is not None:
                found = self._nearest_groups(found, n_wanted)
            near = look_up(found, _part(self_rows, which))
            is_short = np.isnan(near.k_distances(weight)) if may_fall_short else None
            if is_short is None or not np.count_nonzero(is_short):
                yield which, near
                continue
            if not is_short.all():
                yield which[~is_short], near.take(np.flatnonzero(~is_short))
            rest, step = which[is_short], self.index.chunk_size(4 * n_rows, len(which), Executor(1))
            for part in (rest[at : at + step] for at in range(0, len(rest), step)):
                own = _part(self_rows, part)
                again = self._search(queries[part], 4 * n_rows, weight, look_up, own, is_light)
                yield from ((part[positions], more) for positions, more in again)

    def _nearest_groups(self, found: Neighbors, n_rows: int) -> Neighbors:
        """Return the representatives of the groups that hold each query's `n_rows` nearest."""
        assert self.duplicates is not None
        groups = self.duplicates.of_row.take(found.indices)
        sizes = self.duplicates.sizes(groups) - self.n_forgotten(groups)
        return Neighbors(*Neighborhoods(*found, sizes.astype(np.float64)).trim(n_rows)[:3])


def build_index(
    rows: Any,
    active: np.ndarray,
    metric: Metric,
    algorithm: str,
    gower: GowerColumns | None,
    executor: Executor,
) -> Index:
    """Return an index of `rows[active]`. `gower` is needed for Gower's metric alone."""
    spec, params = metric.spec, dict(metric.params)
    if spec is None:
        function: Any = params.pop("func") if metric.name == "pyfunc" else metric.name
        matrix = partial(call_on_pairs, partial(function, **params) if params else function)
        return PairwiseIndex(rows, active, matrix, executor, holds_gil=True)
    if spec.name == "precomputed":
        return MatrixIndex(rows, active, executor)
    if not isinstance(rows, np.ndarray):
        if not metric.takes_sparse:
            raise ValueError(
                f"metric={metric.name!r} with metric_params={metric.params} cannot search sparse "
                f"X. Use one of {list(SPARSE_METRICS)} without metric_params, or pass X.toarray()."
            )
        return SparseIndex(rows, active, spec.name)

    params, compiled = spec.read_params(metric, rows.shape[1]), None
    if gower is not None:
        return RatioIndex(rows, active, Gower(gower, params.get("w")), executor)
    if params and spec.with_params:
        compiled = spec.with_params(rows, **params)
    elif not params and spec.plain:
        compiled = spec.plain(rows.shape[1])
    if isinstance(compiled, DistanceMetric):
        return DenseIndex(rows, active, compiled, algorithm, executor)
    if isinstance(compiled, Ratio):
        return RatioIndex(rows, active, compiled, executor)
    from scipy.spatial.distance import cdist

    matrix = partial(spec.matrix or partial(cdist, metric=spec.name), **params)
    return PairwiseIndex(rows, active, matrix, executor, spec.dtype)


def _part(self_rows: np.ndarray | None, which: np.ndarray) -> np.ndarray | None:
    return None if self_rows is None else self_rows[which]


def _exact_sum(values: Any) -> Fraction:
    """Return the sum of a float64 array without rounding: each `fsum` gives 53 more bits."""
    taken: list[float] = []
    while rest := math.fsum(chain(values.data, taken)):
        taken.append(-rest)
    return -sum(map(Fraction, taken), Fraction())
