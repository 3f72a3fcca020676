"""NumPy stand-ins for the recommender's intrinsics, which cannot run with compilation off.

They also state what each intrinsic must compute: the real ones are tested against them.
"""

import sys

import numpy as np

from skmini._core.jit import arrays as _lanes
from skmini._core.jit.arrays import GRADE_WIDTH, MOST_BYTES, WIDTH

_BITS = 1 << np.arange(WIDTH)


def _block(array, start, count=WIDTH):
    assert 0 <= start <= len(array) - count
    return array[start : start + count]


def count_bits(word):
    return int(word).bit_count()


def compare(values, start, bound):
    block = _block(values, start)
    return int(_BITS @ (block > bound)), int(_BITS @ (block < bound))


def reaching(grades, start, bound):
    return int((1 << np.arange(GRADE_WIDTH)) @ (_block(grades, start, GRADE_WIDTH) >= bound))


def pack(source, start, mask, target, position):
    marked = _block(source, start)[(mask & _BITS) > 0]
    _block(target, position)[: len(marked)] = marked


def list_lanes(mask, first, target, position):
    pack(first + np.arange(WIDTH), 0, mask, target, position)


def scale(source, start, factor, target, position):
    _block(target, position)[:] = _block(source, start).astype(np.int64) * factor


def combine_rows(table, first, rows, factors, n, out, width):
    cells = table[rows[:n], first : first + width].astype(out.dtype)
    _block(out, 0, width)[:] = (factors[:n, None] * cells).sum(axis=0)


def dot(left, right, n):
    return left[:n] @ right[:n]


def dot_bytes(values, low, high, n):
    assert n % (2 * WIDTH) == 0 and n <= MOST_BYTES
    return values[:n] @ (low[:n] + 65536 * high[:n].astype(np.int64))


def prefetch(values, position):
    pass


STAND_INS = (
    count_bits,
    compare,
    reaching,
    pack,
    list_lanes,
    scale,
    combine_rows,
    dot,
    dot_bytes,
    prefetch,
)


def install():
    """Put the stand-ins in place of the intrinsics, wherever those were imported."""
    modules = [module for name, module in sys.modules.items() if "skmini.recommender." in name]
    for function in STAND_INS:
        real = getattr(_lanes, function.__name__)
        for module in modules:
            if getattr(module, function.__name__, None) is real:
                setattr(module, function.__name__, function)
