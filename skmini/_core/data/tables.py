"""Reads arrays, lists of rows and data frames through one interface."""

from collections import Counter
from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from skmini._core.data.arrays import as_array, as_matrix
from skmini._core.data.columns import Column
from skmini._core.data.containers import is_numpy_number, read_column
from skmini._core.locks import lazy_property

MAX_ROWS = 2**31 - 1  # rows and codes are numbered in int32


class Table:
    """A dense table, whose columns are read on demand. Arrays may be views of the user's data."""

    def __init__(self, source: Any, shape: tuple[int, ...], headers: Sequence[Any] = ()) -> None:
        self.source = source
        self.shape = shape
        self.headers = list(headers)
        # As everywhere in scikit-learn, only text counts as names.
        named = headers and all(issubclass(kind, str) for kind in set(map(type, headers)))
        self.names: list[str] | None = self.headers if named else None

    @property
    def n_rows(self) -> int:
        return self.shape[0]

    @property
    def n_columns(self) -> int:
        return self.shape[1]

    def label(self, position: int) -> str:
        """Name a column for an error message."""
        return f"column {(self.headers[position] if self.headers else int(position))!r}"

    def position(self, key: Any, parameter: str) -> int:
        """Find the column that a parameter gives by name or by position."""
        if isinstance(key, str) and key in (self.names or ()):
            return self.headers.index(key)
        if isinstance(key, Integral) and -self.n_columns <= int(key) < self.n_columns:
            return int(key) % self.n_columns
        found = (
            f"the columns {self.names}" if self.names else f"{self.n_columns} feature(s), unnamed"
        )
        raise ValueError(f"{parameter} asks for column {key!r}, but X has {found}.")

    def column(self, position: int) -> Column:
        """Read one column."""
        return read_column(self._cells(position), self.label(position))

    def columns(self) -> Iterator[Column]:
        """Read every column, from left to right."""
        return map(self.column, range(self.n_columns))

    def slice_rows(self, start: int, stop: int) -> "Table":
        """Return a table of some of the rows, without copying them."""
        n_rows = len(range(self.n_rows)[start:stop])
        return type(self)(self._rows(start, stop), (n_rows, self.n_columns), self.headers)

    def has_only(self, kinds: str) -> bool:
        """Tell whether each column has a NumPy dtype of one of these kinds, such as "iuf"."""
        return self._kinds.issubset(kinds)

    def to_matrix(self, advice: str = "Correct the cell, or leave it empty.") -> np.ndarray:
        """Return the cells as a 2-D array, in any numeric dtype and layout; NaN is missing.

        Text must spell numbers. The error for a cell that does not ends with the `advice`.
        """
        if self.has_only("iufb"):
            matrix = self._numeric_matrix()
            return matrix.astype(np.int8) if matrix.dtype == bool else matrix
        return stack_columns([column.to_numbers(advice) for column in self.columns()], self.n_rows)

    @property
    def _kinds(self) -> set[str]:
        return {self.source.dtype.kind}

    def _rows(self, start: int, stop: int) -> Any:
        return self.source[start:stop]

    def _cells(self, position: int) -> Any:
        return self.source[:, position]

    def _numeric_matrix(self) -> np.ndarray:
        return self.source


class _RecordTable(Table):
    """A structured array, whose fields are the columns."""

    def _cells(self, position: int) -> Any:
        return self.source[self.headers[position]]


class _PandasTable(_RecordTable):
    @lazy_property
    def _kinds(self) -> set[str]:
        dtypes = set(self.source.dtypes.tolist())
        return {dtype.kind if isinstance(dtype, np.dtype) else "O" for dtype in dtypes}

    def _rows(self, start: int, stop: int) -> Any:
        return self.source.iloc[start:stop]

    def _numeric_matrix(self) -> np.ndarray:
        is_mixed = "b" in self._kinds and not self.has_only("b")  # pandas would give objects
        return as_array(self.source.to_numpy(np.float64 if is_mixed else None))


