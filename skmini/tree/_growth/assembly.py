"""Turns what the grower leaves into a fitted tree."""

import numpy as np

from skmini._core.data.features import TIME_KINDS
from skmini.tree._growth.columns.layout import Features
from skmini.tree._growth.grower import Grown
from skmini.tree._growth.weights import Weights
from skmini.tree._model.tree import LOW_BITS, NO_COLUMN, Tree, merge_counts

_POWERS_OF_TEN = np.array([float(10**power) for power in range(23)])  # those that are exact


def assemble_tree(grown: Grown, features: Features, classes: np.ndarray, weights: Weights) -> Tree:
    """Put the nodes in depth-first order, and their sums in the units of rows."""
    nodes = grown.nodes.take((grown.nodes["start"] << LOW_BITS | grown.nodes["depth"]).argsort())
    start, depth = nodes["start"].copy(), nodes["depth"].copy()
    parent, edge_child, edge_code = _link(start, depth, grown.edges)
    column, schema = nodes["column"].astype(np.int32), features.schema

    threshold, missing = np.full(len(nodes), np.nan), np.zeros(len(nodes), np.int8)
    (at,) = ((column != NO_COLUMN) & ~schema.is_categorical[column]).nonzero()
    if len(at):
        positions = schema.number_columns.searchsorted(column[at])
        rows = np.concatenate([nodes["low_row"][at], nodes["high_row"][at]])
        sides = features.numbers[rows, np.concatenate([positions, positions])].astype(np.float64)
        low, high = sides.reshape(2, -1)
        threshold[at] = _place_thresholds(low, high)
        times = [each for each in schema.kinds if schema.features[each].kind in TIME_KINDS]
        for split in np.flatnonzero(np.isin(column[at], times) & (low < high)) if times else ():
            # Just under a round time, so that a rule can say "before" that.
            limit = schema.features[column[at[split]]].round_between(low[split], high[split])
            threshold[at[split]] = np.nextafter(limit, -np.inf)
        missing[at] = nodes["missing"][at]

    rows, unit = grown.rows, weights.weight_unit
    row_weights = weights.weights[rows] if len(weights.weights) else np.ones(len(rows), np.int64)
    scaled_weight = nodes["scale"] * nodes["weight"]
    return Tree(
        parent,
        start.searchsorted(nodes["stop"]).astype(np.int32),
        depth.astype(np.int32),
        column,
        threshold,
        missing,
        nodes["weight"] / unit,
        (nodes["weight"] - nodes["majority"]) / unit,
        nodes["impurity"] / scaled_weight,
        np.where(nodes["gain"] > nodes["tolerance"], nodes["gain"] / scaled_weight, 0.0),
        edge_child,
        edge_code,
        *merge_counts(start, classes.take(rows), row_weights),
        unit,
    )


def _link(start: np.ndarray, depth: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return each node's parent, and the edges' children and codes, from the nodes' positions.

    A node's parent is the last node of the level above that starts no later.
    """
    by_level = (keys := depth << LOW_BITS | start).argsort()
    keys = keys[by_level]
    parent = np.empty(len(start), np.int32)
    parent[by_level] = by_level[keys.searchsorted(keys - 2**LOW_BITS, "right") - 1]
    parent[0] = -1
    child = by_level[keys.searchsorted(edges["depth"] << LOW_BITS | edges["start"])]
    order = (parent[child].astype(np.int64) << LOW_BITS | edges["rank"]).argsort()
    return parent, child[order].astype(np.int32), (edges["rank"][order] - 1).astype(np.int32)


def _place_thresholds(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Return a number between each pair, or infinity where `high` is missing.

    It is their midpoint, less the decimals that move it by under a thousandth of the gap, so that a
    rule can show it in full.
    """
    middle, half_gap = low / 2 + high / 2, high / 2 - low / 2
    decimals = np.maximum(np.ceil((10 - np.frexp(half_gap)[1]) * 0.30103), 1).astype(int)
    power = _POWERS_OF_TEN.take(decimals, mode="clip")
    with np.errstate(over="ignore", invalid="ignore"):
        short = np.rint(middle * power) / power + 0.0
        is_close = np.abs(short - middle) <= half_gap / 500
    threshold = np.where(is_close, short, middle)
    # Between neighbouring floats, the midpoint is rounded to one or the other.
    threshold = np.where((low <= threshold) & (threshold < high), threshold, low)
    return np.where(np.isnan(high), np.inf, threshold)
