"""Finds the columns of users, items and times in a table: in `fit`, and in later calls."""

import re
from typing import Any, NamedTuple

import numpy as np

from skmini._core.data.columns import Column, ColumnTypeError
from skmini._core.data.tables import Table
from skmini.recommender._data.times import holds_times, read_seconds
from skmini.recommender._data.validation import HOW_TO_PASS, check_ids

_COUNT_NAMES = re.compile(
    r"(.*[ _])?(count|counts|plays|clicks|views|listens|quantity|qty|weight|frequency)|playcount"
)


class Layout(NamedTuple):
    """The positions of a table's columns."""

    user: int
    item: int
    time: int | None = None

    def read_ids(self, table: Table) -> list[Column]:
        """Return a table's checked columns of users and of items."""
        return [check_ids(table.column(at)) for at in (self.user, self.item)]

    def read_times(self, table: Table, are_dates: bool | None) -> tuple[Any, bool | None]:
        """Return a table's times and whether they are dates, or None for both if it has none."""
        if self.time is None:
            return None, None
        return read_seconds(table.column(self.time), are_dates)


def find_layout(table: Table, user_col: Any, item_col: Any, time_col: Any = None) -> Layout:
    """Return the positions that the parameters name."""
    keys = {"user_col": user_col, "item_col": item_col}
    keys |= {} if time_col is None else {"time_col": time_col}
    parameters: dict[int, str] = {}
    for name, key in keys.items():
        position = table.position(key, name)
        if (other := parameters.setdefault(position, name)) != name:
            raise ValueError(f"{other} and {name} both mean {table.label(position)}.")
    return Layout(*parameters)


def match_layout(
    table: Table, fitted: Layout, names: tuple[Any, ...], n_columns: int, is_strict: bool
) -> Layout | None:
    """Return the layout of a later table that has the ids, given the `names` that they had in fit.

    Returns None if it must have exactly the columns of fit. A strict model, whose columns were
    found by position alone, accepts no other choice than those or just the ids.
    """
    if names[0] is None or table.names is None:
        lacks_time = fitted.time == table.n_columns == n_columns - 1
        return fitted._replace(time=None) if lacks_time else None
    user, item, time = names
    positions = {name: at for at, name in enumerate(table.names)}
    if user not in positions or item not in positions or (is_strict and table.n_columns > 2):
        return None
    return Layout(positions[user], positions[item], positions.get(time))


def refuse_dense_matrix(table: Table, layout: Layout) -> None:
    """Refuse clicks that look less like (user, item) rows than like a users × items array."""
    if table.n_columns > 2 and _looks_like_matrix(table, [layout.user, layout.item]):
        raise ValueError(
            f"X, of shape {table.shape}, looks like a dense users × items matrix. {HOW_TO_PASS} "
            "If X is a table of clicks after all, pass only its user and item columns."
        )


def refuse_unused_counts(table: Table, layout: Layout) -> None:
    """Refuse clicks without y whose table seems to hold their counts, which would be ignored."""
    for position in sorted({*range(table.n_columns)} - {*layout}):
        name = table.names[position] if table.names else ""
        is_likely = table.n_columns == 3 or _COUNT_NAMES.fullmatch(name.lower())
        if is_likely and not holds_times(table, position) and _could_be_counts(table, position):
            counts = f"X[{name!r}]" if name else f"X[:, {position}]"
            raise ValueError(
                f"Without y each row is one event, so {table.label(position)} would be ignored. "
                f"If it holds counts, pass it as y: fit(X, {counts}). If it holds times, name it "
                "with time_col. Otherwise leave it out of X."
            )


def _could_be_counts(table: Table, position: int) -> bool:
    try:
        values = table.column(position).to_numbers()
    except ColumnTypeError:
        return False
    return bool(values.size and values.min() < min(values.max(), 1e8))  # Unix times are larger


def _looks_like_matrix(table: Table, id_positions: list[int]) -> bool:
    """A matrix holds numbers only, and is as full of holes in one column as in another."""
    others = [at for at in range(min(table.n_columns, 6)) if at not in id_positions]
    try:
        parts = [
            np.concatenate([table.column(at).to_numbers() for at in positions])
            for positions in (id_positions, others)
        ]
    except ColumnTypeError:
        return False
    is_pivot = getattr(getattr(table.source, "columns", None), "name", None) is not None
    is_wide = table.names is None and table.n_columns > 4
    has_holes = all(np.mean(np.nan_to_num(cells) == 0) >= 0.2 for cells in parts)
    return is_pivot or is_wide or has_holes
