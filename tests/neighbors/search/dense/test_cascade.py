"""The two-stage filter and its bounds, against the plain reference."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skmini._core.jit.integer_dot import BYTE_LIMIT
from skmini._core.memory import as_readonly
from skmini._core.parallel import Executor
from skmini.neighbors._distances.metrics import Euclidean
from skmini.neighbors._primitives.rows import first_indices
from skmini.neighbors._primitives.top_k import Cutoff
from skmini.neighbors._search.dense import cascade, planner, projection
from skmini.neighbors._search.dense.points import BruteForce, Points
from skmini.neighbors._search.dense.projection import Projection
from skmini.neighbors._search.dense.quantized import QuantizedFilter
from skmini.neighbors._search.dense.quantizer import RADIUS, Quantizer
from tests.neighbors.data import COMPILED, KINDS, as_matrix, index_of, make
from tests.reference import neighbors as reference


def points_of(X):
    return Points(as_readonly(X, float), first_indices(len(X)), Euclidean(X.shape[1]))


@pytest.fixture(
    params=[16, 10**6] if COMPILED else [16], ids=["projected", "whole"][: 1 + COMPILED]
)
def forced(request, monkeypatch):
    """Make the quantized filter a cascade with short windows, however little that pays."""
    monkeypatch.setattr(projection, "_best_width", lambda *_: (0, request.param))
    monkeypatch.setattr(projection, "suits_cascade", lambda *_: True)
    monkeypatch.setattr(planner, "_VALUES_FOR_CASCADE", 0)
    monkeypatch.setattr(cascade, "_BYTES_PER_WINDOW", 0)


def assert_exact(index, queries, matrix, k):
    kth = np.sort(matrix)[:, k - 1 : k]
    found = as_matrix(index.search(queries, k), *matrix.shape)
    assert_array_equal(found, np.where(matrix <= kth, matrix, np.nan))
    found = as_matrix(index.search_radius(queries, kth[-1, 0]), *matrix.shape)
    assert_array_equal(found, np.where(matrix <= kth[-1], matrix, np.nan))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("kind", KINDS if COMPILED else ["outliers"])
def test_same_bits_as_the_reference(kind, metric, forced):
    X, _, queries = make(kind, 1301 if COMPILED else 400, 35, 13 if COMPILED else 3)
    index, matrix = index_of(X, "brute", metric), reference.distances(queries, X, metric)
    for k in (1, 9, 300) if COMPILED else (3,):
        assert_exact(index, queries, matrix, k)


@pytest.mark.parametrize(("noise", "n_stages"), [(0.01, 2), (3, 1)])
def test_a_batch_that_the_projection_cannot_help_goes_to_one_stage(noise, n_stages, monkeypatch):
    rng, built, build = np.random.default_rng(0), [], QuantizedFilter._build
    monkeypatch.setattr(QuantizedFilter, "_build", lambda *args: built.append(1) or build(*args))
    X = rng.normal(size=(1000 if COMPILED else 300, 20)) * np.repeat([1, 0.01], [4, 16])
    queries = as_readonly(X[: 50 if COMPILED else 16] + noise * rng.normal(size=20))
    mapping = Projection(np.eye(20)[:, :4], 1000 * X)
    method = cascade.Cascade(points_of(X), Quantizer(np.zeros(20), 1e3), mapping, Executor(1))
    matrix = reference.distances(queries, X, "sqeuclidean")
    found = as_matrix(method.candidates(queries, Cutoff(3)), *matrix.shape)
    assert_array_equal(np.sort(found)[:, :3], np.sort(matrix)[:, :3])
    assert len(built) == 2 - n_stages


@pytest.mark.compiled
def test_queries_unlike_the_rows(forced):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 5)) @ rng.normal(size=(5, 40)) + rng.normal(size=(900, 40)) / 99
    queries = X[:15] + rng.normal(size=(15, 40)) * np.geomspace(1e-9, 1e4, 15)[:, None]
    assert_exact(index_of(X, "brute"), queries, reference.distances(queries, X), 4)


@pytest.mark.parametrize("step", [1, 37])
def test_a_row_that_both_roundings_push_away_is_found(step, monkeypatch):
    """A coarse step is `step` fine ones. Decoys are rounded towards the query, the answer away."""
    monkeypatch.delattr(BruteForce, "candidates")
    ones = np.ones(32)
    query, answer = 0.49 * ones, 10.51 * ones
    decoys = np.random.default_rng(0).choice([-9.54, -9.55], (40, 32)) + 0.06 * (np.arange(32) < 9)
    X = step * np.vstack([decoys - 0.02, answer])
    mapping = Projection(None, np.full((1, 32), float(step * BYTE_LIMIT)))
    built = cascade.Cascade(points_of(X), Quantizer(0 * ones, 1.0), mapping, Executor(1))
    queries = as_readonly(step * query[None])
    squares = reference.distances(queries, X, "sqeuclidean")[0]
    assert squares.argmin() == len(decoys)
    for cutoff in Cutoff(1), Cutoff(0, atol=squares.min()):
        ((_, found),) = built.candidates(queries, cutoff)
        assert len(decoys) in found.indices


@pytest.mark.parametrize("is_orthogonal", [True, False])
def test_a_projection_stretches_no_distance_beyond_its_gain(is_orthogonal):
    rng = np.random.default_rng(0)
    directions = np.linalg.qr(rng.normal(size=(40, 20)))[0]
    if not is_orthogonal:  # the bound must not rest on the eigensolver
        directions = (directions + directions[:, :1]) / 4
    mapping = Projection(directions, rng.normal(size=(99, 40)) * RADIUS / 30)
    points, norms = np.zeros((30, 64), np.int16), np.empty(30)
    longest = np.linalg.svd(directions)[0][:, 0]  # the direction that is stretched most
    line = as_readonly(np.outer(np.linspace(-0.9, 0.9, 30) * RADIUS, longest))
    Quantizer(np.zeros(40), 1.0).round_rows(line, first_indices(30), points, norms)
    before, after = (reference.distances(each, each) for each in (points, mapping(points)))
    assert (after <= mapping.gain * before + 1e-3).all()
    assert (after > 0.98 * mapping.gain * before).any() or not is_orthogonal


@pytest.mark.parametrize("n_columns", [100, 400, 500] if COMPILED else [100])
def test_rows_of_low_rank_are_projected(n_columns, monkeypatch):
    monkeypatch.setattr(projection, "suits_cascade", lambda *_: True)
    monkeypatch.setattr(planner, "_VALUES_FOR_CASCADE", 0)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000 if COMPILED else 1500, 12)) @ rng.normal(size=(12, n_columns))
    held = rng.normal(size=(256, 12)) @ rng.normal(size=(12, n_columns))
    assert projection._best_width(held, np.linalg.svd(held)[2].T, 10**5)[1] <= 32
    if COMPILED:
        method = planner.best_plan(points_of(X), "brute", Executor(2)).method
        assert method.projection.n_columns <= 32


@pytest.mark.compiled
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_large_inputs_sorted_by_cluster(metric):
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(50, 200)).repeat(400, axis=0)
    rows = (centres + rng.normal(size=centres.shape) * np.geomspace(3, 0.03, 200)).astype("f4")
    X, queries = rows[1:], rows[::3000] + np.float32(0.1)
    index = index_of(X, metric=metric)
    index.expect(10**6, 10, Executor(2))
    assert isinstance(index._plan.method, cascade.Cascade)
    assert_exact(index, queries, reference.distances(queries, X, metric), 10)


def test_only_batches_that_repay_a_cascade_wait_for_one(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 6)) @ rng.normal(size=(6, 48))
    for module in (planner, projection):
        monkeypatch.setattr(module, "suits_cascade", lambda *_: True)
    monkeypatch.setattr(projection, "_best_width", lambda *_: (0, 16))
    monkeypatch.setattr(planner, "pair_cost", lambda _: 1)
    index = index_of(X, "brute")
    for n_queries, k in [(63, 1)] * 1000 + [(10**6, 400), (64, 1)]:
        index.expect(n_queries, k, Executor(1))
    assert type(index._plan.method) is QuantizedFilter
    index.expect(10**6, 1, Executor(1))
    assert type(index._plan.method) is cascade.Cascade
    assert_exact(index, X[:2] + 1, reference.distances(X[:2] + 1, X), 3)
