"""Codes the boolean columns of a table all at once: one-hot ones are too many to read singly."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from skmini._core.data.encoding import UNSEEN
from skmini._core.data.tables import FLAG, NUMBERS, Table, stack_columns

_FEW_ROWS = 8192  # past this, widening flags to float64 costs more than reading each column
_ANY_NUMBER = str.maketrans(dict.fromkeys(NUMBERS, "f"))


class FlagCoder:
    """Gives the codes that each column's `Vocabulary` would, where all categories are booleans."""

    def __init__(self, categories: Sequence[np.ndarray | None]) -> None:
        self._kinds = "".join(["f" if values is None else FLAG for values in categories])
        levels = (values.tolist() for values in categories if values is not None)
        codes = np.array([[_code(False, known), _code(True, known)] for known in levels], np.int8)
        self._of_false, self._step = codes[:, 0].copy(), codes[:, 1] - codes[:, 0]

    def suits(self, table: Table) -> bool:
        """Tell whether a table has flags for the categories, and numbers elsewhere."""
        return table.kinds.translate(_ANY_NUMBER) == self._kinds

    def encode(self, flags: np.ndarray) -> np.ndarray:
        """Turn what `split_flags` gave into codes, in place."""
        flags *= self._step
        flags += self._of_false
        return flags


def _code(flag: bool, known: list[bool]) -> int:
    return known.index(flag) if flag in known else UNSEEN


def flag_categories(table: Table, flags: np.ndarray) -> list[np.ndarray | None]:
    """Return the sorted values of each of a table's flags, and None for its numbers."""
    occurs = np.column_stack([~flags.all(axis=0), flags.any(axis=0)])
    levels = (np.array([False, True])[which] for which in occurs)
    return [next(levels) if kind == FLAG else None for kind in table.kinds]


def split_flags(table: Table) -> tuple[np.ndarray, np.ndarray]:
    """Return the numbers, and a new array of the flags as 0 and 1, if a table has nothing else."""
    is_flag = np.frombuffer(table.kinds.encode(), "S1") == FLAG.encode()
    if is_flag.all():
        return np.empty((table.n_rows, 0)), table.to_matrix().astype(np.int8, copy=False)
    if table.n_rows <= _FEW_ROWS:
        matrix = table.to_matrix()
        return matrix[:, ~is_flag], matrix[:, is_flag].astype(np.int8)
    cells = [column.to_numbers() for column in table.columns()]
    numbers = stack_columns(list(compress(cells, ~is_flag)), table.n_rows)
    return numbers, np.array(list(compress(cells, is_flag)), np.int8).T
