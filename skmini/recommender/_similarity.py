"""Measures how alike one user's ratings are to everyone else's, through the items they share."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from skmini._core.jit import inline, subroutine
from skmini.recommender._centering import row_sums
from skmini.recommender._matrix import Rows, rows_of, transpose
from skmini.recommender._queries import Queries, history_span

SIMILARITIES = ("cosine", "pearson", "msd", "jaccard")
COSINE, PEARSON, MSD, JACCARD = range(len(SIMILARITIES))

# An item that this share of the users rated is also kept as a dense row, which SIMD reads faster.
_DENSE_SHARE = 1 / 4
_USERS_PER_TILE = 1024  # their sums stay in the first-level cache
_NOISE = 1e-12  # a correlation or a relative variance this small is rounding error


class RaterIndex(NamedTuple):
    """Each item's raters and their residuals, and what a similarity needs of whole profiles."""

    raters: Rows
    dense_rows: np.ndarray  # each item's row of `dense`, or -1
    dense: np.ndarray  # popular items × users; NaN where there is no rating
    inverse_norms: np.ndarray
    sizes: np.ndarray
    similarity: int
    shrinkage: float
    min_overlap: int


class Overlaps(NamedTuple):
    """For each user, sums over the items shared with a query. All are 0 between queries."""

    similarities: np.ndarray
    counts: np.ndarray
    products: np.ndarray  # of the two residuals; for MSD, their squared differences
    moments: np.ndarray  # for Pearson: users × (x, y, x², y²)


def build_rater_index(
    residuals: csr_array, similarity: str, shrinkage: float, min_overlap: int
) -> RaterIndex:
    """Index a users × items matrix of centred ratings."""
    n_users, n_items = residuals.shape
    by_item = transpose(residuals)
    code = SIMILARITIES.index(similarity)
    is_dense = (np.diff(by_item.indptr) >= _DENSE_SHARE * n_users) & (code in (COSINE, JACCARD))
    popular = np.flatnonzero(is_dense)
    dense_rows = np.full(n_items, -1, np.int32)
    dense_rows[popular] = np.arange(len(popular))
    dense = np.full((len(popular), n_users), np.nan)
    for row, item in zip(dense, popular, strict=True):
        entries = slice(by_item.indptr[item], by_item.indptr[item + 1])
        row[by_item.indices[entries]] = by_item.data[entries]
    norms = np.sqrt(row_sums(residuals, residuals.data**2))
    inverse_norms = 1 / np.where(norms > 0, norms, np.inf)
    sizes = np.diff(residuals.indptr).astype(np.float64)
    return RaterIndex(
        rows_of(by_item), dense_rows, dense, inverse_norms, sizes, code, shrinkage, min_overlap
    )


def make_overlaps(index: RaterIndex) -> Overlaps:
    """Return zeroed sums for one thread."""
    n_users = len(index.sizes)
    moments = np.zeros((n_users if index.similarity == PEARSON else 0, 4))
    return Overlaps(np.zeros(n_users), np.zeros(n_users), np.zeros(n_users), moments)


@subroutine
def measure_similarities(index: RaterIndex, queries: Queries, query: int, sums: Overlaps) -> bool:
    """Fill `sums` for one query, whose history holds residuals.

    Returns whether it met so many raters that going over all users beats going over those again.
    """
    start, stop = history_span(queries, query)
    _, items, residuals = queries.histories
    starts, raters, _ = index.raters
    n_met, n_dense, squares = 0, 0, 0.0
    for entry in range(start, stop):
        item = items[entry]
        n_met += np.int64(starts[item + 1] - starts[item])
        squares += residuals[entry] * residuals[entry]
        if index.dense_rows[item] < 0:
            _add_sparse_item(index, item, residuals[entry], residuals[start], sums)
        else:
            n_dense += 1
    if n_dense:
        _add_dense_items(index, queries.histories, start, stop, sums)

    size, inverse_norm = float(stop - start), 1 / np.sqrt(squares) if squares > 0 else 0.0
    is_crowded = n_dense > 0 or 4 * n_met >= len(index.sizes)
    if is_crowded:
        for user in range(len(index.sizes)):
            sums.similarities[user] = _similarity(index, sums, np.uint32(user), size, inverse_norm)
    else:
        for entry in range(start, stop):
            for at in range(starts[items[entry]], starts[items[entry] + 1]):
                user = raters[at]
                sums.similarities[user] = _similarity(index, sums, user, size, inverse_norm)
    if queries.are_members and stop > start:
        sums.similarities[queries.rows[query]] = 0.0
    return is_crowded


