"""NumPy stand-ins for the SIMD intrinsics, which cannot run with compilation off.

They also state what each intrinsic must compute: the real ones are tested against them.
"""

import sys

import numpy as np

from skmini._core.jit import dot as dot_module
from skmini._core.jit import integer_dot, masks, vector
from skmini._core.jit.integer_dot import BYTE_OFFSET, PAIRS_AT_ONCE, TILE_QUERIES, TILE_ROWS
from skmini._core.jit.masks import WIDE
from skmini._core.jit.vector import COLUMNS_PER_LOAD, WIDTH


class Lanes(np.ndarray):
    """Like registers, these overflow and divide by zero without a warning."""

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        with np.errstate(all="ignore"):
            result = getattr(ufunc, method)(*map(np.asarray, inputs), **options)
        return result.view(Lanes) if isinstance(result, np.ndarray) else result


def _span(array, position, count):
    assert 0 <= position <= array.size - count
    return array.reshape(-1)[position : position + count]


def _mask(flags):
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")


def load(array, position):
    return _span(array, position, WIDTH).astype(np.float64).view(Lanes)


def store(array, position, values):
    _span(array, position, WIDTH)[:] = values


def store_words(array, position, parts):
    cells = np.stack([np.asarray(part) for part in parts], 1).astype(f"i{4 // len(parts)}")
    _span(array, position, WIDTH)[:] = cells.view(array.dtype).ravel()


def row_starts(numbers, first, stop, n_columns):
    return numbers[np.minimum(first + np.arange(WIDTH), stop - 1)].astype(int) * n_columns


def load_across(array, starts, column, n_columns):
    count = max(0, min(COLUMNS_PER_LOAD, n_columns - column))
    columns = np.zeros((COLUMNS_PER_LOAD, WIDTH))
    columns[:count] = array.reshape(-1)[starts + column + np.arange(count)[:, None]]
    return tuple(columns.view(Lanes))


def load_first(array, position, count):
    values = np.zeros(WIDTH)
    if count > 0:
        values[:count] = _span(array, position, min(count, WIDTH))
    return values.view(Lanes)


def splat(value):
    return np.full(WIDTH, value, np.float64).view(Lanes)


def minimum(a, b):
    return np.where(np.asarray(a) < np.asarray(b), a, b).view(Lanes)


def maximum(a, b):
    return np.where(np.asarray(a) > np.asarray(b), a, b).view(Lanes)


def shift(values, following):
    return np.append(np.asarray(values)[1:], following[0]).view(Lanes)


def extremes(values):
    return np.asarray(values).min(), np.asarray(values).max()


def total(values):
    while len(values) > 1:
        values = values[: len(values) // 2] + values[len(values) // 2 :]
    return values[0]


def floor(values):
    return np.floor(values)


def high_word(values):
    return (np.asarray(values).view(np.int64) >> 32).astype(np.float64).view(Lanes)


def from_high_word(words):
    return (np.asarray(words).astype(np.int64) << 32).view(np.float64).view(Lanes)


def at_most(values, limit):
    return _mask(np.asarray(values) <= limit)


def above(values, limit):
    return _mask(np.asarray(values) > limit)


def below(values, limit):
    return _mask(np.asarray(values) < limit)


def lowest(values, mask):
    keys = (np.asarray(values).view(np.uint64) >> 37).tolist()
    return min((lane for lane in range(WIDTH) if int(mask) >> lane & 1), key=keys.__getitem__)


def trailing_zeros(mask):
    return (int(mask) & -int(mask)).bit_length() - 1


def popcount(mask):
    return int(mask).bit_count()


def first_lanes(n_lanes):
    return (1 << min(int(n_lanes), WIDTH)) - 1


def start_tile(array, position):
    return np.tile(_span(array, position, TILE_ROWS), (TILE_QUERIES, 1))


def step_for(rows):
    return integer_dot.words_per_step(rows.dtype == np.uint32)


def add_products(tile, rows, row, queries, query):
    query_byte = np.int8 if BYTE_OFFSET < 0 else np.uint8
    query_cell, row_cell = (
        (query_byte, np.int8) if rows.dtype == np.uint32 else (np.int16, np.int16)
    )
    for word in range(step_for(rows)):
        left = _span(queries, query + word * WIDTH, TILE_QUERIES).view(query_cell)
        right = _span(rows, row + word * TILE_ROWS, TILE_ROWS).view(row_cell).reshape(TILE_ROWS, -1)
        tile = tile + left.reshape(TILE_QUERIES, -1).astype(np.int32) @ right.T
    return tile


def dot_pairs(rows, queries, n_words, pairs, at, stride):
    assert n_words % WIDTH == 0
    left, right, products = (_span(pairs, at + row * stride, PAIRS_AT_ONCE) for row in range(3))
    products[:] = (rows[left].view(np.int16).astype(int) * queries[right].view(np.int16)).sum(1)


def store_sums(array, position, stride, sums):
    for at, values in enumerate(sums):
        _span(array, position + at * stride, len(values))[:] = values


def store_masks(array, position, tile, limits, first):
    flags = (tile <= _span(limits, first, TILE_QUERIES)[:, None]).reshape(TILE_QUERIES, -1, WIDTH)
    flags = flags.swapaxes(0, 1).reshape(-1, WIDTH)
    _span(array, position, len(flags))[:] = list(map(_mask, flags))


def start_minima():
    return np.full((TILE_QUERIES, WIDTH), 2**31 - 1, np.int32)


def lower_minima(minima, tile):
    return np.minimum(minima, tile.reshape(TILE_QUERIES, -1, WIDTH).min(axis=1))


def integers_at_most(array, position, limit):
    return _mask(_span(array, position, WIDE) <= limit)


def integers_at_least(array, position, limit):
    return _mask(_span(array, position, WIDE) >= limit)


def compress(source, start, mask, target, position):
    marked = _span(source, start, WIDTH)[(mask >> np.arange(WIDTH)) & 1 > 0]
    _span(target, position, WIDTH)[: len(marked)] = marked


def compress_range(mask, first, target, position):
    compress(first + np.arange(WIDTH), 0, mask, target, position)


def scale(source, start, factor, target, position):
    _span(target, position, WIDTH)[:] = _span(source, start, WIDTH).astype(np.int64) * factor


def combine_rows(table, first, rows, factors, n, out, width):
    cells = table[rows[:n], first : first + width].astype(out.dtype)
    _span(out, 0, width)[:] = (factors[:n, None] * cells).sum(axis=0)


def dot(left, right, n):
    return left[:n] @ right[:n]


def dot_bytes(values, factors, n):
    assert n % (2 * WIDTH) == 0
    return values[:n] @ factors[:n].astype(np.int64)


def prefetch(values, position):
    pass


def install():
    """Put the stand-ins in place of the intrinsics, for the rest of the process."""
    stand_ins = {
        id(real): globals()[name]
        for module in (vector, masks, dot_module, integer_dot)
        for name, real in vars(module).items()
        if type(real) is type(vector.load)
    }
    for name, module in list(sys.modules.items()):
        if name.startswith("skmini."):
            for attribute, value in list(vars(module).items()):
                setattr(module, attribute, stand_ins.get(id(value), value))
