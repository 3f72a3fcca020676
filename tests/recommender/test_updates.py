import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from skmini import UserCFRecommender
from tests.recommender.helpers import (
    assert_same_columns,
    assert_same_ratings,
    log,
    random_pairs,
    ratings,
)


def assert_equals_refit(model, known, users):
    X, y = np.array(list(known)), list(known.values())
    refit = UserCFRecommender(**model.get_params()).fit(X, y)
    assert_same_ratings(model, refit)
    found, expected = model.recommend(users), refit.recommend(users)
    for name in expected:
        assert_array_equal(found[name], expected[name])
    assert_array_equal(model.predict(random_pairs(X, 3)), refit.predict(random_pairs(X, 3)))


@pytest.mark.parametrize("shape", ["small", "sparse", "mixed"])
@pytest.mark.parametrize(
    "options", [{}, {"feedback": "implicit"}, {"ranking_weights": "similarity", "center": "zscore"}]
)
def test_a_stream_of_changes_equals_a_refit(shape, options):
    X, y = ratings(shape)
    X = 2 * X  # leaves room for new ids in between
    known = dict(zip(map(tuple, X.tolist()), y, strict=True))
    model = UserCFRecommender(ranking_neighbors=12, **options).fit(X, y)
    (user, item), (other, thing) = X[:2].tolist()
    model.recommend(user)
    for changes in (
        {(user, item): 1, (other, item): 5, (user, thing): 2},
        {(7, item): 4, (7, thing): 1, (10**6, item): 3},
        {(user, 5): 5, (other, 5): 4, (-3, -3): 2},
        {(user, 10**6): 5},
        {(user, item): 0},
        {(other, thing): 3},
        {(new, item): 4 for new in range(1, len(model.users_), 2)},
    ):
        model.partial_fit(list(changes), list(changes.values()))
        for pair, value in changes.items():
            known[pair] = value + known.get(pair, 0) * ("feedback" in options)
        assert_equals_refit(model, known, [user, other, 7])


def test_a_few_changes_patch_the_ranking_index(monkeypatch):
    model = UserCFRecommender().fit(*ratings())
    model.recommend(0)
    monkeypatch.delattr("skmini.recommender._model.PreferenceIndex.build")
    assert not model.partial_fit([[99, 1]], [5]).recommend(99, 1)["fallback"].any()


def test_repeats_are_averaged_within_a_call_and_replace_between_calls():
    model = UserCFRecommender().partial_fit([["a", "x"]], [1])
    assert model.partial_fit([["a", "x"], ["a", "x"]], [4, 5]).ratings_.data.tolist() == [4.5]


def test_no_rows_change_nothing():
    X, y = ratings()
    model = UserCFRecommender().fit(X, y).partial_fit(X[:0], y[:0])
    assert_same_ratings(model, UserCFRecommender().fit(X, y))


def test_a_matrix_may_grow():
    model = UserCFRecommender().fit(sparse.csr_array([[5, 0], [3, 4]]))
    model.partial_fit(sparse.coo_array(([1, 2], ([0, 2], [0, 2])), shape=(3, 4)))
    refit = UserCFRecommender().fit(sparse.csr_array([[1, 0, 0, 0], [3, 4, 0, 0], [0, 0, 2, 0]]))
    assert_same_ratings(model, refit)
    assert model.n_features_in_ == 4


def test_sparse_histories_keep_their_meaning_when_items_are_added():
    model = UserCFRecommender().fit(sparse.csr_array([[5, 0], [3, 4]]))
    model.partial_fit([[0, -1], [1, 9]], [5, 5])
    assert_same_columns(model.recommend(sparse.csr_array([[0, 4]])), model.recommend({1: 4}))
    with pytest.raises(ValueError, match="3 features"):
        model.recommend(sparse.csr_array([[0, 4, 1]]))


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    ("X", "y"),
    [
        ([[77, 77]], [np.nan]),
        ([[77, None]], [1]),
        ([[77, 77, 77]], None),
        (sparse.csr_array([[np.inf]]), None),
    ],
)
def test_a_failure_leaves_the_earlier_model(method, X, y):
    model = UserCFRecommender().fit(*ratings())
    before, lists = dict(vars(model)), model.recommend([0, 77])
    with pytest.raises(ValueError):
        getattr(model, method)(X, y)
    assert vars(model).keys() == before.keys()
    assert all(value is before[name] for name, value in vars(model).items())
    assert_same_columns(model.recommend([0, 77]), lists)


