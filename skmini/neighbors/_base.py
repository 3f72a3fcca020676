"""What all the estimators share: holding training rows, and finding the nearest of them."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skmini._core.base import Estimator, reads_model
from skmini._core.data.schema import Schema
from skmini._core.parallel import Executor
from skmini._core.validation.feature_names import check_columns
from skmini._core.validation.parameters import check_choice, check_count, check_flag, check_n_jobs
from skmini.neighbors._distances.registry import ALGORITHMS, Metric, check_definite, resolve_metric
from skmini.neighbors._search.searcher import SearchSettings
from skmini.neighbors._training import TrainingData, TrainingSet
from skmini.neighbors._validation import (
    Queries,
    check_enough,
    in_batches,
    read_rows,
    side_by_side,
    wrap,
)


class Runtime(NamedTuple):
    training: TrainingSet
    schema: Schema | None  # for Gower's metric


class NeighborsBase(Estimator):
    """An estimator that holds rows and searches them. Subclasses give meaning to any targets."""

    n_neighbors: Any
    algorithm: str
    leaf_size: int
    p: float
    metric: Any
    metric_params: dict[str, Any] | None
    n_jobs: int | None
    verbose: bool
    _runtime: Runtime
    _saved: dict[str, Any]  # only in the saved state, where it stands for the index

    @reads_model
    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Find each query's nearest training rows. Rows at the same distance come in row order.

        Parameters
        ----------
        X : {array-like, data frame, sparse matrix} of shape (n_queries, n_features), default=None
            The queries. None finds each training row's nearest other rows.
        n_neighbors : int, default=None
            How many rows to find; by default, the model's k.
        return_distance : bool, default=True
            Whether to return the distances too.

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            The distances, in rising order. Only returned if `return_distance` is true.
        indices : ndarray of shape (n_queries, n_neighbors)
            Positions in the training data. Rows with a `sample_weight` of 0 never appear.
        """
        training, executor = self._prepare()
        k = self._default_k() if n_neighbors is None else n_neighbors
        check_count(k, "n_neighbors")
        queries, n_rows = self._read_queries(X, executor), training.searcher.n_active - (X is None)
        if k > n_rows and training.searcher.weights is not None:
            raise ValueError(
                f"kneighbors lists each row once, whatever its sample_weight, so it can find "
                f"{n_rows} here, but n_neighbors = {k}. Pass a lower n_neighbors."
            )
        check_enough(k, n_rows, X is None)
        distances, indices = training.nearest(queries, int(k), executor, return_distance)
        return (distances, indices) if return_distance else indices

    @reads_model
    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> sparse.csr_matrix | sparse.csr_array:
        """Return the result of `kneighbors` as a sparse matrix.

        Parameters
        ----------
        X : {array-like, data frame, sparse matrix} of shape (n_queries, n_features), default=None
            The queries. None links each training row to its nearest other rows.
        n_neighbors : int, default=None
            How many rows to link each query to; by default, the model's k.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether to store ones or distances.

        Returns
        -------
        sparse matrix of shape (n_queries, n_samples_fit)
            In CSR format; an array if scikit-learn's `sparse_interface` is "sparray".
        """
        check_choice(mode, "mode", ("connectivity", "distance"))
        distances, indices = self.kneighbors(X, n_neighbors)
        values = distances.ravel() if mode == "distance" else np.ones(indices.size)
        indptr = np.arange(0, indices.size + 1, indices.shape[1])
        wants_array = get_config().get("sparse_interface") == "sparray"
        container = sparse.csr_array if wants_array else sparse.csr_matrix
        return container((values, indices.ravel(), indptr), (len(indices), self.n_samples_fit_))

    def _default_k(self) -> int:
        return self.n_neighbors

    def _prepare(self) -> tuple[TrainingSet, Executor]:
        check_is_fitted(self)
        training = self._runtime.training
        n_jobs = 1 if training.searcher.index.holds_gil else self.n_jobs
        return training, Executor(n_jobs, self.verbose)

    def _read_queries(self, X: Any, executor: Executor) -> Queries | None:
        if X is None:
            return None
        schema, metric = self._runtime.schema, self._runtime.training.settings.metric
        check_columns(self, X := wrap(X, metric), reset=False)
        return in_batches(X, lambda part: read_rows(part, metric, schema, executor))

    def _read_training_rows(self, X: Any) -> tuple[Any, Schema | None]:
        """Check the parameters and set the attributes that X decides. The rows may be X itself."""
        check_choice(self.algorithm, "algorithm", ALGORITHMS)
        check_count(self.leaf_size, "leaf_size")
        check_n_jobs(self.n_jobs)
        check_flag(self.verbose, "verbose")
        metric = resolve_metric(self.metric, self.p, self.metric_params)
        self.effective_metric_, self.effective_metric_params_ = metric
        schema, executor = None, Executor(self.n_jobs)
        check_columns(self, X := wrap(X, metric), reset=True)
        if metric.name == "gower":
            choice = metric.params.get("categorical_features", "from_dtype")
            schema, encoded = Schema.learn(X, choice, executor)
            rows = side_by_side(schema, encoded)
        else:
            rows = read_rows(X, metric, None, executor)
        self.n_samples_fit_ = rows.shape[0]
        if metric.name == "precomputed" and rows.shape[0] != rows.shape[1]:
            raise ValueError(
                f"With metric='precomputed', fit takes a square matrix of distances between the "
                f"training rows; got shape {rows.shape}."
            )
        check_definite(metric, rows.shape[1])
        return rows, schema

    def _index(self, data: TrainingData, schema: Schema | None, *, now: bool = True) -> Runtime:
        metric = Metric(self.effective_metric_, self.effective_metric_params_)
        settings = SearchSettings(metric, self.algorithm, schema and schema.is_categorical)
        training = TrainingSet([data], settings, Executor(self.n_jobs))
        _ = now and training.searcher  # the index copies the rows
        return Runtime(training, schema)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if self.__sklearn_is_fitted__():
            training, schema = self._runtime
            columns = schema and {"categories": schema.categories, "kinds": schema.kinds}
            state["_saved"] = {**training.data()._asdict(), "schema": columns}
        return state

    def _migrate(self, state: dict[str, Any], version: int) -> None:
        if "_saved" in state:
            state["_saved"] = saved = dict(state["_saved"])
            saved["targets"] = saved.pop("labels")
            categories = saved.pop("categories")
            saved["schema"] = categories and {"categories": categories, "kinds": {}}

    def _build_runtime(self) -> Runtime:
        saved = dict(vars(self).pop("_saved"))
        schema = saved.pop("schema")
        return self._index(TrainingData(**saved), schema and Schema(**schema))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        name = self.metric if isinstance(self.metric, str) else ""
        with suppress(ValueError):  # fit reports bad parameters
            metric = resolve_metric(self.metric, self.p, self.metric_params)
            tags.input_tags.sparse = metric.takes_sparse
        tags.input_tags.pairwise = tags.input_tags.positive_only = name == "precomputed"
        tags.input_tags.allow_nan = Metric(name, {}).takes_nan
        tags.input_tags.string = name == "gower"
        return tags
