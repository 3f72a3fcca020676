"""What the classifiers share."""

from typing import Any

import numpy as np
from sklearn import base

from skmini._core.data.encoding import Vocabulary
from skmini._core.validation.targets import read_target_columns


class ClassifierMixin(base.ClassifierMixin):
    """Scores labels of any type. scikit-learn's metrics take only numbers and text."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of rows, by `sample_weight`, whose every label is predicted right."""
        from sklearn.metrics import accuracy_score  # slow to import

        predicted = self.predict(X)
        if predicted.ndim > 1 or predicted.dtype.kind in "biuf":
            return accuracy_score(y, predicted, sample_weight=sample_weight)
        (ours,), (theirs,) = (read_target_columns(each, len(predicted)) for each in (predicted, y))
        vocabulary, codes = Vocabulary.learn(ours)
        is_right = vocabulary.encode(theirs) == codes
        return accuracy_score(np.ones_like(is_right), is_right, sample_weight=sample_weight)
