"""The classes of one output, as rows come and go."""

from typing import NamedTuple

import numpy as np

from skmini._core.data.arrays import EXACT_INTEGERS
from skmini._core.data.columns import Column
from skmini._core.data.encoding import Vocabulary
from skmini._core.validation.targets import encode_classes, like_classes, read_target_columns
from skmini.neighbors._primitives.codebook import Codebook


class Classes(NamedTuple):
    """A class's *code* is its position among the sorted labels. Rows store its lasting *id*."""

    labels: np.ndarray
    vocabulary: Vocabulary
    codebook: Codebook

    @classmethod
    def of(cls, labels: np.ndarray, codes: np.ndarray) -> "Classes":
        """Return the classes of rows with these codes, which are also their ids."""
        vocabulary, order = Vocabulary.learn(read_target_columns(labels, len(labels))[0])
        if not np.array_equal(order, np.arange(len(labels))):
            raise ValueError("classes_ must be sorted and distinct.")
        return cls(labels.copy(), vocabulary, Codebook.of(codes, len(labels)))

    def extend(self, column: Column) -> tuple["Classes", np.ndarray]:
        """Return the classes with a column's new ones, as yet without rows, and its codes."""
        column = like_classes(column, self.vocabulary)
        vocabulary, moved, codes = self.vocabulary.extend(column)
        if vocabulary is self.vocabulary:
            return self, codes
        dtype = np.result_type(self.labels, encode_classes(column)[0])
        # Signed with unsigned integers, or large ones with floats, would be rounded.
        is_rounded = dtype.kind == "f" and vocabulary.values.dtype.kind != "f"
        is_rounded = is_rounded and np.abs(vocabulary.values).max() > EXACT_INTEGERS
        labels = vocabulary.values.astype(vocabulary.values.dtype if is_rounded else dtype)
        return Classes(labels, vocabulary, self.codebook.extend(moved, len(labels))), codes

    def add(self, column: Column) -> tuple["Classes", np.ndarray]:
        """Return the classes with more rows, and those rows' ids."""
        (labels, vocabulary, codebook), codes = self.extend(column)
        return Classes(labels, vocabulary, codebook.add(codes)), codebook.ids.take(codes)

    def forget(self, ids: np.ndarray) -> "Classes":
        """Return the classes without some rows, nor any class whose last rows those were."""
        codebook, kept = self.codebook.forget(ids)
        if kept is None:
            return Classes(self.labels, self.vocabulary, codebook)
        return Classes(self.labels[kept], Vocabulary(self.vocabulary.values[kept]), codebook)
