"""Chooses the split of one node."""

import math

import numpy as np

from skmini._core.jit import subroutine
from skmini.tree._categories import Branches, search_values
from skmini.tree._counting import Counter, SparseList, add_zeros, count_column
from skmini.tree._grouping import Groups, search_groups
from skmini.tree._impurity import LARGEST_TERM, TIE_TOLERANCE, Measure, impurity, term
from skmini.tree._records import (
    COUNTED,
    ITEM_MASK,
    NEVER,
    NO_COLUMN,
    RANK_SHIFT,
    SPARSE,
    Data,
    Items,
    Record,
    Workspace,
    size_of,
    weight_of,
)
from skmini.tree._thresholds import count_boundaries, search_thresholds

_LN_2 = math.log(2)


@subroutine
def open_node(data: Data, work: Workspace, node: Record, rules: Record) -> bool:
    """Tally a node's classes, complete its record, and tell whether it may be split."""
    members = data.lists[0, node["start"] : node["stop"]]
    tallies, label_of_class, rows = work.tallies, work.label_of_class, work.rows

    # Labels number only the classes present, so that no later loop runs over the absent ones.
    n_classes = size = 0
    for position in range(len(members)):
        row = members[position] & ITEM_MASK
        label = label_of_class[data.classes[row]]
        if label < 0:
            label = label_of_class[data.classes[row]] = n_classes
            tallies[label]["class_"], tallies[label]["total"] = data.classes[row], 0
            n_classes += 1
        rows.labels[row] = label
        tallies[label]["total"] += weight_of(rows, row)
        size += size_of(rows, row)

    weight = majority = 0
    for label in range(n_classes):
        label_of_class[tallies[label]["class_"]] = -1
        weight += tallies[label]["total"]
        if tallies[label]["total"] > majority:
            majority = tallies[label]["total"]

    table, is_gini, scale = data.measure
    if not len(table):
        scale = LARGEST_TERM / (weight * (float(weight) if is_gini else np.log2(weight + 1)))
    measure = Measure(table, is_gini, scale)
    terms = 0
    for label in range(n_classes):
        terms += term(measure, tallies[label]["total"])

    node["n_classes"], node["size"], node["weight"] = n_classes, size, weight
    node["majority"], node["scale"], node["column"] = majority, scale, NO_COLUMN
    node["impurity"], node["gain"] = impurity(measure, weight, terms), 0.0
    # Each term, of which there are at most two a row, is also cut down to a whole number.
    node["tolerance"] = TIE_TOLERANCE * term(measure, weight) + 4 * len(members)
    node["bit_price"] = scale * rules["weight_unit"]
    if is_gini and n_classes > 1:
        node["tolerance"] /= weight
        # The Gini gain that is as unlikely to arise by chance as a gain of one bit.
        node["bit_price"] = rules["weight_unit"] * node["impurity"] / weight / (n_classes - 1)
        node["bit_price"] *= 2 * _LN_2
    return n_classes > 1 and size >= rules["min_split_size"] and node["depth"] < rules["max_depth"]


@subroutine
def order_columns(work: Workspace, constant_at: np.ndarray, node: Record, rules: Record) -> None:
    """Forget the last node's search, and shuffle the columns if only some are to be tried.

    `constant_at` has the depth at which each column became constant on the way to this node. The
    shuffle depends on the node's seed alone, not on the nodes that the thread split before.
    """
    order, seed = work.order, node["seed"]
    for column in range(len(order)):
        work.splits[column]["is_valid"] = 0
        if constant_at[column] >= node["depth"]:
            constant_at[column] = NEVER
        other = column
        if rules["max_features"] < len(order):
            other = scramble(seed, -1 - column) * (column + 1) >> 32
        order[column] = order[other]
        order[other] = column


@subroutine
def scramble(seed: int, salt: int) -> int:
    """Hash two numbers into one below 2³²."""
    state = seed + salt * 0x61C88647
    for _ in range(3):
        state &= ITEM_MASK
        state = (state ^ state >> 16) * 0x45D9F3B
    return (state ^ state >> 27) & ITEM_MASK


