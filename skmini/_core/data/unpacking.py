"""Reads a long list of rows of Python numbers through `marshal`.

marshal writes each cell's exact type and value in one pass, several times faster than NumPy reads
the values alone. In its format 2, a list or a tuple is a tag, a 32-bit length and its items; a
number is a tag and its little-endian bytes; and None, True and False are bare tags.
"""

import marshal
from typing import Any

import numpy as np

from skmini._core.jit import inline, kernel, signed, unsigned

_FORMAT, _HEADER_BYTES = 2, 5
_LIST, _TUPLE, _FLOAT, _INT32, _NONE, _TRUE, _FALSE = b"[(giNTF"
_HAS_FLOAT, _HAS_INT, _HAS_BOOL = 1, 2, 4
_CELLS_PER_CHUNK = 1 << 16  # whose bytes stay in the cache


def unpack_rows(rows: list[Any] | tuple[Any, ...], width: int) -> np.ndarray | None:
    """Convert lists or tuples of booleans, or of floats, 32-bit ints and None; else give None."""
    matrix, found = np.empty((len(rows), width)), 0
    step = max(1, _CELLS_PER_CHUNK // width)
    for start in range(0, len(rows), step):
        try:
            packed = marshal.dumps(rows[start : start + step], _FORMAT)
        except ValueError:  # a type that marshal does not know
            return None
        block = matrix[start : start + step]
        kinds = _unpack(np.frombuffer(packed, np.uint8), block, block.view(np.uint64))
        found |= kinds
        if not kinds or found > _HAS_BOOL:
            return None
    return matrix.astype({_HAS_INT: np.int64, _HAS_BOOL: bool}.get(found, np.float64), copy=False)


@kernel
def _unpack(packed: np.ndarray, matrix: np.ndarray, bits: np.ndarray) -> int:
    """Fill `matrix`, whose cells `bits` also views, from a marshalled list of as many rows.

    Returns the kinds of cell found, or 0 at the first thing that is no such cell or row.
    """
    at, found = _HEADER_BYTES, 0
    for row in range(matrix.shape[0]):
        if packed[at] != _LIST and packed[at] != _TUPLE:
            return 0
        if signed(_four_bytes(packed, at + 1)) != matrix.shape[1]:
            return 0
        at += _HEADER_BYTES
        for column in range(matrix.shape[1]):
            tag = packed[at]
            if tag == _FLOAT:
                low, high = _four_bytes(packed, at + 1), _four_bytes(packed, at + 5)
                bits[row, column] = low | high << unsigned(32)
                at, found = at + 9, found | _HAS_FLOAT
            elif tag == _INT32:
                matrix[row, column] = (signed(_four_bytes(packed, at + 1)) ^ 2**31) - 2**31
                at, found = at + 5, found | _HAS_INT
            elif tag == _NONE:
                matrix[row, column] = np.nan
                at, found = at + 1, found | _HAS_FLOAT
            elif (tag == _TRUE) | (tag == _FALSE):
                matrix[row, column] = tag == _TRUE
                at, found = at + 1, found | _HAS_BOOL
            else:
                return 0
    return found


@inline
def _four_bytes(packed: np.ndarray, at: int) -> int:
    value = unsigned(0)
    for place in range(4):
        value |= unsigned(packed[unsigned(at + place)]) << unsigned(8 * place)
    return value
