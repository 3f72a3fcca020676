"""Puts a column of numbers, dates or ISO 8601 text in order of time."""

from datetime import UTC, date, datetime
from functools import partial
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from skmini._core.data.columns import Column
from skmini._core.data.containers import read_column
from skmini._core.data.tables import Table

_DATES = (date, np.datetime64)


def rank_times(table: Table, position: int) -> np.ndarray:
    """Return each row's place among the distinct times."""
    column = _read_times(table, position)
    if (missing := column.missing()).any():
        raise ValueError(f"The time is missing in row {missing.argmax()} of {column.label}.")
    times = column.values
    if column.levels is not None:
        # Text in any other format would sort in an order that has nothing to do with time.
        parse = partial(_parse_time, label=column.label)
        levels = np.array(list(map(parse, column.levels))) if column.is_text else column.levels
        times = levels[times]
    return np.unique(times, return_inverse=True)[1]


def _read_times(table: Table, position: int) -> Column:
    label = table.label(position)
    cells: Any
    if table.headers:
        series = nw.from_native(table.source, eager_only=True)[:, position]
        if series.dtype in (nw.Datetime, nw.Date):
            is_fine = getattr(series.dtype, "time_unit", None) == "ns"
            return read_column(series.dt.timestamp("ns" if is_fine else "us").to_native(), label)
        cells = series.to_numpy() if series.dtype == nw.Object else None
    else:
        cells = table.source[:, position]
    holds_objects = cells is not None and cells.dtype == object
    if holds_objects and any(issubclass(kind, _DATES) for kind in set(map(type, cells))):
        return read_column(list(map(_write_date, cells)), label)
    return table.column(position)


def _write_date(cell: Any) -> Any:
    """Turn a date into ISO 8601 text and NaT into None. Leave any other cell as it is."""
    if not isinstance(cell, _DATES):
        return cell
    if cell != cell:
        return None
    return cell.isoformat() if isinstance(cell, date) else str(cell.astype("datetime64[us]"))


def _parse_time(text: str, label: str) -> float:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(f"{text!r} in {label} is not an ISO 8601 date or time.") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
