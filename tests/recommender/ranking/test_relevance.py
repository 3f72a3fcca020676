import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skmini import UserCFRecommender
from skmini.recommender._primitives.products import Multiplier
from skmini.recommender._ranking import weights as weighting
from tests.recommender.helpers import (
    SHAPES,
    assert_same_columns,
    check_lists,
    check_neighbors,
    fit_both,
    fit_profiles,
    listed,
    log,
    ratings,
)
from tests.reference.recommender import best

WEIGHTS = ["ridge", "similarity"]


def counts(n):
    """Counts from 0 to 100,000."""
    return np.floor(10 ** np.random.default_rng(0).uniform(-0.5, 5, n))


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape(shape, weights):
    X, y = ratings(shape)
    model, plain = fit_both(X, y, ranking_weights=weights, ranking_neighbors=13)
    check_lists(model, plain, [*np.unique(X[:4, 0]).tolist(), -1])


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"ranking_neighbors": None},
        {"ranking_neighbors": 1},
        {"min_overlap": 3},
        {"ranking_weights": "similarity", "ranking_shrinkage": 0, "popularity_discount": 0},
        {"ridge_penalty": 0.2},
    ],
)
def test_other_parameters(parameters):
    check_lists(*fit_both(*ratings(seed=3), **parameters), [0, 1, 2, 3])


@pytest.mark.compiled
@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("shape", [(3000, 200, 9000), (200, 3000, 14_000), (900, 330, 40_000)])
def test_larger_shapes(shape, weights):
    X, y = ratings(shape)
    model, plain = fit_both(X, y, ranking_weights=weights, ranking_neighbors=150)
    check_lists(model, plain, np.unique(X[:6, 0]).tolist(), n=40)


@pytest.mark.parametrize("exclude_seen", [True, False])
@pytest.mark.parametrize("items", [None, [1, 5, 6, 19, 999], [999], []])
def test_new_users_and_candidates(exclude_seen, items):
    histories = [{1: 5, 2: 1, 999: 3}, {}, {7: 0}]
    check_lists(*fit_both(*ratings()), histories, exclude_seen=exclude_seen, items=items)


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("shape", ["small", "sparse"])
def test_implicit_counts(shape, weights):
    X, y = ratings(shape)
    model, plain = fit_both(X, counts(len(y)), feedback="implicit", ranking_weights=weights)
    check_lists(model, plain, [0, 1, 2])
    check_lists(model, plain, [{int(X[0, 1]): 12_000, int(X[1, 1]): 0}])
    pairs = [[user, item] for user in (2, 0, -1) for item in (*X[:9, 1].tolist(), -1)]
    scores = {user: plain.scores(user, *check_neighbors(model, plain, user)) for user in (2, 0, -1)}
    expected = [scores[user].get(item, 0) for user, item in pairs]
    assert_allclose(model.predict(pairs), expected, atol=1e-12)


@pytest.mark.parametrize("when", [1700000000, "today", pd.Timestamp(0)])
def test_clicks_need_no_y(when):
    X = pd.DataFrame({"user": [0, 0, 1, 1, 2], "item": [0, 1, 0, 2, 0], "when": when})
    clicks = UserCFRecommender(feedback="implicit").fit(X)
    ones = UserCFRecommender(feedback="implicit").fit(X, np.ones(len(X)))
    assert_same_columns(clicks.recommend([1, 2]), ones.recommend([1, 2]))


def test_implicit_feedback_has_no_ratings():
    with pytest.raises(ValueError, match=r"Counts .* row 1 of y is -1"):
        UserCFRecommender(feedback="implicit").fit([[0, 0], [1, 1]], [1, -1])
    with pytest.raises(ValueError, match="no ratings"):
        fit_profiles({"a": {"x": 1}}, feedback="implicit").recommend("a", rank_by="rating")


def test_only_zero_counts():
    lists = fit_profiles({"a": {"x": 0, "y": 0}}, feedback="implicit").recommend("a")
    assert (lists["item"].tolist(), lists["fallback"].all()) == (["x", "y"], True)


def test_tied_items_and_neighbors_go_by_id():
    profiles = {user: {0: 1, 100 - user: 1} for user in range(1, 60)} | {0: {0: 1}}
    model = fit_profiles(profiles, ranking_neighbors=20)
    assert model.similar_users(0, 99)["user"].tolist() == list(range(1, 21))
    assert model.recommend(0, 5)["item"].tolist() == [80, 81, 82, 83, 84]


