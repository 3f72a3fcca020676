"""Small inputs whose right answers can be worked out by hand."""

import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.model_selection import KFold, cross_val_score

from skmini import UserCFRecommender
from tests.recommender.helpers import TEXTBOOK, assert_same_columns, fit_profiles, listed, ratings

either_weights = pytest.mark.parametrize("weights", ["similarity", "ridge"])


def test_textbook_formula():
    profiles = {"a": {"x": 5, "y": 3}, "b": {"x": 4, "z": 2}, "c": {"y": 1, "z": 4}}
    model = fit_profiles(profiles, **TEXTBOOK)
    assert model.predict([["a", "z"]]) == pytest.approx(2.27986, abs=5e-6)


def test_nobody_is_their_own_neighbor():
    profiles = {"a": {"x": 1, "y": 4}, "b": {"x": 5, "y": 4}}
    model = fit_profiles(profiles, **TEXTBOOK | {"n_neighbors": 1})
    assert model.predict([["a", "x"]]) == pytest.approx(5)


def test_tied_neighbors_go_by_id():
    # Pearson's correlation of two shared items is 1 for all three, up to rounding.
    profiles = {
        "a": {"x": 0.1, "y": 4.7},
        "d": {"x": 1.0, "y": 2.0, "z": 3},
        "b": {"x": 0.3, "y": 3.3, "z": 1},
        "c": {"x": 0.7, "y": 2.9, "z": 2},
    }
    model = fit_profiles(profiles, **TEXTBOOK | {"n_neighbors": 2, "similarity": "pearson"})
    assert model.predict([["a", "z"]]) == pytest.approx(1.5)


@either_weights
def test_one_enthusiast_does_not_top_the_list(weights):
    profiles = {user: {"x": 5, "y": 1, "good": 4.5} for user in "bcd"}
    profiles |= {"a": {"x": 5, "y": 1}, "e": {"x": 1, "y": 5, "rare": 5}}
    assert listed(fit_profiles(profiles, ranking_weights=weights), "a") == ["good", "rare"]


@either_weights
@pytest.mark.parametrize("others", [{}, {"stranger": {"unrelated": 0}}])
def test_many_bad_ratings_do_not_beat_two_good_ones(weights, others):
    profiles = {"a": {"x": 5, "y": 4}, **others}
    for user in range(14):
        profiles[f"u{user}"] = {"x": 5, "y": 4} | ({"awful": 1} if user < 12 else {"gem": 5})
    assert listed(fit_profiles(profiles, ranking_weights=weights), "a")[:2] == ["gem", "awful"]


@either_weights
def test_equal_ratings_rank_by_support(weights):
    profiles = {"a": {"x": 1}, "e": {"x": 1, "o": 1}} | {user: {"x": 1, "p": 1} for user in "bcd"}
    assert listed(fit_profiles(profiles, ranking_weights=weights), "a") == ["p", "o"]


@pytest.mark.parametrize("similarity", ["cosine", "pearson", "msd", "jaccard"])
@pytest.mark.parametrize("center", ["baseline", "mean", "zscore", None])
@pytest.mark.parametrize("a", [{"x": 0, "y": 4}, {"x": 0}, {"x": 4.1, "y": 4.1, "w": 4.1}])
def test_zero_and_constant_ratings_give_finite_predictions(similarity, center, a):
    profiles = {"a": a, "b": {"x": 3, "z": 2}, "c": {"x": 1, "y": 2, "w": 5, "z": 4}}
    model = fit_profiles(profiles, similarity=similarity, center=center, damping=0, shrinkage=0)
    assert np.isfinite(model.predict([[user, item] for user in "abc" for item in "wxyz"])).all()


@pytest.mark.parametrize("options", [{"similarity": "pearson"}, {"center": "mean"}])
def test_rounding_error_of_a_constant_user_is_no_similarity(options):
    profiles = {"a": dict.fromkeys("uvwxyz", 4.1), "b": {"x": 1, "y": 2, "z": 5, "q": 5}}
    assert not len(fit_profiles(profiles, **options).similar_users("a", rank_by="rating")["user"])


