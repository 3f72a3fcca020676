"""Compares the default tree's accuracy and size with its peers', on the same folds.

python -m benchmarks.tree.accuracy [seven] [tuning] [aside] [leaves] [clutter] [telco] [rare]
"""

import argparse
import warnings
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import cross_val_score

from benchmarks.tree import collection
from benchmarks.tree.peers import scikit_learn_trees
from skmini.tree import ID3Classifier


def cross_validate(model: ID3Classifier, X: pd.DataFrame, y: pd.Series, folds: Any) -> pd.Series:
    """Return the mean accuracy in %, leaves, log loss and importance of the last column."""
    scores = []
    for train, test in folds:
        probabilities = model.fit(X.iloc[train], y.iloc[train]).predict_proba(X.iloc[test])
        is_true = y.iloc[test].to_numpy()[:, None] == model.classes_
        accuracy = is_true[np.arange(len(test)), probabilities.argmax(axis=1)].mean()
        loss = -np.log((probabilities * is_true).sum(axis=1).clip(1e-15)).mean()
        scores.append([100 * accuracy, model.get_n_leaves(), loss, model.feature_importances_[-1]])
    return pd.DataFrame(scores, columns=["%", "leaves", "log loss", "importance"]).mean()


def scikit_learn_scores(X: pd.DataFrame, y: pd.Series, folds: Any, **parameters: Any) -> np.ndarray:
    """Return the accuracy and leaves in each fold of scikit-learn's tree, on one-hot columns."""
    peer = next(iter(scikit_learn_trees(X, y, **parameters).values()))
    encoded, tree = (peer[0].fit_transform(X), peer[-1]) if hasattr(peer, "steps") else (X, peer)
    encoded = np.asarray(encoded, np.float32)
    return np.array(
        [
            [tree.fit(encoded[a], y.iloc[a]).score(encoded[b], y.iloc[b]), tree.get_n_leaves()]
            for a, b in folds
        ]
    )


def beside_peers(name: str, n_folds: int | None = None) -> dict[str, float]:
    X, y = collection.load(name)
    folds = collection.folds(y)[:n_folds]
    row = dict(cross_validate(ID3Classifier(), X, y, folds).drop("importance"))
    for peer, scores in [
        ("C5.0", collection.c50(name)),
        ("J48", collection.j48(name)),
        ("scikit-learn", scikit_learn_scores(X, y, folds)),
    ]:
        accuracy, n_leaves = scores[:n_folds].mean(axis=0)
        row |= {f"{peer} %": 100 * accuracy, f"{peer} leaves": n_leaves}
    return row


def with_few_leaves(name: str) -> dict[str, float]:
    """scikit-learn's tree has its default criterion, Gini."""
    (X, y), scores = collection.load(name), {}
    folds = collection.folds(y)
    for size in (8, 16):
        scores[f"{size}: %"] = cross_validate(ID3Classifier(max_leaf_nodes=size), X, y, folds)["%"]
        theirs = scikit_learn_scores(X, y, folds, criterion="gini", max_leaf_nodes=size)
        scores[f"{size}: scikit-learn %"] = 100 * theirs[:, 0].mean()
    return scores


def ranking(name: str) -> dict[str, float]:
    """Return the AUC of the default tree, and of one with 10 leaves."""
    X, y = collection.load(name)
    score = partial(cross_val_score, X=X, y=y, cv=collection.folds(y), scoring="roc_auc")
    return {f"AUC, {size}": score(ID3Classifier(max_leaf_nodes=size)).mean() for size in (None, 10)}


def with_a_rare_class(name: str) -> dict[str, float]:
    """Return the balanced accuracy in %, and leaves, with 760 rows left of the rarer class."""
    (X, y), scores = collection.load(name), []
    is_rare = y == y.value_counts().idxmin()
    for seed in range(3):
        rows = y[~is_rare].index.union(y[is_rare].sample(760, random_state=seed).index)
        cells, labels = X.loc[rows], y.loc[rows]
        for train, test in collection.folds(labels):
            model = ID3Classifier(class_weight="balanced")
            predicted = model.fit(cells.iloc[train], labels.iloc[train]).predict(cells.iloc[test])
            score = balanced_accuracy_score(labels.iloc[test], predicted)
            scores.append([100 * score, model.get_n_leaves()])
    return dict(zip(["balanced %", "leaves"], np.mean(scores, axis=0), strict=True))


def with_clutter(name: str) -> dict[str, float]:
    """Return the points of accuracy lost to one useless column, and that column's importance."""
    (X, y), rng, scores = collection.load(name), np.random.default_rng(0), {}
    folds, numbers = collection.folds(y), pd.Series(rng.permutation(len(y)))
    clean = cross_validate(ID3Classifier(), X, y, folds)["%"]
    columns = {
        "id": numbers.map("id{}".format),
        "code": (numbers % (len(y) // 5)).map("c{}".format),
        "row number": numbers,
    }
    for kind, column in columns.items():
        result = cross_validate(ID3Classifier(), X.assign(clutter=column), y, folds)
        scores |= {f"{kind}: lost": clean - result["%"], f"{kind}: share": result["importance"]}
    return scores


COMPARISONS = {
    "seven": (lambda name: beside_peers(name, 5), collection.SEVEN),
    "tuning": (beside_peers, collection.TUNING),
    "aside": (beside_peers, collection.ASIDE),
    "leaves": (with_few_leaves, collection.ASIDE),
    "clutter": (with_clutter, collection.SEVEN),
    "telco": (ranking, ["telco"]),
    "rare": (with_a_rare_class, ["adult"]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("comparisons", nargs="*", default=list(COMPARISONS))
    warnings.filterwarnings("ignore", "The least populated class")
    for title in parser.parse_args().comparisons:
        measure, names = COMPARISONS[title]
        table = pd.DataFrame(map(measure, names), names)
        table.loc["mean"] = [
            (gmean if "leaves" in each else np.mean)(table[each]) for each in table
        ]
        print(f"\n{title} (the mean of leaves is geometric)\n{table.round(3).to_string()}")


if __name__ == "__main__":
    main()
