"""Finds the distinct values of a column in one pass."""

import numpy as np

from skmini._core.hashing import EMPTY, find_slot
from skmini._core.jit import kernel
from skmini._core.memory import as_readonly

# Sorting this few takes less time than loading the kernel.
_FEW = 2048
_CHUNK = 1 << 21


def factorize(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `(distinct, codes)`, in no set order, such that `distinct[codes]` equals `values`.

    Numbers are compared by their bits and objects by identity, so equal values may repeat.
    """
    if values.dtype.kind in "US" or (len(values) <= _FEW and values.dtype != object):
        return np.unique(values, return_inverse=True)
    if len(values) <= _FEW:
        return values, np.arange(len(values))

    codes = np.empty(len(values), np.int32)
    slots = np.full(4 * _FEW, EMPTY, np.int32)
    keys, first_rows = np.empty(_FEW, np.uint64), np.empty(_FEW, np.int64)
    n_distinct = 0
    for start in range(0, len(values), _CHUNK):
        chunk = _as_keys(values[start : start + _CHUNK])
        done = 0
        while done < len(chunk):
            if n_distinct == len(keys):
                slots = np.full(4 * len(slots), EMPTY, np.int32)
                keys, first_rows = np.tile(keys, 4), np.tile(first_rows, 4)
                known = _as_keys(keys[:n_distinct].copy())
                unused = np.empty(n_distinct, np.int32), np.empty(n_distinct, np.int64)
                _number_keys(known, 0, slots, keys, 0, *unused)
            row = start + done
            n_read, n_distinct = _number_keys(
                chunk[done:], row, slots, keys, n_distinct, codes[row:], first_rows
            )
            done += n_read
    return values[first_rows[:n_distinct]], codes


def _as_keys(values: np.ndarray) -> np.ndarray:
    if values.dtype == object:
        # The bytes of an object array are addresses. Readers of CSV files share one object among
        # equal strings, so this leaves few of them for Python to hash.
        values = np.frombuffer(values.tobytes(), np.uintp)
    wide = np.float64 if values.dtype.kind == "f" else np.int64
    return as_readonly(values, wide).view(np.uint64)


@kernel
def _number_keys(
    incoming: np.ndarray,
    first_row: int,
    slots: np.ndarray,
    keys: np.ndarray,
    n_keys: int,
    codes: np.ndarray,
    first_rows: np.ndarray,
) -> tuple[int, int]:
    """Write each incoming key's position in `keys` to `codes`, appending the new ones.

    `slots` is an open-addressing hash table of those positions. Stops early when `keys` is full.
    Returns the number of keys read and the new `n_keys`.
    """
    for row in range(len(incoming)):
        key = incoming[row]
        slot = find_slot(slots, keys, key)
        if slots[slot] == EMPTY:
            if n_keys == len(keys):
                return row, n_keys
            slots[slot], keys[n_keys], first_rows[n_keys] = n_keys, key, first_row + row
            n_keys += 1
        codes[row] = slots[slot]
    return len(incoming), n_keys
