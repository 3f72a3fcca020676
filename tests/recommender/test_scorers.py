import pickle
from statistics import fmean

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import metrics
from sklearn.dummy import DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skmini import UserCFRecommender
from skmini.recommender import UserKFold, make_ranking_scorer, make_rating_scorer
from tests.recommender.helpers import ratings
from tests.reference import recommender as reference

USER_METRICS = ["ndcg", "precision", "recall", "map", "mrr", "hit_rate"]
SCORERS = {"rmse": make_rating_scorer(), "ndcg": make_ranking_scorer(k=3)}


def split():
    X, y = ratings()
    odd_rows = [[0, 777], [0, 778], [999, 3], X[150]]  # unknown items, an unknown user and a repeat
    return X[:150], y[:150], np.vstack([X[150:], odd_rows]), np.append(y[150:], [5, 5, 5, y[150]])


def matrices():
    X, y = ratings()
    R = sparse.csr_array((y, X.T))
    return R[:27], R[27:]


def parts_of(R):
    """Yield (history, held-out ratings) for each fifth of each row."""
    for row in R:
        entries = list(zip(row.indices.tolist(), row.data.tolist(), strict=True))
        for part in range(5):
            if held := dict(entries[part::5]):
                yield {item: rating for item, rating in entries if item not in held}, held


@pytest.mark.parametrize("metric", USER_METRICS)
@pytest.mark.parametrize(
    ("k", "min_rating", "rank_by"), [(3, None, "relevance"), (50, 4, "relevance"), (2, 0, "rating")]
)
def test_ranking_metrics(metric, k, min_rating, rank_by):
    X, y, X_test, y_test = split()
    model, scores = UserCFRecommender(ranking_neighbors=6).fit(X, y), []
    for user, held in reference.to_profiles(X_test, y_test).items():
        relevant = {item for item, rating in held.items() if rating >= (min_rating or 0)}
        if relevant and user in model.users_:
            listed = model.recommend(user, k, rank_by=rank_by)["item"].tolist()
            scores.append(reference.ranking_metric(metric, listed, relevant, k))
    scorer = make_ranking_scorer(metric, k, min_rating=min_rating, rank_by=rank_by)
    assert scorer(model, X_test, y_test) == pytest.approx(fmean(scores))


def test_coverage():
    X, y, X_test, _ = split()
    model = UserCFRecommender().fit(X, y)
    listed = model.recommend(np.intersect1d(X[:, 0], X_test[:, 0]), 1)["item"]
    assert make_ranking_scorer("coverage", 1)(model, X_test) == len(set(listed)) / 20 < 1


def test_no_user_to_score():
    assert make_ranking_scorer()(UserCFRecommender().fit(*ratings()), [[999, 1]]) == 0


def test_rating_metrics():
    X, y, X_test, y_test = split()
    model = UserCFRecommender().fit(X, y)
    for name, standard in {
        "rmse": "neg_root_mean_squared_error",
        "mse": "neg_mean_squared_error",
        "mae": "neg_mean_absolute_error",
        "r2": "r2",
    }.items():
        expected = metrics.get_scorer(standard)(model, X_test, y_test)
        assert make_rating_scorer(name)(model, X_test, y_test) == pytest.approx(expected)
    assert model.score(X_test, y_test) == pytest.approx(expected)
    assert model.score(X_test[:3], [4.1] * 3) == 0


def test_a_matrix_is_scored_in_five_parts():
    train, test = matrices()
    model, truth, predicted, ndcg = UserCFRecommender().fit(train), [], [], []
    for history, held in parts_of(test):
        truth += held.values()
        predicted += [
            model.explain(history, i, rank_by="rating")["contribution"].sum() for i in held
        ]
        if history:
            listed = model.recommend(history, 3)["item"].tolist()
            ndcg.append(reference.ranking_metric("ndcg", listed, held, 3))
    assert model.score(test) == pytest.approx(metrics.r2_score(truth, predicted))
    assert SCORERS["ndcg"](model, test) == pytest.approx(fmean(ndcg))


