"""NDCG@10 on logs that are split by time: python -m benchmarks.recommender.timed [PATTERN]

Feedback is implicit, and the model gets no other argument but `time_col`.

- Next item: each user's last row is held out. Rows at one time are shuffled first.
- On the terms of Klenitskiy and Vasilev (RecSys 2023), the second-last row is also kept out of
  training, and is seen only in the query.
- Time cut: the rows before the 0.8 quantile of the times are for training. A hit is any later item
  that is new to the user or, where repeats count, any later item.
- Shuffled times: a random fifth of the pairs is held out, and the times are dealt out at random.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd

from benchmarks import data
from benchmarks.recommender.accuracy import as_lists, ndcg
from benchmarks.recommender.cases import Case
from skmini import UserCFRecommender
from skmini.recommender import TimeSplit, make_ranking_scorer

COLUMNS = ["user", "item", "timestamp"]


def read_log(name: str) -> pd.DataFrame:
    """Return a log's events, without returned goods."""
    log = data.read(name)
    return (log[log["quantity"] > 0] if "quantity" in log else log)[COLUMNS]


def steps_from_last(name: str) -> tuple[pd.DataFrame, pd.Series, pd.Series]:
    """Return a log in order, and for each row its user's number of later rows and of all rows."""
    log = read_log(name).sample(frac=1, random_state=0)
    log = log.sort_values(["user", "timestamp"], kind="stable")
    by_user = log.groupby("user")
    return log, by_user.cumcount(ascending=False), by_user["item"].transform("size")


def score(train, test, time_col, exclude_seen=True) -> float:
    model = UserCFRecommender(feedback="implicit", time_col=time_col).fit(train)
    return make_ranking_scorer(exclude_seen=exclude_seen)(model, test)


def next_item(name: str, time_col) -> float:
    log, n_later, sizes = steps_from_last(name)
    is_last = (n_later == 0) & (sizes > 1)
    return score(log[~is_last], log[is_last], time_col)


def next_item_as_published(name: str, time_col) -> float:
    log, n_later, sizes = steps_from_last(name)
    train = log[(n_later > 1) | (sizes < 3)]
    model = UserCFRecommender(feedback="implicit", time_col=time_col).fit(train)
    test, histories = log[(n_later == 0) & (sizes > 2)], {}
    for user, item, time in log[(n_later > 0) & (sizes > 2)].to_numpy().tolist():
        histories.setdefault(user, {})[item] = (1, time) if time_col else 1
    lists = model.recommend(list(histories.values()))
    lists["user"] = np.array(list(histories))[lists["user"]]
    return ndcg(Case(None, None, test.to_numpy(), None), as_lists(lists))


def time_cut(name: str, time_col, exclude_seen=True) -> float:
    log = read_log(name)
    train, test = next(TimeSplit().split(log))
    return score(log.iloc[train], log.iloc[test], time_col, exclude_seen)


def shuffled_times(name: str, time_col) -> float:
    log, rng = read_log(name).drop_duplicates(["user", "item"]), np.random.default_rng(0)
    held_out = rng.random(len(log)) < 0.2
    log = log.assign(timestamp=rng.permutation(log["timestamp"]))
    return score(log[~held_out], log[held_out], time_col)


BEAUTY, MOVIELENS = "amazon-beauty", "ml-latest-small"
TWEETS, RETAIL = "movietweetings-100k", "online-retail"
ROWS = {
    **{f"Next item, {name}": partial(next_item, name) for name in (BEAUTY, MOVIELENS, TWEETS)},
    f"Next item, {BEAUTY}, on the paper's terms": partial(next_item_as_published, BEAUTY),
    **{f"Time cut, {name}": partial(time_cut, name) for name in (TWEETS, RETAIL)},
    f"Time cut, {RETAIL}, repeats count": partial(time_cut, RETAIL, exclude_seen=False),
    **{
        f"Shuffled times, {name}": partial(shuffled_times, name)
        for name in (BEAUTY, MOVIELENS, TWEETS, RETAIL)
    },
}


def main(pattern: str = "") -> None:
    """Print the rows whose names contain `pattern`."""
    print("| | With `time_col` | Without |\n|---|---|---|")
    for label, measure in ROWS.items():
        if pattern in label:
            print(f"| {label} | {measure('timestamp'):.4f} | {measure(None):.4f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
