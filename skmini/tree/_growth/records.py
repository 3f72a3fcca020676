"""The records and arrays that the growing kernels share.

Searches never see a column's values, only their *ranks*. An *entry* is an int64 with a rank in its
high half and, in its low half, the index of an *item*: a row, or several rows of equal rank and
class. Every split search reads one column of one node as entries in the order of their ranks.
"""

from typing import Any, NamedTuple

import numpy as np

from skmini._core.jit import inline
from skmini.tree._growth.criterion import Measure

Record = Any  # one element of a structured array, which kernels change in place

RANK_SHIFT = 32
ITEM_MASK = 2**RANK_SHIFT - 1

# How a column is stored.
SORTED = 0  # as entries, sorted once and kept in order by stable partitions
COUNTED = 1  # as a byte a row, counted by rank and class in each node
SPARSE = 2  # like SORTED, without the zeros, and in one list with the other SPARSE columns
UNSORTED = 3  # as values, sorted afresh in each node that draws the column

# A node's branches count from 1. Rows with no branch stay in the node.
STAY, LEFT, RIGHT = 0, 1, 2
NO_COLUMN = -1
NO_RANK = -1
NEVER = 2**62  # a depth that no node has


def _record(integers: str, floats: str = "") -> np.dtype:
    fields = [(name, "i8") for name in integers.split()] + [(name, "f8") for name in floats.split()]
    return np.dtype(fields, align=True)


# `position` is the column's place in the table, and `slot` that in its storage. Missing numbers
# have the last rank, and a missing category the first.
COLUMN = _record("position storage slot n_ranks zero_rank missing_rank is_category")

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
# `low` and `high` the ranks on either side of a threshold. `start:stop` is where a SPARSE column
# has the node's entries.
SPLIT = _record("is_valid low high missing start stop", "gain charge balance")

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
    column_of_list: np.ndarray  # from list 1 on
    measure: Measure
    row_cells: int  # how many cells a row has in storage, on average


class Workspace(NamedTuple):
    """One thread's scratch arrays, which describe the node that it is splitting."""

    rows: Items
    tallies: np.ndarray  # TALLY, by label
    label_of_class: np.ndarray  # -1 between nodes
    candidates: np.ndarray  # the columns that may vary in the node
    splits: np.ndarray  # SPLIT, by column
    branch_of_row: np.ndarray
    buffer: np.ndarray  # room for a list


def make_items(n_items: int) -> tuple[np.ndarray, Items]:
    """Allocate entries, and the items that they point to."""
    entries, weights, sizes = np.empty((3, n_items), np.int64)
    return entries, Items(np.empty(n_items, np.uint32), weights, sizes)


@inline
def size_of(items: Items, item: int) -> int:
    """Return how many rows an item counts as in the stopping rules."""
    return items.sizes[item] if len(items.sizes) else 1


@inline
def weight_of(items: Items, item: int) -> int:
    """Return an item's weight."""
    return items.weights[item] if len(items.weights) else 1


@inline
def count_value(
    entries: np.ndarray, start: int, items: Items, tallies: np.ndarray
) -> tuple[int, int, int]:
    """Add one value's items to the tallies' `block`; return their end, weight and size."""
    rank, stop = entries[start] >> RANK_SHIFT, start
    weight = size = 0
    while stop < len(entries) and entries[stop] >> RANK_SHIFT == rank:
        item = entries[stop] & ITEM_MASK
        tallies[items.labels[item]]["block"] += weight_of(items, item)
        weight += weight_of(items, item)
        size += size_of(items, item)
        stop += 1
    return stop, weight, size
