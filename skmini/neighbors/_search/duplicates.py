"""Lets one row stand for all its copies, so that masses of them cost no more than one."""

import math
from functools import cache

import numpy as np

from skmini._core.csr import counts_to_indptr, ranges, row_indices
from skmini._core.locks import lazy_property
from skmini._core.memory import as_readonly
from skmini._core.parallel import Executor
from skmini.neighbors._prediction.voting import reach
from skmini.neighbors._primitives.rows import exact_float, sample_of
from skmini.neighbors._primitives.top_k import Neighbors

_FEW_ROWS = 512  # searching this many takes no longer than looking for copies
_CELLS_PER_CHUNK = 1 << 17
_CELLS_PER_HASH = 64  # in a sample, enough to tell most wide rows apart
_LABEL_BITS = 12


class Copies:
    """The chosen rows in *sets* with the same bits, each split into *blocs* with the same labels.

    A set's first row, its *head*, stands for it in the index. A bloc's first row votes for it.
    """

    def __init__(
        self,
        rows: np.ndarray,
        chosen: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray | None,
        executor: Executor,
    ) -> None:
        self._weights = weights
        self._members, is_head, is_leader = _sort_by_hash(
            rows.view(np.uint32), chosen, labels, executor
        )
        self._bloc_starts = _starts(is_leader)
        self._first_blocs = _starts(is_head[is_leader])
        heads = self._members[is_head]
        self._set_of_head = np.empty(len(rows), np.int32)
        self._set_of_head[heads] = np.arange(len(heads), dtype=np.int32)
        self._bloc_weights = None
        if weights is not None:
            self._bloc_weights = np.add.reduceat(weights[self._members], self._bloc_starts[:-1])

    def heads(self) -> np.ndarray:
        """Return the rows that stand for the others, in rising order."""
        return np.sort(self._members[self._bloc_starts[self._first_blocs[:-1]]])

    def blocs(self, found: Neighbors) -> tuple[Neighbors, np.ndarray]:
        """Replace each head with the first row of each of its blocs; also return their weights."""
        sets = self._set_of_head.take(found.rows)
        firsts = self._first_blocs.take(sets)
        offsets, distances, blocs = _expand(
            found, firsts, self._first_blocs.take(sets + 1) - firsts
        )
        starts = self._bloc_starts.take(blocs)
        if self._bloc_weights is None:
            weights = (self._bloc_starts.take(blocs + 1) - starts).astype(np.float64)
        else:
            weights = self._bloc_weights.take(blocs)
        return Neighbors(offsets, distances, self._members.take(starts)), weights

    def first_rows(self, found: Neighbors, k: int) -> Neighbors:
        """Replace the heads with enough of their sets' rows to include each query's first k."""
        sets = self._set_of_head.take(found.rows)
        starts, stops = (self._bloc_starts[self._first_blocs[sets + step]] for step in (0, 1))
        counts = np.minimum(stops - starts, k)
        limits = reach(found.offsets, found.distances, counts.astype(np.float64), k)
        counts[found.distances > limits[row_indices(found.offsets)]] = 0
        offsets, distances, places = _expand(found, starts, counts)
        return Neighbors(offsets, distances, self._members_in_row_order.take(places))

    @lazy_property
    def companions(self) -> tuple[np.ndarray, np.ndarray]:
        """For each row, the first row of its bloc, and the total weight of the bloc's others."""
        members, starts, sizes = self._members, self._bloc_starts[:-1], np.diff(self._bloc_starts)
        leaders, others = (
            np.full(len(self._set_of_head), -1, np.int32),
            np.zeros(len(self._set_of_head)),
        )
        leaders[members] = members[starts].repeat(sizes)
        weights = np.ones(len(members)) if self._weights is None else self._weights[members]
        # Taking a very heavy row from the total would leave only rounding errors.
        totals = np.add.reduceat(weights, starts).repeat(sizes)
        is_heavy = weights > 0.75 * totals
        lighter = np.add.reduceat(np.where(is_heavy, 0, weights), starts).repeat(sizes)
        others[members] = np.where(is_heavy, lighter, totals - weights)
        return leaders, others

    @lazy_property
    def _members_in_row_order(self) -> np.ndarray:
        sets = row_indices(self._bloc_starts[self._first_blocs])
        return np.sort(sets << 32 | self._members).astype(np.int32)


def has_many_copies(rows: np.ndarray, chosen: np.ndarray) -> bool:
    """Tell from a sample whether the average chosen row has several copies.

    Among 4 sqrt(n) rows, about 8 pairs are equal for each copy that the average row has.
    """
    if len(chosen) <= _FEW_ROWS:
        return False
    numbers = sample_of(chosen, 4 * math.isqrt(len(chosen)))
    for columns in (rows[:, :_CELLS_PER_HASH], rows):
        hashes = _hash(as_readonly(columns[numbers], exact_float(rows.dtype)).view(np.uint32))
        hashes.sort()
        if np.add.reduce(np.arange(len(hashes)) - hashes.searchsorted(hashes)) < 24:
            return False
    return True


def _sort_by_hash(
    words: np.ndarray, chosen: np.ndarray, labels: np.ndarray, executor: Executor
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the chosen rows with copies together, and masks of where sets and blocs start.

    A key is a hash of the row, a hash of its labels, and its number. Neighbours in that order are
    then compared in full, so different rows that share a hash only break a set into several.
    """
    row_bits, chunk_size = len(words).bit_length(), 1 + _CELLS_PER_CHUNK // words.shape[1]
    keys = np.empty(len(chosen), np.uint64)

    def write_keys(start: int, stop: int, _: int) -> None:
        numbers = chosen[start:stop]
        key = _hash(words.take(numbers, 0)) >> row_bits + _LABEL_BITS << _LABEL_BITS
        key |= _hash(labels.take(numbers, 0).view(np.uint32)) & (1 << _LABEL_BITS) - 1
        keys[start:stop] = key << row_bits | numbers.view(np.uint32)

    executor.map(write_keys, len(chosen), chunk_size)
    keys.sort()
    keys &= (1 << row_bits) - 1
    members = keys.astype(np.int32)
    is_head, is_leader = np.zeros((2, len(members)), bool)
    is_head[0] = True

    def compare(start: int, stop: int, _: int) -> None:
        for table, differs in ((words, is_head), (labels, is_leader)):
            part = table.take(members[start : stop + 1], 0)
            differs[start + 1 + np.flatnonzero(part[1:] != part[:-1]) // part.shape[1]] = True

    executor.map(compare, len(members), chunk_size)
    return members, is_head, is_head | is_leader


def _starts(is_first: np.ndarray) -> np.ndarray:
    """Return where each run starts, and where the last one ends."""
    return np.flatnonzero(np.append(is_first, True)).astype(np.int32)


def _expand(found: Neighbors, starts: np.ndarray, counts: np.ndarray) -> Neighbors:
    """Replace each entry's row with a range of numbers."""
    offsets = counts_to_indptr(counts)[found.offsets]
    return Neighbors(offsets, found.distances.repeat(counts), ranges(starts, counts))


def _hash(words: np.ndarray) -> np.ndarray:
    return words @ _multipliers(1 << words.shape[1].bit_length())[: words.shape[1]]


@cache
def _multipliers(count: int) -> np.ndarray:
    return np.random.PCG64(0).random_raw(count) | np.uint64(1)
