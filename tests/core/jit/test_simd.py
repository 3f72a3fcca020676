"""The intrinsics against their NumPy stand-ins."""

from itertools import product

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skmini._core.jit import codegen, dot, integer_dot, masks, vector
from skmini._core.jit.integer_dot import (
    BYTE_LIMIT,
    BYTE_OFFSET,
    PAIRS_AT_ONCE,
    TILE_QUERIES,
    TILE_ROWS,
)
from skmini._core.jit.vector import WIDTH
from tests.reference import simd

pytestmark = pytest.mark.compiled


def float_program(lanes, masks):
    def run(narrow, wide, out):
        a, b = lanes.load(narrow, 3), lanes.load(wide, 1)
        lanes.store(out, 0, abs(a - b) * a / lanes.splat(3.0) + (a != b))
        lanes.store(out, WIDTH, lanes.minimum(a, b) - lanes.floor(lanes.shift(a, b)))
        lanes.store(out, 2 * WIDTH, lanes.from_high_word(lanes.high_word(abs(b))))
        lanes.store(out, 3 * WIDTH, lanes.maximum(a / (a - a) * (a - a), b))  # NaN loses
        lanes.store(out, 4 * WIDTH, lanes.load_first(narrow, 9, 7) + lanes.load_first(wide, 99, -3))
        lanes.store(out, 5 * WIDTH, lanes.load_first(wide, 1, 99))
        mask = lanes.at_most(a, narrow[5])
        others = lanes.below(a, narrow[5]), masks.first_lanes(masks.popcount(mask) + 8)
        return (
            mask,
            others,
            masks.trailing_zeros(mask),
            lanes.lowest(abs(b), mask),
            lanes.extremes(b),
            lanes.total(b),
        )

    return run


def row_program(lanes):
    def run(rows, numbers, column, out, words):
        starts = lanes.row_starts(numbers, 2, len(numbers), rows.shape[1])
        a, b, c, d = lanes.load_across(rows, starts, column, rows.shape[1])
        lanes.store_words(words, 0, (a, b))
        lanes.store_words(words, WIDTH, (a, b, c, d))
        lanes.store(out, 0, lanes.load(words, WIDTH))

    return run


def tile_program(tiles, masks):
    def run(starts, rows, queries, limit, sums, flags):
        first = tiles.start_tile(starts, 1)
        tile = tiles.add_products(first, rows, 2, queries, 3)
        minima = tiles.lower_minima(tiles.lower_minima(tiles.start_minima(), first), tile)
        tiles.store_sums(sums, 0, sums.shape[1], tile)
        tiles.store_sums(sums, TILE_ROWS, sums.shape[1], minima)
        tiles.store_masks(flags, 1, tile, starts, 2)
        return masks.integers_at_most(sums, 1, limit), tiles.step_for(rows)

    return run


