"""Using a fitted tree: predicting through each container, showing it, and saving it.

Both sides have a full tree, so that they do the same work.
"""

import pickle
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn import tree as sklearn_tree

import skmini.tree
from benchmarks.harness import Contest, Workload
from benchmarks.tree.peers import scikit_learn_trees
from benchmarks.tree.tables import load
from skmini.tree import ID3Classifier

SETS = ["adult", "covertype-50k", "letter", "continuous 50000x30"]
SHAPES = ["continuous 20000x400", "one-hot 5000x320", "1000 classes 3000x24"]


def workloads() -> Iterator[Workload]:
    for name in SETS:
        contest = partial(call, "predict", name)
        yield Workload(
            f"id3 predict {name}", contest, 2, group="ID3 predict", headline=name == "adult"
        )
    for container in ("array", "polars"):
        contest = partial(call, "predict", "letter", container=container)
        yield Workload(f"id3 predict letter, {container}", contest, 2)
    yield Workload(
        "id3 predict one row letter, array", partial(call, "predict", "letter", 1, "array"), 3
    )
    yield Workload("id3 predict one row adult", partial(call, "predict", "adult", 1))
    for name in SHAPES:
        yield Workload(
            f"id3 predict {name}", partial(call, "predict", name), 2, group="ID3 predict"
        )
    yield Workload("id3 predict sparse", partial(call, "predict", "sparse 10000x30000"))
    for method in ("predict_proba", "decision_path"):
        yield Workload(f"id3 {method} letter", partial(call, method, "letter"), 2)
    yield Workload("id3 explain letter", partial(explain, 1000))
    for kind in ("text", "rules", "table", "dict", "sql", "graphviz"):
        contest = partial(export, f"export_{kind}")
        yield Workload(f"id3 export_{kind} letter", contest, group="ID3 exports")
    yield Workload("id3 plot_tree letter", plot)
    yield Workload("id3 pickle, load and predict one row letter", reload_and_predict)


def _convert(X: Any, container: str | None) -> Any:
    if container == "polars":
        import polars

        return polars.from_pandas(X)
    return np.ascontiguousarray(X, np.float64) if container else X


@cache
def _fitted(name: str, container: str | None = None) -> tuple[Any, ID3Classifier, dict[str, Any]]:
    X, y, *_ = load(name)
    X = _convert(X, container)
    trees = {peer: tree.fit(X, y) for peer, tree in scikit_learn_trees(X, y).items()}
    return X, ID3Classifier(pruning=None).fit(X, y), trees


def _same_grouping(ours: np.ndarray, theirs: np.ndarray) -> bool:
    return abs(len(set(ours)) / len(set(theirs)) - 1) < 0.02


def _mostly_equal(ours: np.ndarray, theirs: np.ndarray) -> bool:
    """Full trees differ on their training rows only where equal rows are of unequal classes."""
    return np.mean(ours == theirs) > 0.999


_AGREEMENTS = {
    "decision_path": lambda ours, theirs: abs(ours.nnz / theirs.nnz - 1) < 0.02,
}


def call(method: str, name: str, n_rows: int | None = None, container: Any = None) -> Contest:
    X, model, trees = _fitted(name, container)
    X = X if n_rows is None else X[:n_rows]
    return Contest(
        partial(getattr(model, method), X),
        {peer: partial(getattr(tree, method), X) for peer, tree in trees.items()},
        _AGREEMENTS.get(method, _mostly_equal),
    )


def explain(n_rows: int) -> Contest:
    """scikit-learn has no such method, so its paths are worded as its manual suggests."""
    X, model, trees = _fitted("letter")
    X, tree = X[:n_rows], trees["scikit-learn"]

    def from_paths() -> list[str]:
        paths, nodes, names = tree.decision_path(X), tree.tree_, list(X)
        features, thresholds = nodes.feature.tolist(), nodes.threshold.tolist()
        return [
            " and ".join(
                f"{names[features[node]]} {'<=' if child == node + 1 else '>'} {thresholds[node]}"
                for node, child in zip(path[:-1].tolist(), path[1:].tolist(), strict=True)
            )
            for path in np.split(paths.indices, paths.indptr[1:-1])
        ]

    return Contest(partial(model.explain, X), {"scikit-learn": from_paths}, _same_grouping)


def export(function: str) -> Contest:
    """scikit-learn's export_text is the nearest that it has to the exports that it lacks."""
    _, model, trees = _fitted("letter")
    theirs = getattr(sklearn_tree, function, sklearn_tree.export_text)
    n_leaves = model.get_n_leaves()

    options = {"table": "letters"} if function == "export_sql" else {"max_depth": 100}

    def shows_every_leaf(ours: Any, theirs: str) -> bool:
        items = ours.splitlines() if isinstance(ours, str) else ours.get("nodes", ours.get("rule"))
        return min(len(items), len(theirs.splitlines())) >= n_leaves

    return Contest(
        partial(getattr(skmini.tree, function), model, **options),
        {"scikit-learn": partial(theirs, trees["scikit-learn"], max_depth=100)},
        shows_every_leaf,
    )


def plot() -> Contest:
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    _, model, trees = _fitted("letter")

    def draw(function: Any, tree: Any) -> int:
        canvas = FigureCanvasAgg(Figure((14, 7)))
        function(tree, max_depth=4, ax=(ax := canvas.figure.add_subplot()))
        canvas.draw()
        return len(ax.texts)

    return Contest(
        partial(draw, skmini.tree.plot_tree, model),
        {"scikit-learn": partial(draw, sklearn_tree.plot_tree, trees["scikit-learn"])},
        lambda ours, theirs: min(ours, theirs) >= 31,
    )


def reload_and_predict() -> Contest:
    """A loaded model lays its tree out on first use, which loading alone does not time."""
    X, model, trees = _fitted("letter")
    ours, theirs = (
        lambda tree=tree: pickle.loads(pickle.dumps(tree)).predict(X[:1])
        for tree in (model, trees["scikit-learn"])
    )
    return Contest(ours, {"scikit-learn": theirs}, np.array_equal)
