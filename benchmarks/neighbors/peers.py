"""Each peer as a function that fits, and returns a function that predicts."""

import os
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from scipy.spatial import cKDTree
from sklearn.neighbors import KNeighborsClassifier
from threadpoolctl import threadpool_info, threadpool_limits

from benchmarks.harness import Contest, Timed, Unavailable, n_threads
from benchmarks.neighbors.problems import Problem
from skmini import KNNClassifier

Predict = Callable[[Any], np.ndarray]
Peer = Callable[..., Predict]

# A peer is timed on the first queries only if those take this many seconds, or if all would take
# this many times as long as another peer did.
LONG_TRIAL, HOPELESS = 0.3, 3

# intelex says this at each call while the queries are split over threads.
warnings.filterwarnings("ignore", "'Threading' parallel backend")


def scikit_learn(X: Any, y: Any, **settings: Any) -> Predict:
    # Its threads start slowly, and only help a large search.
    n_jobs = n_threads() if X.shape[0] > 5000 and _is_thread_safe(settings) else None
    return KNeighborsClassifier(n_jobs=n_jobs, **settings).fit(X, y).predict


def _is_thread_safe(settings: dict[str, Any]) -> bool:
    """Under Mahalanobis, scikit-learn gives wrong answers on several threads."""
    return settings.get("metric") != "mahalanobis"


def intelex(X: Any, y: Any, **settings: Any) -> Predict:
    return _library("sklearnex.neighbors").KNeighborsClassifier(**settings).fit(X, y).predict


def intelex_brute(X: Any, y: Any, **settings: Any) -> Predict:
    return intelex(X, y, algorithm="brute", **settings)


def faiss(X: Any, y: Any) -> Predict:
    search = _faiss_search("IndexFlatL2", X, 5)
    return lambda queries: majority(y, search(queries))


def faiss_unit_rows(X: Any, y: None) -> Predict:
    """Find ten neighbours by inner product, its quickest way for rows of length 1."""
    return _faiss_search("IndexFlatIP", X, 10)


def _faiss_search(kind: str, X: Any, k: int) -> Predict:
    library = _library("faiss")
    index = getattr(library, kind)(X.shape[1])
    index.add(np.asarray(X, np.float32))

    def search(queries: Any) -> np.ndarray:
        # BLAS is quicker for all but a single query, though by default it needs a large batch.
        library.cvar.distance_compute_blas_threshold = 1 if len(queries) > 1 else 2**30
        return index.search(np.asarray(queries, np.float32), k)[1]

    return search


def scipy_tree(X: Any, y: Any) -> Predict:
    tree = cKDTree(X, balanced_tree=False)
    return lambda queries: majority(y, tree.query(queries, 5, workers=n_threads())[1])


def pykdtree(X: Any, y: Any) -> Predict:
    if X.shape[1] > 127:
        raise Unavailable("it takes at most 127 columns")
    tree = _library("pykdtree.kdtree").KDTree(X)
    return lambda queries: majority(y, tree.query(queries, 5)[1])


SCIKIT_LEARN: dict[str, Peer] = {"scikit-learn": scikit_learn}
EUCLIDEAN: dict[str, Peer] = {
    "intelex brute": intelex_brute,
    "faiss": faiss,
    "pykdtree": pykdtree,
    "cKDTree": scipy_tree,
    "intelex": intelex,
    **SCIKIT_LEARN,
}


def fit_and_predict(problem: Problem, peers: dict[str, Peer], **settings: Any) -> Contest:
    """Return the contest of fitting and predicting with these estimator parameters."""
    X, y, queries = problem
    return Contest(
        lambda: KNNClassifier(**settings).fit(X, y).predict(queries),
        timed(peers, X, y, queries, **settings),
        agreement(KNNClassifier(**settings).fit(X, y), queries),
    )


