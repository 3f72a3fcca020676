"""Copies, converts and samples rows, a chunk at a time."""

from collections.abc import Callable
from functools import cache

import numpy as np

from skmini._core.memory import as_readonly
from skmini._core.parallel import Executor

_CELLS_PER_CHUNK = 1 << 19


@cache
def exact_float(dtype: np.dtype) -> type[np.floating]:
    """Return float32 if it holds every value of a dtype, and otherwise float64."""
    return np.float32 if np.can_cast(dtype, np.float32) else np.float64


def map_rows(
    convert: Callable[[np.ndarray], np.ndarray], rows: np.ndarray, executor: Executor
) -> np.ndarray:
    """Return `convert(rows)` as a read-only C-contiguous array, made a chunk of rows at a time."""
    example = convert(rows[:1])
    return _fill(np.empty((len(rows), *example.shape[1:]), example.dtype), convert, rows, executor)


def copy_rows(rows: np.ndarray, executor: Executor) -> np.ndarray:
    """Return a read-only C-contiguous copy, in the smaller float type that is exact."""
    return _fill(np.empty(rows.shape, exact_float(rows.dtype)), np.asarray, rows, executor)


def _fill(
    result: np.ndarray,
    convert: Callable[[np.ndarray], np.ndarray],
    rows: np.ndarray,
    executor: Executor,
) -> np.ndarray:
    def fill(start: int, stop: int, _: int) -> None:
        result[start:stop] = convert(rows[start:stop])

    executor.map(fill, len(rows), rows_per_chunk(rows))
    result.setflags(write=False)
    return result


def kernel_rows(rows: np.ndarray, executor: Executor) -> np.ndarray:
    """Like `copy_rows`, but a view will do."""
    is_ready = rows.dtype == exact_float(rows.dtype) and rows.flags.c_contiguous
    return as_readonly(rows) if is_ready else copy_rows(rows, executor)


def rows_per_chunk(rows: np.ndarray) -> int:
    """Return how many rows one thread should copy or check at a time."""
    return max(1, _CELLS_PER_CHUNK // rows.shape[1])


def largest_magnitude(values: np.ndarray) -> float:
    """Return `abs(values).max()`, without a copy."""
    return max(float(values.max()), -float(values.min()))


def sample_of(numbers: np.ndarray, size: int) -> np.ndarray:
    """Return up to `size` of the numbers, in their order, at random but the same each time."""
    n_left_out = len(numbers) - size
    if n_left_out <= 0:
        return numbers
    arrivals = _arrival_times(1 << size.bit_length())
    n_skipped = (arrivals[:size] * (n_left_out / arrivals[size])).astype(np.intp)
    return numbers.take(n_skipped + np.arange(size))


@cache  # seeding a generator takes longer than a small fit
def _arrival_times(count: int) -> np.ndarray:
    """Return rising random numbers. Divided by a later one, they are a sorted uniform sample."""
    return np.random.default_rng(0).standard_exponential(count).cumsum()


def pieces(n_items: int, most: int) -> list[slice]:
    """Cut `range(n_items)` into the fewest even slices of at most `most` items."""
    if n_items <= most:
        return [slice(0, n_items)]
    size = -(-n_items // -(-n_items // most))
    return [slice(start, start + size) for start in range(0, n_items, size)]
