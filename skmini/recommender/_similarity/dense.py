"""The fullest columns as dense tiles, where SIMD sums products far faster than entry by entry.

A column is admitted only if a good share of the rows have it, so memory stays proportional to the
entries.
"""

from typing import NamedTuple

import numpy as np

from skmini._core.csr import CSR
from skmini._core.jit import inline, kernel, subroutine
from skmini._core.jit.dot import combine_rows
from skmini._core.jit.masks import popcount
from skmini._core.jit.vector import prefetch
from skmini._core.memory import CACHE_LINE, aligned_zeros
from skmini.recommender._primitives.queries import Queries, history_span

TILE = 32  # rows in a tile

_DENSE_SHARE = 1 / 6
_FEWEST_ROWS = 256  # with fewer, compiling these kernels would cost more than they ever save
_CELLS_PER_BATCH = 1 << 19
_MOST_PER_BATCH = 64
_FEWEST_TO_PREFETCH = 4


class DenseColumns(NamedTuple):
    """The values of the dense columns, each of which has a slot."""

    slots: np.ndarray  # of each column, or -1
    tiles: np.ndarray  # groups of TILE rows × slots × TILE; 0 where there is no entry
    stored: np.ndarray  # blocks of 64 slots × rows: a bit for each slot


class DenseSums(NamedTuple):
    """For a batch of queries, sums over the dense columns that each shares with each row."""

    counts: np.ndarray
    products: np.ndarray
    # Scratch space: each query's number of dense columns, their slots and its values.
    sizes: np.ndarray
    slots: np.ndarray
    values: np.ndarray
    masks: np.ndarray  # 0 between queries


def build_dense_columns(by_column: CSR, is_wanted: bool) -> DenseColumns:
    """Copy the well-filled columns of a matrix, or none unless `is_wanted`."""
    n_columns, n_rows = by_column.shape
    is_dense = by_column.row_sizes() >= _DENSE_SHARE * n_rows
    columns = np.flatnonzero(is_dense & (is_wanted and n_rows >= _FEWEST_ROWS))
    slots = np.full(n_columns, -1, np.int32)
    slots[columns] = np.arange(len(columns))
    tiles = aligned_zeros((-(-n_rows // TILE), len(columns), TILE), np.float64)
    dense = DenseColumns(slots, tiles, np.zeros((-(-len(columns) // 64), n_rows), np.uint64))
    for start in range(0, len(columns), 64):
        _copy_columns(by_column, columns[start : start + 64], dense)
    return dense


def make_dense_sums(dense: DenseColumns, most_shared: int) -> DenseSums:
    """Return zeroed sums for a batch of queries, or one if no column is dense.

    No count can exceed `most_shared`. Narrow ones are quicker to add to.
    """
    n_tiles, n_slots, _ = dense.tiles.shape
    size = max(1, min(_MOST_PER_BATCH, _CELLS_PER_BATCH // (n_tiles * TILE))) if n_slots else 1
    return DenseSums(
        np.zeros((size, n_tiles * TILE), np.uint16 if most_shared < 1 << 16 else np.int32),
        aligned_zeros((size, n_tiles * TILE), np.float64),
        np.empty(size, np.int64),
        np.empty((size, n_slots), np.int64),
        np.empty((size, n_slots)),
        np.zeros(len(dense.stored), np.uint64),
    )


@kernel
def _copy_columns(by_column: CSR, columns: np.ndarray, dense: DenseColumns) -> None:
    for column in columns:
        slot = dense.slots[column]
        for entry in range(by_column.indptr[column], by_column.indptr[column + 1]):
            row = by_column.indices[entry]
            dense.tiles[row // TILE, slot, row % TILE] = by_column.data[entry]
            dense.stored[slot // 64, row] |= np.uint64(1) << np.uint64(slot % 64)


@subroutine
def sum_dense_columns(dense: DenseColumns, queries: Queries, first: int, sums: DenseSums) -> None:
    """Overwrite each row of `sums` for a query, from `first` on.

    The whole batch reads one tile before the next, while it is in the cache. Slots are read in
    an order that the CPU cannot foresee, so each query also fetches its share of the next tile.
    """
    n_queries = min(len(sums.counts), len(queries.rows) - first)
    for lane in range(n_queries):
        _count_shared(dense, queries, first + lane, sums, lane)
    tile_size, line = dense.tiles.shape[1] * TILE, CACHE_LINE // 8
    share = tile_size // n_queries if n_queries >= _FEWEST_TO_PREFETCH else 0
    for tile in range(len(dense.tiles)):
        for lane in range(n_queries):
            for cell in range(lane * share, (lane + 1) * share, line):
                prefetch(dense.tiles, (tile + 1) * tile_size + cell)
            slots, values, n = sums.slots[lane], sums.values[lane], sums.sizes[lane]
            out = sums.products[lane, tile * TILE :]
            combine_rows(dense.tiles[tile], 0, slots, values, n, out, TILE)


@inline
def _count_shared(
    dense: DenseColumns, queries: Queries, query: int, sums: DenseSums, lane: int
) -> None:
    """List a query's dense columns in one row of `sums`, and count those that each row has."""
    start, stop = history_span(queries, query)
    n, masks = 0, sums.masks
    for entry in range(start, stop):
        slot = dense.slots[queries.histories.indices[entry]]
        if slot >= 0:
            sums.slots[lane, n], sums.values[lane, n] = slot, queries.histories.data[entry]
            n += 1
            masks[slot // 64] |= np.uint64(1) << np.uint64(slot % 64)
    sums.sizes[lane] = n
    for block in range(len(masks)):
        mask, masks[block] = masks[block], 0
        for row in range(dense.stored.shape[1]):
            earlier = sums.counts[lane, row] if block else 0
            sums.counts[lane, row] = earlier + popcount(dense.stored[block, row] & mask)
