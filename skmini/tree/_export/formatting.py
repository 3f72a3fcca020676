"""Puts a fitted tree's branches and predictions into words."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from skmini._core.validation.parameters import check_count
from skmini.tree._export.conditions import Condition, Interval, branch_conditions, merged_conditions
from skmini.tree._export.node_values import ClassWeights
from skmini.tree._growth.records import NO_COLUMN
from skmini.tree._model.tree import Tree

if TYPE_CHECKING:
    from skmini.tree._classifier import ID3Classifier

# Text that could be taken for part of a rule is shown in double quotes.
_AMBIGUOUS = re.compile(
    r'^$|^\s|\s$|[",{}\\]|:(\s|$)|^missing$|(^|\s)(and|or|then|is|in|has|[<>=]=?)(\s|$)'
)

# The class that a node predicts, the weight of its training rows (support), and the share of that
# weight in the class (confidence).
Outcome = tuple[int, float, float]


class Wording:
    """A fitted model's tree, cut at a depth, with names for its columns and classes.

    Nodes are numbered as in the cut `tree`, and `ids` has their numbers in the model.
    """

    def __init__(
        self,
        model: "ID3Classifier",
        feature_names: Sequence[str] | None = None,
        class_names: Sequence[str] | None = None,
        max_depth: int | None = None,
    ) -> None:
        self.tree = whole = fitted_tree(model)
        check_count(max_depth, "max_depth", 0, optional=True)
        self.ids = np.arange(len(whole.parent))
        self.n_hidden = np.zeros(len(whole.parent), int)  # the leaves that were cut off below each
        if max_depth is not None and max_depth < whole.depth.max():
            is_cut, leaves_up_to = whole.depth == max_depth, (whole.column == NO_COLUMN).cumsum()
            self.tree, self.ids = whole.cut(is_cut), np.flatnonzero(whole.depth <= max_depth)
            self.n_hidden = (is_cut * (leaves_up_to[whole.end - 1] - leaves_up_to))[self.ids]
        self.conditions = branch_conditions(self.tree)
        self.class_weights = ClassWeights(self.tree)
        self._parents = self.tree.parent.tolist()
        self._probabilities = model._runtime.probabilities

        self.categories = model.categories_
        own_names = getattr(model, "feature_names_in_", getattr(model, "_headers", None))
        if own_names is None:
            own_names = [f"x{column}" for column in range(model.n_features_in_)]
        self.columns = _choose_names(feature_names, own_names, "feature_names")
        self.classes = _choose_names(class_names, model.classes_, "class_names")
        # Many nodes share a condition or an outcome, which is worded only once.
        self.test = cache(partial(_word_test, self.columns, self.categories))
        self.verdict = cache(partial(_word_verdict, self.classes))

    def outcomes(self, nodes: np.ndarray) -> Iterator[Outcome]:
        """Yield what each node predicts."""
        classes, weight = self._probabilities.most_likely(self.ids[nodes]), self.tree.weight[nodes]
        confidence = self.class_weights.of(nodes, classes) / weight
        return zip(classes.tolist(), weight.tolist(), confidence.tolist(), strict=True)

    def rules(self, nodes: np.ndarray) -> list[str]:
        """Word the rules of nodes, which are in rising order. Tests of one column are merged.

        The rule of a node that is not a leaf is for the rows that stop there.
        """
        rules = []
        for tests, column, outcome, n_hidden in zip(
            merged_conditions(nodes.tolist(), self._parents, self.conditions, self._clause),
            self.tree.column[nodes].tolist(),
            self.outcomes(nodes),
            self.n_hidden[nodes].tolist(),
            strict=True,
        ):
            if column != NO_COLUMN:
                tests.append(f"{quote(self.columns[column])} matches no branch")
            premise = f"if {' and '.join(tests)} then" if tests else "always"
            rules.append(f"{premise} {self.verdict(outcome)}{cut_mark(n_hidden)}")
        return rules

    def _clause(self, condition: Condition) -> str:
        """Word a condition to stand between two `and`s."""
        test = self.test(condition)
        return f"({test})" if condition.has_missing and test.endswith(" or missing") else test


def fitted_tree(model: "ID3Classifier") -> Tree:
    """Return the tree of what a user passed as a fitted model."""
    if not hasattr(model, "_fitted"):
        raise TypeError(
            f"Expected a fitted ID3Classifier; got a {type(model).__name__}. Take it out of a "
            "pipeline with pipeline[-1], or out of a search with search.best_estimator_."
        )
    return model._fitted().tree


def _word_test(columns: list[Any], categories: list[Any], condition: Condition) -> str:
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


def _word_verdict(classes: list[Any], outcome: Outcome) -> str:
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
