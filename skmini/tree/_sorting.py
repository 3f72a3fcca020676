"""Stores columns as SORTED, and sorts inside kernels, where NumPy's sort cannot be called."""

from typing import NamedTuple

import numpy as np

from skmini._core.jit import inline, kernel, signed, subroutine, unsigned
from skmini.tree._records import NO_RANK, RANK_SHIFT

_ROWS_PER_PASS = 512
_NARROWEST = 1e-290  # a range that any count can be divided by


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


class Sorter(NamedTuple):
    """Scratch arrays for `sort_values`."""

    ordered: np.ndarray  # the values that were sorted last
    bucket_starts: np.ndarray


def make_sorter(n_values: int) -> Sorter:
    """Allocate for up to `n_values` at a time."""
    return Sorter(np.empty(n_values), np.empty(n_values + 1, np.int64))


@subroutine
def sort_values(sorter: Sorter, values: np.ndarray, rows: np.ndarray, entries: np.ndarray) -> None:
    """Write the entries of some rows, ranked from 0 by their values. Infinity is missing.

    The values are dealt into as many buckets of equal width, and one for the missing, which leaves
    most of them near their places.
    """
    n_values = len(values)
    ordered, starts = sorter.ordered[:n_values], sorter.bucket_starts
    low, high, starts[n_values] = np.inf, -np.inf, 0
    for at in range(n_values):
        low = values[at] if values[at] < low else low
        high = values[at] if high < values[at] < np.inf else high
        starts[at] = 0
    scale = (n_values - 1) / max(high / 2 - low / 2, _NARROWEST)  # halves cannot overflow

    for at in range(n_values):
        starts[_bucket(values[at], low, scale, n_values)] += 1
    start = fullest = 0
    for bucket in range(n_values + 1):
        size, starts[bucket] = starts[bucket], start
        start, fullest = start + size, max(fullest, size)
    for at in range(n_values):
        bucket = _bucket(values[at], low, scale, n_values)
        place = unsigned(starts[bucket])
        ordered[place], entries[place] = values[at], rows[at]
        starts[bucket] += 1
    shell_sort(ordered, entries, fullest)

    rank = 0
    for at in range(1, n_values):
        rank += signed(ordered[at] != ordered[at - 1])
        entries[at] |= rank << RANK_SHIFT


@inline
def _bucket(value: float, low: float, scale: float, n_values: int) -> int:
    return unsigned((value / 2 - low / 2) * scale if value < np.inf else float(n_values))


@subroutine
def shell_sort(keys: np.ndarray, passengers: np.ndarray, reach: int) -> None:
    """Sort keys that are all less than `reach` from their places, and `passengers` along."""
    gap = 1
    while 8 * gap < reach:
        gap = 9 * gap // 4 + 2
    while gap:
        _insertion_sort(keys, passengers, gap)
        gap = (4 * gap - 5) // 9 if gap > 1 else 0


@inline
def _insertion_sort(keys: np.ndarray, passengers: np.ndarray, gap: int) -> None:
    for start in range(gap, len(keys)):
        at, key, passenger = start, keys[unsigned(start)], passengers[unsigned(start)]
        while at >= gap and keys[unsigned(at - gap)] > key:
            keys[unsigned(at)] = keys[unsigned(at - gap)]
            passengers[unsigned(at)] = passengers[unsigned(at - gap)]
            at -= gap
        keys[unsigned(at)], passengers[unsigned(at)] = key, passenger
