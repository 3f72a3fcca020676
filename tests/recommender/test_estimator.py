import copy
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError

import skmini.recommender
from skmini import UserCFRecommender
from skmini.recommender import make_ranking_scorer, make_rating_scorer, matrix_to_pairs
from tests.containers import ARRAYS, SPARSE, TABLES, broken_matrices
from tests.recommender.helpers import assert_same_columns, assert_same_ratings, log, ratings


@pytest.mark.parametrize("container", TABLES.values(), ids=TABLES)
def test_every_table_gives_the_same_model(container):
    X, y = ratings()
    columns = {"user": [f"u{user}" for user in X[:, 0]], "item": (X[:, 1] + 10**18).tolist()}
    table, rows = container(columns), TABLES["list of rows"](columns)
    model, expected = UserCFRecommender().fit(table, y), UserCFRecommender().fit(rows, y)
    assert_same_ratings(model, expected)


@pytest.mark.parametrize("layout", ARRAYS.values(), ids=ARRAYS)
def test_every_array_gives_the_same_model(layout):
    X, y = ratings()
    model = UserCFRecommender().fit(layout(X.astype(float)), layout(y[:, None])[:, 0])
    assert_same_ratings(model, UserCFRecommender().fit(X, y))


@pytest.mark.parametrize("container", SPARSE)
@pytest.mark.parametrize("dtype", [np.float32, np.int8, bool])
def test_every_sparse_format_gives_the_same_model(container, dtype):
    X, y = ratings()
    R = sparse.coo_array((y.astype(dtype), X.T))
    assert R.row.dtype == np.int64
    model = UserCFRecommender().fit(container(R))
    assert_same_ratings(model, UserCFRecommender().fit(X, y.astype(dtype)))
    assert model.ratings_.indices.dtype == model.ratings_.indptr.dtype == np.int32


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_a_stored_zero_is_a_rating(layout):
    R = sparse.coo_array(([0, 4, 2], ([0, 0, 1], [0, 1, 0]))).asformat(layout)
    X, y = matrix_to_pairs(R)
    assert (X.tolist(), y.tolist()) == ([[0, 0], [0, 1], [1, 0]], [0, 4, 2])
    assert not len(UserCFRecommender().fit(R).recommend(0)["item"])


def test_empty_rows_and_columns_are_cold_start_users():
    model = UserCFRecommender(center="mean").fit(sparse.csr_array([[5, 0, 1], [0, 0, 0]]))
    assert model.predict([[1, 0], [0, 1], [1, 1]]).tolist() == [5, 3, 3]
    assert model.recommend(1)["item"].tolist() == [0, 2, 1]


@pytest.mark.parametrize("R", broken_matrices().values(), ids=broken_matrices())
def test_broken_matrices_are_refused(R):
    model = UserCFRecommender().fit(sparse.csr_array(np.ones((3, 2))))
    for method in (model.fit, model.partial_fit, model.recommend, model.score):
        with pytest.raises(ValueError, match="not a valid"):
            method(R)


def test_id_columns_by_name_or_position():
    X, y = ratings()
    frame = pd.DataFrame({"when": pd.Timestamp(0), "item": X[:, 1], "user": X[:, 0]})
    expected = UserCFRecommender().fit(X, y).predict(X[:9])
    for columns in ({"user_col": "user", "item_col": "item"}, {"user_col": -1}):
        assert_array_equal(UserCFRecommender(**columns).fit(frame, y).predict(frame[:9]), expected)
    with pytest.raises(ValueError, match="both mean column 'item'"):
        UserCFRecommender(user_col="item").fit(frame, y)


def test_sparse_data_with_a_y_are_a_table():
    X, y = ratings()
    model = UserCFRecommender().fit(sparse.csr_array(X), y)
    assert_array_equal(model.predict(sparse.coo_array(X[:9])), model.predict(X[:9]))
    assert_same_ratings(model, UserCFRecommender().fit(X, y))


def test_tables_and_matrices_are_not_mixed_up():
    X, y = ratings()
    R = sparse.csr_array((y, X.T))
    from_table, from_matrix = UserCFRecommender().fit(X, y), UserCFRecommender().fit(R)
    for model, asked in ((from_table, R), (from_matrix, R), (from_matrix, R.toarray())):
        with pytest.raises(ValueError, match=r"Expected a table of \(user, item\) rows"):
            model.predict(asked)
    for method in (UserCFRecommender().fit, from_matrix.score):
        with pytest.raises(ValueError, match="stores no rating"):
            method(sparse.csr_array(R.shape))
    with pytest.raises(TypeError, match="sparse matrix"):
        matrix_to_pairs(R.toarray())


