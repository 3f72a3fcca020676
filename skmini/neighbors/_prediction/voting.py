"""Turns neighbourhoods into votes or means. Rows that tie at the k-distance share what is left.

An infinitely far row counts only for a query that has no nearer one.
"""

from typing import NamedTuple

import numpy as np

from skmini._core.csr import counts_to_indptr
from skmini._core.jit import kernel, signed, unsigned
from skmini.neighbors._primitives.neighborhoods import NEARLY, Neighborhoods, too_few_listed

_NO_WINNERS, _NO_PROBABILITIES = np.empty(0, np.int32), np.empty((0, 0))


class VotingRule(NamedTuple):
    """How the votes for one output are counted."""

    codes: np.ndarray | None  # each id's position among the classes, if that is not the id itself
    multipliers: np.ndarray  # of each class's votes
    # Sums of fractional weights depend on their order, so then votes that nearly draw, draw.
    has_whole_weights: bool


def new_results(rules: list[VotingRule], n_queries: int, winners_only: bool) -> list[np.ndarray]:
    """Return an empty array for each output, for `count_votes` to fill."""
    if winners_only:
        return [np.empty(n_queries, np.int32) for _ in rules]
    return [np.empty((n_queries, len(rule.multipliers))) for rule in rules]


def count_votes(
    rules: list[VotingRule],
    results: list[np.ndarray],
    near: Neighborhoods,
    factors: np.ndarray,
    k: int,
    positions: np.ndarray,
) -> None:
    """Write each output's `result[positions]`: probabilities, or if it is 1-D the winners' codes.

    `factors` multiplies each entry's vote.
    """
    for output, (rule, result) in enumerate(zip(rules, results, strict=True)):
        ids, n_classes = near.values[:, output], len(rule.multipliers)
        labels = np.ascontiguousarray(ids) if rule.codes is None else rule.codes.take(ids)
        entries = near.indptr, near.distances, labels, near.weights, factors
        scratch = np.zeros(n_classes), np.full(n_classes, -1.0), np.empty(n_classes + 1, np.uint32)
        outputs = (result, _NO_PROBABILITIES) if result.ndim == 1 else (_NO_WINNERS, result)
        draw = 1.0 if rule.has_whole_weights else NEARLY
        if not _count(*entries, float(k), rule.multipliers, draw, *scratch, positions, *outputs):
            raise too_few_listed(k)


def average(near: Neighborhoods, factors: np.ndarray, k: int) -> np.ndarray:
    """Return each query's mean of each output. `factors` multiplies each entry's weight."""
    means = np.zeros((len(near.indptr) - 1, near.values.shape[1]))
    if not _average(*near, factors, float(k), means):
        raise too_few_listed(k)
    return means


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
    draw: float,
    tied: np.ndarray,
    votes: np.ndarray,
    voted: np.ndarray,
    positions: np.ndarray,
    winners: np.ndarray,
    probabilities: np.ndarray,
) -> bool:
    """Write the winners or the probabilities; return False if some query has fewer than k votes.

    Entries at one distance are first totalled by class in `tied`, so their order cannot matter.
    If the last such tie holds more weight than there are votes left, its share is left / weight.
    Everything is multiplied through by that weight, so that whole numbers stay whole and a drawn
    vote stays drawn. `voted` lists the classes met so far; the others have -1 in `votes`.
    """
    for query in range(len(positions)):
        start, end, taken, n_voted = indptr[query], indptr[query + 1], 0.0, unsigned(0)
        while taken < k * NEARLY:
            if start == end:
                return False
            stop, weight, distance = start, 0.0, distances[unsigned(start)]
            if distance == np.inf and taken > 0:
                break
            while stop < end and distances[unsigned(stop)] == distance:
                tied[np.uint32(labels[unsigned(stop)])] += weights[unsigned(stop)]
                weight += weights[unsigned(stop)]
                stop += 1
            left = 1.0
            if taken + weight > k:
                left = k - taken
                for at in range(n_voted):
                    votes[voted[at]] *= weight
            is_long = stop - start > len(tied)  # then visiting every class is quicker
            for at in range(len(tied) if is_long else stop - start):
                code = np.uint32(at if is_long else labels[unsigned(start + at)])
                voted[n_voted], vote = code, votes[code]  # kept only if the class is new
                n_voted += unsigned(vote < 0)
                votes[code] = max(vote, 0.0) + tied[code] * left * factors[unsigned(start)]
                tied[code] = 0.0
            start, taken = stop, taken + weight

        most, runner_up, winner = 0.0, 0.0, len(votes)  # the runner-up is the most that is less
        for at in range(n_voted):
            vote = votes[voted[at]] = votes[voted[at]] * multipliers[voted[at]]
            most = vote if vote > most else most
        for at in range(n_voted):
            vote = votes[voted[at]]
            winner = min(winner, signed(voted[at]) if vote == most else len(votes))
            runner_up = max(runner_up, vote if vote < most else 0.0)

        # Only probabilities, and near draws that they may round to draws, visit every class.
        if len(probabilities) or runner_up >= most * NEARLY:
            total, largest = 0.0, -1.0
            for label in range(len(votes)):
                vote = votes[label] if most else multipliers[label]  # else no vote has any weight
                vote = 0.0 if vote < 0 else most if most * draw <= vote < most else vote
                votes[label] = vote
                total += vote
            for label in range(len(votes)):
                share, votes[label] = votes[label] / total, -1.0
                if len(probabilities):
                    probabilities[positions[query], label] = share
                elif share > largest:
                    largest, winner = share, label
        for at in range(n_voted):
            votes[voted[at]] = -1.0
        if len(winners):
            winners[positions[query]] = winner
    return True


@kernel
def _average(
    indptr: np.ndarray,
    distances: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    factors: np.ndarray,
    k: float,
    means: np.ndarray,
) -> bool:
    """Fill zeroed `means`; return False if some query's weights fall short of k."""
    for query in range(len(means)):
        start, end, taken, total = indptr[query], indptr[query + 1], 0.0, 0.0
        while taken < k * NEARLY:
            if start == end:
                return False
            if distances[start] == np.inf and taken > 0:
                break
            stop, weight = start, 0.0
            while stop < end and distances[stop] == distances[start]:
                weight += weights[stop]
                stop += 1
            factor = factors[start] * ((k - taken) / weight if taken + weight > k else 1.0)
            for output in range(means.shape[1]):
                tie_sum = 0.0
                for entry in range(unsigned(start), unsigned(stop)):
                    tie_sum += weights[entry] * targets[entry, output]
                means[query, output] += tie_sum * factor
            start, taken, total = stop, taken + weight, total + weight * factor
        for output in range(means.shape[1]):
            means[query, output] /= total
    return True
