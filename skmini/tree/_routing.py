"""Sends rows down a fitted tree."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from skmini._core.jit import inline, kernel, signed, unsigned
from skmini._core.threads import Team
from skmini.tree._records import LEFT, NO_COLUMN, RIGHT
from skmini.tree._tree import Tree

_BLOCK = 128  # rows that descend side by side
_STEPS_PER_CHUNK = 60_000

# A node's test. `column` counts among the numbers, or as ~column among the categories. A target is
# the next node to test, or ~node if the row ends there. For a number, `targets` has those of low,
# high and missing values; for a category, the range of its edges and the target of other values.
_TEST = np.dtype([("threshold", "f8"), ("column", "i4"), ("targets", "i4", 3)])
_EDGE = np.dtype([("code", "i4"), ("target", "i4")])


class Routes(NamedTuple):
    """A tree laid out for descending."""

    tests: np.ndarray  # _TEST, by node
    edges: np.ndarray  # _EDGE
    mean_depth: float


def make_routes(tree: Tree, is_category: np.ndarray) -> Routes:
    """Lay out a tree whose columns are of these kinds."""
    nodes = np.arange(len(tree.parent))
    target = np.where(tree.column == NO_COLUMN, ~nodes, nodes)
    positions = np.where(is_category, -is_category.cumsum(), (~is_category).cumsum() - 1)
    tests = np.empty(len(nodes), _TEST)
    tests["threshold"], tests["column"] = tree.threshold, positions[tree.column]

    low = target.take(nodes + 1, mode="clip")
    high = target.take(tree.end.take(nodes + 1, mode="clip"), mode="clip")
    n_edges = np.bincount(tree.parent[tree.edge_child], minlength=len(nodes))
    last_edge, targets = n_edges.cumsum(), tests["targets"]
    targets[:, 0] = np.where(n_edges, last_edge - n_edges, low)
    targets[:, 1] = np.where(n_edges, last_edge, np.where(target < 0, target, high))
    targets[:, 2] = np.where(
        tree.missing == LEFT, low, np.where(tree.missing == RIGHT, high, ~nodes)
    )

    edges = np.empty(len(tree.edge_child), _EDGE)
    edges["code"], edges["target"] = tree.edge_code, target[tree.edge_child]
    return Routes(tests, edges, float(tree.weight.sum() / tree.weight[0]))


def route_rows(
    routes: Routes, numbers: np.ndarray | sparse.csr_array, codes: np.ndarray, team: Team
) -> np.ndarray:
    """Return the node in which each row ends."""
    tests, edges, mean_depth = routes
    nodes = np.zeros(len(codes), np.intp)

    def descend(start: int, stop: int, _: int) -> None:
        if isinstance(numbers, np.ndarray):
            used_codes = codes if len(edges) else None
            _descend(
                tests, edges, numbers, used_codes, start, stop, nodes, np.empty(_BLOCK, np.uint32)
            )
        else:
            cells = numbers.indptr[start:], numbers.indices, numbers.data
            _descend_sparse(tests, *cells, nodes[start:stop], np.zeros(numbers.shape[1]))

    if len(tests) > 1:
        team.map(descend, len(nodes), _BLOCK + int(_STEPS_PER_CHUNK / mean_depth), "Predicting")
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
                test = tests[unsigned(nodes[row])]
                if codes is not None and test["column"] < 0:
                    target = _follow_code(test, edges, codes[row, unsigned(~test["column"])])
                else:
                    value = np.float64(numbers[row, unsigned(test["column"])])
                    target = test["targets"][int(value > test["threshold"]) + 2 * (value != value)]
                nodes[row] = target if target >= 0 else ~target
                moving[n_still_moving] = row
                n_still_moving += unsigned(target >= 0)
            n_moving = signed(n_still_moving)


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
def _descend_sparse(
    tests: np.ndarray,
    offsets: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    nodes: np.ndarray,
    dense_row: np.ndarray,
) -> None:
    """Move the rows of a CSR matrix to their last node, spreading each over `dense_row` in turn."""
    for row in range(len(nodes)):
        for at in range(unsigned(offsets[row]), unsigned(offsets[row + 1])):
            dense_row[unsigned(columns[at])] += values[at]
        target = 0
        while target >= 0:
            # Most cells are zero and go to the first child, which is the next node. Counting on
            # does not wait for memory, as following a target would. A leaf's NaN ends the run.
            node = unsigned(target)
            while dense_row[unsigned(tests[node]["column"])] <= tests[node]["threshold"]:
                node += unsigned(1)
            value = dense_row[unsigned(tests[node]["column"])]
            target = tests[node]["targets"][1 + (value != value)]
        nodes[row] = ~target
        for at in range(unsigned(offsets[row]), unsigned(offsets[row + 1])):
            dense_row[unsigned(columns[at])] = 0


def trace_paths(tree: Tree, nodes: np.ndarray, team: Team) -> sparse.csr_array:
    """Return a rows × nodes matrix that marks each row's way from the root to its last node."""
    offsets = np.append(0, (tree.depth[nodes] + 1).cumsum(dtype=np.int64))
    index_type = sparse.get_index_dtype(maxval=max(offsets[-1], len(tree.parent)))
    visited = np.empty(offsets[-1], index_type)
    team.map(
        lambda start, stop, _: _climb(tree.parent, nodes[start:stop], offsets[start:], visited),
        len(nodes),
        1 + 10 * _STEPS_PER_CHUNK * len(nodes) // len(visited),
    )
    marks = np.ones(len(visited), np.intp)
    shape = len(nodes), len(tree.parent)
    return sparse.csr_array((marks, visited, offsets.astype(index_type)), shape=shape)


@kernel
def _climb(parent: np.ndarray, nodes: np.ndarray, offsets: np.ndarray, visited: np.ndarray) -> None:
    for row in range(len(nodes)):
        node = nodes[row]
        for at in range(offsets[row + 1] - 1, offsets[row] - 1, -1):
            visited[unsigned(at)] = node
            node = parent[unsigned(node)]
