"""What a row must satisfy to take a branch, or to reach a node."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from skmini._core.data.columns import MISSING
from skmini.tree._model.tree import LEFT, RIGHT, Tree


class Interval(NamedTuple):
    """A feature's numbers above `low` and up to `high`, and perhaps the missing ones."""

    column: int
    low: float
    high: float
    has_missing: bool


class Categories(NamedTuple):
    """Some of a feature's categories, and perhaps the missing one."""

    column: int
    codes: tuple[int, ...]
    has_missing: bool

    def look_up(self, categories: list[Any]) -> list[Any]:
        """Return the values that the codes stand for, given each feature's."""
        return categories[self.column].take(self.codes).tolist()


Condition = Interval | Categories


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
        conditions[child] = Categories(
            conditions[child].column, tuple(codes[has_missing:]), has_missing
        )
    return conditions


def path_conditions(
    nodes: list[int], parents: list[int], conditions: list[Condition]
) -> Iterator[list[Condition]]:
    """Yield the conditions on the path to each node, merged into one for each feature.

    The nodes are in rising order, so that each reuses the start of the previous one's path.
    """
    path: list[tuple[int, Condition | None]] = [(0, None)]  # with the condition that each replaced
    merged: dict[int, Condition] = {}
    for node in nodes:
        steps = []
        while node != path[-1][0]:
            if node > path[-1][0]:
                steps.append(node)
                node = parents[node]
                continue
            step, earlier = path.pop()
            if earlier is None:
                del merged[conditions[step].column]
            else:
                merged[earlier.column] = earlier
        for step in reversed(steps):
            condition = conditions[step]
            earlier = merged.get(condition.column)
            # A later set of categories is always a part of the earlier one.
            if type(earlier) is Interval and type(condition) is Interval:
                condition = _intersect(condition, earlier)
            path.append((step, earlier))
            merged[condition.column] = condition
        yield list(merged.values())


def _intersect(one: Interval, other: Interval) -> Interval:
    low, high = max(one.low, other.low), min(one.high, other.high)
    return Interval(one.column, low, high, one.has_missing and other.has_missing)
