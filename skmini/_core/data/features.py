"""Decides in `fit` what kind of values a column holds, and reads all later cells as that kind."""

import math
import re
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from enum import Enum
from functools import partial
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np

from skmini._core.data import cells
from skmini._core.data.arrays import object_array
from skmini._core.data.categories import CategoryMatcher, clean_categories
from skmini._core.data.columns import Column, ColumnTypeError, unreadable
from skmini._core.data.encoding import Vocabulary
from skmini._core.locks import lazy_property

TIME_KINDS = ("date", "datetime", "time", "duration")
KINDS = ("number", "category", "ordered", "empty", *TIME_KINDS)

_LEADING_ZERO = re.compile(r"[+-]?0\d")
# An amount with a separator or a unit, such as 1,234.5 or $12, or a date in any order.
_LOOKS_ORDERED = re.compile(
    r"[-−]?([$€£] ?[\d,.]+|[\d,.]+ ?[%€]|[\d,]+[,.]\d+)|\d+([-/.]\d+){2}( .*)?"
)
_MANY_LEVELS = 50
_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896  # the years 1 to 9999, which Python's dates hold
_MICROSECONDS_PER_DAY = 86_400 * 10**6
_EXPECTED = {"datetime": "dates", "time": "times of day", "duration": "durations"}
_ADVICE = "Correct the cell or leave it empty, or name the column in categorical_features."


@dataclass(frozen=True, eq=False)
class Feature:
    """How one column becomes category codes, or numbers with NaN for a missing cell.

    ========== ==================================================================
    kind       becomes
    ========== ==================================================================
    number     itself
    category   its position among the sorted `levels`, or MISSING or UNSEEN
    ordered    its position among the `levels`, lowest first; unseen is missing
    date       microseconds since 1970; in `fit` they were all whole days
    datetime   microseconds since 1970, in UTC if there is a `time_zone`
    time       microseconds since midnight
    duration   microseconds
    empty      NaN, whatever it holds
    ========== ==================================================================
    """

    kind: str = "number"
    levels: np.ndarray | None = None
    from_text: bool = False  # `fit` found these numbers or dates written as text
    time_zone: str | None = None

    @property
    def is_boolean(self) -> bool:
        """Whether the categories are False and True, each of which is then its own code."""
        return self.levels is not None and self.levels.dtype == bool and len(self.levels) == 2

    @staticmethod
    def learn(column: Column, is_category: bool | None) -> tuple["Feature", np.ndarray]:
        """Return a column's feature and its encoding. `is_category=None` goes by the dtype."""
        _refuse_objects(column)
        feature = None if is_category else _infer(column, by_dtype=is_category is None)
        if feature is None:
            vocabulary, codes = Vocabulary.learn(clean_categories(column))
            if is_category is None and not column.declared:
                _warn_of_misread_values(vocabulary.values, column.label)
            if len(vocabulary):
                return Feature("category", vocabulary.values), codes
            feature = EMPTY
        numbers = feature.encode(column)
        if is_all_missing(numbers):
            return EMPTY, numbers
        if feature.kind == "datetime" and not feature.time_zone:
            is_timed = (numbers[~np.isnan(numbers)] % _MICROSECONDS_PER_DAY).any()
            return feature if is_timed else replace(feature, kind="date"), numbers
        return feature, numbers

    def encode(self, column: Column) -> np.ndarray:
        """Return a column's codes if this is a category, and otherwise its numbers."""
        if self.kind == "number":
            return column.to_numbers(_ADVICE)
        if self.kind == "empty":
            return np.full(len(column.values), np.nan)
        if self.kind in TIME_KINDS:
            return self._encode_times(column)
        if self.is_boolean and column.values.dtype == bool:
            return column.values.view(np.int8)
        _refuse_objects(column)
        codes = self._matcher.encode(column)
        return codes if self.kind == "category" else np.where(codes < 0, np.nan, codes)

    def extend(self, column: Column, is_category: bool | None) -> tuple["Feature", Any]:
        """Return the feature with more training cells, and each old code's new one if any moved."""
        if self.kind == "empty":
            return Feature.learn(column, is_category)[0], None
        _refuse_objects(column)
        if self.kind == "ordered":
            self._matcher.refuse_unseen(column)
        if self.kind != "category":
            return self, None
        vocabulary, moved = self._matcher.extend(column)
        is_same = len(vocabulary) == len(moved)
        return (self, None) if is_same else (Feature("category", vocabulary.values), moved)

    def decode(self, number: float) -> Any:
        """Return the level, date, time, duration or number that `encode` turns into this one."""
        if self.levels is not None:
            return self.levels[int(number) :][:1].tolist()[0]
        if self.kind not in TIME_KINDS:
            return number
        span = timedelta(microseconds=math.floor(number))
        if self.kind in ("duration", "time"):
            return span if self.kind == "duration" else (datetime.min + span).time()
        moment = datetime(1970, 1, 1) + span
        if not self.time_zone:
            return moment.date() if self.kind == "date" else moment
        with suppress(KeyError, ValueError, OSError):  # a fixed offset is shown in UTC
            return moment.replace(tzinfo=UTC).astimezone(ZoneInfo(self.time_zone))
        return moment.replace(tzinfo=UTC)

    def round_between(self, low: float, high: float) -> float:
        """Return the roundest time above `low` and at most `high`, near their middle.

        That is a midnight if there is one, or else a whole hour, minute, second and so on.
        """
        middle = (low + high) / 2
        shift = (
            self.decode(middle).utcoffset() // timedelta(microseconds=1) if self.time_zone else 0
        )
        for step in (_MICROSECONDS_PER_DAY, 3_600 * 10**6, 60 * 10**6, 10**6, 10**3, 1):
            nearest = float(math.floor((middle + shift) / step + 0.5) * step - shift)
            if low < nearest <= high:
                return nearest
        return high

    @lazy_property
    def _matcher(self) -> CategoryMatcher:
        assert self.levels is not None
        return CategoryMatcher(self.levels)

    def _encode_times(self, column: Column) -> np.ndarray:
        kind = "datetime" if self.kind == "date" else self.kind
        column = column.with_plain_dates() if kind == "datetime" else column
        values, numpy_kind = column.values, {"datetime": "M", "duration": "m"}.get(kind)
        if column.levels is None and values.dtype.kind == numpy_kind:
            days = values.astype(f"{numpy_kind}8[D]").view(np.int64)  # which cannot overflow
            if (is_far := ~column.missing() & ((days < _FIRST_DAY) | (days > _LAST_DAY))).any():
                raise ValueError(
                    f"Row {is_far.argmax()} of {column.label} holds {values[is_far.argmax()]}, "
                    "which is thousands of years off. Correct the cell, or leave it empty."
                )
            whole = values.astype(f"{numpy_kind}8[us]").view(np.int64)
            numbers = np.where(column.missing(), np.nan, whole)
        else:
            read = partial(cells.to_microseconds, kind=kind)
            numbers = column.convert(read, _EXPECTED[kind], _ADVICE).to_numbers()
        if kind == "datetime" and not is_all_missing(numbers):
            zones = {self.time_zone, *_time_zones(column)}
            if None in zones and zones - {None, "UTC"}:
                zone = min(filter(None, zones - {"UTC"}))
                raise ColumnTypeError(
                    f"Some times of {column.label}, here or in fit, have a time zone ({zone}) and "
                    "some have none. Give all of them one."
                )
        return numbers


