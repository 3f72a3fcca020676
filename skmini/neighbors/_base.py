"""What all the estimators share: holding training rows, and finding the nearest of them."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skmini._core.base import Estimator, reads_model, updates_model
from skmini._core.data.schema import Schema
from skmini._core.data.tables import check_shape
from skmini._core.parallel import Executor
from skmini._core.validation.feature_names import check_columns
from skmini._core.validation.parameters import check_choice, check_count, check_flag, check_n_jobs
from skmini._core.validation.targets import read_sample_weight
from skmini.neighbors._distances.registry import ALGORITHMS, NOT_DEFINITE, Metric, resolve_metric
from skmini.neighbors._gower import GowerEncoder, side_by_side, weights_by_position
from skmini.neighbors._prediction.weights import check_weighting, distance_weights, weight_needed
from skmini.neighbors._primitives.neighborhoods import Neighborhoods
from skmini.neighbors._primitives.top_k import Neighbors
from skmini.neighbors._queries import Queries, Search, in_batches
from skmini.neighbors._search.searcher import SearchSettings
from skmini.neighbors._training import TrainingData, TrainingSet
from skmini.neighbors._validation import (
    check_enough,
    check_training_rows,
    has_negative_squares,
    read_positions,
    read_rows,
    wrap,
)

GRAPH_MODES = ("connectivity", "distance")


class Runtime(NamedTuple):
    training: TrainingSet
    encoder: GowerEncoder | None
    outputs: Any  # what a subclass knows about its targets


class NeighborsBase(Estimator):
    """An estimator that holds rows and searches them.

    It never looks into targets: a subclass that has any overrides the `_*_targets` methods. Queries
    rely on `_runtime` alone, so no edit to a public attribute reaches a kernel.
    """

    _runtime: Runtime
    _saved: Any  # only in the saved state, where it stands for the index

    def __init__(
        self,
        n_neighbors: Any,
        algorithm: str,
        leaf_size: int,
        p: float,
        metric: Any,
        metric_params: dict[str, Any] | None,
        n_jobs: int | None,
        verbose: bool,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.verbose = verbose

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
        search, k = self._search(X), self._default_k() if n_neighbors is None else n_neighbors
        check_count(k, "n_neighbors")
        n_rows = search.training.n_active - (X is None)
        if k > n_rows and search.training.is_weighted:
            raise ValueError(
                f"kneighbors lists each row once, whatever its sample_weight, so it can find "
                f"{n_rows} here, but n_neighbors = {k}. Pass a lower n_neighbors."
            )
        check_enough(k, n_rows, X is None)
        distances, indices = search.nearest(int(k), return_distance)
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
        check_choice(mode, "mode", GRAPH_MODES)
        distances, indices = self.kneighbors(X, n_neighbors)
        indptr = np.arange(0, indices.size + 1, indices.shape[1])
        found = Neighbors(indptr, distances.ravel(), indices.ravel())
        return as_graph(found, mode, self._runtime.training.n_rows)

    def _default_k(self) -> int:
        return self.n_neighbors

    def _fitted(self) -> Runtime:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)  # builds the tags, which is slow beside a one-row call
        return self._runtime

    def _search(self, X: Any) -> Search:
        """Return the search for some queries, or with None for the training rows."""
        training, encoder, _ = self._fitted()
        holds_gil = training.segments[0].searcher.index.holds_gil
        executor = Executor(1 if holds_gil else self.n_jobs, self.verbose)
        if X is None:
            return Search(training, None, executor)

        def read(part: Any) -> Any:
            if encoder is not None:
                return encoder.encode(part, executor)
            return read_rows(part, training.settings.metric, executor)

        X = self._wrap_like_training(X)
        is_graph = training.settings.metric.name == "precomputed" and sparse.issparse(X)
        queries = Queries(X.shape[0], [(0, read(X))]) if is_graph else in_batches(X, read)
        return Search(training, queries, executor)

    def _wrap_like_training(self, X: Any) -> Any:
        training = self._runtime.training
        check_columns(self, X := wrap(X, training.settings.metric), reset=False)
        if X.shape[1] != training.shape.n_columns:
            raise ValueError("n_features_in_ was changed after fit. Fit again.")
        return X

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> TrainingData:
        """Set every fitted attribute; return the data, whose rows may be the user's own."""
        check_choice(self.algorithm, "algorithm", ALGORITHMS)
        check_count(self.leaf_size, "leaf_size")
        check_n_jobs(self.n_jobs)
        check_flag(self.verbose, "verbose")
        metric = resolve_metric(self.metric, self.p, self.metric_params)
        check_columns(self, X := wrap(X, metric), reset=True)
        schema, executor = None, Executor(self.n_jobs)
        if metric.name == "gower":
            if isinstance(metric.params.get("w"), dict):
                metric.params["w"] = weights_by_position(metric.params["w"], X)
            schema, encoded = Schema.learn(X, _categorical_features(metric), executor)
            rows = side_by_side(schema, encoded)
        else:
            rows = read_rows(X, metric, executor)
        check_training_rows(rows, metric)
        if has_negative_squares(rows, metric):
            raise ValueError(NOT_DEFINITE)
        self.effective_metric_, self.effective_metric_params_ = metric
        self.n_samples_fit_ = n_rows = rows.shape[0]
        targets, outputs = self._learn_targets(y, n_rows)
        data = TrainingData(rows, targets, read_sample_weight(sample_weight, n_rows, rescale=False))
        self._runtime = self._index(data, schema, outputs)
        return data

    def _effective_metric(self) -> Metric:
        """Return the metric, with a copy of its parameters."""
        return resolve_metric(self.effective_metric_, 2, self.effective_metric_params_)

    def _index(self, data: TrainingData, schema: Schema | None, outputs: Any) -> Runtime:
        encoder = None if schema is None else GowerEncoder.of(schema, data)
        gower = encoder and encoder.columns()
        settings = SearchSettings(self._effective_metric(), self.algorithm, gower)
        return Runtime(TrainingSet.build(data, settings, Executor(self.n_jobs)), encoder, outputs)

    def _learn_targets(self, y: Any, n_rows: int) -> tuple[np.ndarray | None, Any]:
        """Return the rows x outputs targets to store, and the value of `Runtime.outputs`."""
        return None, None

    def _save_targets(self, targets: Any) -> np.ndarray | None:
        """Return stored targets as a saved model holds them."""
        return targets

    def _load_targets(self, targets: Any, n_rows: int) -> tuple[np.ndarray | None, Any]:
        """Return what `_learn_targets` did, from saved targets, which it must check."""
        return None, None

    @reads_model
    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if self.__sklearn_is_fitted__():
            training, encoder, _ = self._runtime
            (rows, targets, weights), schema = training.data(), None
            if encoder is not None:
                rows = encoder.with_codes(rows)
                schema = {"categories": encoder.schema.categories, "kinds": encoder.schema.kinds}
            targets = self._save_targets(targets)
            state["_saved"] = {
                "rows": rows,
                "targets": targets,
                "weights": weights,
                "schema": schema,
            }
        return state

    def _migrate(self, state: dict[str, Any], version: int) -> None:
        if "_saved" in state:
            state["_saved"] = saved = dict(state["_saved"])
            saved["targets"] = saved.pop("labels")
            saved["schema"] = None
            if categories := saved.pop("categories"):
                is_empty = np.isnan(saved["rows"]).all(axis=0)
                empty = [at for at in np.flatnonzero(is_empty).tolist() if categories[at] is None]
                kinds = {at: {"kind": "empty"} for at in empty}
                saved["schema"] = {"categories": categories, "kinds": kinds}

    def _check_state(self) -> None:
        """Read the saved arrays as `fit` reads a user's, and leave the arguments of `_index`."""
        saved, metric = self._saved, self._effective_metric()
        rows = read_rows(wrap(saved["rows"], metric), metric, Executor(self.n_jobs))
        if rows.shape != (self.n_samples_fit_, self.n_features_in_):
            raise ValueError(f"its rows have shape {rows.shape}, unlike its attributes.")
        check_training_rows(rows, metric)
        if has_negative_squares(rows, metric):  # earlier releases fitted such a model
            warnings.warn(f"{NOT_DEFINITE} This saved model takes them for 0.", stacklevel=4)
        schema = Schema(**saved["schema"]) if metric.name == "gower" else None
        if schema is not None:
            schema.check(rows.shape[1])
            rows = np.asarray(rows, np.float64)
        targets, outputs = self._load_targets(saved["targets"], rows.shape[0])
        weights = read_sample_weight(saved["weights"], rows.shape[0], rescale=False)
        self._saved = TrainingData(rows, targets, weights), schema, outputs

    def _build_runtime(self) -> Runtime:
        runtime = self._index(*self._saved)
        del self._saved
        return runtime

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


