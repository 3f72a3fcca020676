"""Grows a tree on threads: first its largest nodes, column by column, then whole subtrees."""

import threading
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from skmini._core.parallel import Executor
from skmini.tree._growth.columns.histogram import forget_histograms
from skmini.tree._growth.columns.layout import Features, store_columns
from skmini.tree._growth.criterion import CRITERIA, make_criterion
from skmini.tree._growth.node import CELLS_PER_STEP, split_many, split_together
from skmini.tree._growth.params import make_params
from skmini.tree._growth.records import EDGE, NEVER, NODE, PENDING, Data, Record, node_cost
from skmini.tree._growth.splitting.grouping import MAX_GROUPS
from skmini.tree._growth.weights import Weights, fits_table
from skmini.tree._growth.workspace import Workspace, make_workspace
from skmini.tree._model.tree import NO_COLUMN

# In cells, that is rows × columns.
SMALL_TABLE = 5_000  # up to here, compiling the shortcuts would take longer than they could save
_SHALLOW_FACTOR = 5  # nor up to this many times more, if many-way splits keep the tree shallow
CELLS_PER_THREAD = 40_000
# A larger node is split by all threads together, if it is also large beside the root. One past the
# second limit always is, so that Ctrl-C does not wait for it.
SHARED_NODE, _LARGEST_OWN_NODE = 1_500_000, 30_000_000

_MANY_CATEGORIES = 50
_FIRST_ROWS = 64  # enough to tell that most columns are not row numbers
_NODES_PER_STEP = 2048
_LEAST_SHARE = 0.2  # giving away less would not make up for the histograms that it costs


class Grown(NamedTuple):
    """A tree's nodes and edges in no set order, and its rows in the order of their positions."""

    nodes: np.ndarray  # NODE
    edges: np.ndarray  # EDGE
    rows: np.ndarray


class Hints(NamedTuple):
    """Nodes of an earlier growth that are to be split by `targets` in place of their classes."""

    nodes: np.ndarray  # NODE
    targets: np.ndarray  # 0 or 1, by row


class _Task(NamedTuple):
    """Subtrees to grow: their roots, and what a workspace remembers of their ancestors."""

    roots: np.ndarray  # PENDING, the shallowest first
    constant_at: np.ndarray
    gain_rates: np.ndarray

    @classmethod
    def leave(cls, work: Workspace, roots: np.ndarray) -> "_Task":
        return cls(roots.copy(), work.constant_at.copy(), work.gain_rates.copy())

    def resume(self, work: Workspace) -> None:
        work.constant_at[:], work.gain_rates[:] = self.constant_at, self.gain_rates


_NO_HINTS = Hints(np.empty(0, NODE), np.empty(0, np.uint32))


def grow_tree(
    features: Features,
    classes: np.ndarray,
    n_classes: int,
    weights: Weights,
    options: Mapping[str, Any],
    executor: Executor,
    hints: Hints = _NO_HINTS,
) -> Grown:
    """Grow a tree until the `options`, which are the estimator's settled parameters, stop it."""
    n_rows, n_columns = len(classes), len(features.schema.categories)
    params, total = make_params(options, weights, n_columns), weights.total_weight
    max_features, is_grouped = int(params["max_features"]), options["group_categories"]
    # Coarse bins find only the best column's gain, and cannot count a node's distinct values.
    may_coarsen = not params["is_ratio"] and options["pruning"] != "pessimistic"
    may_bin, may_coarsen = not _is_small(features), may_coarsen and max_features == n_columns
    storage = store_columns(features, n_classes, max_features, may_bin, may_coarsen, executor)
    columns = storage.columns
    if options["ids_last"] and features.codes.size:
        columns["is_id"][: features.codes.shape[1]] = _find_ids(features)
    if options["pruning"] == "auto":
        columns["is_code"] = columns["is_category"] * columns["n_ranks"] > _MANY_CATEGORIES
        for position in _find_row_numbers(features):
            columns["is_code"][columns["position"] == position] = 1
    n_groups = np.minimum(columns["n_ranks"], MAX_GROUPS) * columns["is_category"] * is_grouped
    data = Data(
        classes.astype(np.uint32),
        columns,
        storage.indices,
        storage.presorted,
        make_criterion(CRITERIA[options["criterion"]].kind, total, fits_table(total, n_rows)),
        params,
        storage.row_cells,
        min(len(columns), storage.row_cells) + int(n_groups @ n_groups),
    )
    n_threads = 1 + n_rows * data.row_cells // CELLS_PER_THREAD
    works = [
        make_workspace(storage, n_classes, weights, params, n_columns, is_grouped)
        for _ in range(min(executor.size, n_threads) if n_threads > 1 else 1)
    ]
    root = _Task.leave(works[0], np.array([(0, n_rows, 0, options["seed"])], PENDING))
    with executor.progress(n_rows, "Growing") as advance:
        grower = _Grower(data, works, advance)
        grower.grow(root, hints)
    nodes, edges = np.frombuffer(grower.nodes, NODE), np.frombuffer(grower.edges, EDGE)
    nodes["column"] = np.append(storage.columns["position"], NO_COLUMN)[nodes["column"]]
    return Grown(nodes, edges, storage.indices[0])


