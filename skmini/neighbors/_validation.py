"""Reads X into the numbers that a metric measures."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from skmini._core.csr import row_indices
from skmini._core.data.columns import MISSING, ColumnTypeError
from skmini._core.data.encoding import Vocabulary
from skmini._core.data.schema import Encoded, Schema
from skmini._core.data.sparse import read_sparse, read_stored
from skmini._core.data.tables import Table, check_columns, read_table
from skmini._core.jit import kernel
from skmini._core.memory import as_readonly
from skmini._core.parallel import Executor
from skmini.neighbors._distances.registry import Metric
from skmini.neighbors._primitives.rows import rows_per_chunk


def read_numbers(estimator: Any, X: Any, metric: Metric, executor: Executor, *, reset: bool) -> Any:
    """Return a checked 2-D array, which may be the user's own, or a CSR array."""
    if not isinstance(X, np.ndarray) and sparse.issparse(X):
        rows = _read_graph(X) if metric.name == "precomputed" else read_sparse(X)
        check_columns(estimator, rows, reset=reset)
        if (bad := _bad_cells(rows.data, metric)) is not None:
            cell = bad.argmax()
            where = f"row {row_indices(rows.indptr)[cell]}, column {rows.indices[cell]}"
            raise _bad_value(rows.data[cell], where, metric)
        return rows
    table = read_table(X)
    if table.names:  # a misplaced column explains a bad value better than the value does
        check_columns(estimator, table, reset=reset)
    try:
        rows = table.to_matrix()
    except ColumnTypeError as error:
        hint = "metric='gower' takes text and categories as they are."
        raise ColumnTypeError(f"{error} {hint}") from None

    def check(start: int, stop: int, _: int) -> None:
        if (bad := _bad_cells(rows[start:stop], metric)) is not None:
            row, column = np.argwhere(bad)[0] + (start, 0)
            raise _bad_value(rows[row, column], f"row {row}, {table.label(column)}", metric)

    executor.map(check, len(rows), rows_per_chunk(rows))
    if not table.names:
        check_columns(estimator, table, reset=reset)
    return rows


def _read_graph(X: Any) -> sparse.csr_array:
    """Unlike in a table, a stored zero is a distance, and a cell that is not stored is unknown."""
    graph = sparse.csr_array(read_stored(X).astype(np.float64))
    starts, columns = as_readonly(graph.indptr, np.intp), as_readonly(graph.indices, np.int32)
    if _repeats_a_cell(starts, columns, np.zeros(graph.shape[1], np.int32)):
        graph.sum_duplicates()  # which sorts every row, and takes longer than the search
    return graph


@kernel
def _repeats_a_cell(starts: np.ndarray, columns: np.ndarray, last_rows: np.ndarray) -> bool:
    """Tell whether a CSR row lists a column twice. `last_rows` is zeros, one for each column."""
    for row in range(len(starts) - 1):
        for cell in range(starts[row], starts[row + 1]):
            if last_rows[columns[cell]] == row + 1:
                return True
            last_rows[columns[cell]] = row + 1
    return False


def _bad_cells(values: np.ndarray, metric: Metric) -> np.ndarray | None:
    """Return a mask of the values that a metric cannot take, if there are any."""
    if values.dtype.kind != "f" and metric.name != "precomputed":
        return None
    good = ~np.isinf(values) if metric.takes_nan else np.isfinite(values)
    if metric.name == "precomputed":
        good &= values >= 0
    return None if np.count_nonzero(good) == good.size else ~good


def _bad_value(value: float, where: str, metric: Metric) -> ValueError:
    if np.isnan(value):
        return ValueError(
            f"Input X contains NaN in {where}, which metric={metric.name!r} cannot take. Impute "
            "it, or use metric='nan_euclidean' or metric='gower'."
        )
    if np.isinf(value):
        return ValueError(f"Input X contains infinity in {where}. Replace it with a finite number.")
    return ValueError(f"Negative values in data: a precomputed distance is {value} in {where}.")


def read_mixed(estimator: Any, X: Any, *, reset: bool) -> Table:
    """Return the table for Gower's metric."""
    if sparse.issparse(X):
        raise TypeError("metric='gower' does not take sparse X. Pass X.toarray().")
    table = read_table(X)
    check_columns(estimator, table, reset=reset)
    return table


def side_by_side(schema: Schema, encoded: Encoded) -> np.ndarray:
    """Put numbers and category codes side by side, with NaN for whatever is missing."""
    matrix = np.empty((len(encoded.numbers), len(schema.categories)))
    matrix[:, schema.number_columns] = encoded.numbers
    matrix[:, schema.category_columns] = np.where(encoded.codes == MISSING, np.nan, encoded.codes)
    return matrix


def extend_schema(
    schema: Schema, table: Table, earlier_rows: Callable[[], np.ndarray]
) -> tuple[Schema, dict[int, np.ndarray]]:
    """Add a table's new categories; also return the old codes' new values, by changed column."""
    categories, moves = list(schema.categories), {}
    for position, values in enumerate(schema.categories):
        column = table.column(position)
        if values is None:
            # A column that was empty so far only looked like numbers.
            if not (column.is_text and np.isnan(earlier_rows()[:, position]).all()):
                continue
            values = np.empty(0, object)
        new, moved, _ = Vocabulary(values).extend(column)
        if len(new) > len(values):
            categories[position], moves[position] = new.values, moved
    return Schema(categories), moves
