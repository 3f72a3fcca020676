"""Finds the best threshold on a column of numbers."""

import numpy as np

from skmini._core.jit import inline, signed, subroutine
from skmini.tree._growth.criterion import Criterion, impurity, term
from skmini.tree._growth.records import Items, Record, Search, size_of, weight_of
from skmini.tree._model.tree import LEFT, LOW_BITS, LOW_MASK, RIGHT, STAY

# A bound costs a few steps for each class, so it pays only for blocks and columns this long.
_ITEMS_PER_CLASS = 3
_MIN_BLOCKS = 2
_BINS_AT_ONCE = 12


@inline
def search_thresholds(
    search: Search,
    entries: np.ndarray,
    items: Items,
    split: Record,
    missing_rank: int,
    wanted_gain: float,
    shortcuts: object | None,
) -> None:
    """Write the threshold with the highest gain to `split`; of equal ones, the lowest.

    Items move one by one from the right branch to the left. If some are missing, which puts them
    last, a second sweep moves those first. Gains below `wanted_gain` are ignored. Unless
    `shortcuts` is None, a block of items moves at once if a bound rules out all its thresholds.
    Only its type matters: None leaves that code uncompiled, which shortens a first small fit.
    """
    (node, stats, criterion, params), n_present = search, _count_present(entries, missing_rank)
    n_missing = len(entries) - n_present
    total, tolerance = node["weight"], node["tolerance"]
    cost_to_beat = node["impurity"] - wanted_gain + 2 * tolerance  # a draw must still be found
    best_weight = 0
    if cost_to_beat <= 0:  # not even pure branches would gain enough
        return

    for sweep in range(2 if n_missing else 1):
        for label in range(len(stats)):
            stats[label]["left"] = 0
        weight = size = 0
        start = -sweep * n_missing  # negative positions count from the end
        end = n_present - 1 if sweep or not n_missing else n_present
        while start < end:
            stop = end
            if shortcuts is not None and end > _MIN_BLOCKS * _ITEMS_PER_CLASS * len(stats):
                stop = min(end, start + max(_ITEMS_PER_CLASS * len(stats), int(np.sqrt(end))))
                if start >= 0:
                    block_weight, block_size = _count_block(entries[start:stop], items, stats)
                    right_weight = total - weight - block_weight
                    if _cost_bound(stats, weight, right_weight, criterion) >= cost_to_beat:
                        for stat in stats:
                            stat["left"] += stat["block"]
                        weight, size, start = weight + block_weight, size + block_size, stop
                        continue

            left_terms = right_terms = 0
            for label in range(len(stats)):
                stat = stats[label]
                stat["left_term"] = term(criterion, stat["left"])
                stat["right_term"] = term(criterion, stat["total"] - stat["left"])
                left_terms += stat["left_term"]
                right_terms += stat["right_term"]

            for position in range(start, stop):
                entry = entries[position]
                item = entry & LOW_MASK
                moved = weight_of(items, item)
                weight += moved
                size += size_of(items, item)
                stat = stats[items.labels[item]]
                left = stat["left"] + moved
                left_term, right_term = term(criterion, left), term(criterion, stat["total"] - left)
                left_terms += left_term - stat["left_term"]
                right_terms += right_term - stat["right_term"]
                stat["left"], stat["left_term"], stat["right_term"] = left, left_term, right_term

                cost = impurity(criterion, weight, left_terms)
                cost += impurity(criterion, total - weight, right_terms)
                low, high = entry >> LOW_BITS, entries[position + 1] >> LOW_BITS
                if (
                    (cost < cost_to_beat) & (low < high)
                    and params["min_size"] <= size <= node["size"] - params["min_size"]
                    and params["min_weight"] <= weight <= total - params["min_weight"]
                ):
                    cost_to_beat, best_weight = cost - tolerance, weight
                    split["gain"], split["low"], split["high"] = node["impurity"] - cost, low, high
                    split["missing"] = LEFT if sweep else RIGHT if n_missing else STAY
            start = stop

    if best_weight:
        sides = term(criterion, best_weight) + term(criterion, total - best_weight)
        split["is_valid"], split["split_info"] = 1, impurity(criterion, total, sides)


