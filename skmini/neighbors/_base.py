"""What the two classifiers share: holding a training set, and answering queries from it."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skmini._core.base import Estimator
from skmini._core.data.columns import Column, read_column
from skmini._core.data.encoding import Vocabulary
from skmini._core.data.schema import Schema
from skmini._core.parallel import Executor
from skmini._core.validation.parameters import check_choice, check_count, check_flag, check_n_jobs
from skmini._core.validation.targets import (
    encode_classes,
    joint_dtype,
    read_sample_weight,
    read_target_columns,
)
from skmini.neighbors._batches import in_batches
from skmini.neighbors._distances.registry import ALGORITHMS, Metric, check_definite, resolve_metric
from skmini.neighbors._prediction.voting import check_enough
from skmini.neighbors._prediction.weights import class_multipliers, vote, votes_needed
from skmini.neighbors._search.searcher import Electorate, Examples
from skmini.neighbors._search.training import TrainingSet
from skmini.neighbors._validation import read_mixed, read_numbers, side_by_side

_VOTES_PER_CHUNK = 1 << 20


class Runtime(NamedTuple):
    training: TrainingSet
    schema: Schema | None  # for Gower's metric


class BaseKNN(MultiOutputMixin, ClassifierMixin, Estimator):
    """A fitted k-NN model. Subclasses say how many neighbours vote, and with what weights."""

    radius = None  # as on KNeighborsClassifier, which has no use for it either
    algorithm: str
    leaf_size: int
    p: float
    metric: Any
    metric_params: dict[str, Any] | None
    class_weight: Any
    n_jobs: int | None
    verbose: bool
    _runtime: Runtime
    _saved: dict[str, Any]  # only in the saved state, where it stands for the index

    def _voting_rule(self) -> tuple[int, Any]:
        """Return the values of `n_neighbors` and `weights` that predictions use."""
        raise NotImplementedError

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
        return self._decode(self._poll(X, winners_only=True))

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
        probabilities = self._poll(X, winners_only=False)
        return probabilities if self.outputs_2d_ else probabilities[0]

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
        winners = self._poll(X, winners_only=True)
        n_queries = len(winners[0])
        weights = read_sample_weight(sample_weight, n_queries)
        return accuracy(winners, self._encode_labels(y, n_queries), weights)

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
        electorate, executor = self._prepare()
        k = self._voting_rule()[0] if n_neighbors is None else n_neighbors
        check_count(k, "n_neighbors")
        queries, _ = self._read_queries(X, executor)
        n_rows = electorate.n_voters - (X is None)
        if k > n_rows and electorate.weights is not None:
            raise ValueError(
                f"kneighbors lists each row once, whatever its sample_weight, so it can find "
                f"{n_rows} here, but n_neighbors = {k}. Pass a lower n_neighbors."
            )
        check_enough(k, n_rows, X is None)
        distances, indices = electorate.all_nearest(queries, int(k), executor, return_distance)
        return (distances, indices) if return_distance else indices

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
        starts = np.arange(0, indices.size + 1, indices.shape[1])
        wants_array = get_config().get("sparse_interface") == "sparray"
        container = sparse.csr_array if wants_array else sparse.csr_matrix
        return container((values, indices.ravel(), starts), (len(indices), self.n_samples_fit_))

    def _poll(self, X: Any, *, winners_only: bool) -> list[np.ndarray]:
        """Return each output's probabilities, or the codes of its most probable classes."""
        electorate, executor = self._prepare()
        k, weights = self._voting_rule()
        queries, n_queries = self._read_queries(X, executor)
        check_enough(k, electorate.most_votes(leave_one_out=X is None), X is None)
        class_weights = self._class_weights(electorate)
        results = [
            np.empty(n_queries, np.int32) if winners_only else np.empty((n_queries, len(classes)))
            for classes in class_weights
        ]

        def work(positions: np.ndarray, chunk: Any, own: np.ndarray | None) -> None:
            for which, voters in electorate.voters(chunk, votes_needed(weights, k), own):
                outputs = vote(voters, k, weights, class_weights)
                for result, shares in zip(results, outputs, strict=True):
                    result[positions[which]] = shares.argmax(axis=1) if winners_only else shares

        electorate.map(work, queries, k, executor, queries_per_vote(class_weights))
        return results

    def _prepare(self) -> tuple[Electorate, Executor]:
        check_is_fitted(self)
        electorate = self._runtime.training.electorate
        return electorate, Executor(1 if electorate.index.holds_gil else self.n_jobs, self.verbose)

    def _read_queries(self, X: Any, executor: Executor) -> tuple[Any, int]:
        if X is None:
            return None, self.n_samples_fit_
        schema, metric = self._runtime.schema, self._metric

        def read(table: Any, check_names: bool = True) -> Any:
            owner, reset = (self, False) if check_names else (BaseEstimator(), True)
            if schema is None:
                return read_numbers(owner, table, metric, executor, reset=reset)
            return side_by_side(
                schema, schema.encode(read_mixed(owner, table, reset=reset), executor)
            )

        queries = in_batches(X, self.n_features_in_, read)
        return queries, queries.shape[0]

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

    def _class_weights(self, electorate: Electorate) -> list[np.ndarray]:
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
        return list(map(class_multipliers, settings, self._classes, electorate.class_totals))

    @property
    def _classes(self) -> list[np.ndarray]:
        return self.classes_ if self.outputs_2d_ else [self.classes_]

    @property
    def _metric(self) -> Metric:
        return Metric(self.effective_metric_, self.effective_metric_params_)

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> Examples:
        """Set every fitted attribute; return the examples, whose rows may be the user's own."""
        self._check_search_parameters()
        metric, executor = (
            resolve_metric(self.metric, self.p, self.metric_params),
            Executor(self.n_jobs),
        )
        self.effective_metric_, self.effective_metric_params_ = metric
        schema = None
        if metric.name == "gower":
            choice = metric.params.get("categorical_features", "from_dtype")
            schema, encoded = Schema.learn(read_mixed(self, X, reset=True), choice, executor)
            rows = side_by_side(schema, encoded)
        else:
            rows = read_numbers(self, X, metric, executor, reset=True)
        self.n_samples_fit_ = n_rows = rows.shape[0]
        columns = read_target_columns(y, n_rows, multi_output=True)
        if metric.name == "precomputed" and n_rows != rows.shape[1]:
            raise ValueError(
                f"With metric='precomputed', fit takes a square matrix of distances between the "
                f"training rows; got shape {rows.shape}."
            )
        check_definite(metric, rows.shape[1])
        classes, codes = zip(*map(encode_classes, columns), strict=True)
        self.outputs_2d_ = len(columns) > 1
        self.classes_: Any = list(classes) if self.outputs_2d_ else classes[0]
        weights = read_sample_weight(sample_weight, n_rows, rescale=False)
        examples = Examples(rows, as_columns(codes), weights)
        self._runtime = self._indexed(examples, schema)
        if self.class_weight is not None:
            self._class_weights(self._runtime.training.electorate)  # fails now if it is going to
        return examples

    def _check_search_parameters(self) -> None:
        check_choice(self.algorithm, "algorithm", ALGORITHMS)
        check_count(self.leaf_size, "leaf_size")
        check_n_jobs(self.n_jobs)
        check_flag(self.verbose, "verbose")

    def _indexer(self, schema: Schema | None) -> partial[Electorate]:
        return partial(
            Electorate,
            metric=self._metric,
            executor=Executor(self.n_jobs),
            algorithm=self.algorithm,
            is_categorical=None if schema is None else schema.is_categorical,
        )

    def _indexed(self, examples: Examples, schema: Schema | None) -> Runtime:
        training = TrainingSet(self._indexer(schema), [examples])
        _ = training.electorate  # the index copies the rows
        return Runtime(training, schema)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if self.__sklearn_is_fitted__():
            training, schema = self._runtime
            categories = None if schema is None else schema.categories
            state["_saved"] = {**training.examples()._asdict(), "categories": categories}
        return state

    def _build_runtime(self) -> Runtime:
        saved = dict(self._saved)
        del self._saved
        categories = saved.pop("categories")
        return self._indexed(Examples(**saved), None if categories is None else Schema(categories))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        name = self.metric if isinstance(self.metric, str) else ""
        with suppress(ValueError):  # fit reports bad parameters
            metric = resolve_metric(self.metric, self.p, self.metric_params)
            tags.input_tags.sparse = metric.takes_sparse
        tags.input_tags.pairwise = tags.input_tags.positive_only = name == "precomputed"
        tags.input_tags.allow_nan = Metric(name, {}).takes_nan
        tags.input_tags.string = name == "gower"
        return tags


def as_columns(codes: Sequence[np.ndarray]) -> np.ndarray:
    """Return each output's class codes as a column of one matrix."""
    return codes[0][:, None] if len(codes) == 1 else np.stack(codes, axis=1)


def queries_per_vote(class_weights: list[np.ndarray]) -> int:
    """Return how many queries' probabilities fit in a small buffer."""
    return max(1, _VOTES_PER_CHUNK // sum(map(len, class_weights)))


def accuracy(winners: list[np.ndarray], truth: list[np.ndarray], weights: Any) -> float:
    """Return the weighted share of the rows whose codes match in every output."""
    return float(np.average(np.equal(winners, truth).all(axis=0), weights=weights))
