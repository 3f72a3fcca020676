"""What a request for top lists may choose from, and what it gets."""

from typing import NamedTuple

import numpy as np


class Candidates(NamedTuple):
    """The items that may be listed."""

    scales: np.ndarray  # each item's popularity discount, or 0 if it may not be listed
    popular: np.ndarray  # those that may, the most chosen first
    exclude_seen: bool


class TopLists(NamedTuple):
    """Query `q` gets `items[q, :sizes[q]]`, best first."""

    sizes: np.ndarray
    items: np.ndarray
    scores: np.ndarray
    is_fallback: np.ndarray

    def part(self, start: int, stop: int) -> "TopLists":
        return TopLists(*[array[start:stop] for array in self])

    def filled(self) -> np.ndarray:
        """Return a queries × ranks mask of the places that hold an item."""
        return np.arange(self.items.shape[1]) < self.sizes[:, None]

    def flat(self) -> list[np.ndarray]:
        """Return the items, ranks from 1, scores and fallback flags of all lists, end to end."""
        n_lists, n = self.items.shape
        ranks = np.arange(1, n + 1)[None].repeat(n_lists, axis=0)
        places = ... if self.sizes.sum() == ranks.size else self.filled()
        return [grid[places].ravel() for grid in (self.items, ranks, self.scores, self.is_fallback)]


def make_top_lists(n_queries: int, n: int) -> TopLists:
    """Return room for so many lists of `n` items."""
    shape = n_queries, n
    sizes, items = np.zeros(n_queries, np.int64), np.zeros(shape, np.int32)
    return TopLists(sizes, items, np.zeros(shape), np.zeros(shape, np.bool_))