class _NarwhalsTable(Table):
    """A polars frame, an Arrow table, or any other that narwhals wraps."""

    @lazy_property
    def _frame(self) -> nw.DataFrame[Any]:
        return nw.from_native(self.source, eager_only=True)

    @lazy_property
    def _kinds(self) -> set[str]:
        dtypes = set(self._frame.schema.dtypes())
        if dtypes == {nw.Boolean()} and not self._frame.null_count().to_numpy().any():
            return {"b"}
        return {"f" if is_numpy_number(dtype) else "O" for dtype in dtypes}

    def _rows(self, start: int, stop: int) -> Any:
        return self._frame[start:stop].to_native()

    def _cells(self, position: int) -> Any:
        return self._frame.get_column(self.headers[position]).to_native()

    def _numeric_matrix(self) -> np.ndarray:
        if self._frame.implementation.is_polars():
            return as_array(self._frame.to_numpy())
        # narwhals would interleave the columns, which takes several times as long.
        return as_array(np.array([series.to_numpy() for series in self._frame.iter_columns()]).T)


def read_table(X: Any, min_rows: int = 1) -> Table:
    """Wrap a 2-D array, a structured one, a list of rows, or a pandas, polars or Arrow table."""
    table = _read_array(X) if isinstance(X, (np.ndarray, list)) else _read_frame(X)
    check_shape(table.shape, min_rows)
    return table


def check_shape(shape: tuple[int, ...], min_rows: int = 1) -> None:
    """Refuse a table that is not 2-D, is empty, or is past the size limit."""
    if len(shape) != 2:
        raise ValueError(
            f"Expected a 2D table of rows of equal length, got shape {shape}. Reshape your data: "
            "X.reshape(-1, 1) makes one column, and X.reshape(1, -1) makes one row."
        )
    for size, minimum, unit in ((shape[0], min_rows, "sample(s)"), (shape[1], 1, "feature(s)")):
        if size < minimum:
            raise ValueError(
                f"X has {size} {unit} (shape={shape}) while a minimum of {minimum} is required."
            )
        if size > MAX_ROWS:
            raise ValueError(f"X has {size:,} {unit}, past the limit of {MAX_ROWS:,}.")


def stack_columns(columns: Sequence[np.ndarray], n_rows: int) -> np.ndarray:
    """Return columns of numbers as one float64 matrix, stored column by column."""
    return np.array(columns, np.float64).reshape(len(columns), n_rows).T


def _read_frame(X: Any) -> Table:
    if nw.dependencies.is_pandas_dataframe(X):
        return _PandasTable(X, X.shape, _distinct_names(X.columns.tolist()))
    if (arrow := nw.dependencies.get_pyarrow()) and isinstance(X, arrow.RecordBatch):
        X = arrow.Table.from_batches([X])
    if nw.dependencies.is_pyarrow_table(X):
        _distinct_names(X.column_names)
    if nw.dependencies.is_into_dataframe(X):
        frame = nw.from_native(X, eager_only=True)
        return _NarwhalsTable(X, frame.shape, frame.columns)
    if sparse.issparse(X):
        raise TypeError("Expected a dense table here, but X is a sparse matrix.")
    return _read_array(X)


def _distinct_names(headers: list[Any]) -> list[Any]:
    if len(set(headers)) < len(headers):
        ((repeated, _),) = Counter(headers).most_common(1)
        raise ValueError(f"X has more than one column named {repeated!r}. Rename one.")
    return headers


def _read_array(X: Any) -> Table:
    if isinstance(X, np.ndarray) and X.dtype.names and X.ndim == 1:
        return _RecordTable(X, (len(X), len(X.dtype.names)), X.dtype.names)
    array = as_matrix(X)
    if not array.ndim:
        raise ValueError(
            f"Expected a 2D table, but X is a {type(X).__name__}. Pass an array, a list of rows, "
            "or a data frame that is in memory."
        )
    return Table(array, array.shape)
