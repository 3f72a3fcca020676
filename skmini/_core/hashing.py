"""The hash table of the kernels: open addressing over 64-bit keys."""

import numpy as np

from skmini._core.jit import inline, unsigned

EMPTY = -1

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


@inline
def mix(key: int) -> int:
    """Return a uint64 hash of a uint64 key. Its upper half depends on all the key's bits."""
    half = unsigned(32)
    mixed = np.multiply(key ^ (key >> half), _GOLDEN_RATIO)
    return np.multiply(mixed ^ (mixed >> half), _GOLDEN_RATIO)


@inline
def find_slot(slots: np.ndarray, keys: np.ndarray, key: int) -> int:
    """Return the slot that holds a key's position in `keys`, or the EMPTY one where it belongs.

    The number of slots must be a power of two, and one at least must be EMPTY.
    """
    mask = unsigned(len(slots) - 1)
    slot = (mix(key) >> unsigned(32)) & mask
    while slots[slot] != EMPTY and keys[unsigned(slots[slot])] != key:
        slot = (slot + unsigned(1)) & mask
    return slot
