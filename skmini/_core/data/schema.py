"""Splits a table of mixed types into numbers and category codes, alike in fit and predict."""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any, NamedTuple, TypeVar

import numpy as np

from skmini._core.data.encoding import Vocabulary
from skmini._core.data.flags import FlagCoder, flag_categories, split_flags
from skmini._core.data.tables import FLAG, NUMBERS, Table, stack_columns
from skmini._core.locks import lazy_property
from skmini._core.parallel import Executor

Result = TypeVar("Result")

_CELLS_PER_CHUNK = 200_000
_CELLS_PER_CHECK = 2_000_000
_ALONE = Executor(1)


class Encoded(NamedTuple):
    """A table as two matrices, each with its columns in the table's order."""

    numbers: np.ndarray  # any numeric dtype and layout, maybe the user's own array; NaN is missing
    codes: np.ndarray  # MISSING and UNSEEN are negative; from `learn`, int32 column by column


class Schema:
    """Which columns are categories, and with what values.

    `categories` is plain data, fit for a saved model: for each column, its sorted values, or None
    if it holds numbers.
    """

    def __init__(self, categories: Sequence[np.ndarray | None]) -> None:
        self.categories = list(categories)
        self.is_categorical = np.array([values is not None for values in categories])
        self.number_columns = np.flatnonzero(~self.is_categorical)
        self.category_columns = np.flatnonzero(self.is_categorical)
        self._vocabularies = [
            None if values is None else Vocabulary(values) for values in categories
        ]

    @classmethod
    def learn(
        cls, table: Table, categorical_features: Any = "from_dtype", executor: Executor = _ALONE
    ) -> tuple["Schema", Encoded]:
        """Return a table's schema and its encoding.

        `categorical_features` is "from_dtype", "all", or the names, positions or mask of columns
        that are categories. Text is a category even if it is left out: it can be nothing else.
        """
        chosen = _choose_columns(categorical_features, table)
        if table.has_only(NUMBERS) and (chosen is None or not chosen.any()):
            schema = cls([None] * table.n_columns)
            return schema, schema.encode(table, executor)
        if table.has_only(NUMBERS + FLAG) and chosen is None:
            numbers, flags = split_flags(table)
            schema = cls(flag_categories(table, flags))
            schema._refuse_infinity(numbers, table, executor)
            codes = FlagCoder(schema.categories).encode(flags)
            return schema, Encoded(numbers, np.asfortranarray(codes, np.int32))

        def read(position: int) -> tuple[np.ndarray | None, np.ndarray]:
            column = table.column(position)
            if column.is_categorical if chosen is None else chosen[position] or column.is_text:
                vocabulary, codes = Vocabulary.learn(column)
                return vocabulary.values, codes
            return None, column.to_numbers()

        categories, cells = zip(*_for_each_column(read, table, executor), strict=True)
        schema = cls(categories)
        return schema, schema._assemble(cells, table, executor)

    def encode(self, table: Table, executor: Executor = _ALONE) -> Encoded:
        """Encode a table with the same columns. Infinity is refused in a column of numbers."""
        if not len(self.category_columns):
            numbers = table.to_matrix()
            self._refuse_infinity(numbers, table, executor)
            return Encoded(numbers, np.empty((table.n_rows, 0), np.int32))
        if self._flag_coder and self._flag_coder.suits(table):
            numbers, flags = split_flags(table)
            self._refuse_infinity(numbers, table, executor)
            return Encoded(numbers, self._flag_coder.encode(flags))

        def read(position: int) -> np.ndarray:
            column, vocabulary = table.column(position), self._vocabularies[position]
            return column.to_numbers() if vocabulary is None else vocabulary.encode(column)

        return self._assemble(_for_each_column(read, table, executor), table, executor)

    @lazy_property
    def _flag_coder(self) -> FlagCoder | None:
        are_flags = all(values is None or values.dtype == bool for values in self.categories)
        return FlagCoder(self.categories) if are_flags else None

    def _assemble(self, cells: Sequence[np.ndarray], table: Table, executor: Executor) -> Encoded:
        numbers = stack_columns(list(compress(cells, ~self.is_categorical)), table.n_rows)
        codes = np.array(list(compress(cells, self.is_categorical)), np.int32)
        self._refuse_infinity(numbers, table, executor)
        return Encoded(numbers, codes.reshape(len(codes), table.n_rows).T)

    def _refuse_infinity(self, numbers: np.ndarray, table: Table, executor: Executor) -> None:
        def check(start: int, stop: int, _: int) -> None:
            if np.count_nonzero(infinite := np.isinf(numbers[start:stop])):
                row, position = np.argwhere(infinite)[0] + (start, 0)
                raise ValueError(
                    f"Found infinity in {table.label(self.number_columns[position])}, row {row}. "
                    "Replace it with a finite number, or with NaN if it is missing."
                )

        if numbers.dtype.kind == "f" and numbers.size:
            executor.map(check, len(numbers), max(1, _CELLS_PER_CHECK // numbers.shape[1]))


def _for_each_column(
    read: Callable[[int], Result], table: Table, executor: Executor
) -> list[Result]:
    chunks = executor.map(
        lambda start, stop, _: [read(position) for position in range(start, stop)],
        table.n_columns,
        max(1, _CELLS_PER_CHUNK // max(1, table.n_rows)),
    )
    return [result for chunk in chunks for result in chunk]


def _choose_columns(choice: Any, table: Table) -> np.ndarray | None:
    """Return the mask that `categorical_features` stands for, or None for "from_dtype"."""
    if isinstance(choice, str) and choice in ("from_dtype", "all"):
        return np.ones(table.n_columns, bool) if choice == "all" else None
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
        return np.asarray(choice)
    mask = np.zeros(table.n_columns, bool)
    mask[[table.position(key, "categorical_features") for key in choice]] = True
    return mask
