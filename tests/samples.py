"""A small seeded problem for each kind of model, shared by the tests of all estimators.

Nothing here needs an optional dependency.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest

from skmini import ID3Classifier, KNNClassifier, KNNClassifierCV, UserCFRecommender
from skmini.datasets import make_ratings


@dataclass
class Case:
    make: Callable
    columns: dict
    y: np.ndarray

    def rows(self):
        cells = np.array(list(self.columns.values()), dtype=object).T
        has_text = any(isinstance(cell, str) for cell in cells.flat)
        return cells if has_text else cells.astype(float)

    def fitted(self):
        return self.make().fit(self.rows(), self.y)

    def answers(self, model, X=None):
        return answers(model, self.rows() if X is None else X)


def answers(model, X):
    """All that a model says about X, as a dict of arrays."""
    said = {"predict": model.predict(X)}
    if isinstance(model, UserCFRecommender):
        return said | model.recommend(model.users_, n=3)
    return said | {"proba": model.predict_proba(X), "classes": model.classes_}


def _cases():
    rng = np.random.default_rng(0)
    numbers = rng.integers(0, 9, size=(90, 3))
    labels = np.array(["no", "yes", "maybe"])[
        (numbers.sum(axis=1) // 5 + (rng.random(90) < 0.1)) % 3
    ]
    numeric = dict(zip("abc", numbers.T.tolist(), strict=True))
    mixed = {
        "colour": [["red", "green", "晴", None][value % 4] for value in numeric["a"]],
        "count": [None if value == 3 else value for value in numeric["b"]],
        "size": [value / 4 for value in numeric["c"]],
        "flag": [value > 4 for value in numeric["c"]],
    }
    pairs, ratings = make_ratings(12, 15, 120)
    numbered = {"user": pairs[:, 0].tolist(), "item": pairs[:, 1].tolist()}
    named = numbered | {"user": [f"user {user}" for user in numbered["user"]]}
    return {
        "knn": Case(KNNClassifier, numeric, labels),
        "knn cv": Case(partial(KNNClassifierCV, 4), numeric, labels),
        "knn gower": Case(partial(KNNClassifier, metric="gower"), mixed, labels),
        "id3 numbers": Case(ID3Classifier, numeric, labels),
        "id3 mixed": Case(ID3Classifier, mixed, labels),
        "recommender": Case(UserCFRecommender, numbered, ratings),
        "recommender text": Case(UserCFRecommender, named, ratings),
    }


CASES = _cases()
NUMERIC = ["knn", "knn cv", "id3 numbers", "recommender"]
each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)
each_numeric_case = pytest.mark.parametrize("case", [CASES[name] for name in NUMERIC], ids=NUMERIC)


def assert_same_answers(actual, expected):
    assert actual.keys() == expected.keys()
    for name, values in expected.items():
        if np.asarray(values).dtype.kind == "f":
            np.testing.assert_allclose(actual[name], values, rtol=1e-9, atol=1e-12, err_msg=name)
        else:
            np.testing.assert_array_equal(actual[name], values, err_msg=name)
