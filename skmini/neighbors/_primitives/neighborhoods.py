"""The result of a search: each query's nearest rows, with their weights."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skmini._core.csr import counts_to_indptr, ranges
from skmini._core.jit import kernel

# Fractional weights that add up to k but for rounding have reached it.
NEARLY = 1 - 1e-9


class Neighborhoods(NamedTuple):
    """Query i has the entries `indptr[i]:indptr[i + 1]`, nearest first.

    An entry stands for one or more training rows at one distance. No tie is cut short, and there
    may be more entries than were asked for.
    """

    indptr: np.ndarray
    distances: np.ndarray
    values: np.ndarray  # what the caller looked up for each entry: a row's number, or its targets
    weights: np.ndarray  # positive

    def take(self, queries: np.ndarray) -> "Neighborhoods":
        """Return the neighbourhoods of some of the queries."""
        counts = np.diff(self.indptr)[queries]
        entries = ranges(self.indptr[queries], counts)
        return Neighborhoods(counts_to_indptr(counts), *(field[entries] for field in self[1:]))

    def split(self, size: int) -> list["Neighborhoods"]:
        """Return views of `size` queries each."""
        cuts = (self.indptr[at : at + size + 1] for at in range(0, len(self.indptr) - 1, size))
        return [Neighborhoods(c - c[0], *(field[c[0] : c[-1]] for field in self[1:])) for c in cuts]

    def keep(self, mask: np.ndarray) -> "Neighborhoods":
        """Return the entries that a mask marks."""
        indptr = counts_to_indptr(mask)[self.indptr]
        return Neighborhoods(indptr, *(field[mask] for field in self[1:]))

    def tie_starts(self) -> np.ndarray:
        """Return a mask of the entries that are their query's first at their distance."""
        is_first = np.ones(len(self.distances) + 1, bool)
        is_first[1:-1] = self.distances[1:] != self.distances[:-1]
        is_first[self.indptr] = True
        return is_first[:-1]

    def k_distances(self, k: float) -> np.ndarray:
        """Return the distance at which each query's weights add up to k; NaN if they never do."""
        result = np.full(len(self.indptr) - 1, np.nan)
        _write_k_distances(self.indptr, self.distances, self.weights, k * NEARLY, result)
        return result

    def trim(self, k: float) -> "Neighborhoods":
        """Return the entries that are no further than their query's k-distance."""
        return self.keep(~(self.distances > self.k_distances(k).repeat(np.diff(self.indptr))))


def concatenate(parts: Sequence[Neighborhoods]) -> Neighborhoods:
    """Return the neighbourhoods of several batches of queries, one after another."""
    indptrs, *fields = zip(*parts, strict=True)
    counts = np.concatenate([np.diff(indptr) for indptr in indptrs])
    return Neighborhoods(counts_to_indptr(counts), *map(np.concatenate, fields))


def merge(left: Neighborhoods, right: Neighborhoods) -> Neighborhoods:
    """Return the neighbourhoods that the same queries have in two sets of rows together."""
    distances = np.concatenate([left.distances, right.distances])
    order = np.empty(len(distances), np.intp)
    _write_merged_order(left.indptr, right.indptr, distances, order)
    values = np.concatenate([left.values, right.values]).take(order, 0)
    weights = np.concatenate([left.weights, right.weights]).take(order)
    return Neighborhoods(left.indptr + right.indptr, distances.take(order), values, weights)


def too_few_listed(k: int) -> ValueError:
    """Return the error for a query with too few neighbours, which only a sparse graph can give."""
    return ValueError(
        f"{k} neighbors per sample are required, but some rows of the sparse distance matrix list "
        "fewer. Lower n_neighbors, or recompute the graph with more neighbors."
    )


@kernel
def _write_k_distances(
    indptr: np.ndarray, distances: np.ndarray, weights: np.ndarray, k: float, result: np.ndarray
) -> None:
    for query in range(len(result)):
        total = 0.0
        for entry in range(indptr[query], indptr[query + 1]):
            total += weights[entry]
            if total >= k:
                result[query] = distances[entry]
                break


@kernel
def _write_merged_order(
    left_indptr: np.ndarray, right_indptr: np.ndarray, distances: np.ndarray, order: np.ndarray
) -> None:
    """List each query's entries of both sides by distance. The right side's follow the left's."""
    left, right, n_left = 0, left_indptr[-1], left_indptr[-1]
    for query in range(len(left_indptr) - 1):
        left_end, right_end = left_indptr[query + 1], n_left + right_indptr[query + 1]
        while left < left_end or right < right_end:
            is_left = right == right_end or (
                left < left_end and distances[left] <= distances[right]
            )
            order[left + right - n_left] = left if is_left else right
            left, right = left + is_left, right + (not is_left)
