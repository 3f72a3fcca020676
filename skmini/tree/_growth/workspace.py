"""The scratch arrays of one thread, which describe the node that it is splitting."""

from typing import NamedTuple

import numpy as np

from skmini.tree._growth.columns.coarse import Refiner, make_refiner
from skmini.tree._growth.columns.histogram import HistogramBuilder, make_builder
from skmini.tree._growth.columns.layout import Storage
from skmini.tree._growth.columns.sparse import SparseReader, make_sparse_reader
from skmini.tree._growth.records import CLASS_STATS, NEVER, SPLIT, Items, Record, record_type
from skmini.tree._growth.splitting.categorical import Branches, make_branches
from skmini.tree._growth.splitting.grouping import Groups, make_groups
from skmini.tree._growth.splitting.sampling import Sampler, make_sampler
from skmini.tree._growth.weights import Weights

_MAX_DEPTHS, _MAX_RATES = 32, 2**20  # deeper nodes inherit the gain rates of the last depth kept
# How far a node's splitting has got. `first:last` are the candidates or `indices` of the next job.
_PROGRESS = record_type(
    "stage first last n_candidates n_drawn n_varying n_valid n_children n_edges", "best_gain"
)


class Workspace(NamedTuple):
    """One thread's arrays. A part that no column needs is None.

    Numba leaves out the code under `if part is not None` only where the part is an argument, so
    the functions that ask take it as one.
    """

    progress: Record
    rows: Items
    stats: np.ndarray  # CLASS_STATS, by label
    label_of_class: np.ndarray  # -1 between nodes
    constant_at: np.ndarray  # by dense column: the depth at which it became constant, or NEVER
    gain_rates: np.ndarray  # by depth and column: see `inherit_gain`
    candidates: np.ndarray  # the columns that may vary in the node
    splits: np.ndarray  # SPLIT, by column
    branch_of_row: np.ndarray
    buffer: np.ndarray  # room for an entry a row
    builder: HistogramBuilder | None  # None only for a small table, which gets no shortcuts either
    refiner: Refiner | None
    sparse: SparseReader | None
    sampler: Sampler | None
    branches: Branches | None
    groups: Groups | None


def make_workspace(
    storage: Storage,
    n_classes: int,
    weights: Weights,
    params: Record,
    n_columns: int,
    is_grouped: bool,
) -> Workspace:
    """Allocate for nodes of up to all the rows."""
    columns, n_rows, bins = storage.columns, storage.indices.shape[1], storage.bins
    has_categories, is_weighted = columns["is_category"].any(), len(weights.weights) > 0
    is_random = params["max_features"] < n_columns
    n_depths = min(_MAX_DEPTHS, 1 + _MAX_RATES // n_columns) if params["inherited_rows"] else 0
    return Workspace(
        progress=np.zeros(1, _PROGRESS)[0],
        rows=Items(np.empty(n_rows, np.uint32), weights.weights, weights.sizes),
        stats=np.empty(n_classes, CLASS_STATS),
        label_of_class=np.full(n_classes, -1),
        constant_at=np.full(storage.n_dense, NEVER),
        gain_rates=np.zeros((n_depths, len(columns))),
        candidates=np.empty(len(columns), np.int64),
        splits=np.zeros(len(columns), SPLIT),
        branch_of_row=np.empty(n_rows, np.uint32),
        buffer=np.empty(n_rows, np.int64),
        builder=None
        if bins is None
        else make_builder(bins, columns, n_classes, is_weighted, not is_random),
        refiner=make_refiner(storage.coarse, n_rows, is_weighted) if storage.coarse else None,
        sparse=make_sparse_reader(storage.sparse, n_classes) if storage.sparse else None,
        sampler=make_sampler(storage.unsorted, columns) if is_random else None,
        branches=make_branches(columns["n_ranks"].max()) if has_categories else None,
        groups=make_groups(n_classes) if has_categories and is_grouped else None,
    )
