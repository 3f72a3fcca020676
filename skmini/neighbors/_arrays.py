"""Array plumbing that the searches share."""

import ctypes
import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from skmini._core.threads import Team

_CACHE_LINE = 64
_CELLS_PER_CHUNK = 1 << 19


def frozen(array: np.ndarray, dtype: Any = None) -> np.ndarray:
    """Return a read-only C-contiguous view or copy, so that a kernel sees one array type."""
    view = np.ascontiguousarray(array, dtype).view()
    view.setflags(write=False)
    return view


@cache
def exact_float(dtype: np.dtype) -> type[np.floating]:
    """Return float32 if it holds every value of a dtype, and otherwise float64."""
    return np.float32 if np.can_cast(dtype, np.float32) else np.float64


def aligned(shape: tuple[int, ...], dtype: Any = np.float64) -> np.ndarray:
    """Like `np.empty`, starting on a cache line: a vector that straddles two loads slowly."""
    space = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + _CACHE_LINE, np.uint8)
    address = ctypes.addressof(ctypes.c_char.from_buffer(space))  # `space.ctypes` is slow
    return np.ndarray(shape, dtype, space, -address % _CACHE_LINE)


def map_rows(
    convert: Callable[[np.ndarray], np.ndarray], rows: np.ndarray, team: Team
) -> np.ndarray:
    """Return `convert(rows)` as a read-only C-contiguous array, made a chunk of rows at a time."""
    example = convert(rows[:1])
    return _fill(np.empty((len(rows), *example.shape[1:]), example.dtype), convert, rows, team)


def copy_rows(rows: np.ndarray, team: Team) -> np.ndarray:
    """Return a read-only C-contiguous copy, in the smaller float type that is exact."""
    return _fill(np.empty(rows.shape, exact_float(rows.dtype)), np.asarray, rows, team)


def _fill(
    result: np.ndarray, convert: Callable[[np.ndarray], np.ndarray], rows: np.ndarray, team: Team
) -> np.ndarray:
    def fill(start: int, stop: int, _: int) -> None:
        result[start:stop] = convert(rows[start:stop])

    team.map(fill, len(rows), rows_per_chunk(rows))
    result.setflags(write=False)
    return result


def kernel_rows(rows: np.ndarray, team: Team) -> np.ndarray:
    """Like `copy_rows`, but a view will do."""
    is_ready = rows.dtype == exact_float(rows.dtype) and rows.flags.c_contiguous
    return frozen(rows) if is_ready else copy_rows(rows, team)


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


def offsets_of(counts: np.ndarray) -> np.ndarray:
    """Return where each of several consecutive runs starts, and where the last one ends."""
    offsets = np.zeros(len(counts) + 1, np.intp)
    np.cumsum(counts, out=offsets[1:])
    return offsets


def owners_of(offsets: np.ndarray) -> np.ndarray:
    """Return the run that each entry belongs to."""
    return np.arange(len(offsets) - 1).repeat(offsets[1:] - offsets[:-1])


def ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Concatenate `arange(start, start + count)` for each start and count."""
    offsets = offsets_of(counts)
    return np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(counts)


def interleave(parts: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Join run i of each of several parts, given their offsets.

    Returns the new offsets, and the order in which to take the parts' concatenated entries.
    """
    counts = np.diff(parts)
    starts = offsets_of(counts.ravel())[:-1].reshape(counts.shape)
    return offsets_of(counts.sum(axis=0)), ranges(starts.T.ravel(), counts.T.ravel())
