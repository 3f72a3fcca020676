"""Splits a table of mixed types into numbers and category codes, alike in fit and predict."""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any, NamedTuple, TypeVar

import numpy as np

from skmini._core.tables import Table, stack_columns
from skmini._core.threads import Team
from skmini._core.vocabulary import Vocabulary

Result = TypeVar("Result")

_CELLS_PER_CHUNK = 200_000


class Encoded(NamedTuple):
    """A table as two matrices, each with its columns in the table's order."""

    numbers: np.ndarray  # any numeric dtype and layout, maybe the user's own array; NaN is missing
    codes: np.ndarray  # int32, stored column by column; MISSING and UNSEEN are negative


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
        cls, table: Table, categorical_features: Any = "from_dtype", team: Team | None = None
    ) -> tuple["Schema", Encoded]:
        """Return a table's schema and its encoding.

        `categorical_features` is "from_dtype", "all", or the names, positions or mask of columns
        that are categories. Text is a category even if it is left out: it can be nothing else.
        """
        chosen = _choose_columns(categorical_features, table)
        if table.is_numeric and (chosen is None or not chosen.any()):
            schema = cls([None] * table.n_columns)
            return schema, schema.encode(table)

        def read(position: int) -> tuple[np.ndarray | None, np.ndarray]:
            column = table.column(position)
            if column.is_categorical if chosen is None else chosen[position] or column.is_text:
                vocabulary, codes = Vocabulary.learn(column)
                return vocabulary.values, codes
            return None, column.to_numbers()

        categories, cells = zip(*_for_each_column(read, table, team), strict=True)
        schema = cls(categories)
        return schema, schema._assemble(cells, table)

    def encode(self, table: Table, team: Team | None = None) -> Encoded:
        """Encode a table with the same columns. Infinity is refused in a column of numbers."""
        if not len(self.category_columns):
            return self._checked(table.to_matrix(), np.empty((table.n_rows, 0), np.int32), table)

        def read(position: int) -> np.ndarray:
            column, vocabulary = table.column(position), self._vocabularies[position]
            return column.to_numbers() if vocabulary is None else vocabulary.encode(column)

        return self._assemble(_for_each_column(read, table, team), table)

    def _assemble(self, cells: Sequence[np.ndarray], table: Table) -> Encoded:
        numbers = stack_columns(list(compress(cells, ~self.is_categorical)), table.n_rows)
        codes = np.array(list(compress(cells, self.is_categorical)), np.int32)
        return self._checked(numbers, codes.reshape(len(codes), table.n_rows).T, table)

    def _checked(self, numbers: np.ndarray, codes: np.ndarray, table: Table) -> Encoded:
        if numbers.dtype.kind == "f" and (infinite := np.isinf(numbers)).any():
            row, position = np.argwhere(infinite)[0]
            raise ValueError(
                f"Found infinity in {table.label(self.number_columns[position])}, row {row}. "
                "Replace it with a finite number, or with NaN if it is missing."
            )
        return Encoded(numbers, codes)


def _for_each_column(
    read: Callable[[int], Result], table: Table, team: Team | None
) -> list[Result]:
    chunks = (team or Team(1)).map(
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
