"""Seeded rows that are hard on one search or another, and checks of what a search finds."""

import numba
import numpy as np
from numpy.testing import assert_array_equal

from skmini._core.parallel import Executor
from skmini.neighbors._distances.registry import resolve_metric
from skmini.neighbors._search.searcher import build_index
from tests.reference import neighbors as reference

COMPILED = not numba.config.DISABLE_JIT
ALGORITHMS = ("auto", "kd_tree", "brute")  # on few rows: brute force, tree and filter


def _with_outliers(rng, shape):
    rows = rng.normal(size=shape)
    rows[rng.integers(shape[0], size=shape[0] // 100 + 1)] *= 1e7
    return rows


KINDS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "float32": lambda rng, shape: rng.normal(1e4, size=shape).astype(np.float32),
    "ties": lambda rng, shape: rng.integers(0, 3, shape),
    "tenths": lambda rng, shape: rng.integers(-9, 9, shape) / 10,
    "copies": lambda rng, shape: rng.normal(size=(9, shape[1]))[rng.integers(9, size=shape[0])],
    "constant": lambda rng, shape: np.full(shape, 7.0),
    "heavy tails": lambda rng, shape: rng.standard_cauchy(shape) ** 3,
    "outliers": _with_outliers,
    "far clusters": lambda rng, shape: (
        rng.normal(size=shape) + 1.7e9 * rng.integers(2, size=(shape[0], 1))
    ),
    "mostly zeros": lambda rng, shape: rng.normal(size=shape) * (rng.random(shape) < 0.15),
}


def make(kind, n_rows, n_columns, n_queries=12, seed=0):
    """Return rows, labels of three classes, and queries, two of which are training rows."""
    rng = np.random.default_rng(seed)
    rows = KINDS[kind](rng, (n_rows + n_queries, n_columns))
    X, queries = rows[:n_rows], rows[n_rows:]
    queries[:2] = X[[0, -1]]
    return X, rng.integers(3, size=n_rows), queries


def mixed_rows(n_rows, seed):
    rng = np.random.default_rng(seed)
    columns = [
        rng.choice(["red", "green", "blue", f"only in {seed}"], n_rows).tolist(),
        rng.normal(size=n_rows).tolist(),
        rng.integers(0, 5, n_rows).tolist(),
        (rng.random(n_rows) < 0.5).tolist(),
        [7 + seed] * n_rows,
    ]
    return [
        [None if rng.random() < 0.3 else cell for cell in row] for row in zip(*columns, strict=True)
    ]


def index_of(X, algorithm="auto", metric="euclidean", **parameters):
    """Return an index of all the rows."""
    active, resolved = np.arange(X.shape[0], dtype=np.int32), resolve_metric(metric, **parameters)
    return build_index(X, active, resolved, algorithm, None, Executor(1))


def as_matrix(found, n_queries, n_rows):
    """Return what a search yields as queries x rows distances, with NaN for a row not listed."""
    matrix, asked = np.full((n_queries, n_rows), np.nan), []
    for which, (indptr, distances, indices) in found:
        matrix[which.repeat(np.diff(indptr)), indices] = distances
        assert np.count_nonzero(~np.isnan(matrix[which])) == len(indices)
        asked.extend(which)
    assert sorted(asked) == list(range(n_queries))
    return matrix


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
