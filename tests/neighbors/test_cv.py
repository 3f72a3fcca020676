"""KNNClassifierCV against a grid search, and its plot."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import config_context
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, LeaveOneOut, cross_val_predict
from sklearn.pipeline import make_pipeline

from skmini import KNNClassifier, KNNClassifierCV
from skmini.neighbors import plot_k_scores
from tests.neighbors.data import make, mixed_rows
from tests.neighbors.prediction.test_voting import softly

GRID = {"n_neighbors": [1, 4, 9], "weights": ["uniform", "distance", "gaussian", softly]}
X, y, queries = make("ties", 45, 3)


def assert_like_grid_search(X, y, cv=3, scoring=None, fit=None, **settings):
    ours = KNNClassifierCV(**GRID, cv=cv, scoring=scoring, **settings).fit(X, y, **fit or {})
    theirs = GridSearchCV(KNNClassifier(**settings), GRID, cv=cv, scoring=scoring)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        theirs.fit(X, y, **fit or {})
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    for key, values in theirs.cv_results_.items():
        if not key.endswith("_time"):
            assert_array_equal(ours.cv_results_[key], values, err_msg=key)
    for name in ("best_params_", "best_score_", "best_index_", "n_splits_"):
        assert getattr(ours, name) == getattr(theirs, name)
    assert_array_equal(ours.predict_proba(X), theirs.predict_proba(X))


@pytest.mark.parametrize("scoring", [None, "f1_macro", "neg_log_loss"])
def test_scorers(scoring):
    assert_like_grid_search(X, np.array(list("abc"))[y], scoring=scoring)


@pytest.mark.parametrize("scoring", [None, "f1_macro"])
def test_weights_and_groups(scoring):
    fit = {"sample_weight": np.arange(45) % 4 * 0.75, "groups": np.arange(45) % 5}
    assert_like_grid_search(X, y, GroupKFold(3), scoring, fit, class_weight="balanced")


def test_a_scorer_that_predicts_other_rows():
    assert_like_grid_search(X, y, scoring=lambda model, X, y: model.score(X[:5], y[:5]))


def test_a_candidate_that_fails_scores_nan():
    def fussy(model, X, y):
        return model.score(X, y) / (model.n_neighbors != 4)

    with pytest.warns(UserWarning, match="failed 12 time.*ZeroDivisionError"):
        assert_like_grid_search(X, y, scoring=fussy)


def test_a_graph_too_sparse_for_some_k():
    graph = KNNClassifier(14).fit(X, y).kneighbors_graph(X, mode="distance")
    with pytest.warns(UserWarning, match="first error.*recompute the graph"):
        assert_like_grid_search(graph, y, metric="precomputed")


@pytest.mark.parametrize(
    "scoring", [lambda model, X, y: model.score(X, y), make_scorer(lambda a, b: np.mean(a == b))]
)
def test_a_scorer_that_takes_no_weights(scoring):
    with pytest.warns(UserWarning, match="counted once"):
        assert_like_grid_search(X, y, scoring=scoring, fit={"sample_weight": np.arange(45) % 4})


def test_a_search_that_fails_on_every_candidate_names_the_cause():
    with pytest.raises(ValueError, match=r"No candidate.*Rescale X"):
        KNNClassifierCV(1, p=1).fit([[1e308], [-1e308]], [0, 1])


def test_long_ties_and_many_classes():
    assert_like_grid_search(np.eye(75), np.arange(75) % 3, metric="chebyshev")
    assert_like_grid_search(X, np.arange(45) % 15)


def test_other_inputs():
    assert_like_grid_search(cdist(X, X), y, metric="precomputed")
    assert_like_grid_search(sparse.csr_array(X), y, metric="cosine")
    assert_like_grid_search(X, np.c_[y > 0, y > 1], cv=KFold(2))
    assert_like_grid_search(np.array(mixed_rows(45, 0), object), y, metric="gower")


def test_leave_one_out_scores_the_pooled_predictions():
    model = KNNClassifierCV(3, weights="distance", scoring="f1_macro").fit(X, y)
    predictions = (
        cross_val_predict(KNNClassifier(k, weights="distance"), X, y, cv=LeaveOneOut())
        for k in (1, 2, 3)
    )
    expected = [f1_score(y, predicted, average="macro") for predicted in predictions]
    assert_array_equal(model.cv_results_["mean_test_score"], expected)


def test_leave_one_out_accuracy_follows_class_weight():
    stakes = {0: 5, 1: 1, 2: 1}
    single = KNNClassifier(4, class_weight=stakes).fit(X, y)
    for scoring, weights in [(None, np.where(y == 0, 5, 1)), ("accuracy", None)]:
        model = KNNClassifierCV([4], weights=None, scoring=scoring, class_weight=stakes).fit(X, y)
        assert_allclose(model.best_score_, single.score(None, y, weights))


def test_a_k_above_the_number_of_rows_scores_nan():
    results = KNNClassifierCV([45, 44, 99], weights="uniform").fit(X, y).cv_results_
    assert np.isnan(results["mean_test_score"]).tolist() == [True, False, True]
    assert results["rank_test_score"].tolist() == [2, 1, 2]


def test_saving():
    model = KNNClassifierCV(5).fit(X, y)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(queries), model.predict(queries))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_neighbors": [99]}, "No candidate"),
        ({"n_neighbors": []}, "at least one"),
        ({"cv": []}, "no splits"),
        ({"scoring": lambda model, X, y: {"accuracy": 1.0}}, "one number"),
        ({"scoring": lambda model, X, y: model.kneighbors(X.copy())[0].min()}, "the very X"),
        ({"n_neighbors": [0]}, "n_neighbors"),
        ({"weights": ["near"]}, "weights must be"),
        ({"scoring": ["accuracy", "f1"]}, "one scorer"),
        ({"scoring": lambda model, X, y: model.score(X.copy(), y)}, "the very X"),
    ],
)
def test_bad_parameters(settings, message):
    with pytest.raises(ValueError, match=message):
        KNNClassifierCV(**settings).fit(X, y)


def test_weightings_from_an_iterator_meet_every_k():
    model = KNNClassifierCV(3, weights=iter(["uniform", "distance"])).fit(X, y)
    assert model.cv_results_["param_n_neighbors"].tolist() == [1, 1, 2, 2, 3, 3]


@pytest.mark.parametrize("cv", [None, LeaveOneOut()])
def test_a_scorer_never_finds_a_held_out_row_among_its_own_neighbours(cv):
    def gap(model, X, y):
        return model.kneighbors(X)[0].mean()

    model = KNNClassifierCV([1], cv=cv, scoring=gap).fit([[0], [1], [3], [7]], [0, 1, 0, 1])
    assert model.best_score_ == 2


def test_leave_one_out_refuses_groups():
    with pytest.raises(ValueError, match="GroupKFold"):
        KNNClassifierCV().fit(X, y, groups=y)


@pytest.mark.parametrize("cv", [None, 3])
def test_plot(cv):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    model = KNNClassifierCV([5, 1, 3], weights=["uniform", softly], cv=cv).fit(X, y)
    ax = plot_k_scores(model, ax=pyplot.subplots()[1] if cv else None)
    scores = model.cv_results_["mean_test_score"]
    assert_array_equal(ax.lines[1].get_xydata(), np.c_[[1, 3, 5], scores[[3, 5, 1]]])
    assert [text.get_text() for text in ax.get_legend().get_texts()][:2] == ["uniform", "softly"]
    assert len(ax.collections) == (2 if cv else 0)
    pyplot.close(ax.figure)
    with pytest.raises(TypeError, match="KNNClassifierCV"):
        plot_k_scores(KNNClassifier())


def test_gower_folds_keep_ordered_levels_and_column_weights():
    table = pd.DataFrame(
        {"size": pd.Categorical.from_codes(X[:, 0], list("SMLX"), True), "n": X[:, 1] + X[:, 2]}
    )
    assert_like_grid_search(table, y, metric="gower", metric_params={"w": {"size": 3}})


@pytest.mark.parametrize("in_votes", [True, False])
@pytest.mark.parametrize("in_scores", [True, False, "stake"])
@pytest.mark.parametrize("has_scorer", [True, False])
@config_context(enable_metadata_routing=True)
def test_metadata_is_routed_as_in_a_grid_search(in_votes, in_scores, has_scorer):
    scorer = make_scorer(f1_score, average="macro").set_score_request(sample_weight=in_scores)
    settings = {"cv": GroupKFold(3), "scoring": scorer if has_scorer else None}
    ours, single = KNNClassifierCV(**GRID, **settings), KNNClassifier()
    for model in (ours, single):
        model.set_fit_request(sample_weight=in_votes).set_score_request(sample_weight=in_scores)
    theirs = GridSearchCV(single, GRID, **settings)
    params = {
        "groups": np.arange(45) % 5,
        "stake": 1 + np.arange(45) % 7,
        "sample_weight": np.arange(45) % 4,
    }
    if in_scores != "stake":
        del params["stake"]
    if not in_votes and in_scores is not True:
        del params["sample_weight"]
    for search in (ours, theirs):
        make_pipeline(search).fit(X, y, **params)
    assert_allclose(*(search.cv_results_["mean_test_score"] for search in (ours, theirs)))


def test_other_arguments_need_routing():
    with pytest.raises(TypeError, match="metadata routing"):
        KNNClassifierCV().fit(X, y, stake=y)