@subroutine
def clear_overlaps(
    index: RaterIndex, queries: Queries, query: int, sums: Overlaps, is_crowded: bool
) -> None:
    """Undo `measure_similarities`."""
    if is_crowded:
        for user in range(len(index.sizes)):
            _clear_user(index, sums, np.uint32(user))
    else:
        start, stop = history_span(queries, query)
        starts, raters, _ = index.raters
        for entry in range(start, stop):
            item = queries.histories.columns[entry]
            for at in range(starts[item], starts[item + 1]):
                _clear_user(index, sums, raters[at])


@inline
def _clear_user(index: RaterIndex, sums: Overlaps, user: int) -> None:
    sums.similarities[user] = sums.counts[user] = sums.products[user] = 0.0
    if index.similarity == PEARSON:
        for moment in range(4):
            sums.moments[user, moment] = 0.0


@inline
def _add_sparse_item(
    index: RaterIndex, item: int, residual: float, origin: float, sums: Overlaps
) -> None:
    """Add one shared item to the sums of its raters.

    Pearson's sums are measured from `origin`, so that ratings far from 0 lose no precision.
    """
    starts, raters, residuals = index.raters
    _, counts, products, moments = sums
    for at in range(starts[item], starts[item + 1]):
        user, x, y = raters[at], residual, residuals[at]
        if index.similarity == MSD:
            x = y = x - y
        elif index.similarity == PEARSON:
            x, y = x - origin, y - origin
            moments[user, 0] += x
            moments[user, 1] += y
            moments[user, 2] += x * x
            moments[user, 3] += y * y
        counts[user] += 1.0
        products[user] += x * y


@subroutine
def _add_dense_items(
    index: RaterIndex, histories: Rows, start: int, stop: int, sums: Overlaps
) -> None:
    """Add the popular items of a history to everyone's counts and products."""
    n_users = len(index.sizes)
    for first in range(0, n_users, _USERS_PER_TILE):
        for entry in range(start, stop):
            row, x = index.dense_rows[histories.columns[entry]], histories.values[entry]
            if row >= 0:
                for step in range(min(_USERS_PER_TILE, n_users - first)):
                    user = np.uint64(first + step)
                    y = index.dense[np.uint32(row), user]
                    sums.counts[user] += 1.0 if y == y else 0.0
                    sums.products[user] += x * y if y == y else 0.0


@inline
def _similarity(
    index: RaterIndex, sums: Overlaps, user: int, size: float, inverse_norm: float
) -> float:
    """Turn one user's sums into a shrunk similarity, given the query's size and inverse norm."""
    n, product = sums.counts[user], sums.products[user]
    if n < index.min_overlap:
        return 0.0
    if index.similarity == COSINE:
        plain = product * inverse_norm * index.inverse_norms[user]
        plain = plain if plain > _NOISE else 0.0
    elif index.similarity == PEARSON:
        plain = _correlation(n, product, sums.moments, user)
    elif index.similarity == MSD:
        plain = n / (n + product)
    else:
        plain = n / (size + index.sizes[user] - n)
    shrunk = plain * n / (n + index.shrinkage)
    # Veltkamp's split rounds to 40 bits, so that ties fall to the id and not to rounding error.
    split = shrunk * 8193.0
    return split - (split - shrunk)


@subroutine
def _correlation(n: float, product: float, moments: np.ndarray, user: int) -> float:
    """Return Pearson's correlation if it is positive, and 0 if not or if a side is constant."""
    x, y, xx, yy = moments[user, 0], moments[user, 1], moments[user, 2], moments[user, 3]
    x_spread, y_spread = xx - x * x / n, yy - y * y / n
    if x_spread <= _NOISE * xx or y_spread <= _NOISE * yy:
        return 0.0
    correlation = (product - x * y / n) / (np.sqrt(x_spread) * np.sqrt(y_spread))
    return correlation if correlation > _NOISE else 0.0
