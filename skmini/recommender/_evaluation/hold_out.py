"""Decides which ratings a model is tested on, and what it may know while it predicts them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from skmini._core.csr import CSR
from skmini._core.data.columns import Column
from skmini._core.data.encoding import Vocabulary
from skmini._core.validation.targets import read_sample_weight
from skmini.recommender._data.ids import Ids
from skmini.recommender._data.interactions import Interactions, find_entries
from skmini.recommender._model import Model

N_PARTS = 5


class HeldOut(NamedTuple):
    """Ratings for `model` to predict, for rows of `histories` or, if that is None, its own users.

    Unknown users are negative. So are unknown items, each with a number of its own.
    """

    model: Model
    histories: Interactions | None
    rows: np.ndarray
    items: np.ndarray
    values: np.ndarray
    weights: np.ndarray
    exclude_seen: bool = True  # whether lists leave out the items of a history

    def keep(self, mask: np.ndarray) -> "HeldOut":
        """Return the ratings that a mask marks."""
        columns = (column[mask] for column in (self.rows, self.items, self.values, self.weights))
        return HeldOut(self.model, self.histories, *columns, self.exclude_seen)  # type: ignore[call-arg]

    def without_training_pairs(self) -> "HeldOut":
        """Drop the pairs that the model was fitted on, unless all are: that is a training score."""
        _, is_known = find_entries(self.model.positive.matrix, self.rows, self.items)
        counts = (self.values > 0) | (not self.model.settings.is_implicit)
        return self._replace(exclude_seen=False) if is_known[counts].all() else self.keep(~is_known)


def hold_out_pairs(
    model: Model,
    ids: Ids,
    pairs: list[Column],
    values: np.ndarray,
    sample_weight: Any,
    exclude_seen: bool,
) -> HeldOut:
    """Hold out the rows of a table, given its columns of users and items."""
    weights, (rows, items) = _read_weights(sample_weight, len(values)), ids.encode_pairs(*pairs)
    items = np.where(items >= 0, items, -1 - Vocabulary.learn(pairs[1])[1])
    part = HeldOut(model, None, rows, items, values, weights, exclude_seen).keep(weights > 0)
    return part.without_training_pairs() if exclude_seen else part


def hold_out_matrix(
    model: Model, histories: Interactions, sample_weight: Any, exclude_seen: bool
) -> Iterator[HeldOut]:
    """Split each row's ratings into N_PARTS parts, and hold out one part at a time.

    A row that equals one of the model's users is taken for that user. Its ratings are then in the
    model too, as a neighbour's and in the items' biases, and must be taken out of there.
    """
    matrix = model.without_zero_counts(histories).matrix
    weights = _read_weights(sample_weight, matrix.n_rows)
    if not weights[matrix.row_sizes() > 0].any():
        raise ValueError(f"The matrix X, of shape {matrix.shape}, stores no rating to score.")
    duplicates = _find_equal_rows(matrix, model.positive.matrix)
    is_new = duplicates < 0
    for held, *ratings in _split_rows(matrix, weights * is_new, staggered=False):
        part = HeldOut(model, Interactions(matrix.keep(~held)), *ratings)
        yield part._replace(exclude_seen=exclude_seen)

    training_weights = np.bincount(
        duplicates[~is_new], weights[~is_new], model.positive.matrix.n_rows
    )
    # Staggered, or an item that comes first in every history would lose all its ratings at once.
    for held, *ratings in _split_rows(model.positive.matrix, training_weights, staggered=True):
        if held.all():
            raise ValueError("X holds the model's own users, who have too few ratings to split.")
        part = HeldOut(Model(model.positive.keep(~held), model.settings), None, *ratings)
        yield part._replace(exclude_seen=exclude_seen)


def _read_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    weights = read_sample_weight(sample_weight, n_rows)
    return np.ones(n_rows) if weights is None else weights


def _split_rows(matrix: CSR, weights: np.ndarray, staggered: bool) -> Iterator[tuple[Any, ...]]:
    """Yield each part of the rows with a weight: its mask, rows, items, values and weights."""
    if not weights.any():
        return
    rows, items = matrix.row_indices(), matrix.indices.view(np.int32)
    turns = np.arange(matrix.nnz) - matrix.indptr[rows] + rows * staggered
    parts = np.where(weights[rows] > 0, turns % N_PARTS, -1)
    for part in range(N_PARTS):
        if (held := parts == part).any():
            yield held, rows[held], items[held], matrix.data[held], weights[rows[held]]


def _find_equal_rows(matrix: CSR, others: CSR) -> np.ndarray:
    """Return for each row of `matrix` the number of an equal row of `others`, or -1."""
    ours, theirs = _fingerprints(matrix), _fingerprints(others)
    suspects = np.flatnonzero(np.isin(theirs, ours)).tolist()
    numbers = {_row_bytes(others, row): row for row in suspects}
    found = np.full(matrix.n_rows, -1)
    for row in np.flatnonzero(np.isin(ours, theirs)).tolist():
        found[row] = numbers.get(_row_bytes(matrix, row), -1)
    return found


def _fingerprints(matrix: CSR) -> np.ndarray:
    """Return a number for each row, which few rows with other columns share."""
    return matrix.row_sums(np.random.default_rng(0).random(matrix.n_columns)[matrix.indices])


def _row_bytes(matrix: CSR, row: int) -> bytes:
    entries = slice(matrix.indptr[row], matrix.indptr[row + 1])
    return matrix.indices[entries].tobytes() + (matrix.data[entries] + 0.0).tobytes()  # no -0.0
