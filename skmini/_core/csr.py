"""Lists of uneven length, stored end to end: run i has the entries offsets[i]:offsets[i + 1]."""

from collections.abc import Sequence

import numpy as np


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
