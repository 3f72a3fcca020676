from decimal import Decimal

import numpy as np
import pytest

from skmini._core.arrays import _unpack_rows, as_matrix

ODD_CELLS = [
    *(True, None, "7", b"1234", 1j, Decimal(1), 2**31, 2**53 + 1, 2**70, 3, 0.5),
    *(np.float64(2), np.float32(2), np.str_("7"), [1.0], ()),
]


def random_rows(seed):
    rng = np.random.default_rng(seed)
    draws = [lambda: int(rng.integers(-(2**31), 2**31)), lambda: float(rng.normal())]
    kinds = rng.integers(2, size=rng.integers(1, 7))
    return [(list, tuple)[seed % 2](draws[kind]() for kind in kinds) for _ in range(40)]


@pytest.mark.parametrize("seed", range(20))
def test_rows_of_plain_numbers_are_unpacked(seed):
    rows = random_rows(seed)
    np.testing.assert_array_equal(_unpack_rows(rows), np.array(rows), strict=True)


@pytest.mark.parametrize("odd", ODD_CELLS, ids=repr)
@pytest.mark.parametrize("seed", range(0, 12, 2))
def test_one_odd_cell_survives(seed, odd):
    rows, rng = random_rows(seed), np.random.default_rng(seed)
    row, column = rng.integers(len(rows)), rng.integers(len(rows[0]))
    rows[row][column] = odd
    matrix = as_matrix(rows)
    assert matrix.tolist() == rows
    if type(odd) not in (int, float, np.float64):
        assert matrix[row, column] is odd


def test_an_int_and_a_float_that_swap_places_are_noticed():
    rows = [[1, 0.5]] * 40 + [[0.5, 1]]
    assert as_matrix(rows).tolist() == rows


def test_ragged_rows_with_the_right_total_are_no_matrix():
    assert as_matrix([[1, 2]] * 40 + [[1], [1, 2, 3]]).ndim == 1
