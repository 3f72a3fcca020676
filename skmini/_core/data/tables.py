"""Reads arrays, lists of rows and data frames through one interface."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils.validation import validate_data

from skmini._core.data.arrays import as_array, as_matrix
from skmini._core.data.columns import FEW_CELLS, Column, is_declared, read_column, read_list
from skmini._core.locks import lazy_property

MAX_ROWS = 2**31 - 1  # rows and codes are numbered in int32
NUMBERS, FLAG = "iuf", "b"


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

    @lazy_property
    def kinds(self) -> str:
        """A letter for each column's dtype: one of NUMBERS, FLAG for booleans of which none is
        missing, or any other."""
        return self.source.dtype.kind * self.n_columns

    def has_only(self, kinds: str) -> bool:
        """Tell whether every column is of one of these kinds."""
        return not self.kinds.strip(kinds)

    def to_matrix(self) -> np.ndarray:
        """Return the cells as a 2-D array, in any numeric dtype and layout; NaN is missing."""
        if self.has_only(NUMBERS + FLAG):
            matrix = self._numeric_matrix()
            return matrix.astype(np.int8) if matrix.dtype == bool else matrix
        return stack_columns([column.to_numbers() for column in self.columns()], self.n_rows)

    def _cells(self, position: int) -> Any:
        return self.source[:, position]

    def _numeric_matrix(self) -> np.ndarray:
        return self.source


class _PandasTable(Table):
    @lazy_property
    def kinds(self) -> str:
        dtypes = self.source.dtypes.tolist()
        return "".join([dtype.kind if isinstance(dtype, np.dtype) else "O" for dtype in dtypes])

    def _cells(self, position: int) -> Any:
        return self.source[self.headers[position]]

    def _numeric_matrix(self) -> np.ndarray:
        is_mixed = FLAG in self.kinds and not self.has_only(FLAG)  # pandas would give objects
        return as_array(self.source.to_numpy(np.float64 if is_mixed else None))


class _NarwhalsTable(Table):
    """Any other frame. Wrapping one outlasts predicting a row, so it is put off until needed."""

    @lazy_property
    def kinds(self) -> str:
        kinds = self._dtype_kinds()
        if FLAG in kinds and any(nulls := self._null_counts()):
            return "".join(
                ["O" if n and k == FLAG else k for k, n in zip(kinds, nulls, strict=True)]
            )
        return kinds

    def column(self, position: int) -> Column:
        if self.n_rows > FEW_CELLS:
            return super().column(position)
        cells = self._lists[self.headers[position]]
        return read_list(cells, self.label(position), is_declared(self._dtypes[position]))

    def _dtype_kinds(self) -> str:
        return "".join([_kind(type(dtype)) for dtype in self._dtypes])

    def _null_counts(self) -> Sequence[int]:
        return self._frame.null_count().row(0)

    @lazy_property
    def _frame(self) -> nw.DataFrame[Any]:
        return nw.from_native(self.source, eager_only=True)

    @lazy_property
    def _dtypes(self) -> list[nw.dtypes.DType]:
        return self._frame.schema.dtypes()

    @lazy_property
    def _lists(self) -> dict[str, list[Any]]:
        return self._frame.to_dict(as_series=False)

    def _cells(self, position: int) -> Any:
        return self._frame.get_column(self.headers[position]).to_native()

    def _numeric_matrix(self) -> np.ndarray:
        return as_array(self._frame.to_numpy())


class _PolarsTable(_NarwhalsTable):
    def _dtype_kinds(self) -> str:
        return "".join(map(_kind, map(type, self.source.dtypes)))

    def _null_counts(self) -> Sequence[int]:
        return self.source.null_count().row(0)

    def _numeric_matrix(self) -> np.ndarray:
        if self.n_rows == 1:
            return np.array(self.source.rows(), np.float64)
        return as_array(self.source.to_numpy())


class _ArrowTable(_NarwhalsTable):
    def _dtype_kinds(self) -> str:
        return "".join([_arrow_kinds().get(dtype.id, "O") for dtype in self.source.schema.types])

    def _null_counts(self) -> Sequence[int]:
        return [column.null_count for column in self.source.columns]

    def _numeric_matrix(self) -> np.ndarray:
        batches = self.source.to_batches()
        if len(batches) != 1 or FLAG in self.kinds:
            return np.array([column.to_numpy() for column in self.source.columns]).T
        return batches[0].to_tensor(null_to_nan=True, row_major=False).to_numpy()


@cache
def _kind(dtype: Any) -> str:
    """Return the letter for a class of polars or narwhals dtypes."""
    if dtype.__name__ == "Boolean":
        return FLAG
    is_number = dtype.is_float() or dtype.is_integer()
    return "f" if is_number and not dtype.__name__.endswith("128") else "O"  # too wide for NumPy


@cache
def _arrow_kinds() -> dict[int, str]:
    from pyarrow import from_numpy_dtype

    return {from_numpy_dtype(dtype).id: dtype.kind for dtype in map(np.dtype, "?bBhHiIqQfd")}


def read_table(X: Any, min_rows: int = 1) -> Table:
    """Wrap a 2-D array, a list of rows, or a pandas, polars or Arrow table."""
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


def _read_frame(X: Any) -> Table:
    if nw.dependencies.is_pandas_dataframe(X):
        return _PandasTable(X, X.shape, _distinct_names(X.columns.tolist()))
    if nw.dependencies.is_polars_dataframe(X):
        return _PolarsTable(X, X.shape, X.columns)
    if (arrow := nw.dependencies.get_pyarrow()) and isinstance(X, (arrow.Table, arrow.RecordBatch)):
        table = X if isinstance(X, arrow.Table) else arrow.Table.from_batches([X])
        return _ArrowTable(table, table.shape, _distinct_names(table.schema.names))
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
    array = as_matrix(X)
    if not array.ndim:
        raise ValueError(
            f"Expected a 2D table, but X is a {type(X).__name__}. Pass an array, a list of rows, "
            "or a data frame that is in memory."
        )
    return Table(array, array.shape)
