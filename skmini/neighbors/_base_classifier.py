"""What the two classifiers share: their labels, and predicting them by a vote."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, MultiOutputMixin
from sklearn.utils import Tags

from skmini._core.base import reads_model
from skmini._core.data.columns import Column
from skmini._core.data.containers import read_column
from skmini._core.data.encoding import Vocabulary
from skmini._core.validation.targets import (
    encode_classes,
    joint_dtype,
    read_sample_weight,
    read_target_columns,
)
from skmini.neighbors._base import NeighborsBase
from skmini.neighbors._prediction.voting import count_votes
from skmini.neighbors._prediction.weights import class_multipliers, distance_weights, weight_needed
from skmini.neighbors._training import TrainingData, TrainingSet
from skmini.neighbors._validation import check_enough

VOTES_PER_CHUNK = 1 << 20


class BaseKNNClassifier(MultiOutputMixin, ClassifierMixin, NeighborsBase):
    """A k-NN classifier. Subclasses say how many neighbours vote, and with what weights."""

    radius = None  # as on KNeighborsClassifier, which has no use for it either
    class_weight: Any

    def _voting_rule(self) -> tuple[int, Any]:
        """Return the values of `n_neighbors` and `weights` that predictions use."""
        raise NotImplementedError

    def _default_k(self) -> int:
        return self._voting_rule()[0]

    @reads_model
    def predict(self, X: Any) -> np.ndarray:
        """Predict each query's class: the most probable, or the first of several.

        Parameters
        ----------
        X : {array-like, data frame, sparse matrix} of shape (n_queries, n_features), or None
            The queries. None predicts each training row from all the others.

        Returns
        -------
        ndarray of shape (n_queries,) or (n_queries, n_outputs)
            The predicted classes.
        """
        return self._decode(self._vote(X, winners_only=True))

    @reads_model
    def predict_proba(self, X: Any) -> np.ndarray | list[np.ndarray]:
        """Return each class's share of each query's votes.

        Parameters
        ----------
        X : {array-like, data frame, sparse matrix} of shape (n_queries, n_features), or None
            The queries. None predicts each training row from all the others.

        Returns
        -------
        ndarray of shape (n_queries, n_classes), or a list of one for each output
            The probabilities, in the order of `classes_`.
        """
        probabilities = self._vote(X, winners_only=False)
        return probabilities if self.outputs_2d_ else probabilities[0]

    @reads_model
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy. With several outputs, a row counts only if all are right.

        Parameters
        ----------
        X : {array-like, data frame, sparse matrix} of shape (n_queries, n_features), or None
            The queries. None gives the leave-one-out accuracy on the training rows.
        y : array-like of shape (n_queries,) or (n_queries, n_outputs)
            The true classes.
        sample_weight : array-like of shape (n_queries,), default=None
            How much each query counts.

        Returns
        -------
        float
            The share of the queries that are predicted correctly.
        """
        winners = self._vote(X, winners_only=True)
        n_queries = len(winners[0])
        weights = read_sample_weight(sample_weight, n_queries)
        return accuracy(winners, self._encode_labels(y, n_queries), weights)

    def _vote(self, X: Any, *, winners_only: bool) -> list[np.ndarray]:
        """Return each output's probabilities, or the codes of its most probable classes."""
        training, executor = self._prepare()
        (k, weights), queries = self._voting_rule(), self._read_queries(X, executor)
        check_enough(k, training.largest_k(leave_one_out=X is None), X is None)
        class_weights = self._class_weights(training)
        n_queries = queries.n_rows if queries else self.n_samples_fit_
        results = [
            np.empty(n_queries, np.int32) if winners_only else np.empty((n_queries, len(classes)))
            for classes in class_weights
        ]

        def work(positions: np.ndarray, chunk: Any, self_rows: np.ndarray | None) -> None:
            for which, near in training.neighborhoods(chunk, weight_needed(weights, k), self_rows):
                outputs = count_votes(near, distance_weights(near, weights, k), k, class_weights)
                for result, shares in zip(results, outputs, strict=True):
                    result[positions[which]] = shares.argmax(axis=1) if winners_only else shares

        most = 1 + VOTES_PER_CHUNK // sum(map(len, class_weights))
        training.map(work, queries, k, executor, most)
        return results

    def _decode(self, winners: list[np.ndarray]) -> np.ndarray:
        """Return the classes that each output's codes stand for."""
        labels = [
            classes.take(codes) for classes, codes in zip(self._classes, winners, strict=True)
        ]
        if not self.outputs_2d_:
            return labels[0]
        return np.stack(labels, axis=1, dtype=joint_dtype(labels))

    def _encode_labels(self, y: Any, n_rows: int) -> list[np.ndarray]:
        """Return each output's class codes, negative for classes that fit did not see."""
        codes = []
        for classes, column in zip(self._classes, self._read_outputs(y, n_rows), strict=True):
            present, positions = encode_classes(column)
            known, _ = Vocabulary.learn(read_column(classes, "y"))
            codes.append(known.encode(read_column(present, column.label))[positions])
        return codes

    def _read_outputs(self, y: Any, n_rows: int) -> list[Column]:
        columns = read_target_columns(y, n_rows, multi_output=True)
        if len(columns) != len(self._classes):
            raise ValueError(
                f"y has {len(columns)} outputs, but in fit it had {len(self._classes)}."
            )
        return columns

    def _class_weights(self, training: TrainingSet) -> list[np.ndarray]:
        """Return each output's multiplier for each class."""
        if self.class_weight is None:
            return [np.ones(len(classes)) for classes in self._classes]
        settings = self.class_weight
        if not isinstance(settings, list):
            if self.outputs_2d_ and not isinstance(settings, str):
                raise ValueError("With several outputs, class_weight must be 'balanced' or a list.")
            settings = [settings] * len(self._classes)
        if len(settings) != len(self._classes):
            raise ValueError(
                f"class_weight lists {len(settings)} outputs, but y has {len(self._classes)}."
            )
        return list(map(class_multipliers, settings, self._classes, training.class_totals))

    @property
    def _classes(self) -> list[np.ndarray]:
        return self.classes_ if self.outputs_2d_ else [self.classes_]

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> TrainingData:
        """Set every fitted attribute; return the data, whose rows may be the user's own."""
        rows, schema = self._read_training_rows(X)
        columns = read_target_columns(y, rows.shape[0], multi_output=True)
        classes, codes = zip(*map(encode_classes, columns), strict=True)
        self.outputs_2d_ = len(columns) > 1
        self.classes_: Any = list(classes) if self.outputs_2d_ else classes[0]
        weights = read_sample_weight(sample_weight, rows.shape[0], rescale=False)
        data = TrainingData(rows, np.stack(codes, axis=1), weights)
        self._runtime = self._index(data, schema)
        self._class_weights(self._runtime.training)  # fails now if it is going to
        return data

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def accuracy(winners: list[np.ndarray], truth: list[np.ndarray], weights: Any) -> float:
    """Return the weighted share of the rows whose codes match in every output."""
    return float(np.average(np.equal(winners, truth).all(axis=0), weights=weights))
