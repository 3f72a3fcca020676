"""Every search against measuring all the rows."""

import os
import platform
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skmini import KNNClassifier
from skmini._core.jit import integer_dot
from skmini._core.memory import as_readonly
from skmini._core.parallel import Executor
from skmini.neighbors._distances.metrics import Euclidean
from skmini.neighbors._search import brute, inverted
from skmini.neighbors._search.dense import index, planner
from skmini.neighbors._search.dense.kd_tree import KDTree
from skmini.neighbors._search.dense.points import BruteForce, Points
from skmini.neighbors._search.dense.quantized import QuantizedFilter
from skmini.neighbors._search.dense.quantized_scan import Sizes
from tests.neighbors.data import COMPILED, KINDS, make
from tests.reference import neighbors as reference

ALGORITHMS = ("auto", "kd_tree", "brute")  # on few rows: brute force, tree and filter
METRICS = [
    *({"metric": name} for name in ("euclidean", "sqeuclidean", "cosine", "manhattan")),
    *({"metric": name} for name in ("chebyshev", "hamming", "canberra")),
    *({"metric": "minkowski", "p": p} for p in (0.5, 3)),
]


@pytest.fixture
def used(monkeypatch):
    """The methods that have been asked for candidates, in order."""
    methods = []

    def record(kind):
        candidates = kind.candidates
        monkeypatch.setattr(
            kind, "candidates", lambda self, *args: methods.append(self) or candidates(self, *args)
        )

    for kind in (BruteForce, KDTree, QuantizedFilter):
        record(kind)
    return methods


def kinds(methods):
    return {type(method) for method in methods}


def assert_exact(model, X, y, queries, matrix):
    k = model.n_neighbors
    model.fit(X, y)
    for actual, expected in zip(
        model.kneighbors(queries), reference.nearest(matrix, k), strict=True
    ):
        assert_array_equal(actual, expected)
    assert_array_equal(model.predict_proba(queries), reference.probabilities(matrix, y, k))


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


@pytest.mark.parametrize(
    ("kind", "n_live_columns", "method"),
    [("normal", 1, KDTree), ("normal", 16, QuantizedFilter), ("far clusters", 16, BruteForce)],
)
def test_the_method_follows_the_rows(kind, n_live_columns, method):
    X, _, _ = make(kind, 8200, 16)
    X[:, n_live_columns:] = 0
    points = Points(as_readonly(X), np.arange(len(X), dtype=np.int32), Euclidean(16))
    assert isinstance(planner.best_plan(points, "auto", Executor(1)).method, method)


@pytest.mark.parametrize(("n_columns", "method"), [(2, KDTree), (12, QuantizedFilter)])
def test_few_rows_are_indexed_once_there_are_enough_queries(n_columns, method, used):
    X, y, queries = make("normal", 2000, n_columns, 400)
    model = KNNClassifier().fit(X, y)
    expected = model.kneighbors(queries[:3])
    assert kinds(used) == {BruteForce}
    assert_array_equal(np.array(model.kneighbors(queries))[:, :3], expected)
    assert isinstance(used[-1], method)
    assert_array_equal(model.__getstate__()["_saved"]["rows"], X)


@pytest.mark.parametrize("kind", ["far clusters", "outliers"])
def test_what_the_filter_cannot_answer_goes_to_brute_force(kind, used, monkeypatch):
    monkeypatch.setattr(QuantizedFilter, "_sizes", lambda self, k: Sizes(1, 64, 200))
    X, y, queries = make(kind, 2400, 5, 4)
    queries[2] = X[np.abs(X).sum(axis=1).argmax()]
    model = KNNClassifier(algorithm="brute")
    assert_exact(model, X, y, queries, reference.distances(queries, X))
    assert kinds(used) == {QuantizedFilter, BruteForce}


@pytest.mark.parametrize("bucket_size", [1, 2, 8, 32])
@pytest.mark.parametrize("kind", ["normal", "ties", "outliers"])
def test_buckets_and_windows_of_any_size(kind, bucket_size, monkeypatch):
    monkeypatch.setattr(QuantizedFilter, "_sizes", lambda self, k: Sizes(bucket_size, 32, 30))
    X, y, queries = make(kind, 5001 if COMPILED else 301, 11, 19 if COMPILED else 3)
    for k in (1, 7):
        model = KNNClassifier(k, algorithm="brute")
        assert_exact(model, X, y, queries, reference.distances(queries, X))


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


