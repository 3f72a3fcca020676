from datetime import UTC, datetime, timedelta
from statistics import fmean

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from skmini import UserCFRecommender
from skmini.recommender import LeaveLastOut, TimeSplit
from tests.recommender.helpers import assert_same_columns, check_lists, fit_both, listed, log
from tests.reference.recommender import ranking_metric

STRONG = {"recency": 0.7, "sequence_weight": 2, "trend": 1}
STRONG |= {"popularity_weight": 3, "repeat_weight": 0.5}


def clicks(X, **parameters):
    return UserCFRecommender(feedback="implicit", **{"time_col": 2} | parameters).fit(X)


@pytest.mark.parametrize("n_times", [None, 30, 3, 1])
@pytest.mark.parametrize("shape", ["one rating", "small", "sparse", (40, 90, 1600)])
def test_scores_follow_the_formulas(shape, n_times):
    X, y = log(shape, n_times=n_times)
    model, plain = fit_both(X, y, ranking_neighbors=35, **STRONG | {"repeat_weight": 0})
    (a, b, *_), time = X[:, 1].tolist() * 2, X[0, 2]
    check_lists(model, plain, [*np.unique(X[:3, 0]).tolist(), -1], exclude_seen=False)
    check_lists(model, plain, [{a: (5, time), b: (4, time - 9)}, {}])
    check_lists(model, plain, [{a: 5, b: 4}])


@pytest.mark.parametrize("weights", ["ridge", "similarity"])
@pytest.mark.parametrize("shape", ["small", "sparse"])
def test_counts_with_times(shape, weights):
    X, y = log(shape, n_times=50)
    model, plain = fit_both(X, (y - 1) ** 2, feedback="implicit", ranking_weights=weights, **STRONG)
    for exclude_seen in (True, False):
        check_lists(model, plain, [0, 1, 2], exclude_seen=exclude_seen)


def test_the_list_starts_with_what_came_next():
    X = [[user, item, time] for user in range(9) for time, item in enumerate("ecadb")]
    model = clicks(X)
    assert listed(model, {"e": (1, 0), "a": (1, 1)})[0] == "d"
    assert listed(model, {"e": (1, 1), "a": (1, 0)})[0] == "c"


def test_cold_users_get_what_is_popular_lately():
    X = [[user, "old", user] for user in range(90)] + [
        [user, "new", 90 + user] for user in range(40)
    ]
    assert listed(clicks(X), -1) == ["new", "old"]
    assert listed(clicks(np.array(X, object)[:, :2], time_col=None), -1) == ["old", "new"]


def test_a_break_turns_a_short_history_to_what_is_popular_lately():
    X = [[user, item, user + step / 2] for user in range(100) for step, item in enumerate("ab")]
    X += [[user, "hit", user] for user in range(100, 400)]
    model = clicks(X)
    assert model.popularity_weight_ > 0
    assert listed(model, {"a": (1, 399)})[0] == "b"
    assert listed(model, {"a": (1, 390)})[0] == "hit"
    assert listed(clicks(X, popularity_weight=0), {"a": (1, 390)})[0] == "b"


def test_the_latest_rating_wins():
    X, y = [[1, 1, 5], [1, 1, 9], [1, 1, 2], [1, 2, 7], [1, 2, 7]], [5, 2, 4, 3, 1]
    model = UserCFRecommender(time_col=2).fit(X, y)
    assert (model.ratings_.data.tolist(), model.times_.tolist()) == ([2, 3], [9, 7])


@pytest.mark.compiled
@pytest.mark.parametrize("splitter", [LeaveLastOut(time_col=2), TimeSplit(time_col=2)])
def test_times_help_where_they_tell_something(splitter):
    X, _ = log((900, 400, 30_000))
    train, test = (X[rows] for rows in next(splitter.split(X)))
    assert clicks(train).score(test) > 1.5 * clicks(train, time_col=None).score(test)


@pytest.mark.compiled
def test_times_that_tell_nothing_are_ignored():
    X, _ = log((900, 400, 30_000))
    X[:, 2] = np.random.default_rng(0).permutation(X[:, 2])
    model = clicks(X)
    assert (model.recency_, model.sequence_weight_, model.trend_) == (0, 0, 0)
    assert_same_columns(model.recommend(range(9)), clicks(X, time_col=None).recommend(range(9)))


@pytest.mark.compiled
def test_each_users_order_has_no_trend():
    frame = pd.DataFrame(log((900, 400, 30_000))[0])
    frame[2] = frame.groupby(0)[2].rank(method="first")
    model = clicks(frame)
    assert model.trend_ == 0 < model.sequence_weight_


def test_given_weights_are_kept_and_need_times():
    X, _ = log()
    assert clicks(X, recency=0.1, sequence_weight=9).sequence_weight_ == 9
    assert clicks(X, time_col=None, sequence_weight=9).sequence_weight_ == 0
    assert clicks(X).repeat_weight_ == 0 < clicks(np.vstack([X, X[:50]])).repeat_weight_
    assert UserCFRecommender(feedback="implicit", time_col=2).fit(X, 0 * X[:, 0]).trend_ == 0


