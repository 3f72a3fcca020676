"""Reads X into the numbers that a metric measures, and checks other arguments."""

from typing import Any

import numpy as np
from scipy import sparse

from skmini._core.csr import row_indices
from skmini._core.data.arrays import as_array
from skmini._core.data.sparse import read_sparse, read_stored
from skmini._core.data.tables import Table, check_shape, read_table
from skmini._core.jit import kernel, unsigned
from skmini._core.memory import as_readonly
from skmini._core.parallel import Executor
from skmini._core.validation.targets import read_target_columns
from skmini.neighbors._distances.registry import Metric, check_definite, read_precision
from skmini.neighbors._primitives.rows import rows_per_chunk

_ROWS_FOR_SQUARES = 100


def wrap(X: Any, metric: Metric) -> Any:
    """Return X as a `Table` or a 2-D sparse matrix, without reading its values."""
    if isinstance(X, np.ndarray) or not sparse.issparse(X):
        return read_table(X)
    if metric.name == "gower":
        raise TypeError("metric='gower' does not take sparse X. Pass X.toarray().")
    check_shape(X.shape)
    return X


def read_rows(X: Any, metric: Metric, executor: Executor) -> Any:
    """Return a wrapped X as a checked 2-D or CSR array. A 2-D one, or a graph, may be X's own."""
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
    graph = sparse.csr_array(read_stored(X).astype(np.float64, copy=False))
    indptr, columns = as_readonly(graph.indptr, np.intp), as_readonly(graph.indices, np.int32)
    if _repeats_a_cell(indptr, columns, np.zeros(graph.shape[1], np.int32)):
        (graph := graph.copy()).sum_duplicates()  # which sorts every row, and so is slow
    return graph


@kernel
def _repeats_a_cell(indptr: np.ndarray, columns: np.ndarray, last_rows: np.ndarray) -> bool:
    """Tell whether a CSR row lists a column twice. `last_rows` is zeros, one for each column."""
    for row in range(len(indptr) - 1):
        for cell in range(unsigned(indptr[row]), unsigned(indptr[row + 1])):
            if last_rows[unsigned(columns[cell])] == row + 1:
                return True
            last_rows[unsigned(columns[cell])] = row + 1
    return False


def _bad_cells(values: np.ndarray, metric: Metric) -> np.ndarray | None:
    """Return a mask of the values that a metric cannot take, if there are any."""
    if metric.name == "precomputed":
        is_valid = values.min(initial=0) >= 0 and values.max(initial=0) < np.inf
        return None if is_valid else ~np.isfinite(values) | (values < 0)
    if values.dtype.kind != "f":
        return None
    good = ~np.isinf(values) if metric.takes_nan else np.isfinite(values)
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


def check_training_rows(rows: Any, metric: Metric) -> None:
    """Refuse training rows that the metric or its parameters do not suit."""
    if metric.name == "precomputed" and rows.shape[0] != rows.shape[1]:
        raise ValueError(
            f"With metric='precomputed', fit takes a square matrix of distances between the "
            f"training rows; got shape {rows.shape}."
        )
    check_definite(metric, rows.shape[1])


def has_negative_squares(rows: Any, metric: Metric) -> bool:
    """Tell whether a Mahalanobis matrix gives a sample of the rows squared distances below 0.

    The "inverse" of a singular matrix is so large that its eigenvalues can hide this.
    """
    if metric.name != "mahalanobis" or not isinstance(rows, np.ndarray):
        return False
    precision = read_precision(metric, rows.shape[1])["VI"]
    sample = rows[:: -(-len(rows) // _ROWS_FOR_SQUARES)].astype(np.float64)
    left, right = np.triu_indices(len(sample))
    with np.errstate(all="ignore"):  # the index refuses values that overflow
        gaps = sample[left] - sample[right]
        squares = ((gaps @ precision) * gaps).sum(axis=1)
    return bool(squares.min() < -1e-6 * max(1, squares.max()))


def read_numeric_targets(y: Any, n_rows: int) -> np.ndarray:
    """Return a float64 copy of a regressor's targets, with as many dimensions as they have."""
    y = y if y is None or hasattr(y, "shape") or hasattr(y, "to_pylist") else as_array(y)
    advice = "A regressor needs numbers; for classes, use KNNClassifier."
    if len(getattr(y, "shape", ())) < 2:
        targets = read_target_columns(y, n_rows)[0].to_numbers(advice)
    else:
        table = read_table(read_sparse(y).toarray() if sparse.issparse(y) else y)
        targets = table.to_matrix(advice)
    if len(targets) != n_rows:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {n_rows} and {len(targets)}."
        )
    targets = np.array(targets, np.float64, order="C")
    if not (is_finite := np.isfinite(targets)).all():
        row = np.argwhere(~is_finite)[0, 0]
        raise ValueError(f"Input y contains NaN or infinity, first in row {row}. Drop such rows.")
    return targets


def check_n_outputs(n_outputs: int, n_in_fit: int) -> None:
    """Refuse targets with another number of columns than in fit."""
    if n_outputs != n_in_fit:
        raise ValueError(f"y has {n_outputs} outputs, but in fit it had {n_in_fit}.")


def check_enough(k: int, available: int, leave_one_out: bool = False) -> None:
    """Refuse a k above what the training rows can supply."""
    if k > available:
        rows = "other training rows" if leave_one_out else "training rows"
        raise ValueError(
            f"Expected n_neighbors <= n_samples_fit, but n_neighbors = {k} and the {rows} count "
            f"as {available} sample(s). Lower n_neighbors, or fit on more rows."
        )


def read_positions(rows: Any, n_rows: int) -> np.ndarray:
    """Return the sorted, distinct positions of the rows to forget, given positions or a mask."""
    positions = np.asarray(list(rows) if isinstance(rows, set | frozenset) else rows).ravel()
    if positions.dtype == bool:
        if len(positions) != n_rows:
            raise ValueError(
                f"rows is a mask of {len(positions)}, but the model has {n_rows} rows."
            )
        positions = np.flatnonzero(positions)
    if not len(positions):
        return positions
    if positions.dtype.kind not in "iu":
        raise TypeError(f"rows must be whole numbers or a mask; got {positions.item(0)!r}.")
    for position in (int(positions[positions.argmin()]), int(positions[positions.argmax()])):
        if not -n_rows <= position < n_rows:
            raise ValueError(f"There is no row {position}: the model has {n_rows} rows.")
    positions = positions.astype(np.intp) % n_rows
    positions = np.unique(positions) if len(positions) > 1 else positions
    if len(positions) == n_rows:
        raise ValueError("Forgetting every row would leave nothing to search. Fit a new model.")
    return positions
