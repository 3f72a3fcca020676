"""Arrays with the spare elements that SIMD kernels read past the end."""

import numpy as np

from skmini._core.jit.masks import WIDE


def padded(size: int) -> int:
    """Return the length of an array that holds `size` values and a block to spare after them."""
    return size + WIDE


def with_padding(values: np.ndarray) -> np.ndarray:
    """Return a copy with a block of zeros after each row."""
    padding = np.zeros((*values.shape[:-1], padded(0)), values.dtype)
    return np.concatenate([values, padding], axis=-1)
