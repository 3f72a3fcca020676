"""Finds the best threshold on a column of numbers."""

import numpy as np

from skmini._core.jit import inline, signed
from skmini.tree._growth.criterion import Measure, impurity, term
from skmini.tree._growth.records import (
    ITEM_MASK,
    LEFT,
    RANK_SHIFT,
    RIGHT,
    STAY,
    Items,
    Record,
    size_of,
    weight_of,
)

# A bound costs a few steps for each class, so it pays only for blocks and columns this long.
_ITEMS_PER_CLASS = 3
_MIN_BLOCKS = 2


@inline
def search_thresholds(
    entries: np.ndarray,
    items: Items,
    column: Record,
    tallies: np.ndarray,
    measure: Measure,
    node: Record,
    rules: Record,
    split: Record,
    wanted_gain: float,
    shortcuts: object | None,
) -> None:
    """Write the threshold with the highest gain to `split`; of equal ones, the lowest.

    Items move one by one from the right branch to the left. If some are missing, which puts them
    last, a second sweep moves those first. Gains below `wanted_gain` are ignored. Unless
    `shortcuts` is None, a block of items moves at once if a bound rules out all its thresholds.
    Only its type matters: None leaves that code uncompiled, which shortens a first small fit.
    """
    n_present = len(entries)
    while entries[n_present - 1] >> RANK_SHIFT == column["missing_rank"]:
        n_present -= 1
    n_missing = len(entries) - n_present
    total, tolerance = node["weight"], node["tolerance"]
    cost_to_beat = node["impurity"] - wanted_gain + 2 * tolerance  # a draw must still be found
    best_weight = 0

    for sweep in range(2 if n_missing else 1):
        for label in range(len(tallies)):
            tallies[label]["left"] = 0
        weight = size = 0
        start = -sweep * n_missing  # negative positions count from the end
        end = n_present - 1 if sweep or not n_missing else n_present
        while start < end:
            stop = end
            if shortcuts is not None and end > _MIN_BLOCKS * _ITEMS_PER_CLASS * len(tallies):
                stop = min(end, start + max(_ITEMS_PER_CLASS * len(tallies), int(np.sqrt(end))))
                if start >= 0:
                    block_weight, block_size = _count_block(entries[start:stop], items, tallies)
                    right_weight = total - weight - block_weight
                    if _cost_bound(tallies, weight, right_weight, measure) >= cost_to_beat:
                        for tally in tallies:
                            tally["left"] += tally["block"]
                        weight, size, start = weight + block_weight, size + block_size, stop
                        continue

            left_terms = right_terms = 0
            for label in range(len(tallies)):
                tally = tallies[label]
                tally["left_term"] = term(measure, tally["left"])
                tally["right_term"] = term(measure, tally["total"] - tally["left"])
                left_terms += tally["left_term"]
                right_terms += tally["right_term"]

            for position in range(start, stop):
                entry = entries[position]
                item = entry & ITEM_MASK
                moved = weight_of(items, item)
                weight += moved
                size += size_of(items, item)
                tally = tallies[items.labels[item]]
                left = tally["left"] + moved
                left_term, right_term = term(measure, left), term(measure, tally["total"] - left)
                left_terms += left_term - tally["left_term"]
                right_terms += right_term - tally["right_term"]
                tally["left"], tally["left_term"], tally["right_term"] = left, left_term, right_term

                cost = impurity(measure, weight, left_terms)
                cost += impurity(measure, total - weight, right_terms)
                low, high = entry >> RANK_SHIFT, entries[position + 1] >> RANK_SHIFT
                if (
                    (cost < cost_to_beat) & (low < high)
                    and rules["min_size"] <= size <= node["size"] - rules["min_size"]
                    and rules["min_weight"] <= weight <= total - rules["min_weight"]
                ):
                    cost_to_beat, best_weight = cost - tolerance, weight
                    split["gain"], split["low"], split["high"] = node["impurity"] - cost, low, high
                    split["missing"] = LEFT if sweep else RIGHT if n_missing else STAY
            start = stop

    if best_weight:
        sides = term(measure, best_weight) + term(measure, total - best_weight)
        split["is_valid"], split["balance"] = 1, impurity(measure, total, sides)


@inline
def _count_block(entries: np.ndarray, items: Items, tallies: np.ndarray) -> tuple[int, int]:
    """Set each class's weight in a block, and return the block's weight and size."""
    for tally in tallies:
        tally["block"] = 0
    if len(items.weights):
        weight = size = 0
        for position in range(len(entries)):
            item = entries[position] & ITEM_MASK
            tallies[items.labels[item]]["block"] += items.weights[item]
            weight += items.weights[item]
            size += items.sizes[item]
        return weight, size

    if len(tallies) == 2:
        # A sum in a register, where counters in memory would each wait for the one before.
        ones = 0
        for position in range(len(entries)):
            ones += signed(items.labels[entries[position] & ITEM_MASK])
        tallies[0]["block"], tallies[1]["block"] = len(entries) - ones, ones
    else:
        for position in range(len(entries)):
            tallies[items.labels[entries[position] & ITEM_MASK]]["block"] += 1
    return len(entries), len(entries)


@inline
def _cost_bound(tallies: np.ndarray, left: int, right: int, measure: Measure) -> float:
    """Return a lower bound on the branches' impurity, however a block is divided between them.

    `left` and `right` are the weights before and after the block. More rows never lower a total
    impurity, so those two sets alone give a bound. For entropy it can be raised: rows of one class
    cost least when they all go the same way, and rows of other classes only make them dearer.
    """
    left_terms = right_terms = extra = 0
    left_whole, right_whole = term(measure, left), term(measure, right)
    for tally in tallies:
        before, inside = tally["left"], tally["block"]
        after = tally["total"] - before - inside
        left_term, right_term = term(measure, before), term(measure, after)
        left_terms += left_term
        right_terms += right_term
        if not measure.is_gini:
            to_left = term(measure, left + inside) - term(measure, before + inside)
            to_right = term(measure, right + inside) - term(measure, after + inside)
            extra += min(to_left - left_whole + left_term, to_right - right_whole + right_term)
    return impurity(measure, left, left_terms) + impurity(measure, right, right_terms) + extra


@inline
def count_boundaries(entries: np.ndarray) -> int:
    """Return the number of places where the rank changes."""
    n_boundaries = 0
    for position in range(len(entries) - 1):
        n_boundaries += (entries[position] ^ entries[position + 1]) > ITEM_MASK
    return n_boundaries
