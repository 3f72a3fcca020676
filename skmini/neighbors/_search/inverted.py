"""Searches sparse rows through an inverted index: a query meets only the cells of its own columns.

Sums run over the columns in order and zeros add nothing, so distances equal the dense ones.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skmini._core.csr import row_indices
from skmini._core.jit import kernel, masks, subroutine
from skmini._core.jit import vector as lanes
from skmini._core.jit.vector import WIDTH
from skmini._core.memory import aligned, as_readonly
from skmini.neighbors._distances.exact import TINY, cosine_distance
from skmini.neighbors._primitives.bounds import kth_bound, new_piles
from skmini.neighbors._primitives.packing import padded
from skmini.neighbors._primitives.top_k import Found, Neighbors, select
from skmini.neighbors._search.base import Index, out_of_range
from skmini.neighbors._search.postings import Lines, Postings, add_overlaps, invert, lines_of

SPARSE_METRICS = ("cosine", "euclidean", "manhattan")
_COSINE, _EUCLIDEAN, _MANHATTAN = range(3)

_LARGEST_SIZE = 1e300
_SPARE_ROOM = 1 << 17  # for candidates, beyond the most that one query can have
_DOUBT = 2.0**-19


class _Rows(NamedTuple):
    """Rows, with their sizes: sums of squares, or for Manhattan of magnitudes."""

    lines: Lines
    sizes: np.ndarray  # padded with zeros to whole lanes


class SparseIndex(Index):
    """Searches a CSR matrix with sorted indices under one of SPARSE_METRICS."""

    def __init__(self, rows: sparse.csr_array, chosen: np.ndarray, metric: str) -> None:
        self._matrix, self._chosen, self._metric = rows, chosen, SPARSE_METRICS.index(metric)
        self._rows = self._read(rows if len(chosen) == rows.shape[0] else rows[chosen])
        columns = self._rows.lines.places
        # Hashed features can have far more columns than cells; those in use are numbered anew.
        self._used = np.unique(columns) if rows.shape[1] > len(columns) else None
        n_columns = rows.shape[1] if self._used is None else len(self._used)
        numbered = self._rows.lines._replace(places=self._number(columns))
        self._postings = invert(numbered, n_columns + 1)

    def take(self, numbers: np.ndarray) -> sparse.csr_array:
        return self._matrix[numbers]

    def query_cost(self, k: int) -> float:
        return len(self._chosen) + self._matrix.nnz / 16 + 1000 * k

    def search(self, queries: Any, k: int) -> Found:
        asked = self._read(sparse.csr_array(queries, dtype=np.float64))
        columns = self._number(asked.lines.places)
        overlaps, scores = aligned((2, len(self._rows.sizes)))
        overlaps.fill(0.0)
        start, n_queries, room = 0, queries.shape[0], len(self._chosen) + _SPARE_ROOM
        while start < n_queries:
            offsets = np.empty(n_queries - start + 1, np.intp)
            distances, rows = np.empty(room), np.empty(room, np.int32)
            n_done = _search(
                self._metric, self._rows, self._postings, self._chosen, asked, columns, start, k,
                new_piles(k), overlaps, scores, Neighbors(offsets, distances, rows),
            )  # fmt: skip
            if np.isnan(distances[: offsets[n_done]]).any():
                raise out_of_range()
            candidates = Neighbors(offsets[: n_done + 1], distances, rows)
            yield np.arange(start, start + n_done), select(candidates, k)
            start += n_done

    def _number(self, columns: np.ndarray) -> np.ndarray:
        """Return columns' numbers in the postings, whose last one is empty."""
        if self._used is None:
            return columns
        numbers = self._used.searchsorted(columns).astype(np.int32)
        known = numbers < len(self._used)
        known[known] = self._used[numbers[known]] == columns[known]
        return as_readonly(np.where(known, numbers, len(self._used)), np.int32)

    def _read(self, matrix: sparse.csr_array) -> _Rows:
        lines, sizes = lines_of(matrix), np.zeros(padded(matrix.shape[0]))
        _write_sizes(lines, self._metric != _MANHATTAN, sizes)
        if self._metric == _COSINE:
            filled = sizes[: matrix.shape[0]][lines.starts[1:] > lines.starts[:-1]]
            if not ((filled > 1e-60) & (filled < 1e60)).all():
                lines = _near_one(lines)
                _write_sizes(lines, True, sizes)
        if sizes.max() > _LARGEST_SIZE:
            raise out_of_range()
        return _Rows(lines, sizes)


