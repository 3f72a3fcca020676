import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skmini.datasets import load_play_tennis, make_ratings


def test_weather_table():
    weather = load_play_tennis()
    assert weather.data.shape == (14, 4)
    assert (weather.target == "yes").sum() == 9
    X, y = load_play_tennis(return_X_y=True, as_frame=True)
    assert list(X) == weather.feature_names
    assert set(y[X.outlook == "overcast"]) == {"yes"}


@pytest.mark.parametrize(
    "shape", [(1, 1, 1), (50, 10, 7), (30, 20, 600), (200, 50, 7000), (2000, 5000, 30_000)]
)
def test_ratings_have_the_size_asked_for_and_no_repeats(shape):
    n_users, n_items, n_ratings = shape
    X, y = make_ratings(*shape)
    assert len(np.unique(X, axis=0)) == len(y) == n_ratings
    assert X.min() >= 0 and X[:, 0].max() < n_users and X[:, 1].max() < n_items
    assert set(y) <= {1, 2, 3, 4, 5}


def test_ratings_follow_the_seed():
    first, again, other = (np.column_stack(make_ratings(random_state=s)) for s in (1, 1, 2))
    assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_users_and_items_have_long_tails():
    X, _ = make_ratings(2000, 2000, 60_000)
    for ids in X.T:
        counts = np.sort(np.bincount(ids, minlength=2000))
        assert counts[-200:].sum() > 0.3 * len(ids)


def test_users_fall_into_tastes():
    X, y = make_ratings(60, 200, 12_000, n_clusters=3)
    table = y[np.lexsort(X.T[::-1])].reshape(60, 200)
    table = table - table.mean(axis=0)
    strengths = np.linalg.svd(table - table.mean(axis=1, keepdims=True), compute_uv=False)
    assert strengths[1] > 2 * strengths[2]  # three clusters span two directions


def test_too_many_ratings():
    with pytest.raises(ValueError, match="more than"):
        make_ratings(2, 2, 5)


def test_times_are_added_to_the_same_ratings():
    (X, y), (timed, timed_y) = make_ratings(), make_ratings(timed=True)
    assert (timed[:, :2] == X).all()
    assert (timed_y == y).all()
    assert set(timed[:, 2].astype("M8[s]").astype("M8[Y]").astype(str)) == {"2024"}
