"""The recommender as scikit-learn sees it: parameters, validation and ids."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted

from skmini._core.base import Estimator, updates_model
from skmini._core.csr import make_csr
from skmini._core.data.columns import Column
from skmini._core.data.encoding import Vocabulary
from skmini._core.data.tables import Table
from skmini._core.parallel import Executor
from skmini._core.validation.feature_names import check_columns
from skmini._core.validation.parameters import check_choice, check_count, check_flag, check_n_jobs
from skmini._core.validation.targets import read_sample_weight
from skmini.recommender import _explanation
from skmini.recommender._data import validation as _inputs
from skmini.recommender._data.ids import Ids
from skmini.recommender._data.interactions import (
    build_interactions,
    renumber,
)
from skmini.recommender._data.params import Settings, read_settings
from skmini.recommender._evaluation.hold_out import HeldOut, hold_out_rows
from skmini.recommender._evaluation.metrics import score_rankings, score_ratings
from skmini.recommender._model import Model

RANK_BY = ("relevance", "rating")


class _Runtime(NamedTuple):
    ids: Ids
    model: Model


class UserCFRecommender(RegressorMixin, Estimator):
    """Predict ratings and recommend items from the ratings of similar users.

    A predicted rating is::

        b(u, i) + Σ s · (r(v, i) − b(v, i)) / (damping + Σ s)

    clipped to the training range, where b is the centre and the sums run over the `n_neighbors`
    most similar other users v who rated the item and have a similarity s > 0.

    Recommendations are ordered by *relevance*: the sum of weight × liking over the
    `ranking_neighbors` users who chose the most similar items.

    Parameters
    ----------
    n_neighbors : int or None, default=40
        The most neighbours in a predicted rating, with ties by id. None is all.
    similarity : {"cosine", "pearson", "msd", "jaccard"}, default="cosine"
        How two users' centred ratings are compared. Cosine takes its norms over whole profiles.
        Pearson's correlation and MSD, 1 / (1 + mean squared difference), use the shared items.
        Jaccard is shared items over all their items.
    center : {"baseline", "mean", "zscore"} or None, default="baseline"
        The centre b: the global mean plus a user and an item bias, the user's mean, that mean
        with residuals in units of each user's standard deviation, or 0.
    damping : float, default=0.15
        Pulls a prediction with little support towards b. Use 0 with ``center=None``.
    shrinkage : float, default=25.0
        A similarity from n shared items is multiplied by n / (n + shrinkage).
    bias_penalty : float, default=3.0
        Each bias of the baseline is fitted as if it had this many more ratings, all unbiased.
    min_overlap : int, default=1
        Users who share fewer items are not neighbours, for ratings or for relevance.
    min_neighbors : int, default=1
        With fewer neighbours, a predicted rating is the best mean or baseline known.
    feedback : {"explicit", "implicit"}, default="explicit"
        Whether the values are ratings, or clicks and counts. With "implicit", y may be left out,
        a count of 0 is no interaction, `predict` is the relevance and `score` is NDCG@10.
    ranking_neighbors : int, "auto" or None, default="auto"
        The most neighbours in a relevance. None is all. "auto" is a third of the users, but from
        100 to 400; with ridge weights it is 1,000.
    ranking_weights : {"similarity", "ridge"}, default="similarity"
        Weigh each neighbour by similarity, or solve for the weights that together best rebuild
        the user's history. Ridge ranks better, and takes some 5 to 20 times as long.
    ranking_shrinkage : float, default=8.0
        Added to the length of a neighbour's history, so that short ones count for less.
    popularity_discount : float, default=1.0
        With similarity weights, the relevance of an item that a share p of all users chose is
        divided by 1 + popularity_discount · p.
    ridge_penalty : float, default=2.5
        With ridge weights, how strongly they are pulled towards 0.
    user_col, item_col : int or str, default=0 and 1
        The positions or names of the id columns of a table. Other columns are unused.
    n_jobs : int, default=None
        The number of threads. None is every core that the process may use.
    verbose : bool, default=False
        Show a progress bar while predicting and recommending.

    Attributes
    ----------
    ratings_ : scipy.sparse.csr_array of shape (n_users, n_items)
        The ratings. A stored zero is a rating.
    users_ : ndarray of shape (n_users,)
        The sorted ids of its rows.
    items_ : ndarray of shape (n_items,)
        The sorted ids of its columns.
    ranking_neighbors_ : int
        The number that `ranking_neighbors` came to.
    n_features_in_ : int
        The number of columns that `fit` saw.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they had any.

    See Also
    --------
    skmini.recommender.UserKFold : Folds that leave every user a history.
    skmini.recommender.make_ranking_scorer : NDCG and other measures of the lists.

    Examples
    --------
    >>> from skmini import UserCFRecommender
    >>> X = [["ann", "Alien"], ["ann", "Brazil"], ["bob", "Alien"], ["bob", "Casino"]]
    >>> model = UserCFRecommender().fit(X, [5, 3, 4, 5])
    >>> model.recommend("ann")["item"].tolist()
    ['Casino']
    >>> model.explain("ann", "Casino")["user"].tolist()
    ['bob']
    """

    n_features_in_: int

    def __init__(
        self,
        n_neighbors: int | None = 40,
        *,
        similarity: str = "cosine",
        center: str | None = "baseline",
        damping: float = 0.15,
        shrinkage: float = 25.0,
        bias_penalty: float = 3.0,
        min_overlap: int = 1,
        min_neighbors: int = 1,
        feedback: str = "explicit",
        ranking_neighbors: int | str | None = "auto",
        ranking_weights: str = "similarity",
        ranking_shrinkage: float = 8.0,
        popularity_discount: float = 1.0,
        ridge_penalty: float = 2.5,
        user_col: int | str = 0,
        item_col: int | str = 1,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.similarity = similarity
        self.center = center
        self.damping = damping
        self.shrinkage = shrinkage
        self.bias_penalty = bias_penalty
        self.min_overlap = min_overlap
        self.min_neighbors = min_neighbors
        self.feedback = feedback
        self.ranking_neighbors = ranking_neighbors
        self.ranking_weights = ranking_weights
        self.ranking_shrinkage = ranking_shrinkage
        self.popularity_discount = popularity_discount
        self.ridge_penalty = ridge_penalty
        self.user_col = user_col
        self.item_col = item_col
        self.n_jobs = n_jobs
        self.verbose = verbose

    @updates_model
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from a table of (user, item) rows, or from a sparse rating matrix.

        Parameters
        ----------
        X : table of shape (n_ratings, n_columns), or sparse matrix of shape (n_users, n_items)
            Ids are strings or finite numbers. In a sparse matrix without y, each stored entry is
            a rating, and the ids are the row and column numbers. Repeated pairs are averaged.
        y : array-like of shape (n_ratings,), default=None
            The ratings or counts of a table's rows.

        Returns
        -------
        self
            The fitted model.
        """
        settings = self._check_parameters()
        self._from_matrix = _inputs.is_matrix(X, y)
        if self._from_matrix:
            ratings = _inputs.read_matrix(X, settings.is_implicit)
            if not ratings.nnz:
                raise ValueError(f"The matrix X, of shape {X.shape}, stores no rating.")
            check_columns(self, X, reset=True)
            users, items = (Vocabulary(np.arange(size)) for size in ratings.shape)
        else:
            table = _inputs.read_pairs(X)
            check_columns(self, table, reset=True)
            values = _inputs.read_values(table, y, settings.is_implicit)
            self._id_columns = _inputs.find_id_columns(table, self.user_col, self.item_col)
            if y is None and not isinstance(self.user_col, str):
                _inputs.refuse_dense_matrix(table, self._id_columns)
            (users, rows), (items, columns) = map(Vocabulary.learn, self._read_ids(table))
            ratings = build_interactions(rows, columns, values, (len(users), len(items))).matrix
        self._store(users, items, Model(ratings, settings))
        return self

    @updates_model
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add users, items and ratings. The result equals a fit on all the ratings.

        A rating of a known pair replaces the earlier one.

        Parameters
        ----------
        X : table of shape (n_ratings, n_columns), or sparse matrix
            As in `fit`. A matrix may follow only a fit on a matrix, and may have grown since.
        y : array-like of shape (n_ratings,), default=None
            The ratings or counts of a table's rows.

        Returns
        -------
        self
            The updated model.
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y)
        settings = self._check_parameters()
        if settings.feedback != self._runtime.model.settings.feedback:
            raise ValueError(f"feedback has changed to {self.feedback!r} since fit. Fit again.")
        ids, model = self._runtime
        if is_matrix := _inputs.is_matrix(X, y):
            ids.require_matrix_fit()
            matrix = _inputs.read_matrix(X, settings.is_implicit)
            self.n_features_in_ = max(self.n_features_in_, X.shape[1])
            named = [Column("the matrix", np.arange(size)) for size in X.shape]
        else:
            table = self._read_table(X, min_rows=0)
            named = self._read_ids(table)
            values = _inputs.read_values(table, y, settings.is_implicit)
        users, moved_users, rows = ids.users.extend(named[0])
        items, moved_items, columns = ids.items.extend(named[1])
        shape = len(users), len(items)
        if is_matrix:
            changes = renumber(matrix, rows, columns, shape)
        else:
            changes = build_interactions(rows, columns, values, shape).matrix
        self._store(users, items, model.updated(changes, (moved_users, moved_items), settings))
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Predict the rating of each (user, item) row, or its relevance if feedback is implicit.

        An unknown user or item gets the best mean or baseline known, or a relevance of 0.

        Parameters
        ----------
        X : table of shape (n_pairs, n_columns)
            The columns that `fit` took; after a fit on a matrix, row and column numbers.

        Returns
        -------
        ndarray of shape (n_pairs,)
            The predictions.
        """
        model = self._model()
        rows, items = self._runtime.ids.encode_pairs(*self._read_ids(self._read_table(X)))
        return model.predict(None, rows, items, self._executor())

    def recommend(
        self,
        users: Any,
        n: int = 10,
        *,
        rank_by: str = "relevance",
        exclude_seen: bool = True,
        items: Any = None,
    ) -> dict[str, np.ndarray]:
        """List the best items for each user.

        Parameters
        ----------
        users : id, array-like of ids, dict, list of dicts or sparse matrix
            Known users by id, or new users by their histories: ``{item: rating}`` dicts or, after
            a fit on a matrix, rows with that matrix's columns. New users are numbered from 0.
        n : int, default=10
            The length of a list. It is shorter if there are fewer candidates.
        rank_by : {"relevance", "rating"}, default="relevance"
            "rating" is the textbook order, by predicted rating. Ties go by item id.
        exclude_seen : bool, default=True
            Leave out the items of the user's own history.
        items : array-like of ids, default=None
            The only items to consider. Unknown ones are ignored.

        Returns
        -------
        dict of ndarray
            The columns ``user``, ``item``, ``rank`` (from 1), ``score`` and ``fallback``, ready
            for ``pandas.DataFrame``. ``fallback`` marks items that no neighbour backs: unknown
            users, and lists that positive relevances cannot fill, get the most rated items. In a
            list by relevance, their score is 0.
        """
        model = self._model(rank_by)
        check_count(n, "n")
        check_flag(exclude_seen, "exclude_seen")
        histories, rows, ids = self._runtime.ids.read_users(users)
        allowed = None if items is None else self._runtime.ids.mark_items(items)
        lists = model.recommend(
            histories, rows, n, self._executor(), rank_by, bool(exclude_seen), allowed
        )
        columns, ranks, scores, is_fallback = lists.flat()
        return {
            "user": ids.repeat(lists.sizes),
            "item": self.items_.take(columns),
            "rank": ranks,
            "score": scores,
            "fallback": is_fallback,
        }

    def similar_users(
        self, user: Any, n: int = 10, *, rank_by: str = "relevance"
    ) -> dict[str, np.ndarray]:
        """List a user's nearest neighbours, the most similar first.

        Parameters
        ----------
        user : id, dict or sparse matrix of one row
            A known user, or a new user's history. An unknown id has no neighbours.
        n : int, default=10
            The most neighbours to list. For relevance there are at most `ranking_neighbors`.
        rank_by : {"relevance", "rating"}, default="relevance"
            The neighbours behind recommendations, or those behind predicted ratings.

        Returns
        -------
        dict of ndarray
            The columns ``user``, ``similarity`` and ``weight``. For ratings, the weight is the
            similarity, which each prediction scales by its own total.
        """
        model = self._model(rank_by)
        check_count(n, "n")
        history, rows = self._runtime.ids.read_one_user(user)
        neighbors = _explanation.list_neighbors(model, history, rows, n, rank_by)
        return neighbors | {"user": self.users_[neighbors["user"]]}

    def explain(self, user: Any, item: Any, *, rank_by: str = "relevance") -> dict[str, np.ndarray]:
        """Split an item's relevance or predicted rating into what each neighbour contributed.

        Parameters
        ----------
        user : id, dict or sparse matrix of one row
            A known user, or a new user's history.
        item : id
            The item.
        rank_by : {"relevance", "rating"}, default="relevance"
            Explain the score of `recommend`, or the predicted rating.

        Returns
        -------
        dict of ndarray
            A row for each neighbour who rated the item, the strongest for or against it first,
            with the columns ``user``, ``similarity``, ``weight``, ``rating`` and
            ``contribution``. The contributions add up to the relevance or the prediction. Ridge
            weights can make a relevance negative; `recommend` lists such an item only as a
            fallback, with a score of 0. A relevance also has ``liking``.
            A rating also has ``source``, which is "neighbor" but for a "baseline" row and, where
            the training range cut the prediction short, a "clipping" row; their user is None.
        """
        model = self._model(rank_by)
        history, rows = self._runtime.ids.read_one_user(user)
        column = self._runtime.ids.read_one_item(item)
        if rank_by == "relevance":
            neighbors = _explanation.explain_relevance(model, history, rows, column)
            return neighbors | {"user": self.users_[neighbors["user"]]}
        neighbors, terms = _explanation.explain_rating(model, history, rows, column)
        return _explanation.add_terms(neighbors | {"user": self.users_[neighbors["user"]]}, terms)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return R² of the predicted ratings, or NDCG@10 if feedback is implicit.

        Parameters
        ----------
        X : table of shape (n_ratings, n_columns), or sparse matrix of shape (n_users, n_items)
            Held-out rows; or, without y, users' histories. Each history is dealt into five fixed
            parts, and each part is predicted from the other four. A history that equals a
            training user's is taken for that user's, and the part is left out of the model too.
        y : array-like of shape (n_ratings,), default=None
            The ratings or counts of a table's rows.
        sample_weight : array-like, default=None
            A weight for each row of X. In NDCG, a user counts by the mean of their rows' weights.

        Returns
        -------
        float
            The score. Higher is better.
        """
        is_implicit = self._model().settings.is_implicit
        parts = self._hold_out(X, y, sample_weight, needs_values=True)
        if is_implicit:
            return score_rankings(parts, "ndcg", 10, self._executor())
        return score_ratings(parts, "r2", self._executor())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.categorical = True
        tags.regressor_tags.poor_score = True
        tags.target_tags.required = self.feedback != "implicit"
        return tags

    def _check_parameters(self) -> Settings:
        check_n_jobs(self.n_jobs)
        check_flag(self.verbose, "verbose")
        return read_settings(self)

    def _store(self, users: Vocabulary, items: Vocabulary, model: Model) -> None:
        if not model.settings.is_implicit:
            _inputs.check_scale(model.ratings.data)
        self.users_, self.items_ = users.values, items.values
        self.ratings_ = model.ratings.to_scipy()
        self.ranking_neighbors_ = model.settings.count_ranking_neighbors(len(users))
        self._settings = model.settings._asdict()
        self._runtime = self._make_runtime(users, items, model)

    def _build_runtime(self) -> _Runtime:
        saved = self.ratings_
        ratings = make_csr(saved.indptr, saved.indices, saved.data, len(self.items_))
        model = Model(ratings, Settings(**self._settings))
        return self._make_runtime(Vocabulary(self.users_), Vocabulary(self.items_), model)

    def _make_runtime(self, users: Vocabulary, items: Vocabulary, model: Model) -> _Runtime:
        width = self.n_features_in_ if self._from_matrix else None
        return _Runtime(Ids(users, items, model.settings.is_implicit, width), model)

    def _model(self, rank_by: str = "relevance") -> Model:
        """Return the fitted model, if it can answer in these terms."""
        check_is_fitted(self)
        check_choice(rank_by, "rank_by", RANK_BY)
        if rank_by == "rating" and self._runtime.model.settings.is_implicit:
            raise ValueError("With feedback='implicit' there are no ratings, only relevance.")
        return self._runtime.model

    def _executor(self) -> Executor:
        check_n_jobs(self.n_jobs)
        return Executor(self.n_jobs, self.verbose)

    def _read_table(self, X: Any, min_rows: int = 1) -> Table:
        """Wrap a table of pairs that comes after `fit`."""
        if sparse.issparse(X) and (self._from_matrix or X.shape[-1] != self.n_features_in_):
            raise ValueError(
                "Expected a table of (user, item) rows, not a sparse rating matrix. Convert it "
                "with matrix_to_pairs, or pass it to recommend."
            )
        table = _inputs.read_pairs(X, min_rows)
        if not self._from_matrix:
            check_columns(self, table, reset=False)
        elif table.n_columns == self.n_features_in_ > 3:
            raise ValueError(
                f"Expected a table of (user, item) rows, but X has the {table.n_columns} columns "
                "of the rating matrix. Pass the two columns of row and column numbers."
            )
        return table

    def _read_ids(self, table: Table) -> list[Column]:
        if self._from_matrix:
            positions = _inputs.find_id_columns(table, self.user_col, self.item_col)
        else:
            positions = self._id_columns
        return [_inputs.check_ids(table.column(position)) for position in positions]

    def _hold_out(
        self, X: Any, y: Any, sample_weight: Any, *, needs_values: bool
    ) -> Iterable[HeldOut]:
        """Read the ratings that `score` and the scorers test the model on."""
        ids, model = self._runtime
        if _inputs.is_matrix(X, y):
            matrix = model.without_zero_counts(ids.read_new_users(X))
            weights = _read_weights(sample_weight, matrix.n_rows)
            if not weights[matrix.row_sizes() > 0].any():
                raise ValueError(f"The matrix X, of shape {X.shape}, stores no rating to score.")
            return hold_out_rows(model, matrix, weights)
        table = self._read_table(X)
        are_clicks = model.settings.is_implicit or (y is None and not needs_values)
        values = _inputs.read_values(table, y, are_clicks)
        weights = _read_weights(sample_weight, table.n_rows)
        users, items = self._read_ids(table)
        rows, codes = ids.encode_pairs(users, items)
        codes = np.where(codes >= 0, codes, -1 - Vocabulary.learn(items)[1])
        return [HeldOut(model, None, rows, codes, values, weights).keep(weights > 0)]


def _read_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    weights = read_sample_weight(sample_weight, n_rows)
    return np.ones(n_rows) if weights is None else weights
