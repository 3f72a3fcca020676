"""Precomputed distances, as a matrix or a graph."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsTransformer
from sklearn.pipeline import make_pipeline

from skmini import KNNClassifier, NearestNeighbors
from tests.neighbors.data import make
from tests.reference import neighbors as reference


def test_precomputed_distances():
    X, y, queries = make("ties", 40, 3)
    repeats = np.arange(40) % 3
    direct = KNNClassifier(weights="distance").fit(X, y, repeats)
    model = KNNClassifier(weights="distance", metric="precomputed").fit(cdist(X, X), y, repeats)
    assert_array_equal(model.predict_proba(cdist(queries, X)), direct.predict_proba(queries))
    assert_array_equal(model.kneighbors(), direct.kneighbors())
    assert not hasattr(model, "partial_fit")
    with pytest.raises(ValueError, match="Negative values"):
        model.predict(-cdist(queries, X))
    with pytest.raises(ValueError, match="square"):
        model.fit(cdist(X, queries), y)


def test_a_precomputed_graph():
    X, y, queries = make("normal", 40, 3)
    model = KNNClassifier(weights="distance", metric="precomputed")
    pipeline = make_pipeline(KNeighborsTransformer(n_neighbors=6, algorithm="kd_tree"), model)
    direct = KNNClassifier(weights="distance").fit(X, y)
    assert_allclose(pipeline.fit(X, y).predict_proba(queries), direct.predict_proba(queries))
    assert_array_equal(model.kneighbors()[1], direct.kneighbors()[1])
    for call in (
        lambda: model.kneighbors(None, 9),
        lambda: model.predict(sparse.csr_array((1, 40))),
    ):
        with pytest.raises(ValueError, match="recompute the graph"):
            call()
    with pytest.raises(ValueError, match="recompute the graph"):
        pipeline.set_params(knnclassifier__n_neighbors=9).predict(queries)


@pytest.mark.parametrize("order", ["sorted", "last two swapped", "shuffled"])
@pytest.mark.parametrize("k", [1, 4, 8])
def test_a_graph_lists_ties_in_any_order(order, k):
    rng = np.random.default_rng(0)
    columns = rng.permuted(np.tile(np.arange(12), (12, 1)), axis=1)[:, :9]
    values = np.sort(rng.integers(4, size=columns.shape)).astype(float)
    if order == "shuffled":
        values = rng.permuted(values, axis=1)
    elif order == "last two swapped":
        values[-1, -2:] = 9, 0
    graph = sparse.csr_array((values.ravel(), columns.ravel(), 9 * np.arange(13)), (12, 12))
    matrix = np.full((12, 12), np.inf)
    np.put_along_axis(matrix, columns, values, axis=1)
    model = NearestNeighbors(k, metric="precomputed").fit(graph)
    assert_array_equal(model.kneighbors(graph), reference.nearest(matrix, k))
    graph.data[:] = 7  # the model has its own copy
    np.fill_diagonal(matrix, np.inf)
    assert_array_equal(model.kneighbors(), reference.nearest(matrix, k))


def test_a_graph_that_lists_a_cell_twice_holds_their_sum():
    model = KNNClassifier(2, metric="precomputed").fit(1 - np.eye(2), [0, 1])
    graph = sparse.csr_array(([1.0, 3, 4], [1, 0, 1], [0, 3]), (1, 2))
    assert_array_equal(model.kneighbors(graph), [[[3, 5]], [[0, 1]]])
    assert graph.nnz == 3
