"""Splits a table of mixed types into numbers and category codes, alike in fit and predict."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple, TypeVar

import numpy as np

from skmini._core.tables import FLAG, NUMBERS, Table, stack_columns
from skmini._core.threads import Team
from skmini._core.vocabulary import UNSEEN, Vocabulary

Result = TypeVar("Result")

_CELLS_PER_CHUNK = 200_000
_CELLS_PER_CHECK = 2_000_000
_FEW_ROWS = 8192  # past this, widening flags to float64 costs more than reading each column
_ANY_NUMBER = str.maketrans(dict.fromkeys(NUMBERS, "f"))
_ALONE = Team(1)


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
        cls, table: Table, categorical_features: Any = "from_dtype", team: Team = _ALONE
    ) -> tuple["Schema", Encoded]:
        """Return a table's schema and its encoding.

        `categorical_features` is "from_dtype", "all", or the names, positions or mask of columns
        that are categories. Text is a category even if it is left out: it can be nothing else.
        """
        chosen = _choose_columns(categorical_features, table)
        if table.has_only(NUMBERS) and (chosen is None or not chosen.any()):
            schema = cls([None] * table.n_columns)
            return schema, schema.encode(table, team)
        if table.has_only(NUMBERS + FLAG) and chosen is None:
            numbers, flags = _split_flags(table)
            occurs = np.column_stack([~flags.all(axis=0), flags.any(axis=0)])
            levels = (np.array([False, True])[which] for which in occurs)
            schema = cls([next(levels) if kind == FLAG else None for kind in table.kinds])
            schema._refuse_infinity(numbers, table, team)
            return schema, Encoded(numbers, np.asfortranarray(schema._code_flags(flags), np.int32))

        def read(position: int) -> tuple[np.ndarray | None, np.ndarray]:
            column = table.column(position)
            if column.is_categorical if chosen is None else chosen[position] or column.is_text:
                vocabulary, codes = Vocabulary.learn(column)
                return vocabulary.values, codes
            return None, column.to_numbers()

        categories, cells = zip(*_for_each_column(read, table, team), strict=True)
        schema = cls(categories)
        return schema, schema._assemble(cells, table, team)

    def encode(self, table: Table, team: Team = _ALONE) -> Encoded:
        """Encode a table with the same columns. Infinity is refused in a column of numbers."""
        if not len(self.category_columns):
            numbers = table.to_matrix()
            self._refuse_infinity(numbers, table, team)
            return Encoded(numbers, np.empty((table.n_rows, 0), np.int32))
        if self._flag_kinds and table.kinds.translate(_ANY_NUMBER) == self._flag_kinds:
            numbers, flags = _split_flags(table)
            self._refuse_infinity(numbers, table, team)
            return Encoded(numbers, self._code_flags(flags))

        def read(position: int) -> np.ndarray:
            column, vocabulary = table.column(position), self._vocabularies[position]
            return column.to_numbers() if vocabulary is None else vocabulary.encode(column)

        return self._assemble(_for_each_column(read, table, team), table, team)

    @cached_property
    def _flag_kinds(self) -> str | None:
        """The kinds of a table like the learnt one, if all of its categories were booleans."""
        if all(v is None or (v.dtype == bool and len(v)) for v in self.categories):
            return "".join(["f" if values is None else FLAG for values in self.categories])
        return None

    @cached_property
    def _constant_flags(self) -> tuple[np.ndarray, np.ndarray]:
        """The positions, among the flags, of those that had one value only, and those values."""
        levels = [values for values in self.categories if values is not None]
        (positions,) = np.nonzero([len(values) == 1 for values in levels])
        return positions, np.array([levels[at][0] for at in positions], bool)

    def _code_flags(self, flags: np.ndarray) -> np.ndarray:
        """Turn flags into codes, in place."""
        positions, values = self._constant_flags
        if len(positions):
            flags[:, positions] = np.where(flags[:, positions] == values, 0, UNSEEN)
        return flags

    def _assemble(self, cells: Sequence[np.ndarray], table: Table, team: Team) -> Encoded:
        numbers = stack_columns(list(compress(cells, ~self.is_categorical)), table.n_rows)
        codes = np.array(list(compress(cells, self.is_categorical)), np.int32)
        self._refuse_infinity(numbers, table, team)
        return Encoded(numbers, codes.reshape(len(codes), table.n_rows).T)

    def _refuse_infinity(self, numbers: np.ndarray, table: Table, team: Team) -> None:
        def check(start: int, stop: int, _: int) -> None:
            if np.count_nonzero(infinite := np.isinf(numbers[start:stop])):
                row, position = np.argwhere(infinite)[0] + (start, 0)
                raise ValueError(
                    f"Found infinity in {table.label(self.number_columns[position])}, row {row}. "
                    "Replace it with a finite number, or with NaN if it is missing."
                )

        if numbers.dtype.kind == "f" and numbers.size:
            team.map(check, len(numbers), max(1, _CELLS_PER_CHECK // numbers.shape[1]))


def _split_flags(table: Table) -> tuple[np.ndarray, np.ndarray]:
    """Return the numbers, and a new array of the flags as 0 and 1, if a table has nothing else.

    One-hot columns are often too many to read one by one.
    """
    is_flag = np.frombuffer(table.kinds.encode(), "S1") == FLAG.encode()
    if is_flag.all():
        return np.empty((table.n_rows, 0)), table.to_matrix().astype(np.int8, copy=False)
    if table.n_rows <= _FEW_ROWS:
        matrix = table.to_matrix()
        return matrix[:, ~is_flag], matrix[:, is_flag].astype(np.int8)
    cells = [column.to_numbers() for column in table.columns()]
    numbers = stack_columns(list(compress(cells, ~is_flag)), table.n_rows)
    return numbers, np.array(list(compress(cells, is_flag)), np.int8).T


def _for_each_column(read: Callable[[int], Result], table: Table, team: Team) -> list[Result]:
    chunks = team.map(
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
