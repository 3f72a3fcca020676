"""Exports a fitted tree as indented text, as rules, and as plain data."""

import json
import math
from itertools import pairwise
from typing import Any

import numpy as np

from skmini.tree._export.conditions import Categories, Condition
from skmini.tree._export.formatting import Formatter, cut_mark
from skmini.tree._model.tree import NO_COLUMN


def to_text(formatter: Formatter) -> str:
    """Return an indented line for each branch."""
    tree, nodes = formatter.tree, np.arange(len(formatter.ids))
    if len(nodes) == 1:
        return formatter.rules(nodes)[0]
    lines = []
    for condition, depth, column, outcome, n_hidden in zip(
        formatter.conditions[1:],
        tree.depth[1:].tolist(),
        tree.column[1:].tolist(),
        formatter.outcomes(nodes[1:]),
        formatter.n_hidden[1:].tolist(),
        strict=True,
    ):
        line = "|   " * (depth - 1) + formatter.condition(condition)
        if column == NO_COLUMN:
            line += f": {formatter.outcome(outcome)}{cut_mark(n_hidden)}"
        lines.append(line)
    return "\n".join(lines)


def to_rules(formatter: Formatter) -> str:
    """Return a line for each leaf."""
    return "\n".join(formatter.rules(np.flatnonzero(formatter.tree.column == NO_COLUMN)))


def to_dict(formatter: Formatter) -> dict[str, Any]:
    """Return the nodes as data that JSON can hold."""
    tree, ids = formatter.tree, formatter.ids.tolist()
    features, classes = _for_json(formatter.features), _for_json(formatter.classes)
    records: list[dict[str, Any]] = [
        {
            "id": node,
            "prediction": classes[class_],
            "support": support,
            "confidence": confidence,
            "impurity": impurity,
            "counts": counts,
        }
        for node, (class_, support, confidence), impurity, counts in zip(
            ids,
            formatter.outcomes(np.arange(len(ids))),
            tree.impurity.tolist(),
            _count_classes(formatter, classes),
            strict=True,
        )
    ]
    for record, column, gain, n_hidden in zip(
        records, tree.column.tolist(), tree.gain.tolist(), formatter.n_hidden.tolist(), strict=True
    ):
        if n_hidden:
            record["hidden_leaves"] = n_hidden
        elif column != NO_COLUMN:
            record["feature"], record["gain"], record["branches"] = features[column], gain, []
    for node, parent, condition in zip(
        ids[1:], tree.parent[1:].tolist(), formatter.conditions[1:], strict=True
    ):
        records[parent]["branches"].append(_describe_branch(formatter, node, condition))
    return {"features": features, "classes": classes, "nodes": records}


def _count_classes(formatter: Formatter, labels: list[Any]) -> list[list[list[Any]]]:
    """Return each node's pairs of class and weight, for the classes that are present."""
    nodes, classes = formatter.counts.present()
    columns = np.array(labels, object)[classes], formatter.counts.of(nodes, classes)
    pairs = np.column_stack(columns).tolist()
    bounds = nodes.searchsorted(np.arange(len(formatter.ids) + 1)).tolist()
    return [pairs[start:stop] for start, stop in pairwise(bounds)]


def _describe_branch(formatter: Formatter, node: int, condition: Condition) -> dict[str, Any]:
    branch = {
        "node": node,
        "text": formatter.condition(condition),
        "missing": condition.has_missing,
    }
    if isinstance(condition, Categories):
        branch["values"] = _for_json(condition.look_up(formatter.categories))
    elif condition.low == -math.inf:
        branch["at_most"] = None if condition.high == math.inf else condition.high
    elif condition.low == math.inf:
        branch["values"] = []
    else:
        branch["above"] = condition.low
    return branch


def _for_json(values: list[Any]) -> list[Any]:
    """Replace the floats that JSON lacks by their names in JavaScript."""
    return [
        json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value
        for value in values
    ]
