"""Splits a column of categories so that values that behave alike share a branch.

Each value starts as a group. The two groups whose merging loses the least gain are merged, again
and again, down to two, and the best grouping on the way is kept. So many could have been chosen
that some gain by luck, so each first pays a penalty: the bits that it takes to describe it.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from skmini._core.jit import inline, subroutine
from skmini.tree._growth.criterion import impurity, term
from skmini.tree._growth.records import Items, Record, Search, count_value, record_type
from skmini.tree._growth.splitting.categorical import Branches
from skmini.tree._growth.splitting.scoring import must_pay, score_split
from skmini.tree._model.tree import LOW_BITS, LOW_MASK

# Merging takes time cubic in the number of groups, so more values than this start out pooled.
MAX_GROUPS = 64

# `home` is the group that this one has been merged into, and `best_home` that in the best grouping.
_GROUP = record_type("weight size home best_home branch", "impurity")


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
    search: Search,
    entries: np.ndarray,
    items: Items,
    split: Record,
    branches: Branches,
    scratch: Groups,
) -> None:
    """Write the best grouping of a column's values to `split` and `branches`."""
    (node, _, criterion, params), n_values = search, split["n_values"]
    n_slots = _start_groups(search, entries, items, branches, scratch, n_values)
    groups = scratch.groups[:n_slots]
    if must_pay(node, params) and _is_hopeless(search, groups, scratch, n_values):
        return
    for second in range(n_slots):
        for first in range(second):
            scratch.losses[second, first] = _merging_loss(search, scratch, first, second)

    best_score = -np.inf
    while True:
        n_groups = n_small = sides = 0
        gain = node["impurity"]
        for group in groups:
            if group["weight"]:
                n_groups += 1
                n_small += _is_small(group, params)
                sides += term(criterion, group["weight"])
                gain -= group["impurity"]
        if 2 <= n_groups <= params["max_groups"] and not n_small:
            penalty = _penalty(search, scratch, n_values, n_groups)
            split_info = impurity(criterion, node["weight"], sides)
            score = score_split(gain - penalty, split_info, node, params)
            if score >= best_score - node["tolerance"]:
                best_score = score
                split["is_valid"], split["gain"], split["split_info"] = 1, gain, split_info
                split["penalty"] = penalty * params["use_penalty"]
                for group in groups:
                    group["best_home"] = group["home"]
        if n_groups <= 2:
            break
        first, second = _cheapest_pair(search, groups, scratch.losses, n_small > 0)
        _merge(search, groups, scratch, first, second)

    if split["is_valid"]:
        _number_branches(groups, branches, n_values)


@inline
def _is_hopeless(search: Search, groups: np.ndarray, scratch: Groups, n_values: int) -> bool:
    """Tell whether no grouping can pay its penalty.

    Merging never adds gain, and the penalty, being concave, is least at the most or fewest groups.
    """
    gain = search.node["impurity"]
    for group in groups:
        gain -= group["impurity"]
    for n_groups in (2, min(len(groups), search.params["max_groups"])):
        if gain > _penalty(search, scratch, n_values, n_groups):
            return False
    return True


@inline
def _penalty(search: Search, scratch: Groups, n_values: int, n_groups: int) -> float:
    """Return the gain that is worth the bits needed to describe a grouping.

    They name it among all with as many groups, where each value past the table may join any. Each
    group after the second also costs ½·log₂(rows) for each of its free class probabilities.
    """
    node, tabulated = search.node, min(n_values, MAX_GROUPS)
    bits = scratch.bits[tabulated, n_groups] + (n_values - tabulated) * math.log2(n_groups)
    if n_groups > 2:
        n_rows = max(node["weight"] / search.params["weight_unit"], 1.0)
        bits += (n_groups - 2) * (node["n_classes"] - 1) * math.log2(n_rows) / 2
    return node["bit"] * bits


@inline
def _is_small(group: Record, params: Record) -> bool:
    return group["size"] < params["min_size"] or group["weight"] < params["min_weight"]


