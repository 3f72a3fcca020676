"""Holds the training data once, and indexes added batches only when they are next needed."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse

from skmini._core.locks import Lock
from skmini._core.validation.targets import as_repeats
from skmini.neighbors._search.searcher import Electorate, Examples


class TrainingSet:
    """Examples with their weights as the user gave them. Its contents never change.

    The index can give its rows back, so no second copy of them is kept.
    """

    def __init__(
        self,
        build: Callable[[Examples], Electorate],
        batches: Sequence["Examples | TrainingSet"],
    ) -> None:
        self._build, self._batches = build, tuple(batches)
        first = batches[0]
        self.is_sparse: bool = (
            sparse.issparse(first.rows) if isinstance(first, Examples) else first.is_sparse
        )
        self._electorate: Electorate | None = None
        self._weights: np.ndarray | None = None
        self._lock = Lock()

    def extended(self, build: Callable[[Examples], Electorate], batch: Examples) -> "TrainingSet":
        """Return a set with one more batch, in a time that does not grow with the earlier ones."""
        return TrainingSet(build, (*(self._batches or (self,)), batch))

    def examples(self) -> Examples:
        """Return all the examples, in the order in which they came."""
        if batches := self._batches:
            return _join([b if isinstance(b, Examples) else b.examples() for b in batches])
        return self.electorate.examples()._replace(weights=self._weights)

    @property
    def electorate(self) -> Electorate:
        """The indexed examples."""
        with self._lock:
            if self._electorate is None:
                rows, labels, weights = self.examples()
                repeats = None if weights is None else as_repeats(weights)
                self._electorate = self._build(Examples(rows, labels, repeats))
                self._weights, self._batches = weights, ()
            return self._electorate


def _join(batches: Sequence[Examples]) -> Examples:
    if len(batches) == 1:
        return batches[0]
    rows, labels, weights = zip(*batches, strict=True)
    joined = sparse.vstack(rows, format="csr") if sparse.issparse(rows[0]) else np.concatenate(rows)
    if all(part is None for part in weights):
        return Examples(joined, np.concatenate(labels), None)
    filled = [np.ones(len(b.labels)) if b.weights is None else b.weights for b in batches]
    return Examples(joined, np.concatenate(labels), np.concatenate(filled))