def _near_one(lines: Lines) -> Lines:
    """Scale each row by a power of two, which changes no digit, to bring its largest near 1."""
    owners, largest = row_indices(lines.starts), np.zeros(len(lines.starts))
    np.maximum.at(largest, owners, np.abs(lines.values))
    return lines._replace(values=as_readonly(np.ldexp(lines.values, -np.frexp(largest)[1][owners])))


@kernel
def _write_sizes(lines: Lines, squared: bool, sizes: np.ndarray) -> None:
    for row in range(len(lines.starts) - 1):
        size = 0.0
        for cell in range(lines.starts[row], lines.starts[row + 1]):
            value = float(lines.values[cell])
            size += value * value if squared else abs(value)
        sizes[row] = size


@kernel
def _search(
    metric: int,
    rows: _Rows,
    postings: Postings,
    chosen: np.ndarray,
    queries: _Rows,
    columns: np.ndarray,
    start: int,
    k: int,
    piles: np.ndarray,
    overlaps: np.ndarray,
    scores: np.ndarray,
    found: Neighbors,
) -> int:
    """List candidates and their distances for the queries from `start` on; return how many fitted.

    `columns` numbers the queries' cells as the postings do. `overlaps` is zeros between queries.

    A sum of differences equals the two sizes less twice the overlap. Computed either way, each
    of its fewer than 2^31 terms adds a rounding of at most 2^-53 of twice the sizes, so the two
    results differ by less than _DOUBT of the sizes. A row is ruled out only if it is beyond k
    others with that much counted against them and for it. Cosines come from the overlaps exactly.
    """
    end = found.offsets[0] = 0
    doubt = 0.0 if metric == _COSINE else _DOUBT
    for done in range(len(found.offsets) - 1):
        if end + len(chosen) > len(found.rows):
            return done
        query, size = start + done, queries.sizes[start + done]
        for cell in range(queries.lines.starts[query], queries.lines.starts[query + 1]):
            value = queries.lines.values[cell]
            add_overlaps(postings, columns[cell], value, metric != _MANHATTAN, overlaps)
        for row in range(len(scores)):
            if metric == _COSINE:
                scores[row] = cosine_distance(overlaps[row], rows.sizes[row], size)
            else:
                scores[row] = (rows.sizes[row] + size) * (1 + doubt) - 2 * overlaps[row]
            overlaps[row] = 0.0

        limit = kth_bound(scores, 0, len(chosen), k, piles) + 2 * doubt * size + TINY
        for first in range(0, len(chosen), WIDTH):
            least = lanes.load(scores, first) - lanes.load(rows.sizes, first) * lanes.splat(
                2 * doubt
            )
            hits = lanes.at_most(least, limit) & masks.first_lanes(len(chosen) - first)
            while hits:
                row = first + masks.trailing_zeros(hits)
                hits &= hits - 1
                distance = scores[row]
                if metric != _COSINE:
                    distance = _measure(rows.lines, row, queries.lines, query, metric == _EUCLIDEAN)
                found.distances[end], found.rows[end] = distance, chosen[row]
                end += 1
        found.offsets[done + 1] = end
    return len(found.offsets) - 1


@subroutine
def _measure(rows: Lines, row: int, queries: Lines, query: int, is_euclidean: bool) -> float:
    """Return the Euclidean or Manhattan distance between two rows; NaN if it underflows."""
    left, left_end = rows.starts[row], rows.starts[row + 1]
    right, right_end = queries.starts[query], queries.starts[query + 1]
    total, differ = 0.0, False
    while left < left_end or right < right_end:
        left_column = rows.places[left] if left < left_end else 2**31 - 1
        right_column = queries.places[right] if right < right_end else 2**31 - 1
        gap = 0.0
        if left_column <= right_column:
            gap += rows.values[left]
            left += 1
        if right_column <= left_column:
            gap -= queries.values[right]
            right += 1
        total += gap * gap if is_euclidean else abs(gap)
        differ |= gap != 0
    if not is_euclidean:
        return total
    return np.nan if differ and total < TINY else math.sqrt(total)