@subroutine
def _start_groups(
    search: Search,
    entries: np.ndarray,
    items: Items,
    branches: Branches,
    scratch: Groups,
    n_values: int,
) -> int:
    """Put each value in a group, noted in `branches.of_rank`; return the number of groups.

    If there are too many values, those with the same majority class and a like share of it are
    pooled, and some groups may be empty.
    """
    _, stats, criterion, _ = search
    n_slots, n_classes = min(n_values, MAX_GROUPS), len(stats)
    for slot in range(n_slots):
        group = scratch.groups[slot]
        group["weight"], group["size"], group["home"] = 0, 0, slot
        for label in range(n_classes):
            scratch.counts[slot, label] = 0
    for stat in stats:
        stat["block"] = 0

    start = 0
    for value in range(n_values):
        stop, weight, size = count_value(entries, start, items, stats)
        slot = value
        if n_values > MAX_GROUPS:
            slot = _pool_of(entries[start:stop], items, stats, weight)
        for position in range(start, stop):
            label = items.labels[entries[position] & LOW_MASK]
            scratch.counts[slot, label] += stats[label]["block"]
            stats[label]["block"] = 0
        scratch.groups[slot]["weight"] += weight
        scratch.groups[slot]["size"] += size
        branches.ranks[value] = entries[start] >> LOW_BITS
        branches.of_rank[branches.ranks[value]] = slot
        start = stop

    for slot in range(n_slots):
        terms = 0
        for label in range(n_classes):
            terms += term(criterion, scratch.counts[slot, label])
        scratch.groups[slot]["impurity"] = impurity(
            criterion, scratch.groups[slot]["weight"], terms
        )
    return n_slots


@inline
def _pool_of(entries: np.ndarray, items: Items, stats: np.ndarray, weight: int) -> int:
    """Return the pool of a value, whose classes' weights are in the classes' `block`."""
    largest = majority = 0
    for entry in entries:
        label = items.labels[entry & LOW_MASK]
        count, class_ = stats[label]["block"], stats[label]["class_"]
        if count > largest or (count == largest and class_ < majority):
            largest, majority = count, class_
    place = 0  # of the majority among the node's classes, whose labels follow the row order
    for stat in stats:
        place += stat["class_"] < majority
    n_grades = max(1, MAX_GROUPS // len(stats))
    lead = (largest / weight * len(stats) - 1) / (len(stats) - 1)  # 0 if even, 1 if pure
    return (place * n_grades + min(int(lead * n_grades), n_grades - 1)) % MAX_GROUPS


@inline
def _merging_loss(search: Search, scratch: Groups, first: int, second: int) -> float:
    """Return the gain lost by merging two groups; infinity if either is gone."""
    one, other, counts = scratch.groups[first], scratch.groups[second], scratch.counts
    if not (one["weight"] and other["weight"]):
        return np.inf
    terms = 0
    for label in range(len(search.stats)):
        terms += term(search.criterion, counts[first, label] + counts[second, label])
    merged = impurity(search.criterion, one["weight"] + other["weight"], terms)
    return merged - one["impurity"] - other["impurity"]


@inline
def _cheapest_pair(
    search: Search, groups: np.ndarray, losses: np.ndarray, small_first: bool
) -> tuple[int, int]:
    """Return the pair that loses least; with `small_first`, one of it is too small for a branch."""
    (node, _, _, params), to_beat, pair = search, np.inf, (0, 0)
    for second in range(len(groups)):
        if groups[second]["weight"]:
            is_free = not small_first or _is_small(groups[second], params)
            for first in range(second):
                loss = losses[second, first]
                if loss < to_beat and (is_free or _is_small(groups[first], params)):
                    to_beat, pair = loss - node["tolerance"], (first, second)
    return pair


@inline
def _merge(search: Search, groups: np.ndarray, scratch: Groups, first: int, second: int) -> None:
    """Move the second group into the first, and bring the losses up to date."""
    kept, gone, counts, losses = groups[first], groups[second], scratch.counts, scratch.losses
    kept["impurity"] += gone["impurity"] + losses[second, first]
    kept["weight"] += gone["weight"]
    kept["size"] += gone["size"]
    gone["weight"] = 0
    for label in range(len(search.stats)):
        counts[first, label] += counts[second, label]
    for other in range(len(groups)):
        if groups[other]["home"] == second:
            groups[other]["home"] = first
        losses[max(other, second), min(other, second)] = np.inf
        if other != first:
            loss = _merging_loss(search, scratch, first, other)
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
