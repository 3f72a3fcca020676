"""Allocates what the growing kernels work with."""

from typing import NamedTuple

import numpy as np

from skmini.tree._categories import Branches, make_branches
from skmini.tree._counting import Counter, SparseList, make_counter, make_sparse_list
from skmini.tree._grouping import Groups, make_groups
from skmini.tree._records import COUNTED, SPARSE, SPLIT, TALLY, Items, Workspace
from skmini.tree._storage import Storage
from skmini.tree._weights import Weights


class Tools(NamedTuple):
    """What one thread works with.

    A tool that no column needs is None. Subroutines take the tools as separate arguments, because
    Numba then leaves out the code under `if tool is not None`, and the first fit compiles sooner.
    """

    work: Workspace
    counter: Counter | None  # None only for a plain table, which gets no shortcuts and no charges
    sparse: SparseList | None
    branches: Branches | None
    groups: Groups | None


def make_tools(
    storage: Storage, n_classes: int, weights: Weights, *, is_plain: bool, group_categories: bool
) -> Tools:
    """Allocate one thread's tools."""
    columns, n_rows = storage.columns, storage.lists.shape[1]
    work = Workspace(
        rows=Items(np.empty(n_rows, np.uint32), weights.weights, weights.sizes),
        tallies=np.empty(n_classes, TALLY),
        label_of_class=np.full(n_classes, -1),
        order=np.zeros(len(columns), np.int64),
        splits=np.zeros(len(columns), SPLIT),
        branch_of_row=np.empty(n_rows, np.uint32),
        buffer=np.empty(n_rows, np.int64),
    )
    counter = sparse = branches = groups = None
    if not is_plain:
        n_ranks = columns["n_ranks"][columns["storage"] == COUNTED].max(initial=0)
        counter = make_counter(storage.counted, int(n_ranks), n_classes)
    if (columns["storage"] == SPARSE).any():
        sparse = make_sparse_list(storage.sparse_entries, storage.sparse_offsets, n_classes)
    if columns["is_category"].any():
        branches = make_branches(columns["n_ranks"].max())
        groups = make_groups(n_classes) if group_categories else None
    return Tools(work, counter, sparse, branches, groups)