def test_the_model_shares_no_memory_with_its_input():
    X, y = ratings()
    R = sparse.csr_array((y, X.T.astype(np.int32)))
    models = [UserCFRecommender().fit(X, y), UserCFRecommender().fit(R)]
    X[:], y[:], R.data[:], R.indices[:], R.indptr[:] = 0, 0, 0, 0, 0
    for model in models:
        assert_same_ratings(model, UserCFRecommender().fit(*ratings()))


@pytest.mark.parametrize(
    "parameters",
    [
        {"n_neighbors": 0},
        {"n_neighbors": 2.5},
        {"similarity": "euclidean"},
        {"center": "median"},
        {"damping": -1},
        {"shrinkage": np.nan},
        {"bias_penalty": np.inf},
        {"damping": 10**400},
        {"min_overlap": 0},
        {"min_neighbors": 41},
        {"feedback": "clicks"},
        {"ranking_neighbors": "all"},
        {"ranking_weights": None},
        {"ranking_shrinkage": -1},
        {"popularity_discount": -1},
        {"ridge_penalty": 0},
        {"recency": -1},
        {"trend": "yes"},
        {"time_col": 1},
        {"user_col": "user"},
        {"item_col": 2},
        {"n_jobs": 0},
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(parameters):
    with pytest.raises((TypeError, ValueError), match=next(iter(parameters))):
        UserCFRecommender(**parameters).fit(*ratings())


def test_counts_may_be_huge():
    (X, y), huge = ratings(), 10**30
    model = UserCFRecommender(huge, ranking_neighbors=huge).fit(X, y)
    everyone = UserCFRecommender(None, ranking_neighbors=None).fit(X, y)
    assert_array_equal(model.predict(X[:9]), everyone.predict(X[:9]))
    for rank_by in ("relevance", "rating"):
        for method in (UserCFRecommender.recommend, UserCFRecommender.similar_users):
            expected = method(everyone, 0, 99, rank_by=rank_by)
            assert_same_columns(method(model, 0, huge, rank_by=rank_by), expected)
    alone = UserCFRecommender(huge, min_overlap=huge, min_neighbors=huge).fit(X, y)
    assert alone.explain(0, 0, rank_by="rating")["source"].tolist() == ["baseline"]
    assert alone.recommend(0)["fallback"].all()


def test_ratings_too_small_to_compare_are_refused():
    X, y = ratings()
    for fit in (UserCFRecommender().fit, UserCFRecommender().fit(X, y).partial_fit):
        with pytest.raises(ValueError, match="below the limit of 1e-100"):
            fit(X, y * -1e-200)
    assert not UserCFRecommender().fit(X, 0 * y).predict(X[:9]).any()
    with_zeros, with_tiny = (np.where(y == y[0], low, y) for low in (0, 1e-200))
    found, expected = (
        UserCFRecommender().fit(X, r).predict(X[:9]) for r in (with_tiny, with_zeros)
    )
    assert_allclose(found, expected, atol=1e-199)


def test_sorted_rows_give_the_same_model_and_share_no_memory():
    X, y = ratings()
    order = np.lexsort(X.T[::-1])
    pairs, values = X[order], y[order]
    model = UserCFRecommender().fit(pairs, values)
    pairs[:], values[:] = 0, 0
    assert_same_ratings(model, UserCFRecommender().fit(X, y))


def test_too_many_ratings_are_refused(monkeypatch):
    monkeypatch.setattr("skmini._core.csr.MAX_ENTRIES", 199)
    X, y = ratings()
    for fit in (UserCFRecommender().fit, UserCFRecommender().fit(X[:9], y[:9]).partial_fit):
        with pytest.raises(ValueError, match="past the limit of 199"):
            fit(X, y)
    with pytest.raises(ValueError, match="past the limit of 199"):
        UserCFRecommender().fit(sparse.csr_array((y, X.T)))


def test_huge_row_numbers_are_sent_to_a_table():
    R = sparse.coo_array(([4.0], ([2 * 10**9], [3])))
    with pytest.raises(ValueError, match=r"empty rows or columns.*R\.coords"):
        UserCFRecommender().fit(R)
    assert UserCFRecommender().fit(np.column_stack(R.coords), R.data).ratings_.shape == (1, 1)


def test_an_unfitted_model_says_so():
    model = UserCFRecommender()
    for ask in (model.recommend, model.similar_users, model.predict, model.score):
        with pytest.raises(NotFittedError):
            ask([[0, 0]])


def test_a_saved_model_answers_alike(tmp_path):
    X, y = ratings()
    model = UserCFRecommender(similarity="pearson", ranking_neighbors=np.int32(5)).fit(X, y)
    joblib.dump(model, tmp_path / "model")
    for loaded in (pickle.loads(pickle.dumps(model)), joblib.load(tmp_path / "model", "r")):
        assert_array_equal(loaded.predict(X[:20]), model.predict(X[:20]))
        assert_same_columns(loaded.recommend([0, 1]), model.recommend([0, 1]))
        assert loaded.partial_fit([[99, 99]], [1]).ratings_.nnz == len(y) + 1


@pytest.mark.parametrize(
    ("name", "edit"),
    [
        ("ratings_", lambda R: R[:-2]),
        ("ratings_", lambda R: R[:, :-2]),
        ("ratings_", lambda R: R.tocsc()),
        ("ratings_", lambda R: R * np.nan),
        ("ratings_", lambda R: sparse.csr_array((R.data, R.indices + 5, R.indptr), R.shape)),
        ("ratings_", lambda R: sparse.csr_array((R.data, R.indices // 2, R.indptr), R.shape)),
        ("users_", lambda ids: ids[::-1]),
        ("items_", lambda ids: ids[1:]),
        ("times_", lambda times: times[1:]),
        ("times_", lambda times: times * np.nan),
        ("times_", lambda times: None),
    ],
)
def test_an_edited_attribute_changes_no_answer_and_cannot_be_loaded(name, edit):
    model = UserCFRecommender(time_col=2).fit(*log())
    expected = model.recommend([0, 32])
    setattr(model, name, edit(getattr(model, name)))
    assert_same_columns(model.recommend([0, 32]), expected)
    with pytest.raises(ValueError, match="cannot be loaded"):
        copy.deepcopy(model)


def test_the_arrays_that_kernels_read_cannot_be_written():
    fitted = UserCFRecommender(time_col=2).fit(*log())
    for model in (fitted, copy.deepcopy(fitted)):
        R = model.ratings_
        for array in (R.data, R.indices, R.indptr, model.times_, model.users_, model.items_):
            assert not array.flags.writeable
        assert (R @ R.T).max() > R[[1, 2]].mean() > R.min()


@pytest.mark.compiled
def test_concurrent_first_calls():
    X, y = ratings("mixed")
    model, alone = UserCFRecommender().fit(X, y), UserCFRecommender().fit(X, y)
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda _: (model.predict(X), model.recommend(X[:99, 0])), range(8)))
    for predicted, lists in answers:
        assert_array_equal(predicted, alone.predict(X))
        assert_same_columns(lists, alone.recommend(X[:99, 0]))


@pytest.mark.compiled
def test_memory_follows_the_ratings():
    X, y = ratings((50_000, 20_000, 200_000))
    X = X * 10**13

    def use():
        model = UserCFRecommender(n_jobs=1).fit(X, y)
        return model.predict(X[:300]), model.recommend(X[:300, 0])

    use()  # compiles
    tracemalloc.start()
    use()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 200 * len(y)


def test_verbose_shows_progress(capsys):
    UserCFRecommender(verbose=True).fit(*ratings()).recommend([0, 1])
    assert "Ranking" in capsys.readouterr().err


def test_public_names():
    assert set(skmini.recommender.__all__) <= set(dir(skmini.recommender))
    assert not hasattr(skmini.recommender, "KFold")


@pytest.mark.compiled
@pytest.mark.parametrize(
    ("name", "best_peer_rmse", "lenskit_ndcg", "ridge_gain"),
    [("ml-latest-small", 0.8703, 0.3161, 1.12), ("movietweetings-100k", 1.5852, 0.1285, 1.03)],
)
def test_quality_on_real_ratings(real_data, name, best_peer_rmse, lenskit_ndcg, ridge_gain):
    table = real_data(name)
    held_out = np.random.default_rng(0).random(len(table)) < 0.2
    train, test = ((t[["user", "item"]], t["rating"]) for t in (table[~held_out], table[held_out]))
    model = UserCFRecommender().fit(*train)
    assert -make_rating_scorer("rmse")(model, *test) <= 0.975 * best_peer_rmse
    assert make_ranking_scorer("ndcg")(model, *test) >= ridge_gain * lenskit_ndcg
    model.set_params(ranking_weights="similarity").fit(*train)
    assert make_ranking_scorer("ndcg")(model, *test) >= lenskit_ndcg