def test_training_rows_are_taken_out_of_the_model_that_predicts_them():
    train, new = matrices()
    own = [4, 9, 9, 20]
    truth, predicted, ndcg = [], [], []
    entries = train.tocoo()
    turns = np.arange(train.nnz) - train.indptr[entries.row] + entries.row
    for part in range(5):
        is_held = np.isin(entries.row, own) & (turns % 5 == part)
        rest = entries.data[~is_held], (entries.row[~is_held], entries.col[~is_held])
        refit = UserCFRecommender().fit(sparse.coo_array(rest, shape=train.shape))
        for user in own:
            held = is_held & (entries.row == user)
            if items := entries.col[held].tolist():
                truth += entries.data[held].tolist()
                predicted += refit.predict([[user, item] for item in items]).tolist()
                listed = refit.recommend(user, 3)["item"].tolist()
                ndcg.append(reference.ranking_metric("ndcg", listed, items, 3))
    model = UserCFRecommender().fit(train)
    assert model.score(train[own]) == pytest.approx(metrics.r2_score(truth, predicted))
    assert SCORERS["ndcg"](model, train[own]) == pytest.approx(fmean(ndcg))

    mse, both = make_rating_scorer("mse"), sparse.vstack([new, train[own]])
    total = mse(model, new) * new.nnz + mse(model, train[own]) * train[own].nnz
    assert mse(model, both) == pytest.approx(total / both.nnz)


def test_a_row_with_a_training_users_items_and_other_ratings_is_new():
    train, _ = matrices()
    model, row = UserCFRecommender().fit(train), train[[4]] * 0.5
    errors = [
        model.explain(history, item, rank_by="rating")["contribution"].sum() - rating
        for history, held in parts_of(row)
        for item, rating in held.items()
    ]
    assert make_rating_scorer("mae")(model, row) == pytest.approx(-np.abs(errors).mean())


def test_a_lone_training_rating_cannot_be_held_out():
    R = sparse.csr_array([[0, 4]])
    with pytest.raises(ValueError, match="too few ratings"):
        UserCFRecommender().fit(R).score(R)


@pytest.mark.compiled
def test_noise_cannot_be_predicted_in_the_training_matrix():
    rng = np.random.default_rng(0)
    R = sparse.csr_array(rng.normal(size=(200, 300)) * (rng.random((200, 300)) < 0.06))
    assert UserCFRecommender().fit(R).score(R) < 0
    clicks = UserCFRecommender(feedback="implicit").fit(abs(R))
    assert clicks.score(abs(R)) < 0.05  # chance is about 0.025


def test_rows_have_weights():
    X, y, X_test, y_test = split()
    model, weights = UserCFRecommender().fit(X, y), np.arange(len(y_test)) % 3 / 7
    predicted = model.predict(X_test)
    expected = metrics.r2_score(y_test, predicted, sample_weight=weights)
    assert model.score(X_test, y_test, sample_weight=weights) == pytest.approx(expected)
    expected = metrics.mean_absolute_error(y_test, predicted, sample_weight=weights)
    assert make_rating_scorer("mae")(model, X_test, y_test, weights) == pytest.approx(-expected)
    with pytest.raises(ValueError, match="sample_weight"):
        model.score(X_test, y_test, sample_weight=-weights)


def test_in_a_ranking_a_user_has_the_mean_weight_of_their_rows():
    X, y, X_test, _ = split()
    model, weights = UserCFRecommender(feedback="implicit").fit(X, y), np.arange(len(X_test)) % 3
    users = np.intersect1d(X_test[weights > 0, 0], model.users_)
    rows = [(X_test[:, 0] == user) & (weights > 0) for user in users]
    scores, means = [model.score(X_test[own]) for own in rows], [weights[r].mean() for r in rows]
    assert model.score(X_test, sample_weight=weights) == pytest.approx(fmean(scores, means))


@pytest.mark.parametrize("scorer", [*SCORERS.values(), make_ranking_scorer("coverage", 1)])
def test_the_weights_of_a_matrix_count_as_repeats_of_its_rows(scorer):
    train, new = matrices()
    model, R = UserCFRecommender().fit(train), sparse.vstack([new[:3], train[:3]])
    repeats = np.array([2, 0, 1, 0, 3, 1])
    expected = scorer(model, R[np.arange(6).repeat(repeats)])
    assert scorer(model, R, sample_weight=repeats) == pytest.approx(expected)


@pytest.mark.parametrize("scorer", SCORERS.values())
def test_scorers_look_inside_a_frozen_estimator(scorer):
    X, y, X_test, y_test = split()
    model = UserCFRecommender().fit(X, y)
    pipeline = make_pipeline(FunctionTransformer(), FrozenEstimator(model))
    for wrapped in (FrozenEstimator(model), pipeline, FrozenEstimator(pipeline)):
        assert scorer(wrapped, X_test, y_test) == scorer(model, X_test, y_test)


