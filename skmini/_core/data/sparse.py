"""Reads every SciPy sparse format, checking its indices before compiled code trusts them."""

from typing import Any

import numpy as np
from scipy import sparse

from skmini._core.data.arrays import as_array
from skmini._core.data.tables import check_shape


def read_sparse(X: Any, min_rows: int = 1, *, copy: bool = True) -> sparse.csr_array:
    """Return a float64 CSR array with sorted indices, repeated cells summed and no stored zero.

    Without `copy`, a matrix that is all that already shares its arrays with the result.
    """
    stored = read_stored(X, min_rows)
    is_ready = stored.format == "csr" and stored.dtype == np.float64
    if not copy and is_ready and stored.has_canonical_format and stored.data.all():
        return stored
    matrix = sparse.csr_array(stored.astype(np.float64))
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def read_stored(
    X: Any, min_rows: int = 1
) -> sparse.csr_array | sparse.csc_array | sparse.coo_array:
    """Return X's stored entries, with repeats and zeros, in arrays that may be X's own.

    The zeros of BSR and DIA are padding, and are dropped.
    """
    check_shape(X.shape, min_rows)
    if X.dtype.kind == "c":
        raise ValueError("Complex data not supported, as in the sparse matrix X.")
    try:
        return _READERS[X.format](X)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"X is not a valid {X.format.upper()} matrix: {error}") from error


def _read_compressed(X: Any) -> Any:
    n_rows, n_columns = X.shape
    if X.format == "csr":
        return sparse.csr_array(_compressed_arrays(X, n_rows, n_columns), shape=X.shape)
    return sparse.csc_array(_compressed_arrays(X, n_columns, n_rows), shape=X.shape)


def _read_bsr(X: Any) -> Any:
    height, width = X.blocksize
    arrays = _compressed_arrays(X, X.shape[0] // height, X.shape[1] // width)
    return _without_zeros(sparse.bsr_array(arrays, shape=X.shape))


def _read_dia(X: Any) -> Any:
    return _without_zeros(sparse.dia_array((X.data, X.offsets), shape=X.shape))


def _read_coo(X: Any) -> Any:
    return sparse.coo_array((as_array(X.data), X.coords), shape=X.shape)  # checks the indices


def _read_lil(X: Any) -> Any:
    if len(X.rows) != X.shape[0] or list(map(len, X.rows)) != list(map(len, X.data)):
        raise ValueError("its lists of columns and of values differ in length.")
    return _read_compressed(X.tocsr())


def _compressed_arrays(X: Any, n_lines: int, line_length: int) -> tuple[np.ndarray, ...]:
    data, indices, indptr = as_array(X.data), as_array(X.indices), as_array(X.indptr)
    if indices.dtype.kind not in "iu" or indptr.dtype.kind not in "iu":
        raise ValueError("indices and indptr must be integers.")
    if indptr.shape != (n_lines + 1,) or indptr[0] != 0 or (indptr[1:] < indptr[:-1]).any():
        raise ValueError(f"indptr must be {n_lines + 1} values that rise from 0.")
    n_stored = indptr[-1]
    if n_stored > min(len(indices), len(data)):
        raise ValueError("indptr points past the end of indices or data.")
    indices = indices[:n_stored]
    if n_stored and not 0 <= indices.min() <= indices.max() < line_length:
        raise ValueError(f"indices must lie between 0 and {line_length - 1}.")
    return data[:n_stored], indices, indptr


def _without_zeros(matrix: Any) -> sparse.coo_array:
    entries = matrix.tocoo(copy=True)
    entries.eliminate_zeros()
    return entries


_READERS = {
    "csr": _read_compressed,
    "csc": _read_compressed,
    "bsr": _read_bsr,
    "dia": _read_dia,
    "coo": _read_coo,
    "lil": _read_lil,
    "dok": lambda X: _read_coo(X.tocoo()),
}
