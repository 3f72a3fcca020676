"""The intrinsics against their NumPy stand-ins, and the kernels on other CPUs."""

import os
import platform
import subprocess
import sys

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skmini.neighbors import _lanes
from skmini.neighbors._folds import rough_power, rough_power_error
from skmini.neighbors._lanes import TILE_QUERIES, TILE_ROWS, WIDTH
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
        return mask, lanes.first_lane(mask), lanes.lowest(abs(b), mask), lanes.extremes(b)

    return run


def tile_program(lanes):
    def run(starts, rows, queries, limits, sums, masks):
        tile = lanes.add_products(lanes.start_tile(starts, 1), rows, 2, queries, 3)
        return lanes.any_within(tile, limits, 1), lanes.spill(tile, limits, 1, sums, masks)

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


@pytest.mark.parametrize("word", [np.int32, np.uint32][: 1 + _lanes.HAS_BYTE_PRODUCTS])
def test_integer_tiles(word):
    programs = numba.njit(tile_program(_lanes)), tile_program(neighbors_lanes)
    rng, outcomes = np.random.default_rng(0), set()
    for level in np.linspace(-1e9, 2e8, 50):
        starts = rng.integers(0, 2**28, TILE_ROWS + 1, np.int32)
        rows, queries = rng.integers(-22_000, 22_000, (2, 80), np.int16).view(word)
        limits = rng.normal(level, 1e7, TILE_QUERIES + 1).astype(np.int32)
        sums, masks = (
            np.empty((2, TILE_QUERIES, TILE_ROWS), np.int32),
            np.empty((2, TILE_QUERIES), int),
        )
        actual, expected = (
            run(starts, rows, queries, limits, sums[at], masks[at])
            for at, run in enumerate(programs)
        )
        assert actual == expected
        assert_array_equal(*sums)
        assert_array_equal(*masks)
        outcomes.add(actual[0])
    assert outcomes == {True, False}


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
        for algorithm in ("kd_tree", "brute"):
            matrix = reference.distances(queries, X)
            assert_exact(KNNClassifier(algorithm=algorithm), X, y, queries, matrix)
    """
    environment = {**os.environ, "NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
