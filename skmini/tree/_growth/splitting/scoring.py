"""Compares the best splits of a node's columns."""

import numpy as np

from skmini._core.jit import inline
from skmini.tree._growth.records import NEVER, Data, Record
from skmini.tree._model.tree import NO_COLUMN

_ANCESTOR_ROWS = 200  # how many rows the ancestors' gain per row counts as, beside a node's own


@inline
def must_pay(node: Record, params: Record) -> bool:
    """Tell whether a split of this node is valid only if its gain exceeds its penalty."""
    return params["use_penalty"] > params["keep_root"] * (node["depth"] == 0)


@inline
def score_split(gain: float, split_info: float, node: Record, params: Record) -> float:
    """Return a gain as a gain ratio, if the criterion asks for one, but in the units of a gain."""
    if params["is_ratio"] and gain > 0:
        split_info += params["extra_bits"] * node["bit"] + node["tolerance"]
        return gain * node["impurity"] / split_info
    return gain


@inline
def inherit_gain(rates: np.ndarray, split: Record, node: Record, params: Record) -> None:
    """Credit a split with its column's gain in the ancestors, and pass that on to the children.

    In a small node, many columns gain by chance. `rates` has, for each depth, the bits a row that
    the column gained on the way there.
    """
    depth, n_rows = node["depth"], node["weight"] / params["weight_unit"]
    inherited = rates[min(depth, len(rates) - 1)]
    if depth + 1 < len(rates):
        own = max(split["gain"], 0.0) / node["bit"] if split["is_valid"] else 0.0
        others = _ANCESTOR_ROWS * (depth > 0)
        rates[depth + 1] = (own + others * inherited) / (n_rows + others)
    credit = params["inherited_rows"] * inherited * node["bit"]
    split["gain"] += credit
    split["penalty"] -= credit


@inline
def choose_split(data: Data, splits: np.ndarray, tried: np.ndarray, node: Record) -> bool:
    """Note the winner among the columns `tried` in the node, and tell whether there is one.

    The winner is the leftmost column whose score is the highest, give or take rounding. A gain
    ratio favours lopsided splits, so it is open only to columns of at least average gain, and
    at least `least_share` of the highest.
    """
    tolerance, floor, params = node["tolerance"], -np.inf, data.params
    if params["is_ratio"]:
        total, highest, n_valid = 0.0, -np.inf, 0
        for index in tried:
            if splits[index]["is_valid"] > data.columns[index]["is_id"]:
                total += splits[index]["gain"]
                highest, n_valid = max(highest, splits[index]["gain"]), n_valid + 1
        if n_valid:
            floor = max(total / n_valid, min(highest, params["least_share"] * highest)) - tolerance

    # The first pass finds the highest score, and the second the leftmost column that draws with it.
    best_score, leftmost = -np.inf, NEVER
    for is_second_pass in range(2):
        for index in tried:
            split = splits[index]
            if split["is_valid"] and split["gain"] >= floor:
                gain = split["gain"] + is_second_pass * tolerance
                score = score_split(gain, split["split_info"], node, params)
                if not is_second_pass:
                    best_score = max(best_score, score)
                elif score >= best_score and data.columns[index]["position"] < leftmost:
                    node["column"], leftmost = index, data.columns[index]["position"]

    if node["column"] != NO_COLUMN:
        gain = splits[node["column"]]["gain"] + splits[node["column"]]["penalty"]
        if gain + tolerance >= params["min_gain"] * node["scale"]:
            node["gain"] = gain
            return True
    node["column"] = NO_COLUMN
    return False
