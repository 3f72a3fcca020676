"""Chooses the split of one node."""

import math

import numpy as np

from skmini._core.jit import inline, signed, unsigned
from skmini.tree._growth.columns.histogram import Counter, count_column
from skmini.tree._growth.columns.sparse import SparseReader, list_stored_columns, read_with_zeros
from skmini.tree._growth.criterion import LARGEST_TERM, TIE_TOLERANCE, Measure, impurity, term
from skmini.tree._growth.records import (
    COUNTED,
    ITEM_MASK,
    NEVER,
    NO_COLUMN,
    RANK_SHIFT,
    SPARSE,
    UNSORTED,
    Data,
    Items,
    Record,
    Workspace,
    size_of,
    weight_of,
)
from skmini.tree._growth.splitting.categorical import Branches, search_values
from skmini.tree._growth.splitting.grouping import Groups, search_groups
from skmini.tree._growth.splitting.numeric import count_boundaries, search_thresholds
from skmini.tree._growth.splitting.sampling import Sampler, draw_more, sort_column

_LN_2 = math.log(2)


@inline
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
        tallies[unsigned(label)]["total"] += weight_of(rows, row)
        size += size_of(rows, row)

    weight = majority = 0
    for label in range(n_classes):
        label_of_class[tallies[label]["class_"]] = -1
        weight += tallies[label]["total"]
        if tallies[label]["total"] > majority:
            majority = tallies[label]["total"]

    table, is_gini, scale = data.measure
    if table is None:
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


@inline
def list_candidates(
    work: Workspace, sparse: SparseReader | None, constant_at: np.ndarray, node: Record
) -> int:
    """Write the columns that may vary in a node to `work.candidates`, and return how many.

    `constant_at` has the depth at which each dense column became constant on the way here. What it
    says of this depth or below is about another branch, and is forgotten.
    """
    n_candidates = 0
    for column in range(len(constant_at)):
        may_vary = constant_at[column] >= node["depth"]
        constant_at[column] = NEVER if may_vary else constant_at[column]
        work.candidates[unsigned(n_candidates)] = column
        n_candidates += signed(may_vary)
    if sparse is not None:
        rest = work.candidates[n_candidates:]
        n_candidates += list_stored_columns(sparse.stored, node, rest, work.splits)
    return n_candidates


@inline
def search_columns(
    data: Data,
    work: Workspace,
    counter: Counter | None,
    sparse: SparseReader | None,
    sampler: Sampler | None,
    branches: Branches | None,
    groups: Groups | None,
    constant_at: np.ndarray,
    node: Record,
    rules: Record,
    candidates: np.ndarray,
) -> tuple[int, int]:
    """Write each candidate's best split to `work.splits`; return how many were tried, and vary.

    A column that cannot win may be left without a split. With a `sampler`, the candidates are put
    in the order of the draw, which ends once there is a split and `max_features` of them vary.
    """
    tallies = work.tallies[: node["n_classes"]]
    measure = Measure(data.measure.table, data.measure.is_gini, node["scale"])

    n_drawn = n_varying = 0
    best_gain, is_found, last_useful = 0.0, False, NEVER
    for at in range(len(candidates)):
        if sampler is not None:
            if is_found and n_varying >= rules["max_features"]:
                return at, n_varying
            if at == n_drawn:
                n_drawn = draw_more(sampler, candidates, node, at, rules["max_features"])
        index = candidates[at]
        column, split = data.columns[index], work.splits[index]
        split["is_valid"], split["charge"] = 0, 0.0
        if column["position"] > last_useful:
            continue
        entries, items = read_column(data, work, counter, sparse, sampler, index, node)
        if entries[0] >> RANK_SHIFT == entries[-1] >> RANK_SHIFT:
            if index < len(constant_at):
                constant_at[index] = node["depth"]
            continue

        if branches is not None and column["is_category"]:
            search_categories(
                entries, items, tallies, measure, node, rules, split, branches, groups
            )
        else:
            if rules["charge_bits"]:
                split["charge"] = node["bit_price"] * np.log2(count_boundaries(entries))
            wanted_gain = best_gain + split["charge"]
            search_thresholds(
                entries, items, column, tallies, measure, node, rules, split, wanted_gain, counter
            )
        if rules["charge_bits"]:
            split["gain"] -= split["charge"]
            split["is_valid"] &= split["gain"] > node["tolerance"]

        n_varying += 1
        if split["is_valid"]:
            is_found = True
            if not rules["use_ratio"] and split["gain"] > best_gain:
                best_gain = split["gain"]
                if sampler is None and best_gain >= node["impurity"]:
                    last_useful = column["position"]  # those to its right could only draw
    return len(candidates), n_varying


@inline
def read_column(
    data: Data,
    work: Workspace,
    counter: Counter | None,
    sparse: SparseReader | None,
    sampler: Sampler | None,
    index: int,
    node: Record,
) -> tuple[np.ndarray, Items]:
    """Return a node's entries in one column, in the order of their ranks, and their items."""
    column, members = data.columns[index], data.lists[0, node["start"] : node["stop"]]
    tallies = work.tallies[: node["n_classes"]]
    if counter is not None and column["storage"] == COUNTED:
        n_items = count_column(counter, data, column, work.rows, tallies, node)
        return counter.entries[:n_items], counter.items
    if sparse is not None and column["storage"] == SPARSE:
        n_items = read_with_zeros(sparse, column, work.splits[index], work.rows, tallies, node)
        return sparse.entries[:n_items], sparse.items
    if sampler is not None and column["storage"] == UNSORTED:
        sort_column(sampler, column, members)
        return sampler.entries[: len(members)], work.rows
    return data.lists[column["slot"], node["start"] : node["stop"]], work.rows


@inline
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


@inline
def choose_split(
    columns: np.ndarray, splits: np.ndarray, tried: np.ndarray, node: Record, rules: Record
) -> bool:
    """Note the winner among the columns `tried` in the node, and tell whether there is one.

    The winner is the leftmost column whose score is the highest, give or take rounding. The gain
    ratio favours lopsided splits, so it is open only to columns of at least average gain.
    """
    tolerance, floor = node["tolerance"], -np.inf
    if rules["use_ratio"]:
        total, n_valid = 0.0, 0
        for index in tried:
            if splits[index]["is_valid"]:
                total += splits[index]["gain"]
                n_valid += 1
        floor = total / (n_valid + (n_valid == 0)) - tolerance

    # The first pass finds the highest score, and the second the leftmost column that draws with it.
    best_score, leftmost = -np.inf, NEVER
    for is_second_pass in range(2):
        for index in tried:
            split = splits[index]
            if split["is_valid"] and split["gain"] >= floor:
                divisor = split["balance"] + tolerance if rules["use_ratio"] else 1.0
                if split["gain"] / divisor > best_score:
                    best_score = split["gain"] / divisor
                is_draw = is_second_pass and (split["gain"] + tolerance) / divisor >= best_score
                if is_draw and columns[index]["position"] < leftmost:
                    node["column"], leftmost = index, columns[index]["position"]

    if node["column"] != NO_COLUMN:
        gain = splits[node["column"]]["gain"] + splits[node["column"]]["charge"]
        if gain + tolerance >= rules["min_gain"] * node["scale"]:
            node["gain"] = gain
            return True
    node["column"] = NO_COLUMN
    return False
