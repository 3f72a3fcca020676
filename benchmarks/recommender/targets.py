"""The default paths, fit included, with the ratios that they are meant to reach."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.harness import Contest, Timed, Workload
from benchmarks.recommender import accuracy, peers
from benchmarks.recommender.cases import REAL, Case, load, sample
from skmini import UserCFRecommender
from skmini.datasets import make_ratings
from skmini.recommender import TimeSplit

LARGE = "1M ratings"
# How many users LensKit is timed on: a few seconds' worth.
_LENSKIT_USERS = {REAL[0]: 1000, REAL[1]: 1000, LARGE: 100}
_SURPRISE_PAIRS = 25_000


def workloads() -> Iterator[Workload]:
    for name in (REAL[0], LARGE, "dense"):
        yield Workload(f"recommender top 10 beside EASE, {name}", partial(beside_ease, name))
    for name, lenskit_users in _LENSKIT_USERS.items():
        is_large = name == LARGE
        yield Workload(
            f"recommender top 10 for all users, {name}",
            partial(top_lists, name),
            2 if is_large else 1,
            group="recommender top 10",
            headline=name in (REAL[0], LARGE),
        )
        yield Workload(
            f"recommender fit + predict, {name}",
            partial(hold_out, name, lenskit_users, name == REAL[0]),
            group="recommender predict",
            headline=name == REAL[0],
        )
        yield Workload(
            f"recommender one user's top 10, {name}",
            partial(one_user, name),
            5,
            group="recommender one user",
            headline=is_large,
        )
    yield Workload(
        f"recommender top 10 for all users, with times, {LARGE}",
        timed_top_lists,
        2,
        group="recommender top 10",
        headline=True,
    )
    yield Workload(
        f"recommender top 10 for all users, similarity weights, {LARGE}",
        partial(top_lists, LARGE, ranking_weights="similarity"),
        peer_targets={"similaripy": 5},
    )
    for time_col in (None, 2):
        name = f"recommender partial_fit + recommend, {'with' if time_col else 'no'} times, {LARGE}"
        yield Workload(name, partial(few_new_ratings, time_col), 3, group="recommender update")


def top_lists(name: str, **parameters) -> Contest:
    """Fit and list ten items for everyone."""
    case = load(name)
    return _beside_list_peers(case, UserCFRecommender(**parameters), case.X)


def beside_ease(name: str) -> Contest:
    """The same beside EASE, whose lists are about as good."""
    case = load(name)
    return Contest(
        lambda: UserCFRecommender().fit(case.X, case.y).recommend(case.users),
        {"EASE": lambda: peers.ease_lists(case.X, 300)},
        accuracy.ranks_as_well(case),
    )


def timed_top_lists() -> Contest:
    """The same on a log with times, which the peers cannot use. The last fifth is held out."""
    X, y = make_ratings(6000, 3700, 1_250_000, timed=True)
    train, test = next(TimeSplit(time_col=2).split(X))
    case = Case(X[train, :2], y[train], X[test, :2], y[test])
    return _beside_list_peers(case, UserCFRecommender(time_col=2), X[train])


def _beside_list_peers(case: Case, model: UserCFRecommender, X: np.ndarray) -> Contest:
    n_neighbors = min(model.fit(X, case.y).ranking_neighbors_, 400)  # more would slow the peer
    calls = {
        "similaripy": lambda: peers.similaripy_scores(case.X, n_neighbors),
        "implicit": lambda: peers.implicit_lists(case.X),
    }
    agree = {
        "similaripy": accuracy.ranks_as_well(case, lambda answer: peers.lists_of_scores(*answer)),
        "implicit": accuracy.ranks_as_well(case, lambda answer: dict(zip(*answer, strict=True))),
    }
    return Contest(lambda: model.fit(X, case.y).recommend(model.users_), calls, agree)


def hold_out(name: str, lenskit_users: int, with_surprise: bool = True) -> Contest:
    """Fit and predict the held-out fifth."""
    case = load(name)
    calls = {"LensKit": lambda: peers.time_lenskit_predict(case, lenskit_users, k=40)}
    if with_surprise:
        n_pairs = _SURPRISE_PAIRS if name in REAL else _SURPRISE_PAIRS // 4
        calls["Surprise"] = lambda: peers.time_surprise(case, n_pairs)
    return Contest(
        lambda: UserCFRecommender().fit(case.X, case.y).predict(case.X_test),
        calls,
        accuracy.predicts_as_well(case),
    )


def one_user(name: str) -> Contest:
    """List ten items with a fitted model, for 100 users with one call each."""
    case = load(name)
    model, users = UserCFRecommender().fit(case.X, case.y), sample(case.users, 100).tolist()

    def lenskit():
        job = "recommend", case.X, case.y, users, 10
        _, seconds, lists = peers.ask_lenskit(*job, k=40, feedback="implicit")
        return Timed(sum(seconds), dict(zip(users, lists, strict=True)))

    def agree(ours, theirs):
        columns = {key: np.concatenate([lists[key] for lists in ours]) for key in ("user", "item")}
        return accuracy.ranks_as_well(case)(columns, theirs)

    return Contest(lambda: [model.recommend(user) for user in users], {"LensKit": lenskit}, agree)


def few_new_ratings(time_col: int | None) -> Contest:
    """Learn five ratings, one of a new user and item, and recommend; beside a refit."""
    X, y = make_ratings(6000, 3700, 1_000_000, timed=True)
    X = 2 * X[:, : 3 if time_col else 2]
    X[-1] += 1  # odd ids fall between the others, which renumbers half of those
    model, user = UserCFRecommender(time_col=time_col).fit(X[:-5], y[:-5]), X[-1, 0]
    model.recommend(user)

    def ours():
        updated = object.__new__(UserCFRecommender)
        vars(updated).update(vars(model))  # keeps the indexes, which a copy would rebuild
        return updated.partial_fit(X[-5:], y[-5:]).recommend(user)

    return Contest(
        ours,
        {"refit": lambda: UserCFRecommender(time_col=time_col).fit(X, y).recommend(user)},
        lambda ours, theirs: np.array_equal(ours["item"], theirs["item"]),
    )
