"""Scores every row for every query, a block at a time, and lists the few that may be nearest."""

from collections.abc import Callable

import numpy as np

from skmini._core.csr import interleave
from skmini._core.jit import kernel, masks, unsigned
from skmini._core.jit import vector as lanes
from skmini._core.jit.vector import WIDTH
from skmini._core.memory import as_readonly
from skmini.neighbors._primitives.bounds import kth_bound, new_piles
from skmini.neighbors._primitives.rows import pieces
from skmini.neighbors._primitives.top_k import Found, Neighbors, Slack

_CELLS_PER_BLOCK = 1 << 18
_ROWS_PER_SLAB = 1 << 14  # so that however many rows there are, several queries share a reading


def scan(
    score: Callable[[slice, slice], np.ndarray],
    n_queries: int,
    numbers: np.ndarray,
    k: int,
    slack: Slack,
    most_rows: int = 2**31,
) -> Found:
    """Yield the candidates among the rows `numbers`.

    `score(queries, rows)` returns a block for a slice of each, without NaN, and is asked for at
    most `most_rows` rows. Any columns beyond those rows are padding.
    """
    slabs = pieces(len(numbers), min(max(_ROWS_PER_SLAB, 64 * k), most_rows))
    start, step = 0, max(1, _CELLS_PER_BLOCK // slabs[0].stop)
    while start < n_queries:
        asked, parts, n_listed = slice(start, min(start + step, n_queries)), [], 0
        for slab in slabs:
            parts.append(_shortlist(score(asked, slab), numbers[slab], k, slack))
            n_listed += len(parts[-1].rows)
            if n_listed > _CELLS_PER_BLOCK and step > 1:  # masses of ties
                step //= 2
                break
        else:
            yield np.arange(start, asked.stop), parts[0] if len(parts) == 1 else _join(parts)
            start = asked.stop


def _shortlist(block: np.ndarray, numbers: np.ndarray, k: int, slack: Slack) -> Neighbors:
    offsets, room = np.empty(len(block) + 1, np.intp), len(block) * len(numbers)
    scores, rows = np.empty(room), np.empty(room, np.int32)
    block = as_readonly(block, np.float64)
    end = _list_lowest(block, numbers, k, *slack, new_piles(k), offsets, scores, rows)
    if 2 * end < room:  # lets go of the spare room
        return Neighbors(offsets, scores[:end].copy(), rows[:end].copy())
    return Neighbors(offsets, scores[:end], rows[:end])


def _join(parts: list[Neighbors]) -> Neighbors:
    """Put together the entries that the same queries have in several parts."""
    all_offsets, *columns = zip(*parts, strict=True)
    offsets, order = interleave(all_offsets)
    return Neighbors(offsets, *(np.concatenate(column).take(order) for column in columns))


@kernel
def _list_lowest(
    block: np.ndarray,
    numbers: np.ndarray,
    k: int,
    factor: float,
    margin: float,
    piles: np.ndarray,
    offsets: np.ndarray,
    scores: np.ndarray,
    rows: np.ndarray,
) -> int:
    """List the rows within the slack of a bound on each query's k-th score; return how many."""
    end = offsets[0] = 0
    for query in range(len(block)):
        start = query * block.shape[1]
        limit = kth_bound(block, start, start + len(numbers), k, piles) * factor + margin
        for first in range(0, len(numbers), WIDTH):
            hits = masks.first_lanes(len(numbers) - first)
            if first + WIDTH <= block.shape[1]:
                values = lanes.load(block, start + first)
                hits &= lanes.at_most(values, limit)
                if masks.popcount(hits) == WIDTH:  # as with masses of ties
                    lanes.store(scores, end, values)
                    for lane in range(WIDTH):
                        rows[unsigned(end + lane)] = numbers[unsigned(first + lane)]
                    end, hits = end + WIDTH, 0
            while hits:
                at = unsigned(first + masks.trailing_zeros(hits))
                hits &= hits - 1
                scores[unsigned(end)], rows[unsigned(end)] = block[query, at], numbers[at]
                end += 1
        offsets[query + 1] = end
    return end
