"""The arrays that kernels work in: padded for SIMD, and kept between calls."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

import numpy as np

from skmini._core.jit.arrays import GRADE_WIDTH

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
