"""KNNClassifier as users call it."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.ensemble import AdaBoostClassifier
from sklearn.exceptions import NotFittedError
from sklearn.neighbors import KNeighborsClassifier

from skmini import KNNClassifier
from skmini.neighbors import _queries, _validation
from skmini.neighbors._distances.registry import resolve_metric
from tests.neighbors.data import make, mixed_rows


def test_the_textbook_example():
    model = KNNClassifier(3).fit([[1, 1.1], [1, 1], [0, 0], [0, 0.1]], list("AABB"))
    assert model.predict([[0.1, 0.1]]) == "B"


@pytest.mark.parametrize("algorithm", ["auto", "brute"])
def test_timestamps_a_second_apart(algorithm):
    X = np.zeros((3, 16))
    X[:, 0] = 1.7e9 + np.array([0, 1, 3])
    assert KNNClassifier(1, algorithm=algorithm).fit(X, list("abc")).predict(X).tolist() == list(
        "abc"
    )


@pytest.mark.parametrize("algorithm", ["auto", "brute"])
@pytest.mark.parametrize("n_queries", [1, pytest.param(2500, marks=pytest.mark.compiled)])
def test_float32_far_from_the_origin(algorithm, n_queries):
    X = np.full((3, 64), 1e4, np.float32)
    X[:, 0] += [3, 1, 0]
    distances, rows = (
        KNNClassifier(3, algorithm=algorithm).fit(X, [0, 1, 2]).kneighbors(X[[2] * n_queries])
    )
    assert (rows == [2, 1, 0]).all()
    assert (distances == [0, 1, 3]).all()


@pytest.mark.parametrize("step", [1, -1])
def test_copies_share_the_votes(step):
    model = KNNClassifier(3).fit([[0]] * 10, ([0] * 3 + [1] * 7)[::step])
    assert model.predict_proba([[0]]).tolist() == [[0.3, 0.7]]


@pytest.mark.parametrize("algorithm", ["auto", "ball_tree", "kd_tree", "brute"])
def test_row_order_and_algorithm_change_nothing(algorithm):
    X, y, queries = make("ties", 200, 3)
    order = np.random.default_rng(1).permutation(200)
    shuffled = KNNClassifier(algorithm=algorithm, leaf_size=2).fit(X[order], y[order])
    assert_array_equal(
        shuffled.predict_proba(queries), KNNClassifier().fit(X, y).predict_proba(queries)
    )


def test_exact_matches_take_all_the_distance_weight():
    model = KNNClassifier(3, weights="distance").fit([[0], [0], [1]], [0, 1, 1])
    assert model.predict_proba([[0]]).tolist() == [[0.5, 0.5]]


def test_a_row_with_nothing_in_common_is_infinitely_far():
    model = KNNClassifier(2, weights="distance", metric="nan_euclidean").fit(
        [[0, np.nan], [1, 1]], [0, 1]
    )
    assert model.predict_proba([[np.nan, 2], [np.nan, np.nan]]).tolist() == [[0, 1], [0.5, 0.5]]


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda distances: np.exp(-distances)])
@pytest.mark.parametrize("n_outputs", [1, 3])
def test_equals_scikit_learn_without_ties(weights, n_outputs):
    X, _, queries = make("normal", 60, 4)
    y = np.random.default_rng(1).choice(list("abc"), (60, n_outputs)).squeeze()
    ours, theirs = (make(weights=weights) for make in (KNNClassifier, KNeighborsClassifier))
    ours.fit(X, y), theirs.fit(X, y)
    for asked in (queries, None):
        assert_allclose(ours.predict_proba(asked), theirs.predict_proba(asked))
        assert_array_equal(
            ours.predict(asked),
            np.array(theirs.classes_).reshape(n_outputs, -1)[0][
                np.argmax(theirs.predict_proba(asked), -1).T
            ],
        )
        assert_array_equal(ours.kneighbors(asked, 3, False), theirs.kneighbors(asked, 3, False))
        for mode in ("connectivity", "distance"):
            graph, expected = (m.kneighbors_graph(asked, mode=mode) for m in (ours, theirs))
            assert type(graph) is type(expected)
            assert_allclose(graph.toarray(), expected.toarray())
    assert_array_equal(ours.classes_, theirs.classes_)
    public = {name for name in vars(theirs) if name.endswith("_")}
    assert public <= vars(ours).keys()


def test_score_of_several_outputs_with_weights():
    X, y = [[0], [1], [2]], np.array([[0, 1], [1, 0], [1, 1]])
    model = KNNClassifier(1).fit(X, sparse.csr_array(y))
    assert model.score(X, [[0, 1], [1, 1], [1, 7]], sample_weight=[2, 1, 1]) == 0.5
    with pytest.raises(ValueError, match="1 outputs, but in fit it had 2"):
        model.score(X, [0, 1, 1])


def test_outputs_of_different_types():
    y = np.array([["a", 1], ["b", 2]], object)
    assert KNNClassifier(1).fit([[0], [1]], y).predict([[1]]).tolist() == [["b", 2]]


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize("weighted", [False, True])
def test_partial_fit_equals_a_refit(container, weighted):
    X, y, queries = make("ties", 60, 3)
    y = np.array(["b", "c", "a"])[np.sort(y)]
    weights = np.r_[np.ones(10), np.linspace(0, 0.5, 50)] if weighted else None
    model = KNNClassifier(class_weight="balanced").partial_fit(container(X[:10]), y[:10])
    for start in range(10, 60, 10):
        batch = slice(start, start + 10)
        rows = X[batch].copy()
        model.partial_fit(rows, y[batch], sample_weight=weights[batch] if weighted else None)
        rows[:] = 99
        if start == 30:
            model.predict(queries)
    whole = KNNClassifier(class_weight="balanced").fit(X, y, weights)
    assert model.n_samples_fit_ == 60
    for each in (pickle.loads(pickle.dumps(model)), model):
        assert_array_equal(each.classes_, whole.classes_)
        assert_array_equal(each.predict_proba(queries), whole.predict_proba(queries))
        assert_array_equal(each.kneighbors(), whole.kneighbors())


def test_partial_fit_lists_classes_in_advance():
    model = KNNClassifier(1, class_weight="balanced").partial_fit([[0]], [1], classes=[0, 1, 2])
    assert model.predict_proba([[0]]).tolist() == [[0, 1, 0]]
    with pytest.raises(ValueError, match="same type"):
        model.partial_fit([[1]], ["a"])
    assert model.n_samples_fit_ == 1


@pytest.mark.parametrize(
    ("y", "classes"), [([0], {0, 1}), ([[0, 1]], [0, 1]), ([[0, 1]], [[0, 1]]), ([[0, 1]], 2)]
)
def test_partial_fit_says_what_form_classes_take(y, classes):
    with pytest.raises(ValueError, match=r"classes must be (a list|2 lists) of classes"):
        KNNClassifier(1).partial_fit([[0]], y, classes=classes)


def test_partial_fit_refuses_a_model_fitted_on_distances():
    distances = 1 - np.eye(2)
    model = KNNClassifier(1, metric="precomputed").fit(distances, [0, 1])
    with pytest.raises(ValueError, match="Call fit"):
        model.set_params(metric="euclidean").partial_fit(distances, [0, 1])
    assert_array_equal(model.predict(distances), [0, 1])


@pytest.mark.parametrize(
    ("settings", "container", "value"),
    [
        ({"metric": "canberra"}, np.array, 1e308),
        ({"metric": "braycurtis"}, np.array, 1e308),
        ({"metric": "nan_euclidean"}, np.array, 1e-200),
        ({"metric": "seuclidean", "metric_params": {"V": [1]}}, np.array, 1e200),
        ({"metric": "mahalanobis", "metric_params": {"VI": [[1]]}}, np.array, 1e200),
        ({}, sparse.csr_array, 1e200),
    ],
)
def test_partial_fit_refuses_extreme_values_at_once(settings, container, value):
    model = KNNClassifier(1, **settings).partial_fit(container([[1.0]]), [0])
    model.partial_fit(sparse.csr_array([[5.0]]), [1])
    with pytest.raises(ValueError, match="Rescale X"):
        model.partial_fit([[2.0], [value]], [2, 2])
    assert model.n_samples_fit_ == 2
    assert model.predict_proba([[1], [5]]).tolist() == [[1, 0], [0, 1]]


def named(rows):
    return dict(zip("abc", rows.T, strict=True))


QUERY_CONTAINERS = {
    "list": np.ndarray.tolist,
    "tuple": lambda rows: tuple(rows.tolist()),
    "masked": np.ma.masked_array,
    "big-endian": lambda rows: rows.astype(">f8"),
    "csr": sparse.csr_matrix,
    "pandas": lambda rows: pd.DataFrame(named(rows)),
    "polars": lambda rows: pl.DataFrame(named(rows)),
    "arrow": lambda rows: pa.table(named(rows)),
    "record batch": lambda rows: pa.record_batch(named(rows)),
}


@pytest.mark.parametrize("library", QUERY_CONTAINERS)
def test_queries_converted_a_batch_at_a_time(library, monkeypatch):
    contain = QUERY_CONTAINERS[library]
    X, y, queries = make("normal", 30, 3, 25)
    model = KNNClassifier().fit(contain(X), y)
    expected = model.predict_proba(contain(queries)), model.kneighbors(contain(queries))
    monkeypatch.setattr(_queries, "_VALUES_PER_BATCH", 20)
    monkeypatch.setattr(_queries, "_LEAST_BATCH", 1)
    wrapped = _validation.wrap(contain(queries), resolve_metric("euclidean"))
    is_copied = sparse.issparse(wrapped) or not isinstance(wrapped.source, np.ndarray)
    assert (len(list(_queries.in_batches(wrapped, id).batches)) > 1) == is_copied
    assert_array_equal(model.predict_proba(contain(queries)), expected[0])
    assert_array_equal(model.kneighbors(contain(queries)), expected[1])
    queries[21, 1] = np.inf
    with pytest.raises(ValueError, match="infinity in row 21"):
        model.predict(contain(queries))


def test_batches_warn_once_about_names_and_all_have_their_width_checked(monkeypatch):
    monkeypatch.setattr(_queries, "_VALUES_PER_BATCH", 15)
    monkeypatch.setattr(_queries, "_LEAST_BATCH", 1)
    X, y, queries = make("normal", 30, 3, 25)
    model = KNNClassifier().fit(X, y)
    with pytest.warns(UserWarning, match="feature names") as caught:
        model.predict(pd.DataFrame(named(queries)))
    assert len(caught) == 1
    with pytest.raises(ValueError, match="equal length"):
        model.predict(queries[:5].tolist() + queries[:5, :2].tolist())


def test_a_heavy_row_votes_many_times_but_is_listed_once():
    model = KNNClassifier(5).fit([[0], [1]], [0, 1], sample_weight=[4, 4])
    assert_allclose(model.predict_proba([[0]]), [[0.8, 0.2]])
    with pytest.raises(ValueError, match="each row once"):
        model.kneighbors([[0]])


def test_partial_fit_learns_new_categories_and_ranges():
    batches, y = [mixed_rows(20, seed) for seed in (2, 0, 0, 1)], np.arange(20) % 3
    batches.insert(0, [[None, *row[1:]] for row in batches[0]])
    model = KNNClassifier(metric="gower")
    for batch in batches:
        model.partial_fit(batch, y)
    whole = KNNClassifier(metric="gower").fit([row for b in batches for row in b], np.tile(y, 5))
    assert_array_equal(model.kneighbors(batches[-1]), whole.kneighbors(batches[-1]))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"algorithm": "brute"},
        {"metric": "cosine"},
        {"metric": "gower"},
        {"metric": "braycurtis"},
    ],
    ids=str,
)
def test_the_model_owns_its_data_and_saves_all_of_it(settings):
    X, y, queries = make("copies", 700, 3)
    weights = np.arange(700.0) % 9
    model = KNNClassifier(**settings).fit(X, y, weights)
    expected, rows = model.predict_proba(queries), X.copy()
    X[:], y[:], weights[:] = 0, 0, 1
    assert_array_equal(model.predict_proba(queries), expected)
    assert_array_equal(model.__getstate__()["_saved"]["rows"], rows)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(queries), expected)


def test_a_failed_fit_leaves_the_model_usable():
    model = KNNClassifier(1).fit([[0], [1]], [0, 1])
    with pytest.raises(ValueError, match=r"NaN in row 1, column 0.*nan_euclidean"):
        model.fit([[0, 0], [np.nan, 0]], [5, 6])
    assert model.set_params(metric="cosine").predict([[1]]) == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.predict([[0, 0, 0]]), "3 features.*expecting 2"),
        (lambda m: m.predict([[0, np.inf]]), "infinity in row 0, column 1"),
        (lambda m: m.predict(sparse.csr_array([[0, 0], [0, np.nan]])), "NaN in row 1, column 1"),
        (lambda m: m.predict([["a", 1]]), "'a'.*gower"),
        (lambda m: m.predict(None), "n_neighbors = 2.*other training rows count as 1"),
        (lambda m: m.kneighbors([[0, 0]], 3), "n_neighbors = 3.*Lower n_neighbors"),
        (lambda m: m.kneighbors([[0, 0]], 0), "n_neighbors"),
        (lambda m: m.kneighbors_graph(mode="x"), "mode"),
        (lambda m: m.set_params(n_neighbors=-1).predict([[0, 0]]), "n_neighbors"),
        (lambda m: m.set_params(weights="near").predict([[0, 0]]), "weights must be"),
        (lambda m: m.set_params(algorithm="x").fit([[0]], [0]), "algorithm"),
        (lambda m: m.fit([[0]], [0], [0]), "zero"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call(KNNClassifier(2).fit(np.eye(2), [0, 1]))


def test_not_fitted():
    with pytest.raises(NotFittedError):
        pickle.loads(pickle.dumps(KNNClassifier())).kneighbors()


def test_verbose_shows_progress(capsys):
    KNNClassifier(1, verbose=True).fit([[0]], [0]).predict([[0]])
    assert "Searching" in capsys.readouterr().err


@pytest.mark.compiled
def test_boosting():
    X, _, _ = make("normal", 300, 2)
    y = X[:, 0] * X[:, 1] > 0
    boosted = AdaBoostClassifier(KNNClassifier(40), n_estimators=8, random_state=0).fit(X, y)
    assert boosted.score(X, y) > KNNClassifier(40).fit(X, y).score(X, y)


@pytest.mark.compiled
def test_concurrent_queries_on_an_index_not_yet_built():
    X, y, queries = make("outliers", 9000, 20, 900)
    model = KNNClassifier().partial_fit(X[:10], y[:10]).partial_fit(X[10:], y[10:])
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(model.predict_proba, [queries] * 4))
    assert_array_equal(results, [KNNClassifier().fit(X, y).predict_proba(queries)] * 4)


def extra_memory(X, y, queries, **settings):
    """Return the most bytes that fit and predict hold at once, beyond the predictions."""
    KNNClassifier(**settings).fit(X, y).predict(queries[:2000])  # compiles
    tracemalloc.start()
    try:
        predictions = KNNClassifier(n_jobs=1, **settings).fit(X, y).predict(queries)
        return tracemalloc.get_traced_memory()[1] - predictions.nbytes
    finally:
        tracemalloc.stop()


@pytest.mark.compiled
@pytest.mark.parametrize(
    ("kind", "n_rows", "n_columns"),
    [
        ("normal", 400_000, 3),
        ("float32", 40_000, 64),
        ("outliers", 40_000, 64),
        ("copies", 400_000, 2),
        ("mostly zeros", 400_000, 8),
    ],
)
def test_memory_stays_within_twice_the_data(kind, n_rows, n_columns):
    X, y, queries = make(kind, n_rows, n_columns, 20_000)
    assert extra_memory(X, y, queries) < 2 * (X.nbytes + y.nbytes) + 2**22


@pytest.mark.compiled
@pytest.mark.parametrize("form", ["sparse", "frame"])
def test_memory_does_not_grow_with_queries_that_need_converting(form):
    X, y, queries = make("float32", 50, 40, 200_000)
    if form == "sparse":
        X, asked = sparse.csr_array(X), sparse.csr_array(queries)
    else:
        asked = pytest.importorskip("pandas").DataFrame(queries).astype({0: int, 1: bool})
    assert extra_memory(X, y, asked) < queries.nbytes


@pytest.mark.compiled
@pytest.mark.parametrize("name", ["letter", "shuttle", "covertype-50k", "optdigits"])
def test_real_data(real_data, name):
    X = real_data(name).sample(frac=1, random_state=0)
    y = X.pop("class")
    ours, theirs = (make().fit(X[200:], y[200:]) for make in (KNNClassifier, KNeighborsClassifier))
    distances, _ = theirs.kneighbors(X[:200], 6)
    assert_allclose(ours.kneighbors(X[:200], 6)[0], distances)
    untied = distances[:, 4] < distances[:, 5]
    assert_array_equal(ours.predict(X[:200])[untied], theirs.predict(X[:200])[untied])
