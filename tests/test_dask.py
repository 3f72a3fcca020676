"""Dask gives the local answers, on a cluster of worker processes on loopback."""

import os
import pickle
import time

import dask
import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, futures_of
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, KFold

from skmini import KNNClassifier
from skmini._core.parallel import Executor
from skmini.dask import ShardedKNNClassifier, predict, recommend
from skmini.dask._shard import Shard, read_queries
from tests.samples import CASES, each_case, each_numeric_case

on_cluster = pytest.mark.compiled


def start_cluster(n_workers):
    return LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )


@pytest.fixture(scope="module")
def shared_client():
    with start_cluster(2) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def client(shared_client):
    with shared_client.as_current(), dask.config.set(scheduler=shared_client):
        yield shared_client


@pytest.fixture(params=["in process", pytest.param("cluster", marks=on_cluster)])
def scheduler(request):
    if request.param == "cluster":
        yield request.getfixturevalue("client")
    else:
        with dask.config.set(scheduler="sync"):
            yield None


def tied_problem(n_rows=200):
    """Few distinct rows, so that most k-th distances tie across partitions."""
    rng = np.random.default_rng(0)
    X, y = rng.integers(3, size=(n_rows, 3)), np.sort(rng.choice(["a", "b", "c"], n_rows))
    return X, y, rng.integers(-1, 4, size=(30, 3))


@on_cluster
@pytest.mark.parametrize("name", ["knn", "id3 mixed", "recommender"])
def test_grid_search_through_joblib(client, name):
    case = CASES[name]
    grid = {"max_depth": [1, 3]} if "id3" in name else {"n_neighbors": [1, 5]}
    search = GridSearchCV(case.make(), grid, cv=KFold(3, shuffle=True, random_state=0))
    local = search.fit(case.rows(), case.y).cv_results_["mean_test_score"]
    with joblib.parallel_config(backend="dask"):
        search.set_params(n_jobs=-1).fit(case.rows(), case.y)
    assert_array_equal(search.cv_results_["mean_test_score"], local)


@on_cluster
def test_workers_use_one_thread_each(client):
    assert client.submit(lambda: Executor().size).result() == 1


@each_numeric_case
def test_predict_on_an_array(scheduler, case):
    model, X = case.fitted(), case.rows()
    lazy = predict(model, da.from_array(X, chunks=((40, 0, len(X) - 40), 1)))
    assert isinstance(lazy, da.Array) and lazy.dtype == model.predict(X).dtype
    assert_array_equal(lazy.compute(), model.predict(X))


@each_case
def test_predict_on_a_frame(scheduler, case):
    X = pd.DataFrame(case.columns).rename(lambda row: 2 * row)
    model = case.make().fit(X, case.y)
    result = predict(model, dd.from_pandas(X, npartitions=3)).compute()
    assert_array_equal(result.index, X.index)
    assert_array_equal(result, model.predict(X))


def test_probabilities_and_several_outputs(scheduler):
    X, y = CASES["knn"].rows(), CASES["knn"].y
    array = da.from_array(X, chunks=40)
    model, double = KNNClassifier().fit(X, y), KNNClassifier().fit(X, np.column_stack([y, y[::-1]]))
    for lazy in (array, dd.from_dask_array(array)):
        probabilities = predict(model, lazy, method="predict_proba").compute()
        assert_array_equal(probabilities, model.predict_proba(X))
        assert_array_equal(predict(double, lazy).compute(), double.predict(X))
    assert list(probabilities) == model.classes_.tolist()
    with pytest.raises(ValueError, match="one output"):
        predict(double, array, method="predict_proba")


def test_a_lazy_prediction_keeps_the_model_that_it_was_given(scheduler):
    model = KNNClassifier(1).fit([[0]], [1])
    lazy = predict(model, da.zeros((2, 1)))
    model.fit([[0]], [2])
    assert lazy.compute().tolist() == [1, 1]


class CountsArrivals(KNNClassifier):
    def __setstate__(self, state):
        super().__setstate__(state)
        with open(self.log, "a") as log:
            print(os.getpid(), file=log)


@on_cluster
@pytest.mark.parametrize("wrap", [lambda array: array, dd.from_dask_array], ids=["array", "frame"])
def test_the_model_reaches_each_worker_once(client, tmp_path, wrap):
    model = CountsArrivals().fit(CASES["knn"].rows(), CASES["knn"].y)
    model.log = tmp_path / "arrivals"
    lazy = predict(model, wrap(da.ones((400, 3), chunks=(10, 3))))
    assert not model.log.exists()
    assert len(lazy.compute()) == 400
    arrivals = model.log.read_text().split()
    assert len(arrivals) == len(set(arrivals))
    assert set(map(int, arrivals)) <= set(client.run(os.getpid).values())


@pytest.mark.parametrize(("name", "stranger"), [("recommender", 99), ("recommender text", "new")])
def test_recommend(scheduler, name, stranger):
    model = CASES[name].fitted()
    users = pd.Series([*model.users_, stranger])
    options = {"rank_by": "rating", "items": model.items_[:9]}
    expected = pd.DataFrame(model.recommend(users, 3, **options))
    series = dd.from_pandas(users, npartitions=3)
    for lazy in (series, series.to_frame(), da.from_array(users.to_numpy(), chunks=5)):
        result = recommend(model, lazy, 3, **options).compute()
        assert result.to_dict("list") == expected.to_dict("list")


