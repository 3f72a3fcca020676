"""A tree of bounding boxes over rows in kd order, searched WIDTH boxes or rows at a time."""

from itertools import pairwise
from typing import Any

import numpy as np

from skmini._core.jit import inline, kernel, masks, unsigned
from skmini._core.jit import vector as lanes
from skmini._core.jit.vector import WIDTH
from skmini._core.locks import lazy_property
from skmini._core.memory import aligned, as_readonly
from skmini._core.parallel import Executor
from skmini.neighbors._distances.accumulators import step
from skmini.neighbors._primitives.heap import inserted, new_smallest, offer
from skmini.neighbors._primitives.packing import pack
from skmini.neighbors._primitives.top_k import Found, Neighbors, Slack
from skmini.neighbors._search.dense.kd_order import kd_order

_USUAL_ROOM = 1 << 16  # for the candidates of one call, unless a single query needs more
_COLUMNS_PER_CHECK = 12
_MAX_DEPTH = 8  # WIDTH ** 8 leaves are more than the limit on rows


class Tree:
    """Finds the rows that score lowest under a fold.

    A leaf holds WIDTH rows and a node the boxes of WIDTH children, both column by column. Nodes
    are numbered from the root, level by level, and the leaves follow. Rows that are not `chosen`
    lie after the last leaf's, unsearched, so that the tree can give back every row.
    """

    def __init__(
        self, rows: np.ndarray, chosen: np.ndarray, fold: Any, slack: Slack, executor: Executor
    ) -> None:
        self._fold, self._slack = fold, slack
        self._n_chosen = len(chosen)
        order = kd_order(rows, chosen, WIDTH, executor)
        if len(chosen) < len(rows):
            order = np.concatenate([order, _others(chosen, len(rows))])
        self._order = order
        self._leaves, lows, highs = pack(rows, order, executor)
        n_leaves = -(-len(chosen) // WIDTH)
        self._lows, self._highs, self._first_child = _stack_boxes(
            lows[:n_leaves], highs[:n_leaves], executor
        )

    def take(self, rows: np.ndarray) -> np.ndarray:
        """Return a copy of the rows with these numbers."""
        leaves, slots = np.divmod(self._places[rows], WIDTH)
        return self._leaves[leaves, :, slots]

    @lazy_property
    def _places(self) -> np.ndarray:
        places = np.empty_like(self._order)
        places[self._order] = np.arange(len(places), dtype=np.int32)
        return places

    def candidates(self, queries: np.ndarray, k: int) -> Found:
        """Yield positions in `queries` and their candidates, with scores for distances."""
        start, room = 0, (len(queries) + 16) * (k + 4) * 2
        while start < len(queries):
            offsets, scores, rows, _ = self._walk(queries[start:], k, room)
            done, end = len(offsets) - 1, offsets[-1]
            if done:
                found = Neighbors(offsets, scores[:end], rows[:end])
                yield np.arange(start, start + done), found
            start += done
            room = max(room, min(4 * room, _USUAL_ROOM)) if done else 2 * room

    def probe(self, queries: np.ndarray) -> tuple[float, np.ndarray]:
        """Return how many leaves a search for one row looks at, and the scores that it finds."""
        offsets, scores, _, n_visits = self._walk(queries, 1, self._n_chosen + WIDTH)
        return n_visits / (len(offsets) - 1), scores[offsets[:-1]]

    def _walk(self, queries: np.ndarray, k: int, room: int) -> tuple[Any, ...]:
        offsets = np.empty(len(queries) + 1, np.intp)
        scores, rows = np.empty(room), np.empty(room, np.int32)
        done, n_visits = _walk(
            self._fold, *self._slack, self._leaves, self._order[: self._n_chosen],
            self._lows, self._highs, self._first_child, queries, k, new_smallest(k),
            aligned((_MAX_DEPTH, WIDTH)), np.empty((_MAX_DEPTH, 2), np.intp),
            offsets, scores, rows,
        )  # fmt: skip
        return offsets[: done + 1], scores, rows, n_visits


def _others(numbers: np.ndarray, n_rows: int) -> np.ndarray:
    return np.delete(np.arange(n_rows, dtype=np.int32), numbers)


def _stack_boxes(lows: np.ndarray, highs: np.ndarray, executor: Executor) -> tuple[np.ndarray, ...]:
    """Return every node's children's low and high corners, and the range of their numbers."""
    levels: list[tuple[np.ndarray, np.ndarray, int]] = []
    while not levels or len(lows) > 1:
        order = np.arange(len(lows), dtype=np.int32)
        low_corners, lows, _ = pack(as_readonly(lows), order, executor)
        high_corners, _, highs = pack(as_readonly(highs), order, executor)
        levels.append((low_corners, high_corners, len(order)))
    all_lows, all_highs, n_children = zip(*reversed(levels), strict=True)
    ends = np.cumsum([1, *n_children])
    firsts = [np.arange(start, stop, WIDTH) for start, stop in pairwise(ends)]
    corners = aligned((2, ends[-2], *low_corners.shape[1:]), lows.dtype)
    np.concatenate(all_lows, out=corners[0])
    np.concatenate(all_highs, out=corners[1])
    return corners[0], corners[1], np.concatenate([*firsts, ends[-1:]])


@kernel
def _walk(
    fold: Any,
    factor: float,
    margin: float,
    leaves: np.ndarray,
    order: np.ndarray,
    lows: np.ndarray,
    highs: np.ndarray,
    first_child: np.ndarray,
    queries: np.ndarray,
    k: int,
    smallest: np.ndarray,
    box_scores: np.ndarray,
    path: np.ndarray,
    offsets: np.ndarray,
    scores: np.ndarray,
    rows: np.ndarray,
) -> tuple[int, int]:
    """List each query's candidates; return how many queries fitted, and the leaves they visited.

    The walk is depth first and nearest box first, except among leaves once there is a limit, when
    ranking them costs more than it saves. For each depth, `path` holds the first child's number
    and the mask of the children still to visit, and `box_scores` their boxes' scores. Until a
    query is done, its part of `rows` holds places in `order`.

    A box is skipped only if its nearest point scores above the limit. That point is scored by the
    same steps in the same order as a row, and rounding keeps order, so no row inside scores less.
    A leaf is left early only when every partial score is above the limit, and scores never fall.
    """
    n_nodes, n_columns = len(lows), queries.shape[1]
    n_visits = end = offsets[0] = 0
    for query in range(len(queries)):
        for at in range(k):
            smallest[0, at] = np.inf
        limit, node, depth = np.inf, 0, -1
        while node >= 0:
            total = lanes.splat(0.0)
            if node < n_nodes:
                for column in range(n_columns):
                    target = lanes.splat(queries[query, column])
                    at = (node * n_columns + column) * WIDTH
                    nearest = lanes.maximum(lanes.load(lows, at), target)
                    nearest = lanes.minimum(lanes.load(highs, at), nearest)
                    total = step(fold, total, nearest, target, column)
                depth += 1
                lanes.store(box_scores, depth * WIDTH, total)
                path[depth, 0] = first_child[node]
                path[depth, 1] = masks.first_lanes(first_child[node + 1] - first_child[node])
            else:
                if end + WIDTH > len(scores):
                    return query, n_visits
                n_visits += 1
                first = (node - n_nodes) * WIDTH
                hits, column = masks.first_lanes(len(order) - first), 0
                while hits and column < n_columns:
                    for _ in range(min(n_columns - column, _COLUMNS_PER_CHECK)):
                        values = lanes.load(leaves, first * n_columns + column * WIDTH)
                        target = lanes.splat(queries[query, unsigned(column)])
                        total = step(fold, total, values, target, column)
                        column += 1
                    hits &= lanes.at_most(total, limit)
                if hits:
                    end = _list_hits(total, hits, first, k, smallest, scores, rows, end)
                    limit = smallest[0, 0] * factor + margin

            node = -1
            while node < 0 <= depth:
                boxes = lanes.load(box_scores, depth * WIDTH)
                waiting = path[depth, 1] & lanes.at_most(boxes, limit)
                if waiting:
                    is_settled = limit < np.inf and path[depth, 0] >= n_nodes
                    lane = (
                        masks.trailing_zeros(waiting)
                        if is_settled
                        else lanes.lowest(boxes, waiting)
                    )
                    path[depth, 1] = waiting ^ (1 << lane)
                    node = path[depth, 0] + lane
                else:
                    depth -= 1

        logged, end = end, offsets[query]
        for at in range(end, logged):
            score = scores[at]
            scores[end], rows[end] = score, order[rows[at]]
            end += score <= limit
        offsets[query + 1] = end
    return len(queries), n_visits


@inline
def _list_hits(
    total: Any,
    hits: int,
    first: int,
    k: int,
    smallest: np.ndarray,
    scores: np.ndarray,
    places: np.ndarray,
    end: int,
) -> int:
    """Append some of a leaf's lanes and their places, and offer them; return the new end."""
    # Few scores stay in registers meanwhile. Ties with the k-th would change nothing.
    few, improves = lanes.load(smallest, 0), lanes.below(total, smallest[0, 0])
    lanes.store(scores, end, total)
    start = end
    while hits:
        lane = masks.trailing_zeros(hits)
        hits &= hits - 1
        score = scores[unsigned(end)] = scores[unsigned(start + lane)]
        places[unsigned(end)] = first + lane
        end += 1
        if k <= WIDTH:
            few = inserted(few, lanes.splat(-np.inf), score)
        elif improves:
            offer(smallest, 0, k, score)
    if k <= WIDTH:
        lanes.store(smallest, 0, few)
    return end