def has_rows(estimator: NeighborsBase) -> bool:
    """Tell whether rows can be added and forgotten, which they cannot in a matrix of distances."""
    return estimator.metric != "precomputed"


class UpdatableNeighbors(NeighborsBase):
    """An estimator whose training rows can come and go."""

    @available_if(has_rows)
    @updates_model
    def forget(self, rows: Any) -> Self:
        """Remove training rows. The result equals a fit on the rest, so later rows move up.

        Parameters
        ----------
        rows : int or array-like
            Their positions, as `kneighbors` gives them, or a mask with a value for each row.

        Returns
        -------
        self
            The estimator.
        """
        training, encoder, _ = self._updatable()
        if not len(positions := read_positions(rows, training.n_rows)):
            return self
        executor = Executor(self.n_jobs)
        training, removed = training.forget(positions, executor, with_rows=encoder is not None)
        encoder = encoder and encoder.forget(removed, training.data)
        return self._update(
            _with_ranges(training, encoder), encoder, self._forget_targets(removed.targets)
        )

    def _add_rows(self, X: Any, y: Any, sample_weight: Any) -> Self:
        (training, encoder, _), executor = self._updatable(), Executor(self.n_jobs)
        X, metric = self._wrap_like_training(X), training.settings.metric
        check_shape((training.n_rows + (n_rows := X.shape[0]), X.shape[1]))
        encoder = encoder and encoder.extend(X, _categorical_features(metric))
        rows = read_rows(X, metric, executor) if encoder is None else encoder.encode(X, executor)
        targets, outputs = self._add_targets(y, n_rows)
        data = TrainingData(rows, targets, read_sample_weight(sample_weight, n_rows, rescale=False))
        encoder = encoder and encoder.add(data)
        return self._update(_with_ranges(training, encoder).add(data, executor), encoder, outputs)

    def _updatable(self) -> Runtime:
        if self._fitted().training.settings.metric.name == "precomputed":
            raise ValueError("The rows of precomputed distances cannot change. Call fit instead.")
        return self._runtime

    def _update(self, training: TrainingSet, encoder: GowerEncoder | None, outputs: Any) -> Self:
        self._runtime, self.n_samples_fit_ = Runtime(training, encoder, outputs), training.n_rows
        return self

    def _add_targets(self, y: Any, n_rows: int) -> tuple[np.ndarray | None, Any]:
        """Return what `_learn_targets` does, for more rows."""
        return None, None

    def _forget_targets(self, targets: Any) -> Any:
        """Return the value of `Runtime.outputs` without the rows that had these stored targets."""
        return self._runtime.outputs


