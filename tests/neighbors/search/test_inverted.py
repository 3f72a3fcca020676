"""Sparse rows against the same rows held dense."""

import numpy as np
import pytest
from scipy import sparse

from skmini import KNNClassifier
from skmini.neighbors._search import inverted
from tests.neighbors.data import assert_exact, make
from tests.reference import neighbors as reference


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize("kind", ["mostly zeros", "ties", "far clusters"])
def test_sparse_rows_give_the_dense_bits(metric, kind):
    X, y, queries = make(kind, 90, 11)
    matrix = reference.distances(queries, X, metric)
    for fitted, asked in [
        (sparse.csr_array,) * 2,
        (sparse.coo_matrix, list),
        (list, sparse.csc_array),
    ]:
        assert_exact(KNNClassifier(metric=metric), fitted(X), y, asked(queries), matrix)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_two_billion_sparse_columns(metric):
    X, y, queries = make("mostly zeros", 40, 12)
    X[:, [0, 5, 11]] = 0
    matrix = reference.distances(queries, X, metric)

    def spread(dense):
        cells = sparse.coo_array(dense)
        return sparse.coo_array((cells.data, (cells.row, cells.col << 27)), (len(dense), 2**31 - 1))

    assert_exact(KNNClassifier(metric=metric), spread(X), y, spread(queries), matrix)


def test_sparse_cosine_takes_any_magnitude():
    X, y, queries = make("mostly zeros", 30, 9)
    model, matrix = KNNClassifier(metric="cosine"), reference.distances(queries, X, "cosine")
    assert_exact(model, sparse.csr_array(X * 2.0**900), y, queries * 2.0**-900, matrix)


def test_sparse_ties_that_outgrow_their_room(monkeypatch):
    monkeypatch.setattr(inverted, "_SPARE_ROOM", 0)
    X, y, queries = np.eye(20), np.arange(20) % 3, np.zeros((3, 20))
    assert_exact(KNNClassifier(), sparse.csr_array(X), y, queries, reference.distances(queries, X))
