import re

import numpy as np
import pandas as pd
import pytest
from scipy.stats import entropy, gmean
from sklearn.model_selection import StratifiedKFold, cross_validate

from benchmarks.harness import Unavailable
from benchmarks.tree import weka
from skmini.tree import ID3Classifier, export_dict

pytestmark = pytest.mark.compiled

# The best accuracy of J48, C5.0 and scikit-learn on the same folds, and J48's leaves.
PEERS = {
    "adult": (86.95, 549),
    "car": (97.28, 117),
    "connect-4": (80.66, 3663),
    "credit-g": (74.30, 78),
    "mushroom": (100.0, 24),
    "tic-tac-toe": (94.15, 82),
    "vote": (96.32, 5),
}
C50_MEAN = 89.59


def read_weka_tree(output):
    """Return the column that each node tests, by the path to it: pairs of column and value."""
    columns, path = {}, []
    for bars, column, value in re.findall(r"^((?:\|  )*)c(\d+) = (\d+)", output, re.MULTILINE):
        del path[bars.count("|") :]
        columns[tuple(path)] = int(column)
        path.append((int(column), int(value)))
    return columns


def gain(cells, y):
    parts = y.groupby(cells)
    remaining = sum(len(part) * entropy(part.value_counts()) for _, part in parts) / len(y)
    return entropy(y.value_counts()) - remaining


@pytest.mark.parametrize("name", ["car", "tic-tac-toe"])
def test_builds_wekas_id3_tree(name, real_data):
    X = real_data(name).astype(str)
    y, everything = X.pop("class"), np.arange(len(X))
    try:
        theirs = read_weka_tree(weka.run("Id3", X, y, everything, everything))
    except Unavailable as reason:
        pytest.skip(str(reason))
    model = ID3Classifier(pruning=None).fit(X, y)
    nodes, n_same = export_dict(model)["nodes"], 0

    waiting = [(nodes[0], (), X)]
    while waiting:
        node, path, rows = waiting.pop()
        ours, wekas = node.get("feature"), X.columns[theirs[path]] if path in theirs else None
        if ours != wekas:  # allowed for equal gains, and where Weka stops at a gain of zero
            gains = [gain(rows[at], y[rows.index]) if at else 0 for at in (ours, wekas)]
            assert ours is not None
            assert gains[0] == pytest.approx(gains[1], abs=1e-12)
        elif ours is not None:
            n_same += 1
            for branch in node["branches"]:
                (value,) = branch["values"]
                step = theirs[path], model.categories_[theirs[path]].tolist().index(value)
                waiting.append((nodes[branch["node"]], (*path, step), rows[rows[ours] == value]))
    assert n_same > 0.9 * len(theirs) > 50


def test_the_default_is_accurate_and_small(real_data):
    accuracies, sizes = [], []
    for name, (best_accuracy, j48_leaves) in PEERS.items():
        X = real_data(name)
        y, folds = X.pop("class"), StratifiedKFold(5, shuffle=True, random_state=0)
        result = cross_validate(ID3Classifier(), X, y, cv=folds, return_estimator=True)
        accuracies.append(100 * result["test_score"].mean())
        sizes.append(np.mean([model.get_n_leaves() for model in result["estimator"]]) / j48_leaves)
        assert accuracies[-1] >= best_accuracy - 1.5, name
    assert np.mean(accuracies) > C50_MEAN
    assert gmean(sizes) < 1


def mean_score(model, X, y, scoring):
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    return cross_validate(model, X, y, cv=folds, scoring=scoring)["test_score"].mean()


def test_telco_as_it_is_published(real_data):
    X = real_data("telco")
    y = X.pop("class")
    assert mean_score(ID3Classifier(), X, y, "roc_auc") >= 0.825
    assert mean_score(ID3Classifier(max_leaf_nodes=10), X, y, "roc_auc") >= 0.825

    clean = X.assign(TotalCharges=pd.to_numeric(X["TotalCharges"], errors="coerce"))
    np.testing.assert_equal(ID3Classifier().fit(X, y).tree_, ID3Classifier().fit(clean, y).tree_)
    codes = np.random.default_rng(0).integers(1500, size=len(y))
    model = ID3Classifier().fit(X.assign(postcode=[f"P{code}" for code in codes]), y)
    assert model.feature_importances_[0] == 0  # the customer's id
    assert model.feature_importances_[-1] < 0.02
