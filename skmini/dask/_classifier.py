"""A k-NN classifier whose training rows are spread over a cluster."""

from collections.abc import Callable
from functools import partial
from itertools import compress
from typing import Any, NamedTuple, Self

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted

from skmini._core.base import Estimator, reads_model, updates_model
from skmini._core.data.containers import read_column
from skmini._core.data.tables import read_table
from skmini._core.parallel import Executor
from skmini._core.validation.feature_names import check_columns
from skmini._core.validation.parameters import check_choice, check_count, check_n_jobs
from skmini._core.validation.targets import encode_classes, read_sample_weight
from skmini.dask import _shard
from skmini.dask._collections import as_dask_array, join_blocks, lazy_like, partitions
from skmini.neighbors._distances.registry import ALGORITHMS, resolve_metric
from skmini.neighbors._prediction.voting import VotingRule
from skmini.neighbors._prediction.weights import check_weighting, class_multipliers, weight_needed
from skmini.neighbors._search.searcher import SearchSettings
from skmini.neighbors._training import largest_k
from skmini.neighbors._validation import check_enough


class _Placed(NamedTuple):
    shard: Any  # a persisted Delayed, which Dask computes again if its worker is lost
    first_row: int
    codes: np.ndarray  # the position in `classes_` of each of the shard's own classes


class _Runtime(NamedTuple):
    shards: list[_Placed]
    settings: SearchSettings
    class_totals: np.ndarray
    has_whole_weights: bool
    n_columns: int
    n_active: int


