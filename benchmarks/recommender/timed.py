"""NDCG@10 on logs that are split by time: python -m benchmarks.recommender.timed [PATTERN]

Feedback is implicit, and the model gets no other argument but `time_col`.

- Next item: each user's last row is held out. Rows at one time are shuffled first.
- On the terms of Klenitskiy and Vasilev (RecSys 2023), the second-last row is also kept out of
  training, and is seen only in the query.
- Time cut: the rows before the 0.8 quantile of the times are for training. A hit is any later item
  that is new to the user or, where repeats count, any later item.
- Shuffled times: a random fifth of the pairs is held out, and the times are dealt out at random.

"Popular lately" is the best, on the test rows, of the last 2, 5, 10 and 20% of the training span.
"""

import sys
from functools import partial
from itertools import islice
from typing import NamedTuple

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


class Split(NamedTuple):
    """Rows to train on and to predict. `queries` are the histories to ask with, if not `train`."""

    train: pd.DataFrame
    test: pd.DataFrame
    queries: pd.DataFrame | None = None
    exclude_seen: bool = True


def next_item(name: str) -> Split:
    log, n_later, sizes = steps_from_last(name)
    is_last = (n_later == 0) & (sizes > 1)
    return Split(log[~is_last], log[is_last])


def next_item_as_published(name: str) -> Split:
    log, n_later, sizes = steps_from_last(name)
    is_short = sizes < 3
    train, test = log[(n_later > 1) | is_short], log[(n_later == 0) & ~is_short]
    return Split(train, test, log[(n_later > 0) & ~is_short])


def time_cut(name: str, exclude_seen=True) -> Split:
    log = read_log(name)
    train, test = next(TimeSplit().split(log))
    return Split(log.iloc[train], log.iloc[test], None, exclude_seen)


def shuffled_times(name: str) -> Split:
    log, rng = read_log(name).drop_duplicates(["user", "item"]), np.random.default_rng(0)
    held_out = rng.random(len(log)) < 0.2
    log = log.assign(timestamp=rng.permutation(log["timestamp"]))
    return Split(log[~held_out], log[held_out])


def our_score(split: Split, time_col) -> float:
    model = UserCFRecommender(feedback="implicit", time_col=time_col).fit(split.train)
    if split.queries is None:
        return make_ranking_scorer(exclude_seen=split.exclude_seen)(model, split.test)
    histories = {}
    for user, item, time in split.queries.to_numpy().tolist():
        histories.setdefault(user, {})[item] = (1, time) if time_col else 1
    lists = model.recommend(list(histories.values()))
    lists["user"] = np.array(list(histories))[lists["user"]]
    return ndcg(Case(None, None, split.test.to_numpy(), None), as_lists(lists))


def popular_score(split: Split, shares) -> float:
    """Score the most chosen items of the last share of the training span, for the best share."""
    train, test, queries, exclude_seen = split
    seen = (train if queries is None else queries).groupby("user")["item"].agg(set).to_dict()
    skipped = seen if exclude_seen else dict.fromkeys(seen, ())
    pairs = test[["user", "item"]].to_numpy().tolist()
    hits = [(user, item) for user, item in pairs if user in seen and item not in skipped[user]]
    case, times, scores = Case(None, None, np.array(hits, object), None), train["timestamp"], []
    for share in shares:
        recent = train[times >= times.max() - share * (times.max() - times.min())]
        ranked = recent["item"].value_counts().index.tolist()
        lists = {
            user: list(islice((item for item in ranked if item not in skipped[user]), 10))
            for user in {user for user, _ in hits}
        }
        scores.append(ndcg(case, lists))
    return max(scores)


BEAUTY, MOVIELENS = "amazon-beauty", "ml-latest-small"
TWEETS, RETAIL = "movietweetings-100k", "online-retail"
ROWS = {
    **{f"Next item, {name}": partial(next_item, name) for name in (BEAUTY, MOVIELENS, TWEETS)},
    f"Next item, {BEAUTY}, on the paper's terms": partial(next_item_as_published, BEAUTY),
    **{f"Time cut, {name}": partial(time_cut, name) for name in (TWEETS, MOVIELENS, RETAIL)},
    f"Time cut, {RETAIL}, repeats count": partial(time_cut, RETAIL, exclude_seen=False),
    **{
        f"Shuffled times, {name}": partial(shuffled_times, name)
        for name in (BEAUTY, MOVIELENS, TWEETS, RETAIL)
    },
}


def main(pattern: str = "") -> None:
    """Print the rows whose names contain `pattern`."""
    print("| | With `time_col` | Without | Popular lately | Popular |\n|---|---|---|---|---|")
    for label, make_split in ROWS.items():
        if pattern in label:
            split = make_split()
            scores = [our_score(split, time_col) for time_col in ("timestamp", None)]
            scores += [popular_score(split, shares) for shares in ((0.02, 0.05, 0.1, 0.2), (1,))]
            print(f"| {label} | {' | '.join(f'{score:.4f}' for score in scores)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
