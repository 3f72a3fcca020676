"""Other methods, options, containers and shapes, each beside the nearest thing a peer offers."""

import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from benchmarks.harness import Contest, Workload, n_threads
from benchmarks.recommender import accuracy, peers, targets
from benchmarks.recommender.cases import load, sample
from skmini import UserCFRecommender
from skmini.recommender import (
    LeaveLastOut,
    UserKFold,
)

SMALL, MEDIUM, LARGE = "10k ratings", "100k ratings", "1M ratings"

_PLAIN = {"center": None, "damping": 0, "shrinkage": 0}
# Our parameters, then the closest of Surprise's algorithms and its options.
_FORMULAS = {
    "pearson": ({"similarity": "pearson"}, "KNNBaseline", {"sim_options": {"name": "pearson"}}),
    "msd": ({"similarity": "msd"}, "KNNBaseline", {}),
    "all neighbours, no centre": (
        _PLAIN | {"n_neighbors": None, "similarity": "msd"},
        "KNNBasic",
        {"k": 10**6},
    ),
}


def _columns(X, text=False):
    columns = {"user": X[:, 0], "item": X[:, 1]}
    return {name: ids.astype(str).tolist() for name, ids in columns.items()} if text else columns


_CONTAINERS = {
    "pandas text ids": lambda X: pd.DataFrame(_columns(X, text=True)),
    "polars text ids": lambda X: pl.DataFrame(_columns(X, text=True)),
}


def workloads() -> Iterator[Workload]:
    jobs = {
        f"top 10 for all users, {name}": partial(targets.top_lists, name)
        for name in (SMALL, "many users", "many items", "dense")
    }
    for label in _FORMULAS:
        jobs[f"fit + predict, {label}"] = partial(formula, label)
    for label in (*_CONTAINERS, "sparse matrix", "pipeline"):
        jobs[f"fit + predict, {label}"] = partial(container, label)
    jobs |= {
        "top 10 by rating": by_rating,
        "top 100 of 500 candidates": candidates,
        "top 10 for new users, dicts": new_users,
        "similar_items": similar_items,
        "similar_users": similar_users,
        "predict one pair at a time": one_pair,
        "GridSearchCV": grid_search,
        "UserKFold": user_folds,
        "LeaveLastOut": last_out,
    }
    for label, build in jobs.items():
        yield Workload(f"recommender {label}", build)


def formula(label: str) -> Contest:
    parameters, algorithm, options = _FORMULAS[label]
    case = load(MEDIUM)
    return Contest(
        lambda: UserCFRecommender(**parameters).fit(case.X, case.y).predict(case.X_test),
        {"Surprise": lambda: peers.time_surprise(case, 2000, algorithm=algorithm, **options)},
        accuracy.predicts_as_well(case),
    )


def container(label: str) -> Contest:
    case, model = load(MEDIUM), UserCFRecommender()
    if label == "sparse matrix":
        training, X_test = (sparse.csr_array((case.y, case.X.T)),), case.X_test
    else:
        convert = _CONTAINERS["pandas text ids" if label == "pipeline" else label]
        training, X_test = (convert(case.X), case.y), convert(case.X_test)
    if label == "pipeline":
        model = make_pipeline(FunctionTransformer(), model)
    return Contest(
        lambda: model.fit(*training).predict(X_test),
        {"LensKit": lambda: peers.time_lenskit_predict(case, 150, k=40)},
        accuracy.predicts_as_well(case),
    )


def by_rating() -> Contest:
    case = load(MEDIUM)
    model, users = UserCFRecommender(center="mean", damping=0, shrinkage=0), case.users

    def agree(ours, theirs):
        """The peer does not clip, so it orders differently the items that reach the top rating."""
        lowest = pd.Series(ours["score"]).groupby(ours["user"]).min()
        pairs = np.array([[user, item] for user, items in theirs.items() for item in items])
        return np.mean(model.predict(pairs) >= lowest[pairs[:, 0]] - 1e-4) > 0.95

    return Contest(
        lambda: model.fit(case.X, case.y).recommend(users, rank_by="rating"),
        {"LensKit": lambda: peers.time_lenskit_lists(case, 100, feedback="explicit")},
        agree,
    )


def candidates() -> Contest:
    case = load(MEDIUM)
    users, items = case.users, sample(np.unique(case.X[:, 1]), 500)
    return Contest(
        lambda: UserCFRecommender().fit(case.X, case.y).recommend(users, 100, items=items),
        {"similaripy": lambda: peers.similaripy_scores(case.X, 400, 100, items)},
        accuracy.ranks_as_well(case, lambda answer: peers.lists_of_scores(*answer)),
    )


