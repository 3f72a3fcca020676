"""The records that the growing kernels share.

Searches never see a column's values, only their *ranks*. An *entry* is an int64 with a rank in its
high half and, in its low half, the index of an *item*: a row, or several rows of equal rank and
class. Every split search reads one column of one node as entries in the order of their ranks.
"""

from typing import Any, NamedTuple

import numpy as np

from skmini._core.jit import inline
from skmini.tree._growth.criterion import Criterion
from skmini.tree._model.tree import LOW_BITS, LOW_MASK

Record = Any  # one element of a structured array, which kernels change in place

# How a column is stored.
PRESORTED = 0  # as entries, sorted once and kept in order by stable partitions
BINNED = 1  # as a byte a row, from which each node builds a histogram; see `coarse` too
SPARSE = 2  # like PRESORTED, without the zeros, and in one array with the other SPARSE columns
UNSORTED = 3  # as values, sorted afresh in each node that draws the column

NO_RANK = -1
NEVER = 2**62  # a depth that no node has


def record_type(integers: str, floats: str = "") -> np.dtype:
    """Return a structured dtype with int64 and float64 fields of these names."""
    fields = [(name, "i8") for name in integers.split()] + [(name, "f8") for name in floats.split()]
    return np.dtype(fields, align=True)


# `position` is the column's place in the table, and `slot` that in its storage. Missing numbers
# have the last rank, and a missing category the first. An id is split on only if nothing else is,
# and a code, of many categories or row numbers, only for a clear gain.
COLUMN = record_type(
    "position storage slot n_ranks zero_rank missing_rank is_category is_id is_code is_coarse"
)

# The hyperparameters, with sizes and weights in their integer units.
PARAMS = record_type(
    "use_penalty keep_root max_depth max_features max_branches max_groups min_split_size min_size "
    "min_weight min_errors is_ratio",
    "least_share extra_bits inherited_rows min_gain weight_unit",
)

# A node that is yet to be split. It owns the positions `start:stop` of `Data.indices`.
PENDING = record_type("start stop depth seed")

# `impurity`, `gain`, `tolerance` and `bit` (the gain worth one bit) are multiplied by `scale`. The
# threshold lies between the values of `low_row` and `high_row`; `missing` is a branch.
NODE = record_type(
    "start stop depth seed n_classes size weight majority column low_row high_row missing",
    "scale impurity gain tolerance bit",
)

# The child that a category leads to, known by its first position and its depth.
EDGE = record_type("start depth rank")

# A column's best split. `penalty` is the cost of describing it, and `low` and `high` are the ranks
# on either side of a threshold. `start:stop` is where a SPARSE column has the node's entries.
# A rough split is only the best between a coarse column's bins.
SPLIT = record_type(
    "varies is_valid is_rough low high missing n_values start stop",
    "gain penalty split_info low_value high_value",
)

# One class of a node: which it is, its weight, and the running sums of a search.
CLASS_STATS = record_type("class_ total left block left_term right_term")


class Items(NamedTuple):
    """What entries point to. Without weights and sizes, each item counts once."""

    labels: np.ndarray  # the class, numbered among the classes of the node
    weights: np.ndarray
    sizes: np.ndarray


class Data(NamedTuple):
    """The training set, shared by all threads. Each reorders only its own nodes' `indices`."""

    classes: np.ndarray  # each row's class
    columns: np.ndarray  # COLUMN
    indices: np.ndarray  # first the rows in their own order, then each PRESORTED column's entries
    presorted: np.ndarray  # which columns those are
    criterion: Criterion
    params: Record
    row_cells: int  # how many cells a row has in storage, on average
    class_cells: int  # the steps that searching a node takes for each class, at most


class Search(NamedTuple):
    """The node whose best split is being searched for."""

    node: Record
    stats: np.ndarray  # CLASS_STATS, by label
    criterion: Criterion
    params: Record


@inline
def node_cost(data: Data, n_rows: Any, n_classes: Any) -> Any:
    """Return about how many steps it takes to split a node, or each of several."""
    class_cells = np.minimum(data.class_cells, 64 * n_rows * data.row_cells)
    return n_rows * data.row_cells + n_classes * class_cells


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
    entries: np.ndarray, start: int, items: Items, stats: np.ndarray
) -> tuple[int, ...]:
    """Add one value's items to the classes' `block`; return their end, weight and size."""
    rank, stop = entries[start] >> LOW_BITS, start
    weight = size = 0
    while stop < len(entries) and entries[stop] >> LOW_BITS == rank:
        item = entries[stop] & LOW_MASK
        stats[items.labels[item]]["block"] += weight_of(items, item)
        weight += weight_of(items, item)
        size += size_of(items, item)
        stop += 1
    return stop, weight, size