@pytest.mark.parametrize("rank_by", ["relevance", "rating"])
def test_a_list_is_never_padded(rank_by):
    profiles = {"a": {"x": 5, "y": 3}, "b": {"x": 4, "y": 1, "z": 2}}
    lists = fit_profiles(profiles).recommend(["a", "b"], n=10**12, rank_by=rank_by)
    assert (lists["user"].tolist(), lists["item"].tolist()) == (["a"], ["z"])


def test_text_is_not_an_integer_id():
    model = fit_profiles({10: {1: 5}, 11: {1: 4, 2: 3}})
    for ask in (lambda: model.recommend("10"), lambda: model.predict([["10", 1]])):
        with pytest.raises(TypeError, match=r"integers \(int.*strings \(str"):
            ask()


def test_a_whole_float_is_an_integer_id():
    model = fit_profiles({10: {1: 5}, 11: {1: 4, 2: 3}})
    assert model.predict([[10.0, 2.0]]) == model.predict([[10, 2]])
    lists = model.recommend(10.0)
    assert (lists["item"].tolist(), lists["fallback"].tolist()) == ([2], [False])


def test_ids_are_never_merged():
    X = pd.DataFrame({"user": [2**53, 2**53 + 1], "item": ["007", "7"], "price": [0.5, 1.5]})
    model = UserCFRecommender().fit(X, [1, 2])
    assert model.users_.tolist() == [2**53, 2**53 + 1]
    assert model.items_.tolist() == ["007", "7"]
    assert listed(model, 2**53 + 1) == ["007"]


def test_repeated_cells_are_averaged():
    coo = sparse.coo_array(([4, 5], ([0, 0], [1, 1])), shape=(2, 2))
    csr = sparse.csr_array(([4, 5], [1, 1], [0, 2, 2]), shape=(2, 2))
    for R in (coo, csr):
        assert UserCFRecommender().fit(R).ratings_.toarray().tolist() == [[0, 4.5], [0, 0]]
    model = UserCFRecommender().fit([["a", "x"], ["b", "x"], ["a", "x"]], [4, 1, 5])
    assert model.ratings_.data.tolist() == [4.5, 1]


@pytest.mark.parametrize(
    ("X", "y"),
    [
        ([[1, 1], [2, 1], [3, 1], [4, 1]], [1, 2, np.nan, np.nan]),
        ([[1, 1], [2, 1], [3, 1], [4, 1]], [1, 2, np.inf, 3]),
        ([[1, 1], [2, 1], [3, 1], [4, 1]], [1, 2, 1e200, 3]),
        ([[1, 1], [2, 1], [np.nan, 1], [np.nan, 1]], [1, 2, 3, 4]),
        ([[1, 1], [2, 1], [3, np.inf], [4, 1]], [1, 2, 3, 4]),
        ([["a", "x"], ["b", "x"], ["c", None], ["d", None]], [1, 2, 3, 4]),
        (pd.DataFrame({"u": pd.Categorical([1.5, 2, np.inf, 3]), "i": 1}), [1, 2, 3, 4]),
        (sparse.csr_array([[1.0], [2], [np.nan], [np.nan]]), None),
        (sparse.coo_array([[1.0], [2], [np.nan], [np.nan]]), None),
    ],
)
def test_a_bad_rating_or_id_names_the_first_such_row(X, y):
    with pytest.raises(ValueError, match=r"row 2\b"):
        UserCFRecommender().fit(X, y)


@pytest.mark.parametrize("feedback", ["explicit", "implicit"])
def test_a_dense_matrix_gets_directions(feedback):
    X, y = ratings()
    table = pd.DataFrame({"user": X[:, 0], "item": X[:, 1], "rating": y})
    pivot = table.pivot(index="user", columns="item", values="rating")
    named = pivot.add_prefix("item ").rename_axis(columns=None)
    narrow = np.array([[1, 0, 1], [0, 1, 1], [1, 1, 0]])
    for dense in (pivot, pivot.fillna(3), pivot.fillna(3).to_numpy(), named, named > 0, narrow):
        with pytest.raises(ValueError, match=r"pivot\.stack.*csr_array"):
            UserCFRecommender(feedback=feedback).fit(dense)


