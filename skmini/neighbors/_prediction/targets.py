"""Looks up the targets and weights of the rows that a search finds."""

import numpy as np

from skmini._core.csr import row_indices
from skmini._core.jit import kernel
from skmini._core.locks import lazy_property
from skmini._core.parallel import Executor
from skmini.neighbors._primitives.top_k import Neighbors
from skmini.neighbors._search.duplicates import Groups, repeat_entries
from skmini.neighbors._search.neighborhoods import Neighborhoods
from skmini.neighbors._search.searcher import Searcher


class Targets:
    """The rows x outputs class codes of a searcher's rows."""

    def __init__(self, values: np.ndarray, searcher: Searcher, executor: Executor) -> None:
        self.values, self._summary = values, None
        if searcher.duplicates is not None:
            self._summary = _Summary(values, searcher.weights, searcher.duplicates, executor)

    def look_up(
        self, searcher: Searcher, found: Neighbors, self_rows: np.ndarray | None
    ) -> Neighborhoods:
        """Return neighbourhoods whose values are targets."""
        if self._summary is not None:
            return self._summary.look_up(found, self_rows)
        indptr, distances, rows, ones = searcher.without_self(found, self_rows)
        weights = ones if searcher.weights is None else searcher.weights.take(rows)
        return Neighborhoods(indptr, distances, self.values.take(rows, 0), weights)


class _Summary:
    """A few entries that stand for each group of duplicates: one for each subgroup of a class."""

    def __init__(
        self, targets: np.ndarray, weights: np.ndarray | None, groups: Groups, executor: Executor
    ) -> None:
        self._groups, self._row_weights = groups, weights
        self._subgroups = subgroups = groups.split(targets, executor)
        self._first_entries = subgroups.indptr.searchsorted(groups.indptr)
        self._targets = targets[subgroups.representatives]
        self._weights = np.add.reduceat(self._member_weights(), subgroups.indptr[:-1])

    def look_up(self, found: Neighbors, self_rows: np.ndarray | None) -> Neighborhoods:
        groups = self._groups.of_row.take(found.indices)
        starts, stops = self._first_entries.take(groups), self._first_entries.take(groups + 1)
        indptr, distances, entries = repeat_entries(found, starts, stops - starts)
        targets, weights = self._targets.take(entries, 0), self._weights.take(entries)
        near = Neighborhoods(indptr, distances, targets, weights)
        if self_rows is None:
            return near
        rows = self_rows[row_indices(indptr)]
        is_own = entries == self._subgroups.of_row[rows]
        weights[is_own] = self._weights_of_others[rows[is_own]]
        return near.keep(weights > 0)

    def _member_weights(self) -> np.ndarray:
        members = self._subgroups.members
        return np.ones(len(members)) if self._row_weights is None else self._row_weights[members]

    @lazy_property
    def _weights_of_others(self) -> np.ndarray:
        """For each row, the total weight of the other rows of its subgroup."""
        subgroups, sums = self._subgroups, np.zeros(len(self._subgroups.of_row))
        _add_others(subgroups.indptr, subgroups.members, self._member_weights(), sums)
        return sums


@kernel
def _add_others(
    indptr: np.ndarray, members: np.ndarray, values: np.ndarray, sums: np.ndarray
) -> None:
    """Add to each member's sum the values of the rest of its group.

    Those before and those after are summed apart: a total less one huge value is only rounding.
    """
    for group in range(len(indptr) - 1):
        start, stop, before, after = indptr[group], indptr[group + 1], 0.0, 0.0
        for at in range(start, stop):
            opposite = start + stop - 1 - at
            sums[members[at]] += before
            sums[members[opposite]] += after
            before, after = before + values[at], after + values[opposite]
