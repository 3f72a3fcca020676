"""Turns the users and items that a caller names into row and column numbers."""

import warnings
from collections.abc import Mapping, Sequence, Set
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skmini._core.csr import CSR
from skmini._core.data.columns import Column
from skmini._core.data.containers import read_column
from skmini._core.data.encoding import Vocabulary
from skmini._core.data.tables import read_table
from skmini.recommender._data.interactions import Events, Interactions, build_interactions
from skmini.recommender._data.times import read_seconds
from skmini.recommender._data.validation import check_ids, check_values, read_matrix

# So many ids, with so many of them unknown, suggest a mistake.
_MANY_IDS = 100
_MOSTLY_UNKNOWN = 0.9


class Users(NamedTuple):
    """The users that a call names: rows of `histories` if they are new, or else the model's."""

    histories: Interactions | None
    rows: np.ndarray
    ids: np.ndarray  # new users are numbered from 0


class Ids(NamedTuple):
    """A fitted model's users and items, and how it reads them. Unknown ones get codes below 0."""

    users: Vocabulary
    items: Vocabulary
    is_implicit: bool
    matrix_width: int | None  # of the matrix that the model was fitted on, if it was
    names: tuple[Any, Any, Any]  # of the columns of users, items and times, or None for each
    are_dates: bool | None  # whether its times are; None if it has none

    def encode_pairs(self, users: Column, items: Column) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows and columns of some pairs."""
        return _encode(self.users, users, "users"), _encode(self.items, items, "items")

    def read_users(self, users: Any) -> Users:
        """Read known users' ids, or new users' histories."""
        if sparse.issparse(users):
            histories = self.read_new_users(users.reshape(1, -1) if users.ndim == 1 else users)
        elif self._is_indexed_by_item(users):
            histories = self._read_indexed(users)
        elif (dicts := _as_histories(users)) is not None:
            histories = self._read_dicts(dicts)
        else:
            column = _read_known(users, "users", self.users)
            return Users(None, *_encode_and_echo(self.users, column))
        numbers = np.arange(histories.matrix.n_rows)
        return Users(histories, numbers.astype(np.int32), numbers)

    def read_items(self, items: Any, label: str = "items") -> np.ndarray:
        """Return the columns of one id, or of any collection of them."""
        return _encode(self.items, _read_known(items, label, self.items), "items")

    def read_named_items(self, items: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the columns of some items, and their ids as an array."""
        return _encode_and_echo(self.items, _read_known(items, "item", self.items))

    def read_item_sets(self, sets: Any, users: Users, label: str) -> tuple[CSR, np.ndarray] | None:
        """Read a dict or a table of each user's items; return None if `sets` is neither.

        Returns a matrix with a row for each distinct user, and the row of each of `users`.
        """
        if isinstance(sets, Mapping):
            groups = [group if _is_collection(group) else [group] for group in sets.values()]
            groups = [each.tolist() if hasattr(each, "tolist") else list(each) for each in groups]
            owners, repeats = _read_ids(list(sets), f"the users of {label}"), list(map(len, groups))
            columns = self.read_items(list(chain.from_iterable(groups)), label)
        elif _is_table(sets):
            table, repeats = read_table(sets, min_rows=0), None
            user, item, _ = self.names
            keys = (user, item) if {user, item} <= {*(table.names or ())} else (0, 1)
            if keys == (0, 1) and table.n_columns != 2:
                raise ValueError(f"{label} must have two columns, or those of the ids in fit.")
            owners, items = (check_ids(table.column(table.position(key, label))) for key in keys)
            columns = _encode(self.items, items, "items")
        else:
            return None
        asked, rows = Vocabulary.learn(read_column(users.ids, "users"))
        owner_rows = (
            asked.encode(owners) if repeats is None else asked.encode(owners).repeat(repeats)
        )
        events = Events(owner_rows, columns, np.ones(len(columns)))
        return self._build(events.keep(owner_rows >= 0), len(asked)).matrix, rows

    def read_new_users(self, R: Any) -> Interactions:
        """Return a sparse matrix of histories, in the model's columns."""
        self.require_matrix_fit()
        histories, ids = Interactions(read_matrix(R, self.is_implicit, 0)), self.items.values
        n_rows, width = R.shape
        if ids.dtype.kind == "i" and ids[0] == 0 and width == len(ids) == ids[-1] + 1:
            return histories
        if width != self.matrix_width:
            raise ValueError(
                f"X has {width} features, but the model was fitted on a matrix with "
                f"{self.matrix_width} columns."
            )
        # partial_fit and forget may have moved the columns.
        events, columns = histories.events(), self.items.encode(Column("X", np.arange(width)))
        return self._build(events._replace(columns=columns[events.columns]), n_rows)

    def require_matrix_fit(self) -> None:
        """Refuse a rating matrix unless its row and column numbers are ids."""
        if self.matrix_width is None:
            raise ValueError(
                "A sparse rating matrix can only follow a fit on one, since its columns have no "
                "ids. Pass (user, item) rows, or histories as {item: rating} dicts."
            )

    def _is_indexed_by_item(self, users: Any) -> bool:
        """Tell a pandas Series or frame of one user's ratings from a Series of user ids."""
        index = getattr(getattr(users, "index", None), "name", None)
        name = getattr(users, "name", None)
        if index is None or (name is not None and name == self.names[0]):
            return False
        return index == self.names[1] or name in ("rating", "count") or "item" in str(index).lower()

    def _read_indexed(self, history: Any) -> Interactions:
        columns = {"rating": history} if history.ndim == 1 else dict(history.items())
        times = columns.pop(self.names[2], None)
        columns.pop(self.names[0], None)
        if len(columns) > 1 or not (columns or self.is_implicit):
            raise ValueError(f"A history needs one column of ratings; got {list(columns)}.")
        values = next(iter(columns.values()), np.ones(len(history)))
        return self._read_events(np.zeros(len(history), int), history.index, values, times, 1)

    def _read_dicts(self, histories: Sequence[Mapping[Any, Any]]) -> Interactions:
        for number, history in enumerate(histories):
            if not isinstance(history, Mapping):
                raise TypeError(
                    f"users must be all ids or all {{item: rating}} dicts, but entry {number} is "
                    f"{history!r}."
                )
        rows = np.repeat(np.arange(len(histories)), [len(history) for history in histories])
        items = [item for history in histories for item in history]
        values, times = [value for history in histories for value in history.values()], None
        if {tuple, list} & set(map(type, values)):
            for at, value in enumerate(values):
                if not isinstance(value, tuple | list) or len(value) != 2:
                    raise ValueError(
                        "If one item of the histories has (rating, time), all must, but item "
                        f"{items[at]!r} of history {rows[at]} has {value!r}."
                    )
            values, times = map(list, zip(*values, strict=True))
        return self._read_events(rows, items, values, times, len(histories))

    def _read_events(
        self, rows: np.ndarray, items: Any, values: Any, times: Any, n_users: int
    ) -> Interactions:
        """Return new users' histories, given a sequence with a cell for each event."""
        values = read_column(values, "the histories' ratings").to_numbers().astype(np.float64)
        check_values(
            values, self.is_implicit, lambda at: f"item {items[at]!r} of history {rows[at]}"
        )
        if times is not None:
            if self.are_dates is None:
                raise ValueError("A history can have times only if fit had some: set time_col.")
            times, _ = read_seconds(read_column(times, "the histories' times"), self.are_dates)
        columns = _encode(self.items, _read_ids(items, "the histories' items"), "items")
        return self._build(Events(rows, columns, values, times), n_users)

    def _build(self, events: Events, n_rows: int) -> Interactions:
        """Return the interactions of those events whose item is known."""
        known = events.keep(events.columns >= 0)
        return build_interactions(known, (n_rows, len(self.items)), self.is_implicit)


