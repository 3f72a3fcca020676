"""What a row must satisfy to take a branch, or to reach a node."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from skmini._core.data.columns import MISSING
from skmini._core.data.features import Feature
from skmini.tree._model.tree import LEFT, RIGHT, Tree


class Interval(NamedTuple):
    """A feature's numbers above `low` and up to `high`, and perhaps the missing ones."""

    column: int
    low: float
    high: float
    has_missing: bool

    def to_levels(self, feature: Feature, *, with_unseen: bool = False) -> "Categories":
        """Return the levels of an ordered feature that lie in the interval.

        An unseen level counts as missing. `with_unseen` covers those, by naming the other levels.
        """
        assert feature.levels is not None
        codes, is_negated = np.arange(len(feature.levels)), with_unseen and self.has_missing
        codes = codes[((self.low < codes) & (codes <= self.high)) != is_negated]
        return Categories(self.column, tuple(codes.tolist()), self.has_missing, is_negated)


class Categories(NamedTuple):
    """Some of a feature's categories, or all values but those, and perhaps the missing ones."""

    column: int
    codes: tuple[int, ...]
    has_missing: bool
    is_negated: bool = False

    def look_up(self, feature: Feature) -> list[Any]:
        """Return the values that the codes stand for."""
        assert feature.levels is not None
        return feature.levels.take(self.codes).tolist()


Condition = Interval | Categories


def from_arrays(kind: Any, *fields: np.ndarray) -> list[Any]:
    """Return a named tuple for each position in its fields' arrays; quicker than `kind._make`."""
    rows = zip(*(field.tolist() for field in fields), strict=True)
    return list(map(tuple.__new__, repeat(kind), rows))


def branch_conditions(tree: Tree) -> list[Condition]:
    """Return the condition that leads from its parent to each node. The root's means nothing."""
    parent = tree.parent
    is_first, threshold = parent + 1 == np.arange(len(parent)), tree.threshold[parent]
    conditions = from_arrays(
        Interval,
        tree.column[parent],
        np.where(is_first, -np.inf, threshold),
        np.where(is_first, threshold, np.inf),
        tree.missing[parent] == np.where(is_first, LEFT, RIGHT),
    )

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
) -> Iterator[dict[int, Condition]]:
    """Yield the conditions on the path to each node, merged into one for each feature.

    The nodes are in rising order, so that each reuses the start of the previous one's path. The
    same dict is yielded each time.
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
        yield merged


def unmatched_condition(branches: list[Condition], earlier: Condition | None) -> Condition | None:
    """Return the condition of the rows that match none of a node's branches, if there can be any.

    `earlier` is what the path to the node requires of the same feature.
    """
    column, has_missing = branches[0].column, earlier is None or earlier.has_missing
    for branch in branches:
        has_missing = has_missing and not branch.has_missing
    if isinstance(branches[0], Interval):
        return Interval(column, math.inf, math.inf, True) if has_missing else None
    taken = {code for branch in branches if isinstance(branch, Categories) for code in branch.codes}
    if not isinstance(earlier, Categories):
        return Categories(column, tuple(sorted(taken)), has_missing, is_negated=True)
    left = tuple(code for code in earlier.codes if code not in taken)
    return Categories(column, left, has_missing) if left or has_missing else None


def first_time_above(threshold: float, feature: Feature) -> Any:
    """Return the earliest datetime, time or timedelta that is above a threshold."""
    exact = replace(feature, kind="datetime") if feature.kind == "date" else feature
    return exact.decode(math.ceil(math.nextafter(threshold, math.inf)))


def _intersect(one: Interval, other: Interval) -> Interval:
    low, high = max(one.low, other.low), min(one.high, other.high)
    return Interval(one.column, low, high, one.has_missing and other.has_missing)
