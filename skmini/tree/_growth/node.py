"""Splits nodes: many on one thread, or a large one on all threads.

`next_job` takes a node through the serial steps, and stops at each job that threads could share:
building histograms, searching columns, or partitioning them. `do_job` does a part of that job.
"""

import numpy as np

from skmini._core.jit import inline, kernel
from skmini._core.parallel import Executor
from skmini.tree._growth.columns.histogram import count_blocks, update_blocks
from skmini.tree._growth.partition import assign_branches, partition_indices
from skmini.tree._growth.records import EDGE, NODE, PENDING, Data, Record, node_cost
from skmini.tree._growth.splitter import (
    draw_columns,
    list_candidates,
    open_node,
    search_columns,
)
from skmini.tree._growth.splitting.scoring import choose_split
from skmini.tree._growth.workspace import Workspace

CELLS_PER_STEP = 1_000_000
_MIN_CHUNKS = 8
_NEW, _COUNTING, _SEARCHING, _REFINING, _CHOSEN, _PARTITIONING = range(6)


@inline
def next_job(
    data: Data, work: Workspace, node: Record, children: np.ndarray, edges: np.ndarray
) -> bool:
    """Put the node's next job in `work.progress`, and tell whether it has one."""
    progress = work.progress
    if progress["stage"] == _NEW:
        progress["n_children"] = progress["n_edges"] = progress["first"] = progress["last"] = 0
        if not open_node(data, work, node):
            return False
        progress["stage"], progress["last"] = _COUNTING, count_blocks(work.builder, node)
        if progress["last"]:
            return True
    if progress["stage"] == _COUNTING:
        progress["stage"] = _SEARCHING
        list_candidates(work, work.sparse, node, data.params)
    if progress["stage"] == _SEARCHING:
        if draw_columns(work, work.sampler, node, data.params):
            return True
        progress["stage"], progress["first"] = _REFINING, 0
        if work.refiner is not None:
            return True
    if progress["stage"] == _REFINING:
        if not choose_split(data, work.splits, work.candidates[: progress["last"]], node):
            progress["stage"] = _NEW
            return False
        # Searching the winner again is cheaper than keeping every column's branches.
        progress["stage"], progress["last"], work.candidates[0] = _CHOSEN, 1, node["column"]
        if data.columns[node["column"]]["is_category"]:
            return True
    if progress["stage"] == _CHOSEN:
        counts = assign_branches(data, work, work.branches, node, children, edges)
        progress["n_children"], progress["n_edges"] = counts
        progress["stage"], progress["last"] = _PARTITIONING, len(data.indices)
        return True
    progress["stage"] = _NEW
    return False


@inline
def do_job(
    data: Data, work: Workspace, node: Record, children: np.ndarray, first: int, last: int
) -> None:
    """Do the part `first:last` of the job in `work.progress`."""
    stage, branches = work.progress["stage"], work.branches
    if stage == _COUNTING:
        update_blocks(work.builder, data, work.rows, work.stats, node, first, last)
    elif stage == _PARTITIONING:
        children = children[: work.progress["n_children"]]
        partition_indices(data, work, work.sparse, branches, node, children, first, last)
    else:
        candidates, is_refining = work.candidates[first:last], stage == _REFINING
        search_columns(
            data, work, branches, work.groups, work.refiner, node, candidates, is_refining
        )


@kernel
def split_many(
    data: Data,
    work: Workspace,
    stack: np.ndarray,
    n_pending: int,
    nodes: np.ndarray,
    edges: np.ndarray,
    n_cells: int,
) -> tuple[int, int, int]:
    """Split pending nodes, depth first, until about `n_cells` are searched or an output is full.

    Returns the numbers of nodes still pending, of nodes written and of edges written. A node's
    edges fill at most half of `edges`.
    """
    n_nodes = n_edges = 0
    while n_pending and n_cells > 0 and n_nodes < len(nodes) and 2 * n_edges <= len(edges):
        n_pending -= 1
        node, children, progress = nodes[n_nodes], stack[n_pending:], work.progress
        node["start"], node["stop"] = children[0]["start"], children[0]["stop"]
        node["depth"], node["seed"] = children[0]["depth"], children[0]["seed"]
        while next_job(data, work, node, children, edges[n_edges:]):
            do_job(data, work, node, children, progress["first"], progress["last"])
        if progress["last"]:
            n_cells -= node_cost(data, node["stop"] - node["start"], node["n_classes"])
            n_cells -= len(work.constant_at)
        # The largest child is split next, while the histograms are still its parent's.
        last = children[max(progress["n_children"] - 1, 0)]
        for child in children[: progress["n_children"]]:
            if child["stop"] - child["start"] > last["stop"] - last["start"]:
                child["start"], last["start"] = last["start"], child["start"]
                child["stop"], last["stop"] = last["stop"], child["stop"]
                child["seed"], last["seed"] = last["seed"], child["seed"]
        n_pending += progress["n_children"]
        n_nodes, n_edges = n_nodes + 1, n_edges + progress["n_edges"]
    return n_pending, n_nodes, n_edges


_next_job, _do_job = kernel(next_job), kernel(do_job)


def split_together(data: Data, works: list[Workspace], pending: Record) -> tuple[np.ndarray, ...]:
    """Split one node on a thread for each workspace; return it, its edges and its children."""
    nodes = np.zeros(1, NODE)
    nodes[list(PENDING.names or ())] = pending
    node, n_rows, main = nodes[0], int(pending["stop"] - pending["start"]), works[0]
    n_branches = len(main.branches.ranks) if main.branches else 2
    edges, children = np.empty(n_branches, EDGE), np.empty(n_branches, PENDING)
    progress, views = main.progress, [_helper_view(main, own) for own in works]
    cost = node_cost(data, n_rows, min(n_rows, len(main.stats)))
    n_chunks = max(_MIN_CHUNKS, len(works), int(cost) // CELLS_PER_STEP)

    def do_part(start: int, stop: int, thread: int) -> None:
        _do_job(data, views[thread], node, children, first + start, first + stop)

    while _next_job(data, main, node, children, edges):
        for view in views[1:]:
            view.stats[:] = main.stats
        first, n_items = int(progress["first"]), int(progress["last"] - progress["first"])
        Executor(len(works)).map(do_part, n_items, max(1, n_items // n_chunks))
    return nodes, edges[: progress["n_edges"]], children[: progress["n_children"]]


def _helper_view(main: Workspace, own: Workspace) -> Workspace:
    """Return a workspace that describes `main`'s node, and has the scratch arrays of `own`."""
    scratch = "stats", "buffer", "refiner", "sparse", "sampler", "branches", "groups"
    # A column's histogram must follow it from thread to thread.
    builder = own.builder and main.builder and own.builder._replace(kept=main.builder.kept)
    return main._replace(builder=builder, **{name: getattr(own, name) for name in scratch})
