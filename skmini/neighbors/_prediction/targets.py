"""Looks up the targets and weights of the rows that a search finds."""

import numpy as np

from skmini._core.csr import row_indices
from skmini._core.jit import kernel
from skmini._core.locks import lazy_property
from skmini._core.parallel import Executor
from skmini.neighbors._primitives.neighborhoods import Neighborhoods, merge
from skmini.neighbors._primitives.top_k import Neighbors, keep_entries
from skmini.neighbors._search.duplicates import Groups, repeat_entries
from skmini.neighbors._search.searcher import Searcher


class Targets:
    """The rows x outputs targets of a searcher's rows: int32 class ids, or float64 numbers."""

    def __init__(self, values: np.ndarray, searcher: Searcher, executor: Executor) -> None:
        self.values, self._summary = values, None
        if searcher.duplicates is not None:
            self._summary = _Summary(values, searcher.weights, searcher.duplicates, executor)

    def look_up(
        self, searcher: Searcher, found: Neighbors, self_rows: np.ndarray | None
    ) -> Neighborhoods:
        """Return neighbourhoods whose values are targets."""
        if self._summary is None or searcher.duplicates is None:
            return self._of_rows(searcher, found, self_rows)
        if len(searcher.forgotten):
            # The summary of a group that has lost members is out of date.
            is_stale = searcher.n_forgotten(searcher.duplicates.of_row.take(found.indices)) > 0
            if is_stale.any():
                members = searcher.duplicates.expand(keep_entries(found, is_stale))
                rest = self._summary.look_up(keep_entries(found, ~is_stale), self_rows)
                return merge(rest, self._of_rows(searcher, members, self_rows))
        return self._summary.look_up(found, self_rows)

    def _of_rows(
        self, searcher: Searcher, found: Neighbors, self_rows: np.ndarray | None
    ) -> Neighborhoods:
        indptr, distances, rows, ones = searcher.active_rows(found, self_rows)
        weights = ones if searcher.weights is None else searcher.weights.take(rows)
        return Neighborhoods(indptr, distances, self.values.take(rows, 0), weights)


class _Summary:
    """The entries that stand for each group of duplicates: one for each class, or one mean."""

    def __init__(
        self, targets: np.ndarray, weights: np.ndarray | None, groups: Groups, executor: Executor
    ) -> None:
        self._groups, self._row_targets, self._row_weights = groups, targets, weights
        self._are_means = targets.dtype.kind == "f"
        self._subgroups = subgroups = groups if self._are_means else groups.split(targets, executor)
        self._first_entries = subgroups.indptr.searchsorted(groups.indptr).astype(np.int32)
        sums = np.add.reduceat(self._terms(), subgroups.indptr[:-1])
        self._weights = np.ascontiguousarray(sums[:, 0])
        if self._are_means:
            self._targets = sums[:, 1:] / sums[:, :1]
        else:
            self._targets = targets.take(subgroups.representatives(), 0)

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
        sums = self._sums_of_others[rows[is_own]]
        weights[is_own] = sums[:, 0]
        if self._are_means:
            targets[is_own] = sums[:, 1:] / np.where(sums[:, :1] > 0, sums[:, :1], 1)
        return near.keep(weights > 0)

    def _terms(self) -> np.ndarray:
        """Return a row for each member: its weight, and for a mean its weighted targets."""
        members, weights = self._subgroups.members, self._row_weights
        column = np.ones((len(members), 1)) if weights is None else weights[members, None]
        if not self._are_means:
            return column
        return np.hstack([column, column * self._row_targets.take(members, 0)])

    @lazy_property
    def _sums_of_others(self) -> np.ndarray:
        """For each row, the sums of the terms of the other rows of its subgroup."""
        subgroups, terms = self._subgroups, self._terms()
        sums = np.zeros((len(subgroups.of_row), terms.shape[1]))
        _add_others(subgroups.indptr, subgroups.members, terms, sums)
        return sums


@kernel
def _add_others(
    indptr: np.ndarray, members: np.ndarray, terms: np.ndarray, sums: np.ndarray
) -> None:
    """Add to each member's sums the terms of the rest of its group.

    Those before and those after are summed apart: a total less one huge term is only rounding.
    """
    for column in range(terms.shape[1]):
        for group in range(len(indptr) - 1):
            start, stop, before, after = indptr[group], indptr[group + 1], 0.0, 0.0
            for at in range(start, stop):
                opposite = start + stop - 1 - at
                sums[members[at], column] += before
                sums[members[opposite], column] += after
                before, after = before + terms[at, column], after + terms[opposite, column]