def find_known(ids: Any, label: str, known: Vocabulary) -> np.ndarray:
    """Return a mask of the `known` ids that are in `ids`. None stands for no ids."""
    mask = np.zeros(len(known), bool)
    if ids is not None:
        codes = known.encode(_read_known(ids, label, known))
        mask[codes[codes >= 0]] = True
    return mask


def _encode(known: Vocabulary, column: Column, kind: str) -> np.ndarray:
    """Return the codes of some ids, with a warning if nearly all are unknown."""
    codes = known.encode(column)
    if len(codes) >= _MANY_IDS and (unknown := np.mean(codes < 0)) >= _MOSTLY_UNKNOWN:
        example = _encode_and_echo(known, column)[1].item(codes.argmin())
        warnings.warn(
            f"{unknown:.0%} of these {len(codes)} rows have {kind} that fit did not see, so no "
            f"neighbours can be found for them: {example!r} is one, "
            f"where fit saw {known.values.item(0)!r}. Ids must match exactly. If the rows come "
            "from cross-validation, use cv=UserKFold(), which spreads every user's ratings over "
            "the folds.",
            stacklevel=2,
        )
    return codes


def _encode_and_echo(known: Vocabulary, column: Column) -> tuple[np.ndarray, np.ndarray]:
    """Return the codes of some ids, and the ids themselves, unknown ones too."""
    codes = known.encode(column)
    if not len(codes) or codes.min() >= 0:
        return codes, known.values[codes]
    asked, positions = Vocabulary.learn(column)
    return codes, asked.values[positions]


def _is_collection(ids: Any) -> bool:
    return hasattr(ids, "__iter__") and not isinstance(ids, str | bytes)


def _is_table(items: Any) -> bool:
    if isinstance(items, list | tuple):
        return bool(items) and _is_collection(items[0])
    return len(getattr(items, "shape", ())) == 2


def _read_ids(ids: Any, label: str) -> Column:
    """Read one id, or any 1-D collection of them."""
    if isinstance(ids, int | np.integer) and -(2**63) <= ids < 2**63:
        return Column(label, np.array([ids], np.int64))
    if isinstance(ids, Set):
        try:
            ids = sorted(ids)
        except TypeError:
            ids = list(ids)  # reading them names the id that does not belong
    elif not _is_collection(ids):
        ids = [ids]
    elif isinstance(ids, np.ndarray):
        ids = np.atleast_1d(ids)
    elif not hasattr(ids, "__array__"):
        ids = list(ids)
    return check_ids(read_column(ids, label))


def _read_known(ids: Any, label: str, known: Vocabulary) -> Column:
    """Read ids, but not booleans, which would pass for 0 and 1, unless the `known` ids are too."""
    column = _read_ids(ids, label)
    if column.dtype.kind == "b" and len(column.values) and known.values.dtype.kind != "b":
        kind = "users" if label == "users" else "items"
        raise TypeError(
            f"{label} must be ids, not booleans. To apply a mask, pass model.{kind}_[mask]."
        )
    return column


def _as_histories(users: Any) -> Sequence[Mapping[Any, Any]] | None:
    """Return `users` as a sequence of {item: rating} dicts, or None if it is something else."""
    if isinstance(users, Mapping):
        return [users]
    holds_objects = isinstance(users, list | tuple) or (
        getattr(users, "ndim", 0) == 1 and users.dtype == object
    )
    return list(users) if holds_objects and isinstance(next(iter(users), None), Mapping) else None
