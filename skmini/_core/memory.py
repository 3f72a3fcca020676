"""Arrays in the forms that kernels work best with."""

import ctypes
import math
from collections.abc import Callable
from typing import Any

import numpy as np

CACHE_LINE = 64  # bytes


def as_readonly(array: np.ndarray, dtype: Any = None) -> np.ndarray:
    """Return a read-only C-contiguous view or copy, so that a kernel sees one array type."""
    view = np.ascontiguousarray(array, dtype).view()
    view.setflags(write=False)
    return view


def aligned(
    shape: tuple[int, ...], dtype: Any = np.float64, make: Callable[..., np.ndarray] = np.empty
) -> np.ndarray:
    """Like `np.empty`, starting on a cache line: a vector that straddles two loads slowly."""
    space = make(math.prod(shape) * np.dtype(dtype).itemsize + CACHE_LINE, np.uint8)
    address = ctypes.addressof(ctypes.c_char.from_buffer(space.data))  # `space.ctypes` is slow
    return np.ndarray(shape, dtype, space, -address % CACHE_LINE)


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Like `np.zeros`, starting on a cache line."""
    return aligned(shape, dtype, np.zeros)
