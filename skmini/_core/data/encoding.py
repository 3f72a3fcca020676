"""Turns values (categories, ids, labels) into codes that do not depend on row order."""

from itertools import repeat
from typing import Any

import numpy as np

from skmini._core.data.arrays import exact_array, object_array
from skmini._core.data.cells import kind_of
from skmini._core.data.columns import MISSING, Column, ColumnTypeError
from skmini._core.data.factorize import factorize
from skmini._core.locks import lazy_property

UNSEEN = -2

_FEW_CELLS = 256  # too few to gain from finding the distinct ones first
_MANY_CELLS = 1 << 21


class Vocabulary:
    """Sorted distinct values; a value's code is its position among them.

    `values` is plain data, fit for a saved model. Whole numbers are integers whatever dtype they
    came in, text and other objects are an object array, and no number is ever rounded.
    """

    def __init__(self, values: np.ndarray) -> None:
        self.values = values

    def __len__(self) -> int:
        return len(self.values)

    @classmethod
    def learn(cls, column: Column) -> tuple["Vocabulary", np.ndarray]:
        """Return a column's vocabulary and its int32 codes, with MISSING for missing cells."""
        cells = column.values
        if cells.dtype == bool:
            values = np.compress([not cells.all(), bool(cells.any())], [False, True])
            return cls(values), (cells if len(values) == 2 else cells != cells).astype(np.int32)
        if size := _table_size(column):
            occurs = np.zeros(size, bool)
            occurs[cells] = True
            (values,) = occurs.nonzero()
            return cls(values), _look_up(_code_table(values, 0, size), cells)
        levels, positions = _levels(column)
        if column.kinds - {"number"}:
            vocabulary = cls(_sorted_objects(levels.tolist()))
            codes = vocabulary._find(levels)
        else:
            values, codes = np.unique(levels, return_inverse=True)
            vocabulary = cls(values)
        return vocabulary, spread_codes(codes, positions)

    def encode(self, column: Column) -> np.ndarray:
        """Return a column's int32 codes, with MISSING and UNSEEN for cells that have none."""
        cells = column.values
        if column.levels is None and self.values.dtype.kind in "bi":
            if cells.dtype == self.values.dtype == bool:
                return spread_codes(self._find(np.array([False, True])), cells.view(np.int8))
            if cells.dtype == self.values.dtype and len(cells) <= _FEW_CELLS:
                return self._find(cells).astype(np.int32)
            if self.values.dtype != bool and (size := _table_size(column)):
                first, stop = self.values.searchsorted([0, size])
                return _look_up(_code_table(self.values[first:stop], first, size), cells)
        levels, positions = _levels(column)
        self._check_type(levels, column.label)
        return spread_codes(self._find(levels), positions)

    def extend(self, column: Column) -> tuple["Vocabulary", np.ndarray, np.ndarray]:
        """Return a vocabulary with the column's values too, each old code's new one, and the
        column's codes."""
        codes, old_codes = self.encode(column), np.arange(len(self), dtype=np.int32)
        if not (is_new := codes == UNSEEN).any():
            return self, old_codes, codes
        levels, _ = _levels(column._replace(values=column.values[is_new]))
        new = levels[self._find(levels) == UNSEEN]
        if new.dtype == self.values.dtype and self._is_searchable:
            new = np.unique(new)
            places = self.values.searchsorted(new)
            vocabulary = Vocabulary(np.insert(self.values, places, new))
            moved = old_codes + places.searchsorted(old_codes, "right").astype(np.int32)
        else:
            both = self.values.tolist() + new.tolist()
            vocabulary = Vocabulary(exact_array(_sorted_objects(list(set(both))).tolist()))
            moved = vocabulary._find(self.values).astype(np.int32)
        return vocabulary, moved, vocabulary.encode(column)

    def find(self, levels: np.ndarray, kinds: frozenset[str]) -> np.ndarray:
        """Return the codes of a column's levels, of whatever `kinds`, with UNSEEN for new ones."""
        return self._find(levels) if kinds <= {_kind(self.values)} else self._find_by_hash(levels)

    @property
    def _is_searchable(self) -> bool:
        """Whether the values' own comparisons give their order."""
        return self.values.dtype != object or _kind(self.values) in ("text", "number", "UUID")

    def _find(self, levels: np.ndarray) -> np.ndarray:
        dtype = self.values.dtype
        is_alike = levels.dtype == dtype or (levels.dtype.kind == dtype.kind in "mM")
        # Hashing objects is quicker, but only repays building the dict if there are many to find.
        is_quick = dtype.kind != "O" or _FEW_CELLS * len(levels) < len(self)
        if not (len(self) and is_alike and is_quick and self._is_searchable):
            return self._find_by_hash(levels)
        codes = self.values.searchsorted(levels)
        codes[self.values.take(codes, mode="clip") != levels] = UNSEEN
        return codes

    def _find_by_hash(self, levels: np.ndarray) -> np.ndarray:
        # Python compares an int with a float exactly, where NumPy would round the int.
        return np.fromiter(map(self._code_of.get, levels.tolist(), repeat(UNSEEN)), np.int32)

    @lazy_property
    def _code_of(self) -> dict[Any, int]:
        return {value: code for code, value in enumerate(self.values.tolist())}

    def _check_type(self, levels: np.ndarray, label: str) -> None:
        if len(levels) and len(self) and _kind(levels) != _kind(self.values):
            raise ColumnTypeError(
                f"In fit, {label} held {_describe(self.values.item(0))}, but now it holds "
                f"{_describe(levels.item(0))}. Give it the same type both times."
            )


