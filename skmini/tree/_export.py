"""Exports a fitted tree as indented text, as rules, and as plain data."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from skmini._core.columns import MISSING
from skmini.tree._classifier import ID3Classifier
from skmini.tree._records import NO_COLUMN
from skmini.tree._tree import Tree
from skmini.tree._wording import Interval, Wording, cut_mark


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
    words = Wording(model, feature_names, class_names)
    nodes = words.nodes_down_to(max_depth)
    if len(nodes) == 1:
        return words.rules(nodes, max_depth)[0]
    lines = []
    for node, outcome in zip(nodes[1:].tolist(), words.outcomes(nodes[1:]), strict=True):
        line = "|   " * int(words.tree.depth[node] - 1)
        line += words.test(words.column_above(node), words.condition(node))
        n_hidden = words.n_hidden_leaves(node, max_depth)
        if n_hidden or words.tree.column[node] == NO_COLUMN:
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
    words = Wording(model, feature_names, class_names)
    tree, nodes = words.tree, words.nodes_down_to(max_depth)
    is_last = (tree.column[nodes] == NO_COLUMN) | (tree.depth[nodes] == max_depth)
    return "\n".join(words.rules(nodes[is_last], max_depth))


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

    Examples
    --------
    >>> from skmini.tree import ID3Classifier, export_dict
    >>> model = ID3Classifier().fit([["red"], ["green"]], ["stop", "go"])
    >>> export_dict(model)["nodes"][0]["branches"][0]
    {'node': 1, 'text': 'x0 = green', 'missing': False, 'values': ['green']}
    """
    words = Wording(model, feature_names, class_names)
    tree, nodes = words.tree, words.nodes_down_to(max_depth)
    records: dict[int, dict[str, Any]] = {}
    parents = tree.parent.tolist()
    columns, gains, impurities = tree.column.tolist(), tree.gain.tolist(), tree.impurity.tolist()
    counts = _count_classes(tree.cut(tree.depth == max_depth))
    for node, outcome, weights in zip(nodes.tolist(), words.outcomes(nodes), counts, strict=True):
        record: dict[str, Any] = {
            "id": node,
            "prediction": words.classes[outcome.class_],
            "support": outcome.support,
            "confidence": outcome.confidence,
            "impurity": impurities[node],
            "counts": [
                [words.classes[at], weights[at] / tree.weight_unit] for at in sorted(weights)
            ],
        }
        if n_hidden := words.n_hidden_leaves(node, max_depth):
            record["hidden_leaves"] = n_hidden
        elif columns[node] != NO_COLUMN:
            record["feature"] = words.columns[columns[node]]
            record["gain"] = gains[node]
            record["branches"] = []
        records[node] = record
        if node:
            records[parents[node]]["branches"].append(_describe_branch(words, node))
    return {"features": words.columns, "classes": words.classes, "nodes": list(records.values())}


def _count_classes(tree: Tree) -> list[dict[int, int]]:
    """Return the weight of each class that is present, for each node."""
    pairs = list(zip(tree.count_class.tolist(), tree.count_weight.tolist(), strict=True))
    counts = [dict(pairs[start:stop]) for start, stop in pairwise(tree.count_offsets.tolist())]
    for parent, own in zip(tree.parent[:0:-1].tolist(), counts[:0:-1], strict=True):
        total = counts[parent]
        for class_, weight in own.items():
            total[class_] = total.get(class_, 0) + weight
    return counts


def _describe_branch(words: Wording, node: int) -> dict[str, Any]:
    column, condition = words.column_above(node), words.condition(node)
    branch = {"node": node, "text": words.test(column, condition)}
    if not isinstance(condition, Interval):
        branch["missing"], branch["values"] = MISSING in condition, words.values(column, condition)
        return branch
    low, high, branch["missing"] = condition
    if low == -np.inf:
        branch["at_most"] = None if high == np.inf else high
    elif low == np.inf:
        branch["values"] = []
    else:
        branch["above"] = low
    return branch
