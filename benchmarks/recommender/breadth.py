"""Every other method, option, container and shape, each beside the nearest thing a peer offers."""

import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from scipy import sparse
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, normalize

from benchmarks.harness import Contest, Workload, n_threads
from benchmarks.recommender import accuracy, peers, targets
from benchmarks.recommender.cases import REAL, load, sample
from skmini import UserCFRecommender
from skmini.recommender import (
    LeaveLastOut,
    UserKFold,
    make_ranking_scorer,
    make_rating_scorer,
    matrix_to_pairs,
)

SMALL, MEDIUM, LARGE = "10k ratings", "100k ratings", "1M ratings"

_PLAIN = {"center": None, "damping": 0, "shrinkage": 0}
# Our parameters, then the closest of Surprise's algorithms and its options.
_FORMULAS = {
    "pearson": ({"similarity": "pearson"}, "KNNBaseline", {"sim_options": {"name": "pearson"}}),
    "msd": ({"similarity": "msd"}, "KNNBaseline", {}),
    "jaccard": ({"similarity": "jaccard"}, "KNNBaseline", {}),
    "center=mean": ({"center": "mean"}, "KNNWithMeans", {}),
    "center=zscore": ({"center": "zscore"}, "KNNWithZScore", {}),
    "all neighbours, no centre": (
        _PLAIN | {"n_neighbors": None, "similarity": "msd"},
        "KNNBasic",
        {"k": 10**6},
    ),
    "min_overlap, min_neighbors": (
        {"min_overlap": 3, "min_neighbors": 3},
        "KNNBaseline",
        {"min_k": 3, "sim_options": {"min_support": 3}},
    ),
}


def _columns(X, text=False):
    columns = {"user": X[:, 0], "item": X[:, 1]}
    return {name: ids.astype(str).tolist() for name, ids in columns.items()} if text else columns


_CONTAINERS = {
    "pandas": lambda X: pd.DataFrame(_columns(X)),
    "pandas text ids": lambda X: pd.DataFrame(_columns(X, text=True)),
    "polars text ids": lambda X: pl.DataFrame(_columns(X, text=True)),
    "Arrow": lambda X: pa.table(_columns(X)),
    "list of rows": np.ndarray.tolist,
    "ids near 1e18": lambda X: X * 10**14,
}


def workloads() -> Iterator[Workload]:
    jobs = {}
    for name in ("100 ratings", SMALL, "many users", "many items", "3M ratings"):
        fits_surprise = name in ("100 ratings", SMALL, "many items")  # it holds users × users
        jobs[f"fit + predict, {name}"] = partial(targets.hold_out, name, 300, fits_surprise)
        if name != "3M ratings":
            jobs[f"top 10 for all users, {name}"] = partial(targets.top_lists, name)
    for label in _FORMULAS:
        jobs[f"fit + predict, {label}"] = partial(formula, label)
    for label in (*_CONTAINERS, "sparse matrix", "pipeline"):
        jobs[f"fit + predict, {label}"] = partial(container, label)
    for name in (REAL[0], SMALL, MEDIUM, LARGE, "dense"):
        jobs[f"top 10 with ridge weights, {name}"] = partial(ridge, name)
    jobs |= {
        "top 10, implicit": partial(targets.top_lists, MEDIUM, feedback="implicit"),
        "top 10, all neighbours": partial(targets.top_lists, MEDIUM, ranking_neighbors=None),
        "top 10 by rating": by_rating,
        "top 100 of 500 candidates": candidates,
        "top 300, short histories": long_lists,
        "top 10 for new users, dicts": partial(new_users, as_dicts=True),
        "top 10 for new users, sparse": partial(new_users, as_dicts=False),
        "fit + predict, implicit": implicit_scores,
        "predict one pair at a time": one_pair,
        "similar_users by relevance": partial(similar_users, "relevance"),
        "similar_users by rating": partial(similar_users, "rating"),
        "explain a rating": explain,
        "GridSearchCV": grid_search,
        "score the training matrix": training_score,
        "NDCG scorer": ndcg_scorer,
        "UserKFold": user_folds,
        "LeaveLastOut": last_out,
        "matrix_to_pairs": pairs_of_matrix,
    }
    for label, build in jobs.items():
        yield Workload(f"recommender {label}", build)


def formula(label: str) -> Contest:
    parameters, algorithm, options = _FORMULAS[label]
    case = load(MEDIUM)
    return Contest(
        lambda: UserCFRecommender(**parameters).fit(case.X, case.y).predict(case.X_test),
        {"Surprise": lambda: peers.time_surprise(case, 4000, algorithm=algorithm, **options)},
        accuracy.predicts_as_well(case),
    )


def container(label: str) -> Contest:
    case, model = load(MEDIUM), UserCFRecommender()
    if label == "sparse matrix":
        training, X_test = (sparse.csr_array((case.y, case.X.T)),), case.X_test
    else:
        convert = _CONTAINERS["pandas" if label == "pipeline" else label]
        training, X_test = (convert(case.X), case.y), convert(case.X_test)
    if label == "pipeline":
        model = make_pipeline(FunctionTransformer(), model)
    return Contest(
        lambda: model.fit(*training).predict(X_test),
        {"LensKit": lambda: peers.time_lenskit_predict(case, 400, k=40)},
        accuracy.predicts_as_well(case),
    )


