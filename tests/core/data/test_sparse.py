import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from skmini._core.data.sparse import read_sparse, read_stored
from tests.containers import SPARSE, broken_matrices

DENSE = np.array([[1, 0, 2, 0], [0, 0, 3, 4]])


@pytest.mark.parametrize("container", SPARSE)
def test_every_format_gives_an_independent_csr_array(container):
    given = container(DENSE)
    matrix = read_sparse(given)
    assert isinstance(matrix, sparse.csr_array) and matrix.dtype == np.float64
    assert_array_equal(matrix.toarray(), DENSE)
    assert read_stored(given).nnz == 4
    matrix.data[:], matrix.indices[:] = 9, 0
    assert_array_equal(given.toarray(), DENSE)


def test_repeats_and_zeros_are_kept_only_when_stored_entries_are_asked_for():
    given = sparse.csr_array((np.array([200, 0, 100], np.uint8), [1, 0, 1], [0, 3]), shape=(1, 2))
    assert read_stored(given).data.tolist() == [200, 0, 100]
    assert read_sparse(given).data.tolist() == [300]
    assert given.indices.tolist() == [1, 0, 1]


def test_only_a_matrix_that_needs_no_change_is_shared():
    given = sparse.csr_array(DENSE * 1.0)
    assert np.shares_memory(read_sparse(given, copy=False).data, given.data)
    given.data[0] = 0
    assert (read_sparse(given, copy=False).nnz, given.nnz) == (3, 4)


@pytest.mark.parametrize("name", broken_matrices())
def test_bad_indices_are_refused(name):
    with pytest.raises(ValueError, match="not a valid"):
        read_sparse(broken_matrices()[name])


def test_complex_values_and_fractional_indices_are_refused():
    with pytest.raises(ValueError, match="Complex"):
        read_sparse(sparse.csr_array(DENSE * 1j))
    matrix = sparse.csr_array(DENSE)
    matrix.indices = matrix.indices + 0.5
    with pytest.raises(ValueError, match="must be integers"):
        read_sparse(matrix)


def test_true_stored_twice_is_one():
    assert read_sparse(sparse.coo_array(([True, True], ([0, 0], [1, 1])))).data.tolist() == [1]
