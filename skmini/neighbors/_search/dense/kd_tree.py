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
from skmini.neighbors._primitives.rows import pack
from skmini.neighbors._primitives.top_k import Cutoff, Found, Neighbors, inserted, new_heaps, push

_USUAL_ROOM = 1 << 16  # for the candidates of one call, unless a single query needs more
_COLUMNS_PER_CHECK = 12
_VALUES_PER_SUBTREE = 1 << 19  # what one thread orders to the end while it is in its cache
_ROWS_PER_SUBTREE = 1 << 15
_MAX_DEPTH = 8  # WIDTH ** 8 leaves are more than the limit on rows


class KDTree:
    """Finds the rows with the smallest reduced distances under an accumulator.

    A leaf holds WIDTH rows and a node the boxes of WIDTH children, both column by column. Nodes
    are numbered from the root, level by level, and the leaves follow. Rows that are not `active`
    lie after the last leaf's, unsearched, so that the tree can give back every row.
    """

    def __init__(self, rows: Any, active: np.ndarray, accumulator: Any, executor: Executor) -> None:
        self._accumulator, self._n_active = accumulator, len(active)
        order = kd_order(rows, active, WIDTH, executor)
        if len(active) < len(rows):
            order = np.append(order, np.delete(np.arange(len(rows), dtype=np.int32), active))
        self._order = order
        self._leaves, lows, highs = pack(rows, order, executor)
        n_leaves = -(-len(active) // WIDTH)
        self._nodes = _stack_boxes(lows[:n_leaves], highs[:n_leaves], executor)

    def take(self, rows: np.ndarray) -> np.ndarray:
        """Return a copy of the rows with these indices."""
        leaves, slots = np.divmod(self._places[rows], WIDTH)
        return self._leaves[leaves, :, slots]

    @lazy_property
    def _places(self) -> np.ndarray:
        places = np.empty_like(self._order)
        places[self._order] = np.arange(len(places), dtype=np.int32)
        return places

    def candidates(self, queries: np.ndarray, cutoff: Cutoff) -> Found:
        """Yield positions in `queries` and their candidates, with reduced distances."""
        start, room = 0, (len(queries) + 16) * ((cutoff.k or 60) + 4) * 2
        while start < len(queries):
            indptr, rdist, rows, _ = self._walk(queries[start:], cutoff, room)
            done, end = len(indptr) - 1, indptr[-1]
            if done:
                found = Neighbors(indptr, rdist[:end], rows[:end])
                yield np.arange(start, start + done), found
            start += done
            room = max(room, min(4 * room, _USUAL_ROOM)) if done else 2 * room

    def probe(self, queries: np.ndarray) -> tuple[float, np.ndarray]:
        """Return how many leaves a search for one row looks at, and its reduced distances."""
        indptr, rdist, _, n_visits = self._walk(queries, Cutoff(1), self._n_active + WIDTH)
        return n_visits / (len(indptr) - 1), rdist[indptr[:-1]]

    def _walk(self, queries: np.ndarray, cutoff: Cutoff, room: int) -> tuple[Any, ...]:
        indptr = np.empty(len(queries) + 1, np.intp)
        rdist, rows = np.empty(room), np.empty(room, np.int32)
        done, n_visits = _walk(
            self._accumulator, *cutoff, self._leaves, self._order[: self._n_active], *self._nodes,
            queries, new_heaps(cutoff.k), aligned((_MAX_DEPTH, WIDTH)),
            np.empty((_MAX_DEPTH, 2), np.intp), indptr, rdist, rows,
        )  # fmt: skip
        return indptr[: done + 1], rdist, rows, n_visits


def _stack_boxes(lows: np.ndarray, highs: np.ndarray, executor: Executor) -> tuple[Any, Any, Any]:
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
    accumulator: Any,
    k: int,
    rtol: float,
    atol: float,
    leaves: np.ndarray,
    order: np.ndarray,
    lows: np.ndarray,
    highs: np.ndarray,
    first_child: np.ndarray,
    queries: np.ndarray,
    heap: np.ndarray,
    box_rdist: np.ndarray,
    path: np.ndarray,
    indptr: np.ndarray,
    rdist: np.ndarray,
    rows: np.ndarray,
) -> tuple[int, int]:
    """List each query's candidates; return how many queries fitted, and the leaves they visited.

    The walk is depth first and nearest box first, except among leaves once there is a limit, when
    ranking them costs more than it saves. For each depth, `path` holds the first child's number
    and the mask of the children still to visit, and `box_rdist` their reduced distances.
    Until a query is done, its part of `rows` holds places in `order`.

    A box is skipped only if its nearest point is beyond the limit. That point's total takes the
    same steps in the same order as a row's, and rounding keeps order, so no row inside has less.
    A leaf is left early only when every partial total is above the limit, and totals never fall.
    """
    n_nodes, n_columns = len(lows), queries.shape[1]
    n_visits = end = indptr[0] = 0
    for query in range(len(queries)):
        for at in range(k):
            heap[0, at] = np.inf
        limit, node, depth = np.inf if k else atol, 0, -1
        while node >= 0:
            total = lanes.splat(0.0)
            if node < n_nodes:
                for column in range(n_columns):
                    target = lanes.splat(queries[query, column])
                    at = (node * n_columns + column) * WIDTH
                    nearest = lanes.maximum(lanes.load(lows, at), target)
                    nearest = lanes.minimum(lanes.load(highs, at), nearest)
                    total = step(accumulator, total, nearest, target, column)
                depth += 1
                lanes.store(box_rdist, depth * WIDTH, total)
                path[depth, 0] = first_child[node]
                path[depth, 1] = masks.first_lanes(first_child[node + 1] - first_child[node])
            else:
                if end + WIDTH > len(rdist):
                    return query, n_visits
                n_visits += 1
                first = (node - n_nodes) * WIDTH
                hits, column = masks.first_lanes(len(order) - first), 0
                while hits and column < n_columns:
                    for _ in range(min(n_columns - column, _COLUMNS_PER_CHECK)):
                        values = lanes.load(leaves, first * n_columns + column * WIDTH)
                        target = lanes.splat(queries[query, unsigned(column)])
                        total = step(accumulator, total, values, target, column)
                        column += 1
                    hits &= lanes.at_most(total, limit)
                if hits:
                    end = _list_hits(total, hits, first, k, heap, rdist, rows, end)
                    limit = heap[0, 0] * (1 + rtol) + atol if k else atol

            node = -1
            while node < 0 <= depth:
                boxes = lanes.load(box_rdist, depth * WIDTH)
                waiting = path[depth, 1] & lanes.at_most(boxes, limit)
                if waiting:
                    is_settled = k == 0 or (limit < np.inf and path[depth, 0] >= n_nodes)
                    lane = masks.trailing_zeros(waiting)
                    if not is_settled:
                        lane = lanes.lowest(boxes, waiting)
                    path[depth, 1] = waiting ^ (1 << lane)
                    node = path[depth, 0] + lane
                else:
                    depth -= 1

        logged, end = end, indptr[query]
        for at in range(end, logged):
            value = rdist[at]
            rdist[end], rows[end] = value, order[rows[at]]
            end += value <= limit
        indptr[query + 1] = end
    return len(queries), n_visits


