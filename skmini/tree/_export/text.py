"""Exports a fitted tree as indented text, as rules, and as plain data."""

import json
import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from skmini.tree._classifier import ID3Classifier
from skmini.tree._export.conditions import Condition, Values
from skmini.tree._export.formatting import Wording, cut_mark
from skmini.tree._growth.records import NO_COLUMN


def export_text(
    model: ID3Classifier,
    *,
    feature_names: Sequence[str] | None = None,
    class_names: Sequence[str] | None = None,
    max_depth: int | None = 10,
) -> str:
    """Show a tree as indented text, with a line for each branch.

    Parameters
    ----------
    model : ID3Classifier
        A fitted model.
    feature_names : list of str, default=None
        Names for the columns. By default those seen in fit, or ``x0``, ``x1`` and so on.
    class_names : list of str, default=None
        Names for the classes, in the order of ``model.classes_``.
    max_depth : int or None, default=10
        Cut the tree at this depth, and mark each cut. None shows all of it.

    Returns
    -------
    str
        The lines. A leaf's has its class, the weight of the training rows that reached it
        (support), and the share of it in that class (confidence).

    Examples
    --------
    >>> from skmini.tree import ID3Classifier, export_text
    >>> model = ID3Classifier().fit([[1], [2], [4]], ["low", "low", "high"])
    >>> print(export_text(model, feature_names=["size"]))
    size <= 3: low (support 2, confidence 100%)
    size > 3: high (support 1, confidence 100%)
    """
    words = Wording(model, feature_names, class_names, max_depth)
    tree, nodes = words.tree, np.arange(len(words.ids))
    if len(nodes) == 1:
        return words.rules(nodes)[0]
    lines = []
    for condition, depth, column, outcome, n_hidden in zip(
        words.conditions[1:],
        tree.depth[1:].tolist(),
        tree.column[1:].tolist(),
        words.outcomes(nodes[1:]),
        words.n_hidden[1:].tolist(),
        strict=True,
    ):
        line = "|   " * (depth - 1) + words.test(condition)
        if column == NO_COLUMN:
            line += f": {words.verdict(outcome)}{cut_mark(n_hidden)}"
        lines.append(line)
    return "\n".join(lines)


def export_rules(
    model: ID3Classifier,
    *,
    feature_names: Sequence[str] | None = None,
    class_names: Sequence[str] | None = None,
    max_depth: int | None = None,
) -> str:
    """Show a tree as one rule for each leaf, with the conditions on each column merged.

    A rule selects exactly the rows that reach its leaf.

    Parameters
    ----------
    model : ID3Classifier
        A fitted model.
    feature_names : list of str, default=None
        Names for the columns. By default those seen in fit, or ``x0``, ``x1`` and so on.
    class_names : list of str, default=None
        Names for the classes, in the order of ``model.classes_``.
    max_depth : int or None, default=None
        Cut the tree at this depth, and mark each rule that stands for a subtree.

    Returns
    -------
    str
        A line for each rule, with its class, the weight of the training rows that it selects
        (support), and the share of it in that class (confidence).

    Examples
    --------
    >>> from skmini.tree import ID3Classifier, export_rules
    >>> model = ID3Classifier().fit([[1], [2], [3]], ["no", "yes", "no"])
    >>> print(export_rules(model, feature_names=["size"]))
    if size <= 1.5 then no (support 1, confidence 100%)
    if 1.5 < size <= 2.5 then yes (support 1, confidence 100%)
    if size > 2.5 then no (support 1, confidence 100%)
    """
    words = Wording(model, feature_names, class_names, max_depth)
    return "\n".join(words.rules(np.flatnonzero(words.tree.column == NO_COLUMN)))


def export_dict(
    model: ID3Classifier,
    *,
    feature_names: Sequence[str] | None = None,
    class_names: Sequence[str] | None = None,
    max_depth: int | None = None,
) -> dict[str, Any]:
    """Return a tree as data that :func:`json.dumps` accepts.

    The nodes are a flat list, so a tree of any depth can be written and read back.

    Parameters
    ----------
    model : ID3Classifier
        A fitted model.
    feature_names : list of str, default=None
        Names for the columns. By default those seen in fit, or ``x0``, ``x1`` and so on.
    class_names : list of str, default=None
        Names for the classes, in the order of ``model.classes_``.
    max_depth : int or None, default=None
        Cut the tree at this depth.

    Returns
    -------
    dict
        ``features``, ``classes`` and ``nodes``, the root first. Each node has its ``id`` (as in
        ``model.apply``), ``prediction``, ``support``, ``confidence``, ``impurity`` and ``counts``,
        the pairs of class and weight. One that is split has ``feature``, ``gain`` and ``branches``;
        one that is cut has ``hidden_leaves``. A branch has its ``node``, its ``text``, whether it
        takes ``missing`` cells, and one of ``values``, ``at_most`` and ``above``. Where a split
        only asks whether a number is missing, ``at_most`` is None and ``values`` is empty.
        JSON has no infinity, so such a category is the text ``"Infinity"`` or ``"-Infinity"``.

    Examples
    --------
    >>> from skmini.tree import ID3Classifier, export_dict
    >>> model = ID3Classifier().fit([["red"], ["green"]], ["stop", "go"])
    >>> export_dict(model)["nodes"][0]["branches"][0]
    {'node': 1, 'text': 'x0 = green', 'missing': False, 'values': ['green']}
    """
    words = Wording(model, feature_names, class_names, max_depth)
    tree, ids = words.tree, words.ids.tolist()
    features, classes = _for_json(words.columns), _for_json(words.classes)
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
            words.outcomes(np.arange(len(ids))),
            tree.impurity.tolist(),
            _count_classes(words, classes),
            strict=True,
        )
    ]
    for record, column, gain, n_hidden in zip(
        records, tree.column.tolist(), tree.gain.tolist(), words.n_hidden.tolist(), strict=True
    ):
        if n_hidden:
            record["hidden_leaves"] = n_hidden
        elif column != NO_COLUMN:
            record["feature"], record["gain"], record["branches"] = features[column], gain, []
    for node, parent, condition in zip(
        ids[1:], tree.parent[1:].tolist(), words.conditions[1:], strict=True
    ):
        records[parent]["branches"].append(_describe_branch(words, node, condition))
    return {"features": features, "classes": classes, "nodes": records}


def _count_classes(words: Wording, labels: list[Any]) -> list[list[list[Any]]]:
    """Return each node's pairs of class and weight, for the classes that are present."""
    nodes, classes = words.class_weights.present()
    columns = np.array(labels, object)[classes], words.class_weights.of(nodes, classes)
    pairs = np.column_stack(columns).tolist()
    bounds = nodes.searchsorted(np.arange(len(words.ids) + 1)).tolist()
    return [pairs[start:stop] for start, stop in pairwise(bounds)]


def _describe_branch(words: Wording, node: int, condition: Condition) -> dict[str, Any]:
    branch = {"node": node, "text": words.test(condition), "missing": condition.has_missing}
    if isinstance(condition, Values):
        branch["values"] = _for_json(condition.look_up(words.categories))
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
