"""The most rated items as dense tiles, where SIMD adds up a cosine far faster than rater by rater.

An item is admitted only if a good share of the users rated it, so memory stays proportional to the
ratings.
"""

from typing import NamedTuple

import numpy as np

from skmini._core.jit import inline, kernel, subroutine
from skmini._core.jit.dot import combine_rows
from skmini._core.jit.masks import popcount
from skmini._core.jit.vector import prefetch
from skmini._core.memory import CACHE_LINE, aligned_zeros
from skmini.recommender._data.interactions import Rows
from skmini.recommender._primitives.queries import Queries, history_span

TILE = 32  # users in a row of a tile

_DENSE_SHARE = 1 / 6
_FEWEST_USERS = 256  # with fewer, compiling these kernels would cost more than they ever save
_CELLS_PER_BATCH = 1 << 19
_MOST_PER_BATCH = 64
_FEWEST_TO_PREFETCH = 4


class DenseItems(NamedTuple):
    """The residuals of the dense items, each of which has a slot."""

    slots: np.ndarray  # of each item, or -1
    tiles: np.ndarray  # groups of TILE users × slots × TILE; 0 where there is no rating
    rated: np.ndarray  # blocks of 64 slots × users: a bit for each slot


class DenseSums(NamedTuple):
    """For a batch of queries, sums over the dense items that each shares with each user."""

    counts: np.ndarray
    products: np.ndarray
    # Scratch space: each query's number of dense items, their slots and its residuals.
    sizes: np.ndarray
    slots: np.ndarray
    residuals: np.ndarray
    masks: np.ndarray  # 0 between queries


def build_dense_items(by_item: Rows, is_wanted: bool) -> DenseItems:
    """Copy the well-filled rows of an items × users matrix, or none unless `is_wanted`."""
    n_items, n_users = by_item.shape
    is_dense = by_item.sizes() >= _DENSE_SHARE * n_users
    items = np.flatnonzero(is_dense & (is_wanted and n_users >= _FEWEST_USERS))
    slots = np.full(n_items, -1, np.int32)
    slots[items] = np.arange(len(items))
    tiles = aligned_zeros((-(-n_users // TILE), len(items), TILE), np.float64)
    dense = DenseItems(slots, tiles, np.zeros((-(-len(items) // 64), n_users), np.uint64))
    for start in range(0, len(items), 64):
        _copy_items(by_item, items[start : start + 64], dense)
    return dense


def make_dense_sums(dense: DenseItems, most_shared: int) -> DenseSums:
    """Return zeroed sums for a batch of queries, or one if no item is dense.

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
        np.zeros(len(dense.rated), np.uint64),
    )


@kernel
def _copy_items(by_item: Rows, items: np.ndarray, dense: DenseItems) -> None:
    for item in items:
        slot = dense.slots[item]
        for entry in range(by_item.starts[item], by_item.starts[item + 1]):
            user = by_item.columns[entry]
            dense.tiles[user // TILE, slot, user % TILE] = by_item.values[entry]
            dense.rated[slot // 64, user] |= np.uint64(1) << np.uint64(slot % 64)


@subroutine
def sum_dense_items(dense: DenseItems, queries: Queries, first: int, sums: DenseSums) -> None:
    """Overwrite each row of `sums` for a query, from `first` on. The histories hold residuals.

    The whole batch reads one tile before the next, while it is in the cache. Rows are read in
    an order that the CPU cannot foresee, so each query also fetches its share of the next tile.
    """
    n_rows = min(len(sums.counts), len(queries.rows) - first)
    for row in range(n_rows):
        _count_shared(dense, queries, first + row, sums, row)
    tile_size, line = dense.tiles.shape[1] * TILE, CACHE_LINE // 8
    share = tile_size // n_rows if n_rows >= _FEWEST_TO_PREFETCH else 0
    for tile in range(len(dense.tiles)):
        for row in range(n_rows):
            for cell in range(row * share, (row + 1) * share, line):
                prefetch(dense.tiles, (tile + 1) * tile_size + cell)
            slots, residuals, n = sums.slots[row], sums.residuals[row], sums.sizes[row]
            out = sums.products[row, tile * TILE :]
            combine_rows(dense.tiles[tile], 0, slots, residuals, n, out, TILE)


@inline
def _count_shared(
    dense: DenseItems, queries: Queries, query: int, sums: DenseSums, row: int
) -> None:
    """List a query's dense items in one row of `sums`, and count those that each user rated."""
    start, stop = history_span(queries, query)
    n, masks = 0, sums.masks
    for entry in range(start, stop):
        slot = dense.slots[queries.histories.columns[entry]]
        if slot >= 0:
            sums.slots[row, n], sums.residuals[row, n] = slot, queries.histories.values[entry]
            n += 1
            masks[slot // 64] |= np.uint64(1) << np.uint64(slot % 64)
    sums.sizes[row] = n
    for block in range(len(masks)):
        mask, masks[block] = masks[block], 0
        for user in range(dense.rated.shape[1]):
            earlier = sums.counts[row, user] if block else 0
            sums.counts[row, user] = earlier + popcount(dense.rated[block, user] & mask)