@pytest.mark.compiled
@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("shape", ["dense", "sparse", "mixed"])
@pytest.mark.parametrize("time_col", [None, 2])
def test_batches_threads_and_row_order_change_nothing(shape, weights, time_col):
    (X, y), options = log(shape, n_times=40), {"ranking_weights": weights, "time_col": time_col}
    together = UserCFRecommender(n_jobs=3, **options).fit(X, y).recommend(range(270))
    model = UserCFRecommender(n_jobs=1, **options).fit(X[::-1], y[::-1])
    alone = [model.recommend(user) for user in range(270)]
    for name, column in together.items():
        assert_array_equal(np.concatenate([lists[name] for lists in alone]), column)


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("shape", ["small", "dense", "sparse"])
def test_queries_get_the_same_answers_alone_and_in_batches(shape, weights, monkeypatch):
    X, y = ratings(shape)
    model, plain = fit_both(
        X, y, feedback="implicit", ranking_weights=weights, ranking_neighbors=20
    )
    answers = []
    for together in (False, True):
        monkeypatch.setattr(Multiplier, "_gains_from_batches", lambda *_, answer=together: answer)
        check_lists(model, plain, [{1: 5, 2: 1}, {}])
        answers.append(model.recommend([-1, *range(34)]) | {"predicted": model.predict(X[:9])})
    for name, column in answers[0].items():
        assert_array_equal(answers[1][name], column)


@pytest.mark.compiled
def test_long_histories_do_not_overflow():
    X = np.argwhere(np.tri(3, 70_000, 69_997))
    check_lists(*fit_both(X, np.ones(len(X))), [0])


@pytest.mark.compiled
def test_a_full_matrix_favours_popular_items():
    check_lists(*fit_both(*ratings((500, 60, 20_000)), ranking_neighbors=40), [0, 1])


@pytest.mark.parametrize("shape", ["small", "sparse", "mixed"])
def test_ridge_weights_converge_to_the_exact_solution(shape, monkeypatch):
    monkeypatch.setattr(weighting, "RIDGE_TOLERANCE", 1e-6)
    model, plain = fit_both(*ratings(shape), ranking_neighbors=30)
    for user in (4, 5, {1: 2, 3: 5}):
        similarities, weights = check_neighbors(model, plain, user)
        exact = list(plain.weights(user, similarities).values())
        assert_allclose(list(weights.values()), exact, rtol=0, atol=2e-4 * max(exact, default=0))


def test_similar_users_are_cut_at_n():
    model, plain = fit_both(*ratings(), ranking_neighbors=9)
    for user in (4, {1: 2, 3: 5}, -1):
        assert model.similar_users(user, 6)["user"].tolist() == list(plain.similarities(user))[:6]


@pytest.mark.parametrize("shape", ["one rating", "small", "sparse"])
def test_similar_items(shape):
    model, plain = fit_both(*ratings(shape))
    items = plain.items[:3]
    found = pd.DataFrame(model.similar_items([-1, *items], 4))
    assert list(found) == ["item", "similar", "rank", "score"]
    assert -1 not in found["item"].tolist()
    for item in items:
        rows, expected = found[found["item"] == item], plain.similar_items(item)
        assert rows["similar"].tolist() == best(expected, 4)
        assert rows["rank"].tolist() == list(range(1, len(rows) + 1))
        assert_allclose(rows["score"], [expected[other] for other in rows["similar"]])


