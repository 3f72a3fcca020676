from collections import namedtuple
from decimal import Decimal

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skmini._core.data.arrays import as_matrix, exact_array

DRAWS = {
    "int": lambda rng: int(rng.choice([0, -1, 2**31 - 1, -(2**31), rng.integers(10**9)])),
    "float": lambda rng: float(rng.choice([rng.normal(), -0.0, np.inf, np.nan, 5e-324])),
    "none": lambda rng: None,
    "bool": lambda rng: bool(rng.integers(2)),
}
ODD_CELLS = [True, "7", b"1234", 1j, Decimal(1), 2**53 + 1, 2**70, 10**400, np.str_("7"), [1.0], ()]


def random_rows(kinds, seed, n_rows=40):
    rng = np.random.default_rng(seed)
    width = rng.integers(1, 7)
    return [[DRAWS[kind](rng) for kind in rng.choice(kinds, width)] for _ in range(n_rows)]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("kinds", "dtype"),
    [(["int"], np.int64), (["bool"], bool), (["float"], float), (["int", "float", "none"], float)],
)
def test_long_and_short_lists_are_read_as_numpy_reads_them(kinds, dtype, seed):
    rows = random_rows(kinds, seed)
    expected = np.array(rows, dtype)
    Row = namedtuple("Row", list("abcdef"[: len(rows[0])]))
    for held in (tuple(map(tuple, rows)), np.array(rows, object), list(map(Row._make, rows))):
        assert_array_equal(as_matrix(held), expected, strict=True)
    assert_array_equal(as_matrix(rows[:4]), expected[:4])


@pytest.mark.parametrize("odd", ODD_CELLS, ids=lambda cell: repr(cell)[:12])
@pytest.mark.parametrize("seed", range(4))
def test_one_odd_cell_survives(seed, odd):
    rows, rng = [[0.5, 1, None] for _ in range(40)], np.random.default_rng(seed)
    row, column = rng.integers(40), rng.integers(3)
    rows[row][column] = odd
    assert as_matrix(rows)[row, column] is odd


@pytest.mark.parametrize("ending", [[[1], [1, 2, 3]], [7], [None], [{1, 2}]])
def test_ragged_rows_are_no_matrix(ending):
    assert as_matrix([[1, 2]] * 40 + ending).ndim == 1


@pytest.mark.parametrize("dtype", ["?", "i1", "u8", "f2", "f4", ">f8"])
def test_rows_that_are_arrays_or_hold_numpy_scalars(dtype):
    cells = np.arange(12).reshape(4, 3).astype(dtype)
    assert as_matrix(list(cells)).dtype != object
    for rows in (list(cells), [list(row) for row in cells]):
        assert as_matrix(rows).tolist() == cells.tolist()


def test_rows_of_two_dtypes_are_not_rounded():
    assert as_matrix([np.array([2**53 + 1]), np.array([0.5])]).tolist() == [[2**53 + 1], [0.5]]


@pytest.mark.parametrize(
    "values", [[2**63, 1], [np.uint64(2**63), 1], [np.uint64(2**63), np.int8(-1)], [2**64, 1]]
)
def test_integers_never_wrap_around(values):
    assert exact_array(values).tolist() == values
