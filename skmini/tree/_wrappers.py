"""Finds the tree in a pipeline, a search or a threshold wrapper, and how they change its use."""

from copy import copy
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.validation import check_is_fitted

from skmini._core.base import snapshot
from skmini.tree._classifier import ID3Classifier
from skmini.tree._export.description import Description


class Unwrapped(NamedTuple):
    """A tree with its wrappers' names and decisions, and the features that a pipeline computes."""

    description: Description
    computed: frozenset[int]
    path: str  # how a user reaches the tree, such as "model.best_estimator_[-1]"


def unwrap(model: Any, path: str = "model", steps: tuple[Any, ...] = ()) -> Unwrapped:
    """Return the tree in a model. `path` is how a user reaches it, and `steps` come before it."""
    if isinstance(model, ID3Classifier):
        return Unwrapped(*_name_features(snapshot(model)._describe(), steps), path)
    if isinstance(model, FrozenEstimator):
        return unwrap(model.estimator, f"{path}.estimator", steps)
    if isinstance(model, Pipeline):
        return unwrap(model[-1], f"{path}[-1]", (*steps, *_flatten(model[:-1])))
    if isinstance(model, FixedThresholdClassifier | TunedThresholdClassifierCV):
        if isinstance(model, TunedThresholdClassifierCV):
            check_is_fitted(model)
        inner = "estimator_" if hasattr(model, "estimator_") else "estimator"
        description, computed, path = unwrap(getattr(model, inner), f"{path}.{inner}", steps)
        decided = _Thresholded().fit(model, description)
        return Unwrapped(description._replace(probabilities=decided), computed, path)
    if isinstance(model, BaseEstimator) and hasattr(model, "refit") and hasattr(model, "cv"):
        check_is_fitted(model)
        if not hasattr(model, "best_estimator_"):
            raise ValueError(f"{path} kept no tree. Fit the search again with refit=True.")
        return unwrap(model.best_estimator_, f"{path}.best_estimator_", steps)
    members = {
        "estimators_": "estimators_[0]",
        "calibrated_classifiers_": "calibrated_classifiers_[0].estimator",
        "estimator_": "estimator_",
    }
    hints = [
        f" For a tree inside it, which may predict otherwise, pass {path}.{member}."
        for attribute, member in members.items()
        if hasattr(model, attribute)
    ]
    raise TypeError(
        "Expected a fitted ID3Classifier, alone or in a pipeline, a search or a threshold "
        f"classifier, but {path} is a {type(model).__name__}.{''.join(hints[:1])}"
    )


class _Thresholded(ClassifierMixin, BaseEstimator):
    """A tree's probabilities, with the decisions of a threshold wrapper once `fit` has seen it.

    The wrapper's own `predict` decides, with this object as its classifier and nodes as its rows.
    """

    def fit(self, wrapper: Any, description: Description) -> Any:
        self.classes_, self.of = description.classes, description.probabilities.of
        stand_in = copy(wrapper)
        stand_in.estimator_ = self
        labels = stand_in.predict(np.arange(len(description.tree.parent)))
        self.most_likely = (labels != self.classes_[:1]).astype(np.intp).take
        return self

    def predict_proba(self, nodes: np.ndarray) -> np.ndarray:
        return self.of(nodes)


def _name_features(
    description: Description, steps: tuple[Any, ...]
) -> tuple[Description, frozenset[int]]:
    """Return the tree with the names that a pipeline gives it, and the features that are new."""
    if not steps:
        return description, frozenset()
    names = columns = _input_names(steps[0])
    try:
        for step in steps:
            names = _output_names(step, names)
    except AttributeError:  # the step has no get_feature_names_out
        names = [f"{name} (after {type(step).__name__})" for name in description.names()]
    given = set(columns)
    computed = frozenset(at for at, name in enumerate(names) if name not in given)
    return description._replace(feature_names=names), computed


def _input_names(step: Any) -> list[str]:
    if hasattr(step, "feature_names_in_"):
        return list(step.feature_names_in_)
    return [f"x{at}" for at in range(getattr(step, "n_features_in_", 0))]


def _output_names(step: Any, names: list[str]) -> list[str]:
    """Return the names of a step's outputs. Only a column that is left as it was keeps its name."""
    name_of = dict(zip(_input_names(step), names, strict=False))

    def rename(transformer: Any, output: str) -> str:
        changes = [each for each in _flatten(transformer) if not isinstance(each, SelectorMixin)]
        if output not in name_of:
            return str(output)
        after = f" (after {', '.join(type(each).__name__ for each in changes)})"
        return name_of[output] + after * bool(changes)

    if not isinstance(step, ColumnTransformer):
        return [rename(step, output) for output in step.get_feature_names_out()]
    twin = copy(step)
    twin.verbose_feature_names_out = lambda key, output: rename(
        step.named_transformers_[key], output
    )
    return twin.get_feature_names_out().tolist()


def _flatten(step: Any) -> list[Any]:
    """Return the transformers in a step, without "passthrough" and its like, or samplers."""
    if isinstance(step, Pipeline):
        return [each for _, inner in step.steps for each in _flatten(inner)]
    is_identity = isinstance(step, FunctionTransformer) and step.func is None
    return [step] if hasattr(step, "transform") and not is_identity else []
