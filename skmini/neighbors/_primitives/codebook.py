"""Gives sorted codes lasting ids, so that a new class or category changes no stored row."""

from typing import NamedTuple

import numpy as np


class Codebook(NamedTuple):
    """The id of each code and its number of rows, and the code of each id that is still in use."""

    ids: np.ndarray
    counts: np.ndarray
    codes: np.ndarray

    @classmethod
    def of(cls, codes: np.ndarray, size: int) -> "Codebook":
        """Return a codebook in which each code is its own id, given the code of each row."""
        if len(codes) and not 0 <= codes.min() <= codes.max() < size:
            raise ValueError(f"some rows' classes or categories are none of the {size} known.")
        ids = np.arange(size, dtype=np.int32)
        return cls(ids, np.bincount(codes, minlength=size), ids)

    @property
    def has_changed(self) -> bool:
        """Whether some id may no longer be its own code."""
        return self.ids is not self.codes

    def extend(self, moved: np.ndarray, size: int) -> "Codebook":
        """Return a codebook of `size` codes, given what each old code has become."""
        ids, counts = np.full(size, -1, np.int32), np.zeros(size, np.intp)
        ids[moved], counts[moved] = self.ids, self.counts
        n_ids = len(self.codes) + size - len(moved)
        ids[ids < 0] = np.arange(len(self.codes), n_ids)
        return _with_codes(ids, counts, n_ids)

    def add(self, codes: np.ndarray) -> "Codebook":
        """Return a codebook that counts more rows."""
        counts = self.counts + np.bincount(codes, minlength=len(self.ids))
        return Codebook(self.ids, counts, self.codes)

    def forget(self, ids: np.ndarray) -> tuple["Codebook", np.ndarray | None]:
        """Return a codebook without some rows, and if codes lost their last, a mask of the rest."""
        counts = self.counts - np.bincount(self.codes.take(ids), minlength=len(self.ids))
        if np.count_nonzero(counts) == np.count_nonzero(self.counts):
            return Codebook(self.ids, counts, self.codes), None
        kept = (counts > 0) | (self.counts == 0)
        return _with_codes(self.ids[kept], counts[kept], len(self.codes)), kept


def _with_codes(ids: np.ndarray, counts: np.ndarray, n_ids: int) -> Codebook:
    codes = np.zeros(n_ids, np.int32)
    codes[ids] = np.arange(len(ids))
    return Codebook(ids, counts, codes)
