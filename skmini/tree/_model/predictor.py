"""Sends rows down a fitted tree."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skmini._core.csr import counts_to_indptr
from skmini._core.jit import inline, kernel, signed, unsigned
from skmini._core.parallel import Executor
from skmini.tree._model.tree import LEFT, NO_COLUMN, RIGHT, Tree

_BLOCK = 128  # rows that descend side by side
_STEPS_PER_CHUNK = 60_000
_CELLS_PER_CHUNK = 500_000  # as many as stay in the cache from their check to their descent
_RARE_TURNS = 0.12  # a tree is lopsided if a smaller share of steps miss the first child

# A node's test. `column` counts among the numbers, or as ~column among the categories. A target is
# the next node to test, or ~node if the row ends there. For a number, `targets` has those of low,
# high and missing values; for a category, the range of its edges and the target of other values.
# A number up to `threshold`, or a code equal to it, goes to the first child: the next node.
# A leaf has the root's column, so that a cell can be read, and itself as its first target.
_TEST = np.dtype([("threshold", "f8"), ("column", "i4"), ("targets", "i4", 3)])
_EDGE = np.dtype([("code", "i4"), ("target", "i4")])


class TreePredictor(NamedTuple):
    """A tree laid out for prediction."""

    tests: np.ndarray  # _TEST, by node
    edges: np.ndarray  # _EDGE
    mean_depth: float
    is_lopsided: bool  # nearly every step goes to the first child, as on one-hot or sparse columns


class Queries(NamedTuple):
    """Rows to send down a tree."""

    numbers: np.ndarray | sparse.csr_array
    codes: np.ndarray
    check: Callable[[int, int], None] | None = None  # still to be called on each range of rows


def make_predictor(tree: Tree, is_category: np.ndarray) -> TreePredictor:
    """Return the predictor of a tree whose columns are of these kinds."""
    nodes = np.arange(len(tree.parent))
    target = np.where(tree.column == NO_COLUMN, ~nodes, nodes)
    positions = np.where(is_category, -is_category.cumsum(), (~is_category).cumsum() - 1)
    tests = np.empty(len(nodes), _TEST)
    tests["threshold"] = tree.threshold
    tests["column"] = positions[np.where(target < 0, tree.column[0], tree.column)]

    low = target.take(nodes + 1, mode="clip")
    high = target.take(tree.end.take(nodes + 1, mode="clip"), mode="clip")
    n_edges = np.bincount(tree.parent[tree.edge_child], minlength=len(nodes))
    last_edge, targets = n_edges.cumsum(), tests["targets"]
    targets[:, 0] = np.where(n_edges, last_edge - n_edges, np.where(target < 0, target, low))
    targets[:, 1] = np.where(n_edges, last_edge, high)
    targets[:, 2] = np.where(
        tree.missing == LEFT, low, np.where(tree.missing == RIGHT, high, ~nodes)
    )

    edges = np.empty(len(tree.edge_child), _EDGE)
    edges["code"], edges["target"] = tree.edge_code, target[tree.edge_child]
    is_first = tree.parent + 1 == nodes
    # Of categories, only code 0 can be known to go to the first child.
    tests["threshold"][tree.edge_child[is_first[tree.edge_child] & (tree.edge_code == 0)] - 1] = 0
    n_steps, n_turns = tree.weight.sum(), tree.weight[~is_first].sum()
    return TreePredictor(
        tests, edges, float(n_steps / tree.weight[0]), n_turns < _RARE_TURNS * n_steps
    )


def find_nodes(predictor: TreePredictor, queries: Queries, executor: Executor) -> np.ndarray:
    """Return the node in which each row ends."""
    (tests, edges, mean_depth, is_lopsided), (numbers, codes, check) = predictor, queries
    nodes, used_codes = np.zeros(len(codes), np.intp), codes if len(edges) else None

    def descend(start: int, stop: int, _: int) -> None:
        if check:
            check(start, stop)
        if len(tests) == 1:
            return
        if not isinstance(numbers, np.ndarray):
            cells = numbers.indptr[start:], numbers.indices, numbers.data
            _walk_sparse(tests, edges, *cells, nodes[start:stop], np.zeros((1, numbers.shape[1])))
        elif is_lopsided:
            _walk_dense(tests, edges, numbers, used_codes, start, stop, nodes)
        else:
            moving = np.empty(_BLOCK, np.uint32)
            _descend(tests, edges, numbers, used_codes, start, stop, nodes, moving)

    n_rows = _BLOCK + int(_STEPS_PER_CHUNK / mean_depth)
    if check:
        n_rows = min(n_rows, 1 + _CELLS_PER_CHUNK // numbers.shape[1])
    executor.map(descend, len(nodes), n_rows, "Predicting")
    return nodes


@kernel
def _descend(
    tests: np.ndarray,
    edges: np.ndarray,
    numbers: np.ndarray,
    codes: np.ndarray | None,
    start: int,
    stop: int,
    nodes: np.ndarray,
    moving: np.ndarray,
) -> None:
    """Move rows from the root to their last node.

    A block of rows takes one step each in turn, so that the CPU overlaps their reads from memory
    and has no outcome of a test to guess.
    """
    for first in range(start, stop, _BLOCK):
        n_moving = _BLOCK if first + _BLOCK < stop else stop - first
        for at in range(n_moving):
            moving[at] = first + at
        while n_moving:
            n_still_moving = unsigned(0)
            for at in range(n_moving):
                row = moving[at]
                target = _follow(tests[unsigned(nodes[row])], edges, numbers, codes, row)
                nodes[row] = target if target >= 0 else ~target
                moving[n_still_moving] = row
                n_still_moving += unsigned(target >= 0)
            n_moving = signed(n_still_moving)


@inline
def _follow(
    test: np.void, edges: np.ndarray, numbers: np.ndarray, codes: np.ndarray | None, row: int
) -> int:
    """Return the target to which a test sends a row."""
    if codes is not None and test["column"] < 0:
        return _follow_code(test, edges, codes[row, unsigned(~test["column"])])
    value = np.float64(numbers[row, unsigned(test["column"])])
    return test["targets"][signed(value > test["threshold"]) + 2 * (value != value)]


@inline
def _follow_code(test: np.void, edges: np.ndarray, code: int) -> int:
    """Look for a category's edge where it would be if none were absent, and then by halving."""
    first, stop = signed(test["targets"][0]), signed(test["targets"][1])
    at = min(first + max(code - edges[unsigned(first)]["code"], 0), stop - 1)
    if edges[unsigned(at)]["code"] != code:
        at, length = first, stop - first
        while length > 1:
            half = length >> 1
            at += half * (edges[unsigned(at + half)]["code"] <= code)
            length -= half
    edge = edges[unsigned(at)]
    return edge["target"] if edge["code"] == code else test["targets"][2]


