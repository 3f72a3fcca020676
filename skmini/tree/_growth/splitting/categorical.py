"""Splits a column of categories with one branch for each value."""

from typing import NamedTuple

import numpy as np

from skmini._core.jit import inline
from skmini.tree._growth.criterion import Measure, impurity, term
from skmini.tree._growth.records import ITEM_MASK, RANK_SHIFT, STAY, Items, Record, count_value


class Branches(NamedTuple):
    """One thread's scratch arrays for splits with any number of branches."""

    of_rank: np.ndarray  # each value's branch in the split that was searched last
    ranks: np.ndarray  # the values that occur in that node, in order
    cursors: np.ndarray  # a position for each branch


def make_branches(n_ranks: int) -> Branches:
    """Allocate for columns of up to `n_ranks` values."""
    return Branches(*(np.empty(n_ranks + 2, np.int64) for _ in Branches._fields))


@inline
def search_values(
    entries: np.ndarray,
    items: Items,
    tallies: np.ndarray,
    measure: Measure,
    rules: Record,
    split: Record,
    branches: Branches,
) -> int:
    """Score the split by value, fill in `branches`, and return the number of values.

    The rows of a value too rare for a branch stay in the node, and add nothing to the gain.
    """
    for tally in tallies:
        tally["left"] = tally["block"] = 0
    n_values = n_branches = moved_weight = branch_terms = start = 0
    cost = 0.0
    while start < len(entries):
        stop, weight, size = count_value(entries, start, items, tallies)
        has_branch = size >= rules["min_size"] and weight >= rules["min_weight"]
        terms = 0
        for position in range(start, stop):
            tally = tallies[items.labels[entries[position] & ITEM_MASK]]
            terms += term(measure, tally["block"])
            tally["left"] += tally["block"] * has_branch
            tally["block"] = 0
        if has_branch:
            n_branches += 1
            moved_weight += weight
            branch_terms += term(measure, weight)
            cost += impurity(measure, weight, terms)
        rank = entries[start] >> RANK_SHIFT
        branches.of_rank[rank] = n_branches if has_branch else STAY
        branches.ranks[n_values] = rank
        n_values += 1
        start = stop

    moved_terms = total = 0
    for tally in tallies:
        moved_terms += term(measure, tally["left"])
        total += tally["total"]
    split["is_valid"] = n_branches >= 2
    split["gain"] = impurity(measure, moved_weight, moved_terms) - cost
    split["balance"] = impurity(measure, total, branch_terms + term(measure, total - moved_weight))
    return n_values