def test_parameters_apply_from_the_next_fit():
    X, y = ratings()
    model = UserCFRecommender().fit(X, y)
    before = UserCFRecommender().fit(X, y).recommend(0)
    model.set_params(ranking_neighbors=-5, similarity="nonsense", user_col=9)
    assert_same_columns(model.recommend(0), before)
    model.set_params(ranking_neighbors=3, similarity="msd", user_col=0).partial_fit(X[:1], y[:1])
    assert_equals_refit(model, dict(zip(map(tuple, X.tolist()), y, strict=True)), [0, 1])
    with pytest.raises(ValueError, match="feedback has changed"):
        model.set_params(feedback="implicit").partial_fit(X, y)


def without(X, y, users=(), items=()):
    is_kept = ~np.isin(X[:, 0], users) & ~np.isin(X[:, 1], items)
    return X[is_kept], y[is_kept]


def test_forgetting_leaves_no_trace():
    X = [["secret user", "x", 9e9], ["secret user", "secret item", 2], ["a", "x", 1], ["b", "y", 2]]
    model = UserCFRecommender(time_col=2).fit(X, [77.5, 2, 3, 4])
    model.recommend("a")
    assert model.forget("secret user") is model
    assert_same_ratings(model, UserCFRecommender(time_col=2).fit(X[2:], [3, 4]))
    for trace in (b"secret", np.float64(77.5).tobytes(), np.float64(9e9).tobytes()):
        assert trace not in pickle.dumps(model)
    assert model.forget(["nobody"], "y").users_.tolist() == ["a"]
    with pytest.raises(ValueError, match="Nothing would be left"):
        model.forget(items="x")


def test_a_matrix_keeps_its_numbers_after_forgetting():
    model = UserCFRecommender().fit(sparse.csr_array([[5, 0, 1, 0], [3, 4, 0, 0], [0, 0, 0, 2]]))
    model.forget(users=2, items=1)
    assert (model.users_.tolist(), model.items_.tolist()) == ([0, 1], [0, 2, 3])
    assert_same_columns(model.recommend(sparse.csr_array([[4, 4, 0, 0]])), model.recommend({0: 4}))


@pytest.mark.parametrize("seed", range(8))
def test_random_sequences_of_calls_equal_a_refit(seed):
    rng, is_timed, is_implicit = np.random.default_rng(seed), seed % 4 != 3, seed % 2
    options = {
        "feedback": "implicit" if is_implicit else "explicit",
        "time_col": 2 if is_timed else None,
    }
    X, y = log((60, 30, 500), seed, n_times=20)
    model = UserCFRecommender(**options).fit(X := 2 * X, y)
    for step in rng.choice(["add", "add", "add", "forget", "set", "save", "fit"], 14):
        if step in ("add", "set"):
            if step == "set":
                model.set_params(ranking_neighbors=int(rng.integers(1, 30)), trend=rng.random())
            rows = np.vstack(
                [rng.integers(-2, [124, 64, 45], (2, 3)), X[rng.integers(len(X), size=2)]]
            )
            rows[-1, 2] += rng.integers(-1, 2)
            values = rng.integers(0, 6, 4)
            model.partial_fit(rows, values)
            X, y = np.vstack([X, rows]), np.append(y, values)
        elif step == "forget":
            users, items = rng.integers(124, size=3), rng.integers(64, size=1)
            model.forget(users, items)
            X, y = without(X, y, users, items)
        else:
            model = model.fit(X, y) if step == "fit" else pickle.loads(pickle.dumps(model))
        names = "recency", "sequence_weight", "trend", "repeat_weight"
        chosen = {name: getattr(model, f"{name}_") for name in names}
        refit = UserCFRecommender(**model.get_params() | chosen).fit(X, y)
        assert_same_ratings(model, refit)
        assert_array_equal(model.times_, refit.times_)
        users = [-5, X[-1, 0], X[-3, 0], X[0, 0]]
        assert_same_columns(*(each.recommend(users, exclude_seen=False) for each in (model, refit)))
        assert_same_columns(*(each.similar_items(X[-1, 1]) for each in (model, refit)))
        assert_array_equal(model.predict(X[-4:]), refit.predict(X[-4:]))


@pytest.mark.compiled
def test_queries_that_race_updates_get_the_old_answer_or_the_new():
    X, y = log("mixed")
    rows = np.array([[-1, item, X[:, 2].max() + 9] for item in (-1, *X[:5, 1])])
    model = UserCFRecommender(time_col=2).fit(X, y)

    def ask():
        return pickle.dumps([column.tolist() for column in model.recommend(range(20)).values()])

    old = ask()
    model.partial_fit(rows, np.full(6, 5))
    answers, interval = {old, ask()}, sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(3) as pool:
            found = [pool.submit(ask) for _ in range(150)]
            while not found[-1].done():
                model.forget(-1).partial_fit(rows, np.full(6, 5))
    finally:
        sys.setswitchinterval(interval)
    assert len(answers) == 2
    assert {answer.result() for answer in found} <= answers
