"""Stores columns as SORTED, several at a time."""

import numpy as np

from skmini._core.jit import kernel, unsigned
from skmini.tree._growth.records import NO_RANK, RANK_SHIFT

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


def sort_numbers(lists: np.ndarray) -> np.ndarray:
    """Turn each row of `lists`, a column from `copy_columns`, into sorted entries.

    Returns each column's rank for missing cells.
    """
    values = lists.view(np.float64)
    rows = _nearly_sorted_rows(lists)
    values = values.take(rows + np.arange(0, lists.size, lists.shape[1])[:, None])
    for column in (values[:, 1:] < values[:, :-1]).any(axis=1).nonzero()[0]:
        order = values[column].argsort(kind="stable")  # quick where little is out of place
        rows[column], values[column] = rows[column].take(order), values[column].take(order)
    lists[:, 0] = 0
    lists[:, 1:] = values[:, 1:] != values[:, :-1]
    lists.cumsum(axis=1, out=lists)
    missing_ranks = np.where(values[:, -1] == np.inf, lists[:, -1], NO_RANK)
    lists <<= RANK_SHIFT
    lists |= rows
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


def sort_codes(codes: np.ndarray, lists: np.ndarray) -> None:
    """Write each row of `codes`, a column of categories, as sorted entries."""
    lists[:] = codes + 1
    lists <<= RANK_SHIFT
    lists |= np.arange(lists.shape[1])
    lists.sort()
