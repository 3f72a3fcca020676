"""After any sequence of updates, a model answers as one fitted on the rows that are left."""

import copy
import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from skmini import KNNClassifier, KNNRegressor, NearestNeighbors
from skmini.neighbors import _training
from skmini.neighbors._search import duplicates, searcher
from tests.neighbors.data import COMPILED, make


@pytest.fixture
def small_segments(monkeypatch):
    """Makes a hundred rows behave as a million do: in several segments, with duplicates grouped."""
    for name in ("_SEGMENT_COST", "_SEGMENT_COST_PER_QUERY", "_LEAST_CREDIT"):
        monkeypatch.setattr(_training, name, 0)
    monkeypatch.setattr(_training, "_ROWS_PER_FORGOTTEN", 0.5)
    monkeypatch.setattr(duplicates, "_FEW_ROWS", 20)


def mixed_table(n_rows, rng):
    """Return a table whose rare categories and extremes come and go with single rows."""
    names = np.array([f"{case}{at}" for at in range(30) for case in "nN"], object)
    return pd.DataFrame(
        {
            "name": names[rng.zipf(1.4, n_rows) % 60],
            "amount": np.where(rng.random(n_rows) < 0.2, np.nan, rng.standard_cauchy(n_rows)),
            "size": pd.Categorical.from_codes(rng.integers(3, size=n_rows), list("SMLX"), True),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(n_rows), "D"),
        }
    )


def all_answers(model, queries, with_own_rows):
    said = []
    for asked in (queries, queries[:1], *[None] * with_own_rows):
        said += model.kneighbors(asked)
        if isinstance(model, NearestNeighbors):
            said += map(list, model.radius_neighbors(asked, sort_results=asked is queries))
        elif isinstance(model, KNNClassifier):
            said += [model.classes_, model.predict(asked), model.predict_proba(asked)]
        else:
            said.append(model.predict(asked))
    return said


def run_sequence(model, kind, seed, n_steps):
    """Update a model at random, checking it by a refit at each step."""
    rng, n_pool = np.random.default_rng(seed), 400
    pool = (
        mixed_table(n_pool, rng)
        if kind == "mixed"
        else make(kind.removeprefix("sparse "), n_pool, 3, seed=seed)[0]
    )
    take = (
        pool.take
        if kind == "mixed"
        else (sparse.csr_array(pool) if "sparse" in kind else pool).__getitem__
    )
    is_regressor = isinstance(model, KNNRegressor)
    y = rng.normal(size=n_pool) if is_regressor else rng.zipf(1.6, n_pool) % 40
    scale = [None, 1, 0.23][seed % 3 * (not isinstance(model, NearestNeighbors))]
    weights = scale and rng.integers(5, size=n_pool) * scale

    def arguments(rows):
        return take(rows), y[rows], *([] if weights is None else [weights[rows]])

    held = rng.integers(n_pool, size=120)
    model.fit(*arguments(held))
    for _ in range(n_steps):
        action, size = int(rng.integers(12)), rng.choice([1, 1, 3, 20])
        if action < 5 or len(held) < 60:
            X, labels, *repeats = arguments(new := rng.integers(n_pool, size=size))
            model.partial_fit(X, labels, **dict(zip(["sample_weight"], repeats, strict=False)))
            held = np.r_[held, new]
        elif action < 10:
            nearest = model.kneighbors(take([0]), size, return_distance=False)[0]
            gone = nearest if action < 7 else rng.integers(-len(held), len(held), size)
            model.forget(gone)
            held = np.delete(held, gone)
        elif action == 10:
            model = pickle.loads(pickle.dumps(model))
        else:
            model.set_params(n_neighbors=int(rng.integers(1, 9)))
        queries, with_own_rows = (
            take(np.r_[0, rng.integers(n_pool, size=6)]),
            action % 4 == 0 and COMPILED,
        )
        refit = clone(model).fit(*arguments(held))
        pairs = (all_answers(each, queries, with_own_rows) for each in (model, refit))
        for actual, expected in zip(*pairs, strict=True):
            is_sum = (is_regressor or scale == 0.23) and expected.dtype.kind == "f"
            if is_sum:
                assert_allclose(actual, expected, rtol=1e-12, atol=1e-14)
            else:
                assert_equal(actual, expected)
        assert model.n_samples_fit_ == len(held)


SEQUENCES = [
    (KNNClassifier(), "normal"),
    (KNNClassifier(weights="triangular", class_weight="balanced"), "copies"),
    (KNNClassifier(metric="cosine", algorithm="kd_tree"), "ties"),
    (KNNClassifier(p=1, weights="distance"), "sparse copies"),
    (KNNClassifier(metric="gower", metric_params={"w": {"name": 2}}), "mixed"),
    (KNNRegressor(weights="distance"), "copies"),
    (NearestNeighbors(), "copies"),
    (NearestNeighbors(radius=0.3, metric="cosine"), "sparse mostly zeros"),
]


@pytest.mark.parametrize("seed", range(3) if COMPILED else [2])
@pytest.mark.parametrize(("model", "kind"), SEQUENCES, ids=lambda each: str(each)[:30])
@pytest.mark.usefixtures("small_segments")
def test_random_sequences_equal_a_refit(model, kind, seed):
    with patch.object(_training, "merge", wraps=_training.merge) as merge:
        run_sequence(clone(model), kind, seed, 30 if COMPILED else 12)
    assert merge.called  # or no query met several segments