@pytest.mark.skipif(not integer_dot.HAS_BYTE_PRODUCTS, reason="needs byte products")
@pytest.mark.parametrize(("low", "high"), [(0, 1), (0, 255), (-128, 127), (1000, 1064), (-9, 150)])
def test_rows_that_are_bytes(low, high, used):
    high = min(high, low + 2 * integer_dot.BYTE_LIMIT + 1)
    rows = np.random.default_rng(0).integers(low, high + 1, (306, 13)).astype(float)
    X, y, queries = rows[6:], np.arange(300) % 3, rows[:6]
    model = KNNClassifier(algorithm="brute")
    assert_exact(model, X, y, queries, reference.distances(queries, X))
    assert used[-1].quantizer.is_bytes

    queries[:4, 5] += [0.4, 256, 1e-13, 1e9]
    queries[4] += np.linspace(-0.5, 0.5, 13)
    assert_exact(model, X, y, queries, reference.distances(queries, X))

    for row in range(3):  # not all of them are sampled
        rows = X.copy()
        rows[row] = queries[5] + 0.1
        assert_exact(model, rows, y, queries, reference.distances(queries, rows))
        assert not next(m for m in used[::-1] if type(m) is QuantizedFilter).quantizer.is_bytes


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


def test_a_row_just_outside_the_filter_is_found(used):
    X, y, _ = make("normal", 2000, 6)
    model = KNNClassifier(1, algorithm="brute").fit(X, y)
    model.kneighbors(X[:1])
    quantizer = used[0].quantizer
    edge = np.eye(6)[0] * 32_000 / quantizer.scale
    X[0], query = quantizer.centre + 1.01 * edge, quantizer.centre + 0.9 * edge
    assert model.fit(X, y).kneighbors([query])[1] == 0
    assert isinstance(used[-1], BruteForce)


def test_rows_that_keep_getting_nearer(used, monkeypatch):
    monkeypatch.setattr(QuantizedFilter, "_sizes", lambda self, k: Sizes(1, 32, 30))
    X = np.linspace(100, 1, 2500)[:, None] * np.ones(5)
    y, queries = np.arange(2500) % 3, np.zeros((1, 5))
    model = KNNClassifier(algorithm="brute")
    assert_exact(model, X, y, queries, reference.distances(queries, X))
    assert kinds(used) == {QuantizedFilter}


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


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("settings", METRICS[:1] + METRICS[2:4] + METRICS[-2:], ids=str)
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


def test_sparse_cosine_takes_any_magnitude():
    X, y, queries = make("mostly zeros", 30, 9)
    model, matrix = KNNClassifier(metric="cosine"), reference.distances(queries, X, "cosine")
    assert_exact(model, sparse.csr_array(X * 2.0**900), y, queries * 2.0**-900, matrix)


def test_gower_takes_a_range_beyond_float64():
    model = KNNClassifier(3, metric="gower").fit([[1e308], [0], [-1e308]], [0, 1, 2])
    assert model.kneighbors([[1e308]])[0].tolist() == [[0, 0.5, 1]]
    growing = KNNClassifier(1, metric="gower").partial_fit([[1e308]], [0])
    assert growing.partial_fit([[-1e308]], [1]).predict([[-1e307]]) == 1


def test_sparse_ties_that_outgrow_their_room(monkeypatch):
    monkeypatch.setattr(inverted, "_SPARE_ROOM", 0)
    X, y, queries = np.eye(20), np.arange(20) % 3, np.zeros((3, 20))
    assert_exact(KNNClassifier(), sparse.csr_array(X), y, queries, reference.distances(queries, X))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("settings", METRICS[:2] + METRICS[-1:], ids=str)
@pytest.mark.compiled
def test_a_distance_beyond_float64_matters_only_to_a_neighbour(settings, algorithm):
    model = KNNClassifier(2, algorithm=algorithm, **settings)
    model.fit([[-1e308, 1], [1e308, 0], [-1e308, 2]], [0, 1, 2])
    assert model.kneighbors([[-1e308, 0]])[1].tolist() == [[0, 2]]
    with pytest.raises(ValueError, match="Rescale X"):
        model.kneighbors([[-1e308, 0]], 3)


@pytest.mark.compiled
@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 CPUs")
@pytest.mark.parametrize(("name", "features"), [("haswell", "+avx,+avx2,+fma"), ("generic", "")])
def test_other_cpus_give_the_same_bits(name, features):
    script = """if True:
        from tests.neighbors.test_search import *
        X, y, queries = make("tenths", 700, 19)
        for algorithm in ALGORITHMS:
            matrix = reference.distances(queries, X)
            assert_exact(KNNClassifier(algorithm=algorithm), X, y, queries, matrix)
    """
    environment = {**os.environ, "NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
