"""Checks parameters, and reads X as numbers and category codes."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from skmini._core.data.schema import Schema
from skmini._core.data.sparse import read_sparse, read_stored
from skmini._core.data.tables import Table, read_table
from skmini._core.parallel import Executor
from skmini._core.validation import parameters as check
from skmini.tree._growth.columns.layout import Features
from skmini.tree._growth.criterion import CRITERIA
from skmini.tree._model.predictor import Queries

MAX_SPARSE_COLUMNS = 2**24  # even an empty column takes some memory


def check_parameters(given: Mapping[str, Any]) -> None:
    """Refuse parameters that would be wrong for any data."""
    check.check_choice(given["criterion"], "criterion", CRITERIA)
    check.check_choice(given["pruning"], "pruning", ("auto", "pessimistic", None))
    examples = {"group_categories": True, "smoothing": 0, "min_samples_leaf": 1}
    given = {**given, **{name: examples[name] for name in examples if _is_auto(given[name])}}
    check.check_flag(given["group_categories"], "group_categories")
    check.check_count(given["max_leaf_nodes"], "max_leaf_nodes", 2, optional=True)
    _check_share(given["confidence"], "confidence", 0.5)
    for name in ("ccp_alpha", "smoothing", "min_impurity_decrease"):
        check.check_number(given[name], name)
    check.check_number(given["min_weight_fraction_leaf"], "min_weight_fraction_leaf", maximum=0.5)
    check.check_count(given["max_depth"], "max_depth", optional=True)
    for name, minimum in (("min_samples_split", 2), ("min_samples_leaf", 1), ("max_features", 1)):
        if name == "max_features" and isinstance(given[name], str | None):
            check.check_choice(given[name], name, ("sqrt", "log2", None))
        elif isinstance(given[name], Integral):
            check.check_count(given[name], name, minimum)
        else:
            _check_share(given[name], name, 1)
    check.check_n_jobs(given["n_jobs"])


def _is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def _check_share(value: Any, name: str, maximum: float) -> None:
    check.check_number(value, name, maximum=maximum)
    if not value:
        raise ValueError(f"{name} must be above 0; got {value!r}.")


def read_X(X: Any, keep_sparse: bool, *, is_query: bool) -> Table | sparse.csr_array:
    """Return X as a table, or as a sparse matrix. That of a query may repeat a cell."""
    if not sparse.issparse(X):
        return read_table(X)
    if not keep_sparse:
        return read_table(read_sparse(X).toarray())
    matrix = read_stored(X) if is_query and X.format == "csr" else read_sparse(X, copy=False)
    if (n_columns := matrix.shape[1]) > MAX_SPARSE_COLUMNS:
        raise ValueError(f"X has {n_columns:,} columns, past the limit of {MAX_SPARSE_COLUMNS:,}.")
    if (infinite := np.isinf(matrix.data)).any():
        raise ValueError(
            f"Found infinity in column {matrix.indices[infinite.argmax()]}. "
            "Replace it with a finite number, or with NaN if it is missing."
        )
    return matrix


def encode_features(table: Any, categorical: Any, executor: Executor) -> tuple[Schema, Features]:
    """Return the schema of what `read_X` gave, and its encoding."""
    if sparse.issparse(table):
        schema, encoded = Schema([None] * table.shape[1]), (table, _no_codes(table))
    else:
        schema, encoded = Schema.learn(table, categorical, executor)
    return schema, Features(*encoded, schema)


def encode_queries(table: Any, schema: Schema, executor: Executor) -> Queries:
    """Return what `read_X` gave as rows to predict."""
    if sparse.issparse(table):
        return Queries(table, _no_codes(table))
    if not (schema.is_numeric and table.has_only("iufb")):
        return Queries(*schema.encode(table, executor))

    # Looking for infinity just before each chunk descends fetches a large table only once.
    numbers = table.to_matrix()

    def refuse_infinity(start: int, stop: int) -> None:
        if np.count_nonzero(np.isinf(numbers[start:stop])):
            schema.encode(table)  # refuses it, naming the column

    return Queries(
        numbers, _no_codes(table), refuse_infinity if numbers.dtype.kind == "f" else None
    )


def _no_codes(table: Any) -> np.ndarray:
    return np.empty((table.shape[0], 0), np.int32)


def find_whole_columns(features: Features, tested: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return masks of the `tested` columns that hold only whole numbers, and only 0 and 1."""
    numbers, is_category = features.numbers, features.schema.is_categorical
    is_whole = np.isin(np.arange(len(is_category)), tested) & ~is_category
    is_binary, positions = is_whole.copy(), (~is_category).cumsum() - 1
    if not isinstance(numbers, np.ndarray):
        is_whole[numbers.indices[numbers.data % 1 > 0]] = False
        is_binary[numbers.indices[(numbers.data < 0) | (numbers.data > 1)]] = False
        return is_whole, is_whole & is_binary
    start, is_float = 0, numbers.dtype.kind == "f"
    while start < len(numbers) and (left := is_whole if is_float else is_binary).any():
        stop = start + min(64 + 8 * start, 1 + 2**16 // left.sum())  # a few rows settle most
        (columns,) = left.nonzero()
        cells = numbers[start:stop, positions[columns]]
        is_binary[columns] &= ~((np.fmin.reduce(cells) < 0) | (np.fmax.reduce(cells) > 1))
        if is_float:
            is_whole[columns] &= ~(np.floor(cells) < cells).any(axis=0)
        start = stop
    return is_whole, is_whole & is_binary
