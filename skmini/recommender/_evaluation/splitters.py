"""Cross-validation splitters that leave each user a history to learn from."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_random_state

from skmini._core.data.encoding import Vocabulary
from skmini._core.data.tables import Table, read_table
from skmini._core.validation.parameters import check_count, check_flag
from skmini.recommender._data.interactions import (
    sort_pairs,
)
from skmini.recommender._data.times import rank_times
from skmini.recommender._data.validation import check_ids, find_id_columns
from skmini.recommender._primitives.queries import stable_order

Split = tuple[np.ndarray, np.ndarray]


class UserKFold(BaseCrossValidator):
    """K-fold splits that spread every user's ratings evenly over the folds.

    Rows that repeat a (user, item) pair share a fold, so no held-out rating is also trained on.
    The fold of a pair does not depend on the order of the rows.

    Parameters
    ----------
    n_splits : int, default=5
        The number of folds, at least 2.
    shuffle : bool, default=True
        Deal each user's ratings in random order, instead of by item id.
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

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of folds.

        Parameters
        ----------
        X, y, groups : object, default=None
            Unused.

        Returns
        -------
        int
            `n_splits`.
        """
        return self.n_splits


class LeaveLastOut(BaseCrossValidator):
    """One split, which holds out the items that each user rated last.

    Every user keeps at least one item for training. Rows that repeat a (user, item) pair stay
    together, at the time of the latest. Of equal times, the higher item id counts as later.

    Parameters
    ----------
    n : int, default=1
        The number of items to hold out for each user.
    time_col : int or str, default=None
        The position or name of a column of numbers, dates or ISO 8601 text. By default it is the
        column named "timestamp", or else the third of three, unless that is named "rating".
    user_col, item_col : int or str, default=0 and 1
        The positions or names of the id columns.

    Examples
    --------
    >>> from skmini.recommender import LeaveLastOut
    >>> X = [["a", "x", 2021], ["a", "y", 2019], ["b", "x", 2020]]
    >>> [(train.tolist(), test.tolist()) for train, test in LeaveLastOut().split(X)]
    [([1, 2], [0])]
    """

    def __init__(
        self,
        n: int = 1,
        *,
        time_col: int | str | None = None,
        user_col: int | str = 0,
        item_col: int | str = 1,
    ) -> None:
        check_count(n, "n")
        self.n = n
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
        np.maximum.at(times, pair_of_row, rank_times(table, self._find_time_column(table)))
        order = _order_by(users, times)
        sizes = np.bincount(users)
        n_later = sizes.cumsum()[users] - 1 - np.arange(len(users))
        is_last = np.empty(len(users), bool)
        is_last[order] = (n_later < self.n) & (n_later < sizes[users] - 1)
        if not is_last.any():
            raise ValueError("No user has two items, so there is nothing to hold out.")
        yield np.flatnonzero(~is_last[pair_of_row]), np.flatnonzero(is_last[pair_of_row])

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of splits.

        Parameters
        ----------
        X, y, groups : object, default=None
            Unused.

        Returns
        -------
        int
            1.
        """
        return 1

    def _find_time_column(self, table: Table) -> int:
        if self.time_col is not None:
            return table.position(self.time_col, "time_col")
        if "timestamp" in (table.names or ()):
            return table.position("timestamp", "time_col")
        if (
            table.n_columns != 3
            or 2 in find_id_columns(table, self.user_col, self.item_col)
            or (table.names and table.names[2].lower() == "rating")
        ):
            raise ValueError("LeaveLastOut needs a column of times in X. Name it with time_col.")
        return 2


def _read_table(splitter: Any, X: Any) -> Table:
    if sparse.issparse(X):
        raise TypeError(
            f"{type(splitter).__name__} splits a table of (user, item) rows, not a rating matrix. "
            "Convert it with X, y = matrix_to_pairs(R), or split its users with KFold."
        )
    return read_table(X)


def _number_pairs(splitter: Any, table: Table) -> tuple[np.ndarray, np.ndarray]:
    """Sort the distinct (user, item) pairs; return each pair's user and each row's pair."""
    positions = find_id_columns(table, splitter.user_col, splitter.item_col)
    (users, rows), (items, columns) = (
        Vocabulary.learn(check_ids(table.column(at))) for at in positions
    )
    pairs, is_first = sort_pairs(rows, columns, (len(users), len(items)))
    pair_of_row = np.empty(len(rows), np.intp)
    pair_of_row[pairs.data] = is_first.cumsum() - 1
    return pairs.row_indices()[is_first], pair_of_row


def _order_by(major: np.ndarray, minor: np.ndarray) -> np.ndarray:
    """A faster `np.lexsort` for two int32 keys."""
    order = stable_order(minor)
    return order[stable_order(major[order])]