def test_float_lanes():
    compiled, plain = numba.njit(float_program(vector, masks)), float_program(simd, simd)
    rng = np.random.default_rng(0)
    for _ in range(50):
        narrow, wide = rng.normal(size=WIDTH + 3).astype(np.float32), rng.normal(size=WIDTH + 1)
        wide[4] = narrow[6]
        actual, expected = np.empty((2, 6 * WIDTH))
        assert compiled(narrow, wide, actual) == plain(narrow, wide, expected)
        assert_array_equal(actual, expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_reading_across_rows(dtype):
    programs = numba.njit(row_program(vector)), row_program(simd)
    rng = np.random.default_rng(0)
    for n_columns, n_numbers in product(range(1, 10), (3, 17, 18, 40)):
        rows = rng.integers(-128, 128, (9, n_columns)).astype(dtype)
        numbers, column = rng.integers(9, size=n_numbers, dtype=np.int32), (n_columns - 1) // 4 * 4
        out, words = np.empty((2, WIDTH), dtype), np.empty((2, 2 * WIDTH), np.int32)
        for at, run in enumerate(programs):
            run(rows, numbers, column, out[at], words[at])
        assert_array_equal(*words)
        assert_array_equal(*out)


@pytest.mark.parametrize("word", [np.int32, np.uint32][: 1 + integer_dot.HAS_BYTE_PRODUCTS])
def test_integer_tiles(word):
    programs = numba.njit(tile_program(integer_dot, masks)), tile_program(simd, simd)
    rng = np.random.default_rng(0)
    for limit in np.linspace(-1e9, 1e9, 50).astype(np.int32):
        starts = rng.integers(0, 2**28, TILE_ROWS + 1, np.int32)
        rows, queries = rng.integers(-16_000, 16_000, (2, 160), np.int16).view(word)
        if word is np.uint32:  # mostly the extremes, where sums of pairs could overflow
            values = rng.integers(-400, 400, (2, 320)).clip(-BYTE_LIMIT - 1, BYTE_LIMIT)
            rows, queries = (
                np.array([values[0], BYTE_OFFSET - values[1]]).astype(np.int8).view(word)
            )
        sums = np.empty((2, TILE_QUERIES, TILE_ROWS + WIDTH), np.int32)
        flags = np.zeros((2, 20), np.uint16)
        actual, expected = (
            run(starts, rows, queries, limit, sums[at], flags[at])
            for at, run in enumerate(programs)
        )
        assert actual == expected
        assert_array_equal(*sums)
        assert_array_equal(*flags)


def test_dot_products_of_pairs():
    def program(tiles, lanes):
        def run(rows, queries, pairs, narrowed):
            lanes.store(narrowed, 1, lanes.load(pairs, 0) * lanes.splat(-3999.0))
            tiles.dot_pairs(rows, queries, rows.shape[1], pairs, 1, pairs.shape[1])

        return run

    rng = np.random.default_rng(0)
    rows, queries = rng.integers(-4000, 4000, (2, 9, 6 * WIDTH), np.int16).view(np.int32)
    pairs = np.stack([rng.integers(9, size=(3, PAIRS_AT_ONCE + 2), dtype=np.int32)] * 2)
    narrowed = np.stack([rng.integers(-9999, 9999, WIDTH + 1, np.int16)] * 2)
    for at, run in enumerate([numba.njit(program(integer_dot, vector)), program(simd, simd)]):
        run(rows, queries, pairs[at], narrowed[at])
    assert_array_equal(*pairs)
    assert_array_equal(*narrowed)


def block_program(floats, masks, dot):
    def use(values, bytes_, grades, integers, rows, packed, lanes, scaled, combined, wide):
        block = floats.load(values, 3)
        above, below = floats.above(block, 0.0), floats.below(block, 0.0)
        masks.compress(values, 3, above, packed, 1)
        masks.compress_range(below, 70, lanes, 2)
        dot.scale(bytes_, 1, -5, scaled, 0)
        floats.prefetch(values, 10**9)
        dot.combine_rows(values.reshape(4, -1), 3, rows, values, len(rows), combined, WIDTH)
        dot.combine_rows(integers.reshape(4, -1), 1, rows, bytes_, len(rows), wide, WIDTH)
        dot.combine_rows(bytes_.reshape(4, -1), 0, rows, integers, 1, scaled[WIDTH:], WIDTH)
        halves = integers.view(np.int16)
        dots = (
            dot.dot(values, integers, 2 * WIDTH + 5),
            dot.dot_bytes(bytes_, halves, 64),
        )
        return above, below, masks.popcount(above), masks.integers_at_least(grades, 2, 40_000), dots

    return use


@pytest.mark.parametrize("has_avx512", sorted({False, codegen.HAS_AVX512}))
def test_masks_and_dot_products(has_avx512, monkeypatch):
    monkeypatch.setattr(codegen, "HAS_AVX512", has_avx512)
    rng = np.random.default_rng(0)
    inputs = (
        rng.integers(-2, 3, 128) / 4,
        rng.integers(256, size=128, dtype=np.uint8),
        rng.choice([0, 39_999, 40_000, 65_535], 40).astype(np.uint16),
        np.append(-7, rng.integers(-(2**30), 2**30, 127)).astype(np.int32),
        np.array([3, 0]),
    )
    answers = []
    for function in (
        block_program(simd, simd, simd),
        numba.njit(block_program(vector, masks, dot)),
    ):
        packed, lanes, *rest = (np.zeros(2 * WIDTH, t) for t in ("f8", "u4", "i4", "f8", "i8"))
        above, below, n_above, reached, dots = function(*inputs, packed, lanes, *rest)
        kept = packed[: 1 + n_above], lanes[: 2 + below.bit_count()]
        answers.append(np.concatenate([[above, below, reached], dots, *kept, *rest]))
    assert_array_equal(*answers)