def _kind(values: np.ndarray) -> str | None:
    """Return the kind of some values that are all of one."""
    if values.dtype != object:
        return {"M": "datetime64", "m": "timedelta64"}.get(values.dtype.kind, "number")
    return kind_of(type(values[0])) if len(values) else None


def _describe(value: Any) -> str:
    kinds = {str: "strings", int: "integers", bool: "booleans", float: "numbers"}
    return f"{kinds.get(type(value), 'objects')} ({type(value).__name__}, such as {value!r})"


def _sorted_objects(values: list[Any]) -> np.ndarray:
    try:
        return object_array(sorted(values))
    except TypeError:  # such as the members of an enum
        return object_array(sorted(values, key=repr))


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
    if levels is not None and len(column.kinds) > 1:
        examples = {kind_of(type(level)): level for level in levels}
        names = " and ".join(sorted(examples, reverse=True)).replace("number", "numbers")
        raise ColumnTypeError(
            f"Found both {names} in {column.label}, such as "
            f"{' and '.join(map(repr, examples.values()))}. Convert it to one of them."
        )
    if levels is None:
        levels, positions = factorize(column.values)
    if levels.dtype.kind in "fmM" and not (present := levels == levels).all():
        positions = spread_codes(np.where(present, present.cumsum() - 1, MISSING), positions)
        levels = levels[present]
    if levels.dtype.kind == "f":
        levels = levels.astype(np.float64)
        if (np.abs(levels) < 2.0**63).all() and (levels == np.rint(levels)).all():
            levels = levels.astype(np.int64)
    elif levels.dtype.kind in "iu" and int(levels.max(initial=0)) < 2**63:
        levels = levels.astype(np.int64, copy=False)
    return levels, positions


def spread_codes(level_codes: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Give each cell its level's code. The position MISSING reads the last entry."""
    codes = np.empty(len(level_codes) + 1, np.int32)
    codes[:-1], codes[-1] = level_codes, MISSING
    return _look_up(codes, positions)


def _look_up(codes: np.ndarray, positions: np.ndarray) -> np.ndarray:
    # `take` is quicker, but first copies int32 positions to int64.
    return codes.take(positions) if len(positions) < _MANY_CELLS else codes[positions]
