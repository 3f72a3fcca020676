"""The part of a fitted tree that an export shows, with its names, predictions and rules."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from skmini._core.data.cells import normalize
from skmini._core.data.features import Feature
from skmini.tree._export.conditions import (
    Condition,
    branch_conditions,
    from_arrays,
    path_conditions,
    unmatched_condition,
)
from skmini.tree._export.description import Description
from skmini.tree._export.strings import amount, format_condition, percent, quote
from skmini.tree._model.counts import ClassCounts, RowCounts
from skmini.tree._model.tree import NO_COLUMN

Names = Sequence[Any] | Mapping[Any, Any] | None


class Outcome(NamedTuple):
    """The class that a node predicts, its training rows, and the share of them in that class."""

    class_: int
    support: float
    confidence: float


class Formatter:
    """A fitted tree with names for its features and classes, cut below the nodes not `is_open`.

    Nodes are numbered as in the cut `tree`, and `ids` has their numbers in the model. The
    ancestors of an open node must be open.
    """

    def __init__(
        self,
        description: Description,
        feature_names: Names = None,
        class_names: Names = None,
        is_open: np.ndarray | None = None,
    ) -> None:
        self.description, self.features = description, description.schema.features
        self.tree = whole = description.tree
        self.ids = np.arange(len(whole.parent))
        self.n_hidden = np.zeros(len(whole.parent), int)  # the leaves that were cut off below each
        if is_open is not None and (is_cut := ~is_open & (whole.column != NO_COLUMN)).any():
            self.tree = whole.cut(is_cut)
            self.ids = self.ids[np.append(True, is_open[whole.parent[1:]])]
            leaves_up_to = (whole.column == NO_COLUMN).cumsum()
            self.n_hidden = (is_cut * (leaves_up_to[whole.end - 1] - leaves_up_to))[self.ids]
        self.is_leaf = self.tree.column == NO_COLUMN
        self.conditions = branch_conditions(self.tree)
        ended = description.row_counts or RowCounts.of_tree(whole, whole.weight_unit)
        shown_in = self.ids.searchsorted(ended.nodes, "right") - 1
        self.counts = ClassCounts(self.tree, ended._replace(nodes=shown_in))
        self._parents = self.tree.parent.tolist()

        self.feature_names = _choose_names(
            feature_names, description.names(), "feature_names", not description.feature_names
        )
        self.class_names = _choose_names(class_names, list(description.classes), "class_names")
        # Many nodes share a condition or an outcome, which is formatted only once.
        self.condition = cache(partial(_format_condition, self.feature_names, self.features, False))
        self._clause = cache(partial(_format_condition, self.feature_names, self.features, True))
        self.outcome = cache(partial(_format_outcome, self.class_names))

    def predict(self, nodes: np.ndarray) -> np.ndarray:
        """Return the position of the class that each node predicts."""
        return self.description.probabilities.most_likely(self.ids[nodes])

    def probability(self, nodes: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Return what `predict_proba` gives each node for its class."""
        n_batches = 1 + len(nodes) * len(self.class_names) // 2**22  # bounds the memory
        batches = np.array_split(np.stack([self.ids[nodes], classes]), n_batches, axis=1)
        of = self.description.probabilities.of
        return np.concatenate([of(ids)[np.arange(len(ids)), chosen] for ids, chosen in batches])

    def outcomes(self, nodes: np.ndarray) -> list[Outcome]:
        """Return what each node predicts."""
        classes, support = self.predict(nodes), self.counts.reached[nodes]
        confidence = self.counts.of(nodes, classes) / support
        return from_arrays(Outcome, classes, support, confidence)

    def paths(self, nodes: np.ndarray) -> Iterator[dict[int, Condition]]:
        """Yield what the path to each node, given in rising order, requires of each feature."""
        return path_conditions(nodes.tolist(), self._parents, self.conditions)

    def unmatched(self, node: int, path: dict[int, Condition]) -> Condition | None:
        """Return the condition of the rows that stop at an inner node, if any can."""
        branches = [self.conditions[child] for child in self.tree.children(node)]
        return unmatched_condition(branches, path.get(branches[0].column))

    def premises(self, nodes: np.ndarray) -> dict[int, str]:
        """Return the conditions of the rows that end in each node, given in rising order.

        An inner node in which no row can end is left out.
        """
        premises = {}
        for node, is_leaf, path in zip(
            nodes.tolist(), self.is_leaf[nodes].tolist(), self.paths(nodes), strict=True
        ):
            if not is_leaf:
                if (unmatched := self.unmatched(node, path)) is None:
                    continue
                path = path | {unmatched.column: unmatched}
            premises[node] = " and ".join(map(self._clause, path.values()))
        return premises

    def all_premises(self) -> dict[int, str]:
        """Return the premises of the leaves, and then of the inner nodes."""
        premises = self.premises(np.arange(len(self.ids)))
        return {
            leaf: premises.pop(leaf) for leaf in np.flatnonzero(self.is_leaf).tolist()
        } | premises

    def rules(self, nodes: np.ndarray | None = None) -> list[str]:
        """Return the rules of some nodes in which rows end, given in rising order, or of all."""
        premises, rules = self.all_premises() if nodes is None else self.premises(nodes), []
        nodes = np.fromiter(premises, np.intp)
        for premise, outcome, is_leaf, n_hidden in zip(
            premises.values(),
            self.outcomes(nodes),
            self.is_leaf[nodes].tolist(),
            self.n_hidden[nodes].tolist(),
            strict=True,
        ):
            start = f"if {premise} then" if premise else "always"
            rules.append(f"{start} {self.outcome(outcome, is_leaf, n_hidden)}")
        return rules


