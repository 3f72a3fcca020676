"""The same values give the same model, whatever holds them."""

import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from skmini import ID3Classifier, KNNClassifier, UserCFRecommender
from tests.containers import ARRAYS, FRAMES, SPARSE, TABLES, broken_matrices
from tests.samples import CASES, answers, assert_same_answers, each_case, each_numeric_case


@pytest.mark.parametrize("container", TABLES)
@each_case
def test_fit_and_predict_may_get_different_containers(case, container):
    expected = case.answers(case.fitted())
    X = TABLES[container](case.columns)
    other = pd.DataFrame(case.columns) if container in FRAMES else case.rows()
    assert_same_answers(answers(case.make().fit(X, case.y), other), expected)
    assert_same_answers(answers(case.make().fit(other, case.y), X), expected)


@pytest.mark.parametrize("layout", ARRAYS)
@each_numeric_case
def test_any_array_layout(case, layout):
    X = ARRAYS[layout](case.rows())
    assert_same_answers(answers(case.make().fit(X, case.y), X), case.answers(case.fitted()))


@each_numeric_case
def test_memory_maps(case, tmp_path):
    np.save(tmp_path / "X.npy", case.rows())
    np.save(tmp_path / "y.npy", case.y)
    X, y = (np.load(tmp_path / name, mmap_mode="r") for name in ("X.npy", "y.npy"))
    assert_same_answers(answers(case.make().fit(X, y), X), case.answers(case.fitted()))


@pytest.mark.parametrize("container", SPARSE)
@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@each_numeric_case
def test_any_sparse_format(case, container):
    X = container(case.rows())
    assert_same_answers(answers(case.make().fit(X, case.y), X), case.answers(case.fitted()))


@each_case
def test_row_order_does_not_matter(case):
    order = np.random.default_rng(0).permutation(len(case.y))
    shuffled = case.make().fit(case.rows()[order], case.y[order])
    assert_same_answers(case.answers(shuffled), case.answers(case.fitted()))


@each_case
def test_one_row_at_a_time_equals_a_batch(case):
    model, X = case.fitted(), pd.DataFrame(case.columns).to_numpy(object)[:12]
    one_by_one = np.concatenate([model.predict(row[None]) for row in X])
    assert_same_answers({"predict": one_by_one}, {"predict": model.predict(X)})


@pytest.mark.parametrize("order", "CF")
@each_case
def test_inputs_are_neither_changed_nor_kept(case, order):
    X, y = case.rows().copy(order), case.y.copy()
    model = case.make().fit(X, y)
    expected = copy.deepcopy(answers(model, X))
    assert_array_equal(X, case.rows())
    assert_array_equal(y, case.y)
    X[:], y[:] = X[0], y[0]
    assert_same_answers(case.answers(model), expected)
    assert_same_answers(case.answers(copy.deepcopy(model)), expected)


@each_numeric_case
def test_sparse_inputs_are_not_kept(case):
    X = sparse.csr_array(case.rows())
    model = case.make().fit(X, case.y)
    X.data[:], X.indices[:] = 0, 0
    assert_same_answers(case.answers(copy.deepcopy(model)), case.answers(case.fitted()))


@each_case
def test_a_failed_fit_leaves_the_earlier_model(case):
    model = case.fitted()
    expected = case.answers(model)
    with pytest.raises(ValueError):
        model.fit(pd.DataFrame({"p": [1.0, np.inf], "q": [1, 2], "r": 0, "s": 0, "t": 0}), [0, 1])
    assert_same_answers(case.answers(model), expected)


@pytest.mark.parametrize("name", broken_matrices())
def test_sparse_matrices_with_bad_indices_are_refused(name):
    bad, good, y = broken_matrices()[name], sparse.csr_array(np.ones((6, 2))), np.arange(6) % 2
    recommender = UserCFRecommender().fit(good)
    calls = [UserCFRecommender().fit, recommender.recommend, recommender.score]
    for estimator in (KNNClassifier, ID3Classifier):
        calls += [lambda X, e=estimator: e().fit(X, y), estimator().fit(good, y).predict]
    for call in calls:
        with pytest.raises(ValueError, match="not a valid"):
            call(bad)


@pytest.mark.parametrize("name", ["knn", "id3 numbers", "recommender"])
def test_too_many_rows_are_refused_at_once(name):
    X = np.broadcast_to(1.0, (2**31, 2))
    with pytest.raises(ValueError, match="limit"):
        CASES[name].make().fit(X, X[:, 0])
