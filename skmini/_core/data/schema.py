"""Splits a table of mixed types into numbers and category codes, alike in fit and predict."""

from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple, TypeVar

import numpy as np

from skmini._core.data.features import KINDS, NUMBER, Feature, is_all_missing
from skmini._core.data.tables import Table, stack_columns
from skmini._core.locks import lazy_property
from skmini._core.parallel import Executor

Result = TypeVar("Result")

_CELLS_PER_CHUNK = 200_000
_CELLS_PER_CHECK = 2_000_000
_ONE_THREAD = Executor(1)


class Encoded(NamedTuple):
    """A table as two matrices, each with its columns in the table's order."""

    numbers: np.ndarray  # any numeric dtype and layout, maybe the user's own array; NaN is missing
    codes: np.ndarray  # MISSING and UNSEEN are negative; int32 by column, or in a query maybe int8


class Schema:
    """The `Feature` of each column. Both arguments are plain data, fit for a saved model.

    `categories` has each column's sorted categories, or None if it becomes numbers. `kinds` has
    the fields of the features that are neither categories nor plain numbers, by position.
    """

    def __init__(
        self,
        categories: Sequence[np.ndarray | None],
        kinds: Mapping[int, Mapping[str, Any]] | None = None,
    ) -> None:
        self.categories, self.kinds = list(categories), dict(kinds or {})
        self.is_categorical = np.array([values is not None for values in categories])
        self.number_columns = np.flatnonzero(~self.is_categorical)
        self.category_columns = np.flatnonzero(self.is_categorical)
        are_plain = all(fields["kind"] in ("number", "empty") for fields in self.kinds.values())
        #: Whether a table of numbers is its own encoding.
        self.is_numeric = are_plain and not len(self.category_columns)

    @lazy_property
    def features(self) -> list[Feature]:
        """The feature of each column."""
        features = [
            NUMBER if each is None else Feature("category", each) for each in self.categories
        ]
        for position, fields in self.kinds.items():
            features[position] = Feature(**fields)
        return features

    @classmethod
    def learn(
        cls,
        table: Table,
        categorical_features: Any = "from_dtype",
        executor: Executor = _ONE_THREAD,
    ) -> tuple["Schema", Encoded]:
        """Return a table's schema and its encoding.

        `categorical_features` is "from_dtype", "all", or the names, positions or mask of columns
        that are categories. Other text is a category too, unless it spells numbers or dates.
        """
        chosen = _choose_columns(categorical_features, table)
        if table.has_only("iuf") and not any(chosen):
            numbers = table.to_matrix()
            suspects = np.flatnonzero(np.isnan(numbers[0])).tolist()
            empty = {at: {"kind": "empty"} for at in suspects if is_all_missing(numbers[:, at])}
            schema = cls([None] * table.n_columns, empty)
            return schema, schema._with_codes(numbers, [], table, executor)

        learnt = _map_columns(
            lambda at: Feature.learn(table.column(at), chosen[at]), table, executor
        )
        features, columns = zip(*learnt, strict=True)
        schema = cls._of(features)
        return schema, schema._assemble(columns, table, executor)

    def encode(self, table: Table, executor: Executor = _ONE_THREAD) -> Encoded:
        """Encode a table with the same columns. Infinity is refused in a column of numbers."""
        if self.is_numeric and table.has_only("iufb"):
            return self._with_codes(table.to_matrix(), [], table, executor)
        features = self.features
        if table.has_only("b") and all(feature.is_boolean for feature in features):
            return Encoded(np.empty((table.n_rows, 0)), table.to_matrix())
        columns = _map_columns(lambda at: features[at].encode(table.column(at)), table, executor)
        return self._assemble(columns, table, executor)

    def extend(
        self, table: Table, categorical_features: Any = "from_dtype"
    ) -> tuple["Schema", dict[int, np.ndarray]]:
        """Return the schema with the new categories of more training rows.

        Also returns each old code's new one, for the columns in which those differ. A column that
        was empty so far gets its kind now.
        """
        chosen = _choose_columns(categorical_features, table)
        features, moves = list(self.features), {}
        for at, feature in enumerate(features):
            if feature.kind != "number":
                features[at], moves[at] = feature.extend(table.column(at), chosen[at])
        schema = self if features == self.features else self._of(features)
        return schema, {at: moved for at, moved in moves.items() if moved is not None}

    def check(self, n_columns: int) -> None:
        """Raise ValueError unless a loaded schema is well formed and has so many columns."""
        if len(self.categories) != n_columns or not all(0 <= at < n_columns for at in self.kinds):
            raise ValueError(f"the columns' categories and kinds are not those of {n_columns}.")
        for at in {*self.category_columns.tolist(), *self.kinds}:
            feature, is_category = self.features[at], self.is_categorical[at]
            levels, needs_levels = feature.levels, feature.kind in ("category", "ordered")
            if (
                feature.kind not in KINDS
                or (feature.kind == "category") != is_category
                or (isinstance(levels, np.ndarray) and levels.ndim == 1) != needs_levels
                or (is_category and levels is not None and not (levels[1:] > levels[:-1]).all())
            ):
                raise ValueError(f"the kind or the categories of column {at} are not valid.")

    @classmethod
    def _of(cls, features: Sequence[Feature]) -> "Schema":
        categories = [each.levels if each.kind == "category" else None for each in features]
        kinds = {
            at: {name: getattr(each, name) for name in each.__dataclass_fields__}
            for at, each in enumerate(features)
            if each is not NUMBER and each.kind != "category"
        }
        schema = cls(categories, kinds)
        vars(schema)["features"] = list(features)  # which keep the look-ups that they have built
        return schema

    def _assemble(self, columns: Sequence[np.ndarray], table: Table, executor: Executor) -> Encoded:
        numbers = stack_columns(list(compress(columns, ~self.is_categorical)), table.n_rows)
        return self._with_codes(
            numbers, list(compress(columns, self.is_categorical)), table, executor
        )

    def _with_codes(
        self, numbers: np.ndarray, codes: list[np.ndarray], table: Table, executor: Executor
    ) -> Encoded:
        """Return the encoding, once the numbers are known to hold no infinity."""

        def check(start: int, stop: int, _: int) -> None:
            if np.count_nonzero(infinite := np.isinf(numbers[start:stop])):
                row, position = np.argwhere(infinite)[0] + (start, 0)
                raise ValueError(
                    f"Found infinity in {table.label(self.number_columns[position])}, row {row}. "
                    "Replace it with a finite number, or with NaN if it is missing."
                )

        if numbers.dtype.kind == "f" and numbers.size:
            executor.map(check, len(numbers), max(1, _CELLS_PER_CHECK // numbers.shape[1]))
        stacked = np.array(codes, None if codes else np.int32)
        return Encoded(numbers, stacked.reshape(len(codes), table.n_rows).T)


def _map_columns(read: Callable[[int], Result], table: Table, executor: Executor) -> list[Result]:
    chunks = executor.map(
        lambda start, stop, _: [read(position) for position in range(start, stop)],
        table.n_columns,
        max(1, _CELLS_PER_CHUNK // max(1, table.n_rows)),
    )
    return [result for chunk in chunks for result in chunk]


def _choose_columns(choice: Any, table: Table) -> list[bool | None]:
    """Return whether `categorical_features` names each column, or None for "from_dtype"."""
    if isinstance(choice, str) and choice in ("from_dtype", "all"):
        return [True if choice == "all" else None] * table.n_columns
    if np.ndim(choice) != 1:
        raise ValueError(
            "categorical_features must be 'from_dtype', 'all', or a list of names, positions or "
            f"booleans; got {choice!r}."
        )
    if np.asarray(choice).dtype == bool:
        if len(choice) != table.n_columns:
            raise ValueError(
                f"categorical_features is a mask of {len(choice)} values, but X has "
                f"{table.n_columns} columns."
            )
        return np.asarray(choice).tolist()
    named = {table.position(key, "categorical_features") for key in choice}
    return [position in named for position in range(table.n_columns)]
