"""Allocates what the growing kernels work with."""

from typing import NamedTuple

import numpy as np

from skmini.tree._growth.columns.histogram import Counter, make_counter
from skmini.tree._growth.columns.layout import Storage
from skmini.tree._growth.columns.sparse import SparseReader, make_sparse_reader
from skmini.tree._growth.records import SPLIT, TALLY, Items, Workspace
from skmini.tree._growth.splitting.categorical import Branches, make_branches
from skmini.tree._growth.splitting.grouping import Groups, make_groups
from skmini.tree._growth.splitting.sampling import Sampler, make_sampler
from skmini.tree._growth.weights import Weights


class Tools(NamedTuple):
    """What one thread works with.

    A tool that no column needs is None. Numba leaves out the code under `if tool is not None` only
    where the tool is an argument, so the subroutines that ask take it as one.
    """

    work: Workspace
    counter: Counter | None  # None only for a small table, which gets no shortcuts either
    sparse: SparseReader | None
    sampler: Sampler | None
    branches: Branches | None
    groups: Groups | None


def make_tools(
    storage: Storage,
    n_classes: int,
    weights: Weights,
    *,
    is_small_table: bool,
    is_random: bool,
    group_categories: bool,
) -> Tools:
    """Allocate one thread's tools."""
    columns, n_rows = storage.columns, storage.lists.shape[1]
    work = Workspace(
        rows=Items(np.empty(n_rows, np.uint32), weights.weights, weights.sizes),
        tallies=np.empty(n_classes, TALLY),
        label_of_class=np.full(n_classes, -1),
        candidates=np.empty(len(columns), np.int64),
        splits=np.zeros(len(columns), SPLIT),
        branch_of_row=np.empty(n_rows, np.uint32),
        buffer=np.empty(n_rows, np.int64),
    )
    counter = sparse = sampler = branches = groups = None
    if not is_small_table:
        counter = make_counter(storage.tiles, columns, n_classes, len(weights.weights) > 0)
    if storage.stored:
        sparse = make_sparse_reader(storage.stored, n_classes)
    if is_random:
        sampler = make_sampler(storage.unsorted, columns)
    if columns["is_category"].any():
        branches = make_branches(columns["n_ranks"].max())
        groups = make_groups(n_classes) if group_categories else None
    return Tools(work, counter, sparse, sampler, branches, groups)
