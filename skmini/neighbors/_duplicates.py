"""Lets one row stand for all its copies, so that masses of them cost no more than one."""

import math

import numpy as np

from skmini._core.distinct import find_distinct
from skmini._core.threads import Team
from skmini.neighbors._arrays import (
    exact_float,
    frozen,
    map_rows,
    offsets_of,
    ranges,
    rows_per_chunk,
    sample_of,
)
from skmini.neighbors._selection import Neighbors
from skmini.neighbors._tree import FEW_ROWS


class Groups:
    """Lists of rows, each in rising order and filed under a row that heads it."""

    def __init__(self, members: np.ndarray, heads: np.ndarray, n_rows: int) -> None:
        """`heads` gives the head of each of the `members`."""
        self.sizes = np.bincount(heads, minlength=n_rows).astype(np.int32)
        self._starts = offsets_of(self.sizes).astype(np.int32)
        self._members = np.sort(heads.astype(np.int64) << 32 | members).astype(np.int32)

    def expand(self, found: Neighbors, counts: np.ndarray | None = None) -> Neighbors:
        """Replace each head with its members, or with the first `counts` of them."""
        counts = self.sizes[found.rows] if counts is None else counts
        rows = self._members[ranges(self._starts[found.rows], counts)]
        return Neighbors(offsets_of(counts)[found.offsets], found.distances.repeat(counts), rows)


def has_many_copies(rows: np.ndarray, chosen: np.ndarray) -> bool:
    """Tell from a sample whether the average chosen row has several copies.

    Among 4 sqrt(n) rows, about 8 pairs are equal for each copy that the average row has.
    """
    if len(chosen) <= FEW_ROWS:
        return False
    sample = rows[sample_of(chosen, 4 * math.isqrt(len(chosen)))]
    hashes = np.sort(_hash(frozen(sample, exact_float(rows.dtype))))
    earlier_copies = np.arange(len(hashes)) - hashes.searchsorted(hashes)
    return bool(earlier_copies.sum() >= 24)


def first_copies(rows: np.ndarray, chosen: np.ndarray, team: Team) -> np.ndarray:
    """Return, for each chosen row, the first chosen one with the same bits.

    Should two different rows share a hash, the later one stands for itself.
    """
    distinct, codes = find_distinct(map_rows(_hash, rows, team)[chosen])
    firsts = np.full(len(distinct), len(rows), np.int32)
    np.minimum.at(firsts, codes, chosen)
    heads, words = firsts[codes], rows.view(np.uint32)

    def verify(start: int, stop: int, _: int) -> None:
        own, claimed = chosen[start:stop], heads[start:stop]
        differ = np.flatnonzero(words.take(own, 0) != words.take(claimed, 0)) // words.shape[1]
        claimed[differ] = own[differ]

    team.map(verify, len(chosen), rows_per_chunk(rows))
    return heads


def _hash(rows: np.ndarray) -> np.ndarray:
    words = rows.view(np.uint32)
    multipliers = np.random.PCG64(0).random_raw(words.shape[1])
    return np.einsum("ij,j", words, multipliers).view(np.int64)
