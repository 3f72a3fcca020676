"""Puts rows in kd-tree order, so that every aligned run of 2**i leaves fills a compact box.

The order affects speed alone: whoever uses it measures the boxes afterwards.
"""

import numpy as np

from skmini._core.jit import inline, kernel, unsigned
from skmini._core.parallel import Executor

_CELLS_PER_SUBTREE = 1 << 19  # what one thread orders to the end while it is in its cache
_ROWS_PER_SUBTREE = 1 << 15


def kd_order(
    rows: np.ndarray, chosen: np.ndarray, leaf_size: int, executor: Executor
) -> np.ndarray:
    """Return the row numbers `chosen`, halved again and again along the widest column."""
    keys = chosen.astype(np.int64)
    size = leaf_size << (-(-len(keys) // leaf_size) - 1).bit_length()
    subtree = max(min(_ROWS_PER_SUBTREE, _CELLS_PER_SUBTREE // rows.shape[1]), 2 * leaf_size)
    if len(keys) > subtree // 2:
        subtree = min(subtree, max(size // 4, leaf_size))  # enough of them to share out

    def split(start: int, stop: int, _: int) -> None:
        _halve_nodes(rows, keys[start:stop], size)

    def finish(start: int, stop: int, _: int) -> None:
        for level in range((size // leaf_size).bit_length() - 1):
            _halve_nodes(rows, keys[start:stop], size >> level)

    while size > subtree:
        executor.map(split, len(keys), size)
        size //= 2
    executor.map(finish, len(keys), max(size, 1))
    return keys.astype(np.int32)


def _halve_nodes(rows: np.ndarray, keys: np.ndarray, size: int) -> None:
    """Move the lower half of each run of `size` keys to its front. The last run may be short."""
    half, whole = size // 2, len(keys) - len(keys) % size
    if len(keys) - whole <= half:
        keys = keys[:whole]
    _write_keys(rows, keys, size, np.empty(rows.shape[1]))
    keys[:whole].reshape(-1, size).partition(half)
    if len(keys) > whole:
        keys[whole:].partition(half)


@kernel
def _write_keys(rows: np.ndarray, keys: np.ndarray, size: int, spreads: np.ndarray) -> None:
    """Fill the upper 32 bits of each key from the widest column of its run of `size` keys.

    The lower 32 bits are a row number. Width is the summed roots of the gaps between a sample of
    rows: outliers, which a split at the median does little about, hardly sway it.
    """
    n_columns = rows.shape[1]
    for start in range(0, len(keys), size):
        stop = min(start + size, len(keys))
        stride = max(1, (stop - start) // min(8 + size // 32, 128))
        for column in range(n_columns):
            spreads[column] = 0.0
        row = np.uint32(keys[start] & 0xFFFFFFFF)
        for at in range(start + stride, stop, stride):
            previous, row = row, np.uint32(keys[at] & 0xFFFFFFFF)
            for column in range(n_columns):
                gap = np.float64(rows[row, column]) - rows[previous, column]
                spreads[column] += _rough_root(abs(gap))
        widest, spread = unsigned(0), spreads[0]
        for column in range(n_columns):
            if spreads[column] > spread:
                widest, spread = unsigned(column), spreads[column]

        origin, scale = np.float64(rows[row, widest]), 1 / (spread * spread + 1e-290)
        for at in range(unsigned(start), unsigned(stop)):
            row = np.uint32(keys[at] & 0xFFFFFFFF)
            bits = np.int64(np.float32((rows[row, widest] - origin) * scale).view(np.int32))
            keys[at] = (bits ^ (bits >> 31 & 0x7FFFFFFF)) << 32 | row  # rises with the float


@inline
def _rough_root(value: float) -> float:
    """Return the square root within 7%, by halving the exponent."""
    return np.int64((np.float64(value).view(np.int64) >> 1) + (1023 << 51)).view(np.float64)
