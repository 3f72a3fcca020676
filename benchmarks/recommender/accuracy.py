"""Scores predictions and top lists against a case's held-out ratings, whoever made them."""

import numpy as np
import pandas as pd

from benchmarks.recommender.cases import Case


def rmse(case: Case, ratings) -> float:
    """Return the error of predictions for the held-out rows."""
    return float(np.sqrt(np.mean((ratings - case.y_test) ** 2)))


def ndcg(case: Case, lists, users=None, k=10) -> float:
    """Return NDCG over the users with a list and held-out items, any of which is a hit."""
    held_out = pd.Series(case.X_test[:, 1]).groupby(case.X_test[:, 0]).agg(set).to_dict()
    gains = 1 / np.log2(np.arange(2, k + 2))
    scores = [
        sum(gain for gain, item in zip(gains, lists[user], strict=False) if item in held_out[user])
        / gains[: len(held_out[user])].sum()
        for user in (lists if users is None else users)
        if user in held_out
    ]
    return float(np.mean(scores))


def as_lists(columns) -> dict:
    """Turn what `recommend` returns into {user: [item, ...]}."""
    return pd.Series(columns["item"]).groupby(columns["user"]).agg(list).to_dict()


def predicts_as_well(case: Case):
    """Different formulas agree if ours errs at most 5% more, beyond the noise of a small sample."""

    def agree(ours, theirs):
        excess = (ours - case.y_test) ** 2 - (1.05 * (theirs - case.y_test)) ** 2
        excess = excess[~np.isnan(theirs)]
        return excess.mean() <= 2 * excess.std() / np.sqrt(len(excess))

    return agree


def ranks_as_well(case: Case, read=lambda lists: lists):
    """Different rankings agree if our NDCG is at least 80% of the peer's, on the peer's users."""

    def agree(ours, theirs):
        theirs = read(theirs)
        return ndcg(case, as_lists(ours), users=theirs) >= 0.8 * ndcg(case, theirs)

    return agree