def _find_ids(features: Features) -> list[bool]:
    """Tell for each column of categories whether it is text in which no value repeats."""
    categories = (each for each in features.schema.categories if each is not None)
    return [
        len(levels) + 1 >= len(codes)
        and levels.dtype == object
        and np.bincount(codes + 1).max() == 1
        for levels, codes in zip(categories, features.codes.T, strict=True)
    ]


def _find_row_numbers(features: Features) -> list[int]:
    """Return the columns of whole numbers in which no value repeats."""

    def could_be(cells: np.ndarray) -> np.ndarray:
        cells = np.sort(cells, axis=0)
        return (cells % 1 == 0).all(axis=0) & (cells[1:] > cells[:-1]).all(axis=0)

    if not isinstance(numbers := features.numbers, np.ndarray):
        return []
    (suspects,) = (numbers[0] % 1 == 0).nonzero()
    suspects = suspects[could_be(numbers[:_FIRST_ROWS, suspects])]
    return [features.schema.number_columns[at] for at in suspects if could_be(numbers[:, at])]


def _is_small(features: Features) -> bool:
    n_cells = len(features.codes) * len(features.schema.categories)
    return n_cells <= SMALL_TABLE or (
        n_cells <= _SHALLOW_FACTOR * SMALL_TABLE and bool((features.codes > 1).any())
    )


