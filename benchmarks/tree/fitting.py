"""Fitting: real sets, generated shapes, each option, and inside scikit-learn's meta-estimators."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.model_selection import GridSearchCV

from benchmarks.harness import Contest, Workload
from benchmarks.tree.peers import RECOMMENDED, scikit_learn_trees, with_prefix
from benchmarks.tree.tables import Table, load
from skmini.tree import ID3Classifier

REAL_SETS = ["adult", "connect-4", "covertype-50k", "letter", "fashion-mnist"]
SHAPES = [
    "continuous 100x4",
    "continuous 2000x20",
    "continuous 1000000x4",
    "continuous 300x5000",
    "100 classes 10000x30",
    "missing 30000x12",
    "sparse 10000x30000",
    "postcodes 10000x500",
    "continuous 60x4000",
    "one-hot 5000x320",
    "boolean array 300x2000",
    "boolean frame 5000x320",
    "sparse one-hot 10000x800",
]
# As a random forest grows its trees.
DRAWN_SHAPES = [
    "continuous 120x5000",
    "continuous 2000x1000",
    "one-hot 5000x1000",
    "sparse 5000x20000",
]
DRAWN = {"max_features": "sqrt", "random_state": 0}
# Options that scikit-learn's tree shares.
OPTIONS: list[dict[str, Any]] = [
    {"criterion": "gini"},
    {"max_depth": 1},
    {"max_depth": 5},
    {"min_samples_leaf": 20},
    {"min_samples_split": 0.01},
    {"min_weight_fraction_leaf": 0.01},
    {"min_impurity_decrease": 0.001},
    DRAWN,
    {"class_weight": "balanced"},
    {"ccp_alpha": 0.001},
]
# Options that it lacks, timed against its default.
OWN_OPTIONS: list[dict[str, Any]] = [
    {"criterion": "gain_ratio"},
    {"group_categories": True},
    {"pruning": "pessimistic"},
    {"smoothing": 4},
    {"categorical_features": "all"},
]


def workloads() -> Iterator[Workload]:
    for name in REAL_SETS:
        is_headline = name in ("adult", "covertype-50k")
        group = "ID3 fit on real data"
        yield Workload(f"id3 fit {name}", partial(fit, name), 5, group=group, headline=is_headline)
    yield Workload("id3 fit continuous 200000x30", partial(fit, "continuous 200000x30"), 30)
    for name in [*REAL_SETS, "continuous 200000x30"]:
        yield Workload(f"id3 fit recommended {name}", partial(recommended, name), 0.5)
    for name in SHAPES:
        yield Workload(f"id3 fit {name}", partial(fit, name))
    for name in DRAWN_SHAPES:
        yield Workload(f"id3 fit {name} {_label(DRAWN)}", partial(fit, name, DRAWN, DRAWN))
    for options in OPTIONS:
        yield Workload(
            f"id3 fit letter {_label(options)}", partial(fit, "letter", options, options)
        )
    for options in OWN_OPTIONS:
        yield Workload(f"id3 fit adult {_label(options)}", partial(fit, "adult", options))
    for kind in ("whole", "fractional"):
        for name in ("continuous 20000x25", "letter"):
            yield Workload(f"id3 fit {name}, {kind} weights", partial(weighted, name, kind))
    yield Workload("id3 GridSearchCV credit-g", grid_search, 3)
    yield Workload("id3 cost_complexity_pruning_path letter", pruning_path)
    yield Workload("id3 in BaggingClassifier letter", partial(ensemble, BaggingClassifier, None))
    yield Workload("id3 in AdaBoostClassifier letter", partial(ensemble, AdaBoostClassifier, 6))


def _label(options: dict[str, Any]) -> str:
    return "{}={}".format(*next(iter(options.items())))


def as_accurate(table: Table, margin: float = 0.05) -> Callable[[Any, Any], bool]:
    """Trees break ties and split categories in their own ways, so only their scores can agree."""
    margin += 1 / np.sqrt(len(table.y))

    def agree(ours: Any, theirs: Any) -> bool:
        scores = [model.score(table.X_test, table.y_test) for model in (ours, theirs)]
        return scores[0] >= scores[1] - margin

    return agree


def fit(name: str, ours: Any = None, theirs: Any = None, **fit_arguments: Any) -> Contest:
    table = load(name)
    trees = scikit_learn_trees(table.X, table.y, **(theirs or {}))
    return Contest(
        partial(ID3Classifier(**(ours or {})).fit, table.X, table.y, **fit_arguments),
        {
            peer: partial(tree.fit, table.X, table.y, **fit_arguments)
            for peer, tree in trees.items()
        },
        # A pruned tree is meant to fit its training rows less closely than a full one.
        as_accurate(table, 0.15 if ours and "pruning" in ours else 0.05),
    )


def recommended(name: str) -> Contest:
    table = load(name)
    return Contest(
        partial(ID3Classifier(**RECOMMENDED).fit, table.X, table.y),
        {"ID3's default": partial(ID3Classifier().fit, table.X, table.y)},
        lambda ours, default: ours.get_n_leaves() < default.get_n_leaves(),
    )


def weighted(name: str, kind: str) -> Contest:
    rng, n_rows = np.random.default_rng(0), len(load(name).y)
    weights = rng.poisson(1, n_rows) if kind == "whole" else rng.lognormal(size=n_rows)
    return fit(name, sample_weight=weights)


def grid_search() -> Contest:
    X, y, *_ = load("credit-g")
    grid = {"max_depth": [2, 4, 8, None], "min_samples_leaf": [1, 5, 20]}
    trees = scikit_learn_trees(X, y)
    searches = {peer: GridSearchCV(tree, with_prefix(tree, grid)) for peer, tree in trees.items()}
    return Contest(
        partial(GridSearchCV(ID3Classifier(), grid).fit, X, y),
        {peer: partial(search.fit, X, y) for peer, search in searches.items()},
        lambda ours, theirs: ours.best_score_ >= theirs.best_score_ - 0.03,
    )


def pruning_path() -> Contest:
    X, y, *_ = load("letter")
    (tree,) = scikit_learn_trees(X, y).values()
    return Contest(
        partial(ID3Classifier().cost_complexity_pruning_path, X, y),
        {"scikit-learn": partial(tree.cost_complexity_pruning_path, X, y)},
        lambda ours, theirs: np.allclose(ours.ccp_alphas[-10:], theirs.ccp_alphas[-10:]),
    )


def ensemble(kind: Any, max_depth: int | None) -> Contest:
    table = load("letter")
    (tree,) = scikit_learn_trees(table.X, table.y, max_depth=max_depth).values()
    ours, theirs = (
        partial(kind(member, n_estimators=10, random_state=0).fit, table.X, table.y)
        for member in (ID3Classifier(max_depth=max_depth), tree)
    )
    return Contest(ours, {"scikit-learn": theirs}, as_accurate(table))
