"""What SIMD loops need of the arrays that they work on."""

import math

import numpy as np

from skmini.recommender._lanes import WIDTH

CACHE_LINE = 64  # bytes


def padded(size: int) -> int:
    """Return the length of an array that holds `size` values and the block to spare after them."""
    return size + WIDTH


def with_padding(values: np.ndarray) -> np.ndarray:
    """Return a copy with a block of zeros after each row."""
    padding = np.zeros((*values.shape[:-1], WIDTH), values.dtype)
    return np.concatenate([values, padding], axis=-1)


def aligned_zeros(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """Return zeros that start on a cache line: a load that straddles two takes twice as long."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    cells = np.zeros(size + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, cells, -cells.__array_interface__["data"][0] % CACHE_LINE)
