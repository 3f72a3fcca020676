"""Reads a column of times: numbers, dates or ISO 8601 text."""

from typing import Any

import numpy as np

from skmini._core.data import cells
from skmini._core.data.columns import Column, ColumnTypeError
from skmini._core.data.tables import Table

MAX_TIME = 1e100

_NAMES = ("timestamp", "time", "date", "datetime", "ts")
_ENDINGS = ("timestamp", "_at")
_ADVICE = "Times must be all numbers, or all dates or ISO 8601 text such as 2024-03-01 14:30."


def read_times(column: Column) -> np.ndarray:
    """Return checked times, none of them rounded: as numbers, or as datetime64 in UTC."""
    column = column.with_plain_dates()
    if column.levels is not None and column.dtype == object and len(column.levels):
        known = [not cells.is_placeholder(level) for level in column.levels.tolist()]
        first = column.levels[column.values[np.append(known, False)[column.values].argmax()]]
        if _spells_number(first):
            column = column.convert(cells.to_number, "a number for a time", _ADVICE)
        else:
            kind = "duration" if cells.kind_of(type(first)) == "duration" else "datetime"
            column = column.convert(
                lambda cell: cells.to_microseconds(cell, kind), "a date", _ADVICE
            )
            return _present(column).astype("m8[us]" if kind == "duration" else "M8[us]")
    times = _present(column)
    if times.dtype.kind in "fO" and (is_huge := np.abs(times.astype(float)) > MAX_TIME).any():
        raise ValueError(f"The time in row {is_huge.argmax()} of {column.label} is not finite.")
    return times


def read_seconds(column: Column, are_dates: bool | None = None) -> tuple[np.ndarray, bool]:
    """Return times as float64, with dates in seconds since 1970, and whether they are dates.

    They must be if `are_dates` is True, and must not be if it is False.
    """
    times = read_times(column)
    has_dates = times.dtype.kind == "M"
    if len(times) and are_dates not in (None, has_dates):
        now, before = ("dates", "numbers") if has_dates else ("numbers", "dates")
        raise ColumnTypeError(
            f"In fit the times were {before}, but from row 0 on, {column.label} holds {now}."
        )
    if times.dtype.kind in "mM":
        # Through one unit, so that the same moment gives the same float.
        return times.astype(f"{times.dtype.kind}8[us]").view(np.int64) / 1e6, has_dates
    return times.astype(np.float64, copy=False), False


def find_time_column(table: Table, time_col: Any, caller: str) -> int:
    """Return the position of `time_col` or, if that is None, of the one column of times."""
    if time_col is not None:
        return table.position(time_col, "time_col")
    if "timestamp" in (table.names or ()):
        return table.position("timestamp", "time_col")
    found = [at for at in range(table.n_columns) if holds_times(table, at)]
    if len(found) != 1:
        has = (
            " and ".join(map(table.label, found))
            or "no time: no dates, nor a name like 'timestamp'"
        )
        raise ValueError(
            f"{caller} needs one column of times, but X has {has}. Name it with time_col."
        )
    return found[0]


def holds_times(table: Table, position: int) -> bool:
    """Tell whether a column has a name for times, or starts with a date."""
    name = table.names[position].strip().lower() if table.names else ""
    if name in _NAMES or name.endswith(_ENDINGS):
        return True
    try:
        column = table.slice_rows(0, 10).column(position).with_levels()
        return bool(cells.to_datetime(column.levels[column.values[~column.missing()][0]]))  # type: ignore[index]
    except (IndexError, TypeError, ValueError):
        return False


def _present(column: Column) -> np.ndarray:
    if (missing := column.missing()).any():
        raise ValueError(f"The time is missing in row {missing.argmax()} of {column.label}.")
    return column.values if column.levels is None else column.levels[column.values]


def _spells_number(cell: Any) -> bool:
    try:
        cells.to_number(cell)
    except ValueError:
        return False
    return True
