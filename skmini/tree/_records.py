"""The records and arrays that the growing kernels share.

Kernels never see a column's values, only their *ranks*. An *entry* is an int64 with a rank in its
high half and, in its low half, the index of an *item*: a row, or several rows of equal rank and
class. Every split search reads one column of one node as entries in the order of their ranks.
"""

from typing import Any, NamedTuple

import numpy as np

from skmini._core.jit import inline
from skmini.tree._impurity import Measure

Record = Any  # one element of a structured array, which kernels change in place

RANK_SHIFT = 32
ITEM_MASK = 2**RANK_SHIFT - 1

# How a column is stored.
SORTED = 0  # as entries, sorted once and kept in order by stable partitions
COUNTED = 1  # as a byte a row, counted afresh in each node
SPARSE = 2  # like SORTED, without the zeros, and in one list with the other SPARSE columns

# A node's branches count from 1. Rows with no branch stay in the node.
STAY, LEFT, RIGHT = 0, 1, 2
NO_COLUMN = -1
NO_RANK = -1
NEVER = 2**62  # a depth that no node has


def _record(integers: str, floats: str = "") -> np.dtype:
    fields = [(name, "i8") for name in integers.split()] + [(name, "f8") for name in floats.split()]
    return np.dtype(fields, align=True)


# `slot` is the column's index in its storage. Missing numbers have the last rank. Ranks count from
# 0, except that each SPARSE column's follow the last one's, from `first_rank` to `missing_rank`.
COLUMN = _record("storage slot n_ranks first_rank zero_rank missing_rank is_category")

# The hyperparameters, with sizes and weights in their integer units.
RULES = _record(
    "use_ratio charge_bits max_depth max_features min_split_size min_size min_weight",
    "min_gain weight_unit",
)

# A node owns the positions `start:stop` of every sorted list.
PENDING = _record("start stop depth seed")

# `impurity`, `gain`, `tolerance` and `bit_price` are all multiplied by `scale`. The threshold lies
# between the values of `low_row` and `high_row`, and `missing` is the missing values' branch.
NODE = _record(
    "start stop depth seed n_classes size weight majority column low_row high_row missing",
    "scale impurity gain tolerance bit_price",
)

# The child that a category leads to, known by its first position and its depth.
EDGE = _record("start depth rank")

# A column's best split. `charge` is the price of choosing it, `balance` its split information, and
# `low` and `high` the ranks on either side of a threshold.
SPLIT = _record("is_valid low high missing", "gain charge balance")

# One class of a node: which it is, its weight, and the running sums of a search.
TALLY = _record("class_ total left block left_term right_term")


class Items(NamedTuple):
    """What entries point to. Without weights and sizes, each item counts once."""

    labels: np.ndarray  # the class, numbered among the classes of the node
    weights: np.ndarray
    sizes: np.ndarray


class Data(NamedTuple):
    """The training set, shared by all threads. Each changes only its own nodes' part of `lists`."""

    classes: np.ndarray  # each row's class
    columns: np.ndarray  # COLUMN
    lists: np.ndarray  # list 0 holds the rows in their own order, the rest the SORTED columns
    measure: Measure
    row_cells: int  # how many cells a row has in storage, on average


class Workspace(NamedTuple):
    """One thread's scratch arrays, which describe the node that it is splitting."""

    rows: Items
    tallies: np.ndarray  # TALLY, by label
    label_of_class: np.ndarray  # -1 between nodes
    order: np.ndarray  # the columns, in the order of the search
    splits: np.ndarray  # SPLIT, by column
    branch_of_row: np.ndarray
    buffer: np.ndarray  # room for a list


@inline
def size_of(items: Items, item: int) -> int:
    """Return how many rows an item counts as in the stopping rules."""
    return items.sizes[item] if len(items.sizes) else 1


@inline
def weight_of(items: Items, item: int) -> int:
    """Return an item's weight."""
    return items.weights[item] if len(items.weights) else 1