@pytest.mark.parametrize("metric", [*USER_METRICS, "coverage"])
def test_k_may_be_huge(metric):
    X, y, X_test, _ = split()
    model = UserCFRecommender().fit(X, y)
    expected = 0 if metric == "precision" else make_ranking_scorer(metric, 99)(model, X_test)
    assert make_ranking_scorer(metric, 10**400)(model, X_test) == pytest.approx(expected)


def test_implicit_score_is_ndcg_and_ignores_zero_counts():
    X, y, X_test, y_test = split()
    model = UserCFRecommender(feedback="implicit").fit(X, y)
    expected = make_ranking_scorer("ndcg", 10)(model, X_test[y_test > 3])
    assert model.score(X_test, y_test > 3) == model.score(X_test[y_test > 3]) == expected
    with pytest.raises(ValueError, match="no ratings"):
        make_rating_scorer()(model, X_test, y_test)


@pytest.mark.compiled
def test_noise_cannot_be_predicted():
    X, _ = ratings((200, 40, 3000))
    y = np.random.default_rng(0).normal(size=len(X))
    model = UserCFRecommender(1, damping=0, shrinkage=0)
    assert cross_val_score(model, sparse.csr_array((y, X.T))).max() < 0
    assert cross_val_score(model, np.tile(X, (2, 1)), np.tile(y, 2), cv=UserKFold()).max() < 0
    assert cross_val_score(UserCFRecommender(), sparse.csr_array((y, X.T))).max() < 0.01


def test_searches_on_tables_and_pipelines_agree():
    X, y = ratings()
    frame = pd.DataFrame({"user": X[:, 0], "item": X[:, 1]})
    swap = FunctionTransformer(lambda table: table[["item", "user"]])
    pipeline = make_pipeline(swap, make_pipeline(UserCFRecommender(user_col=1, item_col=0)))
    options = {"scoring": SCORERS, "refit": "ndcg", "cv": UserKFold(2), "error_score": "raise"}
    plain = GridSearchCV(UserCFRecommender(), {"min_overlap": [1, 3]}, **options).fit(frame, y)
    grid = {"pipeline__usercfrecommender__min_overlap": [1, 3]}
    piped = GridSearchCV(pipeline, grid, **options).fit(frame, y)
    for name, scorer in SCORERS.items():
        first, second = plain.cv_results_[f"mean_test_{name}"]
        assert first != second
        assert piped.cv_results_[f"mean_test_{name}"].tolist() == [first, second]
        assert scorer(piped, frame[:9], y[:9]) == scorer(plain.best_estimator_, frame[:9], y[:9])


@pytest.mark.parametrize("options", [{}, {"scoring": SCORERS, "refit": "rmse"}])
def test_a_search_on_a_bare_matrix(options):
    train, test = matrices()
    grid = {"min_overlap": [1, 2]}
    search = GridSearchCV(UserCFRecommender(), grid, cv=2, error_score="raise", **options)
    assert np.isfinite(search.fit(train).score(test))


def test_scorers_pickle_and_check_their_arguments():
    assert pickle.loads(pickle.dumps(SCORERS)) == SCORERS
    for make, options in (
        (make_ranking_scorer, {"metric": "rmse"}),
        (make_ranking_scorer, {"k": 0}),
        (make_ranking_scorer, {"min_rating": np.nan}),
        (make_rating_scorer, {"metric": "ndcg"}),
    ):
        with pytest.raises(ValueError, match=next(iter(options))):
            make(**options)
    with pytest.raises(TypeError, match="got DummyRegressor"):
        SCORERS["rmse"](DummyRegressor(), *ratings())


@pytest.mark.parametrize("feedback", ["explicit", "implicit"])
def test_pairs_that_were_in_training_are_not_scored(feedback):
    X, y, X_test, y_test = split()
    model = UserCFRecommender(feedback=feedback).fit(X, y)
    leaky = np.vstack([X_test, X[:40]]), np.append(y_test, y[:40])
    for score in (UserCFRecommender.score, SCORERS["ndcg"]):
        assert score(model, *leaky) == score(model, X_test, y_test)
        assert score(model, X, y) > score(model, X_test, y_test)


def test_repeats_may_count_as_hits():
    X, y, X_test, _ = split()
    model, X_test, scores = UserCFRecommender().fit(X, y), np.vstack([X_test, X[:40]]), []
    for user in np.intersect1d(X_test[:, 0], model.users_):
        listed = model.recommend(user, exclude_seen=False)["item"].tolist()
        scores.append(
            reference.ranking_metric("ndcg", listed, {*X_test[X_test[:, 0] == user, 1]}, 10)
        )
    assert make_ranking_scorer(exclude_seen=False)(model, X_test) == pytest.approx(fmean(scores))
