"""Every index's radius search, against its own distances to all the rows."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from skmini.neighbors._search.dense import quantized
from tests.neighbors.data import COMPILED, KINDS, as_matrix, index_of, make

METRICS = [
    *({"metric": name} for name in ("sqeuclidean", "cosine", "correlation", "manhattan")),
    *({"metric": name} for name in ("chebyshev", "hamming", "canberra", "haversine")),
    *({"metric": name} for name in ("braycurtis", "jaccard", "nan_euclidean", "yule")),
    *({"metric": "minkowski", "p": p} for p in (0.5, 3)),
    {"metric": "seuclidean", "metric_params": {"V": [1e-3, 7]}},
    {"metric": "mahalanobis", "metric_params": {"VI": np.eye(2) + 30}},
]


def assert_finds_all_within(index, queries, n_rows):
    """Each radius is a row's exact distance, or the float just below it."""
    matrix = as_matrix(index.search(queries, n_rows), queries.shape[0], n_rows)
    edges = np.sort(matrix[-1])[[0, n_rows // 50, n_rows // 2]]
    for radius in (0, *edges, *np.nextafter(edges, 0), np.inf):
        found = as_matrix(index.search_radius(queries, radius), *matrix.shape)
        assert_array_equal(found, np.where(matrix <= radius, matrix, np.nan))


@pytest.mark.parametrize("algorithm", ["auto", "kd_tree", "brute"])
@pytest.mark.parametrize("kind", KINDS)
def test_euclidean(kind, algorithm):
    X, _, queries = make(kind, 900 if COMPILED else 40, 7, 12 if COMPILED else 3)
    assert_finds_all_within(index_of(X, algorithm), queries, len(X))


@pytest.mark.parametrize("algorithm", ["auto", "kd_tree", "brute"])
@pytest.mark.parametrize("settings", METRICS, ids=lambda each: each["metric"])
def test_other_metrics(settings, algorithm):
    X, _, queries = make("tenths", 500 if COMPILED else 20, 2, 12 if COMPILED else 3)
    assert_finds_all_within(index_of(X, algorithm, **settings), queries, len(X))


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize("kind", ["mostly zeros", "far clusters"])
def test_sparse_rows(kind, metric):
    X, _, queries = make(kind, 60, 9, 4)
    assert_finds_all_within(index_of(sparse.csr_array(X), metric=metric), queries, len(X))


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_precomputed_distances(container):
    X, _, queries = make("normal", 50, 3)
    index = index_of(cdist(X, X), metric="precomputed")
    assert_finds_all_within(index, container(cdist(queries, X) + 1), len(X))


def test_the_filter_takes_many_queries_a_few_at_a_time(monkeypatch):
    monkeypatch.setattr(quantized, "_LOG_SIZE", 2000)
    X, _, queries = make("normal", 1000 if COMPILED else 99, 6, 300 if COMPILED else 40)
    assert_finds_all_within(index_of(X, "brute"), queries, len(X))
