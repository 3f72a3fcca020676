"""Reads arrays, lists of rows and data frames through one interface."""

from collections.abc import Iterator, Sequence
from functools import cached_property, reduce
from numbers import Integral
from operator import iadd
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils.validation import validate_data

from skmini._core.columns import (
    FEW_CELLS,
    Column,
    as_array,
    is_declared,
    plain_numbers,
    read_column,
    read_list,
)

MAX_ROWS = 2**31 - 1  # rows and codes are numbered in int32


class Table:
    """A dense table, whose columns are read on demand. Arrays may be views of the user's data."""

    def __init__(self, source: Any, shape: tuple[int, ...], headers: Sequence[Any] = ()) -> None:
        self.source = source
        self.shape = shape
        self.headers = list(headers)
        # As everywhere in scikit-learn, only text counts as names.
        named = self.headers and all(isinstance(header, str) for header in self.headers)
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

    @property
    def is_numeric(self) -> bool:
        """Whether the dtypes alone show that every column holds numbers, and none booleans."""
        return self.source.dtype.kind in "iuf"

    def to_matrix(self) -> np.ndarray:
        """Return the cells as a 2-D array, in any numeric dtype and layout; NaN is missing."""
        if self.is_numeric:
            return self._numeric_matrix()
        return stack_columns([column.to_numbers() for column in self.columns()], self.n_rows)

    def _cells(self, position: int) -> Any:
        return self.source[:, position]

    def _numeric_matrix(self) -> np.ndarray:
        return self.source


class _PandasTable(Table):
    def __init__(self, frame: Any) -> None:
        super().__init__(frame, frame.shape, frame.columns.tolist())
        if len(set(self.headers)) < self.n_columns:
            repeated = frame.columns[frame.columns.duplicated()][0]
            raise ValueError(f"X has more than one column named {repeated!r}. Rename one.")

    @cached_property
    def is_numeric(self) -> bool:
        dtypes = set(self.source.dtypes.tolist())
        return all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in dtypes)

    def _cells(self, position: int) -> Any:
        return self.source[self.headers[position]]

    def _numeric_matrix(self) -> np.ndarray:
        return as_array(self.source.to_numpy())


class _NarwhalsTable(Table):
    def __init__(self, frame: Any) -> None:
        self._frame = nw.from_native(frame, eager_only=True)
        super().__init__(frame, self._frame.shape, self._frame.columns)

    @cached_property
    def is_numeric(self) -> bool:
        return all(dtype.is_float() or dtype.is_integer() for dtype in self._dtypes)

    def column(self, position: int) -> Column:
        if self.n_rows > FEW_CELLS:
            return super().column(position)
        cells = self._lists[self.headers[position]]
        return read_list(cells, self.label(position), is_declared(self._dtypes[position]))

    @cached_property
    def _dtypes(self) -> list[nw.dtypes.DType]:
        return self._frame.schema.dtypes()

    @cached_property
    def _lists(self) -> dict[str, list[Any]]:
        return self._frame.to_dict(as_series=False)

    def _cells(self, position: int) -> Any:
        return self._frame.get_column(self.headers[position]).to_native()

    def _numeric_matrix(self) -> np.ndarray:
        return as_array(self._frame.to_numpy())


def read_table(X: Any, min_rows: int = 1) -> Table:
    """Wrap a 2-D array, a list of rows, or a pandas, polars or Arrow table."""
    table: Table
    may_be_frame = not isinstance(X, (np.ndarray, list))  # quicker than asking narwhals
    if may_be_frame and nw.dependencies.is_pandas_dataframe(X):
        table = _PandasTable(X)
    elif may_be_frame and nw.dependencies.is_into_dataframe(X):
        table = _NarwhalsTable(X)
    else:
        array = _read_array(X)
        table = Table(array, array.shape)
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


def check_columns(estimator: Any, X: Any, *, reset: bool) -> None:
    """Record (`reset`) or check the number and names of a Table's or sparse matrix's columns."""
    source, names, headers = (
        (X.source, X.names, X.headers) if isinstance(X, Table) else (X, None, ())
    )
    if not reset:
        fitted_names = getattr(estimator, "feature_names_in_", None)
        same_names = names == (None if fitted_names is None else fitted_names.tolist())
        if same_names and X.shape[1] == estimator.n_features_in_:
            return
    elif names is not None or not any(isinstance(header, str) for header in headers):
        estimator.n_features_in_ = X.shape[1]
        vars(estimator).pop("feature_names_in_", None)
        if names is not None:
            estimator.feature_names_in_ = np.array(names, dtype=object)
        return
    # Something is amiss. scikit-learn's check is slow, but words the errors that its users know.
    validate_data(estimator, source, reset=reset, skip_check_array=True)


def stack_columns(columns: Sequence[np.ndarray], n_rows: int) -> np.ndarray:
    """Return columns of numbers as one float64 matrix, stored column by column."""
    return np.array(columns, np.float64).reshape(len(columns), n_rows).T


def _read_array(X: Any) -> np.ndarray:
    if sparse.issparse(X):
        raise TypeError("Expected a dense table here, but X is a sparse matrix.")
    if not (isinstance(X, list) and _is_rectangular(X)):
        X = as_array(X)
        if X.dtype != object or X.ndim != 2 or not X.size:
            return X
    if not isinstance(X[0][0], str):
        cells: list[Any] = reduce(iadd, X, []) if isinstance(X, list) else X.ravel().tolist()
        if (numbers := plain_numbers(cells)) is not None:
            return numbers.reshape(len(X), -1)
    return as_array(X)


def _is_rectangular(rows: list[Any]) -> bool:
    """Tell whether these are lists or tuples, all of one length above 0."""
    are_sequences = set(map(type, rows)) <= {list, tuple}
    return are_sequences and len(set(map(len, rows))) == 1 and len(rows[0]) > 0