@kernel
def _walk_dense(
    tests: np.ndarray,
    edges: np.ndarray,
    numbers: np.ndarray,
    codes: np.ndarray | None,
    start: int,
    stop: int,
    nodes: np.ndarray,
) -> None:
    """Move rows to their last node, one row at a time."""
    for row in range(start, stop):
        nodes[row] = _walk(tests, edges, numbers, codes, unsigned(row))


@kernel
def _walk_sparse(
    tests: np.ndarray,
    edges: np.ndarray,
    indptr: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    nodes: np.ndarray,
    dense_row: np.ndarray,
) -> None:
    """Move the rows of a CSR matrix to their last node, spreading each over `dense_row` in turn."""
    for row in range(len(nodes)):
        for at in range(unsigned(indptr[row]), unsigned(indptr[row + 1])):
            dense_row[0, unsigned(columns[at])] += values[at]
        nodes[row] = _walk(tests, edges, dense_row, None, unsigned(0))
        for at in range(unsigned(indptr[row]), unsigned(indptr[row + 1])):
            dense_row[0, unsigned(columns[at])] = 0


@inline
def _walk(
    tests: np.ndarray, edges: np.ndarray, numbers: np.ndarray, codes: np.ndarray | None, row: int
) -> int:
    """Return a row's last node, running from first child to first child while it can.

    Counting on to the next node does not wait for memory, as following a target does. See `_TEST`
    for how `threshold` marks a category's first child, and `targets` a leaf.
    """
    target = 0
    while target >= 0:
        node = unsigned(target)
        while True:
            column = tests[node]["column"]
            if codes is not None and column < 0:
                if (codes[row, unsigned(~column)] != 0) | (tests[node]["threshold"] != 0):
                    break
            elif not numbers[row, unsigned(column)] <= tests[node]["threshold"]:
                break
            node += unsigned(1)
        if tests[node]["targets"][0] == ~signed(node):
            return signed(node)
        target = _follow(tests[node], edges, numbers, codes, row)
    return ~target


def trace_paths(tree: Tree, nodes: np.ndarray, executor: Executor) -> sparse.csr_array:
    """Return a rows × nodes matrix that marks each row's way from the root to its last node."""
    indptr = counts_to_indptr(tree.depth[nodes] + 1)
    index_type = sparse.get_index_dtype(maxval=max(indptr[-1], len(tree.parent)))
    visited = np.empty(indptr[-1], index_type)
    executor.map(
        lambda start, stop, _: _climb(tree.parent, nodes[start:stop], indptr[start:], visited),
        len(nodes),
        1 + 10 * _STEPS_PER_CHUNK * len(nodes) // len(visited),
    )
    marks = np.ones(len(visited), np.intp)
    shape = len(nodes), len(tree.parent)
    return sparse.csr_array((marks, visited, indptr.astype(index_type)), shape=shape)


@kernel
def _climb(parent: np.ndarray, nodes: np.ndarray, indptr: np.ndarray, visited: np.ndarray) -> None:
    """Fill each row's part of `visited` backwards, from its last node up to the root."""
    for row in range(len(nodes)):
        node = nodes[row]
        for at in range(indptr[row + 1] - 1, indptr[row] - 1, -1):
            visited[unsigned(at)] = node
            node = parent[unsigned(node)]