class ShardedKNNClassifier(ClassifierMixin, Estimator):
    """`KNNClassifier` for a Dask array that is larger than any one worker.

    Each partition is indexed and searched where it lives. The merged answer equals
    `KNNClassifier`'s, ties included. If a worker is lost, Dask rebuilds its partitions from X's
    source, which must stay readable. A fitted model belongs to its cluster, and cannot be saved.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many neighbours vote.
    weights : str or callable, default="uniform"
        As for `KNNClassifier`.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default="auto"
        A hint about speed, which never changes an answer.
    p : float, default=2
        The power of the Minkowski metric.
    metric : str or callable, default="minkowski"
        Any metric of `KNNClassifier` but "precomputed" and "gower".
    metric_params : dict, default=None
        As for `KNNClassifier`.
    class_weight : dict or "balanced", default=None
        Multiplies each class's votes.
    n_jobs : int, default=1
        The threads of one task. Dask already runs a task on each of a worker's threads.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted classes.
    n_samples_fit_ : int
        The number of training rows.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X was a frame.

    Examples
    --------
    >>> import dask.array as da
    >>> from skmini.dask import ShardedKNNClassifier
    >>> X = da.arange(100, chunks=25)[:, None]
    >>> ShardedKNNClassifier().fit(X, X[:, 0] // 50).predict([[10], [90]])
    array([0, 1])
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        p: float = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        class_weight: Any = None,
        n_jobs: int | None = 1,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.class_weight = class_weight
        self.n_jobs = n_jobs

    @updates_model
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Index each partition on a worker, and wait until all are ready.

        Parameters
        ----------
        X : dask.array.Array or dask.dataframe.DataFrame of shape (n_samples, n_features)
            The rows, as numbers.
        y : Dask array, Dask Series or array-like of shape (n_samples,)
            Their classes.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts. Unlike X and y, it passes through this process.

        Returns
        -------
        self
            The fitted classifier.
        """
        settings = self._check_parameters()
        X = self._read_rows(X, reset=True)
        self.n_samples_fit_ = len(X)
        weights = read_sample_weight(sample_weight, len(X))
        first_rows, shards = _shard.index_partitions(X, y, weights, settings)
        classes, totals, n_active = zip(*dask.compute(*map(_shard.summarize, shards)), strict=True)
        self.classes_, codes = encode_classes(read_column(np.concatenate(classes), "y"))
        own_codes = np.split(codes, np.cumsum(list(map(len, classes)))[:-1])
        placed = list(compress(map(_Placed, shards, first_rows, own_codes), n_active))
        class_totals = np.bincount(codes, np.concatenate(totals))
        are_whole = weights is None or bool((weights == np.rint(weights)).all())
        self._runtime = _Runtime(
            placed, settings, class_totals, are_whole, X.shape[1], sum(n_active)
        )
        self._voting_rule()  # fails now if it is going to
        return self

    @reads_model
    def predict(self, X: Any) -> Any:
        """Return each query's class, as `KNNClassifier.predict` does: a Dask array if X is lazy."""
        winners = self._probabilities(X).argmax(axis=1)
        return lazy_like(X, winners.map_blocks(self.classes_.take, meta=self.classes_[:0]))[0]

    @reads_model
    def predict_proba(self, X: Any) -> Any:
        """Return queries x `classes_` shares of the votes: a Dask array if X is lazy."""
        return lazy_like(X, self._probabilities(X))[0]

    @reads_model
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy. The labels and predictions are gathered in this process."""
        y, predicted, weights = (
            dask.compute(values, traverse=False)[0]
            for values in (y, self.predict(X), sample_weight)
        )
        return accuracy_score(y, predicted, sample_weight=weights)

    @reads_model
    def kneighbors(
        self, X: Any, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Return each query's nearest rows, as `KNNClassifier.kneighbors` does: lazy if X is.

        The indices are positions in the whole training array.
        """
        check_is_fitted(self)
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        executor = Executor(self.n_jobs)
        check_count(k, "n_neighbors")
        check_enough(k, self._runtime.n_active)
        blocks = self._search(
            X,
            lambda placed, queries: placed.shard.nearest(queries, k, placed.first_row, executor),
            partial(_shard.merge_nearest, k=k),
        )
        distances = join_blocks([(n_rows, found[0]) for n_rows, found in blocks], k, np.float64)
        indices = join_blocks([(n_rows, found[1]) for n_rows, found in blocks], k, np.int64)
        return lazy_like(X, distances, indices) if return_distance else lazy_like(X, indices)[0]

    def __getstate__(self) -> dict[str, Any]:
        if self.__sklearn_is_fitted__():
            raise TypeError(
                "A fitted ShardedKNNClassifier lives on its cluster and cannot be saved or copied. "
                "Save the training data, and fit again."
            )
        return super().__getstate__()

    def _check_parameters(self) -> SearchSettings:
        check_count(self.n_neighbors, "n_neighbors")
        check_weighting(self.weights)
        check_choice(self.algorithm, "algorithm", ALGORITHMS)
        check_n_jobs(self.n_jobs)
        metric = resolve_metric(self.metric, self.p, self.metric_params)
        if metric.name in ("gower", "precomputed"):
            raise ValueError(
                f"metric={metric.name!r} needs all the rows at once: use KNNClassifier."
            )
        return SearchSettings(metric, self.algorithm)

    def _voting_rule(self) -> VotingRule:
        totals = self._runtime.class_totals
        if len(self.classes_) != len(totals):
            raise ValueError("classes_ was changed after fit. Fit again.")
        multipliers = class_multipliers(self.class_weight, self.classes_, totals)
        return VotingRule(None, multipliers, self._runtime.has_whole_weights)

    def _probabilities(self, X: Any) -> da.Array:
        check_is_fitted(self)
        self._check_parameters()
        k, executor = self.n_neighbors, Executor(self.n_jobs)
        check_enough(k, largest_k(self._runtime.class_totals.sum()))
        needed = weight_needed(self.weights, k)
        blocks = self._search(
            X,
            lambda each, queries: each.shard.neighborhoods(queries, needed, each.codes, executor),
            partial(_shard.merge_neighborhoods, k=needed),
        )
        rule = k, self.weights, self._voting_rule()
        shares = [(n_rows, _shard.vote(near, *rule)) for n_rows, near in blocks]
        return join_blocks(shares, len(self.classes_), np.float64)

    def _search(
        self, X: Any, ask: Callable[[_Placed, Any], Any], combine: Callable[[list[Any]], Any]
    ) -> list[tuple[int, Any]]:
        """Return each block of queries' length, and its delayed answer merged over the shards."""
        blocks = []
        for _, n_rows, block in partitions(self._read_rows(X, reset=False)):
            queries = dask.delayed(_shard.read_queries)(block, self._runtime.settings)
            answers = [ask(placed, queries) for placed in self._runtime.shards]
            blocks.append((n_rows, _shard.merge_answers(answers, combine)))
        return blocks

    def _read_rows(self, X: Any, *, reset: bool) -> da.Array:
        """Check the columns; return an array of known length, cut into whole rows."""
        if isinstance(X, da.Array):
            sample = np.empty((0, *X.shape[1:]))
        else:
            sample = X._meta if isinstance(X, dd.DataFrame) else X
        table = read_table(sample, min_rows=0)
        check_columns(self, table, reset=reset)
        if not reset and table.n_columns != self._runtime.n_columns:
            raise ValueError("n_features_in_ was changed after fit. Fit again.")
        rows = as_dask_array(X if dask.is_dask_collection(X) else table.to_matrix())
        if not len(rows):
            raise ValueError("X has no rows.")
        return rows.rechunk({1: -1})