NUMBER, EMPTY = Feature(), Feature("empty")


def is_all_missing(numbers: np.ndarray) -> bool:
    """Tell whether every number is NaN, at a glance for most columns."""
    return bool(np.isnan(numbers[:1]).all() and np.isnan(numbers).all())


def _infer(column: Column, by_dtype: bool) -> Feature | None:
    """Return the feature of a column that holds ordered values, or None if it holds categories."""
    if column.order is not None:
        as_text = set(map(cells.kind_of, map(type, column.order))) != {"number"}
        levels = dict.fromkeys(map(cells.to_text, column.order) if as_text else column.order)
        return Feature("ordered", object_array(list(levels)))
    if (column.declared or column.dtype == bool) and (by_dtype or column.kinds - {"number"}):
        return None
    if column.levels is None or column.kinds <= {"number"}:
        kind = {"M": "datetime", "m": "duration"}.get(column.dtype.kind)
        return Feature(kind, time_zone=column.time_zone) if kind else NUMBER
    levels = column.levels.tolist()
    if _all_read(levels, cells.to_number):
        return Feature("number", from_text=True) if _are_measurements(levels) else None
    dates = column.with_plain_dates()
    if dates.levels is None or _all_read(levels, cells.to_datetime):
        zone = min(filter(None, _time_zones(dates)), default=None)
        return Feature("datetime", from_text=column.is_text, time_zone=zone)
    for kind in column.kinds & {"time", "duration"}:
        if _all_read(levels, partial(cells.to_microseconds, kind=kind)):
            return Feature(kind)
    return None


def _all_read(levels: Iterable[Any], read: Callable[[Any], Any]) -> bool:
    """Tell whether `read` takes every level that is not a placeholder."""
    for level in levels:
        try:
            read(level)
        except ValueError:
            if not cells.is_placeholder(level):
                return False
    return True


def _are_measurements(levels: list[Any]) -> bool:
    """Tell whether numeric text is numbers that a CSV reader gave up on, and not codes."""
    texts = [level.strip(cells.SPACES) for level in levels if isinstance(level, str)]
    if any(text[:1] in "+-0" and _LEADING_ZERO.match(text) for text in texts):
        return False
    has_numbers = any(type(level) in (int, float) for level in levels)
    return has_numbers or any(
        "." in text or "e-" in text.lower() or cells.is_placeholder(text) for text in texts
    )


def _warn_of_misread_values(levels: np.ndarray, label: str) -> None:
    """Warn of many categories that are nearly all amounts or dates, in a form that is ambiguous."""
    if len(levels) < _MANY_LEVELS or not isinstance(levels[0], str):
        return
    sample = levels[:: len(levels) // _MANY_LEVELS]
    if sum(bool(_LOOKS_ORDERED.fullmatch(level)) for level in sample) >= 0.8 * len(sample):
        odd = next((level for level in levels if not _all_read([level], cells.to_number)), None)
        if odd is not None:
            warnings.warn(
                f"Most of {label} looks like numbers or dates, but {odd!r} is neither a plain "
                "number nor an ISO 8601 date, so the column is read as categories. Convert it, or "
                "name it in categorical_features.",
                stacklevel=2,
            )


def _time_zones(column: Column) -> set[str | None]:
    if column.levels is None:
        return {column.time_zone}
    moments = (cells.to_datetime(cell) for cell in column.levels if not cells.is_placeholder(cell))
    return {str(moment.tzinfo) if moment.tzinfo else None for moment in moments}


def _refuse_objects(column: Column) -> None:
    """Refuse objects whose text does not name them, unless a categorical dtype vouches for them."""
    known = {"text", "number", "Interval", *TIME_KINDS}
    if column.levels is not None and not (column.declared or column.kinds <= known):
        for cell in column.levels:
            if cells.kind_of(type(cell)) not in known and not isinstance(cell, UUID | Enum):
                raise unreadable(cell, column.label)
