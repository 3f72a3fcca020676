"""Reads X as numbers and category codes."""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from skmini._core.data.schema import Schema
from skmini._core.data.sparse import read_sparse, read_stored
from skmini._core.data.tables import Table, check_columns, read_table
from skmini._core.parallel import Executor
from skmini.tree._growth.columns.layout import Features
from skmini.tree._model.predictor import Queries

if TYPE_CHECKING:
    from skmini.tree._classifier import ID3Classifier

MAX_SPARSE_COLUMNS = 2**24  # even an empty column takes some memory


def read_training_table(model: "ID3Classifier", X: Any, executor: Executor) -> Features:
    """Read X, and record its columns and their categories in the model."""
    chosen = model.categorical_features
    model.__dict__.pop("_headers", None)
    if sparse.issparse(X) and isinstance(chosen, str) and chosen == "from_dtype":
        matrix = _refuse_infinity(read_sparse(X, copy=False))
        n_rows, n_columns = matrix.shape
        if n_columns > MAX_SPARSE_COLUMNS:
            raise ValueError(
                f"X has {n_columns:,} columns, past the limit of {MAX_SPARSE_COLUMNS:,}."
            )
        check_columns(model, matrix, reset=True)
        model.categories_ = [None] * n_columns
        return Features(matrix, np.empty((n_rows, 0), np.int32), np.zeros(n_columns, bool))

    table = _read_dense(X)
    check_columns(model, table, reset=True)
    # scikit-learn keeps only names that are text, but rules should show others too, such as years.
    if table.headers and not table.names:
        headers = [name if type(name) in (int, float) else str(name) for name in table.headers]
        if headers != list(range(table.n_columns)):
            model._headers = headers
    schema, (numbers, codes) = Schema.learn(table, chosen, executor)
    model.categories_ = schema.categories
    return Features(numbers, codes, schema.is_categorical)


def read_queries(model: "ID3Classifier", X: Any, schema: Schema, executor: Executor) -> Queries:
    """Return the numbers and codes of rows to predict. Sparse numbers may repeat a cell."""
    if sparse.issparse(X) and not len(schema.category_columns):
        matrix = _refuse_infinity(read_stored(X) if X.format == "csr" else read_sparse(X))
        check_columns(model, matrix, reset=False)
        return Queries(matrix, np.empty((matrix.shape[0], 0), np.int32))
    table = _read_dense(X)
    check_columns(model, table, reset=False)
    if len(schema.category_columns):
        return Queries(*schema.encode(table, executor))

    # Looking for infinity just before each chunk descends fetches a large table only once.
    numbers = table.to_matrix()

    def check(start: int, stop: int) -> None:
        if np.count_nonzero(np.isinf(numbers[start:stop])):
            schema.encode(table)  # refuses it, naming the column

    no_codes = np.empty((table.n_rows, 0), np.int32)
    return Queries(numbers, no_codes, check if numbers.dtype.kind == "f" else None)


def _read_dense(X: Any) -> Table:
    return read_table(read_sparse(X).toarray() if sparse.issparse(X) else X)


def _refuse_infinity(matrix: sparse.csr_array) -> sparse.csr_array:
    if (infinite := np.isinf(matrix.data)).any():
        raise ValueError(
            f"Found infinity in column {matrix.indices[infinite.argmax()]}. "
            "Replace it with a finite number, or with NaN if it is missing."
        )
    return matrix