def agreement(model: KNNClassifier, queries: Any) -> Callable[[Any, Any], bool]:
    """Return a test of a peer's predictions for the first queries.

    Peers break ties their own way and some round to float32. So predictions must be equal where
    the k-th distance is clear of the next, and elsewhere name a class that had some of the vote.
    """
    distances, _ = model.kneighbors(queries, model.n_neighbors + 1)
    is_clear = distances[:, -1] > 1.001 * distances[:, -2]
    shares = model.predict_proba(queries)

    def agree(ours: Any, theirs: Any) -> bool:
        n = len(theirs)
        had_votes = shares[np.arange(n), model.classes_.searchsorted(theirs)] > 0
        return np.where(is_clear[:n], ours[:n] == theirs, had_votes).mean() >= 0.995

    return agree


def timed(
    peers: dict[str, Peer], X: Any, y: Any, queries: Any, **settings: Any
) -> dict[str, Callable[[], Timed]]:
    """Return, for each peer, a call that times its fit and its quickest way to answer."""
    best = np.inf

    def run(peer: Peer) -> Timed:
        nonlocal best
        if peer is not scikit_learn:  # imports its library, untimed
            peer(X[:50], y if y is None else y[:50], **settings)(queries[:1])
        fit = _best_of_several(lambda: peer(X, y, **settings))
        result = _time_queries(fit.answer, queries, HOPELESS * best)
        if n_threads() > 1 and _is_thread_safe(settings) and result.seconds < HOPELESS * best:
            # A thread for each share of the queries may beat a library's own threading.
            with (
                threadpool_limits(1),
                ThreadPoolExecutor(
                    n_threads(), initializer=threadpool_limits, initargs=(1,)
                ) as pool,
            ):
                split = _time_queries(
                    partial(_in_shares, pool, fit.answer), queries, 2 * result.seconds
                )
            if split.seconds < result.seconds:
                result = split._replace(
                    note=f"queries split over threads; {split.note}".strip("; ")
                )
        best = min(best, fit.seconds + result.seconds)
        return result._replace(seconds=fit.seconds + result.seconds)

    return {name: partial(run, peer) for name, peer in peers.items()}


def _in_shares(pool: ThreadPoolExecutor, predict: Predict, queries: Any) -> np.ndarray:
    size = -(-queries.shape[0] // n_threads())
    shares = (queries[start : start + size] for start in range(0, queries.shape[0], size))
    return np.concatenate(list(pool.map(predict, shares)))


def _time_queries(predict: Predict, queries: Any, hopeless: float) -> Timed:
    """Time all the queries, or if that would take long, scale up the time of the first ones."""
    n_queries, size, last = queries.shape[0], 16, None
    while 2 * size < n_queries:
        trial = _best_of_several(partial(predict, queries[:size]), 0.0)
        if last is not None and trial.seconds > 2 * last.seconds:
            # Only the growth since the last trial is scaled up, not a call's fixed cost.
            each = (trial.seconds - last.seconds) / (0.75 * size)
            scaled = trial.seconds + each * (n_queries - size)
            if trial.seconds > LONG_TRIAL / (10 if scaled > hopeless else 1):
                return Timed(scaled, trial.answer, f"scaled up from {size} queries")
        size, last = 4 * size, trial
    return _best_of_several(partial(predict, queries))


def _best_of_several(call: Callable[[], Any], seconds: float = 0.15) -> Timed:
    """Repeat a call until it has taken so long in all; return its best time and its answer."""
    times: list[float] = []
    while sum(times) <= seconds:
        start = time.perf_counter()
        answer = call()
        times.append(time.perf_counter() - start)
    return Timed(min(times), answer)


def majority(y: np.ndarray, rows: np.ndarray) -> np.ndarray:
    n_classes = int(y.max()) + 1
    cells = (np.arange(len(rows))[:, None] * n_classes + y[rows]).ravel()
    return np.bincount(cells, minlength=len(rows) * n_classes).reshape(-1, n_classes).argmax(1)


def _library(name: str) -> Any:
    if name == "faiss" and "OPENBLAS_CORETYPE" not in os.environ:
        # Its own, older OpenBLAS does not know new CPUs: give it the kernel that NumPy's chose.
        for pool in threadpool_info():
            if pool["internal_api"] == "openblas":
                os.environ.setdefault("OPENBLAS_CORETYPE", pool["architecture"])
    try:
        return import_module(name)
    except ImportError as error:
        raise Unavailable(str(error)) from error
