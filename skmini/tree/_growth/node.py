"""The two ways to split nodes: many on one thread, or a large one on all threads."""

import numpy as np

from skmini._core.jit import inline, kernel
from skmini._core.parallel import Executor
from skmini.tree._growth.partition import assign_branches, partition_lists
from skmini.tree._growth.records import EDGE, NODE, PENDING, Data, Record
from skmini.tree._growth.splitting.sampling import lot_of
from skmini.tree._growth.splitting.splitter import (
    choose_split,
    list_candidates,
    open_node,
    search_columns,
)
from skmini.tree._growth.workspace import Tools

CELLS_PER_STEP = 1_000_000
_MIN_CHUNKS = 8


@kernel
def split_many(
    data: Data,
    tools: Tools,
    constant_at: np.ndarray,
    rules: Record,
    stack: np.ndarray,
    n_pending: int,
    nodes: np.ndarray,
    edges: np.ndarray,
    n_cells: int,
) -> tuple[int, int, int]:
    """Split pending nodes, depth first, until about `n_cells` are searched or an output is full.

    Returns the numbers of nodes still pending, of nodes written and of edges written. A node has
    at most one edge a row, and `edges` has room for two.
    """
    work, counter, sparse, sampler, branches, groups = tools
    n_nodes = n_edges = 0
    while n_pending and n_cells > 0 and n_nodes < len(nodes) and 2 * n_edges <= len(edges):
        n_pending -= 1
        pending, node = stack[n_pending], nodes[n_nodes]
        n_nodes += 1
        node["start"], node["stop"] = pending["start"], pending["stop"]
        node["depth"], node["seed"] = pending["depth"], pending["seed"]
        if not open_node(data, work, node, rules):
            continue
        n_cells -= (node["stop"] - node["start"]) * data.row_cells + len(constant_at)
        candidates = work.candidates[: list_candidates(work, sparse, constant_at, node)]
        n_tried, _ = search_columns(
            data,
            work,
            counter,
            sparse,
            sampler,
            branches,
            groups,
            constant_at,
            node,
            rules,
            candidates,
        )
        n_cells -= n_tried * node["n_classes"]  # a search has steps for each class, too
        if not choose_split(data.columns, work.splits, candidates[:n_tried], node, rules):
            continue
        children, new_edges = stack[n_pending:], edges[n_edges:]
        n_children, n_new_edges = assign_branches(
            data, work, counter, sparse, sampler, branches, groups, node, rules, children, new_edges
        )
        children, n_lists = children[:n_children], len(data.lists)
        partition_lists(
            data, work, sparse, branches, constant_at, node, rules, children, 0, n_lists
        )
        _put_largest_last(children)
        n_pending += n_children
        n_edges += n_new_edges
    return n_pending, n_nodes, n_edges


@inline
def _put_largest_last(children: np.ndarray) -> None:
    """Have the largest child split next, while the histograms are still its parent's."""
    last = children[len(children) - 1]
    for child in children:
        if child["stop"] - child["start"] > last["stop"] - last["start"]:
            child["start"], last["start"] = last["start"], child["start"]
            child["stop"], last["stop"] = last["stop"], child["stop"]
            child["seed"], last["seed"] = last["seed"], child["seed"]


_open_node = kernel(open_node)
_list_candidates = kernel(list_candidates)
_search_columns = kernel(search_columns)
_choose_split = kernel(choose_split)
_assign_branches = kernel(assign_branches)
_partition_lists = kernel(partition_lists)


def split_together(
    data: Data, tools: list[Tools], constant_at: np.ndarray, rules: Record, pending: Record
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Do for one node what `split_many` does, and return the node, its edges and its children.

    The columns are dealt out to as many threads as there are `tools`.
    """
    nodes = np.zeros(1, NODE)
    nodes[list(PENDING.names or ())] = pending
    node, n_rows, work = nodes[0], int(pending["stop"] - pending["start"]), tools[0].work
    edges, children = np.empty(n_rows, EDGE), np.empty(n_rows, PENDING)
    if not _open_node(data, work, node, rules):
        return nodes, edges[:0], children[:0]

    n_chunks = max(_MIN_CHUNKS, len(tools), n_rows * data.row_cells // CELLS_PER_STEP)
    candidates = work.candidates[: _list_candidates(work, tools[0].sparse, constant_at, node)]
    tried = _search_together(data, tools, constant_at, nodes, rules, candidates, n_chunks)
    if not _choose_split(data.columns, work.splits, tried, node, rules):
        return nodes, edges[:0], children[:0]
    n_children, n_edges = _assign_branches(data, *tools[0], node, rules, children, edges)
    children = children[:n_children].copy()

    def partition(start: int, stop: int, thread: int) -> None:
        own = tools[thread]
        scratch = work._replace(buffer=own.work.buffer), own.sparse, own.branches
        _partition_lists(data, *scratch, constant_at, node, rules, children, start, stop)

    Executor(len(tools)).map(partition, len(data.lists), max(1, len(data.lists) // n_chunks))
    return nodes, edges[:n_edges], children


def _search_together(
    data: Data,
    tools: list[Tools],
    constant_at: np.ndarray,
    nodes: np.ndarray,
    rules: Record,
    candidates: np.ndarray,
    n_chunks: int,
) -> np.ndarray:
    """Search the columns that one call of `search_columns` would, and return them."""
    shared, counter, opened = tools[0].work, tools[0].counter, {0}

    def search(start: int, stop: int, thread: int) -> int:
        own = tools[thread]
        if thread not in opened:
            opened.add(thread)
            _open_node(data, own.work, nodes.copy()[0], rules)
        own = own._replace(work=own.work._replace(splits=shared.splits))
        if own.counter and counter:  # a column's histogram must follow it from thread to thread
            own = own._replace(counter=own.counter._replace(kept=counter.kept))
        return _search_columns(data, *own, constant_at, nodes[0], rules, batch[start:stop])[1]

    if tools[0].sampler:
        candidates = candidates[lot_of(nodes[0], data.columns["position"][candidates]).argsort()]
    n_tried, n_wanted, is_found = 0, int(rules["max_features"]), False
    while n_tried < len(candidates) and (n_wanted > 0 or not is_found):
        is_extra = n_wanted <= 0  # then the draw ends at the first column with a split
        batch = candidates[n_tried:][: n_tried if is_extra else n_wanted]
        n_wanted -= sum(
            Executor(len(tools)).map(search, len(batch), max(1, len(batch) // n_chunks))
        )
        (valid,) = shared.splits["is_valid"][batch].nonzero()
        n_tried += valid[0] + 1 if is_extra and len(valid) else len(batch)
        is_found = is_found or len(valid) > 0
    return candidates[:n_tried]
