"""Small and synthetic data for examples, tests and benchmarks."""

from typing import Any

import numpy as np
from sklearn.utils import Bunch

from skmini._core.validation.parameters import check_count

__all__ = ["load_play_tennis", "make_ratings"]

_WEATHER_COLUMNS = ["outlook", "temperature", "humidity", "wind"]
_WEATHER = """
    sunny     hot   high    weak    no
    sunny     hot   high    strong  no
    overcast  hot   high    weak    yes
    rain      mild  high    weak    yes
    rain      cool  normal  weak    yes
    rain      cool  normal  strong  no
    overcast  cool  normal  strong  yes
    sunny     mild  high    weak    no
    sunny     cool  normal  weak    yes
    rain      mild  normal  weak    yes
    sunny     mild  normal  strong  yes
    overcast  mild  high    strong  yes
    overcast  hot   normal  weak    yes
    rain      mild  high    strong  no
"""

_CELLS_PER_BLOCK = 1 << 21
_START_OF_2024 = 1_704_067_200


def load_play_tennis(*, return_X_y: bool = False, as_frame: bool = False) -> Any:
    """Load the 14 days of weather from Quinlan's "Induction of Decision Trees" (1986).

    Parameters
    ----------
    return_X_y : bool, default=False
        Return ``(data, target)`` instead of a Bunch.
    as_frame : bool, default=False
        Return a pandas DataFrame and Series instead of object arrays.

    Returns
    -------
    sklearn.utils.Bunch or tuple
        ``data`` has four text columns, named in ``feature_names``. ``target`` says whether tennis
        was played: one of the ``target_names``, "no" and "yes".

    Examples
    --------
    >>> from skmini.datasets import load_play_tennis
    >>> load_play_tennis().data[0].tolist()
    ['sunny', 'hot', 'high', 'weak']
    """
    cells = np.array(_WEATHER.split(), dtype=object).reshape(14, 5)
    data, target = cells[:, :-1], cells[:, -1]
    if as_frame:
        import pandas as pd

        data, target = pd.DataFrame(data, columns=_WEATHER_COLUMNS), pd.Series(target, name="play")
    if return_X_y:
        return data, target
    return Bunch(
        data=data, target=target, feature_names=list(_WEATHER_COLUMNS), target_names=["no", "yes"]
    )