class _Grower:
    """Hands out subtrees to threads, and collects the finished nodes and edges."""

    def __init__(
        self, data: Data, works: list[Workspace], advance: Callable[[int], object]
    ) -> None:
        self.nodes, self.edges = bytearray(), bytearray()  # which grow in place
        self._data, self._works = data, works
        self._advance = advance  # counts the rows that have reached their last node
        self._waiting: list[_Task] = []
        self._n_unfinished = 0
        self._changed = threading.Condition()

    def grow(self, root: _Task, hints: Hints) -> None:
        """Grow the whole tree. The largest child goes first, to find its parent's histograms."""
        tasks, n_classes = [root], len(self._works[0].stats)
        root_cost = node_cost(self._data, len(self._data.classes), n_classes)
        limit = max(SHARED_NODE, min(root_cost // (2 * len(self._works)), _LARGEST_OWN_NODE))
        while tasks:
            roots = (task := tasks.pop()).roots
            sizes = _n_rows(roots)
            is_large = node_cost(self._data, sizes, np.minimum(sizes, n_classes)) > limit
            for node in hints.nodes:  # hints are applied here, so go down to their nodes
                is_large |= (roots["start"] <= node["start"]) & (node["stop"] <= roots["stop"])
            if is_large.any():
                largest = (sizes * is_large).argmax()
                tasks.append(task._replace(roots=np.delete(roots, largest)))
                task.resume(self._works[0])
                tasks.append(self._split_large(roots[largest], hints))
            elif len(roots):
                self._waiting.append(task)
        self._waiting.sort(key=lambda task: _n_rows(task.roots).sum())
        self._n_unfinished = len(self._waiting)
        Executor(len(self._works)).map(
            lambda start, stop, thread: self._serve(thread), len(self._works), 1
        )

    def _serve(self, thread: int) -> None:
        """Take tasks until all are finished, or another thread fails."""
        try:
            while True:
                with self._changed:
                    self._changed.wait_for(lambda: self._waiting or self._n_unfinished <= 0)
                    if self._n_unfinished <= 0:
                        return
                    task = self._waiting.pop()
                self._grow_subtrees(task, self._works[thread])
                with self._changed:
                    self._n_unfinished -= 1
                    self._changed.notify_all()
        except BaseException:
            with self._changed:
                self._n_unfinished = -NEVER  # so far below 0 that no offer can undo it
                self._changed.notify_all()
            raise

    def _split_large(self, pending: Record, hints: Hints) -> _Task:
        data, work = self._data, self._works[0]
        hint = hints.nodes[hints.nodes[["start", "stop"]] == pending[["start", "stop"]]]
        if len(hint):
            data = data._replace(classes=hints.targets)
            forget_histograms(work.builder)
        nodes, edges, children = split_together(data, self._works, pending)
        if len(hint):  # what was counted is about the targets
            nodes[["majority", "impurity"]] = hint[["majority", "impurity"]]
            nodes["gain"] = work.gain_rates[:] = 0
            forget_histograms(work.builder)
        self._collect(nodes, edges)
        self._advance(int(_n_rows(pending) - _n_rows(children).sum()))
        return _Task.leave(work, children)

    def _grow_subtrees(self, task: _Task, work: Workspace) -> None:
        """Grow in short steps, between which half of what is left can go to an idle thread."""
        data, roots = self._data, task.roots
        task.resume(work)
        n_pending, n_rows = len(roots), int(_n_rows(roots).sum())
        stack, nodes = roots.copy(), np.empty(_NODES_PER_STEP, NODE)
        n_values = len(work.branches.ranks) if work.branches else 0
        edges = np.empty(2 * min(n_rows, n_values + _NODES_PER_STEP) * bool(n_values), EDGE)
        forget_histograms(work.builder)
        step = CELLS_PER_STEP
        if len(self._works) > 1:  # the first step ends after the root, so the others start soon
            step = min(step, len(data.classes) * data.row_cells // 2 + 1)

        while n_pending and self._n_unfinished > 0:
            # A split adds a pending node for each edge but one, or one in all for a threshold.
            if len(stack) < (room := min(n_rows, n_pending + len(nodes) + len(edges))):
                stack, pending = np.empty(min(n_rows, 2 * room), PENDING), stack[:n_pending]
                stack[:n_pending] = pending
            n_pending, n_nodes, n_edges = split_many(
                data, work, stack, n_pending, nodes, edges, step
            )
            self._collect(nodes[:n_nodes], edges[:n_edges])
            sizes = _n_rows(stack[:n_pending])
            self._advance(n_rows - int(sizes.sum()))
            n_given = _count_spare(sizes) if len(self._waiting) < len(self._works) - 1 else 0
            if n_given:
                self._offer(_Task.leave(work, stack[:n_given]))
                forget_histograms(work.builder)
            stack, n_pending = stack[n_given:], n_pending - n_given
            n_rows = int(sizes[n_given:].sum())

    def _offer(self, task: _Task) -> None:
        with self._changed:
            self._waiting.append(task)
            self._n_unfinished += 1
            self._changed.notify()

    def _collect(self, nodes: np.ndarray, edges: np.ndarray) -> None:
        self.nodes += nodes.view(np.uint8).data
        self.edges += edges.view(np.uint8).data


def _count_spare(sizes: np.ndarray) -> int:
    """Return how many nodes from the bottom of a stack to give away: about half of its rows."""
    shares = sizes[:-1].cumsum() / sizes.sum()
    if not len(shares) or shares[-1] < _LEAST_SHARE:
        return 0
    return 1 + int(np.abs(shares - 0.5).argmin())


def _n_rows(pending: np.ndarray) -> np.ndarray:
    return pending["stop"] - pending["start"]
