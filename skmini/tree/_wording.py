"""Puts a fitted tree's branches and predictions into words."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from skmini._core.columns import MISSING
from skmini._core.parameters import check_count
from skmini.tree._records import LEFT, NO_COLUMN, RIGHT

if TYPE_CHECKING:
    from skmini.tree._classifier import ID3Classifier

# Text that could be taken for part of a rule is shown in double quotes.
_AMBIGUOUS = re.compile(
    r'^$|^\s|\s$|[",{}\\]|:(\s|$)|^missing$|(^|\s)(and|or|then|is|in|has|[<>=]=?)(\s|$)'
)


class Interval(NamedTuple):
    """The numbers above `low` and up to `high`, and perhaps the missing ones."""

    low: float
    high: float
    has_missing: bool


# The values of one column that a branch takes: an interval, or codes of categories.
Condition = Interval | tuple[int, ...]


class Outcome(NamedTuple):
    """What a node predicts, the weight of its training rows, and the share that it gets right."""

    class_: int
    support: float
    confidence: float


class Wording:
    """A fitted model's tree, with the names under which to show its columns and classes."""

    def __init__(
        self,
        model: "ID3Classifier",
        feature_names: Sequence[str] | None = None,
        class_names: Sequence[str] | None = None,
    ) -> None:
        if not hasattr(model, "_fitted"):
            raise TypeError(
                f"Expected a fitted ID3Classifier; got a {type(model).__name__}. Take it out of a "
                "pipeline with pipeline[-1], or out of a search with search.best_estimator_."
            )
        runtime = model._fitted()
        self.tree, self.probabilities = runtime.tree, runtime.probabilities
        self.categories = model.categories_
        own_names = getattr(model, "feature_names_in_", None)
        if own_names is None:
            own_names = [f"x{column}" for column in range(model.n_features_in_)]
        self.columns = _choose_names(feature_names, own_names, "feature_names")
        self.classes = _choose_names(class_names, model.classes_, "class_names")
        self._tests: dict[tuple[int, Condition], str] = {}

    def nodes_down_to(self, max_depth: int | None) -> np.ndarray:
        """Return the nodes that are shown when the tree is cut at a depth."""
        check_count(max_depth, "max_depth", 0, optional=True)
        depth = self.tree.depth
        return np.arange(len(depth)) if max_depth is None else np.flatnonzero(depth <= max_depth)

    def n_hidden_leaves(self, node: int, max_depth: int | None) -> int:
        """Return the number of leaves that a cut at this depth hides below a node."""
        if max_depth is None or self._depths[node] != max_depth:
            return 0
        return int(np.count_nonzero(self.tree.column[node + 1 : self.tree.end[node]] == NO_COLUMN))

    def outcomes(self, nodes: np.ndarray) -> list[Outcome]:
        """Return what each node predicts."""
        tree, classes = self.tree, self.probabilities.most_likely(nodes)
        keys, before = self._counts_by_class
        first, last = (
            keys.searchsorted(classes * len(keys) + tree.count_offsets[bound])
            for bound in (nodes, tree.end[nodes])
        )
        correct = (before[last] - before[first]) / tree.weight_unit
        weight = tree.weight[nodes]
        return list(map(Outcome, classes.tolist(), weight.tolist(), (correct / weight).tolist()))

    def column_above(self, node: int) -> int:
        """Return the column whose test leads to a node."""
        return self._links[node][1]

    def condition(self, node: int) -> Condition:
        """Return the values that lead from its parent to a node."""
        if node in self._codes:
            return tuple(self._codes[node])
        parent, _, threshold, missing = self._links[node]
        if node == parent + 1:
            return Interval(-np.inf, threshold, missing == LEFT)
        return Interval(threshold, np.inf, missing == RIGHT)

    def values(self, column: int, codes: Sequence[int]) -> list[Any]:
        """Return the categories that codes stand for, without the missing one."""
        values: Any = self.categories[column]
        return values[[code for code in codes if code != MISSING]].tolist()

    def test(self, column: int, condition: Condition) -> str:
        """Word a condition on a column."""
        if (column, condition) not in self._tests:
            self._tests[column, condition] = self._word_test(column, condition)
        return self._tests[column, condition]

    def _word_test(self, column: int, condition: Condition) -> str:
        name = quote(self.columns[column])
        if isinstance(condition, Interval):
            low, high, has_missing = condition
            if low == np.inf:
                return f"{name} is missing"
            if low == -np.inf:
                test = f"{name} is not missing" if high == np.inf else f"{name} <= {number(high)}"
            elif high == np.inf:
                test = f"{name} > {number(low)}"
            else:
                test = f"{number(low)} < {name} <= {number(high)}"
        else:
            values, has_missing = self.values(column, condition), MISSING in condition
            if not values:
                return f"{name} is missing"
            listed = ", ".join(map(quote, values))
            test = f"{name} = {listed}" if len(values) == 1 else f"{name} in {{{listed}}}"
        return f"{test} or missing" if has_missing else test

    def rules(self, nodes: np.ndarray, max_depth: int | None = None) -> list[str]:
        """Word the rules of nodes, which are in rising order. Tests of one column are merged.

        The rule of a node that is not a leaf is for the rows that stop there, unless the tree is
        cut at its depth.
        """
        rules = []
        merged = self._merged_conditions(nodes.tolist())
        for node, tests, outcome in zip(nodes.tolist(), merged, self.outcomes(nodes), strict=True):
            n_hidden = self.n_hidden_leaves(node, max_depth)
            if self.tree.column[node] != NO_COLUMN and not n_hidden:
                tests.append(f"{quote(self.columns[self.tree.column[node]])} matches no branch")
            premise = f"if {' and '.join(tests)} then" if tests else "always"
            rules.append(f"{premise} {self.verdict(outcome)}{cut_mark(n_hidden)}")
        return rules

    def verdict(self, outcome: Outcome) -> str:
        """Word a prediction with its support and confidence."""
        figures = f"support {amount(outcome.support)}, confidence {percent(outcome.confidence)}"
        return f"{quote(self.classes[outcome.class_])} ({figures})"

    def _merged_conditions(self, nodes: list[int]) -> Iterator[list[str]]:
        """Yield each node's tests, keeping the part of the path that it shares with the last."""
        ends = self.tree.end
        path: list[tuple[int, dict[int, tuple[Condition, str]]]] = [(0, {})]
        for node in nodes:
            while ends[path[-1][0]] <= node:
                path.pop()
            steps = []
            while node != path[-1][0]:
                steps.append(node)
                node = self._links[node][0]
            for step in reversed(steps):
                column, condition, known = (
                    self.column_above(step),
                    self.condition(step),
                    path[-1][1],
                )
                # A later set of categories is always a part of the earlier one.
                if isinstance(condition, Interval) and column in known:
                    condition = _intersect(condition, known[column][0])
                test = self.test(column, condition)
                test = f"({test})" if test.endswith(" or missing") else test
                path.append((step, {**known, column: (condition, test)}))
            yield [test for _, test in path[-1][1].values()]

    @cached_property
    def _counts_by_class(self) -> tuple[np.ndarray, np.ndarray]:
        """Keys that order the tree's counts by class and then by node, and the weight before each.

        In this order, a subtree's counts of one class are a range.
        """
        tree, n_counts = self.tree, len(self.tree.count_class)
        keys = np.sort(tree.count_class * np.int64(n_counts) + np.arange(n_counts))
        return keys, np.append(0, tree.count_weight[keys % n_counts].cumsum())

    @cached_property
    def _depths(self) -> list[int]:
        return self.tree.depth.tolist()

    @cached_property
    def _links(self) -> list[tuple[int, int, float, int]]:
        """Each node's parent, with its column, threshold and branch for missing numbers."""
        tree = self.tree
        fields = (
            field[tree.parent].tolist() for field in (tree.column, tree.threshold, tree.missing)
        )
        return list(zip(tree.parent.tolist(), *fields, strict=True))

    @cached_property
    def _codes(self) -> dict[int, list[int]]:
        codes: dict[int, list[int]] = {}
        edges = zip(self.tree.edge_child.tolist(), self.tree.edge_code.tolist(), strict=True)
        for child, code in edges:
            codes.setdefault(child, []).append(code)
        return codes


