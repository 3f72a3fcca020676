"""Compares the recommended setting's accuracy, size and log loss with its peers' on the same folds.

Each repeat is `StratifiedKFold(5, shuffle=True, random_state=repeat)` over the rows in file order.
"""

import argparse
from collections.abc import Iterator

import pandas as pd
from scipy.stats import gmean
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold
from sklearn.tree import DecisionTreeClassifier

from benchmarks import data
from benchmarks.tree import weka
from benchmarks.tree.peers import RECOMMENDED, scikit_learn_trees
from skmini.tree import ID3Classifier

SETS = ["adult", "car", "connect-4", "credit-g", "mushroom", "tic-tac-toe", "vote"]
LARGE = 10_000  # rows, past which one repeat is steady enough
SMOOTHING = 4
SMOOTHINGS = [0.01, 1, SMOOTHING, 10, 30, 100]
LEAF_SIZES = [1, 2, 5, 10, 20, 50, 100, 200, 500]


def score_folds(name: str, n_repeats: int) -> Iterator[dict[str, object]]:
    """Yield the measurements of each fold of a data set."""
    table = data.read(name)
    X, y = table.drop(columns="class"), table["class"]
    peer = next(iter(scikit_learn_trees(X, y).values()))
    encoded = peer[0].fit_transform(X) if hasattr(peer, "steps") else X.to_numpy()
    for repeat in range(1 if len(y) > LARGE else n_repeats):
        for train, test in StratifiedKFold(5, shuffle=True, random_state=repeat).split(X, y):
            scores: dict[str, object] = {"set": name, "repeat": repeat}
            X_train, y_train, X_test, y_test = X.iloc[train], y[train], X.iloc[test], y[test]

            model = ID3Classifier(**RECOMMENDED).fit(X_train, y_train)
            scores["ID3 %"] = 100 * model.score(X_test, y_test)
            scores["ID3 leaves"] = model.get_n_leaves()
            for smoothing in SMOOTHINGS:
                model.set_params(smoothing=smoothing).fit(X_train, y_train)
                scores[f"smoothing {smoothing}"] = log_loss(y_test, model.predict_proba(X_test))

            accuracy, scores["J48 leaves"] = weka.j48(X, y, train, test)
            scores["J48 %"] = 100 * accuracy

            for size in LEAF_SIZES:
                tree = DecisionTreeClassifier(criterion="entropy", min_samples_leaf=size)
                tree.set_params(random_state=0).fit(encoded[train], y_train)
                scores[f"loss {size}"] = log_loss(y_test, tree.predict_proba(encoded[test]))
                if size == 1:
                    scores["sklearn %"] = 100 * tree.score(encoded[test], y_test)
                    scores["sklearn leaves"] = tree.get_n_leaves()
            yield scores


def summarise(folds: pd.DataFrame) -> str:
    """Average over folds and sets. A tuned loss is that of the setting best for the test rows."""
    means = folds.drop(columns="repeat").groupby("set").mean()
    means["ID3 loss"] = means[f"smoothing {SMOOTHING}"]
    means["ID3 loss tuned"] = means[[f"smoothing {value}" for value in SMOOTHINGS]].min(axis=1)
    means["sklearn loss tuned"] = means[[f"loss {size}" for size in LEAF_SIZES]].min(axis=1)
    leaves = [f"{tree} leaves" for tree in ("ID3", "J48", "sklearn")]
    losses = ["ID3 loss", "ID3 loss tuned", "sklearn loss tuned"]
    means = means[["ID3 %", "J48 %", "sklearn %", *leaves, *losses]]
    means.loc["mean"] = {**means.mean(), **dict(zip(leaves, gmean(means[leaves]), strict=True))}
    decimals = {name: {"%": 2, "leaves": 1, "loss": 4}[name.split()[1]] for name in means}
    return means.round(decimals).to_string(index_names=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    folds = pd.DataFrame(row for name in options.sets for row in score_folds(name, options.repeats))
    print(f"The mean of leaves is geometric. ID3's log loss is with smoothing={SMOOTHING}.")
    print("Tuned, it has each set's best smoothing, and scikit-learn its best min_samples_leaf.")
    print(f"\nFirst repeat\n{summarise(folds[folds['repeat'] == 0])}")
    print(f"\n{options.repeats} repeats (one past {LARGE:,} rows)\n{summarise(folds)}")


if __name__ == "__main__":
    main()
