"""`skmini.dask` on a local cluster of one-thread workers, beside peers applied block by block."""

import atexit
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, wait
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from sklearn.tree import DecisionTreeClassifier

import skmini.dask
from benchmarks.harness import Contest, Workload, n_threads
from benchmarks.neighbors.peers import majority
from benchmarks.neighbors.problems import gaussian
from benchmarks.recommender import accuracy, cases, peers
from skmini import ID3Classifier, KNNClassifier, UserCFRecommender

N_BLOCKS = 4
# Both trees are grown in full, so that they do the same work.
MODELS = {
    "k-NN": (KNNClassifier, KNeighborsClassifier, (20_000, 24, 100_000)),
    "tree": (partial(ID3Classifier, pruning=None), DecisionTreeClassifier, (20_000, 24, 2_000_000)),
}


def workloads() -> Iterator[Workload]:
    for model in MODELS:
        yield Workload(f"dask predict, {model}", partial(predict, model, "predict", False))
    yield Workload(
        "dask predict_proba, tree, frame", partial(predict, "tree", "predict_proba", True)
    )
    yield Workload("dask recommend, many users", recommend)
    for shape in ((2000, 10, 400), (400_000, 5, 40_000), (400_000, 40, 4000)):
        name = f"dask sharded fit + predict, {shape[0]:,} × {shape[1]}"
        yield Workload(name, partial(sharded, shape, "predict"))
    name = "dask sharded fit + kneighbors, 100,000 × 20"
    yield Workload(name, partial(sharded, (100_000, 20, 10_000), "kneighbors"))


@cache
def _client() -> Client:
    client = Client(
        n_workers=n_threads(), threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    atexit.register(client.close)
    return client


def _spread(array: np.ndarray) -> da.Array:
    """Put an array's blocks on the workers, untimed, as if they had read them."""
    blocks = np.array_split(array, N_BLOCKS)
    placed = zip(_client().scatter(blocks, hash=False), blocks, strict=True)
    sent = da.concatenate([da.from_delayed(at, block.shape, block.dtype) for at, block in placed])
    return _on_workers(sent.map_blocks(np.copy))[0]  # a network buffer is not aligned


def predict(name: str, method: str, as_frame: bool) -> Contest:
    """The peer's model goes to each worker once too, as in Dask-ML's ParallelPostFit."""
    ours, theirs, shape = MODELS[name]
    X, _, queries = gaussian(*shape)
    y, rows = (X[:, 0] > 0) + 2 * (X[:, 1] > X[:, 2] ** 2), _spread(queries)
    if as_frame:
        X, rows = pd.DataFrame(X), dd.from_dask_array(rows).persist()
    model, peer = ours().fit(X, y), theirs().fit(X, y)

    def by_block() -> Any:
        call, blocks = dask.delayed(getattr(peer, method)), np.ravel(rows.to_delayed())
        return _on_workers(*(_apply_to_block(call, block) for block in blocks))

    def agree(*answers: Any) -> bool:
        ours, theirs = (np.concatenate(dask.compute(*answer)) for answer in answers)
        return np.mean(ours == theirs) > 0.98

    return Contest(
        lambda: _on_workers(skmini.dask.predict(model, rows, method=method)),
        {"scikit-learn": by_block},
        agree,
    )


def _on_workers(*collections: Any) -> Any:
    """Compute, and leave the results on the workers, as a job too large to gather would."""
    results = dask.persist(*collections)
    wait(results)
    return results


def recommend() -> Contest:
    """similaripy has no model to send, and runs in this process on every core."""
    case = cases.load("many users")
    model, users = UserCFRecommender().fit(case.X, case.y), _spread(case.users)
    as_well = accuracy.ranks_as_well(case, lambda answer: peers.lists_of_scores(*answer))
    return Contest(
        lambda: skmini.dask.recommend(model, users).compute(),
        {"similaripy": lambda: peers.similaripy_scores(case.X, model.ranking_neighbors_)},
        lambda ours, theirs: as_well({name: ours[name].to_numpy() for name in ours}, theirs),
    )


def sharded(shape: tuple[int, int, int], method: str) -> Contest:
    """The peer searches each block where it lives, and the nearest of all are kept."""
    X, y, queries = gaussian(*shape)
    rows, labels = _spread(X), _spread(y)

    def ours() -> Any:
        model = skmini.dask.ShardedKNNClassifier().fit(rows, labels)
        return model.predict(queries) if method == "predict" else model.kneighbors(queries)[1]

    def by_block() -> np.ndarray:
        first_rows, asked = np.cumsum((0, *rows.chunks[0][:-1])), dask.delayed(queries)
        blocks = zip(rows.to_delayed().ravel(), first_rows, strict=True)
        found = dask.compute(*(_search_block(*block, asked) for block in blocks))
        distances, indices = map(np.hstack, zip(*found, strict=True))
        nearest = np.take_along_axis(indices, distances.argsort(axis=1)[:, :5], 1)
        return majority(y, nearest) if method == "predict" else nearest

    return Contest(ours, {"scikit-learn": by_block}, np.array_equal)


@dask.delayed
def _apply_to_block(method: Any, block: Any) -> Any:
    answer = method(block)
    return pd.DataFrame(answer, block.index) if isinstance(block, pd.DataFrame) else answer


@dask.delayed
def _search_block(block: np.ndarray, first_row: int, queries: np.ndarray) -> Any:
    distances, indices = NearestNeighbors().fit(block).kneighbors(queries)
    return distances, indices + first_row
