"""What the classifiers share."""

from typing import Any

import numpy as np
from sklearn import base

from skmini._core.data.encoding import Vocabulary
from skmini._core.validation.targets import encode_labels, read_sample_weight, read_target_columns


class ClassifierMixin(base.ClassifierMixin):
    """Scores labels of any type. scikit-learn's metrics take only numbers and text."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of rows, by `sample_weight`, whose every label is predicted right."""
        predicted = self.predict(X)
        classes, _ = Vocabulary.learn(*read_target_columns(self.classes_, len(self.classes_)))
        ours, theirs = (
            encode_labels(*read_target_columns(each, len(predicted)), classes)
            for each in (predicted, y)
        )
        weights = read_sample_weight(sample_weight, len(predicted))
        return float(np.average(ours == theirs, weights=weights))