def new_users() -> Contest:
    case = load(MEDIUM)
    R = sparse.csr_array((case.y, case.X.T))
    newcomers, members = R[:300], R[300:]
    model = UserCFRecommender().fit(members)
    asked = [dict(zip(row.indices.tolist(), row.data.tolist(), strict=True)) for row in newcomers]
    newcomers, members = (part.astype(bool).astype(np.float32) for part in (newcomers, members))
    by_item = members.T.tocsr()

    def similaripy():
        library = peers.require("similaripy")
        options = {"verbose": False, "num_threads": n_threads(), "format_output": "csr"}
        similar = library.cosine(newcomers, by_item, k=model.ranking_neighbors_, **options)
        return library.dot_product(similar, members, k=10, filter_cols=newcomers, **options)

    read = partial(peers.lists_of_scores, users=np.arange(300), items=np.arange(R.shape[1]))
    return Contest(
        lambda: model.recommend(asked),
        {"similaripy": similaripy},
        accuracy.ranks_as_well(case, read),
    )


def one_pair() -> Contest:
    case = load(MEDIUM)
    case = case._replace(X_test=case.X_test[:500], y_test=case.y_test[:500])
    model, peer = UserCFRecommender().fit(case.X, case.y), peers.surprise_fit(case.X, case.y)
    return Contest(
        lambda: np.concatenate([model.predict(pair[None]) for pair in case.X_test]),
        {"Surprise": lambda: peers.surprise_predict(peer, case.X_test)},
        accuracy.predicts_as_well(case),
    )


def similar_users() -> Contest:
    case = load(MEDIUM)
    model, users = UserCFRecommender().fit(case.X, case.y), case.users[:100].tolist()
    R = model.ratings_.sign()
    search, rows = NearestNeighbors(n_neighbors=11, metric="cosine").fit(R), [R[[u]] for u in users]

    def agree(ours, theirs):
        """The similarity is a relative of the cosine."""
        return (
            np.mean([np.isin(a["user"], b).mean() for a, b in zip(ours, theirs, strict=True)]) > 0.3
        )

    return Contest(
        lambda: [model.similar_users(user) for user in users],
        {"scikit-learn": lambda: [search.kneighbors(row)[1] for row in rows]},
        agree,
    )


def similar_items() -> Contest:
    X, model = load(LARGE).X, UserCFRecommender(feedback="implicit")

    def similaripy():
        clicks, _, items = peers.click_matrix(X)
        options = {"verbose": False, "num_threads": n_threads(), "format_output": "csr"}
        return peers.require("similaripy").cosine(clicks.T, k=11, **options), items, items

    def agree(ours, theirs):
        """The similarity is a relative of the cosine."""
        lists, pairs = (
            peers.lists_of_scores(*theirs),
            zip(ours["item"], ours["similar"], strict=True),
        )
        return np.mean([similar in lists[item] for item, similar in pairs]) > 0.3

    return Contest(
        lambda: model.fit(X).similar_items(model.items_), {"similaripy": similaripy}, agree
    )


def grid_search() -> Contest:
    case = load(SMALL)
    scoring, sizes = "neg_root_mean_squared_error", [10, 40]
    search = GridSearchCV(
        UserCFRecommender(), {"n_neighbors": sizes}, scoring=scoring, cv=UserKFold(3), refit=False
    )

    def surprise():
        library = peers.require("surprise")
        grid = {"k": sizes, "verbose": [False], "bsl_options": {"method": ["als"]}}
        search = library.model_selection.GridSearchCV(library.KNNBaseline, grid, ["rmse"], cv=3)
        search.fit(peers.surprise_data(case.X, case.y))
        return search.best_score["rmse"]

    return Contest(
        lambda: -search.fit(case.X, case.y).best_score_,
        {"Surprise": surprise},
        lambda ours, theirs: ours <= 1.05 * theirs,
    )


def user_folds() -> Contest:
    X = load(MEDIUM).X

    def stratified():
        with warnings.catch_warnings(action="ignore"):  # about users with fewer than five rows
            return list(StratifiedKFold(shuffle=True, random_state=0).split(X, X[:, 0]))

    def is_even(splits):
        counts = [np.bincount(X[test, 0], minlength=X[:, 0].max() + 1) for _, test in splits]
        return np.ptp(counts, axis=0).max() <= 1

    return Contest(
        lambda: list(UserKFold().split(X)),
        {"scikit-learn": stratified},
        lambda ours, theirs: is_even(ours) and is_even(theirs),
    )


def last_out() -> Contest:
    frame = pd.DataFrame(_columns(load(LARGE).X))
    frame["timestamp"] = np.random.default_rng(0).permutation(len(frame))

    def by_hand():
        """Like the splitter, it keeps the repeats of a pair together."""
        pairs = frame.groupby(["user", "item"])
        users = pairs["timestamp"].max().reset_index().sort_values("timestamp").groupby("user")
        is_last = (users.cumcount(ascending=False) == 0) & (users.cumcount() > 0)
        is_held = is_last.sort_index().to_numpy()[pairs.ngroup()]
        return np.flatnonzero(~is_held), np.flatnonzero(is_held)

    return Contest(
        lambda: next(LeaveLastOut().split(frame)),
        {"pandas": by_hand},
        lambda ours, theirs: np.array_equal(ours[1], theirs[1]),
    )
