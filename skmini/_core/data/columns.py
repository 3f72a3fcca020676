"""One column's cells in NumPy arrays, with their values as they came."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC
from types import NoneType
from typing import Any, NamedTuple

import numpy as np

from skmini._core.data import cells as cell_readers
from skmini._core.data.arrays import exact_array, object_array, plain_numbers
from skmini._core.data.factorize import factorize

MISSING = -1

ALLOWED = "each cell of the argument must be a string, a number, a boolean, a date or missing."


class ColumnTypeError(TypeError, ValueError):
    """A column holds values of the wrong type."""


class Column(NamedTuple):
    """A column's cells, whatever held them. The arrays may be views of the user's data.

    With `levels=None`, `values` holds numbers, booleans, datetime64 or timedelta64, and NaN or NaT
    is missing. Otherwise it holds positions in `levels` or MISSING. The levels are distinct, in no
    set order, and each of them occurs.
    """

    label: str  # how an error names it, such as "column 'age'"
    values: np.ndarray
    levels: np.ndarray | None = None
    kinds: frozenset[str] = frozenset()  # of the levels, as `cells.kind_of` names them
    declared: bool = False  # it has a categorical dtype
    order: list[Any] | None = None  # all the levels of an ordered categorical, lowest first
    time_zone: str | None = None  # of datetime64 values, which are then in UTC
    from_bytes: bool = False  # its text was decoded

    @property
    def dtype(self) -> np.dtype:
        return (self.values if self.levels is None else self.levels).dtype

    @property
    def is_text(self) -> bool:
        return "text" in self.kinds

    def missing(self) -> np.ndarray:
        """Return a mask of the missing cells."""
        return self.values != self.values if self.levels is None else self.values == MISSING

    def with_levels(self) -> "Column":
        """Return the same cells as positions among their distinct values."""
        if self.levels is not None:
            return self
        distinct, positions = factorize(self.values)
        if distinct.dtype.kind not in "mM":
            return from_objects(distinct.tolist(), positions, self.label)
        times = distinct.astype(f"{distinct.dtype.kind}8[us]").tolist()
        if self.time_zone:
            times = [moment and moment.replace(tzinfo=UTC) for moment in times]
        return from_objects(times, positions, self.label)

    def with_plain_dates(self) -> "Column":
        """Return text as datetime64 if it is all plain dates, and any other column as it is."""
        if self.levels is None or self.kinds != {"text"}:
            return self
        try:
            moments, zone = cell_readers.to_datetime64(self.levels.tolist())
        except ValueError:
            return self
        moments = np.append(moments, np.datetime64("NaT", "us"))
        return Column(self.label, moments[self.values], time_zone=zone)

    def convert(self, read: Callable[[Any], Any], expected: str, advice: str) -> "Column":
        """Return the numbers that `read` makes of the cells. A placeholder is missing.

        The error for a cell that cannot be read says what was `expected`, and gives the `advice`.
        """
        column = self.with_levels()
        assert column.levels is not None
        converted: list[Any] = []
        for level in column.levels.tolist():
            try:
                converted.append(read(level))
            except (ValueError, OverflowError):
                if not cell_readers.is_placeholder(level):
                    row = np.argmax(column.values == len(converted))
                    raise ColumnTypeError(
                        f"Expected {expected} in {self.label}, but row {row} holds {level!r:.80}. "
                        + advice
                    ) from None
                converted.append(None)
        if (numbers := plain_numbers([*converted, None])) is not None:
            return Column(self.label, numbers[column.values])
        return from_objects(converted, column.values, self.label)

    def to_numbers(self, advice: str = "Correct the cell, or leave it empty.") -> np.ndarray:
        """Return the cells in a numeric or boolean dtype. Placeholders and missing ones are NaN."""
        if self.dtype.kind in "OmM":
            return self.convert(_to_float, "numbers", advice).values
        if self.levels is None:
            return self.values
        return np.append(self.levels.astype(np.float64), np.nan)[self.values]


def _to_float(cell: Any) -> float:
    return float(cell_readers.to_number(cell))


def from_objects(objects: list[Any], positions: np.ndarray, label: str) -> Column:
    """Build the column whose cells are `objects[position]`, or missing for MISSING."""
    types = set(map(type, objects))
    from_bytes = any(issubclass(kind, bytes) for kind in types)
    code_of: dict[Any, int] = {None: MISSING}
    try:
        if not types <= {str, int, bool, NoneType}:
            objects = list(map(cell_readers.normalize, objects))
            types = set(map(type, objects))
        codes = [code_of.setdefault(cell, len(code_of) - 1) for cell in objects]
    except UnicodeDecodeError as error:
        raise ValueError(f"{error.object!r} in {label} is not UTF-8. Decode the column.") from None
    except TypeError:
        raise unreadable(_first_unhashable(objects), label) from None
    levels = list(code_of)[1:]
    if len(levels) < len(objects):
        positions = np.array([*codes, MISSING], np.int32)[positions]
    kinds = frozenset(map(cell_readers.kind_of, types - {NoneType}))
    if kinds <= {"number"}:  # among other numbers, booleans are numbers too
        array = exact_array(levels if types <= {bool, NoneType} else [each + 0 for each in levels])
    else:
        array = object_array(levels)
    return Column(label, positions, array, kinds, from_bytes=from_bytes)


def unreadable(cell: Any, label: str) -> ColumnTypeError:
    """Return the error for a cell of a type that no column may hold."""
    return ColumnTypeError(
        f"Cannot read the {type(cell).__name__} {cell!r:.80} in {label}: {ALLOWED}"
    )


def _first_unhashable(objects: list[Any]) -> Any:
    with suppress(TypeError):
        for cell in objects:
            hash(cell)
    return cell