def ridge(name: str) -> Contest:
    case = load(name)
    model, users = UserCFRecommender(ranking_weights="ridge"), case.users
    return Contest(
        lambda: model.fit(case.X, case.y).recommend(users),
        {"EASE": lambda: peers.ease_lists(case.X, 300)},
        accuracy.ranks_as_well(case),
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
        {"LensKit": lambda: peers.time_lenskit_lists(case, 300, feedback="explicit")},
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


def long_lists() -> Contest:
    """Most of each list is filled with popular items, which the peer leaves out."""
    case, model = load("short histories"), UserCFRecommender()
    n_neighbors = model.fit(case.X, case.y).ranking_neighbors_
    return Contest(
        lambda: model.fit(case.X, case.y).recommend(model.users_, 300),
        {"similaripy": lambda: peers.similaripy_scores(case.X, n_neighbors, 300)},
        accuracy.ranks_as_well(case, lambda answer: peers.lists_of_scores(*answer)),
    )


def new_users(as_dicts: bool) -> Contest:
    case = load(MEDIUM)
    R = sparse.csr_array((case.y, case.X.T))
    newcomers, members = R[:300], R[300:]
    model, asked = UserCFRecommender().fit(members), newcomers
    if as_dicts:
        asked = [dict(zip(row.indices.tolist(), row.data.tolist(), strict=True)) for row in asked]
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


def implicit_scores() -> Contest:
    case = load(MEDIUM)

    def agree(ours, theirs):
        return pd.Series(ours).corr(pd.Series(theirs).rank(), method="spearman") > 0.8

    return Contest(
        lambda: UserCFRecommender(feedback="implicit").fit(case.X).predict(case.X_test),
        {"LensKit": lambda: peers.time_lenskit_predict(case, 400, k=40, feedback="implicit")},
        agree,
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


def similar_users(rank_by: str) -> Contest:
    case = load(MEDIUM)
    model, users = UserCFRecommender(**_PLAIN).fit(case.X, case.y), case.users[:100].tolist()
    R = model.ratings_ if rank_by == "rating" else model.ratings_.sign()
    search, rows = NearestNeighbors(n_neighbors=11, metric="cosine").fit(R), [R[[u]] for u in users]

    def agree(ours, theirs):
        """By rating the similarity is the same. By relevance it is a relative of the cosine."""
        shared = [np.isin(a["user"], b).mean() for a, b in zip(ours, theirs, strict=True)]
        return np.mean(shared) > (0.99 if rank_by == "rating" else 0.5)

    return Contest(
        lambda: [model.similar_users(user, rank_by=rank_by) for user in users],
        {"scikit-learn": lambda: [search.kneighbors(row)[1] for row in rows]},
        agree,
    )


def explain() -> Contest:
    """No peer explains itself, so this one works the textbook formula out with SciPy."""
    case = load(MEDIUM)
    R, pairs = sparse.csr_array((case.y, case.X.T)), case.X_test[:100].tolist()
    model = UserCFRecommender(None, **_PLAIN).fit(R)
    unit_rows, by_item = normalize(R), R.T.tocsr()

    def by_hand(user, item):
        entries = slice(*by_item.indptr[item : item + 2])
        weights = (unit_rows @ unit_rows[user].toarray())[by_item.indices[entries]]
        return weights * by_item.data[entries] / weights.sum()

    def agree(ours, theirs):
        totals = [parts["contribution"].sum() for parts in ours]
        return np.allclose(totals, [parts.sum() for parts in theirs])

    return Contest(
        lambda: [model.explain(*pair, rank_by="rating") for pair in pairs],
        {"SciPy": lambda: [by_hand(*pair) for pair in pairs]},
        agree,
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


def training_score() -> Contest:
    """Scoring the matrix that was fitted is a five-fold cross-validation."""
    case = load(SMALL)
    R, scorer = sparse.csr_array((case.y, case.X.T)), make_rating_scorer("rmse")

    def surprise():
        library, data = peers.require("surprise"), peers.surprise_data(case.X, case.y)
        scores = library.model_selection.cross_validate(library.KNNBaseline(verbose=False), data)
        return scores["test_rmse"].mean()

    return Contest(
        lambda: -scorer(UserCFRecommender().fit(R), R),
        {"Surprise": surprise},
        lambda ours, theirs: 0.9 * theirs <= ours <= 1.05 * theirs,
    )


def ndcg_scorer() -> Contest:
    case = load(MEDIUM)
    model, scorer = UserCFRecommender().fit(case.X, case.y), make_ranking_scorer()
    return Contest(
        lambda: scorer(model, case.X_test),
        {"pandas": lambda: accuracy.ndcg(case, accuracy.as_lists(model.recommend(model.users_)))},
        np.isclose,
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


def pairs_of_matrix() -> Contest:
    case = load(LARGE)
    R = sparse.csr_array((case.y, case.X.T))
    return Contest(
        lambda: matrix_to_pairs(R),
        {"SciPy": lambda: sparse.find(R)},
        lambda ours, theirs: np.array_equal(np.vstack([ours[0].T, ours[1]]), theirs),
    )
