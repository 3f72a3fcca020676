"""Reads tables of ratings and rating matrices, and names what is wrong with them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from skmini._core.csr import CSR, check_nnz, make_csr
from skmini._core.data.columns import MISSING, Column, ColumnTypeError
from skmini._core.data.sparse import read_sparse, read_stored
from skmini._core.data.tables import Table, read_table
from skmini._core.validation.targets import read_target_columns
from skmini.recommender._data.interactions import Events, build_interactions
from skmini.recommender._data.times import MAX_TIME

MAX_RATING = 1e100  # leaves room to sum squares in float64
MIN_SCALE = 1e-100  # below this, the squares of their differences may round to 0
MAX_EMPTY_LINES = 50_000_000  # each row and column of a matrix costs about 100 bytes

HOW_TO_PASS = (
    "Pass a table of (user, item) rows with the ratings as y: fit(ratings[['user', 'item']], "
    "ratings['rating']). For a users × items pivot table, make those rows with "
    "pivot.stack().dropna().reset_index(). For a dense array in which 0 is no rating, pass "
    "scipy.sparse.csr_array(array) without y."
)


def matrix_to_pairs(R: Any) -> tuple[np.ndarray, np.ndarray]:
    """Turn a sparse rating matrix into a table of (user, item) rows and their ratings.

    Parameters
    ----------
    R : sparse matrix of shape (n_users, n_items)
        Each stored entry is a rating, a stored zero too (except in BSR and DIA, which store
        padding). Repeated entries are averaged.

    Returns
    -------
    X : ndarray of shape (n_ratings, 2)
        Row and column numbers, sorted.
    y : ndarray of shape (n_ratings,)
        The ratings.

    Examples
    --------
    >>> from scipy.sparse import csr_array
    >>> from skmini.recommender import matrix_to_pairs
    >>> X, y = matrix_to_pairs(csr_array([[5, 0], [3, 4]]))
    >>> X.tolist(), y.tolist()
    ([[0, 0], [1, 0], [1, 1]], [5.0, 3.0, 4.0])
    """
    if not sparse.issparse(R):
        raise TypeError(f"Expected a SciPy sparse matrix; got {type(R).__name__}. {HOW_TO_PASS}")
    matrix = read_matrix(R, is_implicit=False)
    pairs = np.stack([matrix.row_indices(), matrix.indices], axis=1, dtype=np.int64)
    return pairs, matrix.data.copy()


def is_matrix(X: Any, y: Any) -> bool:
    """Tell a rating matrix from a table. Sparse data that come with a y are a table."""
    return y is None and sparse.issparse(X)


def read_matrix(R: Any, is_implicit: bool, min_rows: int = 1) -> CSR:
    """Return a checked float64 copy of a sparse users × items matrix, with repeats merged."""
    stored = read_stored(R, min_rows)
    check_nnz(stored.nnz)
    if max(R.shape) > stored.nnz + MAX_EMPTY_LINES:
        raise ValueError(
            f"A matrix of shape {R.shape} with {stored.nnz:,} ratings is past the limit of "
            f"{MAX_EMPTY_LINES:,} empty rows or columns. Pass the ids as a table, which costs "
            "nothing for the unused ones: for a COO array, fit(np.column_stack(R.coords), R.data)."
        )
    if stored.format == "csr" and stored.has_canonical_format:
        starts, columns = stored.indptr.astype(np.int32), stored.indices.astype(np.int32)
        values = stored.data.astype(np.float64)
        check_values(values, is_implicit, lambda at: _cell(stored.tocoo(), at))
        return make_csr(starts, columns, values, int(R.shape[1]))
    entries = stored.tocoo()
    values = entries.data.astype(np.float64)
    check_values(values, is_implicit, lambda at: _cell(entries, at))
    matrix = build_interactions(
        Events(entries.row, entries.col, values), R.shape, is_implicit
    ).matrix
    return matrix.with_data(np.minimum(matrix.data, 1)) if R.dtype == bool else matrix


def read_pairs(X: Any, min_rows: int = 1) -> Table:
    """Wrap a table, dense or sparse."""
    return _SparseTable(X, min_rows) if sparse.issparse(X) else read_table(X, min_rows)


def read_values(table: Table, y: Any, is_implicit: bool) -> np.ndarray:
    """Return the checked ratings or counts of a table's rows. Without y, each row is one click."""
    if y is None and not is_implicit:
        raise ValueError(
            f"Explicit feedback requires y to be passed, but the target y is None. {HOW_TO_PASS} "
            "For clicks without ratings, set feedback='implicit'."
        )
    if y is None:
        return np.ones(table.n_rows)
    values = read_target_columns(y, table.n_rows)[0].to_numbers().astype(np.float64, copy=False)
    check_values(values, is_implicit, lambda row: f"row {row} of y")
    return values


