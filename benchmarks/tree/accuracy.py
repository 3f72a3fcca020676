"""Compares the default tree's accuracy and size with its peers', on the same folds.

python -m benchmarks.tree.accuracy [seven] [tuning] [aside] [leaves] [clutter]
"""

import argparse
import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import gmean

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


def beside_c50(name: str, n_folds: int | None = None) -> dict[str, float]:
    X, y = collection.load(name)
    ours = cross_validate(ID3Classifier(), X, y, collection.folds(y)[:n_folds])
    accuracy, n_leaves = collection.c50(name)[:n_folds].mean(axis=0)
    return {**ours.drop("importance"), "C5.0 %": 100 * accuracy, "C5.0 leaves": n_leaves}


def with_few_leaves(name: str) -> dict[str, float]:
    """scikit-learn's tree, with its default criterion, gets one-hot columns."""
    (X, y), scores = collection.load(name), {}
    folds, peer = collection.folds(y)[:5], next(iter(scikit_learn_trees(X, y).values()))
    encoded, tree = (peer[0].fit_transform(X), peer[-1]) if hasattr(peer, "steps") else (X, peer)
    encoded = np.asarray(encoded, np.float32)
    for size in (8, 16):
        scores[f"{size}: %"] = cross_validate(ID3Classifier(max_leaf_nodes=size), X, y, folds)["%"]
        tree.set_params(criterion="gini", max_leaf_nodes=size)
        theirs = [tree.fit(encoded[a], y.iloc[a]).score(encoded[b], y.iloc[b]) for a, b in folds]
        scores[f"{size}: scikit-learn %"] = 100 * np.mean(theirs)
    return scores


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
    "seven": (lambda name: beside_c50(name, 5), collection.SEVEN),
    "tuning": (beside_c50, collection.TUNING),
    "aside": (beside_c50, collection.ASIDE),
    "leaves": (with_few_leaves, collection.ASIDE),
    "clutter": (with_clutter, collection.SEVEN),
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
