"""Copies, samples and packs dense rows.

A *panel* is WIDTH rows stored column by column, so that one column fills a vector.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from skmini._core.jit import kernel, subroutine
from skmini._core.jit import vector as lanes
from skmini._core.jit.vector import COLUMNS_PER_LOAD, WIDTH
from skmini._core.memory import aligned, as_readonly
from skmini._core.parallel import Executor

_VALUES_PER_CHUNK = 1 << 19


@cache
def exact_float(dtype: np.dtype) -> type[np.floating]:
    """Return float32 if it holds every value of a dtype, and otherwise float64."""
    return np.float32 if np.can_cast(dtype, np.float32) else np.float64


def first_indices(n_rows: int) -> np.ndarray:
    """Return `arange(n_rows)` in the type that kernels take."""
    return np.arange(n_rows, dtype=np.int32)


def fill_rows(result: np.ndarray, make: Callable[[slice], Any], executor: Executor) -> np.ndarray:
    """Set `result[part] = make(part)` a chunk of rows at a time; return it read-only."""

    def fill(start: int, stop: int, _: int) -> None:
        result[start:stop] = make(slice(start, stop))

    executor.map(fill, len(result), rows_per_chunk(result))
    result.setflags(write=False)
    return result


def copy_rows(rows: np.ndarray, executor: Executor) -> np.ndarray:
    """Return a read-only C-contiguous copy, in the smaller float type that is exact."""
    return fill_rows(np.empty(rows.shape, exact_float(rows.dtype)), rows.__getitem__, executor)


def kernel_rows(rows: np.ndarray, executor: Executor) -> np.ndarray:
    """Return what `copy_rows` does, but as a view if the rows are already in that form."""
    is_ready = rows.dtype == exact_float(rows.dtype) and rows.flags.c_contiguous
    return as_readonly(rows) if is_ready else copy_rows(rows, executor)


def rows_per_chunk(rows: np.ndarray) -> int:
    """Return how many rows one thread should copy or check at a time."""
    return max(1, _VALUES_PER_CHUNK // rows.shape[1])


def largest_magnitude(values: np.ndarray) -> float:
    """Return `abs(values).max()`, without a copy."""
    return max(float(values.max()), -float(values.min()))


def sample_of(indices: np.ndarray, size: int) -> np.ndarray:
    """Return up to `size` of the indices, in their order, at random but the same each time."""
    n_left_out = len(indices) - size
    if n_left_out <= 0:
        return indices
    arrivals = _arrival_times(1 << size.bit_length())
    n_skipped = (arrivals[:size] * (n_left_out / arrivals[size])).astype(np.intp)
    return indices.take(n_skipped + np.arange(size))


@cache  # seeding a generator takes longer than a small fit
def _arrival_times(count: int) -> np.ndarray:
    """Return rising random numbers. Divided by a later one, they are a sorted uniform sample."""
    return np.random.default_rng(0).standard_exponential(count).cumsum()


def pieces(n_items: int, most: int) -> list[slice]:
    """Return the fewest even slices of at most `most` items that cover `range(n_items)`."""
    if n_items <= most:
        return [slice(0, n_items)] if n_items else []
    size = -(-n_items // -(-n_items // most))
    return [slice(start, start + size) for start in range(0, n_items, size)]


def padded(n_rows: int) -> int:
    """Return a number of rows rounded up to whole panels."""
    return -(-n_rows // WIDTH) * WIDTH


def pack(rows: np.ndarray, indices: np.ndarray, executor: Executor) -> tuple[np.ndarray, ...]:
    """Return `rows[indices]` as panels, and each panel's least and greatest values."""
    n_panels, n_columns = -(-len(indices) // WIDTH), rows.shape[1]
    panels = aligned((n_panels, n_columns, WIDTH), rows.dtype)
    lows, highs = np.empty((2, n_panels, n_columns), rows.dtype)

    def fill(start: int, stop: int, _: int) -> None:
        part = slice(start, stop)
        _pack(rows, indices[start * WIDTH :], panels[part], lows[part], highs[part])

    executor.map(fill, n_panels, 1 + rows_per_chunk(rows) // (2 * WIDTH))
    return panels, lows, highs


@subroutine
def write_panel(rows: np.ndarray, indices: np.ndarray, first: int, panel: np.ndarray) -> None:
    """Fill a panel with the rows from `indices[first]` on. The last also fills any spare lanes."""
    n_columns = rows.shape[1]
    starts = lanes.row_starts(indices, first, len(indices), n_columns)
    for column in range(0, n_columns, COLUMNS_PER_LOAD):
        loaded = lanes.load_across(rows, starts, column, n_columns)
        for at in range(COLUMNS_PER_LOAD):
            if column + at < n_columns:
                lanes.store(panel, (column + at) * WIDTH, loaded[at])


@kernel
def _pack(
    rows: np.ndarray, indices: np.ndarray, panels: np.ndarray, lows: np.ndarray, highs: np.ndarray
) -> None:
    for panel in range(len(panels)):
        write_panel(rows, indices, panel * WIDTH, panels[panel])
        for column in range(rows.shape[1]):
            values = lanes.load(panels, (panel * rows.shape[1] + column) * WIDTH)
            lows[panel, column], highs[panel, column] = lanes.extremes(values)
