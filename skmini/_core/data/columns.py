"""Reads one column of any container into NumPy arrays."""

from collections.abc import Iterable
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from skmini._core.data.arrays import as_array, exact_array, plain_numbers
from skmini._core.data.factorize import factorize

MISSING = -1

# Up to this many cells, a Python list is quicker than a frame library's own routines.
FEW_CELLS = 64
_FEW_NARWHALS_CELLS = 2048

_ALLOWED = "each cell of the argument must be a string, a number, a boolean or missing."


class ColumnTypeError(TypeError, ValueError):
    """A column holds values of the wrong type."""


class Column(NamedTuple):
    """A column's cells, whatever held them. The arrays may be views of the user's data.

    With `levels=None`, `values` holds numbers or booleans, and NaN is missing. Otherwise it holds
    positions in `levels` or MISSING; the levels are all text (as objects), all booleans or all
    numbers, in no set order, and each of them occurs.
    """

    label: str  # how an error names it, such as "column 'age'"
    values: np.ndarray
    levels: np.ndarray | None = None
    declared: bool = False  # it has a categorical dtype

    @property
    def dtype(self) -> np.dtype:
        return (self.values if self.levels is None else self.levels).dtype

    @property
    def is_text(self) -> bool:
        return self.levels is not None and holds_text(self.levels)

    @property
    def is_categorical(self) -> bool:
        """Whether the type alone says so: text, categorical or boolean."""
        return self.declared or self.is_text or self.dtype == bool

    @property
    def may_lack_cells(self) -> bool:
        """Whether the dtype has room for a missing cell."""
        return self.levels is not None or self.values.dtype.kind == "f"

    def missing(self) -> np.ndarray:
        """Return a mask of the missing cells."""
        return np.isnan(self.values) if self.levels is None else self.values == MISSING

    def to_numbers(self) -> np.ndarray:
        """Return the cells in a numeric or boolean dtype, with NaN for the missing ones."""
        if self.levels is None:
            return self.values
        if self.is_text:
            raise ColumnTypeError(
                f"Expected numbers in {self.label}, but it holds text, such as {self.levels[0]!r}."
            )
        return np.append(self.levels.astype(np.float64), np.nan)[self.values]


def holds_text(levels: np.ndarray) -> bool:
    """Tell whether levels, which are all of one kind, are text."""
    return levels.dtype == object and len(levels) > 0 and isinstance(levels[0], str)


def read_column(cells: Any, label: str) -> Column:
    """Read a list, a 1-D array, or a pandas, polars or Arrow column."""
    if not isinstance(cells, np.ndarray | list):
        if nw.dependencies.is_pandas_series(cells) or nw.dependencies.is_pandas_index(cells):
            return _read_pandas(cells.array, cells.dtype, label)
        if hasattr(cells, "factorize"):  # a bare pandas array, such as pandas.cut returns
            return _read_pandas(cells, cells.dtype, label)
        if nw.dependencies.is_into_series(cells):
            return _read_series(nw.from_native(cells, series_only=True), label)
    array = as_array(cells)
    if array.ndim != 1:
        raise ValueError(f"Expected {label} to be 1-dimensional; got shape {array.shape}.")
    if array.dtype.kind in "biuf":
        return Column(label, array)
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, as in {label}.")
    if array.dtype.kind not in "OUS":
        raise ColumnTypeError(f"Cannot read {label} of dtype {array.dtype}: {_ALLOWED}")
    if len(array) and type(array[0]) in (int, float) and array[0] == array[0]:  # so it has no text
        numbers = plain_numbers(array.tolist())
        if numbers is not None:
            return Column(label, numbers)
    distinct, codes = factorize(array)
    return _from_objects(distinct.tolist(), codes, label)


def read_list(cells: list[Any], label: str, declared: bool) -> Column:
    """Read the Python values of a frame's column."""
    return _from_objects(cells, np.arange(len(cells)), label, declared)


def is_declared(dtype: nw.dtypes.DType) -> bool:
    """Tell whether a polars or Arrow dtype is a categorical one."""
    return isinstance(dtype, (nw.Categorical, nw.Enum))


