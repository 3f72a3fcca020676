"""Splits a column of categories so that values that behave alike share a branch.

Each value starts as a group. The two groups whose merging loses the least gain are merged, again
and again, down to two, and the best grouping on the way is kept. So many could have been chosen
that some gain by luck, so each is first charged the bits that it takes to describe it.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from skmini._core.jit import inline, subroutine
from skmini.tree._growth.criterion import Measure, impurity, term
from skmini.tree._growth.records import ITEM_MASK, RANK_SHIFT, Items, Record, count_value
from skmini.tree._growth.splitting.categorical import Branches

# Merging takes time cubic in the number of groups, so more values than this start out pooled.
MAX_GROUPS = 64

# `home` is the group that this one has been merged into, and `best_home` that in the best grouping.
_GROUP = np.dtype(
    [(name, "i8") for name in ("weight", "size", "home", "best_home", "branch")]
    + [("impurity", "f8")]
)


class Groups(NamedTuple):
    """One thread's scratch arrays for grouping."""

    groups: np.ndarray  # _GROUP
    counts: np.ndarray  # the weight of each class in each group
    losses: np.ndarray  # the gain lost by merging each group with each earlier one
    bits: np.ndarray  # log₂ of the number of ways to put v values in g groups


def make_groups(n_classes: int) -> Groups:
    """Allocate for nodes of up to `n_classes` classes."""
    return Groups(
        np.empty(MAX_GROUPS, _GROUP),
        np.empty((MAX_GROUPS, n_classes), np.int64),
        np.empty((MAX_GROUPS, MAX_GROUPS)),
        _log_stirling_numbers(),
    )


@cache
def _log_stirling_numbers() -> np.ndarray:
    ways = np.zeros((MAX_GROUPS + 1, MAX_GROUPS + 1))
    ways[0, 0] = 1
    for n_values in range(1, MAX_GROUPS + 1):
        fewer = ways[n_values - 1]
        ways[n_values, 1:] = np.arange(1, MAX_GROUPS + 1) * fewer[1:] + fewer[:-1]
    return np.log2(np.maximum(ways, 1))


@subroutine
def search_groups(
    entries: np.ndarray,
    items: Items,
    tallies: np.ndarray,
    measure: Measure,
    node: Record,
    rules: Record,
    split: Record,
    branches: Branches,
    scratch: Groups,
    n_values: int,
) -> None:
    """Write the best grouping of a column's `n_values` values to `split` and `branches`."""
    n_slots = _start_groups(entries, items, tallies, measure, branches, scratch, n_values)
    groups, counts = scratch.groups[:n_slots], scratch.counts[:, : len(tallies)]
    if rules["charge_bits"] and _is_hopeless(groups, scratch, n_values, node, rules):
        return
    for second in range(n_slots):
        for first in range(second):
            scratch.losses[second, first] = _merging_loss(groups, counts, first, second, measure)

    best_score = -np.inf
    while True:
        n_groups = n_small = sides = 0
        gain = node["impurity"]
        for group in groups:
            if group["weight"]:
                n_groups += 1
                n_small += _is_small(group, rules)
                sides += term(measure, group["weight"])
                gain -= group["impurity"]
        if n_groups >= 2 and not n_small:
            charge = node["bit_price"] * _grouping_bits(scratch, n_values, n_groups, node, rules)
            balance = impurity(measure, node["weight"], sides)
            score = gain - charge
            if rules["use_ratio"] and score > 0:
                score *= node["impurity"] / (balance + node["tolerance"])  # in the units of a gain
            if score >= best_score - node["tolerance"]:
                best_score = score
                split["is_valid"], split["gain"], split["balance"] = 1, gain, balance
                split["charge"] = charge * rules["charge_bits"]
                for group in groups:
                    group["best_home"] = group["home"]
        if n_groups <= 2:
            break
        first, second = _cheapest_pair(groups, scratch.losses, n_small > 0, node, rules)
        _merge(groups, counts, scratch.losses, first, second, measure)

    if split["is_valid"]:
        _number_branches(groups, branches, n_values)


@inline
def _is_hopeless(
    groups: np.ndarray, scratch: Groups, n_values: int, node: Record, rules: Record
) -> bool:
    """Tell whether no grouping can pay its charge.

    Merging never adds gain, and the charge, being concave, is least at the most or fewest groups.
    """
    gain = node["impurity"]
    for group in groups:
        gain -= group["impurity"]
    for n_groups in (2, len(groups)):
        if gain > node["bit_price"] * _grouping_bits(scratch, n_values, n_groups, node, rules):
            return False
    return True


@inline
def _grouping_bits(
    scratch: Groups, n_values: int, n_groups: int, node: Record, rules: Record
) -> float:
    """Return the bits needed to describe a grouping.

    They name it among all with as many groups, where each value past the table may join any. Each
    group after the second also costs ½·log₂(rows) for each of its free class probabilities.
    """
    tabulated = min(n_values, MAX_GROUPS)
    choice = scratch.bits[tabulated, n_groups] + (n_values - tabulated) * math.log2(n_groups)
    if n_groups == 2:
        return choice
    n_rows = max(node["weight"] / rules["weight_unit"], 1.0)
    return choice + (n_groups - 2) * (node["n_classes"] - 1) * math.log2(n_rows) / 2


