"""Checks the estimator's parameters, and turns them into the grower's rules."""

import math
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from skmini._core.validation.parameters import (
    check_choice,
    check_count,
    check_flag,
    check_n_jobs,
    check_number,
)
from skmini.tree._growth.records import NEVER, RULES, Record
from skmini.tree._growth.weights import Weights

if TYPE_CHECKING:
    from skmini.tree._classifier import ID3Classifier


def check_parameters(model: "ID3Classifier") -> None:
    """Refuse parameters that would be wrong for any data."""
    check_choice(model.criterion, "criterion", ("entropy", "gain_ratio", "gini"))
    check_choice(model.pruning, "pruning", (None, "pessimistic"))
    check_flag(model.group_categories, "group_categories")
    _check_share(model.confidence, "confidence", 0.5)
    for name in ("ccp_alpha", "smoothing", "min_impurity_decrease"):
        check_number(getattr(model, name), name)
    check_number(model.min_weight_fraction_leaf, "min_weight_fraction_leaf", maximum=0.5)
    check_count(model.max_depth, "max_depth", optional=True)
    _check_count_or_share(model.min_samples_split, "min_samples_split", 2)
    _check_count_or_share(model.min_samples_leaf, "min_samples_leaf", 1)
    if isinstance(model.max_features, str | None):
        check_choice(model.max_features, "max_features", ("sqrt", "log2", None))
    else:
        _check_count_or_share(model.max_features, "max_features", 1)
    check_n_jobs(model.n_jobs)


def _check_count_or_share(value: Any, name: str, minimum: int) -> None:
    if isinstance(value, Integral):
        check_count(value, name, minimum)
    else:
        _check_share(value, name, 1)


def _check_share(value: Any, name: str, maximum: float) -> None:
    check_number(value, name, maximum=maximum)
    if not value:
        raise ValueError(f"{name} must be above 0; got {value!r}.")


def make_rules(model: "ID3Classifier", weights: Weights, n_columns: int) -> Record:
    """Return a RULES record for these weights."""

    def size(rule: Any) -> int:
        n_rows = weights.total_size / weights.size_unit
        wanted = rule if isinstance(rule, Integral) else math.ceil(rule * n_rows)
        return min(math.ceil(min(int(wanted), NEVER) * weights.size_unit), NEVER)

    rules = np.zeros(1, RULES)[0]
    rules["use_ratio"] = model.criterion == "gain_ratio"
    rules["charge_bits"] = model.pruning == "pessimistic"
    rules["max_depth"] = min(model.max_depth or NEVER, NEVER)
    rules["max_features"] = _count_features(model.max_features, n_columns)
    rules["min_size"] = leaf_size = size(model.min_samples_leaf)
    rules["min_split_size"] = max(size(model.min_samples_split), min(2 * leaf_size, NEVER))
    # A hair less, so that a branch of exactly this share is not lost to rounding.
    min_weight = model.min_weight_fraction_leaf * weights.total_weight
    rules["min_weight"] = math.ceil(min_weight * (1 - 1e-12))
    rules["min_gain"] = model.min_impurity_decrease * weights.total_weight
    rules["weight_unit"] = weights.weight_unit
    return rules


def _count_features(max_features: Any, n_columns: int) -> int:
    if max_features is None:
        return n_columns
    if isinstance(max_features, str):
        return max(1, int({"sqrt": math.sqrt, "log2": math.log2}[max_features](n_columns)))
    count = max_features if isinstance(max_features, Integral) else max_features * n_columns
    return max(1, min(int(count), n_columns))