def _read_pandas(cells: Any, dtype: Any, label: str) -> Column:
    if isinstance(dtype, np.dtype):
        return read_column(np.asarray(cells), label)
    declared = dtype.name.startswith(("category", "dictionary"))
    if dtype.kind == "f":
        return Column(label, cells.to_numpy(np.float64, na_value=np.nan))
    if len(cells) <= FEW_CELLS:
        return read_list(cells.tolist(), label, declared)
    if dtype.kind in "biu" and not cells.isna().any():
        return read_column(np.asarray(cells.to_numpy(dtype.type)), label)
    if getattr(dtype, "storage", None) == "python":
        return read_column(np.asarray(cells), label)
    codes, distinct = cells.factorize()
    return _from_objects(distinct.tolist(), codes, label, declared)


def _read_series(series: nw.Series[Any], label: str) -> Column:
    dtype = series.dtype
    declared = is_declared(dtype)
    is_wide = dtype in (nw.Int128, nw.UInt128)
    has_numpy_twin = dtype == nw.Boolean or (dtype.is_integer() and not is_wide)
    if dtype.is_float() or (has_numpy_twin and not series.null_count()):
        return read_column(series.to_numpy(), label)
    n_present = len(series) - series.null_count()
    if n_present <= _FEW_NARWHALS_CELLS or not (declared or has_numpy_twin or dtype == nw.String):
        return read_list(series.to_list(), label, declared)
    if declared and series.implementation.is_pyarrow():
        native = series.to_native()
        series = nw.from_native(native.cast(native.type.value_type), series_only=True)
    distinct = series.unique().drop_nulls().to_list()
    codes = series.replace_strict(distinct, list(range(len(distinct))), return_dtype=nw.Int32)
    return _from_objects(distinct, codes.fill_null(MISSING).to_numpy(), label, declared)


def _from_objects(
    objects: list[Any], positions: np.ndarray, label: str, declared: bool = False
) -> Column:
    """Build the column whose cells are `objects[position]`, or missing for MISSING."""
    if not set(map(type, objects)) <= {str, type(None)}:
        numbers = None if declared or (positions < 0).any() else plain_numbers(objects)
        if numbers is not None:
            return Column(label, numbers[positions])
        objects = [_plain_value(cell, label, declared) for cell in objects]
        _refuse_mixed(objects, label)
    code_of: dict[Any, int] = {None: MISSING}
    codes = [code_of.setdefault(cell, len(code_of) - 1) for cell in objects]
    levels = list(code_of)[1:]
    if len(levels) < len(objects):
        positions = np.array([*codes, MISSING], np.int32)[positions]
    if levels and isinstance(levels[0], str):
        return Column(label, positions, np.array(levels, dtype=object), declared)
    if not {int, float}.isdisjoint(map(type, objects)):
        levels = [level + 0 for level in levels]  # booleans among numbers are numbers
    return Column(label, positions, exact_array(levels), declared)


def _plain_value(cell: Any, label: str, declared: bool) -> str | bool | int | float | None:
    if cell is None or type(cell) in (str, int, bool):
        return cell
    if isinstance(cell, str):
        return str.__str__(cell)
    if isinstance(cell, float):
        return None if cell != cell else float(cell)
    if type(cell).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(cell, bytes):
        try:
            return cell.decode()
        except UnicodeDecodeError:
            raise ValueError(f"{cell!r} in {label} is not UTF-8. Decode the column.") from None
    if isinstance(cell, bool | np.bool_):
        return bool(cell)
    if isinstance(cell, Integral):
        return int(cell)
    if isinstance(cell, Decimal) and cell.is_finite() and cell == int(cell):
        return int(cell)  # databases hand out long ids this way
    if isinstance(cell, Real | Decimal):
        return None if cell != cell else float(cell)
    if declared:
        return str(cell)  # such as the intervals of pandas.cut
    raise ColumnTypeError(f"Cannot read the {type(cell).__name__} {cell!r} in {label}: {_ALLOWED}")


def _refuse_mixed(cells: Iterable[Any], label: str) -> None:
    examples = {isinstance(cell, str): cell for cell in cells if cell is not None}
    if len(examples) == 2:
        raise ColumnTypeError(
            f"Found both text and numbers in {label}, such as {examples[True]!r} and "
            f"{examples[False]!r}. Convert it to one or the other."
        )
