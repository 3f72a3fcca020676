"""Neighbour searches without targets."""

from itertools import pairwise, starmap
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.metaestimators import available_if

from skmini._core.base import reads_model, updates_model
from skmini._core.csr import counts_to_indptr
from skmini._core.validation.parameters import check_choice, check_count, check_number
from skmini.neighbors._base import GRAPH_MODES, UpdatableNeighbors, as_graph, has_rows
from skmini.neighbors._primitives.top_k import Neighbors


class _Unsupervised(UpdatableNeighbors):
    @updates_model
    def fit(self, X: Any, y: Any = None) -> Self:
        """Copy and index the rows.

        Parameters
        ----------
        X : {array-like, data frame, sparse matrix} of shape (n_samples, n_features)
            The rows, or with `metric="precomputed"` the distances between them.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted estimator.
        """
        self._check_own_parameters()
        self._fit(X, None, None)
        return self

    @available_if(has_rows)
    @updates_model
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add rows after the earlier ones. The result equals a fit on all the rows so far.

        Parameters
        ----------
        X : {array-like, data frame, sparse matrix} of shape (n_samples, n_features)
            The new rows.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._add_rows(X, None, None) if self.__sklearn_is_fitted__() else self.fit(X)

    def _check_own_parameters(self) -> None:
        raise NotImplementedError


class NearestNeighbors(_Unsupervised):
    """Find the k nearest rows, or all those within a radius, exactly.

    It takes the parameters of :class:`sklearn.neighbors.NearestNeighbors` and gives its answers.
    Rows at the same distance come in row order.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many rows `kneighbors` finds by default.
    radius : float, default=1.0
        How far `radius_neighbors` looks by default.
    algorithm, leaf_size, metric, p, metric_params, n_jobs, verbose
        As for :class:`~skmini.KNNClassifier`.

    Attributes
    ----------
    effective_metric_, effective_metric_params_, n_features_in_, feature_names_in_, n_samples_fit_
        As for :class:`~skmini.KNNClassifier`.

    Examples
    --------
    >>> from skmini import NearestNeighbors
    >>> search = NearestNeighbors(n_neighbors=2).fit([[0], [1], [3], [7]])
    >>> search.kneighbors([[2.5]])
    (array([[0.5, 1.5]]), array([[2, 1]]))
    >>> search.radius_neighbors([[2.5]], 3, return_distance=False)[0]
    array([0, 1, 2])
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(
            n_neighbors, algorithm, leaf_size, p, metric, metric_params, n_jobs, verbose
        )
        self.radius = radius

    @reads_model
    def radius_neighbors(
        self,
        X: Any = None,
        radius: float | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Find the rows whose distance from each query is at most a radius.

        Parameters
        ----------
        X : {array-like, data frame, sparse matrix} of shape (n_queries, n_features), default=None
            The queries. None finds the other rows around each fitted row.
        radius : float, default=None
            The radius; by default, the estimator's.
        return_distance : bool, default=True
            Whether to return the distances too.
        sort_results : bool, default=False
            Whether each query's rows come nearest first, and not in row order.

        Returns
        -------
        distances : ndarray of shape (n_queries,)
            An array of distances for each query. Only returned if `return_distance` is true.
        indices : ndarray of shape (n_queries,)
            An array of positions among the fitted rows for each query.
        """
        pieces = self._within(X, radius, return_distance, sort_results)
        distances, indices = np.empty((2, sum(len(which) for which, _ in pieces)), object)
        for which, found in pieces:
            indices[which] = _split(found.indices, found.indptr)
            if return_distance:
                distances[which] = _split(found.distances, found.indptr)
        return (distances, indices) if return_distance else indices

    @reads_model
    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: float | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> sparse.csr_matrix | sparse.csr_array:
        """Return the result of `radius_neighbors` as a sparse matrix.

        Parameters
        ----------
        X, radius, sort_results
            As for `radius_neighbors`.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether to store ones or distances.

        Returns
        -------
        sparse matrix of shape (n_queries, n_samples_fit)
            In CSR format; an array if scikit-learn's `sparse_interface` is "sparray".
        """
        check_choice(mode, "mode", GRAPH_MODES)
        pieces = self._within(X, radius, mode == "distance", sort_results)
        positions, parts = zip(*pieces, strict=True)
        indptrs, distances, indices = zip(*parts, strict=True)
        indptr = counts_to_indptr(np.concatenate([np.diff(each) for each in indptrs]))
        found = Neighbors(indptr, np.concatenate(distances), np.concatenate(indices))
        graph = as_graph(found, mode, self._runtime.training.n_rows)
        order = np.concatenate(positions)
        return graph if (order[1:] > order[:-1]).all() else graph[order.argsort()]

    def _within(
        self, X: Any, radius: Any, with_distances: bool, by_distance: bool
    ) -> list[tuple[np.ndarray, Neighbors]]:
        search, radius = self._search(X), self.radius if radius is None else radius
        _check_radius(radius)
        return search.within(float(radius), with_distances, by_distance)

    def _check_own_parameters(self) -> None:
        check_count(self.n_neighbors, "n_neighbors", optional=True)
        if self.radius is not None:
            _check_radius(self.radius)


class KNeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Unsupervised):
    """Turn rows into a sparse graph of their nearest fitted rows.

    It takes the parameters of :class:`sklearn.neighbors.KNeighborsTransformer` and gives its
    answers. In a pipeline it feeds an estimator that has `metric="precomputed"`.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
        Whether to store distances or ones.
    n_neighbors : int, default=5
        How many rows to link each to. With distances there is one more, since a fitted row is its
        own nearest.
    algorithm, leaf_size, metric, p, metric_params, n_jobs, verbose
        As for :class:`~skmini.KNNClassifier`.

    Attributes
    ----------
    effective_metric_, effective_metric_params_, n_features_in_, feature_names_in_, n_samples_fit_
        As for :class:`~skmini.KNNClassifier`.

    Examples
    --------
    >>> from skmini import KNeighborsTransformer
    >>> KNeighborsTransformer(n_neighbors=1).fit_transform([[0], [1], [3]]).toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 2., 0.]])
    """

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(
            n_neighbors, algorithm, leaf_size, p, metric, metric_params, n_jobs, verbose
        )
        self.mode = mode

    @reads_model
    def transform(self, X: Any) -> sparse.csr_matrix | sparse.csr_array:
        """Return the graph that links each row of X to its nearest fitted rows.

        Parameters
        ----------
        X : {array-like, data frame, sparse matrix} of shape (n_queries, n_features)
            The rows.

        Returns
        -------
        sparse matrix of shape (n_queries, n_samples_fit)
            In CSR format, each row nearest first. A distance of 0 is stored.
        """
        self._check_own_parameters()
        return self.kneighbors_graph(X, self.n_neighbors + (self.mode == "distance"), self.mode)

    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_

    def _check_own_parameters(self) -> None:
        check_count(self.n_neighbors, "n_neighbors")
        check_choice(self.mode, "mode", GRAPH_MODES)


def _check_radius(radius: Any) -> None:
    if not (isinstance(radius, float) and radius == np.inf):
        check_number(radius, "radius")


def _split(values: np.ndarray, indptr: np.ndarray) -> np.ndarray:
    """Return an object array with each query's values."""
    views = map(values.__getitem__, starmap(slice, pairwise(indptr.tolist())))
    return np.fromiter(views, object, len(indptr) - 1)