def test_scoring_needs_dask_input_and_a_fitted_model():
    with pytest.raises(TypeError, match="Dask array"):
        predict(CASES["knn"].fitted(), CASES["knn"].rows())
    with pytest.raises(TypeError, match="Dask array"):
        recommend(CASES["recommender"].fitted(), [1, 2])
    with pytest.raises(NotFittedError):
        predict(KNNClassifier(), da.zeros((2, 1)))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n_neighbors": 40, "weights": "distance"},
        {"weights": "triangular", "metric": "manhattan"},
        {"class_weight": "balanced", "metric": "cosine"},
    ],
    ids=str,
)
@pytest.mark.parametrize("weighted", [False, True])
def test_sharded_equals_local(scheduler, options, weighted):
    X, y, queries = tied_problem()
    weights = np.arange(len(y)) % 4 * (np.arange(len(y)) > 30) / 8 if weighted else None
    local = KNNClassifier(**options).fit(X, y, weights)
    rows = da.from_array(X, chunks=((2, 0, 18, *[20] * 9), 2))
    sharded = ShardedKNNClassifier(**options).fit(rows, da.from_array(y, chunks=70), weights)
    lazy = da.from_array(queries, chunks=20)
    assert_allclose(sharded.predict_proba(lazy).compute(), local.predict_proba(queries), 1e-12)
    assert_array_equal(sharded.predict(lazy).compute(), local.predict(queries))
    assert_array_equal(sharded.kneighbors(queries), local.kneighbors(queries))


def test_sharded_takes_frames_and_filtered_arrays(scheduler):
    X, y, queries = tied_problem()
    frame, kept = pd.DataFrame(X, columns=list("abc")), X[:, 0] > 0
    local = KNNClassifier().fit(X[kept], y[kept])
    table = dd.from_pandas(frame.assign(y=y), npartitions=3).query("a > 0")
    named = ShardedKNNClassifier().fit(table[list("abc")], table.y)
    assert named.score(frame, y) == local.score(X, y)
    assert named.score(table[list("abc")], table.y) == local.score(X[kept], y[kept])
    array = da.from_array(X, chunks=70)
    filtered = ShardedKNNClassifier().fit(array[array[:, 0] > 0], y[kept])
    assert_array_equal(filtered.kneighbors(queries, 7, False), local.kneighbors(queries, 7, False))


def test_sharded_refusals():
    X, y, _ = tied_problem(10)
    rows = da.from_array(X, chunks=4)
    model = ShardedKNNClassifier(11).fit(rows, y)
    for message, call in {
        "Lower n_neighbors": lambda: model.predict(X),
        "2 features": lambda: model.kneighbors(rows[:, :2], 1),
        "no rows": lambda: model.fit(rows[:0], y[:0]),
        "1d array": lambda: model.fit(rows, y[:5]),
        "NaN": lambda: model.fit(rows * np.nan, y),
        "use KNNClassifier": lambda: ShardedKNNClassifier(metric="gower").fit(rows, y),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(TypeError, match="cannot be saved"):
        pickle.dumps(model)
    assert pickle.loads(pickle.dumps(ShardedKNNClassifier(11))).n_neighbors == 11


def test_a_shard_survives_being_spilled():
    X, y, queries = tied_problem()
    with dask.config.set(scheduler="sync"):
        shard = ShardedKNNClassifier().fit(X, y)._runtime.shards[0].shard.compute()
    restored = pickle.loads(pickle.dumps(shard))
    assert isinstance(restored, Shard) and dask.sizeof.sizeof(restored) > X.nbytes
    asked = read_queries(queries, shard.training.settings)
    assert_array_equal(*(s.nearest(asked, 5, 0, Executor(1)) for s in (restored, shard)))


@on_cluster
def test_losing_a_worker_midway_changes_nothing(tmp_path):
    X, y, queries = tied_problem(6000)
    gate = tmp_path / "gate"

    def hold_back_last_block(block, block_id=None):
        while block_id[0] == 2 and not gate.exists():
            time.sleep(0.05)
        return block

    with start_cluster(3) as cluster, Client(cluster) as client:
        model = ShardedKNNClassifier().fit(da.from_array(X, chunks=(500, 3)), y)
        homes = client.who_has(futures_of([placed.shard for placed in model._runtime.shards]))
        assert len(homes) == 12 and not set.intersection(*map(set, homes.values()))

        lazy = da.from_array(queries, chunks=10).map_blocks(hold_back_last_block, meta=queries[:0])
        answer = client.compute(model.predict_proba(lazy))
        victim = next(iter(homes.values()))[0]
        os.kill(client.run(os.getpid, workers=[victim])[victim], 9)
        assert not answer.done()
        gate.touch()
        assert_array_equal(answer.result(300), KNNClassifier().fit(X, y).predict_proba(queries))
