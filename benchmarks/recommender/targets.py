"""The default paths, fit included, with the ratios that they are meant to reach."""

import copy
from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.harness import Contest, Timed, Workload
from benchmarks.recommender import accuracy, peers
from benchmarks.recommender.cases import REAL, load, sample
from skmini import UserCFRecommender

# How many users LensKit is timed on: a few seconds' worth.
_LENSKIT_USERS = {REAL[0]: 1000, REAL[1]: 3000, "1M ratings": 300, "dense": 800}
_SURPRISE_PAIRS = 25_000


def workloads() -> Iterator[Workload]:
    for name in _LENSKIT_USERS:
        yield Workload(
            f"recommender top 10 for all users, {name}",
            partial(top_lists, name, _LENSKIT_USERS[name]),
            peer_targets={"similaripy": 5, "LensKit": 100},
            group="recommender top 10",
        )
        yield Workload(
            f"recommender fit + predict, {name}",
            partial(hold_out, name, _LENSKIT_USERS[name]),
            peer_targets={"LensKit": 50, "Surprise": 200 if name == "1M ratings" else 50},
            group="recommender predict",
            headline=name == REAL[0],
        )
        yield Workload(f"recommender one user's top 10, {name}", partial(one_user, name), 20)
    for change in ("known ids", "a new user and item"):
        yield Workload(
            f"recommender partial_fit + recommend, {change}, 1M ratings",
            partial(few_new_ratings, change == "known ids"),
            5,
        )


def top_lists(name: str, lenskit_users: int = 0, **parameters) -> Contest:
    """Fit and list ten items for everyone, beside similaripy and, on some users, LensKit."""
    case = load(name)
    n_neighbors = UserCFRecommender(**parameters).fit(case.X, case.y).ranking_neighbors_

    def ours():
        model = UserCFRecommender(**parameters).fit(case.X, case.y)
        return model.recommend(model.users_)

    calls = {"similaripy": lambda: peers.similaripy_scores(case.X, n_neighbors)}
    if lenskit_users:
        calls["LensKit"] = lambda: peers.time_lenskit_lists(case, lenskit_users)
    agree = {
        "similaripy": accuracy.ranks_as_well(case, lambda answer: peers.lists_of_scores(*answer)),
        "LensKit": accuracy.ranks_as_well(case),
    }
    return Contest(ours, calls, agree)


def hold_out(name: str, lenskit_users: int, with_surprise: bool = True) -> Contest:
    """Fit and predict the held-out fifth."""
    case = load(name)
    calls = {"LensKit": lambda: peers.time_lenskit_predict(case, lenskit_users, k=40)}
    if with_surprise:
        thinning = 4 if name == "dense" else 1
        n_pairs = _SURPRISE_PAIRS if name in REAL else _SURPRISE_PAIRS // 4
        calls["Surprise"] = lambda: peers.time_surprise(case, n_pairs, thinning)
    return Contest(
        lambda: UserCFRecommender().fit(case.X, case.y).predict(case.X_test),
        calls,
        accuracy.predicts_as_well(case),
    )


def one_user(name: str) -> Contest:
    """List ten items with a fitted model, for 200 users with one call each."""
    case = load(name)
    model, users = UserCFRecommender().fit(case.X, case.y), sample(case.users, 200).tolist()

    def lenskit():
        job = "recommend", case.X, case.y, users, 10
        _, seconds, lists = peers.ask_lenskit(*job, k=40, feedback="implicit")
        return Timed(sum(seconds), dict(zip(users, lists, strict=True)))

    def agree(ours, theirs):
        columns = {key: np.concatenate([lists[key] for lists in ours]) for key in ("user", "item")}
        return accuracy.ranks_as_well(case)(columns, theirs)

    return Contest(lambda: [model.recommend(user) for user in users], {"LensKit": lenskit}, agree)


def few_new_ratings(are_known: bool) -> Contest:
    """Learn five ratings and recommend, beside a refit on the same million."""
    case = load("1M ratings")
    X, y = 2 * np.vstack([case.X, case.X_test]), np.concatenate([case.y, case.y_test])
    if not are_known:
        X[-1] += 1  # odd ids fall between the others, which renumbers half of those
    model, user = UserCFRecommender().fit(X[:-5], y[:-5]), X[-1, 0]
    model.recommend(user)

    def ours():
        updated = copy.copy(model)
        vars(updated).update(vars(model))  # keeps the indexes, which a copy would rebuild
        return updated.partial_fit(X[-5:], y[-5:]).recommend(user)

    return Contest(
        ours,
        {"refit": lambda: UserCFRecommender().fit(X, y).recommend(user)},
        lambda ours, theirs: all(np.array_equal(ours[key], theirs[key]) for key in theirs),
    )