@inline
def _is_small(group: Record, rules: Record) -> bool:
    return group["size"] < rules["min_size"] or group["weight"] < rules["min_weight"]


@subroutine
def _start_groups(
    entries: np.ndarray,
    items: Items,
    tallies: np.ndarray,
    measure: Measure,
    branches: Branches,
    scratch: Groups,
    n_values: int,
) -> int:
    """Put each value in a group, noted in `branches.of_rank`; return the number of groups.

    If there are too many values, those with the same majority class and a like share of it are
    pooled, and some groups may be empty.
    """
    n_slots, n_classes = min(n_values, MAX_GROUPS), len(tallies)
    for slot in range(n_slots):
        group = scratch.groups[slot]
        group["weight"], group["size"], group["home"] = 0, 0, slot
        for label in range(n_classes):
            scratch.counts[slot, label] = 0
    for tally in tallies:
        tally["block"] = 0

    start = 0
    for value in range(n_values):
        stop, weight, size = count_value(entries, start, items, tallies)
        slot = value
        if n_values > MAX_GROUPS:
            slot = _pool_of(entries[start:stop], items, tallies, weight)
        for position in range(start, stop):
            label = items.labels[entries[position] & ITEM_MASK]
            scratch.counts[slot, label] += tallies[label]["block"]
            tallies[label]["block"] = 0
        scratch.groups[slot]["weight"] += weight
        scratch.groups[slot]["size"] += size
        branches.ranks[value] = entries[start] >> RANK_SHIFT
        branches.of_rank[branches.ranks[value]] = slot
        start = stop

    for slot in range(n_slots):
        terms = 0
        for label in range(n_classes):
            terms += term(measure, scratch.counts[slot, label])
        scratch.groups[slot]["impurity"] = impurity(measure, scratch.groups[slot]["weight"], terms)
    return n_slots


@inline
def _pool_of(entries: np.ndarray, items: Items, tallies: np.ndarray, weight: int) -> int:
    """Return the pool of a value, whose classes' weights are in the tallies' `block`."""
    largest = majority = 0
    for entry in entries:
        label = items.labels[entry & ITEM_MASK]
        count, class_ = tallies[label]["block"], tallies[label]["class_"]
        if count > largest or (count == largest and class_ < majority):
            largest, majority = count, class_
    place = 0  # of the majority among the node's classes, whose labels follow the row order
    for tally in tallies:
        place += tally["class_"] < majority
    n_grades = max(1, MAX_GROUPS // len(tallies))
    lead = (largest / weight * len(tallies) - 1) / (len(tallies) - 1)  # 0 if even, 1 if pure
    return (place * n_grades + min(int(lead * n_grades), n_grades - 1)) % MAX_GROUPS


@inline
def _merging_loss(
    groups: np.ndarray, counts: np.ndarray, first: int, second: int, measure: Measure
) -> float:
    """Return the gain lost by merging two groups; infinity if either is gone."""
    one, other = groups[first], groups[second]
    if not (one["weight"] and other["weight"]):
        return np.inf
    terms = 0
    for label in range(counts.shape[1]):
        terms += term(measure, counts[first, label] + counts[second, label])
    merged = impurity(measure, one["weight"] + other["weight"], terms)
    return merged - one["impurity"] - other["impurity"]


@inline
def _cheapest_pair(
    groups: np.ndarray, losses: np.ndarray, small_first: bool, node: Record, rules: Record
) -> tuple[int, int]:
    """Return the pair that loses least; with `small_first`, one of it is too small for a branch."""
    to_beat, pair = np.inf, (0, 0)
    for second in range(len(groups)):
        if groups[second]["weight"]:
            is_free = not small_first or _is_small(groups[second], rules)
            for first in range(second):
                loss = losses[second, first]
                if loss < to_beat and (is_free or _is_small(groups[first], rules)):
                    to_beat, pair = loss - node["tolerance"], (first, second)
    return pair


@inline
def _merge(
    groups: np.ndarray,
    counts: np.ndarray,
    losses: np.ndarray,
    first: int,
    second: int,
    measure: Measure,
) -> None:
    """Move the second group into the first, and bring the losses up to date."""
    kept, gone = groups[first], groups[second]
    kept["impurity"] += gone["impurity"] + losses[second, first]
    kept["weight"] += gone["weight"]
    kept["size"] += gone["size"]
    gone["weight"] = 0
    for label in range(counts.shape[1]):
        counts[first, label] += counts[second, label]
    for other in range(len(groups)):
        if groups[other]["home"] == second:
            groups[other]["home"] = first
        losses[max(other, second), min(other, second)] = np.inf
        if other != first:
            loss = _merging_loss(groups, counts, first, other, measure)
            losses[max(other, first), min(other, first)] = loss


@inline
def _number_branches(groups: np.ndarray, branches: Branches, n_values: int) -> None:
    """Replace each value's starting group by its branch, numbered in the order of the values."""
    for group in groups:
        group["branch"] = 0
    n_branches = 0
    for rank in branches.ranks[:n_values]:
        home = groups[groups[branches.of_rank[rank]]["best_home"]]
        if not home["branch"]:
            n_branches += 1
            home["branch"] = n_branches
        branches.of_rank[rank] = home["branch"]
