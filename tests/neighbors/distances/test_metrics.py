"""Each metric against scikit-learn's, and Gower's against its definition."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.neighbors import VALID_METRICS, KNeighborsClassifier

from skmini import KNNClassifier
from skmini._core.jit import kernel, vector
from skmini._core.jit.vector import WIDTH
from skmini.neighbors._distances.accumulators import rough_power, rough_power_error
from tests.neighbors.data import COMPILED, make, mixed_rows
from tests.reference import neighbors as reference

BOOLEAN = {
    "dice",
    "jaccard",
    "rogerstanimoto",
    "russellrao",
    "sokalmichener",
    "sokalsneath",
    "yule",
}
NAMES = sorted({name for names in VALID_METRICS.values() for name in names} - {"precomputed"})


def taxicab(a, b, scale=1):
    return scale * abs(a - b).sum()


@pytest.mark.filterwarnings("ignore:.*sokalmichener")
@pytest.mark.parametrize("metric", NAMES)
def test_every_metric_of_scikit_learn(metric):
    n_columns = 2 if metric == "haversine" else 12 if metric in BOOLEAN else 5
    X, y, queries = make("normal", 600 if COMPILED else 40, n_columns)
    X, queries = (X > 0, queries > 0) if metric in BOOLEAN else (X / 3, queries[2:] / 3)
    if metric == "nan_euclidean":
        X[::3, 1] = queries[::2, 3] = np.nan
    params = {
        "seuclidean": {"V": X.var(axis=0)},
        "mahalanobis": {"VI": np.linalg.inv(np.cov(X[:9].T) + np.eye(n_columns) / 99)},
        "pyfunc": {"func": taxicab},
    }.get(metric)
    algorithm = "brute" if metric in VALID_METRICS["brute"] else "ball_tree"
    theirs = KNeighborsClassifier(metric=metric, metric_params=params, algorithm=algorithm).fit(
        X, y
    )
    ours = KNNClassifier(metric=metric, metric_params=params).fit(X, y)
    assert_allclose(ours.kneighbors(queries)[0], theirs.kneighbors(queries)[0], atol=1e-9)
    if metric not in {*BOOLEAN, "hamming", "canberra"}:
        assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries))


@pytest.mark.parametrize(
    ("metric", "params"),
    [
        ("minkowski", {"p": 1.5, "w": [0, 1, 2]}),
        ("minkowski", {"p": np.inf, "w": [0, 1, 2]}),
        ("euclidean", {"w": [3, 1, 2]}),
        ("cosine", {"w": [3, 1, 2]}),
        ("hamming", {"w": [3, 1, 2]}),
        ("mahalanobis", {"VI": np.ones((3, 3))}),
        ("mahalanobis", {"VI": np.diag([1.0, 0, 2])}),
    ],
)
def test_metric_params(metric, params):
    X, y, queries = make("normal", 50, 3)
    model = KNNClassifier(metric=metric, metric_params=params).fit(X, y)
    expected, _ = reference.nearest(cdist(queries, X, metric, **params), 5)
    assert_allclose(model.kneighbors(queries)[0], expected, atol=1e-12)


def test_nan_euclidean_takes_another_missing_value():
    model = KNNClassifier(2, metric="nan_euclidean", metric_params={"missing_values": -1})
    distances, _ = model.fit([[0, -1], [1, 1]], [0, 1]).kneighbors([[-1, 2]])
    assert_allclose(distances, [[2**0.5, np.inf]])


def test_mahalanobis_takes_a_covariance():
    X, y, queries = make("normal", 50, 3)
    model = KNNClassifier(metric="mahalanobis", metric_params={"V": np.cov(X.T)}).fit(X, y)
    matrix = cdist(queries, X, "mahalanobis", VI=np.linalg.inv(np.cov(X.T)))
    assert_array_equal(model.kneighbors(queries)[1], reference.nearest(matrix, 5)[1])


@pytest.mark.parametrize("settings", [{}, {"p": 1}, {"p": 3}, {"p": np.inf}, {"metric": "l2"}])
def test_effective_metric(settings):
    ours = KNNClassifier(**settings).fit([[0]], [0])
    theirs = KNeighborsClassifier(**settings).fit([[0]], [0])
    assert ours.effective_metric_ == theirs.effective_metric_
    assert ours.effective_metric_params_ == theirs.effective_metric_params_


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_a_function_as_the_metric(container):
    X, y, queries = make("ties", 12, 3, 3)
    model = KNNClassifier(metric=taxicab, metric_params={"scale": 2}).fit(container(X), y)
    expected = reference.nearest(2 * reference.distances(queries, X, "manhattan"), 5)
    assert_array_equal(model.kneighbors(container(queries)), expected)


def test_negative_distances_cannot_weigh_votes():
    model = KNNClassifier(1, metric=lambda a, b: -a @ b).fit([[1], [2]], [0, 1])
    assert model.predict([[1]]) == 1
    with pytest.raises(ValueError, match="distances of 0 or more"):
        model.set_params(weights="distance").predict([[1]])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"metric": "euclid"}, "one of .*'euclidean'.*got 'euclid'"),
        ({"p": 0}, "p must be"),
        ({"p": 1e9}, "or infinity"),
        ({"p": None}, "p must be"),
        ({"metric_params": [1]}, "dict or None"),
        ({"metric_params": {"q": 1}}, r"does not take \['q'\]"),
        ({"metric_params": {"w": [1, 2]}}, "3 columns"),
        ({"metric_params": {"w": [1, 2, -1]}}, "0 or more"),
        ({"metric": "seuclidean"}, r"needs metric_params\['V'\]"),
        ({"metric": "seuclidean", "metric_params": {"V": [1, 0, 1]}}, "positive"),
        ({"metric": "haversine"}, "two columns"),
        ({"metric_params": {"w": "abc"}}, r"needs metric_params\['w'\]"),
        ({"metric": "mahalanobis", "metric_params": {"V": np.ones((3, 3))}}, "singular.*pinv"),
        *(
            ({"metric": "mahalanobis", "metric_params": {key: matrix}}, "semi-definite")
            for key in ("V", "VI")
            for matrix in (-np.eye(3), np.diag([1e9, -1, 1]), 2 - np.eye(3))
        ),
    ],
)
def test_bad_metrics(settings, message):
    with pytest.raises(ValueError, match=message):
        KNNClassifier(**settings).fit(np.eye(3), [0, 1, 2])


@pytest.mark.parametrize("metric", ["chebyshev", "gower"])
def test_metrics_that_need_dense_rows(metric):
    with pytest.raises((ValueError, TypeError), match=r"sparse X.*toarray"):
        KNNClassifier(metric=metric).fit(sparse.eye_array(3), [0, 1, 2])


@pytest.mark.parametrize("library", ["list", "pandas", "polars"])
def test_gower(library):
    rows, queries, y = mixed_rows(40, 0), [*mixed_rows(9, 1), [None] * 5], np.arange(40) % 3
    matrix = reference.gower(queries, rows, categorical={0, 3})
    if library != "list":
        frame = pytest.importorskip(library).DataFrame
        rows, queries = (
            frame(dict(zip("abcde", map(list, zip(*t, strict=True)), strict=False)))
            for t in (rows, queries)
        )
    model = KNNClassifier(metric="gower").fit(rows, y)
    assert_array_equal(model.kneighbors(queries), reference.nearest(matrix, 5))
    assert_array_equal(model.predict_proba(queries), reference.probabilities(matrix, y, 5))


def test_gower_can_take_numbers_as_categories():
    model = KNNClassifier(3, metric="gower", metric_params={"categorical_features": [0]})
    distances, _ = model.fit([[1, 0], [2, 0], [9, 0]], [0, 1, 2]).kneighbors([[1, 0]])
    assert distances.tolist() == [[0, 0.5, 0.5]]


@pytest.mark.compiled
def test_gower_on_real_data(real_data):
    X = real_data("credit-g")
    y = X.pop("class")
    assert KNNClassifier(15, metric="gower").fit(X, y).score(None, y) > y.value_counts(True).max()


def test_mahalanobis_takes_none_for_the_matrix_not_given():
    model = KNNClassifier(1, metric="mahalanobis", metric_params={"V": None, "VI": 4 * np.eye(2)})
    assert model.fit([[0, 0]], [0]).kneighbors([[3, 4]])[0] == 10


def test_a_singular_mahalanobis_matrix_puts_no_row_infinitely_far():
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(2, 3))
    precision = np.linalg.pinv(np.cov(rng.normal(size=(50, 2)) @ mixing, rowvar=False))
    unseen = rng.normal(size=(40, 1)) * np.cross(
        *mixing
    )  # all at a distance of 0, but for rounding
    model = KNNClassifier(40, metric="mahalanobis", metric_params={"VI": precision})
    assert model.fit(unseen, np.arange(40) % 2).kneighbors(unseen)[0].max() < 1e-6


@pytest.mark.compiled
def test_rough_powers_stay_within_their_bound():
    @kernel
    def raise_all(values, p, powers):
        for at in range(0, len(values), WIDTH):
            vector.store(powers, at, rough_power(vector.load(values, at), p))

    values, powers = np.geomspace(2.0**-9, 2.0**9, 20_000 * WIDTH), np.empty(20_000 * WIDTH)
    for p in (0.01, 0.5, 1.5, 3.0, 100.0):
        raise_all(values, p, powers)
        assert np.abs(np.log2(powers) - p * np.log2(values)).max() < rough_power_error(p)
