"""Fitting: real sets, generated shapes, each option, and inside scikit-learn's meta-estimators."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.model_selection import GridSearchCV

from benchmarks.harness import Contest, Unavailable, Workload
from benchmarks.tree.peers import scikit_learn_trees, with_prefix
from benchmarks.tree.tables import Table, load
from skmini._core.parallel import Executor
from skmini.tree import ID3Classifier

REAL_SETS = ["adult", "connect-4", "covertype-50k", "letter", "fashion-mnist"]
SHAPES = [
    "continuous 2000x20",
    "continuous 300x5000",
    "100 classes 10000x30",
    "missing 30000x12",
    "sparse 10000x30000",
    "postcodes 10000x500",
    "one-hot 5000x320",
    "boolean frame 5000x320",
]
DRAWN = {"max_features": "sqrt", "random_state": 0}  # as a random forest grows its trees
# Options that scikit-learn's tree shares.
OPTIONS: list[dict[str, Any]] = [
    {"criterion": "gini"},
    {"max_depth": 1},
    {"max_leaf_nodes": 16},
    DRAWN,
    {"class_weight": "balanced"},
]


def workloads() -> Iterator[Workload]:
    for name in REAL_SETS:
        is_headline = name in ("adult", "covertype-50k")
        group = "ID3 fit on real data"
        yield Workload(f"id3 fit {name}", partial(fit, name), 5, group=group, headline=is_headline)
    for n_rows, depth in [(100_000, 6), (100_000, 12), (1_000_000, 6), (1_000_000, 12)]:
        name = f"continuous {n_rows}x30"
        contest, is_headline = (
            partial(one_boosted_tree, name, depth),
            (n_rows, depth) == (10**6, 12),
        )
        yield Workload(
            f"id3 fit {name} max_depth={depth}",
            contest,
            2,
            group="ID3 fit beside one LightGBM tree",
            headline=is_headline,
        )
    yield Workload("id3 fit adult pruning=None", partial(fit, "adult", {"pruning": None}), 5)
    for name in SHAPES:
        yield Workload(f"id3 fit {name}", partial(fit, name), group="ID3 fit on other shapes")
    for name in ("continuous 2000x1000", "sparse 5000x20000"):
        contest = partial(fit, name, DRAWN | {"pruning": None}, DRAWN)
        yield Workload(f"id3 fit {name} {_label(DRAWN)}", contest)
    for options in OPTIONS:
        contest = partial(fit, "letter", options, options)
        yield Workload(f"id3 fit letter {_label(options)}", contest, group="ID3 fit with options")
    yield Workload("id3 fit letter, fractional weights", weighted)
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
        as_accurate(table),
    )


def one_boosted_tree(name: str, max_depth: int) -> Contest:
    """LightGBM bins its columns, and that is counted. Its one step is a full one."""
    try:
        import lightgbm
    except ImportError as error:
        raise Unavailable("install lightgbm") from error
    table = load(name)
    peer = lightgbm.LGBMClassifier(
        n_estimators=1,
        learning_rate=1,
        max_depth=max_depth,
        num_leaves=2**max_depth,
        n_jobs=Executor().size,
        force_col_wise=True,  # which spares it a trial of both ways
        verbose=-1,
    )
    ours = partial(ID3Classifier(max_depth=max_depth).fit, table.X, table.y)
    return Contest(ours, {"LightGBM": partial(peer.fit, table.X, table.y)}, as_accurate(table))


def weighted() -> Contest:
    weights = np.random.default_rng(0).lognormal(sigma=0.5, size=len(load("letter").y))
    return fit("letter", sample_weight=weights)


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
        partial(ID3Classifier(pruning=None).cost_complexity_pruning_path, X, y),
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
