"""Puts Python values in arrays, without rounding a number or reading text as one."""

import marshal
from functools import reduce
from itertools import groupby
from operator import iadd
from typing import Any

import numpy as np

EXACT_INTEGERS = 2**53  # float64 holds every whole number up to here

# In marshal's format 2, a list or tuple is a header and its items, and a number is a tag and its
# bytes. Integers wider than 32 bits have another tag.
_FORMAT, _HEADER_BYTES = 2, 5
_PACKED: dict[type, tuple[int, np.dtype]] = {
    float: (ord("g"), np.dtype("<f8")),
    int: (ord("i"), np.dtype("<i4")),
}
_FEW_ROWS = 32


def as_array(cells: Any) -> np.ndarray:
    """Convert to an array in a dtype that kernels can read, without turning numbers into text."""
    if isinstance(cells, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(cells), None, cells.data)  # type: ignore[call-overload]
    array = np.asarray(cells, dtype=None if hasattr(cells, "__array__") else object)
    dtype = array.dtype
    if dtype.kind == "T":
        return array.astype(object)
    if dtype.kind == "f" and dtype.itemsize not in (4, 8):
        return array.astype(np.float64)
    if not (dtype.isnative and array.flags.aligned):
        return array.astype(dtype.newbyteorder("="))
    return array


def plain_numbers(cells: list[Any]) -> np.ndarray | None:
    """Convert cells that are all ints and floats; None if they are not, or would be rounded."""
    types = set(map(type, cells))
    if types in ({int}, {float}):
        try:
            return np.fromiter(cells, np.int64 if int in types else np.float64, len(cells))
        except OverflowError:
            return None
    if not types <= {int, float, np.int64, np.float64}:
        return None
    array = np.array(cells)
    if array.dtype.kind == "f":
        large = np.flatnonzero(np.abs(array) >= EXACT_INTEGERS)
        return array if all(isinstance(cells[at], float) for at in large) else None
    return None if array.dtype == object else array


def exact_array(values: list[Any]) -> np.ndarray:
    """Put Python strings, booleans or numbers in an array that rounds none of them."""
    if values and all(isinstance(value, bool) for value in values):
        return np.array(values)
    if values and all(type(value) is int for value in values):
        for dtype in (np.int64, np.uint64):
            if np.iinfo(dtype).min <= min(values) and max(values) <= np.iinfo(dtype).max:
                return np.array(values, dtype)
    numbers = plain_numbers(values)
    return np.array(values, dtype=object) if numbers is None else numbers


def as_matrix(rows: Any) -> np.ndarray:
    """Like `as_array`, but a table of Python ints and floats gets a numeric dtype."""
    if isinstance(rows, list) and rows and _may_hold_numbers(rows[0]):
        if len(rows) > _FEW_ROWS and (matrix := _unpack_rows(rows)) is not None:
            return matrix
        if set(map(type, rows)) <= {list, tuple} and len(set(map(len, rows))) == 1:
            numbers = plain_numbers(reduce(iadd, rows, []))
            return as_array(rows) if numbers is None else numbers.reshape(len(rows), -1)
    array = as_array(rows)
    if array.dtype != object or array.ndim != 2 or not array.size or isinstance(array[0, 0], str):
        return array
    numbers = plain_numbers(array.ravel().tolist())
    return array if numbers is None else numbers.reshape(array.shape)


def _may_hold_numbers(row: Any) -> bool:
    return type(row) in (list, tuple) and len(row) > 0 and not isinstance(row[0], str)


def _unpack_rows(rows: list[Any]) -> np.ndarray | None:
    """Convert rows whose cells are ints and floats, laid out like the first row's; else None.

    marshal writes each cell's exact type and value in one pass, several times faster than NumPy
    reads the values alone. Every header and tag is checked, so any other row is noticed.
    """
    kinds = list(map(type, rows[0]))
    if not _PACKED.keys() >= set(kinds):
        return None
    try:
        packed = np.frombuffer(marshal.dumps(rows, _FORMAT), np.uint8, offset=_HEADER_BYTES)
    except ValueError:  # a later cell is of a type that marshal does not know
        return None
    runs = [(*_PACKED[kind], len(list(run))) for kind, run in groupby(kinds)]
    row_bytes = _HEADER_BYTES + sum(count * (1 + dtype.itemsize) for _, dtype, count in runs)
    if len(packed) != len(rows) * row_bytes:
        return None
    records = packed.reshape(len(rows), row_bytes)
    if not all((header == header[0]).all() for header in records.T[:_HEADER_BYTES]):
        return None
    matrix = np.empty((len(rows), len(kinds)), np.float64 if float in kinds else np.int64)
    start, column = _HEADER_BYTES, 0
    for tag, dtype, count in runs:
        cell = np.dtype([("tag", np.uint8), ("value", dtype)])
        cells = records[:, start : start + count * cell.itemsize].view(cell)
        if (cells["tag"] != tag).any():
            return None
        matrix[:, column : column + count] = cells["value"]
        start, column = start + count * cell.itemsize, column + count
    return matrix
