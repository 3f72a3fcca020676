"""Turns values (categories, ids, labels) into codes that do not depend on row order."""

from itertools import repeat
from typing import Any

import numpy as np

from skmini._core.data.arrays import exact_array
from skmini._core.data.columns import MISSING, Column, ColumnTypeError, holds_text
from skmini._core.data.factorize import factorize
from skmini._core.locks import lazy_property

UNSEEN = -2

_FEW_CELLS = 256  # too few to gain from finding the distinct ones first
_MANY_CELLS = 1 << 21


class Vocabulary:
    """Sorted distinct values; a value's code is its position among them.

    `values` is plain data, fit for a saved model. Whole numbers are integers whatever dtype they
    came in, text is an object array, and no number is ever rounded.
    """

    def __init__(self, values: np.ndarray) -> None:
        self.values = values

    def __len__(self) -> int:
        return len(self.values)

    @classmethod
    def learn(cls, column: Column) -> tuple["Vocabulary", np.ndarray]:
        """Return a column's vocabulary and its int32 codes, with MISSING for missing cells."""
        if size := _table_size(column):
            occurs = np.zeros(size, bool)
            occurs[column.values] = True
            (values,) = occurs.nonzero()
            return cls(values), _look_up(_code_table(values, 0, size), column.values)
        levels, positions = _levels(column)
        if holds_text(levels):
            vocabulary = cls(np.array(sorted(levels.tolist()), dtype=object))
            codes = vocabulary._find(levels)
        else:
            values, codes = np.unique(levels, return_inverse=True)
            vocabulary = cls(values)
        return vocabulary, _spread(codes, positions)

    def encode(self, column: Column) -> np.ndarray:
        """Return a column's int32 codes, with MISSING and UNSEEN for cells that have none."""
        cells = column.values
        if column.levels is None and self.values.dtype == np.int64:
            if len(cells) <= _FEW_CELLS and cells.dtype == np.int64:
                return self._find(cells).astype(np.int32)
            if size := _table_size(column):
                first, stop = self.values.searchsorted([0, size])
                return _look_up(_code_table(self.values[first:stop], first, size), cells)
        levels, positions = _levels(column)
        self._check_type(levels, column.label)
        return _spread(self._find(levels), positions)

    def extend(self, column: Column) -> tuple["Vocabulary", np.ndarray, np.ndarray]:
        """Return a vocabulary with the column's values too, each old code's new one, and the
        column's codes."""
        codes = self.encode(column)
        if not (codes == UNSEEN).any():
            return self, np.arange(len(self), dtype=np.int32), codes
        levels, positions = _levels(column)
        if levels.dtype == self.values.dtype:
            both = np.concatenate([self.values, levels])
        else:
            both = exact_array(self.values.tolist() + levels.tolist())
        values, codes = np.unique(both, return_inverse=True)
        moved = codes[: len(self)].astype(np.int32)
        return Vocabulary(values), moved, _spread(codes[len(self) :], positions)

    @lazy_property
    def _code_of(self) -> dict[Any, int]:
        return {value: code for code, value in enumerate(self.values.tolist())}

    def _find(self, levels: np.ndarray) -> np.ndarray:
        if levels.dtype == self.values.dtype != object and len(self):
            codes = self.values.searchsorted(levels)
            codes[self.values.take(codes, mode="clip") != levels] = UNSEEN
            return codes
        # Python compares an int with a float exactly, where NumPy would round the int.
        return np.fromiter(map(self._code_of.get, levels.tolist(), repeat(UNSEEN)), np.int32)

    def _check_type(self, levels: np.ndarray, label: str) -> None:
        if len(levels) and len(self) and holds_text(levels) != holds_text(self.values):
            now, before = levels[:1].tolist()[0], self.values[:1].tolist()[0]
            raise ColumnTypeError(
                f"In fit, {label} held {_describe(before)}, but now it holds {_describe(now)}. "
                "Give it the same type both times."
            )


def _describe(value: Any) -> str:
    kinds = {str: "strings", int: "integers", bool: "booleans", float: "numbers"}
    return f"{kinds[type(value)]} ({type(value).__name__}, such as {value!r})"


def _table_size(column: Column) -> int:
    """Return the length of a table that the cells could index, or 0 if it would not pay.

    Most labels and ids are such small whole numbers, and need neither sorting nor hashing.
    """
    cells = column.values
    if column.levels is not None or cells.dtype.kind != "i" or not len(cells):
        return 0
    # Read as unsigned, a negative cell lies in the upper half of its dtype's range.
    size = int(np.maximum.reduce(cells.view(f"u{cells.itemsize}"))) + 1
    most = min(32 * len(cells), 4 * len(cells) + _MANY_CELLS, 2 ** (8 * cells.itemsize - 1))
    return size if size <= most else 0


def _code_table(values: np.ndarray, first_code: int, size: int) -> np.ndarray:
    table = np.full(size, UNSEEN, np.int32)
    table[values] = np.arange(first_code, first_code + len(values))
    return table


def _levels(column: Column) -> tuple[np.ndarray, np.ndarray]:
    """Return the values that occur, in a standard dtype, and each cell's position among them."""
    levels, positions = column.levels, column.values
    if levels is None:
        levels, positions = factorize(column.values)
    if levels.dtype.kind == "f":
        present = ~np.isnan(levels)
        if not present.all():
            positions = _spread(np.where(present, present.cumsum() - 1, MISSING), positions)
        levels = levels[present].astype(np.float64)
        if (np.abs(levels) < 2.0**63).all() and (levels == np.rint(levels)).all():
            levels = levels.astype(np.int64)
    elif levels.dtype.kind in "iu" and int(levels.max(initial=0)) < 2**63:
        levels = levels.astype(np.int64, copy=False)
    return levels, positions


def _spread(level_codes: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Give each cell its level's code. The position MISSING reads the last entry."""
    codes = np.empty(len(level_codes) + 1, np.int32)
    codes[:-1], codes[-1] = level_codes, MISSING
    return _look_up(codes, positions)


def _look_up(codes: np.ndarray, positions: np.ndarray) -> np.ndarray:
    # `take` is quicker, but first copies int32 positions to int64.
    return codes.take(positions) if len(positions) < _MANY_CELLS else codes[positions]
