"""What the exports know of a fitted model."""

from typing import Any, NamedTuple

import numpy as np

from skmini._core.data.schema import Schema
from skmini.tree._model.counts import RowCounts
from skmini.tree._model.tree import Tree
from skmini.tree._model.values import Probabilities


class Description(NamedTuple):
    """A fitted tree and the data that it was grown on. None stands for what is not known."""

    tree: Tree
    probabilities: Probabilities
    schema: Schema
    feature_names: list[Any] | None
    classes: np.ndarray
    target_name: str | None = None
    row_counts: RowCounts | None = None  # None if the tree's own counts are the rows
    is_whole: np.ndarray | None = None  # the numeric features that held only whole numbers
    is_binary: np.ndarray | None = None  # and those that held only 0 and 1

    def names(self) -> list[Any]:
        """Return the names of the features, which are x0, x1 and so on if they had none."""
        return self.feature_names or [f"x{at}" for at in range(len(self.schema.categories))]