def test_folds_that_separate_users_warn():
    X, y = ratings((60, 30, 600))
    order = X[:, 0].argsort()
    with pytest.warns(UserWarning, match="UserKFold"):
        cross_val_score(UserCFRecommender(), X[order], y[order], cv=KFold(2))
    with pytest.warns(UserWarning, match="UserKFold"):
        UserCFRecommender().fit(X, y).predict(X + 1000)


def test_unknown_items_warn():
    X, y = ratings((60, 60, 600))
    order = X[:, 1].argsort()
    with pytest.warns(UserWarning, match="items that fit did not see"):
        cross_val_score(UserCFRecommender(), X[order], y[order], cv=KFold(2))
    model, floats = UserCFRecommender().fit(X.astype(str), y), X.astype(float).astype(str)
    with pytest.warns(UserWarning, match=r"'\d+\.0' is one, where fit saw '0'"):
        model.predict(np.column_stack([X[:, 0].astype(str), floats[:, 1]]))


@either_weights
def test_own_ratings_shape_the_list(weights):
    films = {genre: [f"{genre} {n}" for n in range(12)] for genre in ("horror", "cartoon")}
    rng, profiles = np.random.default_rng(0), {}
    for user in range(60):
        titles = rng.choice(films["horror" if user % 3 else "cartoon"], 7, replace=False)
        profiles[user] = dict(zip(titles, rng.integers(3, 6, 7), strict=True))
    model = fit_profiles(profiles, ranking_weights=weights)
    for loved, hated in (("horror", "cartoon"), ("cartoon", "horror")):
        history = dict.fromkeys(films[loved][:5], 5) | dict.fromkeys(films[hated][:5], 0.5)
        assert set(listed(model, history, 7)) == set(films[loved][5:])
    assert listed(model, {"cartoon 0": 5}, 1)[0] in films["cartoon"]
    assert listed(model, {"cartoon 0": 0.5}, 1)[0] in films["horror"]


def test_repeated_events_add_up():
    rows, one = ([0] * 50, [0] * 50), sparse.coo_array([[1]])
    for first, second in (
        (([["a", "x"]] * 50,), ([["a", "x"]],)),
        (([["a", "x"]], [50]), ([["a", "x"]], [1])),
        ((sparse.coo_array((np.ones(50), rows)),), (one,)),
    ):
        model = UserCFRecommender(feedback="implicit").fit(*first).partial_fit(*second)
        assert model.ratings_.data.tolist() == [51]
    flags = sparse.coo_array((np.ones(50, bool), rows))
    assert UserCFRecommender(feedback="implicit").fit(flags).ratings_.data.tolist() == [1]


def test_counts_are_never_ignored_in_silence():
    frame = pd.DataFrame({"user": ["a", "b"], "item": "x", "plays": [3, 50]})
    for X, time_col in ((frame, None), (frame.assign(day=[1, 2]), "day")):
        with pytest.raises(ValueError, match=r"fit\(X, X\['plays'\]\)"):
            UserCFRecommender(feedback="implicit", time_col=time_col).fit(X)
    with pytest.raises(ValueError, match=r"X\[:, 2\]"):
        UserCFRecommender(feedback="implicit").fit(frame.to_numpy())
    for other in ({"timestamp": [1, 2]}, {"page": ["p", "q"]}, {"plays": 1}, {"t": [1e9, 2e9]}):
        UserCFRecommender(feedback="implicit").fit(frame[["user", "item"]].assign(**other))


def test_a_series_indexed_by_item_is_a_history():
    X, y = ratings()
    rows = pd.DataFrame(X, columns=["who", "film"]).assign(stars=y)
    model, own = UserCFRecommender().fit(rows[["who", "film"]], y), rows[rows["who"] == 3]
    history = own.set_index("film")["stars"]
    assert_same_columns(model.recommend(history), model.recommend(history.to_dict()))
    assert set(model.recommend(own.set_index("film")["who"])["user"]) == {3}


