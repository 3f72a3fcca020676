"""Array plumbing that the searches share."""

import math
from collections.abc import Callable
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


def exact_float(dtype: np.dtype) -> type[np.floating]:
    """Return float32 if it holds every value of a dtype, and otherwise float64."""
    return np.float32 if np.can_cast(dtype, np.float32) else np.float64


def aligned(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Like `np.empty`, starting on a cache line: a vector that straddles two loads slowly."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    space = np.empty(size + _CACHE_LINE, np.uint8)
    start = -space.ctypes.data % _CACHE_LINE
    return space[start : start + size].view(dtype).reshape(shape)


def map_rows(
    convert: Callable[[np.ndarray], np.ndarray], rows: np.ndarray, team: Team, dtype: Any = None
) -> np.ndarray:
    """Return `convert(rows)` as a new C-contiguous array, made a chunk of rows at a time."""
    example = convert(rows[:1])
    result = np.empty((len(rows), *example.shape[1:]), dtype or example.dtype)

    def fill(start: int, stop: int, _: int) -> None:
        result[start:stop] = convert(rows[start:stop])

    team.map(fill, len(rows), rows_per_chunk(rows))
    return result


def copy_rows(rows: np.ndarray, team: Team) -> np.ndarray:
    """Return a read-only C-contiguous copy, in the smaller float type that is exact."""
    return frozen(map_rows(lambda part: part, rows, team, exact_float(rows.dtype)))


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
    """Return up to `size` of the numbers, in a random order that is the same each time."""
    return np.random.default_rng(0).choice(numbers, min(size, len(numbers)), replace=False)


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
