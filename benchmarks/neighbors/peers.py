"""Each peer as a function that fits, and returns a function that predicts."""

import os
import time
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
from scipy.spatial import cKDTree
from sklearn.neighbors import KNeighborsClassifier
from threadpoolctl import threadpool_info

from benchmarks.harness import Contest, Timed, Unavailable, n_threads
from benchmarks.neighbors.problems import Problem
from skmini import KNNClassifier

Predict = Callable[[Any], np.ndarray]
Peer = Callable[..., Predict]

# A peer that would predict for longer than this is timed on the first queries only.
PATIENCE_SECONDS = 4


def scikit_learn(X: Any, y: Any, **settings: Any) -> Predict:
    # Its threads start slowly, and only help a large search.
    # Under Mahalanobis they give wrong answers.
    n_jobs = n_threads() if X.shape[0] > 5000 and settings.get("metric") != "mahalanobis" else None
    return KNeighborsClassifier(n_jobs=n_jobs, **settings).fit(X, y).predict


def intelex(X: Any, y: Any, **settings: Any) -> Predict:
    return _library("sklearnex.neighbors").KNeighborsClassifier(**settings).fit(X, y).predict


def intelex_brute(X: Any, y: Any, **settings: Any) -> Predict:
    return intelex(X, y, algorithm="brute", **settings)


def faiss(X: Any, y: Any) -> Predict:
    library = _library("faiss")
    # By default it skips BLAS for batches of moderate size, at several times the cost.
    library.cvar.distance_compute_blas_threshold = 20
    index = library.IndexFlatL2(X.shape[1])
    index.add(np.asarray(X, np.float32))
    return lambda queries: majority(y, index.search(np.asarray(queries, np.float32), 5)[1])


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
    **SCIKIT_LEARN,
    "intelex": intelex,
    "intelex brute": intelex_brute,
    "faiss": faiss,
    "cKDTree": scipy_tree,
    "pykdtree": pykdtree,
}


def fit_and_predict(problem: Problem, peers: dict[str, Peer], **settings: Any) -> Contest:
    """Return the contest of fitting and predicting with these estimator parameters."""
    X, y, queries = problem
    return Contest(
        lambda: KNNClassifier(**settings).fit(X, y).predict(queries),
        {name: _patiently(peer, problem, settings) for name, peer in peers.items()},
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


def _patiently(peer: Peer, problem: Problem, settings: dict[str, Any]) -> Callable[[], Any]:
    """Return a call that runs a peer in full, unless a first trial shows it to be too slow."""
    X, y, queries = problem
    n_queries, is_quick = queries.shape[0], False

    def call() -> Any:
        nonlocal is_quick
        if not is_quick and peer is not scikit_learn:
            peer(X[:50], y[:50], **settings)(queries[:1])  # imports its library, untimed
        start = time.perf_counter()
        predict = peer(X, y, **settings)
        fit_seconds, size, last_seconds = time.perf_counter() - start, 16, 0.0
        while not is_quick and size < n_queries:
            start = time.perf_counter()
            answer = predict(queries[:size])
            seconds = time.perf_counter() - start
            # Only the growth since the last trial is scaled up, not a call's fixed cost.
            added = size - size // 4 if last_seconds else size
            scaled = seconds + (seconds - last_seconds) / added * (n_queries - size)
            if seconds * n_queries / size < PATIENCE_SECONDS:
                break
            if last_seconds and seconds > PATIENCE_SECONDS / 12 and scaled > PATIENCE_SECONDS:
                return Timed(fit_seconds + scaled, answer, f"scaled up from {size} queries")
            size, last_seconds = 4 * size, seconds
        start = time.perf_counter()
        answer = predict(queries)
        seconds = fit_seconds + time.perf_counter() - start
        if not is_quick and seconds > 0.5:
            return Timed(seconds, answer)  # without the trial, which served as a warm-up
        is_quick = True
        return answer

    return call


def majority(y: np.ndarray, rows: np.ndarray) -> np.ndarray:
    n_classes = int(y.max()) + 1
    cells = (np.arange(len(rows))[:, None] * n_classes + y[rows]).ravel()
    return np.bincount(cells, minlength=len(rows) * n_classes).reshape(-1, n_classes).argmax(1)


def _library(name: str) -> Any:
    if name == "faiss" and "OPENBLAS_CORETYPE" not in os.environ:
        # Its own, older OpenBLAS does not know new CPUs: give it the kernel that NumPy's chose.
        for library in threadpool_info():
            if library["internal_api"] == "openblas":
                os.environ.setdefault("OPENBLAS_CORETYPE", library["architecture"])
    try:
        return import_module(name)
    except ImportError as error:
        raise Unavailable(str(error)) from error
