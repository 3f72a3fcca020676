"""Saved states and public attributes that disagree get an error, and never reach a kernel."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from skmini import KNNClassifier, KNNRegressor, NearestNeighbors
from tests.neighbors.data import make

X, y, queries = make("ties", 30, 3)
GOWER = {"metric": "gower", "metric_params": {"categorical_features": [0]}}


def load(model, **changes):
    """Load a model's state with some attributes or saved arrays passed through functions."""
    state = model.__getstate__()
    for name, change in changes.items():
        holder = state["_saved"] if name in state["_saved"] else state
        holder[name] = change(holder[name])
    loaded = object.__new__(type(model))
    loaded.__setstate__(state)
    return loaded


def with_wild_index(rows):
    rows.indices[0] = 3
    return rows


@pytest.mark.parametrize(
    ("model", "changes", "message"),
    [
        (KNNClassifier(), {"classes_": lambda classes: classes[:2]}, "none of the 2 known"),
        (KNNClassifier(), {"classes_": lambda classes: classes[::-1]}, "sorted and distinct"),
        (KNNClassifier(), {"targets": lambda codes: codes - 1}, "none of the 3 known"),
        (KNNClassifier(), {"targets": lambda codes: codes[1:]}, "class code for each row"),
        (KNNClassifier(), {"weights": lambda _: np.ones(29)}, "29 values"),
        (KNNClassifier(), {"rows": lambda rows: rows[:, 1:]}, "shape"),
        (KNNClassifier(**GOWER), {"rows": lambda rows: rows + 1}, "none of the 3 known"),
        (KNNRegressor(), {"targets": lambda targets: targets[1:]}, "inconsistent"),
        (NearestNeighbors(), {"rows": lambda rows: rows * np.nan}, "NaN"),
        (NearestNeighbors(), {"rows": lambda r: with_wild_index(sparse.csr_array(r))}, "valid"),
        (NearestNeighbors(p=3), {"effective_metric_params_": lambda _: {"p": 3, "w": [1]}}, "'w'"),
    ],
)
def test_a_damaged_state_is_refused(model, changes, message):
    with pytest.raises(ValueError, match=f"cannot be loaded.*{message}"):
        load(model.fit(X, y), **changes)


def test_the_inverse_of_a_singular_matrix_is_refused_unless_a_release_fitted_it():
    rows = np.random.default_rng(0).normal(size=(30, 3))
    rows[:, 2] = rows[:, 0] + rows[:, 1]
    # Such an "inverse" is huge along the direction in which no rows differ, and noise elsewhere.
    across = np.outer([1, 1, -1.0], [1, 1, -1.0])
    plain, hidden = ({"VI": size * across - np.eye(3)} for size in (1, 1e13))
    for params in (plain, hidden):
        with pytest.raises(ValueError, match="semi-definite"):
            KNNClassifier(metric="mahalanobis", metric_params=params).fit(rows, y)
    model = KNNClassifier(metric="mahalanobis", metric_params={"VI": np.eye(3)}).fit(rows, y)
    with pytest.raises(ValueError, match="semi-definite"):
        load(model, effective_metric_params_=lambda _: plain)
    with pytest.warns(UserWarning, match="semi-definite"):
        loaded = load(model, effective_metric_params_=lambda _: hidden)
    asked = np.vstack([rows, rows + 1])
    expected = np.sort(np.fmax(cdist(asked, rows, "mahalanobis", **hidden), 0))
    assert_array_equal(loaded.kneighbors(asked, 30)[0], expected)


@pytest.mark.parametrize("labels", [np.array([b"n", b"y", b"?"])[y], pd.cut(y, 3)])
def test_classes_that_format_1_held_as_text_take_their_first_labels(labels):
    texts = [each.decode() if isinstance(each, bytes) else str(each) for each in labels]
    model, twin = (KNNClassifier().fit(X, texts) for _ in range(2))
    assert model.score(X, labels) == model.score(X, texts)
    model.partial_fit(X, labels, classes=labels[:2])
    assert_array_equal(model.predict(X), twin.partial_fit(X, texts).predict(X))


@pytest.mark.parametrize(
    ("name", "value", "n_columns"), [("classes_", np.arange(2), 3), ("n_features_in_", 2, 2)]
)
def test_an_attribute_cut_short_after_fit_is_refused(name, value, n_columns):
    model = KNNClassifier().fit(X, y)
    setattr(model, name, value)
    with pytest.raises(ValueError, match=f"{name}.* was changed after fit"):
        model.predict(queries[:, :n_columns])


def test_other_edits_after_fit_change_no_search():
    model = KNNClassifier(p=3, metric_params={"w": np.ones(3)}).fit(X, y)
    expected = model.kneighbors_graph(queries, mode="distance").toarray()
    model.effective_metric_params_["w"][:] = np.nan
    model.effective_metric_, model.n_samples_fit_ = "cosine", 2
    assert_array_equal(model.kneighbors_graph(queries, mode="distance").toarray(), expected)


def test_a_column_that_was_empty_in_format_1_can_still_become_text():
    state = KNNClassifier(1, metric="gower").fit([[0, None], [1, None]], [0, 1]).__getstate__()
    rows, labels = state["_saved"]["rows"], state["_saved"]["targets"]
    saved = {"rows": rows, "labels": labels, "weights": None, "categories": [None, None]}
    model = object.__new__(KNNClassifier)
    model.__setstate__({**state, "_saved": saved, "_format_version": 1})
    assert model.partial_fit([[None, "a"]], [2]).predict([[0.1, "a"], [0.1, "b"]]).tolist() == [
        2,
        0,
    ]
