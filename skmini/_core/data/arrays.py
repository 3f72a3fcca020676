"""Puts Python values in arrays, without rounding a number or reading text as one."""

from contextlib import suppress
from types import NoneType
from typing import Any

import numpy as np

from skmini._core.data.unpacking import unpack_rows

EXACT_INTEGERS = 2**53  # float64 holds every whole number up to here

_FEW_CELLS = 4096  # too few to be worth loading a kernel
_INTEGERS = {int, *(np.dtype(code).type for code in np.typecodes["AllInteger"])}
_NUMBERS = {*_INTEGERS, float, np.float32, np.float64, NoneType}


def as_array(cells: Any) -> np.ndarray:
    """Convert to an array in a dtype that kernels can read, without turning numbers into text."""
    if isinstance(cells, np.ma.MaskedArray):
        blank: Any = np.nan if cells.dtype.kind == "f" else None
        cells = np.where(cells.mask, blank, cells.data) if np.ma.is_masked(cells) else cells.data
    array = np.asarray(cells, dtype=None if hasattr(cells, "__array__") else object)
    dtype = array.dtype
    if dtype.kind == "T":
        return array.astype(object)
    if dtype.kind == "f" and dtype.itemsize not in (4, 8):
        return array.astype(np.float64)
    if not (dtype.isnative and array.flags.aligned):
        return array.astype(dtype.newbyteorder("="))
    return array


def as_matrix(rows: Any) -> np.ndarray:
    """Like `as_array`, but rows that hold only numbers get a numeric dtype."""
    if isinstance(rows, (list, tuple)) and rows and (matrix := _stack_rows(rows)) is not None:
        return as_array(matrix)
    array = as_array(rows)
    if array.dtype != object or array.ndim != 2 or not array.size or isinstance(array[0, 0], str):
        return array
    numbers = plain_numbers(array.ravel().tolist())
    return array if numbers is None else numbers.reshape(array.shape)


def plain_numbers(cells: list[Any]) -> np.ndarray | None:
    """Convert cells that are all booleans, or all numbers and None, unless one would be rounded."""
    if _is_worth_unpacking(cells, 1) and (row := unpack_rows([cells], len(cells))) is not None:
        return row[0]
    return _convert_cells(cells)


def exact_array(values: list[Any]) -> np.ndarray:
    """Put Python strings, booleans or numbers in an array that rounds none of them."""
    numbers = _convert_cells(values)
    return np.array(values, dtype=object) if numbers is None else numbers


def _stack_rows(rows: list[Any] | tuple[Any, ...]) -> np.ndarray | None:
    """Convert rows that are all alike without first making an array of their cells as objects."""
    first = rows[0]
    if type(first) is np.ndarray and first.dtype.kind in "biuf":
        with suppress(TypeError, ValueError):  # raised for rows of another dtype or shape
            if set(map(type, rows)) == {np.ndarray} and len(set(map(len, rows))) == 1:
                return np.concatenate(rows, casting="no").reshape(len(rows), *first.shape)
    if type(first) in (list, tuple) and _is_worth_unpacking(first, len(rows)):
        return unpack_rows(rows, len(first))
    return None


def _is_worth_unpacking(row: Any, n_rows: int) -> bool:
    return n_rows * len(row) > _FEW_CELLS and type(row[0]) in (float, int, bool, NoneType)


def _convert_cells(cells: list[Any]) -> np.ndarray | None:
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
