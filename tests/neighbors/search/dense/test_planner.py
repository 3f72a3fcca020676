"""Which method searches some rows, and when it is built."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skmini import KNNClassifier
from skmini._core.memory import as_readonly
from skmini._core.parallel import Executor
from skmini.neighbors._distances.metrics import Euclidean
from skmini.neighbors._search.dense import planner
from skmini.neighbors._search.dense.kd_tree import KDTree
from skmini.neighbors._search.dense.points import BruteForce, Points
from skmini.neighbors._search.dense.quantized import QuantizedFilter
from tests.neighbors.data import kinds, make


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
