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
    if stored.dtype == bool:
        matrix.data[:] = 1  # True stored twice is still True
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
        matrix = _rebuild(X)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"X is not a valid {X.format.upper()} matrix: {error}") from error
    if X.format in ("bsr", "dia"):
        matrix = matrix.tocoo(copy=True)
        matrix.eliminate_zeros()
    return matrix


def _rebuild(X: Any) -> Any:
    """Return a checked matrix of X's arrays. SciPy's checks may change the one that they run on."""
    if X.format in ("coo", "dok"):
        X = X.tocoo()
        return sparse.coo_array((as_array(X.data), X.coords), shape=X.shape)
    if X.format == "dia":
        return sparse.dia_array((X.data, X.offsets), shape=X.shape)
    if X.format == "lil":
        if len(X.rows) != X.shape[0] or list(map(len, X.rows)) != list(map(len, X.data)):
            raise ValueError("its lists of columns and of values differ in length.")
        X = X.tocsr()
    data, indices, indptr = map(as_array, (X.data, X.indices, X.indptr))
    # SciPy would round such indices, and skips `indptr` if it ends at 0.
    if {indices.dtype.kind, indptr.dtype.kind} - set("iu") or (indptr[1:] < indptr[:-1]).any():
        raise ValueError("indices and indptr must be integers, and indptr must not fall.")
    matrix = getattr(sparse, f"{X.format}_array")((data, indices, indptr), shape=X.shape)
    matrix.check_format()
    return matrix
