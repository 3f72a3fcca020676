"""The intrinsics against their NumPy stand-ins, and the kernels on other CPUs."""

import os
import platform
import subprocess
import sys
from itertools import product

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skmini._core.jit import integer_dot as _tiles
from skmini._core.jit import vector as _lanes
from skmini._core.jit.integer_dot import TILE_QUERIES, TILE_ROWS
from skmini._core.jit.vector import WIDTH
from skmini.neighbors._distances.accumulators import rough_power, rough_power_error
from tests.reference import neighbors_lanes

pytestmark = pytest.mark.compiled


def float_program(lanes):
    def run(narrow, wide, out):
        a, b = lanes.load(narrow, 3), lanes.load(wide, 1)
        lanes.store(out, 0, abs(a - b) * a / lanes.splat(3.0) + (a != b))
        lanes.store(out, WIDTH, lanes.minimum(a, b) - lanes.floor(lanes.shift(a, b)))
        lanes.store(out, 2 * WIDTH, lanes.from_high_word(lanes.high_word(abs(b))))
        lanes.store(out, 3 * WIDTH, lanes.maximum(a / (a - a) * (a - a), b))  # NaN loses
        mask = lanes.at_most(a, narrow[5])
        masks = lanes.below(a, narrow[5]), lanes.first_lanes(lanes.count(mask) + 8)
        return mask, masks, lanes.first_lane(mask), lanes.lowest(abs(b), mask), lanes.extremes(b)

    return run


def row_program(lanes):
    def run(rows, numbers, column, out, words):
        starts = lanes.row_starts(numbers, 2, len(numbers), rows.shape[1])
        a, b, c, d = lanes.load_across(rows, starts, column, rows.shape[1])
        lanes.store_words(words, 0, (a, b))
        lanes.store_words(words, WIDTH, (a, b, c, d))
        lanes.store(out, 0, lanes.load(words, WIDTH))

    return run


def tile_program(tiles):
    def run(starts, rows, queries, limit, sums):
        first = tiles.start_tile(starts, 1)
        tile = tiles.add_products(first, rows, 2, queries, 3)
        minima = tiles.lower_minima(tiles.lower_minima(tiles.start_minima(), first), tile)
        tiles.store_sums(sums, 0, sums.shape[1], tile)
        tiles.store_sums(sums, TILE_ROWS, sums.shape[1], minima)
        return tiles.within(sums, 1, limit)

    return run


def test_float_lanes():
    compiled, plain = numba.njit(float_program(_lanes)), float_program(neighbors_lanes)
    rng = np.random.default_rng(0)
    for _ in range(50):
        narrow, wide = rng.normal(size=WIDTH + 3).astype(np.float32), rng.normal(size=WIDTH + 1)
        wide[4] = narrow[6]
        actual, expected = np.empty((2, 4 * WIDTH))
        assert compiled(narrow, wide, actual) == plain(narrow, wide, expected)
        assert_array_equal(actual, expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_reading_across_rows(dtype):
    programs = numba.njit(row_program(_lanes)), row_program(neighbors_lanes)
    rng = np.random.default_rng(0)
    for n_columns, n_numbers in product(range(1, 10), (3, 17, 18, 40)):
        rows = rng.integers(-128, 128, (9, n_columns)).astype(dtype)
        numbers, column = rng.integers(9, size=n_numbers, dtype=np.int32), (n_columns - 1) // 4 * 4
        out, words = np.empty((2, WIDTH), dtype), np.empty((2, 2 * WIDTH), np.int32)
        for at, run in enumerate(programs):
            run(rows, numbers, column, out[at], words[at])
        assert_array_equal(*words)
        assert_array_equal(*out)


@pytest.mark.parametrize("word", [np.int32, np.uint32][: 1 + _tiles.HAS_BYTE_PRODUCTS])
def test_integer_tiles(word):
    programs = numba.njit(tile_program(_tiles)), tile_program(neighbors_lanes)
    rng = np.random.default_rng(0)
    for limit in np.linspace(-1e9, 1e9, 50).astype(np.int32):
        starts = rng.integers(0, 2**28, TILE_ROWS + 1, np.int32)
        rows, queries = rng.integers(-22_000, 22_000, (2, 80), np.int16).view(word)
        sums = np.empty((2, TILE_QUERIES, TILE_ROWS + WIDTH), np.int32)
        actual, expected = (
            run(starts, rows, queries, limit, sums[at]) for at, run in enumerate(programs)
        )
        assert actual == expected
        assert_array_equal(*sums)


def test_rough_powers_stay_within_their_bound():
    @numba.njit
    def raise_all(values, p, powers):
        for at in range(0, len(values), WIDTH):
            _lanes.store(powers, at, rough_power(_lanes.load(values, at), p))

    values, powers = np.geomspace(2.0**-9, 2.0**9, 20_000 * WIDTH), np.empty(20_000 * WIDTH)
    for p in (0.01, 0.5, 1.5, 3.0, 100.0):
        raise_all(values, p, powers)
        assert np.abs(np.log2(powers) - p * np.log2(values)).max() < rough_power_error(p)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 CPUs")
@pytest.mark.parametrize(("name", "features"), [("haswell", "+avx,+avx2,+fma"), ("generic", "")])
def test_other_cpus_give_the_same_bits(name, features):
    script = """if True:
        from tests.neighbors.test_search import *
        X, y, queries = make("tenths", 700, 19)
        for algorithm in ALGORITHMS:
            matrix = reference.distances(queries, X)
            assert_exact(KNNClassifier(algorithm=algorithm), X, y, queries, matrix)
    """
    environment = {**os.environ, "NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
