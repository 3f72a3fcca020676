import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from skmini import UserCFRecommender
from skmini.datasets import make_ratings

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
