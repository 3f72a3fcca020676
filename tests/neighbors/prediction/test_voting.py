"""Ties, duplicate rows, and the three kinds of weights."""

from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.stats import norm
from sklearn.neighbors import KNeighborsClassifier

from skmini import KNNClassifier
from skmini._core.parallel import Executor
from skmini.neighbors._search import duplicates
from tests.neighbors.data import COMPILED, make
from tests.reference import neighbors as reference


def by_rank(distances):
    return np.broadcast_to(1 / np.arange(1, distances.shape[1] + 1), distances.shape)


def softly(distances):
    return 1 / (1 + distances)


WEIGHTINGS = ["uniform", "distance", "triangular", "epanechnikov", "gaussian", softly, by_rank]


@pytest.mark.parametrize("weights", [None, "distance", softly, by_rank])
def test_a_tie_is_the_average_over_all_row_orders(weights):
    X, y = np.array([[1.0], [-1], [2], [-2], [2]]), np.array([0, 1, 1, 0, 2])
    shares = []
    for order in map(list, permutations(range(5))):
        distances, rows = reference.nearest(reference.distances([[0]], X[order]), 4)
        function = {None: np.ones_like, "distance": np.reciprocal}.get(weights, weights)
        votes = np.bincount(y[order][rows[0]], function(distances)[0], 3)
        shares.append(votes / votes.sum())
    actual = KNNClassifier(4, weights=weights).fit(X, y).predict_proba([[0]])
    assert_allclose(actual[0], np.mean(shares, axis=0))


def test_a_drawn_vote_goes_to_the_first_class():
    # 1 + 2 * 1/6 against 2 * 4/6: equal, unless each share is rounded first.
    X, y = [[0]] + [[1]] * 6, np.array([0, 0, 1, 1, 1, 1, 2])
    for labels in (y, np.array([1, 0, 2])[y]):
        model = KNNClassifier(3).fit(X, labels)
        assert model.predict_proba([[0]])[0, 0] == model.predict_proba([[0]])[0, 1]
        assert model.predict([[0]]) == 0


@pytest.mark.parametrize("weights", WEIGHTINGS)
@pytest.mark.parametrize(("kind", "n_rows"), [("ties", 60), ("normal", 60), ("ties", 700)])
def test_whole_weights_equal_repeated_rows_in_any_order(weights, kind, n_rows):
    X, y, queries = make(kind, n_rows, 3)
    repeats = np.random.default_rng(1).integers(0, 6, n_rows)
    order = np.random.default_rng(2).permutation(np.arange(n_rows).repeat(repeats))
    weighted = KNNClassifier(7, weights=weights).fit(X, y, repeats)
    repeated = KNNClassifier(7, weights=weights).fit(X[order], y[order])
    assert_array_equal(weighted.predict_proba(queries), repeated.predict_proba(queries))
    assert repeats[weighted.kneighbors(queries)[1]].all()


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize(("kind", "n_rows"), [("normal", 50), ("ties", 50), ("copies", 700)])
def test_fractional_weights(weights, kind, n_rows):
    X, y, queries = make(kind, n_rows, 2)
    repeats = np.random.default_rng(1).lognormal(0, 3, n_rows) * (np.arange(n_rows) % 9 > 0)
    repeats[X[:, 0] > 0] *= 1e-4
    repeats *= 1.5 / repeats.mean()
    model = KNNClassifier(weights=weights).fit(X, y, repeats)
    expected = reference.probabilities(reference.distances(queries, X), y, 5, weights, repeats)
    assert_allclose(model.predict_proba(queries), expected, atol=1e-9)
    if n_rows < 100:
        expected = reference.probabilities(reference.distances(X, X), y, 5, weights, repeats, True)
        assert_allclose(model.predict_proba(None), expected, atol=1e-9)


def test_a_function_sees_each_fractional_neighbour():
    X, y, queries = make("normal", 60, 2)
    repeats = np.random.default_rng(1).random(60)
    named = KNNClassifier(weights="distance").fit(X, y, repeats)
    function = KNNClassifier(weights=np.reciprocal).fit(X, y, repeats)
    assert_allclose(function.predict_proba(queries[2:]), named.predict_proba(queries[2:]))


def test_small_weights_are_scaled_to_average_one():
    X, y, queries = make("normal", 30, 2)
    for k in (5, 30):
        scaled = KNNClassifier(k).fit(X, y, np.full(30, 1 / 30))
        assert_array_equal(
            scaled.predict_proba(queries), KNNClassifier(k).fit(X, y).predict_proba(queries)
        )


@pytest.mark.parametrize(("kind", "n_rows"), [("normal", 8), ("copies", 600)])
@pytest.mark.parametrize("heavy", [1e20, 1e100])
def test_a_very_heavy_row_is_left_out_exactly(heavy, kind, n_rows):
    X, y, _ = make(kind, n_rows, 2)
    repeats = np.r_[heavy, np.ones(n_rows - 1)]
    model = KNNClassifier(7).fit(X, y, repeats)
    expected = reference.probabilities(
        reference.distances(X[:8], X), y, 7, "uniform", repeats, True
    )
    assert_allclose(model.predict_proba(None)[:8], expected)
    with pytest.raises(ValueError, match=f"count as {n_rows - 1} sample"):
        model.set_params(n_neighbors=n_rows).predict(None)