def moments(X):
    return [datetime.fromtimestamp(time, UTC) for time in X[:, 2].tolist()]


@pytest.mark.parametrize(
    ("frame", "convert"),
    [
        *((frame, moments) for frame in (pd.DataFrame, pl.DataFrame, pa.table)),
        (pd.DataFrame, lambda X: X[:, 2].astype("M8[s]").astype("M8[ns]")),
        (pd.DataFrame, lambda X: pd.to_datetime(moments(X)).tz_convert("Asia/Tokyo")),
        (pd.DataFrame, lambda X: [moment.isoformat(" ") for moment in moments(X)]),
        (pd.DataFrame, lambda X: X[:, 2].astype(str)),
        (pd.DataFrame, lambda X: X[:, 2].astype("m8[s]")),
        (
            pd.DataFrame,
            lambda X: pd.Series([timedelta(seconds=int(t)) for t in X[:, 2]], dtype=object),
        ),
    ],
)
def test_times_of_any_type(frame, convert):
    X, _ = log()
    table = frame({"when": convert(X), "user": X[:, 0], "item": X[:, 1]})
    model = clicks(table, user_col="user", item_col="item", time_col="when")
    assert_array_equal(model.times_, clicks(X).times_)


@pytest.mark.parametrize(
    "times",
    [
        [1, 2, None, None],
        [1, 2, np.inf, 3],
        ["1", "2", "n/a", "3"],
        [1, 2, "2024-01-01", "2024-01-02"],
        ["2024-01-01", "2024-01-02", 5, 6],
        ["2024-01-01", "2024-01-02", "03/01/2024", "soon"],
        ["2024-01-01", "2024-01-02", "", "2024-01-04"],
        pd.to_datetime(["2024-01-01", "2024-01-02", None, None]),
    ],
)
def test_a_bad_time_names_the_first_such_row(times):
    with pytest.raises(ValueError, match=r"row 2\b"):
        clicks(pd.DataFrame({"user": range(4), "item": 1, "time": times}))


def test_later_times_must_be_like_the_first():
    model = clicks([[1, 1, "2024-01-01"]])
    for call in (lambda: model.partial_fit([[1, 2, 5]]), lambda: model.recommend({1: (1, 5)})):
        with pytest.raises(ValueError, match="times were dates"):
            call()
    with pytest.raises(ValueError, match="lacks the column of times"):
        model.partial_fit([[1, 2]])
    with pytest.raises(ValueError, match="time_col has changed"):
        model.set_params(time_col=None).partial_fit([[1, 2, "2024-01-01"]])
    with pytest.raises(ValueError, match="matrix has no times"):
        clicks(sparse.eye_array(3))


def test_a_history_may_be_a_frame_indexed_by_item():
    X, y = log()
    rows = pd.DataFrame(X, columns=["who", "film", "when"]).assign(stars=y)
    model = UserCFRecommender(time_col="when", **STRONG).fit(rows.drop(columns="stars"), y)
    own = rows[:6].drop_duplicates("film").set_index("film")
    history = {film: (row["stars"], row["when"]) for film, row in own.iterrows()}
    assert_same_columns(model.recommend(own), model.recommend(history))
    with pytest.raises(ValueError, match="one column of ratings"):
        model.recommend(own.assign(price=1))


@pytest.mark.compiled
@pytest.mark.parametrize(
    ("name", "splitter", "least"),
    [("movietweetings-100k", LeaveLastOut(), 0.118), ("online-retail", TimeSplit(), 0.16)],
)
def test_quality_on_real_logs(real_data, name, splitter, least):
    table = real_data(name)
    table = (table[table["quantity"] > 0] if "quantity" in table else table)[
        ["user", "item", "timestamp"]
    ]
    train, test = (table.iloc[rows] for rows in next(splitter.split(table)))
    assert clicks(train).score(test) >= least


@pytest.mark.compiled
def test_the_future_of_a_log_of_hits_is_predicted_better_than_by_the_latest_hits(real_data):
    table, gains = real_data("movietweetings-100k")[["user", "item", "timestamp"]], []
    for train, test in TimeSplit(3).split(table):
        train, test = table.iloc[train], table.iloc[test]
        times = train["timestamp"]
        hits = train.loc[times > times.max() - 0.05 * (times.max() - times.min()), "item"]
        ranked, model = hits.value_counts().index[:200].tolist(), clicks(train)
        seen, wanted = (rows.groupby("user")["item"].agg(set).to_dict() for rows in (train, test))
        lists = {u: [i for i in ranked if i not in seen[u]] for u in seen.keys() & wanted.keys()}
        theirs = fmean(ranking_metric("ndcg", lists[u], wanted[u], 10) for u in lists)
        gains.append(model.score(test) / theirs)
    assert fmean(gains) >= 1
