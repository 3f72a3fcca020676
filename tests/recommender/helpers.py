import math

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from skmini import UserCFRecommender
from skmini.datasets import make_ratings
from tests.reference.recommender import best, to_profiles
from tests.reference.recommender_ranking import Relevance, rounding_step

TEXTBOOK = {"n_neighbors": None, "center": None, "damping": 0, "shrinkage": 0}

# Users, items and ratings. Between them they reach the dense and the sparse inner loops.
SHAPES = {
    "one rating": (1, 1, 1),
    "one user": (1, 17, 17),
    "one item": (17, 1, 17),
    "small": (33, 20, 200),
    "dense": (290, 12, 2400),
    "sparse": (400, 500, 900),
    "mixed": (270, 150, 2600),
}


def ratings(shape="small", seed=0):
    return make_ratings(*SHAPES.get(shape, shape), random_state=seed)


def fit_profiles(profiles, **parameters):
    """Fit on {user: {item: rating}}."""
    X = [[user, item] for user, profile in profiles.items() for item in profile]
    y = [rating for profile in profiles.values() for rating in profile.values()]
    return UserCFRecommender(**parameters).fit(X, y)


def random_pairs(X, n, seed=0):
    """Pairs of known ids, and a few with an unknown user or item."""
    rng = np.random.default_rng(seed)
    pairs = np.column_stack([rng.choice(X[:, 0], n), rng.choice(X[:, 1], n)])
    return np.vstack([pairs, [[-1, X[0, 1]], [X[0, 0], -1], [-1, -1]]])


def assert_same_columns(found, expected):
    assert list(found) == list(expected)
    for name in expected:
        if expected[name].dtype.kind == "f":
            assert_allclose(found[name], expected[name], rtol=1e-9, atol=1e-12, err_msg=name)
        else:
            assert_array_equal(found[name], expected[name], err_msg=name)


def assert_same_ratings(found, expected):
    assert_array_equal(found.users_, expected.users_)
    assert_array_equal(found.items_, expected.items_)
    assert found.ratings_.shape == expected.ratings_.shape
    for name in ("indptr", "indices", "data"):
        assert_array_equal(getattr(found.ratings_, name), getattr(expected.ratings_, name))


def log(shape="small", seed=0, n_times=None):
    """Timed rows and their ratings. With few distinct times, many rows share one."""
    X, y = make_ratings(*SHAPES.get(shape, shape), timed=True, random_state=seed)
    if n_times:
        X[:, 2] = (X[:, 2] - X[:, 2].min()) * n_times // (np.ptp(X[:, 2]) + 1)
    return X, y


def listed(model, user, n=10, **options):
    return model.recommend(user, n, **options)["item"].tolist()


def fit_both(X, y, **parameters):
    """Return a model and its plain twin. A third column of X holds times; no pair may repeat."""
    times = to_profiles(X[:, :2], X[:, 2]) if X.shape[1] == 3 else None
    model = UserCFRecommender(time_col=times and 2, **parameters).fit(X, y)
    return model, Relevance(to_profiles(X[:, :2], y), model, times)


def check_neighbors(model, plain, user):
    """Check a user's neighbours, and return their similarities and weights as the model has them.

    The reference rounds weights as documented, so similarities and similarity weights are exact.
    """
    found, expected = model.similar_users(user, 10**9), plain.similarities(user)
    users = found["user"].tolist()
    similarities, weights = (
        dict(zip(users, found[c], strict=True)) for c in ("similarity", "weight")
    )
    assert_allclose(found["similarity"], list(expected.values()), rtol=1e-12)
    for other in expected.keys() & similarities.keys():
        assert math.isclose(similarities[other], expected[other], rel_tol=1e-12)
    exact = np.array(list(plain.weights(user, similarities).values()))
    if model.ranking_weights == "ridge":  # the documented bound, and half a step of rounding
        penalties, step = plain.penalties(users), rounding_step(found["weight"])
        error, size, rounding = (
            np.sqrt(np.sum(penalties * each**2))
            for each in (found["weight"] - exact, found["weight"], step / 2)
        )
        assert error <= 0.04 * size + rounding
    else:
        assert_allclose(found["weight"], exact, rtol=1e-12)
    return similarities, weights


def check_lists(model, plain, users, n=8, exclude_seen=True, items=None):
    lists = model.recommend(users, n, exclude_seen=exclude_seen, items=items)
    for number, user in enumerate(users):
        rows = lists["user"] == (number if isinstance(user, dict) else user)
        found, is_fallback = lists["item"][rows], lists["fallback"][rows]
        skipped = plain.profile(user) if exclude_seen else ()
        all_scores = plain.scores(user, *check_neighbors(model, plain, user))
        scores = {
            item: max(all_scores.get(item, 0), 0)
            for item in plain.items
            if item not in skipped and (items is None or item in items)
        }
        expected = [scores[item] for item in best(scores, n)]
        assert_allclose(lists["score"][rows], expected, rtol=1e-9, atol=1e-15)
        assert_allclose([scores[item] for item in found], expected, rtol=1e-9, atol=1e-15)
        assert_array_equal(is_fallback, lists["score"][rows] == 0)
        assert_array_equal(lists["rank"][rows], range(1, len(expected) + 1))
        rest = plain.by_popularity(set(scores) - set(found[~is_fallback]))
        assert found[is_fallback].tolist() == rest[: is_fallback.sum()]
        assert len(set(found)) == len(found)
