"""What a row must satisfy to take a branch, or to reach a node."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from skmini._core.data.columns import MISSING
from skmini.tree._growth.records import LEFT, RIGHT
from skmini.tree._model.tree import Tree


class Interval(NamedTuple):
    """A column's numbers above `low` and up to `high`, and perhaps the missing ones."""

    column: int
    low: float
    high: float
    has_missing: bool


class Values(NamedTuple):
    """Some of a column's categories, and perhaps the missing one."""

    column: int
    codes: tuple[int, ...]
    has_missing: bool

    def look_up(self, categories: list[Any]) -> list[Any]:
        """Return the values that the codes stand for, given each column's."""
        return categories[self.column].take(self.codes).tolist()


Condition = Interval | Values


def branch_conditions(tree: Tree) -> list[Condition]:
    """Return the condition that leads from its parent to each node. The root's means nothing."""
    parent = tree.parent
    is_first, threshold = parent + 1 == np.arange(len(parent)), tree.threshold[parent]
    fields = (
        tree.column[parent],
        np.where(is_first, -np.inf, threshold),
        np.where(is_first, threshold, np.inf),
        tree.missing[parent] == np.where(is_first, LEFT, RIGHT),
    )
    rows = zip(*(field.tolist() for field in fields), strict=True)
    conditions: list[Condition] = list(map(Interval._make, rows))

    codes_of: dict[int, list[int]] = {}
    for child, code in zip(tree.edge_child.tolist(), tree.edge_code.tolist(), strict=True):
        codes_of.setdefault(child, []).append(code)
    for child, codes in codes_of.items():
        has_missing = codes[0] == MISSING  # it sorts first
        conditions[child] = Values(
            conditions[child].column, tuple(codes[has_missing:]), has_missing
        )
    return conditions


def merged_conditions(
    nodes: list[int],
    parents: list[int],
    conditions: list[Condition],
    word: Callable[[Condition], str],
) -> Iterator[list[str]]:
    """Yield the conditions on the way to each node in words, one for each column tested.

    The nodes are in rising order, so that each shares the start of its way with the last.
    """
    way: list[int] = [0]
    undo: list[tuple[int, Condition | None, str]] = []  # for each step, what it replaced
    merged: dict[int, Condition] = {}
    words: dict[int, str] = {}
    for node in nodes:
        steps = []
        while node != way[-1]:
            if node > way[-1]:
                steps.append(node)
                node = parents[node]
                continue
            way.pop()
            column, earlier, text = undo.pop()
            if earlier is None:
                del merged[column], words[column]
            else:
                merged[column], words[column] = earlier, text
        for step in reversed(steps):
            condition = conditions[step]
            column = condition.column
            earlier = merged.get(column)
            # A later set of categories is always a part of the earlier one.
            if type(earlier) is Interval and type(condition) is Interval:
                condition = _intersect(condition, earlier)
            way.append(step)
            undo.append((column, earlier, words.get(column, "")))
            merged[column], words[column] = condition, word(condition)
        yield list(words.values())


def _intersect(one: Interval, other: Interval) -> Interval:
    low, high = max(one.low, other.low), min(one.high, other.high)
    return Interval(one.column, low, high, one.has_missing and other.has_missing)