@subroutine
def open_bins(
    search: Search,
    entries: np.ndarray,
    items: Items,
    missing_rank: int,
    wanted_gain: float,
    is_open: np.ndarray,
) -> bool:
    """Mark the coarse bins in or beside which a threshold might gain enough; tell if any are."""
    (node, stats, criterion, _), n_present = search, _count_present(entries, missing_rank)
    cost_to_beat, is_any = node["impurity"] - wanted_gain + 4 * node["tolerance"], False
    is_open[:] = False
    for sweep in range(2 if n_present < len(entries) else 1):
        weight = _count_block(entries[n_present if sweep else len(entries) :], items, stats)[0]
        for stat in stats:
            stat["left"] = stat["block"]
        start = singly_until = 0  # several bins are tried at once, and one by one if that fails
        while start < n_present:
            stop = min(
                start + (1 if start < singly_until else _BINS_AT_ONCE * len(stats)), n_present
            )
            while stop < n_present and entries[stop] >> LOW_BITS == entries[stop - 1] >> LOW_BITS:
                stop += 1
            inside = _count_block(entries[start:stop], items, stats)[0]
            if (
                _cost_bound(stats, weight, node["weight"] - weight - inside, criterion)
                < cost_to_beat
            ):
                if start >= singly_until:
                    singly_until = stop
                    continue
                is_open[entries[start] >> LOW_BITS] = is_any = True
            for stat in stats:
                stat["left"] += stat["block"]
            weight, start = weight + inside, stop
    return is_any


@inline
def _count_present(entries: np.ndarray, missing_rank: int) -> int:
    n_present = len(entries)
    while n_present and entries[n_present - 1] >> LOW_BITS == missing_rank:
        n_present -= 1
    return n_present


@inline
def _count_block(entries: np.ndarray, items: Items, stats: np.ndarray) -> tuple[int, int]:
    """Set each class's weight in a block, and return the block's weight and size."""
    for stat in stats:
        stat["block"] = 0
    if len(items.weights):
        weight = size = 0
        for position in range(len(entries)):
            item = entries[position] & LOW_MASK
            stats[items.labels[item]]["block"] += items.weights[item]
            weight += items.weights[item]
            size += items.sizes[item]
        return weight, size

    if len(stats) == 2:
        # A sum in a register, where counters in memory would each wait for the one before.
        ones = 0
        for position in range(len(entries)):
            ones += signed(items.labels[entries[position] & LOW_MASK])
        stats[0]["block"], stats[1]["block"] = len(entries) - ones, ones
    else:
        for position in range(len(entries)):
            stats[items.labels[entries[position] & LOW_MASK]]["block"] += 1
    return len(entries), len(entries)


@inline
def _cost_bound(stats: np.ndarray, left: int, right: int, criterion: Criterion) -> float:
    """Return a lower bound on the branches' impurity, however a block is divided between them.

    `left` and `right` are the weights before and after the block. More rows never lower a total
    impurity, so those two sets alone give a bound. For entropy it can be raised: rows of one class
    cost least when they all go the same way, and rows of other classes only make them dearer.
    """
    left_terms = right_terms = extra = 0
    left_whole, right_whole = term(criterion, left), term(criterion, right)
    for stat in stats:
        before, inside = stat["left"], stat["block"]
        after = stat["total"] - before - inside
        left_term, right_term = term(criterion, before), term(criterion, after)
        left_terms += left_term
        right_terms += right_term
        if criterion.kind.is_superadditive:
            to_left = term(criterion, left + inside) - term(criterion, before + inside)
            to_right = term(criterion, right + inside) - term(criterion, after + inside)
            extra += min(to_left - left_whole + left_term, to_right - right_whole + right_term)
    return impurity(criterion, left, left_terms) + impurity(criterion, right, right_terms) + extra


@inline
def count_boundaries(entries: np.ndarray) -> int:
    """Return the number of places where the rank changes."""
    n_boundaries = 0
    for position in range(len(entries) - 1):
        n_boundaries += (entries[position] ^ entries[position + 1]) > LOW_MASK
    return n_boundaries
