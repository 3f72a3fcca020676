"""Turns the estimator's parameters into the units of the growing kernels."""

import math
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from skmini.tree._growth.criterion import CRITERIA
from skmini.tree._growth.records import NEVER, PARAMS, Record
from skmini.tree._growth.weights import Weights


def make_params(options: Mapping[str, Any], weights: Weights, n_columns: int) -> Record:
    """Return the PARAMS record for checked parameters, by name, and these weights."""

    def size(rule: Any) -> int:
        n_rows = weights.total_size / weights.size_unit
        wanted = rule if isinstance(rule, Integral) else math.ceil(rule * n_rows)
        return min(math.ceil(min(int(wanted), NEVER) * weights.size_unit), NEVER)

    params = np.zeros(1, PARAMS)[0]
    scoring = CRITERIA[options["criterion"]]
    _, params["is_ratio"], params["extra_bits"], params["inherited_rows"] = scoring
    params["use_penalty"], params["keep_root"] = bool(options["pruning"]), options["keep_root"]
    params["least_share"] = options["least_share_of_best_gain"]
    params["max_branches"] = min(options["max_leaf_nodes"] or NEVER, NEVER)
    params["max_groups"] = 2 if options["pruning"] == "auto" else params["max_branches"]
    params["max_depth"] = min(options["max_depth"] or NEVER, NEVER)
    params["max_features"] = _count_features(options["max_features"], n_columns)
    params["inherited_rows"] *= params["max_features"] == n_columns  # undrawn columns have no gain
    params["min_size"] = leaf_size = size(options["min_samples_leaf"])
    params["min_split_size"] = max(size(options["min_samples_split"]), min(2 * leaf_size, NEVER))
    # A hair less, so that a branch of exactly this share is not lost to rounding.
    min_weight = options["min_weight_fraction_leaf"] * weights.total_weight
    params["min_weight"] = math.ceil(min_weight * (1 - 1e-12))
    if options["pruning"] == "auto" and leaf_size > size(1):
        # One stray row cannot have a leaf of its own, so pruning would undo any split for it.
        params["min_errors"] = int(weights.weight_unit * (1 + 1e-12))
    params["min_gain"] = options["min_impurity_decrease"] * weights.total_weight
    params["weight_unit"] = weights.weight_unit
    return params


def _count_features(max_features: Any, n_columns: int) -> int:
    if max_features is None:
        return n_columns
    if isinstance(max_features, str):
        return max(1, int({"sqrt": math.sqrt, "log2": math.log2}[max_features](n_columns)))
    count = max_features if isinstance(max_features, Integral) else max_features * n_columns
    return max(1, min(int(count), n_columns))
