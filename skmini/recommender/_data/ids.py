"""Turns the users and items that a caller names into row and column numbers."""

import warnings
from collections.abc import Mapping, Sequence, Set
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skmini._core.csr import CSR
from skmini._core.data.columns import Column
from skmini._core.data.containers import read_column
from skmini._core.data.encoding import Vocabulary
from skmini.recommender._data.interactions import (
    build_interactions,
    renumber,
)
from skmini.recommender._data.validation import check_ids, check_values, read_matrix

# So many rows, with so many of their users unknown, suggest a split that separates users.
_MANY_ROWS = 100
_MOSTLY_UNKNOWN = 0.9


class Ids(NamedTuple):
    """A fitted model's users and items. Unknown ones get negative numbers."""

    users: Vocabulary
    items: Vocabulary
    is_implicit: bool
    matrix_width: int | None  # of the matrix that the model was fitted on, if it was

    def encode_pairs(self, users: Column, items: Column) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows and columns of some pairs."""
        rows = self.users.encode(users)
        if len(rows) >= _MANY_ROWS and (unknown := np.mean(rows < 0)) >= _MOSTLY_UNKNOWN:
            warnings.warn(
                f"{unknown:.0%} of these {len(rows)} rows have users that fit did not see, so no "
                "neighbours can be found for them. If they come from cross-validation, use "
                "cv=UserKFold(), which spreads every user's ratings over the folds.",
                stacklevel=3,
            )
        return rows, self.items.encode(items)

    def read_users(self, users: Any) -> tuple[CSR | None, np.ndarray, np.ndarray]:
        """Return the histories if the users are new, their rows, and their ids."""
        if sparse.issparse(users):
            histories = self.read_new_users(users.reshape(1, -1) if users.ndim == 1 else users)
        elif (dicts := _as_histories(users)) is not None:
            histories = self._read_histories(dicts)
        else:
            column = _read_ids(users, "users")
            _refuse_mask(column, self.users)
            rows = self.users.encode(column)
            if not len(rows) or rows.min() >= 0:
                return None, rows, self.users.values[rows]
            asked, codes = Vocabulary.learn(column)
            return None, rows, asked.values[codes]
        numbers = np.arange(histories.n_rows)
        return histories, numbers.astype(np.int32), numbers

    def read_one_user(self, user: Any) -> tuple[CSR | None, np.ndarray]:
        """Return the history if the user is new, and an array that holds the row."""
        history, rows, _ = self.read_users(user)
        if len(rows) != 1:
            raise ValueError(f"Expected one user; got {len(rows)}.")
        return history, rows

    def read_one_item(self, item: Any) -> np.ndarray:
        """Return an array that holds an item's column."""
        codes = self.items.encode(_read_ids(item, "item"))
        if len(codes) != 1:
            raise ValueError(f"Expected one item; got {len(codes)}.")
        return codes

    def mark_items(self, items: Any) -> np.ndarray:
        """Return a mask of the columns that some ids name."""
        column = _read_ids(items, "items")
        _refuse_mask(column, self.items)
        codes, mask = self.items.encode(column), np.zeros(len(self.items), bool)
        mask[codes[codes >= 0]] = True
        return mask

    def read_new_users(self, R: Any) -> CSR:
        """Return a sparse matrix of histories, in the model's columns."""
        self.require_matrix_fit()
        matrix, ids = read_matrix(R, self.is_implicit, min_rows=0), self.items.values
        n_rows, width = matrix.shape
        if ids.dtype.kind == "i" and ids[0] == 0 and width == len(ids) == ids[-1] + 1:
            return matrix
        if width != self.matrix_width:
            raise ValueError(
                f"X has {width} features, but the model was fitted on a matrix with "
                f"{self.matrix_width} columns."
            )
        # partial_fit may have added items, which move the columns.
        columns = self.items.encode(Column("the matrix", np.arange(width)))
        return renumber(matrix, np.arange(n_rows), columns, (n_rows, len(ids)))

    def require_matrix_fit(self) -> None:
        """Refuse a rating matrix unless its row and column numbers are ids."""
        if self.matrix_width is None:
            raise ValueError(
                "A sparse rating matrix can only follow a fit on one, since its columns have no "
                "ids. Pass (user, item) rows, or histories as {item: rating} dicts."
            )

    def _read_histories(self, histories: Sequence[Mapping[Any, Any]]) -> CSR:
        """Return new users' histories without the items that the model does not know."""
        for number, history in enumerate(histories):
            if not isinstance(history, Mapping):
                raise TypeError(
                    f"users must be all ids or all {{item: rating}} dicts, but entry {number} is "
                    f"{history!r}."
                )
        rows = np.repeat(np.arange(len(histories)), [len(history) for history in histories])
        ids = [item for history in histories for item in history]
        ratings = [rating for history in histories for rating in history.values()]
        values = read_column(ratings, "the histories' ratings").to_numbers().astype(np.float64)
        check_values(values, self.is_implicit, lambda at: f"item {ids[at]!r} of history {rows[at]}")
        codes = self.items.encode(_read_ids(ids, "the histories' items"))
        known = codes >= 0
        return build_interactions(
            rows[known], codes[known], values[known], (len(histories), len(self.items))
        ).matrix


def _read_ids(ids: Any, label: str) -> Column:
    """Read one id, or any 1-D collection of them."""
    if isinstance(ids, int | np.integer) and -(2**63) <= ids < 2**63:
        return Column(label, np.array([ids], np.int64))
    if isinstance(ids, Set):
        try:
            ids = sorted(ids)
        except TypeError:
            ids = list(ids)  # reading them names the id that does not belong
    elif isinstance(ids, str | bytes) or not hasattr(ids, "__iter__"):
        ids = [ids]
    elif isinstance(ids, np.ndarray):
        ids = np.atleast_1d(ids)
    elif not hasattr(ids, "__array__"):
        ids = list(ids)
    return check_ids(read_column(ids, label))


def _refuse_mask(column: Column, known: Vocabulary) -> None:
    """Refuse booleans, which would pass for the ids 0 and 1, unless the ids are booleans too."""
    cells = column.values if column.levels is None else column.levels
    if cells.dtype.kind == "b" and len(cells) and known.values.dtype.kind != "b":
        raise TypeError(
            f"{column.label} must be ids, not booleans. To apply a mask, pass "
            f"model.{column.label}_[mask]."
        )


def _as_histories(users: Any) -> Sequence[Mapping[Any, Any]] | None:
    """Return `users` as a sequence of {item: rating} dicts, or None if it is something else."""
    if isinstance(users, Mapping):
        return [users]
    holds_objects = isinstance(users, list | tuple) or (
        getattr(users, "ndim", 0) == 1 and users.dtype == object
    )
    return list(users) if holds_objects and isinstance(next(iter(users), None), Mapping) else None
