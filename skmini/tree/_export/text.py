"""Exports a fitted tree as indented text, as a table, and as plain data."""

import json
import math
from functools import cache, partial
from typing import Any

import numpy as np

from skmini._core.data.features import TIME_KINDS
from skmini.tree._export.conditions import Categories, Condition, Interval
from skmini.tree._export.formatting import Formatter
from skmini.tree._export.strings import bound


def to_text(formatter: Formatter) -> str:
    """Return an indented line for each branch."""
    nodes = np.arange(len(formatter.ids))
    if len(nodes) == 1:
        return formatter.rules()[0]
    lines = []
    for condition, depth, is_leaf, outcome, n_hidden in zip(
        formatter.conditions[1:],
        formatter.tree.depth[1:].tolist(),
        formatter.is_leaf[1:].tolist(),
        formatter.outcomes(nodes[1:]),
        formatter.n_hidden[1:].tolist(),
        strict=True,
    ):
        line = "|   " * (depth - 1) + formatter.condition(condition)
        lines.append(f"{line}: {formatter.outcome(outcome, True, n_hidden)}" if is_leaf else line)
    return "\n".join(lines)


def to_table(formatter: Formatter, labels: np.ndarray) -> dict[str, np.ndarray]:
    """Return all the rules as columns. `labels` has what to predict for each class."""
    share_names = [f"share_{name}" for name in formatter.class_names]
    if len(set(share_names)) < len(share_names):
        raise ValueError(f"Each class needs a name of its own; got {formatter.class_names}.")
    premises = formatter.all_premises()
    nodes, classes = np.fromiter(premises, np.intp), np.arange(len(labels))[:, None]
    predicted, counts = formatter.predict(nodes), formatter.counts.ended_in(nodes, classes)
    rows = counts.sum(axis=0)
    counts[:, rows == 0] = formatter.counts.of(nodes[rows == 0], classes)
    return {
        "leaf": formatter.ids[nodes],
        "rule": np.array([premise or "always" for premise in premises.values()], object),
        "prediction": labels.take(predicted),
        "probability": formatter.probability(nodes, predicted),
        "rows": rows.astype(np.int64) if (rows % 1 == 0).all() and rows.max() < 2**53 else rows,
        **dict(zip(share_names, counts / counts.sum(axis=0), strict=True)),
    }


def to_dict(formatter: Formatter) -> dict[str, Any]:
    """Return the nodes as data that JSON can hold."""
    tree, ids = formatter.tree, formatter.ids.tolist()
    features, classes = _for_json(formatter.feature_names), _for_json(formatter.class_names)
    records: list[dict[str, Any]] = [
        {
            "id": node,
            "prediction": classes[class_],
            "support": support,
            "confidence": confidence,
            "impurity": impurity,
            "counts": [[classes[at], rows] for at, rows in counts.items()],
        }
        for node, (class_, support, confidence), impurity, counts in zip(
            ids,
            formatter.outcomes(np.arange(len(ids))),
            tree.impurity.tolist(),
            formatter.counts.by_node(),
            strict=True,
        )
    ]
    for node in np.flatnonzero(formatter.n_hidden).tolist():
        records[node]["hidden_leaves"] = formatter.n_hidden.item(node)
    for node in np.flatnonzero(~formatter.is_leaf).tolist():
        feature = features[tree.column.item(node)]
        records[node] |= {"feature": feature, "gain": tree.gain.item(node), "branches": []}
    describe = cache(partial(_describe_condition, formatter))
    for node, parent, condition in zip(
        ids[1:], tree.parent[1:].tolist(), formatter.conditions[1:], strict=True
    ):
        branch = {"node": node, **describe(condition)}
        if "values" in branch:
            branch["values"] = branch["values"].copy()
        records[parent]["branches"].append(branch)
    return {"features": features, "classes": classes, "nodes": records}


def _describe_condition(formatter: Formatter, condition: Condition) -> dict[str, Any]:
    text, feature = formatter.condition(condition), formatter.features[condition.column]
    branch: dict[str, Any] = {"text": text, "missing": condition.has_missing}
    if isinstance(condition, Interval) and feature.kind == "ordered":
        condition = condition.to_levels(feature)
    if isinstance(condition, Categories):
        branch["values"] = _for_json(condition.look_up(feature))
    elif condition.low == math.inf:
        branch["values"] = []
    elif condition.low == -math.inf and condition.high == math.inf:
        branch["at_most"] = None
    elif feature.kind in TIME_KINDS:
        key, threshold = "below", condition.high
        if threshold == math.inf:
            key, threshold = "at_least", condition.low
        branch[key] = bound(threshold, feature)
    elif condition.low == -math.inf:
        branch["at_most"] = condition.high
    else:
        branch["above"] = condition.low
    return branch


def _for_json(values: list[Any]) -> list[Any]:
    """Replace the floats that JSON lacks by their names in JavaScript."""
    return [
        json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value
        for value in values
    ]
