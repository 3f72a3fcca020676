"""Grows a tree on threads: first its largest nodes, column by column, then whole subtrees."""

import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skmini._core.jit import kernel
from skmini._core.threads import Team
from skmini.tree._categories import Branches, make_branches
from skmini.tree._counting import Counter, SparseList, make_counter, make_sparse_list
from skmini.tree._grouping import Groups, make_groups
from skmini.tree._impurity import tabulated, untabulated
from skmini.tree._partition import assign_branches, partition_lists
from skmini.tree._records import (
    COUNTED,
    EDGE,
    NEVER,
    NODE,
    PENDING,
    SPARSE,
    SPLIT,
    TALLY,
    Data,
    Items,
    Record,
    Workspace,
)
from skmini.tree._search import choose_split, open_node, order_columns, search_columns
from skmini.tree._storage import Features, store_columns
from skmini.tree._weights import Weights, is_small

# All in cells, that is rows × columns.
SMALL_TABLE = 5_000  # up to here, compiling the shortcuts would take longer than they could save
CELLS_PER_THREAD = 40_000
SHARED_NODE = 1_500_000  # a larger node is split by all threads together
_CELLS_PER_STEP = 1_000_000

_NODES_PER_STEP = 2048


class Grown(NamedTuple):
    """A tree's nodes and edges in no set order, and its rows in the order of their positions."""

    nodes: np.ndarray  # NODE
    edges: np.ndarray  # EDGE
    rows: np.ndarray


class _Tools(NamedTuple):
    """What one thread works with. A tool is None if no column needs it."""

    work: Workspace
    counter: Counter | None
    sparse: SparseList | None
    branches: Branches | None
    groups: Groups | None


class _Task(NamedTuple):
    """Subtrees to grow: their roots, and the depth at which each column became constant."""

    roots: np.ndarray  # PENDING, the shallowest first
    constant_at: np.ndarray


