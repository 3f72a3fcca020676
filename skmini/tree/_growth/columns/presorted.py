"""Stores columns as PRESORTED, several at a time."""

import numpy as np

from skmini._core.jit import kernel, unsigned
from skmini.tree._growth.records import NO_RANK
from skmini.tree._model.tree import LOW_BITS

_ROWS_PER_PASS = 512


@kernel
def copy_columns(numbers: np.ndarray, positions: np.ndarray, values: np.ndarray) -> None:
    """Copy columns to the rows of `values`, with infinity for a missing cell and 0 for -0.

    A pass takes a few rows of each column, so a table stored row by row is fetched only once.
    """
    for first in range(0, len(numbers), _ROWS_PER_PASS):
        cells = numbers[first : first + _ROWS_PER_PASS]
        for at in range(len(positions)):
            position, copied = unsigned(positions[at]), values[at, first:]
            for row in range(len(cells)):
                value = np.float64(cells[row, position])
                copied[row] = value + 0.0 if value == value else np.inf


def sort_numbers(indices: np.ndarray) -> np.ndarray:
    """Turn each row of `indices`, a column from `copy_columns`, into sorted entries.

    Returns each column's rank for missing cells.
    """
    values = indices.view(np.float64)
    rows = _nearly_sorted_rows(indices)
    values = values.take(rows + np.arange(0, indices.size, indices.shape[1])[:, None])
    for column in (values[:, 1:] < values[:, :-1]).any(axis=1).nonzero()[0]:
        order = values[column].argsort(kind="stable")  # quick where little is out of place
        rows[column], values[column] = rows[column].take(order), values[column].take(order)
    indices[:, 0] = 0
    indices[:, 1:] = values[:, 1:] != values[:, :-1]
    indices.cumsum(axis=1, out=indices)
    missing_ranks = np.where(values[:, -1] == np.inf, indices[:, -1], NO_RANK)
    indices <<= LOW_BITS
    indices |= rows
    return missing_ranks


def _nearly_sorted_rows(bits: np.ndarray) -> np.ndarray:
    """Return each column's rows in the order of their values' leading bits.

    Each row's number replaces its value's last bits: sorting is several times quicker than argsort.
    """
    n_rows = bits.shape[1]
    row_mask = (1 << n_rows.bit_length()) - 1
    keys = bits >> 63
    keys &= 2**63 - 1
    keys ^= bits  # negative floats, as integers, are in reverse order until flipped
    keys &= ~row_mask
    keys |= np.arange(n_rows)
    keys.sort()
    keys &= row_mask
    return keys


def sort_codes(codes: np.ndarray, indices: np.ndarray) -> None:
    """Write each row of `codes`, a column of categories, as sorted entries."""
    indices[:] = codes + 1
    indices <<= LOW_BITS
    indices |= np.arange(indices.shape[1])
    indices.sort()
