"""The k-nearest-neighbours classifier."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils.metaestimators import available_if

from skmini._core.base import updates_model
from skmini._core.data.columns import Column
from skmini._core.data.containers import read_column
from skmini._core.data.encoding import Vocabulary
from skmini._core.data.tables import check_shape
from skmini._core.parallel import Executor
from skmini._core.validation.feature_names import check_columns
from skmini._core.validation.parameters import check_count
from skmini._core.validation.targets import encode_classes, read_sample_weight
from skmini.neighbors._base import Runtime
from skmini.neighbors._base_classifier import BaseKNNClassifier
from skmini.neighbors._prediction.weights import check_weighting
from skmini.neighbors._search.factory import build_index
from skmini.neighbors._training import TrainingData
from skmini.neighbors._validation import read_rows, wrap


class KNNClassifier(BaseKNNClassifier):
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
        "all", or the names, positions or mask of the columns that are categories.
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
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.verbose = verbose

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

    @available_if(lambda self: self.metric != "precomputed")
    @updates_model
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add training rows. The result equals a fit on all the rows so far.

        The index is rebuilt by the next query, so many calls in a row cost no more than one. The
        metric stays that of the first batch; only `fit` changes it.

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
            self._add_classes(self._read_classes(classes))
        return self

    def _voting_rule(self) -> tuple[int, Any]:
        check_count(self.n_neighbors, "n_neighbors")
        check_weighting(self.weights)
        return int(self.n_neighbors), self.weights

    def _read_classes(self, classes: Any) -> list[Column]:
        listed, n_outputs = classes if self.outputs_2d_ else [classes], len(self._classes)
        if not np.iterable(listed) or [np.ndim(each) for each in listed] != [1] * n_outputs:
            form = f"{n_outputs} lists of classes, one for each output" if self.outputs_2d_ else ""
            raise ValueError(f"classes must be {form or 'a list of classes'}; got {classes!r}.")
        return [read_column(values, "classes") for values in listed]

    def _add_rows(self, X: Any, y: Any, sample_weight: Any) -> None:
        if self.effective_metric_ == "precomputed":
            raise ValueError("Rows cannot be added to precomputed distances. Call fit instead.")
        rows = self._read_new_rows(X)
        n_rows = rows.shape[0]
        self._add_classes(self._read_outputs(y, n_rows))
        labels = np.stack(self._encode_labels(y, n_rows), axis=1)
        weights = read_sample_weight(sample_weight, n_rows, rescale=False)
        self.n_samples_fit_ += n_rows
        check_shape((self.n_samples_fit_, self.n_features_in_))
        training, schema = self._runtime
        batch = TrainingData(rows, labels, weights)
        self._runtime = Runtime(training.add(batch), schema)

    def _read_new_rows(self, X: Any) -> Any:
        """Return a copy of some rows in the earlier ones' form, and learn their new categories."""
        (training, schema), executor = self._runtime, Executor(self.n_jobs)
        metric = training.settings.metric
        check_columns(self, X := wrap(X, metric), reset=False)
        if schema is not None:
            grown, moves = schema.extend(X, metric.params.get("categorical_features", "from_dtype"))
            if grown is not schema:
                data, schema = training.data(), grown
                rows = data.rows.copy()
                for column, moved in moves.items():
                    present = ~np.isnan(rows[:, column])
                    rows[present, column] = moved[rows[present, column].astype(np.intp)]
                self._runtime = self._index(data._replace(rows=rows), schema, now=False)
        rows = read_rows(X, metric, schema, executor)
        if training.is_sparse:
            rows = sparse.csr_array(rows, dtype=np.float64)
        else:
            rows = rows.toarray() if sparse.issparse(rows) else rows.copy()
        # Values too extreme must fail now: the next query would leave no way back.
        build_index(rows, np.arange(rows.shape[0], dtype=np.int32), *training.settings, executor)
        return rows

    def _add_classes(self, columns: list[Column]) -> None:
        """Add each output's new classes, and recode the earlier labels if there are any."""
        extended, moves = [], []
        for classes, column in zip(self._classes, columns, strict=True):
            added, _ = encode_classes(column)
            known, _ = Vocabulary.learn(read_column(classes, "y"))
            both, moved, _ = known.extend(read_column(added, column.label))
            extended.append(both.values.astype(np.result_type(classes, added)))
            moves.append(moved)
        if sum(map(len, extended)) > sum(map(len, moves)):
            self.classes_ = extended if self.outputs_2d_ else extended[0]
            data = self._runtime.training.data()
            labels = [moved[codes] for moved, codes in zip(moves, data.targets.T, strict=True)]
            data = data._replace(targets=np.stack(labels, axis=1))
            self._runtime = self._index(data, self._runtime.schema, now=False)
