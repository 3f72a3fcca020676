"""Counts the votes of the nearest rows, sharing them fairly among rows that tie."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skmini._core.csr import counts_to_indptr, interleave, ranges, row_indices
from skmini._core.jit import kernel, unsigned
from skmini.neighbors._primitives.top_k import Neighbors, select

# Fractional weights that add up to k but for rounding have reached it.
NEARLY = 1 - 1e-9


class Voters(NamedTuple):
    """Each query's nearest rows, nearest first: query i has entries offsets[i]:offsets[i + 1].

    An entry stands for one or more rows with the same distance and labels. No tie is cut short,
    and a vote ignores the entries that it does not need.
    """

    offsets: np.ndarray
    distances: np.ndarray
    labels: np.ndarray  # entries x outputs, int32 class codes
    weights: np.ndarray  # positive

    def of(self, queries: np.ndarray) -> "Voters":
        """Return the voters of some of the queries."""
        counts = np.diff(self.offsets)[queries]
        entries = ranges(self.offsets[queries], counts)
        return Voters(counts_to_indptr(counts), *(part[entries] for part in self[1:]))


def merge_voters(parts: Sequence[Voters]) -> Voters:
    """ScratchPool the voters that the same queries have in separate sets of rows.

    The result has one entry for each distance and labels, so merging one part compacts it.
    """
    all_offsets, *columns = zip(*parts, strict=True)
    distances, labels, weights = map(np.concatenate, columns)
    offsets, order = interleave(all_offsets)
    entries = Neighbors(offsets, distances.take(order), order.astype(np.int32))
    _, distances, order = select(entries, len(order))
    owners = row_indices(offsets)
    is_first = starts_tie(owners, distances)
    if not is_first.all():
        order = order[np.lexsort((*labels[order].T, is_first.cumsum()))]
    labels = labels[order]
    is_first[1:] |= (labels[1:] != labels[:-1]).any(axis=1)
    offsets = counts_to_indptr(is_first)[offsets]
    totals = np.add.reduceat(weights[order], np.flatnonzero(is_first))
    return Voters(offsets, distances[is_first], labels[is_first], totals)


def starts_tie(owners: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Return a mask of the entries that are their query's first at their distance."""
    is_first = np.ones(len(owners), bool)
    is_first[1:] = (owners[1:] != owners[:-1]) | (distances[1:] != distances[:-1])
    return is_first


def reach(
    offsets: np.ndarray, distances: np.ndarray, weights: np.ndarray, n_votes: int
) -> np.ndarray:
    """Return the distance at which each query's weights add up to `n_votes`; NaN if they don't."""
    reaches = np.full(len(offsets) - 1, np.nan)
    _write_reaches(offsets, distances, weights, n_votes * NEARLY, reaches)
    return reaches


def count_votes(
    voters: Voters, closeness: np.ndarray, k: int, class_weights: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """Return each output's queries x classes probabilities.

    `closeness` weighs each entry's vote, and `class_weights` each output's classes.
    """
    results = []
    for output, multipliers in enumerate(class_weights):
        labels = np.ascontiguousarray(voters.labels[:, output])
        votes = np.zeros((len(voters.offsets) - 1, len(multipliers)))
        entries = voters.offsets, voters.distances, labels, voters.weights, closeness
        if not _count(*entries, float(k), multipliers, np.zeros(len(multipliers)), votes):
            raise too_few_listed(k)
        results.append(votes)
    return results


def whole_votes(weight: float) -> int:
    """Return the largest k that rows of this total weight can supply."""
    return int(weight / NEARLY**0.5)


def check_enough(k: int, available: int, leave_one_out: bool = False) -> None:
    """Refuse a k above what the training rows can supply."""
    if k > available:
        rows = "other training rows" if leave_one_out else "training rows"
        raise ValueError(
            f"Expected n_neighbors <= n_samples_fit, but n_neighbors = {k} and the {rows} count "
            f"as {available} sample(s). Lower n_neighbors, or fit on more rows."
        )


def too_few_listed(k: int) -> ValueError:
    """Return the error for a query with too few neighbours, which only a sparse graph can give."""
    return ValueError(
        f"{k} neighbors per sample are required, but some rows of the sparse distance matrix list "
        "fewer. Lower n_neighbors, or recompute the graph with more neighbors."
    )


@kernel
def _write_reaches(
    offsets: np.ndarray,
    distances: np.ndarray,
    weights: np.ndarray,
    needed: float,
    reaches: np.ndarray,
) -> None:
    for query in range(len(reaches)):
        total = 0.0
        for entry in range(offsets[query], offsets[query + 1]):
            total += weights[entry]
            if total >= needed:
                reaches[query] = distances[entry]
                break


@kernel
def _count(
    offsets: np.ndarray,
    distances: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    closeness: np.ndarray,
    k: float,
    multipliers: np.ndarray,
    tied: np.ndarray,
    votes: np.ndarray,
) -> bool:
    """Turn zeroed `votes` into probabilities; return False if some query has fewer than k votes.

    Entries at one distance are first totalled by class in `tied`, so their order cannot matter.
    If the last such tie holds more weight than there are votes left, its share is left / weight.
    Everything is multiplied through by that weight, so that whole numbers stay whole and a drawn
    vote stays drawn.
    """
    for query in range(len(votes)):
        start, end, taken = offsets[query], offsets[query + 1], 0.0
        while taken < k * NEARLY:
            if start == end:
                return False
            stop, weight, distance = start, 0.0, distances[unsigned(start)]
            while stop < end and distances[unsigned(stop)] == distance:
                tied[np.uint32(labels[unsigned(stop)])] += weights[unsigned(stop)]
                weight += weights[unsigned(stop)]
                stop += 1
            left = 1.0
            if taken + weight > k:
                left = k - taken
                for label in range(len(tied)):
                    votes[query, label] *= weight
            is_long = stop - start > len(tied)  # then visiting every class is quicker
            for at in range(len(tied) if is_long else stop - start):
                code = unsigned(at if is_long else labels[unsigned(start + at)])
                votes[query, code] += tied[code] * left * closeness[unsigned(start)]
                tied[code] = 0.0
            start, taken = stop, taken + weight

        total = 0.0
        for label in range(len(tied)):
            votes[query, label] *= multipliers[label]
            total += votes[query, label]
        if total == 0:  # every voter's class has a weight of 0
            for label in range(len(tied)):
                votes[query, label] = multipliers[label]
                total += multipliers[label]
        for label in range(len(tied)):
            votes[query, label] /= total
    return True
