"""Puts Python values in arrays, without rounding a number or reading text as one."""

from types import NoneType
from typing import Any

import numpy as np

EXACT_INTEGERS = 2**53  # float64 holds every whole number up to here

_INTEGERS = {int, *(np.dtype(code).type for code in np.typecodes["AllInteger"])}
_NUMBERS = {*_INTEGERS, float, np.float16, np.float32, np.float64, NoneType}


def as_array(cells: Any) -> np.ndarray:
    """Convert to an array in a dtype that kernels can read, without turning numbers into text."""
    if isinstance(cells, np.ma.MaskedArray):
        blank: Any = {"f": np.nan, "m": "NaT", "M": "NaT"}.get(cells.dtype.kind)
        if not np.ma.is_masked(cells):
            cells = cells.data
        else:
            cells = cells.filled(blank) if blank else np.where(cells.mask, blank, cells.data)
    array = np.asarray(cells, dtype=None if hasattr(cells, "__array__") else object)
    dtype = array.dtype
    if dtype.kind == "T":
        return array.astype(object)
    if dtype.kind == "f" and dtype.itemsize not in (4, 8):
        return array.astype(np.float32 if dtype.itemsize < 4 else np.float64)
    if not (dtype.isnative and array.flags.aligned):
        return array.astype(dtype.newbyteorder("="))
    return array


def as_matrix(rows: Any) -> np.ndarray:
    """Like `as_array`, but rows that hold only numbers get a numeric dtype.

    A column whose cells are vectors counts as a list of rows.
    """
    if not isinstance(rows, list | tuple):
        rows = as_array(rows)
        if rows.dtype != object:
            return rows
    if getattr(rows, "ndim", 1) == 1:
        rows = list(rows)
        if len({_layout(row) for row in rows}) == 1 and _layout(rows[0]):
            return as_array(np.array(rows))
    array = as_array(rows)
    if array.ndim != 2 or not array.size or isinstance(array[0, 0], str):
        return array
    numbers = plain_numbers(array.ravel().tolist())
    return array if numbers is None else numbers.reshape(array.shape)


def _layout(row: Any) -> tuple[np.dtype, tuple[int, ...]] | None:
    return (row.dtype, row.shape) if type(row) is np.ndarray and row.dtype != object else None


def object_array(values: list[Any]) -> np.ndarray:
    """Return a 1-D array of these very objects, even if they are sequences."""
    return np.fromiter(values, object, len(values))


def exact_array(values: list[Any]) -> np.ndarray:
    """Put Python values in a 1-D array that rounds none of them."""
    numbers = plain_numbers(values)
    return object_array(values) if numbers is None else numbers


def plain_numbers(cells: list[Any]) -> np.ndarray | None:
    """Convert cells that are all booleans, or all numbers and None, unless one would be rounded."""
    types = set(map(type, cells))
    if types and types <= {bool, np.bool_}:
        return np.fromiter(cells, bool, len(cells))
    if not types <= _NUMBERS:
        return None
    try:
        if types and types <= _INTEGERS:
            return _convert_integers(cells)
        array = np.fromiter(cells, np.float32 if types == {np.float32} else float, len(cells))
    except OverflowError:
        return None
    if types.isdisjoint(_INTEGERS):
        return array
    large = np.flatnonzero(np.abs(array) >= EXACT_INTEGERS)
    return None if any(type(cells[at]) in _INTEGERS for at in large) else array


def _convert_integers(cells: list[Any]) -> np.ndarray:
    try:
        return np.fromiter(cells, np.int64, len(cells))
    except OverflowError:
        return np.fromiter(map(int, cells), np.uint64, len(cells))  # int refuses to wrap around
