"""Counts the votes of the nearest rows, sharing them fairly among rows that tie."""

from collections.abc import Sequence

import numpy as np

from skmini._core.csr import counts_to_indptr
from skmini._core.jit import kernel, unsigned
from skmini.neighbors._search.neighborhoods import NEARLY, Neighborhoods, too_few_listed


def count_votes(
    near: Neighborhoods, factors: np.ndarray, k: int, class_weights: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """Return each output's queries x classes probabilities.

    `factors` multiplies each entry's vote, and `class_weights` each output's classes.
    """
    results = []
    for output, multipliers in enumerate(class_weights):
        labels = np.ascontiguousarray(near.values[:, output])
        votes = np.zeros((len(near.indptr) - 1, len(multipliers)))
        entries = near.indptr, near.distances, labels, near.weights, factors
        if not _count(*entries, float(k), multipliers, np.zeros(len(multipliers)), votes):
            raise too_few_listed(k)
        results.append(votes)
    return results


def compact(near: Neighborhoods, k: int) -> Neighborhoods:
    """Return neighbourhoods in which long ties have one entry for each class."""
    if len(near.distances) <= 2 * (k + 8) * (len(near.indptr) - 1):
        return near
    is_first = near.tie_starts()
    order = np.lexsort((*near.values.T, is_first.cumsum()))
    labels = near.values[order]
    is_first[1:] |= (labels[1:] != labels[:-1]).any(axis=1)
    totals = np.add.reduceat(near.weights[order], np.flatnonzero(is_first))
    indptr = counts_to_indptr(is_first)[near.indptr]
    return Neighborhoods(indptr, near.distances[is_first], labels[is_first], totals)


@kernel
def _count(
    indptr: np.ndarray,
    distances: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    factors: np.ndarray,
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
        start, end, taken = indptr[query], indptr[query + 1], 0.0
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
                votes[query, code] += tied[code] * left * factors[unsigned(start)]
                tied[code] = 0.0
            start, taken = stop, taken + weight

        total = 0.0
        for label in range(len(tied)):
            votes[query, label] *= multipliers[label]
            total += votes[query, label]
        if total == 0:  # every neighbour's class has a weight of 0
            for label in range(len(tied)):
                votes[query, label] = multipliers[label]
                total += multipliers[label]
        for label in range(len(tied)):
            votes[query, label] /= total
    return True
