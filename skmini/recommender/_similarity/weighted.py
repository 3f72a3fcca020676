"""Measures how alike one user's ratings are to other users', through the items they share."""

from typing import NamedTuple

import numpy as np

from skmini._core.jit import inline, signed, subroutine, unsigned
from skmini.recommender._data.interactions import Rows, row_size

SIMILARITIES = ("cosine", "pearson", "msd", "jaccard")
COSINE, PEARSON, MSD, JACCARD = range(len(SIMILARITIES))
# These need only the count and the sum of products, which is what dense items provide.
PRODUCT_BASED = (COSINE, JACCARD)

_NOISE = 1e-12  # a correlation or a relative variance this small is rounding error

Extent = tuple[float, float]  # the size and the inverse norm of a query's whole history


class Measure(NamedTuple):
    """A similarity's settings, and what it needs of each user's whole profile."""

    kind: int
    shrinkage: float
    min_overlap: int
    sizes: np.ndarray
    inverse_norms: np.ndarray


class RaterIndex(NamedTuple):
    """Each item's raters and their residuals, and how to choose among them."""

    raters: Rows
    dense_slots: np.ndarray  # not negative for an item that `DenseSums` already include
    measure: Measure
    n_neighbors: int


class Overlaps(NamedTuple):
    """For each user, sums over the items shared with a query."""

    counts: np.ndarray
    products: np.ndarray  # of the two residuals; for MSD, the squared differences
    moments: np.ndarray  # for Pearson: users × (x, y, x², y²)


def make_measure(residuals: Rows, name: str, shrinkage: float, min_overlap: int) -> Measure:
    """Prepare a similarity for the users whose residuals are given."""
    norms = np.sqrt(residuals.sums(residuals.values**2))
    sizes, inverse_norms = residuals.sizes().astype(float), 1 / np.where(norms > 0, norms, np.inf)
    return Measure(SIMILARITIES.index(name), shrinkage, min_overlap, sizes, inverse_norms)


@subroutine
def add_history(
    index: RaterIndex, histories: Rows, start: int, stop: int, sums: Overlaps
) -> tuple[int, float]:
    """Add a history's sparse items to `sums`; return the raters met and its inverse norm."""
    kind, n_met, squares = index.measure.kind, 0, 0.0
    origin = histories.values[start] if start < stop else 0.0
    for entry in range(unsigned(start), unsigned(stop)):
        item, residual = histories.columns[entry], histories.values[entry]
        squares += residual * residual
        if index.dense_slots[item] < 0:
            n_met += row_size(index.raters, item)
            _add_item(kind, index.raters, item, residual, origin, sums)
    return n_met, 1 / np.sqrt(squares) if squares > 0 else 0.0


@subroutine
def clear_history(
    index: RaterIndex, histories: Rows, start: int, stop: int, n_met: int, sums: Overlaps
) -> None:
    """Undo `add_history`, rater by rater if it met few."""
    raters = index.raters
    if 6 * n_met > raters.n_columns:
        for user in range(raters.n_columns):
            _clear_user(index.measure.kind, sums, unsigned(user))
    else:
        for entry in range(start, stop):
            item = histories.columns[entry]
            for at in range(raters.starts[item], raters.starts[item + 1]):
                _clear_user(index.measure.kind, sums, unsigned(raters.columns[at]))


@inline
def _add_item(kind: int, raters: Rows, item: int, x: float, origin: float, sums: Overlaps) -> None:
    """Add an item, for which the query's residual is `x`, to the sums of its raters.

    Pearson's sums are measured from `origin`, so that ratings far from 0 lose no precision.
    """
    counts, products, moments = sums
    for entry in range(raters.starts[item], raters.starts[item + 1]):
        user, own, other = raters.columns[entry], x, raters.values[entry]
        if kind == MSD:
            own = other = own - other
        elif kind == PEARSON:
            own, other = own - origin, other - origin
            moments[user, 0] += own
            moments[user, 1] += other
            moments[user, 2] += own * own
            moments[user, 3] += other * other
        counts[user] += 1
        products[user] += own * other


@inline
def _clear_user(kind: int, sums: Overlaps, user: int) -> None:
    """Zero one user's sums."""
    sums.counts[user], sums.products[user] = 0, 0.0
    if kind == PEARSON:
        for moment in range(4):
            sums.moments[user, moment] = 0.0


@inline
def similarity(kind: int, measure: Measure, sums: Overlaps, user: int, extent: Extent) -> float:
    """Turn one user's sums into a shrunk similarity, or 0 if that is not positive."""
    size, inverse_norm = extent
    n, product = np.float64(sums.counts[user]), sums.products[user]
    is_enough = n >= measure.min_overlap
    if kind == COSINE:  # without a branch, for SIMD
        plain = product * inverse_norm * measure.inverse_norms[user] * is_enough
        plain = plain if plain > _NOISE else 0.0
    elif not is_enough:
        return 0.0
    elif kind == PEARSON:
        plain = _correlation(n, product, sums.moments, user)
    elif kind == MSD:
        plain = n / (n + product)
    else:
        plain = n / (size + measure.sizes[user] - n)
    shrunk = plain * n / (max(n, 1.0) + measure.shrinkage)
    # Veltkamp's split rounds to 40 bits, so that ties fall to the id and not to rounding error.
    split = shrunk * 8193.0
    return split - (split - shrunk)


@inline
def is_many(measure: Measure, n_raters: int) -> bool:
    """Tell whether `measure_everyone` is quicker than measuring so many raters one by one."""
    return n_raters * (8 if measure.kind == COSINE else 2) > len(measure.sizes)


@subroutine
def measure_everyone(measure: Measure, sums: Overlaps, extent: Extent, out: np.ndarray) -> None:
    """Write the `similarity` of every user."""
    kind, cosine = measure.kind, signed(COSINE)
    if kind == cosine:  # a loop of its own, which has no branch and so is vectorised
        for user in range(len(measure.sizes)):
            out[user] = similarity(cosine, measure, sums, unsigned(user), extent)
    else:
        for user in range(len(measure.sizes)):
            out[user] = similarity(kind, measure, sums, unsigned(user), extent)


@subroutine
def _correlation(n: float, product: float, moments: np.ndarray, user: int) -> float:
    """Return Pearson's correlation if it is positive, and 0 if not or if a side is constant."""
    x, y, xx, yy = moments[user, 0], moments[user, 1], moments[user, 2], moments[user, 3]
    x_spread, y_spread = xx - x * x / n, yy - y * y / n
    if x_spread <= _NOISE * xx or y_spread <= _NOISE * yy:
        return 0.0
    correlation = (product - x * y / n) / (np.sqrt(x_spread) * np.sqrt(y_spread))
    return correlation if correlation > _NOISE else 0.0
