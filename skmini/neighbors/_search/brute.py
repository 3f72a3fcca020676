"""Brute force: computes a block of distances at a time, and lists the few within a cutoff."""

from collections.abc import Callable
from typing import Any

import numpy as np

from skmini._core.csr import interleave
from skmini._core.jit import kernel, masks, unsigned
from skmini._core.jit import vector as lanes
from skmini._core.jit.vector import WIDTH
from skmini._core.memory import aligned, as_readonly
from skmini.neighbors._distances.accumulators import step
from skmini.neighbors._primitives.rows import padded, pieces, write_panel
from skmini.neighbors._primitives.top_k import Cutoff, Found, Neighbors, kth_bound, new_buckets

_PAIRS_PER_BLOCK = 1 << 18
_ROWS_PER_BLOCK = 1 << 14  # so that however many rows there are, several queries share a reading


def scan(
    distances: Callable[[Any, slice], np.ndarray],
    queries: Any,
    indices: np.ndarray,
    cutoff: Cutoff,
    most_rows: int = 2**31,
) -> Found:
    """Yield candidates among the rows `indices`, which include all within the cutoff.

    `distances(some_queries, part)` returns a block without NaN for `indices[part]`, which are at
    most `most_rows`. Any columns beyond those rows are padding.
    """
    parts = pieces(len(indices), min(max(_ROWS_PER_BLOCK, 64 * cutoff.k), most_rows))
    start, size, n_queries = 0, max(1, _PAIRS_PER_BLOCK // parts[0].stop), queries.shape[0]
    while start < n_queries:
        stop, found, n_listed = min(start + size, n_queries), [], 0
        for part in parts:
            found.append(_candidates(distances(queries[start:stop], part), indices[part], cutoff))
            n_listed += len(found[-1].indices)
            if n_listed > _PAIRS_PER_BLOCK and size > 1:  # masses of ties
                size //= 2
                break
        else:
            yield np.arange(start, stop), found[0] if len(found) == 1 else _join(found)
            start = stop


def accumulate(
    queries: np.ndarray,
    rows: np.ndarray,
    indices: np.ndarray,
    accumulator: Any,
    divisor: Any = None,
    undefined: float = 0.0,
) -> np.ndarray:
    """Return an accumulator's totals for queries x `rows[indices]`, padded to whole panels.

    With a `divisor`, each is divided by that accumulator's total, and 0 / 0 is `undefined`.
    """
    block, panel = aligned((len(queries), padded(len(indices)))), aligned((rows.shape[1], WIDTH))
    _accumulate(accumulator, divisor, undefined, rows, indices, queries, panel, block)
    return block


@kernel
def _accumulate(
    accumulator: Any,
    divisor: Any,
    undefined: float,
    rows: np.ndarray,
    indices: np.ndarray,
    queries: np.ndarray,
    panel: np.ndarray,
    block: np.ndarray,
) -> None:
    for first in range(0, len(indices), WIDTH):
        write_panel(rows, indices, first, panel)
        for query in range(len(queries)):
            totals = divisors = lanes.splat(0.0)
            for column in range(queries.shape[1]):
                values = lanes.load(panel, column * WIDTH)
                target = lanes.splat(queries[query, column])
                totals = step(accumulator, totals, values, target, column)
                if divisor is not None:
                    divisors = step(divisor, divisors, values, target, column)
            if divisor is not None:  # either way NaN loses, and nothing else does
                totals, end = totals / divisors, lanes.splat(undefined)
                totals = lanes.minimum(totals, end) if undefined else lanes.maximum(totals, end)
            lanes.store(block, query * block.shape[1] + first, totals)


def _candidates(block: np.ndarray, indices: np.ndarray, cutoff: Cutoff) -> Neighbors:
    indptr, room = np.empty(len(block) + 1, np.intp), len(block) * len(indices)
    found = Neighbors(indptr, np.empty(room), np.empty(room, np.int32))
    block, buckets = as_readonly(block, np.float64), new_buckets(cutoff.k)
    end = _list_candidates(block, indices, *cutoff, buckets, *found)
    keep = np.copy if 2 * end < room else np.asarray  # a copy lets go of the spare room
    return Neighbors(indptr, keep(found.distances[:end]), keep(found.indices[:end]))


def _join(parts: list[Neighbors]) -> Neighbors:
    """Return the entries that the same queries have in several parts, put together."""
    indptrs, *columns = zip(*parts, strict=True)
    indptr, order = interleave(indptrs)
    return Neighbors(indptr, *(np.concatenate(column).take(order) for column in columns))


@kernel
def _list_candidates(
    block: np.ndarray,
    indices: np.ndarray,
    k: int,
    rtol: float,
    atol: float,
    buckets: np.ndarray,
    indptr: np.ndarray,
    distances: np.ndarray,
    listed: np.ndarray,
) -> int:
    """List the rows within the cutoff, taking a bound for the k-th distance; return how many."""
    end = indptr[0] = 0
    for query in range(len(block)):
        start = query * block.shape[1]
        limit = kth_bound(block, start, start + len(indices), k, buckets) * (1 + rtol) + atol
        for first in range(0, len(indices), WIDTH):
            hits = masks.first_lanes(len(indices) - first)
            if first + WIDTH <= block.shape[1]:
                values = lanes.load(block, start + first)
                hits &= lanes.at_most(values, limit)
                if masks.popcount(hits) == WIDTH:  # as with masses of ties
                    lanes.store(distances, end, values)
                    for lane in range(WIDTH):
                        listed[unsigned(end + lane)] = indices[unsigned(first + lane)]
                    end, hits = end + WIDTH, 0
            while hits:
                at = unsigned(first + masks.trailing_zeros(hits))
                hits &= hits - 1
                distances[unsigned(end)], listed[unsigned(end)] = block[query, at], indices[at]
                end += 1
        indptr[query + 1] = end
    return end
