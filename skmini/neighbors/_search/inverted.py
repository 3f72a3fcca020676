"""Searches sparse rows through an inverted index: a query meets only the values in its columns.

Sums run over the columns in order and zeros add nothing, so distances equal the dense ones.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skmini._core.csr import CSR, from_scipy, make_csr, row_span
from skmini._core.jit import inline, kernel, masks, signed, subroutine
from skmini._core.jit import vector as lanes
from skmini._core.jit.vector import WIDTH
from skmini._core.memory import aligned
from skmini.neighbors._distances.exact import TINY, cosine_distance, out_of_range
from skmini.neighbors._primitives import top_k
from skmini.neighbors._primitives.rows import padded
from skmini.neighbors._primitives.top_k import Cutoff, Found, Neighbors
from skmini.neighbors._search.base import Index

SPARSE_METRICS = ("cosine", "euclidean", "manhattan")
_COSINE, _EUCLIDEAN, _MANHATTAN = range(3)

_LARGEST_NORM = 1e300
_SPARE_ROOM = 1 << 17  # for candidates, beyond the most that one query can have
_RTOL = 2.0**-19


class _Rows(NamedTuple):
    """Rows, with their norms: sums of squares, or for Manhattan of magnitudes."""

    matrix: CSR
    norms: np.ndarray  # padded with zeros to whole vectors


class _Postings(NamedTuple):
    """Each column's values. The most frequent columns, such as stop words, are also dense."""

    listed: CSR  # columns x rows
    full: np.ndarray  # frequent columns x rows
    full_places: np.ndarray  # each column's place in `full`, or -1


class SparseIndex(Index):
    """Searches a CSR matrix with sorted indices under one of SPARSE_METRICS."""

    def __init__(self, rows: sparse.csr_array, active: np.ndarray, metric: str) -> None:
        self._matrix, self._active, self._metric = rows, active, SPARSE_METRICS.index(metric)
        self._rows = self._read(rows if len(active) == rows.shape[0] else rows[active])
        matrix = self._rows.matrix
        # Hashed features can have far more columns than values; those in use are numbered anew.
        self._used: np.ndarray | None = None
        if matrix.n_columns > matrix.nnz:
            columns = np.sort(matrix.indices)  # ten times sooner than `unique`, which hashes
            self._used = np.append(columns[:1], columns[1:][columns[1:] != columns[:-1]])
        listed = self._renumbered(matrix).transpose()
        (frequent,) = (listed.row_sizes() >= 2 * len(active) / 3).nonzero()
        places = np.full(listed.n_rows, -1, np.int32)
        places[frequent] = np.arange(len(frequent))
        self._postings = _Postings(listed, listed.take(frequent).to_scipy().toarray(), places)

    def take(self, indices: np.ndarray) -> sparse.csr_array:
        return self._matrix[indices]

    def query_cost(self, k: int) -> float:
        return len(self._active) + self._matrix.nnz / 16 + 1000 * k

    def _search(self, queries: Any, cutoff: Cutoff) -> Found:
        asked = self._read(sparse.csr_array(queries, dtype=np.float64))
        columns = self._renumbered(asked.matrix).indices
        overlaps, rdist = aligned((2, len(self._rows.norms)))
        overlaps.fill(0.0)
        reach = cutoff.atol * (cutoff.atol * (1 + _RTOL) if self._metric == _EUCLIDEAN else 1)
        start, n_queries, room = 0, queries.shape[0], len(self._active) + _SPARE_ROOM
        while start < n_queries:
            indptr = np.empty(n_queries - start + 1, np.intp)
            found = Neighbors(indptr, np.empty(room), np.empty(room, np.int32))
            n_done = _search(
                self._metric, self._rows, self._postings, self._active, asked, columns, start,
                cutoff.k, reach, top_k.new_buckets(cutoff.k), overlaps, rdist, found,
            )  # fmt: skip
            if np.isnan(found.distances[: indptr[n_done]]).any():
                raise out_of_range()
            found = found._replace(indptr=indptr[: n_done + 1])
            yield np.arange(start, start + n_done), cutoff.apply(found)
            start += n_done

    def _renumbered(self, matrix: CSR) -> CSR:
        """Return a matrix whose columns are the postings'. Unused ones share the last."""
        if self._used is None:
            return matrix
        places = self._used.searchsorted(matrix.indices)
        known = places < len(self._used)
        known[known] = self._used[places[known]] == matrix.indices[known]
        places[~known] = len(self._used)
        return make_csr(matrix.indptr, places, matrix.data, len(self._used) + 1)

    def _read(self, rows: sparse.csr_array) -> _Rows:
        matrix, norms = from_scipy(rows), np.zeros(padded(rows.shape[0]))
        _write_norms(matrix, self._metric != _MANHATTAN, norms)
        if self._metric == _COSINE:
            filled = norms[: matrix.n_rows][matrix.row_sizes() > 0]
            if not ((filled > 1e-60) & (filled < 1e60)).all():
                # A power of two changes no digit, and brings each row's largest value near 1.
                exponents = np.frexp(abs(rows).max(axis=1).toarray().ravel())[1]
                matrix = matrix.with_data(np.ldexp(matrix.data, -exponents[matrix.row_indices()]))
                _write_norms(matrix, True, norms)
        if norms.max() > _LARGEST_NORM:
            raise out_of_range()
        return _Rows(matrix, norms)


