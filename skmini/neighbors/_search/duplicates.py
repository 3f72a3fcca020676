"""Groups equal rows, so that an index holds one of each and masses of them cost no more."""

import math
from functools import cache
from typing import Any

import numpy as np

from skmini._core.csr import counts_to_indptr, ranges
from skmini._core.locks import lazy_property
from skmini._core.memory import as_readonly
from skmini._core.parallel import Executor
from skmini.neighbors._primitives.rows import exact_float, sample_of
from skmini.neighbors._primitives.top_k import Neighbors

_FEW_ROWS = 512  # searching this many takes no longer than looking for duplicates
_VALUES_PER_CHUNK = 1 << 17
_VALUES_PER_HASH = 64  # in a sample, enough to tell most wide rows apart


class Groups:
    """Group g has the rows `members[indptr[g]:indptr[g + 1]]`, in rising order."""

    def __init__(self, members: np.ndarray, is_first: np.ndarray, n_rows: int) -> None:
        self.members, self._n_rows = members, n_rows
        self.indptr = np.flatnonzero(np.append(is_first, True)).astype(np.int32)

    @lazy_property
    def of_row(self) -> np.ndarray:
        """Each row's group, or -1 if it is in none."""
        groups, sizes = np.full(self._n_rows, -1, np.int32), np.diff(self.indptr)
        groups[self.members] = np.arange(len(sizes), dtype=np.int32).repeat(sizes)
        return groups

    def representatives(self) -> np.ndarray:
        """Return each group's first row."""
        return self.members[self.indptr[:-1]]

    def sizes(self, groups: np.ndarray) -> np.ndarray:
        """Return how many rows each of some groups has."""
        return self.indptr.take(groups + 1) - self.indptr.take(groups)

    def split(self, keys: np.ndarray, executor: Executor) -> "Groups":
        """Return subgroups, in the order of their groups, whose rows have equal rows of `keys`."""
        return _group(keys, self.members, executor, self.of_row)

    def expand(self, found: Neighbors, counts: np.ndarray | None = None) -> Neighbors:
        """Replace each representative with its group's members, or with so many of the first."""
        groups = self.of_row.take(found.indices)
        counts = self.sizes(groups) if counts is None else counts
        indptr, distances, places = repeat_entries(found, self.indptr.take(groups), counts)
        return Neighbors(indptr, distances, self.members.take(places))


def find_duplicates(rows: Any, active: np.ndarray, executor: Executor) -> Groups | None:
    """Return the active rows in groups of equal ones, unless the average row has few equals.

    Among 4 sqrt(n) sampled rows, about 8 pairs are equal for each duplicate that the average has.
    """
    if len(active) <= _FEW_ROWS:
        return None
    sample = sample_of(active, 4 * math.isqrt(len(active)))
    for columns in (rows[:, :_VALUES_PER_HASH], rows) if isinstance(rows, np.ndarray) else (rows,):
        hashes = np.sort(_hash(columns[sample]))
        if np.add.reduce(np.arange(len(hashes)) - hashes.searchsorted(hashes)) < 24:
            return None
    return _group(rows, active, executor)


def repeat_entries(found: Neighbors, starts: np.ndarray, counts: np.ndarray) -> Neighbors:
    """Replace each entry with `count` at its distance, whose indices rise from `start`."""
    indptr = counts_to_indptr(counts)[found.indptr]
    return Neighbors(indptr, found.distances.repeat(counts), ranges(starts, counts))


def _group(
    rows: Any, numbers: np.ndarray, executor: Executor, within: np.ndarray | None = None
) -> Groups:
    """Return groups of the equal rows among `numbers`; none spans two values of `within`.

    The rows are sorted by a key of `within`, a hash and their number. Each is then compared in
    full with the next, so different rows that share a hash only break a group into several.
    """
    n_rows = rows.shape[0]
    n_bits = n_rows.bit_length()
    chunk_size = 1 + _VALUES_PER_CHUNK * n_rows // max(rows.size, n_rows)
    keys = np.empty(len(numbers), np.uint64)

    def write_keys(start: int, stop: int, _: int) -> None:
        chunk = numbers[start:stop]
        key = _hash(take_rows(rows, chunk))
        if within is not None:
            key = within[chunk].astype(np.uint64) << 64 - n_bits | key >> n_bits
        keys[start:stop] = key >> n_bits << n_bits | chunk.view(np.uint32)

    executor.map(write_keys, len(numbers), chunk_size)
    keys.sort()
    keys &= (1 << n_bits) - 1
    members, is_first = keys.astype(np.int32), np.zeros(len(keys), bool)
    is_first[0] = True
    if within is not None:
        is_first[1:] = np.diff(within[members]) != 0

    def compare(start: int, stop: int, _: int) -> None:
        part = take_rows(rows, members[start : stop + 1])
        if isinstance(part, np.ndarray):
            part = _words(part)
            changes = np.flatnonzero(part[1:] != part[:-1]) // part.shape[1]
        else:
            changes = np.flatnonzero(np.diff((part[1:] != part[:-1]).indptr))
        is_first[start + 1 + changes] = True

    executor.map(compare, len(members), chunk_size)
    return Groups(members, is_first, n_rows)


def take_rows(rows: Any, numbers: np.ndarray) -> Any:
    """Return `rows[numbers]`. `take` is quicker, but copies the whole of any other layout."""
    is_plain = isinstance(rows, np.ndarray) and rows.flags.c_contiguous
    return rows.take(numbers, 0) if is_plain else rows[numbers]


def _words(rows: np.ndarray) -> np.ndarray:
    """Return the bits of each row as 32-bit words, in which NaN equals NaN."""
    dtype = rows.dtype if rows.itemsize >= 4 else exact_float(rows.dtype)
    return as_readonly(rows, dtype).view(np.uint32)


def _hash(rows: Any) -> np.ndarray:
    """Return a uint64 for each dense or CSR row, whose upper bits depend on all its values."""
    if isinstance(rows, np.ndarray):
        words = _words(rows)
        return words @ _multipliers(1 << words.shape[1].bit_length())[: words.shape[1]]
    terms = rows.indices.astype(np.uint64) + _multipliers(4)[0]
    mixed_in = 0, rows.data.view(np.uint64), 0
    for multiplier, bits in zip(_multipliers(4)[1:], mixed_in, strict=True):
        terms ^= bits
        terms = (terms ^ terms >> 32) * multiplier
    return np.diff(np.insert(terms.cumsum(), 0, 0)[rows.indptr])


@cache
def _multipliers(count: int) -> np.ndarray:
    return np.random.PCG64(0).random_raw(count) | np.uint64(1)