def check_values(values: np.ndarray, is_implicit: bool, locate: Callable[[int], str]) -> None:
    """Require finite ratings, or counts of at least 0. `locate` names a position."""
    lowest = 0 if is_implicit else -MAX_RATING
    if len(values) and not lowest <= values.min() <= values.max() <= MAX_RATING:
        at = int(np.argmin((values >= lowest) & (values <= MAX_RATING)))
        kind = "Counts" if is_implicit else "Ratings"
        raise ValueError(
            f"{kind} must lie between {lowest} and {MAX_RATING}, and not be NaN or infinite, but "
            f"{locate(at)} is {values[at]}."
        )


def check_scale(ratings: np.ndarray) -> None:
    """Refuse ratings that are all too close to 0 to be compared, unless they are all 0."""
    if abs(ratings[0]) < MIN_SCALE and 0 < (largest := np.abs(ratings).max()) < MIN_SCALE:
        raise ValueError(
            f"The largest rating has the size {largest}, below the limit of {MIN_SCALE}. Multiply "
            "the ratings by a constant."
        )


def check_saved(users: Any, items: Any, ratings: Any, times: Any, is_implicit: bool) -> None:
    """Raise ValueError unless kernels can trust a loaded model's arrays."""
    for name, ids in (("users_", users), ("items_", items)):
        if not isinstance(ids, np.ndarray) or ids.ndim != 1 or not (ids[1:] > ids[:-1]).all():
            raise ValueError(f"{name} must be an array of distinct ids, in order.")
    shape = len(users), len(items)
    if ratings.format != "csr" or ratings.shape != shape or ratings.dtype != np.float64:
        raise ValueError(f"ratings_ must be a float64 CSR matrix of the ids' shape, {shape}.")
    stored = read_stored(ratings)
    if not stored.has_canonical_format or not stored.nnz:
        raise ValueError("ratings_ must have entries, in order and without repeats.")
    if not (0 if is_implicit else -MAX_RATING) <= stored.data.min() <= stored.data.max() < 1e120:
        raise ValueError("ratings_ holds values that no fit gives.")
    if times is not None:
        if times.dtype != np.float64 or times.shape != (stored.nnz,):
            raise ValueError("times_ must hold a float64 for each entry of ratings_.")
        is_valid = (times >= -MAX_TIME) & (times <= MAX_TIME)
        if not (is_valid | (is_implicit & (stored.data == 0) & (times == -np.inf))).all():
            raise ValueError("times_ must be finite.")


def check_ids(column: Column) -> Column:
    """Require every cell to be a string, a finite number or a UUID."""
    if column.kinds - {"text", "number", "UUID"} or column.dtype.kind in "mM":
        kinds = " and ".join(sorted(column.kinds)) or column.dtype
        raise ColumnTypeError(
            f"Each id in the argument must be a string, a number or a UUID, but {column.label} "
            f"holds {kinds}."
        )
    if column.levels is not None:
        is_bad = column.values == MISSING
        if column.levels.dtype.kind == "f":
            is_bad |= np.isinf(column.to_numbers())
    elif column.values.dtype.kind == "f":
        is_bad = ~np.isfinite(column.values)
    else:
        return column
    if is_bad.any():
        raise ValueError(
            f"An id is missing (NaN, None) or infinite in row {is_bad.argmax()} of {column.label}."
        )
    return column


def _cell(entries: Any, at: int) -> str:
    return f"the entry in row {entries.row[at]}, column {entries.col[at]}"


class _SparseTable(Table):
    def __init__(self, X: Any, min_rows: int) -> None:
        super().__init__(read_sparse(X, min_rows), X.shape)

    def _cells(self, position: int) -> np.ndarray:
        return self.source[:, [position]].toarray().ravel()
