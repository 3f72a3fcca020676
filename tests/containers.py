"""The same values in each container that users hold them in."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from scipy import sparse


def _rows(columns):
    return [list(row) for row in zip(*columns.values(), strict=True)]


def _is_text(values):
    return any(isinstance(value, str) for value in values)


def _pandas(columns, text_dtype):
    return pd.DataFrame(
        {
            name: pd.Series(values, dtype=text_dtype(values) if _is_text(values) else None)
            for name, values in columns.items()
        }
    )


def _odd_levels(values):
    return pd.CategoricalDtype(["unused", *sorted(set(values) - {None}, reverse=True)])


def _odd_index(columns):
    frame = pd.DataFrame(columns)
    return frame.set_axis([f"row {row % 3}" for row in range(len(frame))])


def _polars(columns, text_dtype):
    casts = {name: text_dtype(values) for name, values in columns.items() if _is_text(values)}
    return pl.DataFrame(columns).cast(casts)


def _chunked_dictionaries(columns):
    def chunked(values):
        whole = pa.array(values)
        halves = [whole[: len(values) // 2], whole[len(values) // 2 :]]
        return pa.chunked_array([h.dictionary_encode() if _is_text(values) else h for h in halves])

    return pa.table({name: chunked(values) for name, values in columns.items()})


# Each takes {name: list of Python values}, with None for a missing cell.
FRAMES = {
    "pandas": pd.DataFrame,
    "pandas object": lambda columns: pd.DataFrame(columns, dtype=object),
    "pandas string": lambda columns: _pandas(columns, lambda _: "string[python]"),
    "pandas categorical": lambda columns: _pandas(columns, _odd_levels),
    "pandas nullable": lambda columns: pd.DataFrame({k: pd.array(v) for k, v in columns.items()}),
    "pandas arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas arrow dictionary": lambda c: _chunked_dictionaries(c).to_pandas(
        types_mapper=pd.ArrowDtype
    ),
    "pandas odd index": _odd_index,
    "polars": pl.DataFrame,
    "polars categorical": lambda columns: _polars(columns, lambda _: pl.Categorical),
    "arrow": pa.table,
    "arrow dictionary": _chunked_dictionaries,
}
UNNAMED = {
    "list of rows": _rows,
    "tuple of tuples": lambda columns: tuple(map(tuple, _rows(columns))),
    "object array": lambda columns: np.array(_rows(columns), dtype=object),
}
TABLES = FRAMES | UNNAMED


def _read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def _unaligned(array):
    buffer = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    buffer[:] = array
    return buffer


# Each takes a float64 matrix of whole numbers from 0 to 127.
ARRAYS = {
    "fortran": np.asfortranarray,
    "strided": lambda array: np.repeat(array, 2, axis=1)[:, ::2],
    "reversed": lambda array: array[::-1].copy()[::-1],
    "read-only": _read_only,
    "unaligned": _unaligned,
    "masked": np.ma.masked_array,
    **{
        dtype: lambda array, dtype=dtype: array.astype(dtype)
        for dtype in (">f8", ">i4", "f2", "f4", "longdouble", "i1", "u1", "i8", "u8")
    },
}

SPARSE = [
    getattr(sparse, f"{layout}_{kind}")
    for layout in ("csr", "csc", "coo", "bsr", "dia", "lil", "dok")
    for kind in ("array", "matrix")
]


def broken_matrices(shape=(6, 2)):
    """Sparse matrices whose index arrays were spoilt after construction."""

    def spoil(layout, attribute, position, value):
        matrix = sparse.coo_array(np.ones(shape)).asformat(layout)
        getattr(matrix, attribute)[position] = value
        return matrix

    empty_but_not = sparse.csr_array(shape)
    empty_but_not.indptr[1] = 5
    short_data = sparse.csr_array(np.ones(shape))
    short_data.data = short_data.data[:3]
    return {
        "csr index too large": spoil("csr", "indices", 1, 10**9),
        "csr index negative": spoil("csr", "indices", 1, -(10**9)),
        "csr indptr falls": spoil("csr", "indptr", 2, 10**9),
        "csr indptr overruns": spoil("csr", "indptr", -1, 10**9),
        "csr indptr without entries": empty_but_not,
        "csr short data": short_data,
        "csc index too large": spoil("csc", "indices", 0, 10**9),
        "bsr index too large": spoil("bsr", "indices", 0, 10**9),
        "coo row too large": spoil("coo", "row", 0, 10**9),
        "coo column negative": spoil("coo", "col", 0, -5),
        "lil index too large": spoil("lil", "rows", 0, [0, 10**9]),
        "lil lengths differ": spoil("lil", "data", 0, [1.0] * 1000),
    }
