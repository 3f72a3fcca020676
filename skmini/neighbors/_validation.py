"""Reads X into the numbers that a metric measures, and many queries a batch at a time."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skmini._core.csr import row_indices
from skmini._core.data.columns import MISSING
from skmini._core.data.schema import Encoded, Schema
from skmini._core.data.sparse import read_sparse, read_stored
from skmini._core.data.tables import Table, read_table
from skmini._core.jit import kernel
from skmini._core.memory import as_readonly
from skmini._core.parallel import Executor
from skmini.neighbors._distances.registry import Metric
from skmini.neighbors._primitives.rows import rows_per_chunk

_VALUES_PER_BATCH, _LEAST_BATCH = 1 << 20, 1024


class Queries(NamedTuple):
    """Queries that are converted as they are needed, so that memory does not grow with them."""

    n_rows: int
    batches: Iterable[tuple[int, Any]]  # the position of each one's first row, and its rows


def wrap(X: Any, metric: Metric) -> Any:
    """Return X as a `Table` or a valid sparse matrix, without converting its values."""
    if isinstance(X, np.ndarray) or not sparse.issparse(X):
        return read_table(X)
    if metric.name == "gower":
        raise TypeError("metric='gower' does not take sparse X. Pass X.toarray().")
    return read_stored(X)


def in_batches(X: Any, read: Callable[[Any], Any]) -> Queries:
    """Return the queries that `read` makes of a wrapped X, or of its slices if that is a copy."""
    n_rows, cuts = X.shape[0], []
    if not isinstance(X, Table):
        if X.format == "csr" and X.nnz > _VALUES_PER_BATCH:
            cuts = X.indptr.searchsorted(np.arange(0, X.nnz, _VALUES_PER_BATCH // 2)).tolist()
    elif not (isinstance(X.source, np.ndarray) and X.has_only("iuf")):
        cuts = list(range(0, n_rows, max(_VALUES_PER_BATCH // X.n_columns, _LEAST_BATCH)))

    def read_slices() -> Iterator[tuple[int, Any]]:
        for start, stop in pairwise(sorted({*cuts, n_rows})):
            try:
                rows = read(X.slice_rows(start, stop) if isinstance(X, Table) else X[start:stop])
            except (TypeError, ValueError):
                read(X)  # fails with the row's number in the whole
                raise
            yield start, rows

    return Queries(n_rows, read_slices() if len(cuts) > 1 else [(0, read(X))])


def check_enough(k: int, available: int, leave_one_out: bool = False) -> None:
    """Refuse a k above what the training rows can supply."""
    if k > available:
        rows = "other training rows" if leave_one_out else "training rows"
        raise ValueError(
            f"Expected n_neighbors <= n_samples_fit, but n_neighbors = {k} and the {rows} count "
            f"as {available} sample(s). Lower n_neighbors, or fit on more rows."
        )


def read_rows(X: Any, metric: Metric, schema: Schema | None, executor: Executor) -> Any:
    """Return a wrapped X as a checked 2-D array, which may be the user's own, or a CSR array."""
    if schema is not None:
        return side_by_side(schema, schema.encode(X, executor))
    if not isinstance(X, Table):
        rows = _read_graph(X) if metric.name == "precomputed" else read_sparse(X)
        if (bad := _bad_cells(rows.data, metric)) is not None:
            cell = bad.argmax()
            where = f"row {row_indices(rows.indptr)[cell]}, column {rows.indices[cell]}"
            raise _bad_value(rows.data[cell], where, metric)
        return rows
    rows = X.to_matrix("Correct the cell, or use metric='gower', which takes text as it is.")

    def check(start: int, stop: int, _: int) -> None:
        if (bad := _bad_cells(rows[start:stop], metric)) is not None:
            row, column = np.argwhere(bad)[0] + (start, 0)
            raise _bad_value(rows[row, column], f"row {row}, {X.label(column)}", metric)

    executor.map(check, len(rows), rows_per_chunk(rows))
    return rows


def _read_graph(X: Any) -> sparse.csr_array:
    """Unlike in a table, a stored zero is a distance, and a cell that is not stored is unknown."""
    graph = sparse.csr_array(X.astype(np.float64))
    indptr, columns = as_readonly(graph.indptr, np.intp), as_readonly(graph.indices, np.int32)
    if _repeats_a_cell(indptr, columns, np.zeros(graph.shape[1], np.int32)):
        graph.sum_duplicates()  # which sorts every row, and takes longer than the search
    return graph


@kernel
def _repeats_a_cell(indptr: np.ndarray, columns: np.ndarray, last_rows: np.ndarray) -> bool:
    """Tell whether a CSR row lists a column twice. `last_rows` is zeros, one for each column."""
    for row in range(len(indptr) - 1):
        for cell in range(indptr[row], indptr[row + 1]):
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


def side_by_side(schema: Schema, encoded: Encoded) -> np.ndarray:
    """Put numbers and category codes side by side, with NaN for whatever is missing."""
    matrix = np.empty((len(encoded.numbers), len(schema.categories)))
    matrix[:, schema.number_columns] = encoded.numbers
    matrix[:, schema.category_columns] = np.where(encoded.codes == MISSING, np.nan, encoded.codes)
    return matrix