@pytest.mark.parametrize("options", [{}, {"user_col": "user", "item_col": "item"}])
def test_named_columns_need_only_the_ids(options):
    X, y = ratings()
    frame = pd.DataFrame(X, columns=["user", "item"]).assign(rating=y, timestamp=0)
    model = UserCFRecommender(**options).fit(frame, y)
    for names in (["user", "item"], ["item", "user"]):
        assert model.predict(frame[names]).tolist() == model.predict(frame).tolist()
    assert model.partial_fit(frame[["user", "item"]][:1], [1]).ratings_.nnz == len(y)
    with pytest.raises(ValueError, match="missing"):
        model.predict(frame[["user", "rating"]])


@pytest.mark.parametrize("container", ["pandas", "arrow"])
def test_uuids_are_ids(container):
    ann, bob = uuid.UUID(int=2**127), uuid.UUID(int=5)
    users, items = [ann, bob, bob], ["x", "x", "y"]
    if container == "arrow":
        if not hasattr(pa, "uuid"):
            pytest.skip("this pyarrow has no UUID type")
        users = pa.array([user.bytes for user in users], pa.uuid())
    X = (pa.table if container == "arrow" else pd.DataFrame)({"user": users, "item": items})
    model = UserCFRecommender().fit(X, [5, 4, 3])
    assert listed(model, ann) == ["y"]
    assert model.explain(ann, "y")["user"].tolist() == [bob]
    assert model.forget(bob).users_.tolist() == [ann]


def test_a_date_is_no_id():
    with pytest.raises(TypeError, match="must be a string, a number or a UUID"):
        UserCFRecommender().fit(pd.DataFrame({"day": pd.to_datetime([1]), "item": 1}), [1])


@pytest.mark.parametrize("container", [np.array, list, pd.Series])
def test_a_mask_is_not_a_list_of_ids(container):
    model = UserCFRecommender().fit(*ratings())
    with pytest.raises(TypeError, match=r"items_\[mask\]"):
        model.recommend(1, items=container(model.items_ > 5))
    with pytest.raises(TypeError, match=r"users_\[mask\]"):
        model.recommend(container(model.users_ > 5))
    flags = fit_profiles({True: {True: 5}, False: {True: 4, False: 3}})
    assert listed(flags, container([True]), items=container([False])) == [False]


def test_a_set_of_mixed_ids_names_both_kinds():
    with pytest.raises(TypeError, match="both text and numbers in users"):
        UserCFRecommender().fit(*ratings()).recommend({1, "a"})


@pytest.mark.parametrize("item", [-1, 0.5])
def test_matrix_columns_are_never_matched_to_other_items(item):
    model = UserCFRecommender().fit(sparse.eye_array(3)).partial_fit([[0, item], [0, 4]], [1, 1])
    assert model.similar_users(sparse.csr_array([[0, 0, 1]]))["user"].tolist() == [2]
    with pytest.raises(ValueError, match="5 features"):
        model.recommend(sparse.csr_array([[0, 0, 1, 0, 0]]))


def test_a_negative_relevance_is_explained_and_listed_as_a_fallback():
    profiles = {"a": "x", "b": "xy", "c": "x", "d": "xyz", "e": "xy"}
    X = [[user, item] for user, items in profiles.items() for item in items]
    X += [[user, f"shared {n}"] for user in "bde" for n in range(30)]
    X += [[user, f"own {n}"] for user in "abe" for n in range(30)]
    model = UserCFRecommender(feedback="implicit", ranking_weights="ridge", ridge_penalty=0.01)
    relevance = model.fit(X).predict([["a", "z"]])[0]
    assert model.explain("a", "z")["contribution"].sum() == pytest.approx(relevance)
    assert relevance < 0
    lists = model.recommend("a", items=["z"])
    assert (lists["score"].tolist(), lists["fallback"].tolist()) == ([0], [True])
