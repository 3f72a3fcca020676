"""What the two classifiers share: their labels, and predicting them by a vote."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, MultiOutputMixin
from sklearn.utils import Tags

from skmini._core.base import reads_model
from skmini._core.data.columns import Column
from skmini._core.validation.targets import (
    encode_classes,
    encode_labels,
    joint_dtype,
    read_sample_weight,
    read_target_columns,
)
from skmini.neighbors._base import SupervisedNeighbors
from skmini.neighbors._prediction.classes import Classes
from skmini.neighbors._prediction.voting import VotingRule, count_votes, new_results
from skmini.neighbors._prediction.weights import class_multipliers
from skmini.neighbors._training import TrainingData
from skmini.neighbors._validation import check_n_outputs


class BaseKNNClassifier(MultiOutputMixin, ClassifierMixin, SupervisedNeighbors):
    """A k-NN classifier. Its `Runtime.outputs` has the `Classes` of each output."""

    class_weight: Any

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
        search, rules = self._search(X), self._voting_rules()
        results = new_results(rules, search.n_queries, winners_only)
        self._map_neighborhoods(search, partial(count_votes, rules, results))
        return results

    def _decode(self, winners: list[np.ndarray]) -> np.ndarray:
        """Return the classes that each output's codes stand for."""
        labels = [
            np.asarray(each).take(codes)
            for each, codes in zip(self._listed_classes(), winners, strict=True)
        ]
        return labels[0] if len(labels) == 1 else np.stack(labels, 1, dtype=joint_dtype(labels))

    def _listed_classes(self) -> list[np.ndarray]:
        return self.classes_ if self.outputs_2d_ else [self.classes_]

    def _encode_labels(self, y: Any, n_rows: int) -> list[np.ndarray]:
        """Return each output's class codes, negative for classes that fit did not see."""
        columns = zip(self._runtime.outputs, self._read_outputs(y, n_rows), strict=True)
        return [encode_labels(column, classes.vocabulary) for classes, column in columns]

    def _read_outputs(self, y: Any, n_rows: int) -> list[Column]:
        columns = read_target_columns(y, n_rows, multi_output=True)
        check_n_outputs(len(columns), len(self._runtime.outputs))
        return columns

    def _voting_rules(self) -> list[VotingRule]:
        """Return how each output's votes are counted."""
        training, _, outputs = self._runtime
        if list(map(len, self._listed_classes())) != [len(each.labels) for each in outputs]:
            raise ValueError("classes_ or outputs_2d_ was changed after fit. Fit again.")
        settings = self.class_weight
        if not isinstance(settings, list):
            if len(outputs) > 1 and not isinstance(settings, str | None):
                raise ValueError("With several outputs, class_weight must be 'balanced' or a list.")
            settings = [settings] * len(outputs)
        if len(settings) != len(outputs):
            raise ValueError(
                f"class_weight lists {len(settings)} outputs, but y has {len(outputs)}."
            )
        rules = []
        for at, (setting, (labels, _, codebook)) in enumerate(zip(settings, outputs, strict=True)):
            totals = codebook.counts
            if training.is_weighted and isinstance(setting, str):
                by_id = training.class_totals[at]
                totals = np.bincount(codebook.codes[: len(by_id)], by_id, len(labels))
            multipliers = class_multipliers(setting, labels, totals)
            codes = codebook.codes if codebook.has_changed else None
            rules.append(VotingRule(codes, multipliers, training.has_whole_weights))
        return rules

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> TrainingData:
        data = super()._fit(X, y, sample_weight)
        self._voting_rules()  # a bad class_weight fails now
        return data

    def _learn_targets(self, y: Any, n_rows: int) -> tuple[np.ndarray, list[Classes]]:
        columns = read_target_columns(y, n_rows, multi_output=True)
        labels, codes = zip(*map(encode_classes, columns), strict=True)
        self.outputs_2d_ = len(columns) > 1
        self.classes_: Any = list(labels) if self.outputs_2d_ else labels[0]
        return as_columns(codes), list(map(Classes.of, labels, codes))

    def _save_targets(self, targets: np.ndarray) -> np.ndarray:
        outputs = zip(self._runtime.outputs, targets.T, strict=True)
        return as_columns([classes.codebook.codes.take(ids) for classes, ids in outputs])

    def _load_targets(self, targets: Any, n_rows: int) -> tuple[np.ndarray, list[Classes]]:
        labels = self._listed_classes()
        if targets.dtype != np.int32 or targets.shape != (n_rows, len(labels)) or not len(labels):
            raise ValueError("it does not have a class code for each row and output.")
        return np.array(targets, order="C"), list(map(Classes.of, labels, targets.T))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def as_columns(codes: Sequence[np.ndarray]) -> np.ndarray:
    """Return each output's class codes as a column of one matrix."""
    return codes[0][:, None] if len(codes) == 1 else np.stack(codes, axis=1)


def accuracy(winners: list[np.ndarray], truth: list[np.ndarray], weights: Any) -> float:
    """Return the weighted share of the rows whose codes match in every output."""
    return float(np.average(np.equal(winners, truth).all(axis=0), weights=weights))
