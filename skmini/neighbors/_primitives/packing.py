"""Turns rows into *groups*: WIDTH rows stored column by column, so that each fills the lanes."""

import numpy as np

from skmini._core.jit import kernel, subroutine
from skmini._core.jit import vector as lanes
from skmini._core.jit.vector import COLUMNS_PER_LOAD, WIDTH
from skmini._core.memory import aligned
from skmini._core.parallel import Executor

_CELLS_PER_CHUNK = 1 << 18


def padded(n_rows: int) -> int:
    """Return how many lanes the groups of this many rows have."""
    return -(-n_rows // WIDTH) * WIDTH


def pack(rows: np.ndarray, numbers: np.ndarray, executor: Executor) -> tuple[np.ndarray, ...]:
    """Return `rows[numbers]` as groups, and each group's least and greatest values."""
    n_groups, n_columns = -(-len(numbers) // WIDTH), rows.shape[1]
    groups = aligned((n_groups, n_columns, WIDTH), rows.dtype)
    lows, highs = np.empty((2, n_groups, n_columns), rows.dtype)
    executor.map(
        lambda start, stop, _: _pack_groups(rows, numbers, start, stop, groups, lows, highs),
        n_groups,
        max(1, _CELLS_PER_CHUNK // (n_columns * WIDTH)),
    )
    return groups, lows, highs


@subroutine
def write_group(rows: np.ndarray, numbers: np.ndarray, first: int, group: np.ndarray) -> None:
    """Fill a group with the rows from `numbers[first]` on. The last also fills any spare lanes."""
    n_columns = rows.shape[1]
    starts = lanes.row_starts(numbers, first, len(numbers), n_columns)
    for column in range(0, n_columns, COLUMNS_PER_LOAD):
        loaded = lanes.load_across(rows, starts, column, n_columns)
        for at in range(COLUMNS_PER_LOAD):
            if column + at < n_columns:
                lanes.store(group, (column + at) * WIDTH, loaded[at])


@kernel
def _pack_groups(
    rows: np.ndarray,
    numbers: np.ndarray,
    start: int,
    stop: int,
    groups: np.ndarray,
    lows: np.ndarray,
    highs: np.ndarray,
) -> None:
    """Fill groups `start` to `stop` for `pack`."""
    for group in range(start, stop):
        write_group(rows, numbers, group * WIDTH, groups[group])
        for column in range(rows.shape[1]):
            values = lanes.load(groups, (group * rows.shape[1] + column) * WIDTH)
            lows[group, column], highs[group, column] = lanes.extremes(values)
