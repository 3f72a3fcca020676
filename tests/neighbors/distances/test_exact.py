"""Distances at the limits of floating point."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skmini import KNNClassifier
from tests.neighbors.data import ALGORITHMS, assert_exact, make
from tests.reference import neighbors as reference

EUCLIDEAN, COSINE = {"metric": "euclidean"}, {"metric": "cosine"}
ROOT, CUBE = ({"metric": "minkowski", "p": p} for p in (0.5, 3))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(
    "settings", [EUCLIDEAN, COSINE, {"metric": "manhattan"}, ROOT, CUBE], ids=str
)
@pytest.mark.parametrize("scale", [2.0**-1000, 2.0**-530, 2.0**511, 2.0**1000])
@pytest.mark.compiled
def test_values_near_the_limits_of_float64(scale, settings, algorithm):
    X, y, queries = make("normal", 600, 5)
    distances, rows = reference.nearest(reference.distances(queries, X, **settings), 5)
    model = KNNClassifier(algorithm=algorithm, **settings).fit(X * scale, y)
    found = model.kneighbors(queries * scale)
    assert_array_equal(found[1], rows)
    assert_allclose(found[0] / (1 if settings["metric"] == "cosine" else scale), distances, 1e-12)
    assert np.isfinite(model.set_params(weights="distance").predict_proba(queries * scale)).all()


@pytest.mark.parametrize("scale", [1e-200, 1e200])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.filterwarnings("ignore:overflow encountered in scalar")  # with compilation off
def test_squares_beyond_float64(scale, metric):
    X = np.array([[3, 4], [1, 0], [6, 1]]) * scale
    distances, rows = KNNClassifier(3, metric=metric).fit(X, [0, 1, 2]).kneighbors(X[[1]])
    assert rows.tolist() == [[1, 0, 2] if metric == "euclidean" else [1, 2, 0]]
    assert distances[0, 0] == 0 < distances[0, 1]


def test_values_near_the_limits_of_float32():
    X, y, queries = make("normal", 600, 5, 3)
    for scale in (1e-42, 5e37):
        rows, asked = (X * scale).astype(np.float32), (queries * scale).astype(np.float32)
        assert_exact(KNNClassifier(), rows, y, asked, reference.distances(asked, rows))


@pytest.mark.parametrize(
    ("metric", "X"),
    [
        ("manhattan", [[1e308], [-1e308]]),
        ("nan_euclidean", [[1e200], [0]]),
        ("sqeuclidean", [[1e-200], [0]]),
        ("canberra", [[1e308], [0]]),
        ("braycurtis", [[1e308], [0]]),
        ("euclidean", sparse.csr_array([[1e200], [0]])),
        ("euclidean", sparse.csr_array([[1e-200], [0]])),
    ],
)
def test_distances_beyond_float64_are_refused(metric, X):
    with pytest.raises(ValueError, match="Rescale X"):
        KNNClassifier(2, metric=metric).fit(X, [0, 1]).predict(X)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_mahalanobis_beyond_float64_is_refused(scale):
    model = KNNClassifier(1, metric="mahalanobis", metric_params={"VI": [[1]]})
    with pytest.raises(ValueError, match="Rescale X"):
        model.fit([[0], [scale]], [0, 1]).predict([[0]])


@pytest.mark.compiled
def test_a_column_without_weight_may_overflow():
    model = KNNClassifier(1, p=100, metric_params={"w": [0, 1]}).fit([[1e9, 1], [0, 2]], [0, 1])
    assert_array_equal(model.kneighbors([[0, 0]]), [[[1]], [[0]]])


def test_gower_takes_a_range_beyond_float64():
    model = KNNClassifier(3, metric="gower").fit([[1e308], [0], [-1e308]], [0, 1, 2])
    assert model.kneighbors([[1e308]])[0].tolist() == [[0, 0.5, 1]]
    growing = KNNClassifier(1, metric="gower").partial_fit([[1e308]], [0])
    assert growing.partial_fit([[-1e308]], [1]).predict([[-1e307]]) == 1


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("settings", [EUCLIDEAN, {"metric": "sqeuclidean"}, CUBE], ids=str)
@pytest.mark.compiled
def test_a_distance_beyond_float64_matters_only_to_a_neighbour(settings, algorithm):
    model = KNNClassifier(2, algorithm=algorithm, **settings)
    model.fit([[-1e308, 1], [1e308, 0], [-1e308, 2]], [0, 1, 2])
    assert model.kneighbors([[-1e308, 0]])[1].tolist() == [[0, 2]]
    with pytest.raises(ValueError, match="Rescale X"):
        model.kneighbors([[-1e308, 0]], 3)
