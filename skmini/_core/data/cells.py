"""Reads a cell as a number, as text or as a time. A reader that cannot raises ValueError."""

import re
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np

SPACES = " \t\r\n\xa0\u200b\u202f\u3000\ufeff"
# What people, pandas, spreadsheets and database dumps write for a missing value, in lower case.
_WORDS = r"? . - -- – — na n/a n.a. <na> nan nat none null \n #n/a #div/0! #value! 0000-00-00"
PLACEHOLDERS = frozenset(["", *_WORDS.split()])

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d.*)?", re.ASCII)
_UTC_LINES = re.compile(
    r"((?!0000)\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|\+00:00)?)?\n)++", re.ASCII
)
_KINDS = {str: "text", bool: "number", int: "number", float: "number", time: "time"}


def normalize(cell: Any) -> Any:
    """Return a cell as a built-in value if it has one, or None if it is missing."""
    if cell is None or type(cell) in (str, int, bool):
        return cell
    if isinstance(cell, str):
        return str.__str__(cell)
    if isinstance(cell, bytes):
        return cell.decode()
    if isinstance(cell, np.datetime64 | np.timedelta64):
        return cell.astype(f"{cell.dtype.kind}8[us]").item()
    if type(cell).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return None
    if isinstance(cell, bool | np.bool_):
        return bool(cell)
    if isinstance(cell, Integral):
        return int(cell)
    if isinstance(cell, Decimal) and cell.is_finite() and cell == int(cell):
        return int(cell)  # databases hand out long ids this way
    if isinstance(cell, Real | Decimal):
        return None if cell != cell else float(cell)
    return cell


def kind_of(cell_type: type) -> str:
    """Return "text", "number", "datetime", "time" or "duration", or else the type's own name."""
    if issubclass(cell_type, date) or cell_type.__name__ == "Period":
        return "datetime"
    if issubclass(cell_type, timedelta):
        return "duration"
    return _KINDS.get(cell_type, cell_type.__name__)


def is_placeholder(cell: Any) -> bool:
    """Tell whether a cell is text that people write for a missing value."""
    return isinstance(cell, str) and cell.strip(SPACES).lower() in PLACEHOLDERS


def to_number(cell: Any) -> int | float:
    """Return the number that a cell is or spells, with no integer rounded."""
    if isinstance(cell, str):
        text = cell.strip(SPACES)
        # Python also reads "nan", "1_000" and the digits of other scripts.
        if text.isascii() and "_" not in text and (number := float(text)) == number:
            return int(text) if text.lstrip("+-").isdigit() else number
    elif isinstance(cell, int | float):
        return cell
    raise ValueError("not a number")


def to_text(cell: Any) -> str:
    """Return a cell as a CSV file would hold it, without spaces around it."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))  # a missing cell turns a column of integers into floats
    if isinstance(cell, datetime) and cell.tzinfo is None and cell.time() == time():
        return str(cell.date())
    return str(cell).strip(SPACES)


def to_datetime(cell: Any) -> datetime:
    """Return the moment that a date, a pandas period or ISO 8601 text stands for."""
    if isinstance(cell, str) and _ISO_DATE.fullmatch(text := cell.strip(SPACES)):
        return datetime.fromisoformat(text)
    if isinstance(cell, date):
        return cell if isinstance(cell, datetime) else datetime.combine(cell, time())
    if type(cell).__name__ == "Period":
        return cell.start_time
    raise ValueError("not a date")


def to_datetime64(texts: list[str]) -> tuple[np.ndarray, str | None]:
    """Return the moments in the commonest forms of ISO 8601 text, and "UTC" if any names that zone.

    It agrees with `to_datetime`, which takes more forms, and is several times as quick.
    """
    to_datetime(texts[0])  # most text fails here, before all of it is joined
    lines = "\n".join([*texts, ""])
    if not _UTC_LINES.fullmatch(lines) or lines.count("\n") > len(texts):
        raise ValueError("not all plain dates")
    naive = lines.replace("Z", "").replace("+00:00", "")
    return np.array(naive.splitlines(), "M8[us]"), None if naive == lines else "UTC"


def to_microseconds(cell: Any, kind: str) -> int:
    """Return a "datetime" since 1970 in UTC, a "time" since midnight, or a "duration"."""
    if kind == "datetime":
        moment = to_datetime(cell)
        cell = moment - datetime(1970, 1, 1, tzinfo=moment.tzinfo and UTC)
    elif kind == "time":
        clock = time.fromisoformat(cell.strip(SPACES)) if isinstance(cell, str) else cell
        if not isinstance(clock, time):
            raise ValueError("not a time of day")
        cell = datetime.combine(date.min, clock, tzinfo=None) - datetime.min
    if not isinstance(cell, timedelta):
        raise ValueError("not a duration")
    return cell // timedelta(microseconds=1)
