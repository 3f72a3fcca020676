"""The two ways to split nodes: many on one thread, or a large one on all threads."""

import numpy as np

from skmini._core.jit import kernel
from skmini._core.threads import Team
from skmini.tree._partition import assign_branches, partition_lists
from skmini.tree._records import EDGE, NODE, PENDING, Data, Record
from skmini.tree._search import choose_split, open_node, order_columns, search_columns
from skmini.tree._tools import Tools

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
    work, counter, sparse, branches, groups = tools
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
        order_columns(work, constant_at, node, rules)
        search_columns(
            data, work, counter, sparse, branches, groups, constant_at, node, rules, work.order
        )
        if not choose_split(work.splits, node, rules):
            continue
        children, new_edges = stack[n_pending:], edges[n_edges:]
        n_children, n_new_edges = assign_branches(
            data, work, counter, sparse, branches, groups, node, rules, children, new_edges
        )
        children, n_columns = children[:n_children], len(constant_at)
        partition_lists(
            data, work, sparse, branches, constant_at, node, rules, children, -1, n_columns
        )
        n_pending += n_children
        n_edges += n_new_edges
    return n_pending, n_nodes, n_edges


_open_node = kernel(open_node)
_order_columns = kernel(order_columns)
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
    chunk_size = max(1, len(constant_at) // n_chunks)
    _order_columns(work, constant_at, node, rules)
    _search_together(data, tools, constant_at, nodes, rules, chunk_size)
    if not _choose_split(work.splits, node, rules):
        return nodes, edges[:0], children[:0]
    n_children, n_edges = _assign_branches(data, *tools[0], node, rules, children, edges)
    children = children[:n_children].copy()

    def partition(start: int, stop: int, thread: int) -> None:
        own = tools[thread]
        scratch = work._replace(buffer=own.work.buffer), own.sparse, own.branches
        _partition_lists(data, *scratch, constant_at, node, rules, children, start - 1, stop - 1)

    Team(len(tools)).map(partition, len(constant_at) + 1, chunk_size)
    return nodes, edges[:n_edges], children


def _search_together(
    data: Data,
    tools: list[Tools],
    constant_at: np.ndarray,
    nodes: np.ndarray,
    rules: Record,
    chunk_size: int,
) -> None:
    """Search the columns that one call of `search_columns` would, into the first tools' splits."""
    shared, opened = tools[0].work, {0}

    def search(start: int, stop: int, thread: int) -> int:
        own = tools[thread]
        if thread not in opened:
            opened.add(thread)
            _open_node(data, own.work, nodes.copy()[0], rules)
        own = own._replace(work=own.work._replace(splits=shared.splits))
        return _search_columns(data, *own, constant_at, nodes[0], rules, batch[start:stop])

    untried, n_wanted = shared.order, int(rules["max_features"])
    while len(untried) and (n_wanted > 0 or not shared.splits["is_valid"].any()):
        batch, untried = np.split(untried, [max(n_wanted, 1)])
        n_wanted -= sum(Team(len(tools)).map(search, len(batch), chunk_size))
