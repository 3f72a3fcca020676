"""The k-nearest-neighbours regressor."""

from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from skmini._core.base import reads_model, updates_model
from skmini._core.validation.parameters import check_count
from skmini.neighbors._base import SupervisedNeighbors, UpdatableNeighbors, has_rows
from skmini.neighbors._prediction.voting import average
from skmini.neighbors._prediction.weights import check_weighting
from skmini.neighbors._validation import check_n_outputs, read_numeric_targets


class KNNRegressor(MultiOutputMixin, RegressorMixin, SupervisedNeighbors, UpdatableNeighbors):
    """Predict the weighted mean target of the k nearest training rows, found exactly.

    It takes the parameters of :class:`sklearn.neighbors.KNeighborsRegressor`, and gives the same
    answers wherever no distances tie. Rows that tie at the k-th distance share the weight that is
    left, so no result depends on the order of the rows.

    Parameters
    ----------
    n_neighbors : int, default=5
        The number of neighbours, k.
    weights, algorithm, leaf_size, p, metric, metric_params, n_jobs, verbose
        As for :class:`KNNClassifier`.

    Attributes
    ----------
    outputs_2d_ : bool
        Whether `y` had two dimensions, and so predictions have.
    effective_metric_, effective_metric_params_, n_features_in_, feature_names_in_, n_samples_fit_
        As for :class:`KNNClassifier`.

    Examples
    --------
    >>> from skmini import KNNRegressor
    >>> KNNRegressor(2).fit([[0], [1], [2], [3]], [0, 0, 1, 1]).predict([[1.5], [2.9]])
    array([0.5, 1. ])
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(
            n_neighbors, algorithm, leaf_size, p, metric, metric_params, n_jobs, verbose
        )
        self.weights = weights

    @updates_model
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Copy and index the training rows.

        Parameters
        ----------
        X : {array-like, data frame, sparse matrix} of shape (n_samples, n_features)
            The rows, or with `metric="precomputed"` the distances between them.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Their targets.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts, as for :class:`KNNClassifier`.

        Returns
        -------
        self
            The fitted regressor.
        """
        check_count(self.n_neighbors, "n_neighbors", optional=True)
        check_weighting(self.weights)
        self._fit(X, y, sample_weight)
        return self

    @available_if(has_rows)
    @updates_model
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add training rows. The result equals a fit on all the rows so far.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.

        Returns
        -------
        self
            The fitted regressor.
        """
        update = self._add_rows if self.__sklearn_is_fitted__() else self.fit
        return update(X, y, sample_weight)

    @reads_model
    def predict(self, X: Any) -> np.ndarray:
        """Predict each query's targets.

        Parameters
        ----------
        X : {array-like, data frame, sparse matrix} of shape (n_queries, n_features), or None
            The queries. None predicts each training row from all the others.

        Returns
        -------
        ndarray of shape (n_queries,) or (n_queries, n_outputs)
            The weighted means of the neighbours' targets.
        """
        search = self._search(X)
        means = np.empty((search.n_queries, self._runtime.outputs))

        def write(near: Any, factors: np.ndarray, k: int, positions: np.ndarray) -> None:
            means[positions] = average(near, factors, k)

        self._map_neighborhoods(search, write)
        return means if self.outputs_2d_ else means[:, 0]

    def _learn_targets(self, y: Any, n_rows: int) -> tuple[np.ndarray, int]:
        targets = read_numeric_targets(y, n_rows)
        self.outputs_2d_ = targets.ndim == 2
        return self._load_targets(targets, n_rows)

    def _add_targets(self, y: Any, n_rows: int) -> tuple[np.ndarray, int]:
        targets, n_outputs = self._load_targets(y, n_rows)
        check_n_outputs(n_outputs, self._runtime.outputs)
        return targets, n_outputs

    def _load_targets(self, targets: Any, n_rows: int) -> tuple[np.ndarray, int]:
        targets = read_numeric_targets(targets, n_rows).reshape(n_rows, -1)
        return targets, targets.shape[1]