@kernel
def _write_norms(matrix: CSR, squared: bool, norms: np.ndarray) -> None:
    for row in range(len(matrix.indptr) - 1):
        norm = 0.0
        for entry in range(matrix.indptr[row], matrix.indptr[row + 1]):
            value = float(matrix.data[entry])
            norm += value * value if squared else abs(value)
        norms[row] = norm


@kernel
def _search(
    metric: int,
    rows: _Rows,
    postings: _Postings,
    active: np.ndarray,
    queries: _Rows,
    columns: np.ndarray,
    start: int,
    k: int,
    reach: float,
    buckets: np.ndarray,
    overlaps: np.ndarray,
    rdist: np.ndarray,
    found: Neighbors,
) -> int:
    """List candidates and their distances for the queries from `start` on; return how many fitted.

    `reach` is a radius as a reduced distance, if k is 0.
    `columns` is the postings' column for each query entry. `overlaps` is zeros between queries.

    A sum of differences equals the two norms less twice the overlap. Computed either way, each
    of its fewer than 2^31 terms adds a rounding of at most 2^-53 of twice the norms, so the two
    results differ by less than _RTOL of the norms. A row is ruled out only if it is beyond k
    others with that much counted against them and for it. Cosines come from the overlaps exactly.
    """
    end = found.indptr[0] = 0
    rtol = 0.0 if metric == _COSINE else _RTOL
    for done in range(len(found.indptr) - 1):
        if end + len(active) > len(found.indices):
            return done
        query, norm = start + done, queries.norms[start + done]
        for entry in range(queries.matrix.indptr[query], queries.matrix.indptr[query + 1]):
            value = queries.matrix.data[entry]
            _add_overlaps(postings, columns[entry], value, metric != _MANHATTAN, overlaps)
        for row in range(len(rdist)):
            if metric == _COSINE:
                rdist[row] = cosine_distance(overlaps[row], rows.norms[row], norm)
            else:
                rdist[row] = (rows.norms[row] + norm) * (1 + rtol) - 2 * overlaps[row]
            overlaps[row] = 0.0

        limit = top_k.kth_bound(rdist, 0, len(active), k, buckets) + reach + 2 * rtol * norm + TINY
        for first in range(0, len(active), WIDTH):
            errors = lanes.load(rows.norms, first) * lanes.splat(2 * rtol)
            hits = lanes.at_most(lanes.load(rdist, first) - errors, limit)
            hits &= masks.first_lanes(len(active) - first)
            while hits:
                row = first + masks.trailing_zeros(hits)
                hits &= hits - 1
                distance = rdist[row]
                if metric != _COSINE:
                    distance = _distance(rows.matrix, row, queries.matrix, query, metric)
                found.distances[end], found.indices[end] = distance, active[row]
                end += 1
        found.indptr[done + 1] = end
    return len(found.indptr) - 1


@subroutine
def _distance(rows: CSR, row: int, queries: CSR, query: int, metric: int) -> float:
    """Return the Euclidean or Manhattan distance between two rows; NaN if it underflows."""
    left, left_end = row_span(rows, row)
    right, right_end = row_span(queries, query)
    total, differ = 0.0, False
    while left < left_end or right < right_end:
        left_column = signed(rows.indices[left]) if left < left_end else 2**31 - 1
        right_column = signed(queries.indices[right]) if right < right_end else 2**31 - 1
        gap = 0.0
        if left_column <= right_column:
            gap += rows.data[left]
            left += 1
        if right_column <= left_column:
            gap -= queries.data[right]
            right += 1
        total += gap * gap if metric == _EUCLIDEAN else abs(gap)
        differ |= gap != 0
    if metric == _MANHATTAN:
        return total
    return np.nan if differ and total < TINY else math.sqrt(total)


@inline
def _add_overlaps(
    postings: _Postings, column: int, value: float, multiply: bool, overlaps: np.ndarray
) -> None:
    """Add, for each row, its value in a column times another, or else their common magnitude."""
    listed, place = postings.listed, postings.full_places[column]
    if place >= 0:
        for row in range(postings.full.shape[1]):
            overlaps[row] += _overlap(postings.full[place, row], value, multiply)
    else:
        for at in range(listed.indptr[column], listed.indptr[column + 1]):
            overlaps[listed.indices[at]] += _overlap(listed.data[at], value, multiply)


@inline
def _overlap(a: float, b: float, multiply: bool) -> float:
    return a * b if multiply else abs(min(max(a, min(b, 0.0)), max(b, 0.0)))