def grow_tree(
    features: Features,
    classes: np.ndarray,
    n_classes: int,
    weights: Weights,
    rules: Record,
    *,
    is_gini: bool,
    group_categories: bool,
    seed: int,
    team: Team,
) -> Grown:
    """Grow a tree until the rules stop it."""
    n_rows, n_columns = len(classes), len(features.is_category)
    has_categories = bool(features.is_category.any())
    # A plain table gets no counter, which leaves most of the kernels' code uncompiled.
    is_plain = n_rows * n_columns <= SMALL_TABLE and not (has_categories or rules["charge_bits"])
    storage = store_columns(features, n_classes, not is_plain, team)
    columns, total = storage.columns, weights.total_weight
    measure = tabulated(total, is_gini) if is_small(total, n_rows) else untabulated(is_gini)
    n_sparse, n_stored = np.count_nonzero(columns["storage"] == SPARSE), len(storage.sparse_entries)
    row_cells = n_columns - int(n_sparse) + n_stored // n_rows + 1
    data = Data(classes.astype(np.uint32), columns, storage.lists, measure, row_cells)
    sparse_offsets = np.zeros(n_rows + 1 if n_sparse else 1, np.int64)
    sparse_offsets[-1] = n_stored

    def make_tools() -> _Tools:
        work = _make_workspace(n_rows, n_columns, n_classes, weights)
        counter = sparse = branches = groups = None
        if not is_plain:
            n_ranks = columns["n_ranks"][columns["storage"] == COUNTED].max(initial=0)
            counter = make_counter(storage.counted, int(n_ranks), n_classes)
        if n_sparse:
            sparse = make_sparse_list(storage.sparse_entries, sparse_offsets, n_classes)
        if has_categories:
            branches = make_branches(columns["n_ranks"].max())
            groups = make_groups(n_classes) if group_categories else None
        return _Tools(work, counter, sparse, branches, groups)

    n_threads = min(team.size, 1 + n_rows * row_cells // CELLS_PER_THREAD)
    root = _Task(np.array([(0, n_rows, 0, seed)], PENDING), np.full(n_columns, NEVER))
    with team.progress(n_rows, "Growing") as advance:
        grower = _Grower(data, rules, [make_tools() for _ in range(n_threads)], team, advance)
        grower.grow(root)
    # Joined as bytes, which spares NumPy from comparing the fields of every pair of dtypes.
    nodes, edges = (bytearray().join(parts) for parts in (grower.nodes, grower.edges))
    return Grown(np.frombuffer(nodes, NODE), np.frombuffer(edges, EDGE), storage.lists[0])


def _make_workspace(n_rows: int, n_columns: int, n_classes: int, weights: Weights) -> Workspace:
    return Workspace(
        rows=Items(np.empty(n_rows, np.uint32), weights.weights, weights.sizes),
        tallies=np.empty(n_classes, TALLY),
        label_of_class=np.full(n_classes, -1),
        order=np.zeros(n_columns, np.int64),
        splits=np.zeros(n_columns, SPLIT),
        branch_of_row=np.empty(n_rows, np.uint32),
        buffer=np.empty(n_rows, np.int64),
    )


class _Grower:
    """Hands out subtrees to threads, and collects the finished nodes and edges."""

    def __init__(
        self,
        data: Data,
        rules: Record,
        tools: list[_Tools],
        team: Team,
        advance: Callable[[int], object],
    ) -> None:
        self.nodes: list[bytes] = []
        self.edges: list[bytes] = []
        self._data, self._rules, self._tools = data, rules, tools
        self._team, self._advance = team, advance
        self._waiting: list[_Task] = []
        self._n_unfinished = 0
        self._changed = threading.Condition()

    def grow(self, root: _Task) -> None:
        """Grow the whole tree."""
        large = [root]
        while large:
            roots, constant_at = large.pop()
            is_large = _n_rows(roots) * self._data.row_cells > SHARED_NODE
            if not is_large.all():
                self._waiting.append(_Task(roots[~is_large], constant_at))
            large += [self._split_together(node, constant_at.copy()) for node in roots[is_large]]
        self._waiting.sort(key=lambda task: _n_rows(task.roots).sum())
        self._n_unfinished = len(self._waiting)
        self._team.map(lambda start, stop, thread: self._serve(thread), len(self._tools), 1)

    def _serve(self, thread: int) -> None:
        """Take tasks until all are finished, or another thread fails."""
        try:
            while True:
                with self._changed:
                    self._changed.wait_for(lambda: self._waiting or self._n_unfinished <= 0)
                    if self._n_unfinished <= 0:
                        return
                    task = self._waiting.pop()
                self._grow_subtrees(task, self._tools[thread])
                with self._changed:
                    self._n_unfinished -= 1
                    self._changed.notify_all()
        except BaseException:
            with self._changed:
                self._n_unfinished = -NEVER
                self._changed.notify_all()
            raise

    def _grow_subtrees(self, task: _Task, tools: _Tools) -> None:
        """Grow in short steps, between which half of what is left can go to an idle thread."""
        n_pending, n_rows = len(task.roots), int(_n_rows(task.roots).sum())
        stack = np.empty(n_rows, PENDING)
        stack[:n_pending] = task.roots
        nodes, edges = (
            np.empty(_NODES_PER_STEP, NODE),
            np.empty(2 * n_rows if tools.branches else 0, EDGE),
        )
        step = _CELLS_PER_STEP
        if len(self._tools) > 1:
            step = min(step, self._data.lists.shape[1] * self._data.row_cells // 2 + 1)

        while n_pending and self._n_unfinished > 0:
            n_pending, n_nodes, n_edges = _grow_step(
                self._data,
                *tools,
                task.constant_at,
                self._rules,
                stack,
                n_pending,
                nodes,
                edges,
                step,
            )
            self._collect(nodes[:n_nodes], edges[:n_edges])
            rows_below = _n_rows(stack[:n_pending]).cumsum()
            n_left = int(rows_below[-1]) if n_pending else 0
            self._advance(n_rows - n_left)
            n_rows = n_left
            if n_pending > 1 and len(self._waiting) < len(self._tools) - 1:
                n_given = int(np.abs(rows_below[:-1] - n_left / 2).argmin()) + 1
                with self._changed:
                    self._waiting.append(_Task(stack[:n_given].copy(), task.constant_at.copy()))
                    self._n_unfinished += 1
                    self._changed.notify()
                stack, n_pending = stack[n_given:], n_pending - n_given
                n_rows -= int(rows_below[n_given - 1])

    def _split_together(self, pending: Record, constant_at: np.ndarray) -> _Task:
        """Do for one node what `_grow_step` does, with the columns dealt out to the threads."""
        data, rules, tools = self._data, self._rules, self._tools[0]
        nodes = np.zeros(1, NODE)
        nodes[list(PENDING.names or ())] = pending
        node, n_rows = nodes[0], int(_n_rows(pending))
        children, edges = np.empty(n_rows, PENDING), np.empty(n_rows, EDGE)
        n_children = n_edges = 0
        chunk_size = max(1, len(constant_at) // max(8, n_rows * data.row_cells // _CELLS_PER_STEP))

        if _open_node(data, tools.work, node, rules):
            _order_columns(tools.work, constant_at, node, rules)
            self._search_together(nodes, constant_at, chunk_size)
            if _choose_split(tools.work.splits, node, rules):
                n_children, n_edges = _assign_branches(data, *tools, node, rules, children, edges)
        children = children[:n_children].copy()

        def partition(start: int, stop: int, thread: int) -> None:
            own = self._tools[thread]
            scratch = tools.work.branch_of_row, own.work.buffer, own.sparse, own.branches
            _partition_lists(
                data, *scratch, constant_at, node, rules, children, start - 1, stop - 1
            )

        if n_children:
            self._team.map(partition, len(constant_at) + 1, chunk_size)
        self._collect(nodes, edges[:n_edges])
        self._advance(n_rows - int(_n_rows(children).sum()))
        return _Task(children, constant_at)

    def _search_together(self, nodes: np.ndarray, constant_at: np.ndarray, chunk_size: int) -> None:
        """Search the columns that one call of `search_columns` would, in the first workspace."""
        data, rules, shared = self._data, self._rules, self._tools[0].work
        opened = {0}

        def search(start: int, stop: int, thread: int) -> int:
            own = self._tools[thread]
            if thread not in opened:
                opened.add(thread)
                _open_node(data, own.work, nodes.copy()[0], rules)
            own = own._replace(work=own.work._replace(splits=shared.splits))
            return _search_columns(data, *own, constant_at, nodes[0], rules, batch[start:stop])

        untried, n_wanted = shared.order, int(rules["max_features"])
        while len(untried) and (n_wanted > 0 or not shared.splits["is_valid"].any()):
            batch, untried = np.split(untried, [max(n_wanted, 1)])
            n_wanted -= sum(self._team.map(search, len(batch), chunk_size))

    def _collect(self, nodes: np.ndarray, edges: np.ndarray) -> None:
        self.nodes.append(nodes.tobytes())
        self.edges.append(edges.tobytes())


def _n_rows(pending: np.ndarray) -> np.ndarray:
    return pending["stop"] - pending["start"]


@kernel
def _grow_step(
    data: Data,
    work: Workspace,
    counter: Counter | None,
    sparse: SparseList | None,
    branches: Branches | None,
    groups: Groups | None,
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
        n_children, n_new_edges = assign_branches(
            data,
            work,
            counter,
            sparse,
            branches,
            groups,
            node,
            rules,
            stack[n_pending:],
            edges[n_edges:],
        )
        children = stack[n_pending : n_pending + n_children]
        partition_lists(
            data,
            work.branch_of_row,
            work.buffer,
            sparse,
            branches,
            constant_at,
            node,
            rules,
            children,
            -1,
            len(constant_at),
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
