"""Fits a tree to encoded arrays: settles the parameters that are "auto", grows, and prunes."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from skmini._core.parallel import Executor
from skmini.tree._growth.assembly import assemble_tree
from skmini.tree._growth.columns.layout import Features
from skmini.tree._growth.grower import grow_tree
from skmini.tree._growth.interactions import find_hints
from skmini.tree._growth.weights import Weights, count_evidence, weigh_rows
from skmini.tree._model import pruning
from skmini.tree._model.tree import Tree

TEXTBOOK_ROWS = 50  # up to here, pruning="auto" does not prune
LONG_TABLE = 100_000  # rows, from which criterion="auto" is entropy, whose search can skip more
_WIDE_TABLE, _SPARSE_SHARE = 500, 0.1  # columns, and cells that are not 0
_TEXTBOOK = {"criterion": "entropy", "group_categories": False, "min_samples_leaf": 1}
_PRUNED = {"criterion": "auto", "group_categories": True, "min_samples_leaf": 2}

# These were chosen on the tables SEVEN and TUNING of `benchmarks.tree.collection`.
_NOISE_PRICE, _SHORT_NOISE_PRICE, _SHORT_TABLE = 5, 14, 20_000
_SMOOTHING, _SMOOTHING_PER_ERROR_RATE = 1, 50
_ROWS_PER_LEAF = 100
_SPARE_DEPTH = 4  # levels beyond those of a balanced tree of `max_leaf_nodes`


class Fitted(NamedTuple):
    """A tree, and what it takes to read its class weights."""

    tree: Tree
    smoothing: float
    class_scale: np.ndarray | None


def fit_tree(
    features: Features,
    classes: np.ndarray,
    n_classes: int,
    sample_weight: np.ndarray | None,
    class_weight: np.ndarray | None,
    parameters: Mapping[str, Any],
    executor: Executor,
) -> Fitted:
    """Return the tree for the estimator's checked `parameters`, and a `seed` among them."""
    kept, weights = weigh_rows(classes, sample_weight, class_weight)
    if kept is not None:
        features = features._replace(numbers=features.numbers[kept], codes=features.codes[kept])
        classes = classes[kept]
        sample_weight = None if sample_weight is None else sample_weight[kept]
    options = _settle(parameters, features, weights)
    if options["pruning"] == "auto":
        weights = count_evidence(weights, classes, n_classes, sample_weight, TEXTBOOK_ROWS)

    def grow(criterion: str) -> Tree:
        job = features, classes, n_classes, weights, options | {"criterion": criterion}, executor
        growths = [grow_tree(*job)]
        if options["pruning"] == "auto":
            hints = find_hints(growths[0], features, classes, weights, options["max_depth"])
            growths += [grow_tree(*job, hints)] if len(hints.nodes) else []
        trees = [
            _prune(assemble_tree(each, features, classes, weights), options) for each in growths
        ]
        return _cheapest(trees, node_price=1)

    first, *others = options["criteria"]
    tree, max_leaves = grow(first), options["max_leaf_nodes"]
    if max_leaves and (first != "auto" or np.count_nonzero(tree.column < 0) > max_leaves):
        cuts = [pruning.prune_to_size(each, max_leaves) for each in (tree, *map(grow, others))]
        tree = _cheapest(cuts, node_price=0)
    smoothing = options["smoothing"]
    if isinstance(smoothing, str):
        noise = _SMOOTHING_PER_ERROR_RATE * pruning.error_rate(tree)
        smoothing = _SMOOTHING + noise if options["pruning"] == "auto" else 0
    return Fitted(tree, float(smoothing), weights.class_scale)


def _cheapest(trees: list[Tree], node_price: float) -> Tree:
    if len(trees) == 1:
        return trees[0]
    return min(trees, key=lambda tree: pruning.training_cost(tree) + node_price * len(tree.parent))


def _settle(parameters: Mapping[str, Any], features: Features, weights: Weights) -> dict[str, Any]:
    """Return the parameters as they apply to these rows. "auto" is left where it is a method."""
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
    is_text = is_auto and _is_wide_and_sparse(features.numbers)
    options["least_share_of_best_gain"] = 0.5 * is_text
    options["criteria"] = [options["criterion"]]
    if options["criterion"] == "auto":
        if max_leaves:
            may_fit = n_rows <= _ROWS_PER_LEAF * max_leaves  # the usual tree may need no cut
            options["criteria"] = ["auto"] * may_fit + ["entropy", "gini"]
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
        keep_gains = options["pruning"] == "auto"
        is_short = keep_gains and tree.weight[0] < _SHORT_TABLE
        price = _SHORT_NOISE_PRICE if is_short else _NOISE_PRICE
        tree = pruning.prune_pessimistically(
            tree, options["confidence"], price, keep_gains, options["keep_root"]
        )
    if options["ccp_alpha"]:
        tree = pruning.prune_by_cost(tree, options["ccp_alpha"])
    return tree
