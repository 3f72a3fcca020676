"""Puts a fitted tree's branches and predictions into words."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np

from skmini._core.validation.parameters import check_count
from skmini.tree._export.conditions import Condition, Interval, branch_conditions, path_conditions
from skmini.tree._export.counts import ClassCounts
from skmini.tree._export.description import Description
from skmini.tree._model.tree import NO_COLUMN

# Text that could be taken for part of a rule is shown in double quotes.
_AMBIGUOUS = re.compile(
    r'^$|^\s|\s$|[",{}\\]|:(\s|$)|^missing$|(^|\s)(and|or|then|is|in|has|[<>=]=?)(\s|$)'
)

# The class that a node predicts, the weight of its training rows (support), and the share of that
# weight in the class (confidence).
Outcome = tuple[int, float, float]


class Formatter:
    """A fitted tree, cut at a depth, with names for its features and classes.

    Nodes are numbered as in the cut `tree`, and `ids` has their numbers in the model.
    """

    def __init__(
        self,
        description: Description,
        feature_names: Sequence[str] | None = None,
        class_names: Sequence[str] | None = None,
        max_depth: int | None = None,
    ) -> None:
        self.tree = whole = description.tree
        check_count(max_depth, "max_depth", 0, optional=True)
        self.ids = np.arange(len(whole.parent))
        self.n_hidden = np.zeros(len(whole.parent), int)  # the leaves that were cut off below each
        if max_depth is not None and max_depth < whole.depth.max():
            is_cut, leaves_up_to = whole.depth == max_depth, (whole.column == NO_COLUMN).cumsum()
            self.tree, self.ids = whole.cut(is_cut), np.flatnonzero(whole.depth <= max_depth)
            self.n_hidden = (is_cut * (leaves_up_to[whole.end - 1] - leaves_up_to))[self.ids]
        self.conditions = branch_conditions(self.tree)
        self.counts = ClassCounts(self.tree)
        self._parents = self.tree.parent.tolist()
        self._probabilities = description.probabilities

        self.categories = description.schema.categories
        own_names = description.feature_names or [f"x{at}" for at in range(len(self.categories))]
        self.features = _choose_names(feature_names, own_names, "feature_names")
        self.classes = _choose_names(class_names, description.classes, "class_names")
        # Many nodes share a condition or an outcome, which is formatted only once.
        self.condition = cache(partial(_format_condition, self.features, self.categories))
        self._clause = cache(partial(_format_clause, self.condition))
        self.outcome = cache(partial(_format_outcome, self.classes))

    def outcomes(self, nodes: np.ndarray) -> Iterator[Outcome]:
        """Yield what each node predicts."""
        classes, weight = self._probabilities.most_likely(self.ids[nodes]), self.tree.weight[nodes]
        confidence = self.counts.of(nodes, classes) / weight
        return zip(classes.tolist(), weight.tolist(), confidence.tolist(), strict=True)

    def rules(self, nodes: np.ndarray) -> list[str]:
        """Return the rule of each node, given in rising order.

        The rule of a node that is not a leaf is for the rows that stop there.
        """
        rules = []
        for path, column, outcome, n_hidden in zip(
            path_conditions(nodes.tolist(), self._parents, self.conditions),
            self.tree.column[nodes].tolist(),
            self.outcomes(nodes),
            self.n_hidden[nodes].tolist(),
            strict=True,
        ):
            tests = list(map(self._clause, path))
            if column != NO_COLUMN:
                tests.append(f"{quote(self.features[column])} matches no branch")
            premise = f"if {' and '.join(tests)} then" if tests else "always"
            rules.append(f"{premise} {self.outcome(outcome)}{cut_mark(n_hidden)}")
        return rules


def _format_clause(format_condition: Callable[[Condition], str], condition: Condition) -> str:
    """Return a condition as it stands between two `and`s."""
    text = format_condition(condition)
    return f"({text})" if condition.has_missing and text.endswith(" or missing") else text


def _format_condition(columns: list[Any], categories: list[Any], condition: Condition) -> str:
    name = quote(columns[condition.column])
    if isinstance(condition, Interval):
        _, low, high, _ = condition
        if low == np.inf:
            return f"{name} is missing"
        if low == -np.inf:
            test = f"{name} is not missing" if high == np.inf else f"{name} <= {number(high)}"
        elif high == np.inf:
            test = f"{name} > {number(low)}"
        else:
            test = f"{number(low)} < {name} <= {number(high)}"
    else:
        if not condition.codes:
            return f"{name} is missing"
        listed = ", ".join(map(quote, condition.look_up(categories)))
        test = f"{name} = {listed}" if len(condition.codes) == 1 else f"{name} in {{{listed}}}"
    return f"{test} or missing" if condition.has_missing else test


def _format_outcome(classes: list[Any], outcome: Outcome) -> str:
    class_, support, confidence = outcome
    return f"{quote(classes[class_])} (support {amount(support)}, confidence {percent(confidence)})"


def _choose_names(given: Any, own: Any, parameter: str) -> list[Any]:
    """Return the given names, or else the model's own, as text or Python numbers."""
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
