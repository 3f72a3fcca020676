"""A small seeded problem for each kind of model, shared by the tests of all estimators.

Nothing here needs an optional dependency.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pytest
from scipy import sparse

from skmini import (
    ID3Classifier,
    KNeighborsTransformer,
    KNNClassifier,
    KNNClassifierCV,
    KNNRegressor,
    NearestNeighbors,
    UserCFRecommender,
    tree,
)
from skmini.datasets import make_ratings


@dataclass
class Case:
    make: Callable
    columns: dict
    y: np.ndarray

    def cells(self):
        cells = np.array(list(self.columns.values()), dtype=object).T
        has_text = any(isinstance(cell, str) for cell in cells.flat)
        return cells if has_text else cells.astype(float)

    def wrap(self, cells):
        """Put rows in the container that the model is fitted on."""
        return cells

    def rows(self):
        return self.wrap(self.cells())

    def fitted(self):
        return self.make().fit(self.rows(), self.y)

    def answers(self, model, X=None):
        return answers(model, self.rows() if X is None else X)

    def uses(self):
        """Yield functions that between them reach every kernel of a model. Some do not apply."""
        X, y = self.rows(), self.y
        yield self.answers
        yield lambda model: model.score(X, y)
        yield lambda model: (model.kneighbors(), model.kneighbors_graph(X))
        yield lambda model: model.radius_neighbors(X, 2.0)
        yield lambda model: (model.apply(X), model.decision_path(X), model.feature_importances_)
        yield lambda model: (tree.export_text(model), tree.export_graphviz(model))
        yield lambda model: model.explain(X[0, 0], X[0, 1])
        yield lambda model: model.explain(X[0, 0], X[0, 1], by="item")
        yield lambda model: model.recommend(model.users_, exclude=model.items_[:2])
        yield lambda model: model.similar_items(model.items_[:3])
        yield lambda model: self.answers(model.partial_fit(X[:7], y[:7]))
        yield lambda model: self.answers(model.forget(getattr(model, "users_", [0, 5])[:2]))
        yield lambda model: self.answers(copy.deepcopy(model))


class SparseCase(Case):
    def wrap(self, cells):
        return sparse.csr_array(cells)


class WeightedCase(Case):
    def fitted(self):
        return self.make().fit(self.rows(), self.y, sample_weight=np.arange(len(self.y)) % 4 / 2)


def answers(model, X):
    """All that a model says about X, as a dict of arrays."""
    if not hasattr(model, "predict"):
        return dict(zip(["distances", "indices"], model.kneighbors(X), strict=True))
    said = {"predict": model.predict(X)}
    if isinstance(model, KNNRegressor):
        return said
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
        "knn regressor": Case(KNNRegressor, numeric, numbers.sum(axis=1) / 4),
        "knn gower": Case(partial(KNNClassifier, metric="gower"), mixed, labels),
        "id3 numbers": Case(ID3Classifier, numeric, labels),
        "id3 mixed": Case(ID3Classifier, mixed, labels),
        "recommender": Case(UserCFRecommender, numbered, ratings),
        "recommender text": Case(UserCFRecommender, named, ratings),
    }


CASES = _cases()


def _variants():
    """Models whose saved states have parts that those of CASES lack."""
    numeric, mixed, ratings = CASES["knn"], CASES["id3 mixed"], CASES["recommender"]
    mahalanobis = partial(KNNClassifier, metric="mahalanobis", metric_params={"VI": np.eye(3)})
    grouped = partial(ID3Classifier, pruning=None, group_categories=True, smoothing=2)
    distances = np.abs(numeric.rows()[:, None] - numeric.rows()).sum(axis=2) + 1
    pairwise = dict(enumerate(distances.T.tolist()))
    precomputed = partial(KNNClassifier, metric="precomputed")
    timed = ratings.columns | {"time": [row * 7 % 50 for row in range(len(ratings.y))]}
    dated = mixed.columns | {
        "day": [f"2024-03-{1 + value:02}" for value in numeric.columns["a"]],
        "fee": [f"{value}.5" if value else "?" for value in numeric.columns["b"]],
        "note": [None] * len(mixed.y),
    }
    return {
        "neighbors cosine": SparseCase(
            partial(NearestNeighbors, metric="cosine"), numeric.columns, numeric.y
        ),
        "neighbors transformer": replace(numeric, make=KNeighborsTransformer),
        "knn weighted": WeightedCase(KNNClassifier, numeric.columns, numeric.y),
        "knn precomputed": Case(precomputed, pairwise, numeric.y),
        "knn graph": SparseCase(precomputed, pairwise, numeric.y),
        "knn dated": replace(CASES["knn gower"], columns=dated),
        "id3 dated": replace(mixed, columns=dated),
        "id3 weighted": WeightedCase(
            partial(ID3Classifier, class_weight="balanced"), mixed.columns, mixed.y
        ),
        "knn sparse": SparseCase(KNNClassifier, numeric.columns, numeric.y),
        "knn mahalanobis": replace(numeric, make=mahalanobis),
        "id3 grouped": replace(mixed, make=grouped),
        "recommender timed": Case(partial(UserCFRecommender, time_col=2), timed, ratings.y),
        "recommender clicks": Case(
            partial(UserCFRecommender, feedback="implicit", time_col=2), timed, ratings.y
        ),
        "recommender implicit": replace(
            ratings, make=partial(UserCFRecommender, feedback="implicit")
        ),
    }


MODELS = CASES | _variants()
NUMERIC = ["knn", "knn cv", "knn regressor", "id3 numbers", "recommender"]
each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)
each_numeric_case = pytest.mark.parametrize("case", [CASES[name] for name in NUMERIC], ids=NUMERIC)


def assert_same_answers(actual, expected):
    assert actual.keys() == expected.keys()
    for name, values in expected.items():
        if np.asarray(values).dtype.kind == "f":
            np.testing.assert_allclose(actual[name], values, rtol=1e-9, atol=1e-12, err_msg=name)
        else:
            np.testing.assert_array_equal(actual[name], values, err_msg=name)
