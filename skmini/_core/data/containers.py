"""Reads a column out of a list, an array, or a pandas, polars or Arrow series."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from skmini._core.data.arrays import as_array, plain_numbers
from skmini._core.data.cells import normalize
from skmini._core.data.columns import ALLOWED, MISSING, Column, ColumnTypeError, from_objects
from skmini._core.data.factorize import factorize

# Up to so many cells, a Python list is quicker than a frame library's own routines.
_FEW_PANDAS_CELLS, _FEW_NARWHALS_CELLS = 64, 2048


def read_column(cells: Any, label: str) -> Column:
    """Read a list, a 1-D array, or a pandas, polars or Arrow column."""
    if not isinstance(cells, np.ndarray | list):
        if nw.dependencies.is_pandas_series(cells) or nw.dependencies.is_pandas_index(cells):
            return _read_pandas(cells.array, cells.dtype, label)
        if hasattr(cells, "factorize"):  # a bare pandas array, such as pandas.cut returns
            return _read_pandas(cells, cells.dtype, label)
        if (arrow := nw.dependencies.get_pyarrow()) and isinstance(cells, arrow.Array):
            cells = arrow.chunked_array([cells])
        if nw.dependencies.is_into_series(cells):
            return _read_series(nw.from_native(cells, series_only=True).alias("cells"), label)
    array = as_array(cells)
    if array.ndim != 1:
        raise ValueError(f"Expected {label} to be 1-dimensional; got shape {array.shape}.")
    if array.dtype.kind in "biufmM":
        return Column(label, array)
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, as in {label}.")
    if array.dtype.kind not in "OUS":
        raise ColumnTypeError(f"Cannot read {label} of dtype {array.dtype}: {ALLOWED}")
    if len(array) and type(array[0]) in (int, float) and array[0] == array[0]:  # so it has no text
        numbers = plain_numbers(array.tolist())
        if numbers is not None:
            return Column(label, numbers)
    distinct, positions = factorize(array)
    return _read_list(distinct.tolist(), label, positions)


def _read_pandas(cells: Any, dtype: Any, label: str) -> Column:
    if isinstance(dtype, np.dtype):
        return read_column(np.asarray(cells), label)
    if hasattr(dtype, "pyarrow_dtype"):
        return read_column(cells.__arrow_array__(), label)
    if dtype.name == "category":
        column = _read_list(cells.tolist(), label) if len(cells) <= _FEW_PANDAS_CELLS else None
        return _declare(
            column or _factorize_pandas(cells, label), dtype.ordered and dtype.categories
        )
    if dtype.kind == "f":
        return read_column(cells.to_numpy(dtype.type, na_value=np.nan), label)
    if dtype.kind == "M":
        return Column(label, np.asarray(cells.tz_convert(None)), time_zone=str(dtype.tz))
    if len(cells) <= _FEW_PANDAS_CELLS:
        return _read_list(cells.tolist(), label)
    if dtype.kind in "biu" and not cells.isna().any():
        return read_column(np.asarray(cells.to_numpy(dtype.type)), label)
    if getattr(dtype, "storage", None) == "python":
        return read_column(np.asarray(cells), label)
    return _factorize_pandas(cells, label)


def _factorize_pandas(cells: Any, label: str) -> Column:
    positions, distinct = cells.factorize()
    return _read_list(distinct.tolist(), label, positions)


def _read_series(series: nw.Series[Any], label: str) -> Column:
    dtype, is_arrow = series.dtype, series.implementation.is_pyarrow()
    if is_arrow and hasattr(series.to_native().type, "index_type"):
        return _read_dictionary(series.to_native(), label)
    if isinstance(dtype, nw.Categorical | nw.Enum):
        order = isinstance(dtype, nw.Enum) and dtype.categories
        return _declare(_read_series(series.cast(nw.String), label), order)
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        in_utc = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return Column(label, in_utc.to_numpy(), time_zone=dtype.time_zone)
    is_whole = dtype == nw.Boolean or is_numpy_number(dtype)
    if dtype.is_float() or dtype in (nw.Datetime, nw.Date, nw.Duration):
        return read_column(series.to_numpy(), label)
    if is_whole and not series.null_count():
        return read_column(series.to_numpy(), label)
    if len(series) - series.null_count() <= _FEW_NARWHALS_CELLS or not (
        is_whole or dtype == nw.String
    ):
        return _read_list(series.to_list(), label)
    if is_arrow and str(series.to_native().type) == "string_view":  # which Arrow cannot search
        series = series.cast(nw.String)
    distinct = series.unique().drop_nulls().to_list()
    codes = series.replace_strict(distinct, list(range(len(distinct))), return_dtype=nw.Int32)
    return _read_list(distinct, label, codes.fill_null(MISSING).to_numpy())


def _read_dictionary(cells: Any, label: str) -> Column:
    """Read an Arrow dictionary column, whose chunks may each have a dictionary of their own."""
    values: list[Any] = []
    positions = [np.empty(0, np.int64)]
    for chunk in cells.chunks:
        indices = chunk.indices.cast("int64").fill_null(MISSING).to_numpy()
        positions.append(np.where(indices == MISSING, MISSING, indices + len(values)))
        values += chunk.dictionary.to_pylist()
    used, codes = factorize(np.concatenate(positions))
    column = _read_list([None if at == MISSING else values[at] for at in used], label, codes)
    return _declare(column, cells.type.ordered and values)


def is_numpy_number(dtype: nw.dtypes.DType) -> bool:
    """Tell whether a polars or Arrow dtype is a number that NumPy has too."""
    return (dtype.is_float() or dtype.is_integer()) and dtype not in (nw.Int128, nw.UInt128)


def _declare(column: Column, order: Any) -> Column:
    """Mark a column as categorical. `order` is its levels, or False if it is not ordered."""
    levels = None if order is False else list(dict.fromkeys(map(normalize, order)))
    return column.with_levels()._replace(declared=True, order=levels)


def _read_list(objects: list[Any], label: str, positions: np.ndarray | None = None) -> Column:
    """Read the column whose cells are `objects`, or those at `positions`."""
    positions = np.arange(len(objects)) if positions is None else positions
    numbers = None if (positions < 0).any() else plain_numbers(objects)
    if numbers is not None:
        return Column(label, numbers[positions])
    return from_objects(objects, positions, label)
