"""The k-nearest-neighbours classifier."""

from typing import Any, Self

import numpy as np
from sklearn.utils.metaestimators import available_if

from skmini._core.base import updates_model
from skmini._core.data.columns import Column
from skmini._core.validation.parameters import check_count
from skmini._core.validation.targets import read_target_columns
from skmini.neighbors._base import UpdatableNeighbors, has_rows
from skmini.neighbors._base_classifier import BaseKNNClassifier, as_columns
from skmini.neighbors._prediction.classes import Classes
from skmini.neighbors._prediction.weights import check_weighting


class KNNClassifier(BaseKNNClassifier, UpdatableNeighbors):
    """Classify by the votes of the k nearest training rows, found exactly.

    It takes the parameters of :class:`sklearn.neighbors.KNeighborsClassifier`, and gives the same
    answers wherever no distances tie. Rows that tie at the k-th distance share the remaining
    votes, so no result depends on the order of the rows.

    Parameters
    ----------
    n_neighbors : int, default=5
        The number of votes, k.
    weights : str, callable or None, default="uniform"
        How much a vote counts. "uniform" or None: all alike. "distance": 1 / distance.
        "triangular", "epanechnikov" and "gaussian": that kernel of the distance over the
        (k + 1)-th distance. A function takes an array of distances, a row for each query, and
        returns weights in the same shape.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default="auto"
        A hint about speed, which never changes an answer.
    leaf_size : int, default=30
        Accepted for scikit-learn's sake. Leaves always hold one SIMD vector of rows.
    p : float, default=2
        The power of the Minkowski metric: 1 is Manhattan, 2 Euclidean and infinity Chebyshev.
    metric : str or callable, default="minkowski"
        Any metric that `KNeighborsClassifier` takes, "precomputed", a function of two rows, or
        "gower" for tables with text, categories, numbers and missing values.
    metric_params : dict, default=None
        The metric's arguments, such as `w`, `V` or `VI`. "gower" takes `categorical_features`:
        "all", or the names, positions or mask of the columns that are categories. Its `w`
        is a weight for each column, or a dict of some by name or position.
    class_weight : dict, list of dicts or "balanced", default=None
        Multiplies each class's votes. "balanced" divides by the class's frequency. Several
        outputs take a list.
    n_jobs : int, default=None
        The number of threads. None is every core that the process may use.
    verbose : bool, default=False
        Whether searches show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,), or a list of one for each output
        The classes, sorted.
    effective_metric_ : str or callable
        The metric in use: "minkowski" with `p=2` becomes "euclidean", for example.
    effective_metric_params_ : dict
        Its arguments.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they are all text.
    n_samples_fit_ : int
        The number of training rows.
    outputs_2d_ : bool
        Whether `y` has more than one column.

    See Also
    --------
    KNNClassifierCV : Chooses `n_neighbors` and `weights` from one search.

    Examples
    --------
    >>> from skmini import KNNClassifier
    >>> model = KNNClassifier(3).fit([[1, 1.1], [1, 1], [0, 0], [0, 0.1]], ["A", "A", "B", "B"])
    >>> model.predict([[0.1, 0.1]]).tolist()
    ['B']
    >>> model.kneighbors([[0.1, 0.1]], return_distance=False)
    array([[3, 2, 1]])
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
        class_weight: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(
            n_neighbors, algorithm, leaf_size, p, metric, metric_params, n_jobs, verbose
        )
        self.weights = weights
        self.class_weight = class_weight

    @updates_model
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Copy and index the training rows.

        Parameters
        ----------
        X : {array-like, data frame, sparse matrix} of shape (n_samples, n_features)
            The rows, or with `metric="precomputed"` the distances between them.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Their classes.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts: neighbours are taken until their weights add up to
            `n_neighbors`. Positive weights that average below 1 are scaled to average 1.

        Returns
        -------
        self
            The fitted classifier.
        """
        check_count(self.n_neighbors, "n_neighbors", optional=True)
        check_weighting(self.weights)
        self._fit(X, y, sample_weight)
        return self

    @available_if(has_rows)
    @updates_model
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add training rows. The result equals a fit on all the rows so far.

        The metric stays that of the first batch; only `fit` changes it.

        Parameters
        ----------
        X : {array-like, data frame, sparse matrix} of shape (n_samples, n_features)
            The new rows.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Their classes, which may be new.
        classes : array-like, or a list of one for each output, default=None
            Classes to list in `classes_` even before a row has them.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        self
            The fitted classifier.
        """
        if self.__sklearn_is_fitted__():
            self._add_rows(X, y, sample_weight)
        else:
            self.fit(X, y, sample_weight)
        if classes is not None:
            pairs = zip(self._runtime.outputs, self._read_classes(classes), strict=True)
            outputs = self._publish([known.extend(column)[0] for known, column in pairs])
            self._runtime = self._runtime._replace(outputs=outputs)
        return self

    def _read_classes(self, classes: Any) -> list[Column]:
        listed, n_outputs = classes if self.outputs_2d_ else [classes], len(self._runtime.outputs)
        if not np.iterable(listed) or [np.ndim(each) for each in listed] != [1] * n_outputs:
            form = f"{n_outputs} lists of classes, one for each output" if self.outputs_2d_ else ""
            raise ValueError(f"classes must be {form or 'a list of classes'}; got {classes!r}.")
        return [read_target_columns(values, len(values))[0] for values in listed]

    def _add_targets(self, y: Any, n_rows: int) -> tuple[np.ndarray, list[Classes]]:
        added = map(Classes.add, self._runtime.outputs, self._read_outputs(y, n_rows))
        outputs, ids = zip(*added, strict=True)
        return as_columns(ids), self._publish(list(outputs))

    def _forget_targets(self, targets: np.ndarray) -> list[Classes]:
        return self._publish(list(map(Classes.forget, self._runtime.outputs, targets.T)))

    def _publish(self, outputs: list[Classes]) -> list[Classes]:
        """Set `classes_` if these classes are not the present ones; return them."""
        pairs = zip(outputs, self._runtime.outputs, strict=True)
        if any(new.labels is not old.labels for new, old in pairs):
            labels = [classes.labels.copy() for classes in outputs]
            self.classes_ = labels if len(labels) > 1 else labels[0]
        return outputs
