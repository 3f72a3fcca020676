"""Every search against measuring all the rows."""

import os
import platform
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from skmini import KNNClassifier
from skmini._core.jit.codegen import CPU_FEATURES
from skmini.neighbors._search import brute
from skmini.neighbors._search.dense import index
from tests.neighbors.data import ALGORITHMS, COMPILED, KINDS, assert_exact, make
from tests.reference import neighbors as reference

METRICS = [
    *({"metric": name} for name in ("euclidean", "sqeuclidean", "cosine", "manhattan")),
    *({"metric": name} for name in ("chebyshev", "hamming", "canberra")),
    *({"metric": "minkowski", "p": p} for p in (0.5, 3)),
]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("settings", METRICS, ids=lambda each: "-".join(map(str, each.values())))
def test_same_bits_as_the_reference(kind, settings):
    shapes = [(600, 2, 5), (1500, 7, 20), (700, 35, 3)] if COMPILED else [(40, 3, 4)]
    for n_rows, n_columns, k in shapes:
        X, y, queries = make(kind, n_rows, n_columns, 12 if COMPILED else 4)
        matrix = reference.distances(queries, X, **settings)
        for algorithm in ALGORITHMS:
            assert_exact(KNNClassifier(k, algorithm=algorithm, **settings), X, y, queries, matrix)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("n_rows", [1, 2, 15, 16, 17, 31, 32, 33, 255, 256, 257, 513])
def test_sizes_around_the_vector_width(n_rows, algorithm):
    for n_columns, n_queries in [(1, 7), (2, 8), (17, 9)] if COMPILED else [(17, 2)]:
        X, y, queries = make("tenths", n_rows, n_columns, n_queries)
        matrix = reference.distances(queries, X)
        for k in {1, min(n_rows, 13), n_rows}:
            assert_exact(KNNClassifier(k, algorithm=algorithm), X, y, queries, matrix)


@pytest.mark.compiled
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n_columns", [3, 9, 24])
def test_large_inputs_on_any_number_of_threads(kind, n_columns):
    X, y, queries = make(kind, 40_000, n_columns, 600)
    model = KNNClassifier(n_jobs=3).fit(X, y)
    distances, rows = model.kneighbors(queries)
    expected = reference.nearest(reference.distances(queries[::100], X), 5)
    assert_array_equal(distances[::100], expected[0])
    assert_array_equal(rows[::100], expected[1])
    other = KNNClassifier(n_jobs=1, algorithm="kd_tree").fit(X, y)
    assert_array_equal(other.predict_proba(queries), model.predict_proba(queries))


@pytest.mark.parametrize("metric", ["cosine", "chebyshev", "dice", "precomputed"])
def test_rows_scanned_a_block_at_a_time(metric, monkeypatch):
    X, y, queries = make("ties", 300, 6, 9)
    if metric == "precomputed":
        X, queries = reference.distances(X, X), reference.distances(queries, X)
    model = KNNClassifier(2, metric=metric).fit(X, y)
    expected = model.kneighbors(queries), model.predict_proba(queries)
    monkeypatch.setattr(brute, "_ROWS_PER_BLOCK", 1)
    monkeypatch.setattr(brute, "_PAIRS_PER_BLOCK", 400)
    assert_array_equal(model.kneighbors(queries), expected[0])
    assert_array_equal(model.predict_proba(queries), expected[1])


@pytest.mark.compiled
def test_many_queries_come_back_in_their_own_order():
    X, y, queries = make("normal", 70_000, 3, 400_000)
    model = KNNClassifier().fit(X, y)
    assert_array_equal(
        np.array(model.kneighbors(queries))[:, ::999], model.kneighbors(queries[::999])
    )


def test_queries_put_in_order_a_batch_at_a_time(monkeypatch):
    monkeypatch.setattr(index, "_FEW_QUERIES", 1)
    monkeypatch.setattr(index, "_VALUES_IN_CACHE", 10)
    monkeypatch.setattr(index, "_VALUES_PER_BATCH", 300)
    X, y, queries = make("normal", 40, 2, 200)
    for asked in (queries, sparse.csr_array(queries)):
        assert_exact(
            KNNClassifier(algorithm="kd_tree"), X, y, asked, reference.distances(queries, X)
        )


def test_masses_of_distinct_rows_at_one_distance():
    X = (np.arange(1024)[:, None] >> np.arange(10) & 1).astype(float)
    y, queries = np.arange(1024) % 3, np.full((3, 10), 0.5)
    for metric in ("euclidean", "chebyshev"):
        matrix = reference.distances(queries, X, metric)
        for algorithm in ALGORITHMS:
            assert_exact(KNNClassifier(metric=metric, algorithm=algorithm), X, y, queries, matrix)


@pytest.mark.parametrize("kind", ["ties", "copies", "normal"])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_leave_one_out_drops_only_the_row_itself(kind, algorithm):
    X, y, _ = make(kind, 530 if COMPILED or kind == "copies" else 60, 3)
    matrix, model = reference.distances(X, X), KNNClassifier(4, algorithm=algorithm).fit(X, y)
    for actual, expected in zip(
        model.kneighbors(), reference.nearest(matrix, 4, True), strict=True
    ):
        assert_array_equal(actual, expected)
    expected = reference.probabilities(matrix, y, 4, leave_one_out=True)
    assert_array_equal(model.predict_proba(None), expected)
    assert model.score(None, y) == np.mean(expected.argmax(axis=1) == y)


@pytest.mark.parametrize("kind", ["normal", "far clusters", "outliers", "copies"])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis", "haversine", "correlation"])
@pytest.mark.compiled
def test_searching_points_in_place_of_rows_loses_no_neighbour(metric, algorithm, kind):
    n_columns = 2 if metric == "haversine" else 4
    X, y, queries = make(kind, 3000, n_columns, 50)
    params = {"seuclidean": {"V": [1e-3, 1, 7, 1e4]}, "mahalanobis": {"VI": np.eye(4) + 30}}
    model = KNNClassifier(metric=metric, metric_params=params.get(metric), algorithm=algorithm)
    every_row = model.fit(X, y).kneighbors(queries, 3000)
    assert_array_equal(model.kneighbors(queries), np.array(every_row)[:, :, :5])


@pytest.mark.compiled
@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 CPUs")
@pytest.mark.parametrize("features", ["", "+avx2,+fma", "+avx2,+fma,+avxvnni"])
def test_other_cpus_give_the_same_bits(features):
    if not {*features.split(",")} <= {"", *CPU_FEATURES}:
        pytest.skip("this CPU cannot run such code")
    script = """if True:
        from skmini import KNNClassifier
        from tests.neighbors.data import ALGORITHMS, assert_exact, make, reference
        for kind in ("tenths", "ties"):  # in 16 bits and in 8
            X, y, queries = make(kind, 700, 19)
            for algorithm in ALGORITHMS:
                matrix = reference.distances(queries, X)
                assert_exact(KNNClassifier(algorithm=algorithm), X, y, queries, matrix)
    """
    name = "haswell" if features else "generic"
    environment = {**os.environ, "NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