def make_ratings(
    n_users: int = 500,
    n_items: int = 300,
    n_ratings: int = 15_000,
    *,
    n_clusters: int = 8,
    timed: bool = False,
    random_state: Any = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """Generate ratings from 1 to 5, with taste clusters and long-tailed users and items.

    Each user belongs to a cluster. A cluster has its own opinion of each item, and its users are
    likelier to rate the items that it likes. A rating is that opinion plus a user bias, an item
    bias and noise, rounded. Time and memory grow with ``n_ratings``, not with users × items.

    Parameters
    ----------
    n_users : int, default=500
        Users are numbered from 0. Each rates something, if there are that many ratings.
    n_items : int, default=300
        Items are numbered from 0. The least popular may go unrated.
    n_ratings : int, default=15000
        The number of rows, at most ``n_users * n_items``. No pair repeats.
    n_clusters : int, default=8
        The number of tastes.
    timed : bool, default=False
        Add a column of Unix times in 2024. Each item has a season, and users tend to go through
        related items in the same order. The pairs and ratings are the same as without it.
    random_state : int, numpy.random.Generator or None, default=0
        The seed.

    Returns
    -------
    X : ndarray of shape (n_ratings, 2) or (n_ratings, 3)
        The (user, item) or (user, item, time) rows, in random order.
    y : ndarray of shape (n_ratings,)
        The ratings.

    Examples
    --------
    >>> from skmini.datasets import make_ratings
    >>> X, y = make_ratings(n_users=50, n_items=40, n_ratings=600)
    >>> X.shape, y.shape
    ((600, 2), (600,))
    """
    check_count(n_users, "n_users")
    check_count(n_items, "n_items")
    check_count(n_ratings, "n_ratings")
    check_count(n_clusters, "n_clusters")
    if n_ratings > n_users * n_items:
        raise ValueError(f"n_ratings={n_ratings} is more than the {n_users} × {n_items} pairs.")

    rng = np.random.default_rng(random_state)
    counts = _ratings_per_user(n_users, n_items, n_ratings, rng)
    clusters = rng.integers(n_clusters, size=n_users)
    user_bias, item_bias = rng.normal(0, 0.4, n_users), rng.normal(0, 0.4, n_items)
    popularity = 1 / (rng.permutation(n_items) + 10.0)  # Zipf's law, with a flattened head

    X, y = np.empty((n_ratings, 2), np.int64), np.empty(n_ratings)
    free_rows = rng.permutation(n_ratings)
    for cluster in range(n_clusters):
        opinion = rng.normal(0, 0.7, n_items)
        appeal = popularity * np.exp(1.5 * opinion)
        members = np.flatnonzero(clusters == cluster)
        raters, items = _choose_items(counts[members], appeal / appeal.sum(), rng)
        users = members[raters]
        exact = 3.2 + opinion[items] + user_bias[users] + item_bias[items]
        rows, free_rows = free_rows[: len(users)], free_rows[len(users) :]
        X[rows, 0], X[rows, 1] = users, items
        y[rows] = np.clip(np.rint(rng.normal(exact, 0.5)), 1, 5)
    return (np.column_stack([X, _draw_times(X, n_users, n_items, rng)]) if timed else X), y


def _draw_times(X: np.ndarray, n_users: int, n_items: int, rng: np.random.Generator) -> np.ndarray:
    """Return a time for each row: its item's season, plus its user's delay and some noise."""
    seasons, delays = rng.random(n_items), rng.normal(0, 0.05, n_users)
    # Most events follow the season closely, and a few happen at any time.
    noise = rng.normal(0, 0.02, len(X)) + (rng.random(len(X)) < 0.1) * rng.random(len(X))
    shares = (seasons[X[:, 1]] + delays[X[:, 0]] + noise) % 1
    return _START_OF_2024 + (shares * 366 * 86_400).astype(np.int64)


def _ratings_per_user(
    n_users: int, n_items: int, n_ratings: int, rng: np.random.Generator
) -> np.ndarray:
    """Deal the ratings out by log-normal activity, with no user given more than every item."""
    counts = np.full(n_users, int(n_ratings >= n_users))
    activity = rng.lognormal(0, 1, n_users)
    while left := n_ratings - counts.sum():
        activity[counts == n_items] = 0
        counts = np.minimum(counts + rng.multinomial(left, activity / activity.sum()), n_items)
    return counts


def _choose_items(
    counts: np.ndarray, chances: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draw `counts[user]` different items for each user; return (users, items)."""
    n_items = len(chances)
    # Users who rate much of the catalogue rank all of it: redrawing repeats would take too long.
    is_heavy = counts > n_items // 16
    heavy = np.flatnonzero(is_heavy)
    pairs = []
    for block in np.array_split(heavy, 1 + len(heavy) * n_items // _CELLS_PER_BLOCK):
        ranked = np.argsort(rng.exponential(size=(len(block), n_items)) / chances, axis=1)
        pairs.append((block[:, None] * n_items + ranked)[np.arange(n_items) < counts[block, None]])

    wanted, drawn = np.where(is_heavy, 0, counts), np.empty(0, np.int64)
    while wanted.any():
        users = np.repeat(np.arange(len(counts)), wanted)
        new = users * n_items + rng.choice(n_items, len(users), p=chances)
        drawn = np.sort(np.concatenate([drawn, new]))
        is_repeat = np.diff(drawn, prepend=-1) == 0
        wanted = np.bincount(drawn[is_repeat] // n_items, minlength=len(counts))
        pairs.append(drawn[~is_repeat & (wanted[drawn // n_items] == 0)])
        drawn = drawn[~is_repeat & (wanted[drawn // n_items] > 0)]
    return np.divmod(np.concatenate(pairs), n_items)
