"""Surprise, LensKit, similaripy, implicit, EASE and popularity, from the same arrays as skmini.

Predictions are arrays, and top lists are {user: [item, ...]}.
"""

import atexit
import os
import pickle
import subprocess
import time
import warnings
from functools import cache
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from benchmarks.harness import Timed, Unavailable, n_threads
from benchmarks.recommender.cases import Case, sample


def require(name):
    """Import a peer."""
    try:
        return import_module(name)
    except ImportError:
        raise Unavailable(f"{name} is not installed") from None


def surprise_data(X, y):
    """Return the ratings as Surprise holds them."""
    surprise = require("surprise")
    frame = pd.DataFrame({"user": X[:, 0], "item": X[:, 1], "rating": y})
    return surprise.Dataset.load_from_df(frame, surprise.Reader(rating_scale=(y.min(), y.max())))


def surprise_fit(X, y, algorithm="KNNBaseline", **options):
    """Return one of Surprise's algorithms, fitted."""
    model = getattr(require("surprise"), algorithm)(verbose=False, **options)
    return model.fit(surprise_data(X, y).build_full_trainset())


def surprise_predict(model, pairs):
    """Return a fitted Surprise model's ratings."""
    return np.array([model.predict(user, item).est for user, item in pairs.tolist()])


def time_surprise(case: Case, most_pairs: int, **options) -> Timed:
    """Time a fit, and predictions of a sample. The answer is NaN outside the sample."""
    rows, ratings = (
        sample(np.arange(len(case.y_test)), most_pairs),
        np.full(len(case.y_test), np.nan),
    )
    require("surprise")
    start = time.perf_counter()
    model = surprise_fit(case.X, case.y, **options)
    fitted = time.perf_counter()
    ratings[rows] = surprise_predict(model, case.X_test[rows])
    seconds = fitted - start, time.perf_counter() - fitted
    return _scale_up(*seconds, len(rows), len(ratings), "pairs", ratings)


def ask_lenskit(job, *arguments, **options):
    """Run a function of `lenskit_worker.py`."""
    worker = _start_lenskit()
    pickle.dump((job, arguments, options), worker.stdin)
    worker.stdin.flush()
    return pickle.load(worker.stdout)


def time_lenskit_predict(case: Case, most_users: int, **options) -> Timed:
    """Time a whole fit, and predictions for a sample of users. The answer is NaN for the rest."""
    users = np.unique(case.X_test[:, 0])
    chosen = sample(users, most_users)
    rows = np.isin(case.X_test[:, 0], chosen)
    ratings = np.full(len(rows), np.nan)
    *seconds, ratings[rows] = ask_lenskit("predict", case.X, case.y, case.X_test[rows], **options)
    return _scale_up(*seconds, len(chosen), len(users), "users", ratings)


def time_lenskit_lists(case: Case, most_users: int, n=10, feedback="implicit") -> Timed:
    """Time a whole fit, and the lists of a sample of users."""
    users = sample(case.users, most_users).tolist()
    fit_seconds, seconds, lists = ask_lenskit(
        "recommend", case.X, case.y, users, n, k=40, feedback=feedback
    )
    answer = dict(zip(users, lists, strict=True))
    return _scale_up(fit_seconds, sum(seconds), len(users), len(case.users), "users", answer)


def click_matrix(X):
    """Return a float32 users × items matrix of ones, and its rows' and columns' ids."""
    (rows, users), (columns, items) = pd.factorize(X[:, 0]), pd.factorize(X[:, 1])
    ones = np.ones(len(X), np.float32)
    return sparse.csr_array((ones, (rows.astype(np.int32), columns.astype(np.int32)))), users, items


def similaripy_scores(X, n_neighbors, n=10, items=None):
    """Return the top `n` scores of each row by user cosine, with the rows' and columns' ids."""
    similaripy = require("similaripy")
    clicks, users, all_items = click_matrix(X)
    options = {"verbose": False, "num_threads": n_threads(), "format_output": "csr"}
    similar = similaripy.cosine(clicks, k=n_neighbors, **options)
    if items is not None:
        options["target_cols"] = np.flatnonzero(np.isin(all_items, items)).tolist()
    scores = similaripy.dot_product(similar, clicks, k=n, filter_cols=clicks, **options)
    return scores, users, all_items


def implicit_lists(X, n=10):
    """Return the top `n` items of each row by implicit's item k-NN, with the rows' ids."""
    model = require("implicit.nearest_neighbours").CosineRecommender(num_threads=n_threads())
    clicks, users, items = click_matrix(X)
    clicks = sparse.csr_matrix(clicks, dtype=np.float64)
    with warnings.catch_warnings(action="ignore"):  # about its own conversions
        model.fit(clicks, show_progress=False)
    return users, items[model.recommend(np.arange(len(users)), clicks, n)[0]]


def lists_of_scores(scores, users, items):
    """Turn what `similaripy_scores` returns into lists. This is not timed."""
    spans = zip(users.tolist(), scores.indptr[:-1], scores.indptr[1:], strict=True)
    return {
        user: items[scores.indices[start:stop][np.argsort(-scores.data[start:stop])]].tolist()
        for user, start, stop in spans
    }


def ease_lists(X, penalty, n=10):
    """Return the lists of EASE, the item-based linear model of Steck (2019)."""
    clicks, users, items = click_matrix(X)
    gram = (clicks.T @ clicks).toarray()
    gram[np.diag_indices_from(gram)] += penalty
    weights = linalg.inv(gram, overwrite_a=True, check_finite=False, assume_a="pos")
    weights /= -weights.diagonal().copy()
    np.fill_diagonal(weights, 0)
    return _top_lists(clicks, users, items, n, lambda block: block @ weights)


def popular_lists(X, n=10):
    """Return the most rated items that each user has not rated."""
    clicks, users, items = click_matrix(X)
    counts = clicks.sum(axis=0)
    return _top_lists(clicks, users, items, n, lambda block: np.tile(counts, (block.shape[0], 1)))


def _top_lists(clicks, users, items, n, score):
    lists = []
    for start in range(0, len(users), 512):
        block = clicks[start : start + 512]
        costs = -score(block)
        costs[block.nonzero()] = np.inf
        best = np.argpartition(costs, n - 1, axis=1)[:, :n]
        order = np.take_along_axis(costs, best, axis=1).argsort(axis=1)
        lists += items[np.take_along_axis(best, order, axis=1)].tolist()
    return dict(zip(users.tolist(), lists, strict=True))


def _scale_up(fit_seconds, seconds, n_done, n_all, unit, answer) -> Timed:
    note = f"timed on {n_done:,} of {n_all:,} {unit}, and scaled up" if n_done < n_all else ""
    return Timed(fit_seconds + seconds * n_all / n_done, answer, note)


@cache
def _start_lenskit():
    python = os.environ.get("SKMINI_LENSKIT_PYTHON")
    if not python:
        raise Unavailable("set SKMINI_LENSKIT_PYTHON to an interpreter that has LensKit")
    script = Path(__file__).with_name("lenskit_worker.py")
    worker = subprocess.Popen([python, "-P", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    atexit.register(worker.communicate)
    return worker