@pytest.mark.parametrize("rank_by", ["relevance", "rating"])
@pytest.mark.parametrize("exclude_seen", [True, False])
def test_each_user_may_have_their_own_items(rank_by, exclude_seen):
    X, y = ratings("sparse")
    model = UserCFRecommender().fit(pd.DataFrame(X, columns=["u", "i"]), y)
    sets = {2: range(0, 300, 2), 3: {1, 5, 9999}, -1: np.arange(50), 77: [4], 5: []}
    rows = [(user, item) for user, items in sets.items() for item in items]
    frame = pd.DataFrame(rows, columns=["u", "i"]).assign(note="")[["note", "i", "u"]]
    options, users = {"rank_by": rank_by, "exclude_seen": exclude_seen}, [3, 2, -1, 5, 6, 2]

    def one_by_one(name, **others):
        parts = [
            model.recommend(u, **{name: list(sets.get(u, []))}, **options, **others) for u in users
        ]
        return {column: np.concatenate([part[column] for part in parts]) for column in parts[0]}

    for name, other in (("items", "exclude"), ("exclude", "items")):
        for others in ({}, {other: range(0, 300, 3)}):
            expected = one_by_one(name, **others)
            for form in (sets, rows, frame, pl.DataFrame(rows, orient="row")):
                assert_same_columns(
                    model.recommend(users, **{name: form}, **options, **others), expected
                )
    assert not listed(model, 2, items=sets, exclude=sets, **options)


def test_excluded_items_make_room_for_the_next():
    model = UserCFRecommender().fit(*ratings("mixed"))
    top = listed(model, 0, 8)
    assert (
        listed(model, 0, 5, exclude=top[:3]) == listed(model, 0, 5, exclude={0: top[:3]}) == top[3:]
    )
    assert listed(model, [{1: 5}, {1: 5}], items={1: 7}) == [7]


@pytest.mark.parametrize(
    "container",
    [tuple, set, iter, np.array, pl.Series, pd.Index, lambda ids: pd.Series(ids, index=[7, 3])],
)
def test_ids_come_in_any_container(container):
    model = UserCFRecommender().fit(*ratings())
    found = model.recommend(container([2, 5]), items=container([3, 11]), exclude_seen=False)
    assert_same_columns(found, model.recommend([2, 5], items=[3, 11], exclude_seen=False))


def test_the_user_column_repeats_what_was_asked():
    model = fit_profiles({"ann": {"x": 1}, "bob": {"x": 1, "y": 2}})
    lists = pd.DataFrame(model.recommend(["zed", "ann", "zed"], 1))
    assert list(lists) == ["user", "item", "rank", "score", "fallback"]
    assert lists["user"].tolist() == ["zed", "ann", "zed"]
    assert lists["fallback"].tolist() == [True, False, True]
    assert pd.DataFrame(model.recommend([])).empty


@pytest.mark.parametrize("rank_by", ["relevance", "rating"])
def test_sparse_histories_equal_dicts(rank_by):
    X, y = ratings()
    model = UserCFRecommender().fit(sparse.coo_array((y, X.T)))
    histories = sparse.csr_array(([5, 0, 3], ([0, 0, 2], [4, 9, 1])), shape=(3, 20))
    dicts = pd.Series([{4: 5, 9: 0}, {}, {1: 3}])
    one_row = sparse.coo_array(histories.toarray()[2])
    for rows, same in ((histories, dicts), (one_row, {1: 3})):
        expected = model.recommend(same, rank_by=rank_by)
        assert_same_columns(model.recommend(rows, rank_by=rank_by), expected)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda model: model.recommend(1, n=0), "n == 0"),
        (lambda model: model.recommend(1, rank_by="best"), "rank_by"),
        (lambda model: model.recommend([1, None]), "row 1 of users"),
        (lambda model: model.recommend([[1, 2]]), "1-dimensional"),
        (lambda model: model.recommend(pd.DataFrame({"user": [1]})), "1-dimensional"),
        (lambda model: model.recommend([{1: 2}, 3]), "entry 1 is 3"),
        (lambda model: model.recommend([{}, {4: np.nan}]), "item 4 of history 1"),
        (lambda model: model.recommend({"4": 1}), "strings"),
        (lambda model: model.recommend(sparse.eye_array(20)), "only follow a fit on one"),
        (lambda model: model.recommend({1: (4, 9)}), "set time_col"),
        (lambda model: model.recommend({1: (4, 9), 2: 4}), "item 2 of history 0"),
        (lambda model: model.recommend(1, items=[[1, 2, 3]]), "two columns"),
        (lambda model: model.explain([1, 2], [1, 2, 3], by="item"), "2 users with 3 items"),
        (lambda model: model.explain(1, 2, by="genre"), "by must be"),
        (lambda model: model.similar_users([1, 2]), "one user; got 2"),
        (lambda model: model.explain(1, [1, 2]), "one item; got 2"),
    ],
)
def test_bad_questions(ask, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ask(UserCFRecommender().fit(*ratings()))
