"""The arrays that kernels work in: padded and aligned for SIMD, and kept between calls."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

import numpy as np

from skmini.recommender._lanes import GRADE_WIDTH

CACHE_LINE = 64  # bytes

Scratch = TypeVar("Scratch")


class Pool(Generic[Scratch]):
    """Lends scratch space to one thread at a time. Making it takes longer than a small query."""

    def __init__(self, make: Callable[[], Scratch]) -> None:
        self._make = make
        self._idle: list[Scratch] = []

    @contextmanager
    def borrow(self) -> Iterator[Scratch]:
        """Yield idle or new space. An error may leave it dirty, and then it is not taken back."""
        try:
            scratch = self._idle.pop()
        except IndexError:
            scratch = self._make()
        yield scratch
        self._idle.append(scratch)


def padded(size: int) -> int:
    """Return the length of an array that holds `size` values and a block to spare after them."""
    return size + GRADE_WIDTH


def with_padding(values: np.ndarray) -> np.ndarray:
    """Return a copy with a block of zeros after each row."""
    padding = np.zeros((*values.shape[:-1], padded(0)), values.dtype)
    return np.concatenate([values, padding], axis=-1)


def aligned_zeros(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """Return zeros that start on a cache line: a load that straddles two takes twice as long."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    cells = np.zeros(size + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, cells, -cells.__array_interface__["data"][0] % CACHE_LINE)
