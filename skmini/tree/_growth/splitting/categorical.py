"""Splits a column of categories with one branch for each value."""

from typing import NamedTuple

import numpy as np

from skmini._core.jit import inline
from skmini.tree._growth.criterion import impurity, term
from skmini.tree._growth.records import Items, Record, Search, count_value
from skmini.tree._model.tree import LOW_BITS, LOW_MASK, STAY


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
    search: Search, entries: np.ndarray, items: Items, split: Record, branches: Branches
) -> None:
    """Write the split by value to `split` and `branches`.

    The rows of a value too rare for a branch stay in the node, and add nothing to the gain.
    """
    _, stats, criterion, params = search
    for stat in stats:
        stat["left"] = stat["block"] = 0
    n_values = n_branches = moved_weight = branch_terms = start = 0
    cost = 0.0
    while start < len(entries):
        stop, weight, size = count_value(entries, start, items, stats)
        has_branch = size >= params["min_size"] and weight >= params["min_weight"]
        terms = 0
        for position in range(start, stop):
            stat = stats[items.labels[entries[position] & LOW_MASK]]
            terms += term(criterion, stat["block"])
            stat["left"] += stat["block"] * has_branch
            stat["block"] = 0
        if has_branch:
            n_branches += 1
            moved_weight += weight
            branch_terms += term(criterion, weight)
            cost += impurity(criterion, weight, terms)
        rank = entries[start] >> LOW_BITS
        branches.of_rank[rank] = n_branches if has_branch else STAY
        branches.ranks[n_values] = rank
        n_values += 1
        start = stop

    moved_terms = total = 0
    for stat in stats:
        moved_terms += term(criterion, stat["left"])
        total += stat["total"]
    split["is_valid"] = 2 <= n_branches <= params["max_branches"]
    split["gain"] = impurity(criterion, moved_weight, moved_terms) - cost
    split["split_info"] = impurity(
        criterion, total, branch_terms + term(criterion, total - moved_weight)
    )
