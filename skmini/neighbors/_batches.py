"""Converts many queries a batch of rows at a time, so that memory does not grow with them."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from skmini._core.data.sparse import read_stored

_CELLS_PER_BATCH, _LEAST_BATCH = 1 << 20, 1024


class Batches:
    """The rows of X between each two `cuts`, as `read` converts them."""

    def __init__(self, X: Any, cuts: list[int], read: Callable[..., Any]) -> None:
        self._X, self._cuts, self._read = X, cuts, read
        self.shape = (cuts[-1],)  # so that they can be counted like any other queries

    def __iter__(self) -> Iterator[tuple[int, Any]]:
        """Yield each batch's first position and its rows."""
        X = self._X
        for start, stop in pairwise(self._cuts):
            try:
                is_frame = nw.dependencies.is_into_dataframe(X)
                part = nw.from_native(X)[start:stop].to_native() if is_frame else X[start:stop]
                # One warning about names is enough, but a list's rows may differ in length.
                is_ragged = isinstance(X, list | tuple) and np.shape(part[0]) != np.shape(X[0])
                rows = self._read(part, check_names=not start or is_ragged)
            except (TypeError, ValueError):
                self._read(X)  # fails with the row's number in the whole
                raise
            yield start, rows


def in_batches(X: Any, n_columns: int, read: Callable[..., Any]) -> Any:
    """Return `read(X)`, or `Batches` if that could be a large copy."""
    if _is_read_in_place(X):
        return read(X)
    if sparse.issparse(X):
        if X.format != "csr" or len(X.data) <= _CELLS_PER_BATCH:
            return read(X)
        X = read_stored(X)  # only a valid matrix is safe to slice
        cuts = X.indptr.searchsorted(np.arange(0, X.nnz, _CELLS_PER_BATCH // 2))
        return Batches(X, np.unique([0, *cuts, X.shape[0]]).tolist(), read)
    size = max(_CELLS_PER_BATCH // n_columns, _LEAST_BATCH)
    n_rows = len(X) if isinstance(X, list | tuple) else next(iter(getattr(X, "shape", ())), 0)
    if isinstance(n_rows, int) and n_rows > size and _can_be_cut(X):
        return Batches(X, [*range(0, n_rows, size), n_rows], read)
    return read(X)


def _is_read_in_place(X: Any) -> bool:
    is_plain = isinstance(X, np.ndarray) and not isinstance(X, np.ma.MaskedArray)
    return is_plain and X.dtype.isnative and X.dtype.char in "bBhHiIlLqQfd"


def _can_be_cut(X: Any) -> bool:
    if (arrow := nw.dependencies.get_pyarrow()) and isinstance(X, arrow.RecordBatch):
        return True
    return isinstance(X, list | tuple | np.ndarray) or nw.dependencies.is_into_dataframe(X)
