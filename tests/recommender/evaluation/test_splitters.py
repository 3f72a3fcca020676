from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.model_selection import cross_val_score

from skmini import UserCFRecommender
from skmini.recommender import LeaveLastOut, TimeSplit, UserKFold
from tests.recommender.helpers import ratings


def folds_of(splitter, X):
    folds = np.full(len(X), -1)
    for fold, (train, test) in enumerate(splitter.split(X)):
        assert sorted([*train, *test]) == list(range(len(X)))
        assert (folds[test] == -1).all()
        folds[test] = fold
    assert fold + 1 == splitter.get_n_splits()
    return folds


@pytest.mark.parametrize("shuffle", [True, False])
def test_folds_are_even_for_every_user(shuffle):
    X, _ = ratings()
    folds = folds_of(UserKFold(3, shuffle=shuffle), X)
    for rows in (np.arange(len(X)), *(X[:, 0] == user for user in range(33))):
        assert np.ptp(np.bincount(folds[rows], minlength=3)) <= 1


def test_folds_depend_on_the_seed_alone():
    X, _ = ratings()
    folds = folds_of(UserKFold(), X)
    assert_array_equal(folds_of(UserKFold(), np.vstack([X[::-1], X])), [*folds[::-1], *folds])
    frame = pd.DataFrame({"i": X[:, 1], "u": X[:, 0]})
    assert_array_equal(folds_of(UserKFold(user_col="u", item_col="i"), frame), folds)
    assert (folds_of(UserKFold(random_state=1), X) != folds).any()


@pytest.mark.parametrize("n", [1, 3])
def test_the_last_items_are_held_out(n):
    X, y = ratings()
    X = np.column_stack([X, np.random.default_rng(0).permutation(len(X))])
    is_held = folds_of(LeaveLastOut(n, time_col=2), X) == 0
    for user in range(33):
        rows = sorted(np.flatnonzero(X[:, 0] == user), key=lambda row: (X[row, 2], X[row, 1]))
        n_held = min(n, len(rows) - 1)
        assert is_held[rows].tolist() == [False] * (len(rows) - n_held) + [True] * n_held
    assert len(cross_val_score(UserCFRecommender(), X, y, cv=LeaveLastOut(n, time_col=2))) == 1


def test_a_repeated_pair_is_held_out_whole():
    X = [["a", "x", 1], ["a", "y", 2], ["a", "x", 3]]
    assert folds_of(LeaveLastOut(time_col=2), X).tolist() == [0, -1, 0]


def test_any_item_of_the_last_basket_may_be_held_out():
    X = np.array([[user, item, min(item, 1)] for user in range(40) for item in range(4)])
    folds = folds_of(LeaveLastOut(time_col=2), X)
    assert set(X[folds == 0, 1]) == {1, 2, 3}
    assert_array_equal(folds_of(LeaveLastOut(time_col=2), X[::-1]), folds[::-1])
    assert (folds_of(LeaveLastOut(time_col=2, random_state=1), X) != folds).any()


@pytest.mark.parametrize("n_times", [30, 10**6])
def test_everyone_is_cut_at_one_time(n_times):
    times = np.random.default_rng(0).integers(n_times, size=201)
    X = pd.DataFrame({"user": 1, "item": 2, "created_at": times})
    assert_array_equal(folds_of(TimeSplit(), X) < 0, times < np.quantile(times, 0.8))
    cuts = [*np.quantile(times, [0.25, 0.5, 0.75]), np.inf]
    for at, (train, test) in enumerate(TimeSplit(3, 0.25).split(X)):
        assert_array_equal(train, np.flatnonzero(times < cuts[at]))
        assert_array_equal(test, np.flatnonzero((times >= cuts[at]) & (times < cuts[at + 1])))
    with pytest.raises(ValueError, match="between 0 and 1"):
        TimeSplit(5)


DAYS = [date(2020, 9, 1), date(2020, 10, 1), date(1960, 1, 1)]


@pytest.mark.parametrize(
    "X",
    [
        *(
            make({"u": [1, 1, 1], "i": [5, 6, 7], "rating": [3, 1, 2], "timestamp": DAYS})
            for make in (pd.DataFrame, pl.DataFrame, pa.table)
        ),
        pd.DataFrame({"u": 1, "i": [5, 6, 7], "t": pd.to_datetime(DAYS, utc=True)}),
        pd.DataFrame({0: 1, 1: [5, 6, 7], 2: pd.to_datetime(DAYS)}),
        pd.DataFrame({"u": 1, "i": [5, 6, 7], "t": pd.to_datetime([2, 3, 1], unit="ns")}),
        pl.DataFrame({"u": 1, "i": [5, 6, 7], "t": np.array([2, 3, 1], "datetime64[ns]")}),
        [[1, item, day] for item, day in enumerate(DAYS)],
        [[1, item, np.datetime64(day)] for item, day in enumerate(DAYS)],
        [[1, 5, "2020-01-01T12:00+05:00"], [1, 6, "2020-01-01 11:00"], [1, 7, "2020-01-01"]],
        pd.DataFrame({"u": 1, "i": [5, 6, 7], "Time": [2**62, 2**62 + 1, 2**62]}),
    ],
)
def test_times_of_any_type(X):
    assert folds_of(LeaveLastOut(), X).tolist() == [-1, 0, -1]


@pytest.mark.parametrize(
    ("splitter", "X", "message"),
    [
        (UserKFold(), sparse.eye_array(9), "matrix_to_pairs"),
        (LeaveLastOut(), sparse.eye_array(9), "matrix_to_pairs"),
        (UserKFold(3), [[1, 1], [1, 1], [2, 1]], "more than the 2"),
        (UserKFold(2), [[1, 1], [None, 1]], "row 1"),
        (LeaveLastOut(), [[1, 1], [1, 2]], "time_col"),
        (LeaveLastOut(time_col="when"), [[1, 1, 1]], "time_col"),
        (LeaveLastOut(time_col=2), [[1, 1, 1], [2, 1, 1]], "nothing to hold out"),
        (LeaveLastOut(time_col=2), [[1, 1, 1], [1, 2, None]], "missing in row 1"),
        *(
            (LeaveLastOut(), [[1, 1, DAYS[0]], [1, 2, gap]], "missing in row 1")
            for gap in (None, np.nan, pd.NaT, pd.NA, np.datetime64("NaT", "s"))
        ),
        (LeaveLastOut(), [[1, 1, None], [1, 2, DAYS[0]]], "missing in row 0"),
        (LeaveLastOut(), pd.DataFrame({"u": 1, "i": [1, 2], "stars": [5, 3]}), "no time"),
        (LeaveLastOut(), [[1, 1, 5], [1, 2, 3]], "no time"),
        (TimeSplit(), [[1, DAYS[0], DAYS[1]]], "column 1 and column 2"),
        (TimeSplit(), [[1, 1, DAYS[0]], [1, 2, DAYS[0]]], "too few distinct times"),
        (LeaveLastOut(time_col=2), [[1, 1, "1/9/2020"], [1, 2, "1/10/2020"]], "ISO 8601"),
        (
            LeaveLastOut(),
            pd.DataFrame({"u": 1, "i": [1, 2], "t": pd.to_datetime([DAYS[0], None])}),
            "missing in row 1",
        ),
    ],
)
def test_what_cannot_be_split(splitter, X, message):
    with pytest.raises((TypeError, ValueError), match=message):
        list(splitter.split(X))
