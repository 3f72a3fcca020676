"""Fits a tree to encoded arrays: settles the parameters that are "auto", grows, and prunes."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from skmini._core.parallel import Executor
from skmini.tree._growth.assembly import assemble_tree
from skmini.tree._growth.columns.layout import Features
from skmini.tree._growth.criterion import CRITERIA
from skmini.tree._growth.grower import grow_tree
from skmini.tree._growth.interactions import find_hints
from skmini.tree._growth.weights import Weights, scale_to_effective_size, weigh_rows
from skmini.tree._model import pruning
from skmini.tree._model.counts import RowCounts
from skmini.tree._model.predictor import Queries, find_nodes, make_predictor
from skmini.tree._model.tree import Tree

TEXTBOOK_ROWS = 50  # up to here, pruning="auto" does not prune
LONG_TABLE = 100_000  # rows, from which criterion="auto" is entropy, whose search can skip more
_WIDE_TABLE, _SPARSE_SHARE = 500, 0.1  # columns, and cells that are not 0
_TEXTBOOK = {"criterion": "entropy", "group_categories": False, "min_samples_leaf": 1}
_PRUNED = {"criterion": "auto", "group_categories": True, "min_samples_leaf": 2}

# These were chosen on the tables SEVEN and TUNING of `benchmarks.tree.collection`.
_NOISE_PRICE, _SHORT_NOISE_PRICE, _SHORT_TABLE = 5.0, 14.0, 20_000
_SMOOTHING, _SMOOTHING_PER_ERROR_RATE = 1, 50
_SPARE_DEPTH = 4  # levels beyond those of a balanced tree of `max_leaf_nodes`


class Fitted(NamedTuple):
    """A tree, its smoothing, and its rows if its own counts are weighted otherwise."""

    tree: Tree
    smoothing: float
    row_counts: RowCounts | None


def fit_tree(
    features: Features,
    classes: np.ndarray,
    n_classes: int,
    sample_weight: np.ndarray | None,
    class_weight: np.ndarray | None,
    parameters: Mapping[str, Any],
    executor: Executor,
) -> Fitted:
    """Fit a tree. `parameters` are the estimator's, checked, with a `seed` added."""
    kept, weights = weigh_rows(classes, sample_weight, class_weight)
    used, labels, repeats, row_unit = features, classes, sample_weight, weights.weight_unit
    if kept is not None:
        used = features._replace(numbers=features.numbers[kept], codes=features.codes[kept])
        labels, repeats = classes[kept], None if repeats is None else repeats[kept]
    options = _settle(parameters, used, weights)
    if options["pruning"] == "auto":
        weights = scale_to_effective_size(weights, labels, n_classes, repeats, TEXTBOOK_ROWS)
    tree = _best_tree(used, labels, n_classes, weights, options, executor)

    smoothing = options["smoothing"]
    if isinstance(smoothing, str):
        noise = _SMOOTHING_PER_ERROR_RATE * pruning.error_rate(tree)
        smoothing = _SMOOTHING + noise if options["pruning"] == "auto" else 0
    if class_weight is None:
        row_counts = None if row_unit == tree.weight_unit else RowCounts.of_tree(tree, row_unit)
    else:
        predictor = make_predictor(tree, features.schema.is_categorical)
        nodes = find_nodes(predictor, Queries(features.numbers, features.codes), executor)
        row_counts = RowCounts.of_rows(nodes, classes, sample_weight)
    return Fitted(tree, float(smoothing), row_counts)


def _best_tree(
    features: Features,
    classes: np.ndarray,
    n_classes: int,
    weights: Weights,
    options: Mapping[str, Any],
    executor: Executor,
) -> Tree:
    """Grow and prune a tree for each of the options' criteria, and return the best."""
    trees = []
    for criterion in options["criteria"]:
        settled = {**options, "criterion": criterion}
        job = features, classes, n_classes, weights, settled, executor
        growths = [grow_tree(*job)]
        if options["pruning"] == "auto":
            hints = find_hints(growths[0], features, classes, weights, options["max_depth"])
            growths += [grow_tree(*job, hints)] if len(hints.nodes) else []
        trees += [
            _prune(assemble_tree(each, features, classes, weights), settled) for each in growths
        ]
    if len(trees) == 1:
        return trees[0]
    return min(trees, key=lambda tree: pruning.training_cost(tree) + len(tree.parent))


def _settle(parameters: Mapping[str, Any], features: Features, weights: Weights) -> dict[str, Any]:
    """Resolve "auto" for these rows. It stays only for automatic pruning and its criterion."""
    options, n_rows = dict(parameters), round(weights.total_weight / weights.weight_unit)
    max_depth, max_leaves = options["max_depth"], options["max_leaf_nodes"]
    options["ids_last"] = options["pruning"] == "auto"
    if options["pruning"] == "auto" and n_rows <= TEXTBOOK_ROWS:
        options["pruning"] = None
    is_auto = options["pruning"] == "auto"
    for name, value in (_PRUNED if is_auto else _TEXTBOOK).items():
        options[name] = value if parameters[name] == "auto" else parameters[name]

    # Boosting needs a split even where none is significant, and asks for it by a depth.
    options["keep_root"] = is_auto and max_depth is not None
    # On word counts, a gain ratio would split off one rare word at a time, in a chain.
    is_text = options["criterion"] in ("auto", "gain_ratio") and _is_wide_and_sparse(
        features.numbers
    )
    options["least_share_of_best_gain"] = 0.5 * is_text
    options["criteria"] = [options["criterion"]]
    if options["criterion"] == "auto":
        if max_leaves:
            options["criteria"] = ["entropy", "gini"]
        elif is_text or n_rows >= LONG_TABLE or (max_depth or math.inf) < math.log2(n_rows):
            options["criteria"] = ["entropy"]  # whose even splits also make the most of a depth
    if max_leaves and is_auto:
        depth = min(max_leaves - 1, math.ceil(math.log2(max_leaves)) + _SPARE_DEPTH)
        options["max_depth"] = min(max_depth or depth, depth)
    return options


def _is_wide_and_sparse(numbers: Any) -> bool:
    if numbers.shape[1] < _WIDE_TABLE:
        return False
    n_nonzero = np.count_nonzero(numbers if isinstance(numbers, np.ndarray) else numbers.data)
    return bool(n_nonzero <= _SPARSE_SHARE * math.prod(numbers.shape))


def _prune(tree: Tree, options: Mapping[str, Any]) -> Tree:
    if options["pruning"]:
        price, bits = _NOISE_PRICE, 0.0
        if options["pruning"] == "auto":
            price = _SHORT_NOISE_PRICE if tree.weight[0] < _SHORT_TABLE else _NOISE_PRICE
            # Where no class has half of the rows, those of a leaf less often agree by chance.
            price *= min(1, 2 * (1 - tree.errors[0] / tree.weight[0]))
            bit = CRITERIA[options["criterion"]].kind.gain_of_a_bit(tree.impurity, n_classes=2)
            bits = tree.gain * tree.weight / np.where(tree.gain, bit, 1)
        tree = pruning.prune_pessimistically(
            tree, options["confidence"], price, bits, options["keep_root"]
        )
    if options["ccp_alpha"]:
        tree = pruning.prune_by_cost(tree, options["ccp_alpha"])
    if options["max_leaf_nodes"]:
        tree = pruning.prune_to_size(tree, options["max_leaf_nodes"])
    return tree