def _intersect(one: Interval, other: Any) -> Interval:
    low, high = max(one.low, other.low), min(one.high, other.high)
    return Interval(low, high, one.has_missing and other.has_missing)


def _choose_names(given: Any, own: Any, parameter: str) -> list[Any]:
    """Return the given names, or else the model's own, as values that JSON can hold."""
    if given is None:
        return np.asarray(own, dtype=object).tolist()
    is_list = isinstance(given, Sequence) or np.ndim(given) == 1
    if not is_list or isinstance(given, str) or len(given) != len(own):
        raise ValueError(f"{parameter} must be a list of {len(own)} names; got {given!r}.")
    names = (name.item() if isinstance(name, np.generic) else name for name in given)
    return [name if isinstance(name, str | int | float) else str(name) for name in names]


@lru_cache(maxsize=1024, typed=True)
def quote(value: Any) -> str:
    """Show a name or value on one line, in quotes if it could be misread without them."""
    text = str(value)
    if text.isprintable() and not _AMBIGUOUS.search(text):
        return text
    escaped = json.dumps(text, ensure_ascii=False)
    return "".join(char if char.isprintable() else json.dumps(char)[1:-1] for char in escaped)


def number(threshold: float) -> str:
    """Show a threshold with every digit that it has."""
    return repr(threshold).removesuffix(".0")


def amount(weight: float) -> str:
    """Show a number of rows, which weights can make fractional."""
    return f"{weight:,.2f}".rstrip("0").rstrip(".") if weight >= 1 else f"{weight:.2g}"


def percent(share: float) -> str:
    """Show a share, as 100% only if it is."""
    return "100%" if share == 1 else f"{min(share, 0.999):.1%}".replace(".0%", "%")


def cut_mark(n_hidden_leaves: int) -> str:
    """Return the mark for a subtree that is not shown, if there is one."""
    return f" ... {n_hidden_leaves:,} leaves not shown" if n_hidden_leaves else ""
