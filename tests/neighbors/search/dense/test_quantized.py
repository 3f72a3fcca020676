"""The quantized filter, at the edges of its bound and of its memory."""

import numpy as np
import pytest

from skmini import KNNClassifier
from skmini._core.jit import integer_dot
from skmini.neighbors._search.dense.points import BruteForce
from skmini.neighbors._search.dense.quantized import QuantizedFilter
from skmini.neighbors._search.dense.quantized_scan import Sizes
from tests.neighbors.data import COMPILED, assert_exact, kinds, make
from tests.reference import neighbors as reference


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
