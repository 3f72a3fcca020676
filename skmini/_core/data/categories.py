"""Matches cells to known categories, forgiving what a file or a keyboard does to them."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any

import numpy as np

from skmini._core.data import cells
from skmini._core.data.arrays import exact_array
from skmini._core.data.columns import MISSING, Column, from_objects
from skmini._core.data.encoding import UNSEEN, Vocabulary, spread_codes
from skmini._core.locks import lazy_property

_BOOLEANS = {"true": True, "false": False}


def clean_categories(column: Column) -> Column:
    """Return a column of numbers or booleans as it is, and any other as text.

    Text loses the spaces around it, and is missing if that leaves nothing.
    """
    if column.dtype.kind in "biuf" or column.kinds == {"number"}:
        return column
    return _as_text(column)


def _as_text(column: Column) -> Column:
    column = column.with_levels()
    assert column.levels is not None
    levels = column.levels.tolist()
    if column.kinds == {"text"}:
        texts = [level.strip(cells.SPACES) or None for level in levels]
    else:
        texts = [cells.to_text(level) or None for level in levels]
    return column if texts == levels else from_objects(texts, column.values, column.label)


class CategoryMatcher:
    """Gives each cell the position of its category among `levels`, which are text or numbers.

    A cell is first read as the levels' type. If it is then unseen, but matches exactly one level
    apart from letter case or float32 rounding, it is that one.
    """

    def __init__(self, levels: np.ndarray) -> None:
        self._levels = levels.tolist()
        self._is_text = any(isinstance(level, str) for level in self._levels[:1])
        values = levels if self._is_text or levels.dtype != object else exact_array(self._levels)
        self._order = None if (values[1:] > values[:-1]).all() else values.argsort()
        self._vocabulary = Vocabulary(values if self._order is None else values[self._order])

    def encode(self, column: Column) -> np.ndarray:
        """Return a column's int32 codes, with MISSING and UNSEEN for cells that have none."""
        if not self._is_text:
            column = self._as_numbers(column)
        if not self._is_text and column.dtype.kind != "f":
            return self._reorder(self._vocabulary.encode(column))
        is_float32, column = column.dtype == np.float32, column.with_levels()
        assert column.levels is not None
        codes = self._reorder(self._vocabulary.find(column.levels, column.kinds))
        for at in np.flatnonzero(codes == UNSEEN).tolist():
            cell = column.levels.item(at)
            codes[at] = (
                self._match_text(cell) if self._is_text else self._match_float(cell, is_float32)
            )
        return spread_codes(codes, column.values)

    def extend(self, column: Column) -> tuple[Vocabulary, np.ndarray]:
        """Return the sorted levels with a training column's too, and each old code's new one."""
        column = _as_text(column) if self._is_text else self._as_numbers(column)
        return self._vocabulary.extend(column)[:2]

    def refuse_unseen(self, column: Column) -> None:
        """Refuse a training cell that has no place among the levels of an ordered categorical."""
        if (unseen := self.encode(column) == UNSEEN).any():
            column, row = column.with_levels(), unseen.argmax()
            assert column.levels is not None
            raise ValueError(
                f"Row {row} of {column.label} holds {column.levels.item(column.values[row])!r}, "
                f"which is none of its ordered levels, {self._levels}. Fit again with all of them."
            )

    def _reorder(self, codes: np.ndarray) -> np.ndarray:
        if self._order is None:
            return codes
        return np.where(codes < 0, codes, self._order[np.maximum(codes, 0)]).astype(np.int32)

    def _as_numbers(self, column: Column) -> Column:
        if column.dtype.kind in "biuf":
            return column

        def read(cell: Any) -> Any:
            word = cells.to_text(cell).lower()
            return _BOOLEANS[word] if word in _BOOLEANS else cells.to_number(cell)

        expected = f"categories such as {self._levels[:3]}, as in fit,"
        return column.convert(read, expected, "Correct the cell, or fit the column as text.")

    def _match_text(self, cell: Any) -> int:
        if not (text := cells.to_text(cell)):
            return MISSING
        code = self._by_text.get(text, self._by_lower_case.get(text.lower(), UNSEEN))
        if code == UNSEEN and type(cell) in (int, float):  # a CSV reader makes 7 of "007"
            return self._by_number.get(cell, UNSEEN)
        return code

    def _match_float(self, cell: Any, is_float32: bool) -> int:
        if cell % 1 == 0 and not is_float32:
            return UNSEEN  # large whole numbers differ even where float32 cannot tell
        rounded = _to_float32(cell)
        code = self._by_float32.get(rounded, UNSEEN)
        return code if code != UNSEEN and rounded in (cell, self._levels[code]) else UNSEEN

    @lazy_property
    def _by_text(self) -> dict[Hashable, int]:
        return self._index_by(cells.to_text)

    @lazy_property
    def _by_lower_case(self) -> dict[Hashable, int]:
        return self._index_by(lambda level: cells.to_text(level).lower())

    @lazy_property
    def _by_number(self) -> dict[Hashable, int]:
        return self._index_by(cells.to_number)

    @lazy_property
    def _by_float32(self) -> dict[Hashable, int]:
        return self._index_by(_to_float32)

    def _index_by(self, key_of: Callable[[Any], Hashable]) -> dict[Hashable, int]:
        """Return the code of the level with each key, or UNSEEN for a key that several share."""
        codes: dict[Hashable, int] = {}
        for code, level in enumerate(self._levels):
            with suppress(ValueError, OverflowError):
                key = key_of(level)
                codes[key] = UNSEEN if key in codes else code
        return codes


def _to_float32(number: float) -> float:
    with np.errstate(over="ignore"):
        return float(np.float32(number))
