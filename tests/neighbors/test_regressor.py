"""KNNRegressor beside its twin, and beside the classifier whose votes it shares."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.neighbors import KNeighborsRegressor

from skmini import KNNClassifier, KNNRegressor
from tests.neighbors.data import make
from tests.neighbors.prediction.test_voting import WEIGHTINGS, softly


@pytest.mark.parametrize("weights", ["uniform", "distance", softly])
@pytest.mark.parametrize("shape", [(60,), (60, 1), (60, 3)])
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_equals_its_twin_without_ties(weights, shape, container):
    X, _, queries = make("normal", 60, 4)
    y = np.random.default_rng(1).normal(size=shape)
    ours, twin = (
        new(weights=weights).fit(container(X), y) for new in (KNNRegressor, KNeighborsRegressor)
    )
    for asked in (container(queries), None):
        assert_allclose(ours.predict(asked), twin.predict(asked), atol=1e-6, strict=True)
    assert_allclose(ours.score(None, y), twin.score(None, y))


@pytest.mark.parametrize("weights", WEIGHTINGS)
@pytest.mark.usefixtures("either_grouping")
def test_means_of_indicators_are_the_classifiers_probabilities(weights):
    X, y, queries = make("ties", 70, 2)
    repeats = np.arange(70) % 4 * 0.3
    regressor = KNNRegressor(7, weights=weights).fit(X, np.eye(3)[y], repeats)
    classifier = KNNClassifier(7, weights=weights).fit(X, y, repeats)
    for asked in (queries, None):
        assert_allclose(regressor.predict(asked), classifier.predict_proba(asked), atol=1e-12)


@pytest.mark.usefixtures("either_grouping")
def test_a_huge_target_leaves_no_trace_when_left_out_or_forgotten():
    X, y = np.zeros((40, 1)), np.r_[1e30, np.ones(39)]
    model = KNNRegressor().fit(X, y)
    assert model.predict(None)[0] == 1
    assert_allclose(model.forget(0).predict([[0]]), 1)


def test_a_mixed_table_and_an_infinitely_far_row():
    X = pd.DataFrame({"kind": ["a", None, None], "size": [None, 2, 3]})
    model = KNNRegressor(3, metric="gower").fit(X, ["1.5", "10", "20"])
    assert model.predict(X).tolist() == [1.5, 15, 15]


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["a", "b"], "'a'.*KNNClassifier"),
        ([1, np.inf], "infinity, first in row 1"),
        ([1, None], "missing"),
        ([1], "inconsistent"),
        ([[1]], "inconsistent"),
        ([[1, 2], [3, 4]], "2 outputs, but in fit it had 1"),
    ],
)
def test_bad_targets(y, message):
    with pytest.raises(ValueError, match=message):
        KNNRegressor(1).fit([[0]], [0]).partial_fit([[0], [1]], y)