@inline
def _list_hits(
    total: Any,
    hits: int,
    first: int,
    k: int,
    heap: np.ndarray,
    rdist: np.ndarray,
    places: np.ndarray,
    end: int,
) -> int:
    """Append some of a leaf's lanes and their places, and push them; return the new end."""
    # A short heap stays in registers meanwhile. Ties with the k-th would change nothing.
    few, improves = lanes.load(heap, 0), lanes.below(total, heap[0, 0])
    lanes.store(rdist, end, total)
    start = end
    while hits:
        lane = masks.trailing_zeros(hits)
        hits &= hits - 1
        value = rdist[unsigned(end)] = rdist[unsigned(start + lane)]
        places[unsigned(end)] = first + lane
        end += 1
        if k <= WIDTH:
            few = inserted(few, lanes.splat(-np.inf), value)
        elif improves:
            push(heap, 0, k, value)
    if k <= WIDTH:
        lanes.store(heap, 0, few)
    return end


def kd_order(
    rows: np.ndarray, active: np.ndarray, leaf_size: int, executor: Executor
) -> np.ndarray:
    """Return the indices `active` in kd-tree order: halved again and again by the widest column.

    The order affects speed alone, since the boxes are measured afterwards.
    """
    keys = active.astype(np.int64)
    size = leaf_size << (-(-len(keys) // leaf_size) - 1).bit_length()
    subtree = max(min(_ROWS_PER_SUBTREE, _VALUES_PER_SUBTREE // rows.shape[1]), 2 * leaf_size)
    if len(keys) > subtree // 2:
        subtree = min(subtree, max(size // 4, leaf_size))  # enough of them to share out

    def split(start: int, stop: int, _: int) -> None:
        _halve_nodes(rows, keys[start:stop], size)

    def finish(start: int, stop: int, _: int) -> None:
        for level in range((size // leaf_size).bit_length() - 1):
            _halve_nodes(rows, keys[start:stop], size >> level)

    while size > subtree:
        executor.map(split, len(keys), size)
        size //= 2
    executor.map(finish, len(keys), max(size, 1))
    return keys.astype(np.int32)


def _halve_nodes(rows: np.ndarray, keys: np.ndarray, size: int) -> None:
    """Move the lower half of each run of `size` keys to its front. The last run may be short."""
    half, whole = size // 2, len(keys) - len(keys) % size
    if len(keys) - whole <= half:
        keys = keys[:whole]
    _write_keys(rows, keys, size, np.empty(rows.shape[1]))
    keys[:whole].reshape(-1, size).partition(half)
    if len(keys) > whole:
        keys[whole:].partition(half)


@kernel
def _write_keys(rows: np.ndarray, keys: np.ndarray, size: int, spreads: np.ndarray) -> None:
    """Fill the upper 32 bits of each key from the widest column of its run of `size` keys.

    The lower 32 bits are a row number. Width is the summed roots of the gaps between a sample of
    rows: outliers, which a split at the median does little about, hardly sway it.
    """
    n_columns = rows.shape[1]
    for start in range(0, len(keys), size):
        stop = min(start + size, len(keys))
        stride = max(1, (stop - start) // min(8 + size // 32, 128))
        for column in range(n_columns):
            spreads[column] = 0.0
        row = np.uint32(keys[start] & 0xFFFFFFFF)
        for at in range(start + stride, stop, stride):
            previous, row = row, np.uint32(keys[at] & 0xFFFFFFFF)
            for column in range(n_columns):
                gap = np.float64(rows[row, column]) - rows[previous, column]
                half_exponent = (np.float64(abs(gap)).view(np.int64) >> 1) + (1023 << 51)
                spreads[column] += np.int64(half_exponent).view(np.float64)  # the root, within 7%
        widest, spread = unsigned(0), spreads[0]
        for column in range(n_columns):
            if spreads[column] > spread:
                widest, spread = unsigned(column), spreads[column]

        origin, scale = np.float64(rows[row, widest]), 1 / (spread * spread + 1e-290)
        for at in range(unsigned(start), unsigned(stop)):
            row = np.uint32(keys[at] & 0xFFFFFFFF)
            bits = np.int64(np.float32((rows[row, widest] - origin) * scale).view(np.int32))
            keys[at] = (bits ^ (bits >> 31 & 0x7FFFFFFF)) << 32 | row  # rises with the float
