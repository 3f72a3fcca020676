"""Cross-validation splitters: within each user's history, or at one time for everyone."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_random_state

from skmini._core.data.encoding import Vocabulary
from skmini._core.data.tables import Table, read_table
from skmini._core.validation.parameters import check_count, check_flag, check_number
from skmini.recommender._data.interactions import sort_pairs
from skmini.recommender._data.layout import find_layout
from skmini.recommender._data.times import find_time_column, read_times
from skmini.recommender._primitives.queries import stable_order

Split = tuple[np.ndarray, np.ndarray]


class _Splitter(BaseCrossValidator):
    n_splits = 1

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of splits.

        Parameters
        ----------
        X, y, groups : object, default=None
            Unused.

        Returns
        -------
        int
            The number.
        """
        return self.n_splits


class UserKFold(_Splitter):
    """K-fold splits that spread every user's ratings evenly over the folds.

    Rows that repeat a (user, item) pair share a fold, so no held-out rating is also trained on.
    The fold of a pair does not depend on the order of the rows.

    Parameters
    ----------
    n_splits : int, default=5
        The number of folds, at least 2.
    shuffle : bool, default=True
        Assign each user's ratings in random order, instead of by item id.
    random_state : int, RandomState or None, default=0
        The seed for `shuffle`.
    user_col, item_col : int or str, default=0 and 1
        The positions or names of the id columns.

    Examples
    --------
    >>> from skmini.recommender import UserKFold
    >>> X = [["a", "x"], ["a", "y"], ["b", "x"], ["b", "z"]]
    >>> [test.tolist() for _, test in UserKFold(2, shuffle=False).split(X)]
    [[0, 2], [1, 3]]
    """

    def __init__(
        self,
        n_splits: int = 5,
        *,
        shuffle: bool = True,
        random_state: Any = 0,
        user_col: int | str = 0,
        item_col: int | str = 1,
    ) -> None:
        check_count(n_splits, "n_splits", 2)
        check_flag(shuffle, "shuffle")
        self.n_splits = n_splits
        self.shuffle = shuffle
        self.random_state = random_state
        self.user_col = user_col
        self.item_col = item_col

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Split]:
        """Yield the training and test rows of each fold.

        Parameters
        ----------
        X : table of shape (n_ratings, n_columns)
            The (user, item) rows.
        y, groups : object, default=None
            Unused.

        Yields
        ------
        train, test : ndarray
            Row numbers.
        """
        users, pair_of_row = _number_pairs(self, _read_table(self, X))
        if len(users) < self.n_splits:
            raise ValueError(
                f"n_splits={self.n_splits} is more than the {len(users)} (user, item) pairs."
            )
        turns = np.arange(len(users))
        order = turns
        if self.shuffle:
            draws = check_random_state(self.random_state).permutation(len(users))
            order = _order_by(users, draws)
        folds = np.empty_like(turns)
        folds[order] = turns % self.n_splits  # each user starts where the last one stopped
        folds = folds[pair_of_row]
        for fold in range(self.n_splits):
            yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)


class LeaveLastOut(_Splitter):
    """One split, which holds out the items that each user rated last.

    Every user keeps at least one item for training. Rows that repeat a (user, item) pair stay
    together, at the time of the latest. Items at one time are put in a random order.

    Parameters
    ----------
    n : int, default=1
        The number of items to hold out for each user.
    time_col : int or str, default=None
        The position or name of a column of numbers, dates or ISO 8601 text. By default it is the
        one that holds dates or has a name such as "timestamp".
    user_col, item_col : int or str, default=0 and 1
        The positions or names of the id columns.
    random_state : int, RandomState or None, default=0
        The seed for the order of items at one time.

    Examples
    --------
    >>> from skmini.recommender import LeaveLastOut
    >>> X = [["a", "x", 2021], ["a", "y", 2019], ["b", "x", 2020]]
    >>> [(train.tolist(), test.tolist()) for train, test in LeaveLastOut(time_col=2).split(X)]
    [([1, 2], [0])]
    """

    def __init__(
        self,
        n: int = 1,
        *,
        time_col: int | str | None = None,
        user_col: int | str = 0,
        item_col: int | str = 1,
        random_state: Any = 0,
    ) -> None:
        check_count(n, "n")
        self.n = n
        self.random_state = random_state
        self.time_col = time_col
        self.user_col = user_col
        self.item_col = item_col

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Split]:
        """Yield the training and test rows.

        Parameters
        ----------
        X : table of shape (n_ratings, n_columns)
            The (user, item, time) rows.
        y, groups : object, default=None
            Unused.

        Yields
        ------
        train, test : ndarray
            Row numbers.
        """
        table = _read_table(self, X)
        users, pair_of_row = _number_pairs(self, table)
        times = np.zeros(len(users), np.intp)
        np.maximum.at(
            times, pair_of_row, np.unique(_read_times(self, table), return_inverse=True)[1]
        )
        draws = check_random_state(self.random_state).permutation(len(users))
        order = draws[_order_by(users[draws], times[draws])]
        sizes = np.bincount(users)
        n_later = sizes.cumsum()[users] - 1 - np.arange(len(users))
        is_last = np.empty(len(users), bool)
        is_last[order] = (n_later < self.n) & (n_later < sizes[users] - 1)
        if not is_last.any():
            raise ValueError("No user has two items, so there is nothing to hold out.")
        yield np.flatnonzero(~is_last[pair_of_row]), np.flatnonzero(is_last[pair_of_row])