def _format_condition(
    names: list[Any], features: list[Feature], in_rule: bool, condition: Condition
) -> str:
    text = format_condition(names[condition.column], features[condition.column], condition)
    return f"({text})" if in_rule and text.endswith(" or missing") else text


def _format_outcome(class_names: list[Any], outcome: Outcome, is_leaf: bool, n_hidden: int) -> str:
    name = quote(class_names[outcome.class_])
    support, confidence = amount(outcome.support), percent(outcome.confidence)
    if not is_leaf:
        return f"{name} (matches no branch; {confidence} of the {support} rows at this split)"
    cut = f" ... {n_hidden:,} leaves not shown" if n_hidden else ""
    return f"{name} (support {support}, confidence {confidence}){cut}"


def _choose_names(given: Any, own: list[Any], parameter: str, may_reorder: bool = False) -> list:
    """Return the given names, or else the model's own, as text or Python numbers."""
    if given is None:
        return list(map(_as_name, own))
    if isinstance(given, Mapping):
        renamed, keys = {normalize(key): given[key] for key in given}, list(map(normalize, own))
        if unknown := renamed.keys() - keys:
            raise ValueError(f"{parameter} renames {unknown.pop()!r}, which is not in {keys}.")
        return [_as_name(renamed.get(key, key)) for key in keys]
    is_list = isinstance(given, Sequence) or np.ndim(given) == 1
    if not is_list or isinstance(given, str) or len(given) != len(own):
        raise ValueError(
            f"{parameter} must be a list of {len(own)} names, or a dict; got {given!r}."
        )
    names, own = list(map(_as_name, given)), list(map(_as_name, own))
    taken = {str(name).lower() for name in own}
    for name, old in zip(names, own, strict=True):
        if not may_reorder and str(old).lower() != str(name).lower() in taken:
            raise ValueError(
                f"{parameter} would show {old!r} as {name!r}, which is the name of another. List "
                f"the names in the order of {own}, or pass a dict from each of these to its name."
            )
    return names


def _as_name(name: Any) -> Any:
    if isinstance(name, float | np.floating):
        return float(name)
    plain = normalize(name)
    return plain if isinstance(plain, str | int | float) else str(name)