def test_weights_can_supply_more_votes_than_there_are_rows():
    model = KNNClassifier(10).fit([[0], [1]], [0, 1], [4, 50])
    assert model.predict_proba([[0]]).tolist() == [[0.4, 0.6]]


@pytest.mark.parametrize(
    ("name", "kernel"),
    [
        ("triangular", lambda u: 1 - u),
        ("epanechnikov", lambda u: 0.75 * (1 - u**2)),
        ("gaussian", lambda u: norm.pdf(u * norm.ppf(1 / 8))),
    ],
)
def test_kernels_scale_by_the_next_distance(name, kernel):
    X, y = [[1], [2], [4], [5]], [0, 1, 2, 0]
    votes = kernel(np.array([1, 2, 4]) / 5)
    model = KNNClassifier(3, weights=name)
    assert_allclose(model.fit(X, y).predict_proba([[0]])[0], votes / votes.sum())
    assert_allclose(model.fit([[1]] * 3, y[:3]).predict_proba([[0], [1]]), 1 / 3)


def test_class_weight_multiplies_votes():
    X, y, queries = make("normal", 50, 2)
    plain = KNeighborsClassifier().fit(X, y).predict_proba(queries)
    for setting, multipliers in [({0: 2, 2: 0.5}, [2, 1, 0.5]), ("balanced", 1 / np.bincount(y))]:
        votes = plain * multipliers
        actual = KNNClassifier(class_weight=setting).fit(X, y).predict_proba(queries)
        assert_allclose(actual, votes / votes.sum(axis=1, keepdims=True))


def test_class_weight_for_each_output():
    X, y = [[0], [1]], [[0, 0], [1, 1]]
    model = KNNClassifier(2, class_weight=[{1: 3}, None]).fit(X, y)
    assert [each.tolist() for each in model.predict_proba([[0]])] == [[[0.25, 0.75]], [[0.5, 0.5]]]
    for setting in ({1: 3}, [{1: 3}]):
        with pytest.raises(ValueError, match="class_weight"):
            KNNClassifier(2, class_weight=setting).fit(X, y)


def test_a_class_with_no_weight_is_never_predicted():
    model = KNNClassifier(1, class_weight={0: 0, 1: 1}).fit([[0], [1]], [0, 1])
    assert model.predict_proba([[0]]).tolist() == [[0, 1]]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (np.zeros_like, "zero weights"),
        (lambda distances: distances[:, 0], "shape"),
        (lambda distances: distances + np.inf, "infinite"),
        (lambda distances: -1 - distances, "negative"),
    ],
)
def test_bad_weights_from_a_function(function, message):
    with pytest.raises(ValueError, match=message):
        KNNClassifier(2, weights=function).fit([[0], [1]], [0, 1]).predict([[0]])


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_rows_that_share_a_hash_stay_apart(container, monkeypatch):
    monkeypatch.setattr(duplicates, "_hash", lambda rows: np.zeros(rows.shape[0], np.uint64))
    X, y, queries = make("ties", 600, 2, 4)
    model, matrix = KNNClassifier().fit(container(X), y), reference.distances(queries, X)
    assert_array_equal(model.kneighbors(queries), reference.nearest(matrix, 5))
    assert_array_equal(model.predict_proba(queries), reference.probabilities(matrix, y, 5))


@pytest.mark.parametrize("weights", ["uniform", "gaussian", softly])
def test_an_infinitely_far_row_has_no_vote_while_a_nearer_one_has(weights):
    model = KNNClassifier(3, weights=weights, metric="nan_euclidean")
    model.fit([[1, np.nan], [np.nan, 2], [np.nan, 3]], list("abb"))
    assert model.predict_proba([[1, np.nan]]).tolist() == [[1, 0]]


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.usefixtures("either_grouping")
def test_fractional_weights_on_tied_rows_give_the_same_labels_in_any_order(class_weight):
    rng = np.random.default_rng(0)
    # At each of many places, both classes have the weights 1.1, 1.2 and 1.3: always a draw.
    X = np.arange(12).repeat(6)[:, None]
    y, repeats = np.arange(len(X)) % 2, np.resize([1.1, 1.2, 1.3], len(X))
    for order in (rng.permutation(len(X)) for _ in range(3)):
        model = KNNClassifier(class_weight=class_weight).fit(X[order], y[order], repeats[order])
        assert not model.predict(X[::6]).any()
        assert (model.predict_proba(X[::6]) == 0.5).all()


@pytest.mark.parametrize("weights", WEIGHTINGS)
def test_predict_is_the_first_most_probable_of_many_classes(weights):
    X, _, queries = make("tenths", 300, 2, 100 if COMPILED else 10)
    model = KNNClassifier(9, weights=weights, class_weight="balanced").fit(X, np.arange(300) % 70)
    assert_array_equal(model.predict(queries), model.predict_proba(queries).argmax(axis=1))


def test_equal_sparse_rows_are_indexed_once():
    X, y, queries = make("ties", 700, 2, 4)
    rows, active = sparse.csr_array(X, dtype=float), np.arange(700, dtype=np.int32)
    assert len(duplicates.find_duplicates(rows, active, Executor()).representatives()) == 9
    model, matrix = KNNClassifier().fit(rows, y), reference.distances(queries, X)
    assert_array_equal(model.kneighbors(queries), reference.nearest(matrix, 5))
    assert_array_equal(model.predict_proba(queries), reference.probabilities(matrix, y, 5))