class TimeSplit(_Splitter):
    """Splits that cut everyone at one time: train on the past, and test on what follows.

    Rows at the same time stay on the same side, so the shares of rows are approximate.

    Parameters
    ----------
    n_splits : int, default=1
        The number of test periods. They follow each other up to the end of the log, and each
        trains on all that came before it.
    test_size : float, default=0.2
        The share of the rows in each test period.
    time_col : int or str, default=None
        The position or name of a column of numbers, dates or ISO 8601 text. By default it is the
        one that holds dates or has a name such as "timestamp".

    Examples
    --------
    >>> from skmini.recommender import TimeSplit
    >>> X = [["a", "x", "2021-05-01"], ["a", "y", "2019-05-01"], ["b", "x", "2020-05-01"]]
    >>> [(train.tolist(), test.tolist()) for train, test in TimeSplit().split(X)]
    [([1, 2], [0])]
    """

    def __init__(
        self, n_splits: int = 1, test_size: float = 0.2, *, time_col: int | str | None = None
    ) -> None:
        check_count(n_splits, "n_splits")
        check_number(test_size, "test_size", 0, 1)
        if not 0 < n_splits * test_size < 1:
            raise ValueError(
                f"n_splits × test_size must lie between 0 and 1; got {n_splits} × {test_size}."
            )
        self.n_splits = n_splits
        self.test_size = test_size
        self.time_col = time_col

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Split]:
        """Yield the training and test rows of each period, the earliest first.

        Parameters
        ----------
        X : table of shape (n_ratings, n_columns)
            The rows, with their times.
        y, groups : object, default=None
            Unused.

        Yields
        ------
        train, test : ndarray
            Row numbers.
        """
        times = _read_times(self, _read_table(self, X))
        shares = 1 - self.test_size * np.arange(self.n_splits, 0, -1)
        places = np.ceil(np.round(shares * (len(times) - 1), 6)).astype(np.intp)
        periods = np.sort(times)[places].searchsorted(times, "right")
        if not np.bincount(periods, minlength=self.n_splits + 1).all():
            raise ValueError("X has too few distinct times: a period would have no rows.")
        for period in range(1, self.n_splits + 1):
            yield np.flatnonzero(periods < period), np.flatnonzero(periods == period)


def _read_times(splitter: Any, table: Table) -> np.ndarray:
    position = find_time_column(table, splitter.time_col, type(splitter).__name__)
    return read_times(table.column(position))


def _read_table(splitter: Any, X: Any) -> Table:
    if sparse.issparse(X):
        raise TypeError(
            f"{type(splitter).__name__} splits a table of (user, item) rows, not a rating matrix. "
            "Convert it with X, y = matrix_to_pairs(R), or split its users with KFold."
        )
    return read_table(X)


def _number_pairs(splitter: Any, table: Table) -> tuple[np.ndarray, np.ndarray]:
    """Sort the distinct (user, item) pairs; return each pair's user and each row's pair."""
    ids = find_layout(table, splitter.user_col, splitter.item_col).read_ids(table)
    (users, rows), (items, columns) = map(Vocabulary.learn, ids)
    pairs, is_first = sort_pairs(rows, columns, (len(users), len(items)))
    pair_of_row = np.empty(len(rows), np.intp)
    pair_of_row[pairs.data] = is_first.cumsum() - 1
    return pairs.row_indices()[is_first], pair_of_row


def _order_by(major: np.ndarray, minor: np.ndarray) -> np.ndarray:
    """A faster `np.lexsort` for two int32 keys."""
    order = stable_order(minor)
    return order[stable_order(major[order])]