def test_forgetting_takes_positions_masks_and_nothing():
    model = NearestNeighbors(1).fit(np.arange(8)[:, None])
    assert model.forget([]).forget({0, -1}).forget([2, 2]).forget(np.arange(5) == 0) is model
    assert model.kneighbors([[0]], 4)[0].tolist() == [[2, 4, 5, 6]]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([3], "no row 3"),
        (-4, "no row -4"),
        ([True], "mask of 1"),
        ([0.5], "whole numbers"),
        (["a"], "whole numbers"),
        (range(3), "every row"),
        ([0, 1], "Every sample_weight is zero"),
    ],
)
def test_a_refused_forget_changes_nothing(rows, message):
    model = KNNClassifier(1).fit([[0], [1], [2]], list("abc"), [1, 1, 0])
    with pytest.raises((ValueError, TypeError), match=message):
        model.forget(rows)
    assert model.predict([[0], [2]]).tolist() == ["a", "b"]
    with pytest.raises(NotFittedError):
        KNNClassifier().forget(rows)


@pytest.mark.usefixtures("small_segments")
def test_a_saved_model_holds_nothing_of_a_forgotten_row():
    X = pd.DataFrame({"who": ["secret name", None, None], "n": [1234.5678, 1, 2]})
    model = KNNClassifier(1, metric="gower").fit(X, ["secret label", "a", "b"])
    secrets = b"secret", np.float64(1234.5678).tobytes()
    assert all(secret in pickle.dumps(model) for secret in secrets)
    model.forget(0)
    assert not any(secret in pickle.dumps(model) for secret in secrets)
    assert model.partial_fit(X[:1], ["c"]).predict(X).tolist() == ["c", "a", "b"]


def test_classes_listed_in_advance_outlast_forgetting():
    model = KNNClassifier(1).partial_fit([[0], [1]], ["a", "b"], classes=["a", "b", "c"])
    assert model.forget(0).classes_.tolist() == ["b", "c"]


def test_a_copy_is_untouched_by_updates():
    model = NearestNeighbors(1).fit([[0], [1]])
    other = copy.copy(model)
    model.partial_fit([[5]]).forget(0)
    assert other.kneighbors([[5], [0]])[0].tolist() == [[4], [0]]


@pytest.mark.parametrize(
    "labels", [[5, 2**63 + 9, 2**62 + 1], [-5, 2**63 + 9, 2**62 + 1], [1.0, 2**62 + 1, 2**62]]
)
def test_huge_labels_one_at_a_time(labels):
    model, X = KNNClassifier(1), [[0], [1], [2]]
    for row, label in zip(X, labels, strict=True):
        model.partial_fit([row], [label])
    assert model.predict(X).tolist() == labels
    assert model.classes_.tolist() == KNNClassifier(1).fit(X, labels).classes_.tolist()


@pytest.mark.parametrize("metric", ["euclidean", "gower"])
def test_a_stream_indexes_each_row_a_few_times_and_never_in_a_query(metric, monkeypatch):
    sizes, build_index = [], searcher.build_index

    def counted(rows, *arguments):
        sizes.append(len(rows))
        return build_index(rows, *arguments)

    X, y, _ = make("normal", 20_000, 8)
    model = KNNClassifier(metric=metric).fit(X, y)
    monkeypatch.setattr(searcher, "build_index", counted)
    for at in range(40 if COMPILED else 2):
        model.partial_fit(X[at : at + 1] * (at + 2), [at + 3]).forget(at)
        n_built = len(sizes)
        assert model.kneighbors(X[at : at + 1] * (at + 2), 1)[1] == 19_999
        assert len(sizes) == n_built
    assert max(sizes) <= 40


@pytest.mark.compiled
@pytest.mark.usefixtures("small_segments")
def test_queries_that_race_updates_get_the_old_answer_or_the_new():
    X, y, queries = make("normal", 300, 3)
    model, is_done = KNNClassifier().fit(X, y), threading.Event()
    updates = [
        lambda: model.partial_fit(queries, np.arange(12) - 20),
        lambda: model.forget(np.arange(-6, 0)),
        lambda: model.forget(np.arange(-6, 0)),
        lambda: model.fit(X, y),
    ]

    def ask():
        return model.predict(queries).tobytes(), model.kneighbors_graph(queries).indices.tobytes()

    allowed = {answer for update in updates if update() for answer in ask()}

    def keep_asking():
        seen = set()
        while not is_done.is_set():
            seen.update(ask())
        return seen

    with ThreadPoolExecutor(2) as pool:
        askers = [pool.submit(keep_asking) for _ in range(2)]
        try:
            for update in updates * 50:
                update()
                time.sleep(2e-4)  # so that queries begin in every state
        finally:
            is_done.set()
        seen = set().union(*(asker.result() for asker in askers))
    assert len(seen) > 2
    assert seen <= allowed


def test_many_queries_after_updates_equal_a_refit():
    X, y, queries = make("ties", 3000, 2, 3000 if COMPILED else 10)
    model = KNNClassifier().fit(X[:2990], y[:2990]).partial_fit(X[2990:], y[2990:]).forget(7)
    refit = KNNClassifier().fit(np.delete(X, 7, 0), np.delete(y, 7))
    assert_array_equal(model.predict_proba(queries), refit.predict_proba(queries))