@subroutine
def search_columns(
    data: Data,
    work: Workspace,
    counter: Counter | None,
    sparse: SparseList | None,
    branches: Branches | None,
    groups: Groups | None,
    constant_at: np.ndarray,
    node: Record,
    rules: Record,
    columns: np.ndarray,
) -> int:
    """Write the best split of each of `columns` to `work.splits`; return how many vary.

    A column that cannot win may be left without a split. The search ends early once it has a split
    and has tried `max_features` columns that vary.
    """
    members = data.lists[0, node["start"] : node["stop"]]
    tallies = work.tallies[: node["n_classes"]]
    measure = Measure(data.measure.table, data.measure.is_gini, node["scale"])

    n_varying, best_gain, is_found = 0, 0.0, False
    for at in range(len(columns)):
        index = columns[at]
        if constant_at[index] != NEVER:
            continue
        column, split = data.columns[index], work.splits[index]
        entries, items = members, work.rows
        if counter is not None and column["storage"] == COUNTED:
            n_items = count_column(counter, column, members, work.rows, len(tallies))
            entries, items = counter.entries[:n_items], counter.items
        elif sparse is not None and column["storage"] == SPARSE:
            n_items = add_zeros(sparse, column, work.rows, tallies, node)
            entries, items = sparse.entries[:n_items], sparse.items
        else:
            entries = data.lists[column["slot"], node["start"] : node["stop"]]
        if entries[0] >> RANK_SHIFT == entries[-1] >> RANK_SHIFT:
            constant_at[index] = node["depth"]
            continue

        split["charge"] = 0.0
        if branches is not None and column["is_category"]:
            search_categories(
                entries, items, tallies, measure, node, rules, split, branches, groups
            )
        else:
            if counter is not None and rules["charge_bits"]:
                split["charge"] = node["bit_price"] * np.log2(count_boundaries(entries))
            wanted_gain = best_gain + split["charge"]
            search_thresholds(
                entries, items, column, tallies, measure, node, rules, split, wanted_gain, counter
            )
        if counter is not None and rules["charge_bits"]:
            split["gain"] -= split["charge"]
            split["is_valid"] &= split["gain"] > node["tolerance"]

        n_varying += 1
        if split["is_valid"]:
            is_found = True
            if not rules["use_ratio"] and split["gain"] > best_gain:
                best_gain = split["gain"]
        if rules["max_features"] < len(constant_at):
            if is_found and n_varying >= rules["max_features"]:
                break
        elif is_found and best_gain >= node["impurity"]:
            break  # later columns could only draw

    return n_varying


@subroutine
def search_categories(
    entries: np.ndarray,
    items: Items,
    tallies: np.ndarray,
    measure: Measure,
    node: Record,
    rules: Record,
    split: Record,
    branches: Branches,
    groups: Groups | None,
) -> int:
    """Search a column of categories, fill in `branches`, and return the number of values."""
    if groups is not None:
        n_values = count_boundaries(entries) + 1
        if n_values > 2:
            search_groups(
                entries, items, tallies, measure, node, rules, split, branches, groups, n_values
            )
            return n_values
    return search_values(entries, items, tallies, measure, rules, split, branches)


@subroutine
def choose_split(splits: np.ndarray, node: Record, rules: Record) -> bool:
    """Note the winning column and its gain in the node, and tell whether there is one.

    The winner is the leftmost column whose score is the highest, give or take rounding. The gain
    ratio favours lopsided splits, so it is open only to columns of at least average gain.
    """
    tolerance, floor = node["tolerance"], -np.inf
    if rules["use_ratio"]:
        total, n_valid = 0.0, 0
        for column in range(len(splits)):
            if splits[column]["is_valid"]:
                total += splits[column]["gain"]
                n_valid += 1
        floor = total / (n_valid + (n_valid == 0)) - tolerance

    # From right to left, so that a column takes over from one that it only equals.
    best_score = -np.inf
    for column in range(len(splits) - 1, -1, -1):
        split = splits[column]
        if split["is_valid"] and split["gain"] >= floor:
            divisor = split["balance"] + tolerance if rules["use_ratio"] else 1.0
            if (split["gain"] + tolerance) / divisor >= best_score:
                node["column"] = column
            if split["gain"] / divisor > best_score:
                best_score = split["gain"] / divisor

    if node["column"] != NO_COLUMN:
        gain = splits[node["column"]]["gain"] + splits[node["column"]]["charge"]
        if gain + tolerance >= rules["min_gain"] * node["scale"]:
            node["gain"] = gain
            return True
    node["column"] = NO_COLUMN
    return False
