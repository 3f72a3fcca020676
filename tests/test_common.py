"""Every estimator is at home in scikit-learn."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score, cross_validate
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import estimator_checks, estimator_html_repr

import skmini
from skmini import ID3Classifier, KNNClassifier
from tests.containers import FRAMES
from tests.samples import CASES, each_case

ESTIMATORS = [getattr(skmini, name) for name in skmini.__all__]
# KNeighborsClassifier has no decision_function either.
ALLOWED_SKIP = "check_classifiers_multilabel_output_format_decision_function"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_every_estimator_check_passes(estimator):
    results = estimator_checks.check_estimator(estimator(), on_fail=None)
    not_passed = {
        result["check_name"]: result["exception"]
        for result in results
        if result["status"] != "passed"
        and (result["check_name"], result["status"]) != (ALLOWED_SKIP, "skipped")
    }
    if sklearn.__version__ == "1.7.0" and estimator is skmini.UserCFRecommender:
        # That release's check fails on its own integer data, before it calls any estimator.
        assert "subtract" in str(not_passed.pop("check_positive_only_tag_during_fit"))
    assert len(results) > 40
    assert not_passed == {}


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_column_names_are_checked(estimator):
    estimator_checks.check_dataframe_column_names_consistency(estimator.__name__, estimator())


@each_case
def test_searches_and_cross_validation_agree(case):
    X, y = pd.DataFrame(case.columns), case.y
    pipeline = Pipeline([("pass", FunctionTransformer()), ("model", case.make())])
    folds = KFold(3, shuffle=True, random_state=0)
    search = GridSearchCV(pipeline, {"model__n_jobs": [1, 2]}, cv=folds, error_score="raise")
    scores = cross_val_score(case.make(), X, y, cv=folds, error_score="raise")
    assert_allclose(search.fit(X, y).cv_results_["mean_test_score"], scores.mean())


@pytest.mark.parametrize("output", ["pandas", "polars"])
@each_case
def test_set_output_pipelines(case, output):
    frame = FRAMES[output]
    X = frame(case.columns)
    select = make_column_transformer(
        (FunctionTransformer(), list(case.columns)), verbose_feature_names_out=False
    )
    pipeline = make_pipeline(select, case.make()).set_output(transform=output)
    pipeline.fit(frame(case.columns | {"unused": list(range(len(X)))}), case.y)
    assert pipeline[-1].feature_names_in_.tolist() == list(case.columns)
    assert_array_equal(pipeline.predict(X), case.make().fit(X, case.y).predict(X))


@pytest.mark.parametrize("estimator", [KNNClassifier, ID3Classifier])
def test_sample_weight_is_routed(estimator):
    X, y = CASES["knn"].rows(), CASES["knn"].y
    weights = np.random.default_rng(0).integers(4, size=len(y))
    train = np.arange(0, len(y), 2)
    with sklearn.config_context(enable_metadata_routing=True):
        model = estimator().set_fit_request(sample_weight=True)
        model.set_score_request(sample_weight=False)
        piped = make_pipeline(clone(model)).fit(X[train], y[train], sample_weight=weights[train])
        fitted = cross_validate(
            model,
            X,
            y,
            cv=[(train, train + 1)],
            params={"sample_weight": weights},
            return_estimator=True,
        )["estimator"][0]
    repeated = np.repeat(train, weights[train])
    expected = estimator().fit(X[repeated], y[repeated]).predict_proba(X)
    assert_allclose(fitted.predict_proba(X), expected)
    assert_allclose(piped.predict_proba(X), expected)


@each_case
def test_html_display_keeps_users_text_as_text(case):
    X = pd.DataFrame(case.columns).add_prefix("<img src=x>")
    for model in (case.make(), case.make().fit(X, case.y)):
        page = estimator_html_repr(model)
        assert type(model).__name__ in page
        assert "<img src=x>" not in page


@each_case
def test_verbose_shows_progress_and_changes_nothing(case, capsys):
    quiet = case.fitted()
    expected = case.answers(quiet)
    assert capsys.readouterr().err == ""
    loud = clone(quiet).set_params(verbose=True).fit(case.rows(), case.y)
    np.testing.assert_equal(case.answers(loud), expected)
    assert "%|" in capsys.readouterr().err


def test_lazy_names():
    assert set(skmini.__all__) <= set(dir(skmini))
    assert skmini.__getattr__("datasets").__name__ == "skmini.datasets"
    with pytest.raises(AttributeError):
        skmini.KNN  # noqa: B018