class SupervisedNeighbors(NeighborsBase):
    """An estimator that predicts from the weighted targets of each query's neighbourhood."""

    radius = None  # as on scikit-learn's estimators, which have no use for it either
    weights: Any

    def _k_and_weights(self) -> tuple[int, Any]:
        """Return the checked values of `n_neighbors` and `weights` that predictions use."""
        check_count(k := self._default_k(), "n_neighbors")
        check_weighting(weights := self._default_weights())
        return int(k), weights

    def _default_weights(self) -> Any:
        return self.weights

    def _map_neighborhoods(
        self, search: Search, write: Callable[[Neighborhoods, np.ndarray, int, np.ndarray], None]
    ) -> None:
        """Call `write(neighbourhoods, their entries' distance weights, k, queries' positions)`."""
        (k, weights), training = self._k_and_weights(), search.training
        if search.leaves_one_out or k > training.n_active:
            most = training.largest_k(leave_one_out=search.leaves_one_out)
            check_enough(k, most, search.leaves_one_out)

        def use(positions: np.ndarray, near: Neighborhoods) -> None:
            write(near, distance_weights(near, weights, k), k, positions)

        search.map(training.neighborhoods, weight_needed(weights, k), use, k)


def as_graph(found: Neighbors, mode: str, n_rows: int) -> sparse.csr_matrix | sparse.csr_array:
    """Return a queries x rows CSR matrix of ones or distances, in the type that is configured."""
    values = found.distances if mode == "distance" else np.ones(len(found.indices))
    wants_array = get_config().get("sparse_interface") == "sparray"
    container = sparse.csr_array if wants_array else sparse.csr_matrix
    return container((values, found.indices, found.indptr), (len(found.indptr) - 1, n_rows))


def _categorical_features(metric: Metric) -> Any:
    return metric.params.get("categorical_features", "from_dtype")


def _with_ranges(training: TrainingSet, encoder: GowerEncoder | None) -> TrainingSet:
    return training if encoder is None else training.with_columns(encoder.columns())
