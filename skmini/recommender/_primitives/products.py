"""Multiplies sparse int16 vectors by a sparse matrix of bytes.

A vector alone reads only the rows that it names. Where those hold a good share of the matrix, it is
quicker for BATCH vectors to share one pass over all of it, one in each SIMD lane. The sums are
exact either way, so the choice changes no result.
"""

from typing import NamedTuple

import numpy as np

from skmini._core.csr import CSR, row_span
from skmini._core.jit import inline, kernel, signed, subroutine, unsigned
from skmini._core.jit.codegen import HAS_AVX512
from skmini._core.jit.dot import combine_rows, dot
from skmini._core.locks import lazy_property
from skmini._core.memory import aligned_zeros
from skmini.recommender._primitives.accumulator import (
    EVERYTHING,
    Accumulator,
    add_rows,
    make_accumulator,
)

FULL = 64  # the byte that stands for 1, and the highest in a matrix
BATCH = 64 if HAS_AVX512 else 32  # as many sums as stay in registers

_MOST_WEIGHT, _MOST_TOTAL = 2.0**15 - 1, 2.0**24  # so that weights fit int16, and products int32
_TILE = 16  # columns whose products are written together, as a cache line for each vector
_EXPONENT = 0x7FF << 52
# Below this a batch saves less time than compiling it takes. Above, its buffers are too large.
_FEWEST_ENTRIES, _LONGEST_SIDE = 20_000, 1 << 18
_NO_PRODUCTS = np.empty((0, 0), np.int32)


class Vectors(NamedTuple):
    """Vector `q` has the values `weights[q, :sizes[q]] * units[q]` at `indices[q, :sizes[q]]`."""

    sizes: np.ndarray
    indices: np.ndarray
    weights: np.ndarray
    units: np.ndarray

    def entries(self, query: int) -> tuple[np.ndarray, np.ndarray]:
        """Return one vector's indices and values."""
        size = self.sizes[query]
        return self.indices[query, :size], self.weights[query, :size] * self.units[query]


def make_vectors(n_vectors: int, most_entries: int) -> Vectors:
    """Return room for so many vectors."""
    shape = n_vectors, most_entries
    entries = np.empty(shape, np.uint32), np.empty(shape, np.int16)
    return Vectors(np.empty(n_vectors, np.int64), *entries, np.empty(n_vectors))


@subroutine
def round_weights(values: np.ndarray, size: int, rounded: np.ndarray) -> float:
    """Write `values[:size]` as int16 multiples of a power of 2, and return that power."""
    largest = 0
    for at in range(size):  # as integers, which LLVM compares in SIMD
        largest = max(largest, signed(np.float64(abs(values[at])).view(np.int64)))
    total = np.sqrt(size * dot(values, values, size))  # at least the sum of their sizes
    least = max(np.int64(largest).view(np.float64) / _MOST_WEIGHT, total / _MOST_TOTAL, 2.0**-100)
    unit = 2 * np.int64(np.float64(least).view(np.int64) & _EXPONENT).view(np.float64)
    factor = 1 / unit
    for at in range(size):
        rounded[at] = np.int32(np.rint(values[at] * factor))
    return unit


class Multiplier:
    """One thread's room to multiply vectors by a matrix, which is given by row and by column."""

    def __init__(self, by_row: CSR, by_column: CSR) -> None:
        self.matrix, self._by_column = by_row, by_column
        self.accumulator = make_accumulator(by_row.n_columns)

    def multiply_in_batches(self, vectors: Vectors) -> np.ndarray:
        """Return the products for `add_product`, or none if it is quicker to make them there."""
        n_vectors = len(vectors.sizes)
        if n_vectors == 1 or not self._gains_from_batches(vectors):
            return _NO_PRODUCTS
        # An odd number of cache lines in a row, or the lanes would evict each other.
        products = np.empty((n_vectors, self.matrix.n_columns // 32 * 32 + 48), np.int32)
        for first in range(0, n_vectors, BATCH):
            _multiply_batch(self._by_column, vectors, first, *self._lanes, products)
        return products

    def _gains_from_batches(self, vectors: Vectors) -> bool:
        """Compare the rough times of the two ways, in nanoseconds."""
        matrix = self.matrix
        if matrix.nnz < _FEWEST_ENTRIES or max(matrix.shape) > _LONGEST_SIDE:
            return False
        n_vectors = len(vectors.sizes)
        some = range(0, n_vectors, BATCH // 2)
        rows = np.concatenate([vectors.indices[at, : vectors.sizes[at]] for at in some])
        alone = (matrix.indptr[1:][rows] - matrix.indptr[rows]).sum() + 3 * len(rows)
        together = -(-n_vectors // BATCH) * BATCH * (matrix.nnz / 55 + matrix.n_columns)
        return together < alone * n_vectors / len(some)

    @lazy_property
    def _lanes(self) -> tuple[np.ndarray, np.ndarray]:
        lanes = aligned_zeros((self.matrix.n_rows, BATCH), np.int16)
        return lanes, np.empty((_TILE, BATCH), np.int32)


@inline
def add_product(
    matrix: CSR, vectors: Vectors, query: int, products: np.ndarray, accumulator: Accumulator
) -> int:
    """Put a vector's integer product with the matrix in the sums; return the number touched."""
    if not len(products):
        rows, weights = vectors.indices[query], vectors.weights[query]
        return add_rows(matrix, rows, weights, vectors.sizes[query], accumulator)
    for column in range(len(accumulator.sums)):
        accumulator.sums[column] = products[query, column]
    return EVERYTHING


@kernel
def _multiply_batch(
    by_column: CSR,
    vectors: Vectors,
    first: int,
    lanes: np.ndarray,
    sums: np.ndarray,
    products: np.ndarray,
) -> None:
    """Write the products of BATCH vectors from `first` on. `lanes` is 0 before and after."""
    n_lanes = min(BATCH, len(vectors.sizes) - first)
    for lane in range(n_lanes):
        for at in range(vectors.sizes[first + lane]):
            lanes[vectors.indices[first + lane, at], lane] = vectors.weights[first + lane, at]
    n_columns = len(by_column.indptr) - 1
    for tile in range(0, n_columns, _TILE):
        for at in range(min(_TILE, n_columns - tile)):
            start, stop = row_span(by_column, tile + at)
            rows, values = by_column.indices[start:stop], by_column.data[start:stop]
            combine_rows(lanes, 0, rows, values, stop - start, sums[at], BATCH)
        for lane in range(n_lanes):
            for at in range(_TILE):  # past the last column are spare cells
                products[unsigned(first + lane), unsigned(tile + at)] = sums[at, lane]
    for row in range(len(lanes)):
        for lane in range(BATCH):
            lanes[row, lane] = 0
