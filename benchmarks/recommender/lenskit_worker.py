"""Runs LensKit's UserKNN for `peers.py`, in an interpreter of its own.

It reads pickled (job, arguments) from standard input and writes pickled answers. The scorer is
called directly, which is faster than LensKit's pipelines and batch runners.
"""

import pickle
import sys
import time
import warnings

import numpy as np
import pandas as pd
from lenskit.basic import BiasScorer
from lenskit.data import ItemList, RecQuery, from_interactions_df
from lenskit.knn import UserKNNScorer


def load(X, y):
    return from_interactions_df(pd.DataFrame({"user_id": X[:, 0], "item_id": X[:, 1], "rating": y}))


def train(X, y, **options):
    start = time.perf_counter()
    data, scorer = load(X, y), UserKNNScorer(**options)
    scorer.train(data)
    return data, scorer, time.perf_counter() - start


def predict(X, y, pairs, fallback=False, **options):
    """Return the seconds to fit, the seconds to predict, and the ratings, NaN where unsupported."""
    data, scorer, fit_seconds = train(X, y, **options)
    groups = pd.DataFrame({"user": pairs[:, 0]}).groupby("user").indices
    ratings = np.empty(len(pairs))
    start = time.perf_counter()
    for user, rows in groups.items():
        ratings[rows] = scorer(RecQuery(user_id=user), ItemList(item_ids=pairs[rows, 1])).scores()
    seconds = time.perf_counter() - start
    if fallback:
        bias = BiasScorer()
        bias.train(data)
        for user, rows in groups.items():
            if len(rows := rows[np.isnan(ratings[rows])]):
                ratings[rows] = bias(user, ItemList(item_ids=pairs[rows, 1])).scores()
    return fit_seconds, seconds, ratings


def recommend(X, y, users, n, **options):
    """Return the seconds to fit, each user's seconds, and each user's list."""
    data, scorer, fit_seconds = train(X, y, **options)
    matrix, seconds, lists = data.interactions().matrix().scipy(), [], []
    for user in users:
        start = time.perf_counter()
        row = data.users.number(user)
        is_unseen = np.ones(data.item_count, bool)
        is_unseen[matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]]] = False
        candidates = ItemList(item_nums=np.flatnonzero(is_unseen), vocabulary=data.items)
        lists.append(scorer(RecQuery(user_id=user), candidates).top_n(n).ids().tolist())
        seconds.append(time.perf_counter() - start)
    return fit_seconds, seconds, lists


def serve():
    warnings.simplefilter("ignore")
    answers, sys.stdout = sys.stdout.buffer, sys.stderr  # LensKit logs to standard output
    import lenskit.logging

    lenskit.logging.basic_logging(level=40)
    train(np.array([[0, 0], [0, 1]]), np.array([1.0, 2.0]))  # start-up is not timed
    while sys.stdin.buffer.peek():
        job, arguments, options = pickle.load(sys.stdin.buffer)
        pickle.dump(
            {"predict": predict, "recommend": recommend}[job](*arguments, **options), answers
        )
        answers.flush()


if __name__ == "__main__":
    serve()
