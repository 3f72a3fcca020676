"""Encodes mixed tables for Gower's metric, and keeps their categories and ranges up to date."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from skmini._core.data.columns import MISSING
from skmini._core.data.schema import Encoded, Schema
from skmini._core.data.tables import Table
from skmini._core.parallel import Executor
from skmini.neighbors._distances.metrics import GowerColumns
from skmini.neighbors._primitives.codebook import Codebook
from skmini.neighbors._training import TrainingData


class _Extremes(NamedTuple):
    """Each column's least value and its greatest, negated, and how many active rows have them."""

    values: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, data: TrainingData) -> "_Extremes":
        rows = data.rows if data.weights is None else data.rows[data.weights > 0]
        lows, highs = (each.reduce(rows, initial=np.nan) for each in (np.fmin, np.fmax))
        counts = [np.add.reduce(rows == each, dtype=np.intp) for each in (lows, highs)]
        return cls(np.array([lows, -highs]), np.array(counts))

    def add(self, other: "_Extremes", sign: int = 1) -> "_Extremes":
        values = np.fmin(self.values, other.values)
        ours, theirs = (each.counts * (each.values == values) for each in (self, other))
        return _Extremes(values, ours + sign * theirs)


class GowerEncoder(NamedTuple):
    """Makes float64 rows of numbers and category ids, with NaN for whatever is missing."""

    schema: Schema
    codebooks: dict[int, Codebook]  # by column
    extremes: _Extremes

    @classmethod
    def of(cls, schema: Schema, data: TrainingData) -> "GowerEncoder":
        """Return the encoder of rows that hold category codes, which become their ids."""
        codebooks = {
            at: Codebook.of(_present(data.rows[:, at]), len(categories))
            for at, categories in enumerate(schema.categories)
            if categories is not None
        }
        return cls(schema, codebooks, _Extremes.of(data))

    def columns(self) -> GowerColumns:
        """Return the columns' ranges. An ordered categorical spans all its levels, seen or not."""
        lows, highs = self.extremes.values * [[1], [-1]]
        for at, fields in self.schema.kinds.items():
            if fields["kind"] == "ordered":
                lows[at], highs[at] = 0, len(fields["levels"]) - 1
        lows[self.schema.category_columns] = highs[self.schema.category_columns] = np.nan
        return GowerColumns(self.schema.is_categorical, lows, highs)

    def encode(self, table: Table, executor: Executor) -> np.ndarray:
        """Return a table's rows. An unseen category gets an id that no row has."""
        rows = side_by_side(self.schema, self.schema.encode(table, executor))
        for at, codebook in self.codebooks.items():
            if codebook.has_changed:
                _recode(rows[:, at], codebook.ids)
        return rows

    def with_codes(self, rows: np.ndarray) -> np.ndarray:
        """Return rows, changed in place, with category codes for ids."""
        for at, codebook in self.codebooks.items():
            _recode(rows[:, at], codebook.codes)
        return rows

    def extend(self, table: Table, categorical_features: Any) -> "GowerEncoder":
        """Return an encoder that knows a table's new categories, as yet without rows."""
        schema, moves = self.schema.extend(table, categorical_features)
        codebooks = dict(self.codebooks)
        for at, categories in enumerate(schema.categories):
            if categories is None:
                continue
            if at in moves:
                codebooks[at] = codebooks[at].extend(moves[at], len(categories))
            elif at not in codebooks:  # it was empty so far
                codebooks[at] = Codebook.of(np.empty(0, np.intp), len(categories))
        return GowerEncoder(schema, codebooks, self.extremes)

    def add(self, data: TrainingData) -> "GowerEncoder":
        """Return an encoder that counts more rows, which it has encoded."""
        codebooks = {
            at: codebook.add(codebook.codes.take(_present(data.rows[:, at])))
            for at, codebook in self.codebooks.items()
        }
        return GowerEncoder(self.schema, codebooks, self.extremes.add(_Extremes.of(data)))

    def forget(self, data: TrainingData, rest: Callable[[], TrainingData]) -> "GowerEncoder":
        """Return an encoder without some rows. `rest` is called if they held a range's end."""
        schema, codebooks = self.schema, {}
        for at, codebook in self.codebooks.items():
            codebooks[at], kept = codebook.forget(_present(data.rows[:, at]))
            if kept is not None:
                categories: list[Any] = list(schema.categories)
                kinds = dict(schema.kinds)
                categories[at] = categories[at][kept]
                if not kept.any():
                    categories[at], kinds[at] = None, {"kind": "empty"}
                    del codebooks[at]
                schema = Schema(categories, kinds)
        extremes = self.extremes.add(_Extremes.of(data), -1)
        is_lost = (extremes.counts == 0) & ~np.isnan(extremes.values)
        if len(lost := np.flatnonzero(is_lost.any(axis=0) & ~schema.is_categorical)):
            rows, _, weights = rest()
            renewed = _Extremes.of(TrainingData(rows[:, lost], None, weights))
            extremes.values[:, lost], extremes.counts[:, lost] = renewed
        return GowerEncoder(schema, codebooks, extremes)


def side_by_side(schema: Schema, encoded: Encoded) -> np.ndarray:
    """Return numbers and category codes as one matrix, with NaN for whatever is missing."""
    matrix = np.empty((len(encoded.numbers), len(schema.categories)))
    matrix[:, schema.number_columns] = encoded.numbers
    matrix[:, schema.category_columns] = np.where(encoded.codes == MISSING, np.nan, encoded.codes)
    return matrix


def weights_by_position(weights: dict[Any, float], table: Table) -> list[float]:
    """Return a weight for each column, given some by name or position. The others have 1."""
    given = {table.position(key, "metric_params['w']"): value for key, value in weights.items()}
    return [given.get(position, 1.0) for position in range(table.n_columns)]


def _present(column: np.ndarray) -> np.ndarray:
    return column[column == column].astype(np.intp)


def _recode(column: np.ndarray, table: np.ndarray) -> None:
    is_known = column >= 0
    column[is_known] = table.take(column[is_known].astype(np.intp))
