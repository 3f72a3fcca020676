"""The recommender as scikit-learn sees it: parameters, validation and ids."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted

from skmini._core.base import Estimator, reads_model, updates_model
from skmini._core.csr import from_scipy
from skmini._core.data.columns import Column
from skmini._core.data.containers import read_column
from skmini._core.data.encoding import Vocabulary
from skmini._core.data.sparse import read_stored
from skmini._core.data.tables import Table
from skmini._core.memory import as_readonly
from skmini._core.parallel import Executor
from skmini._core.validation.feature_names import check_columns
from skmini._core.validation.parameters import check_choice, check_count, check_flag, check_n_jobs
from skmini.recommender import _explanation
from skmini.recommender._data import layout, validation
from skmini.recommender._data.ids import Ids, find_known
from skmini.recommender._data.interactions import Events, Interactions, build_interactions, renumber
from skmini.recommender._data.layout import Layout
from skmini.recommender._data.params import TIME_WEIGHTS, Settings, read_settings
from skmini.recommender._evaluation.hold_out import HeldOut, hold_out_matrix, hold_out_pairs
from skmini.recommender._evaluation.metrics import score_rankings, score_ratings
from skmini.recommender._evaluation.tuning import choose_time_weights
from skmini.recommender._model import Model
from skmini.recommender._primitives.filters import read_filters
from skmini.recommender._similarity.measures import SIMILARITIES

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

    Recommendations are ordered by *relevance*: the sum of weight × preference over the
    `ranking_neighbors` users who liked the most of what the user liked. With `time_col` they answer
    "what next?": the latest items count most, as do what the neighbours chose after those items and
    what is rising.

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
        repeated events add up, a count of 0 is no interaction, `predict` is the relevance and
        `score` is NDCG@10.
    ranking_neighbors : int, "auto" or None, default="auto"
        The most neighbours in a relevance. None is all. "auto" is a third of the users, but from
        100 to 400; with ridge weights it is from 400 for long histories to 1,000 for short ones.
    ranking_weights : {"ridge", "similarity"}, default="ridge"
        Solve for the weights that together best rebuild the user's history, or weigh each
        neighbour by similarity. Ridge ranks better, and takes two or three times as long.
    ranking_shrinkage : float, default=15.0
        Added to the length of a neighbour's history, so that short ones count for less.
    popularity_discount : float, default=1.0
        With similarity weights, the relevance of an item that a share p of all users chose is
        divided by 1 + popularity_discount · p.
    ridge_penalty : float, default=2.5
        With ridge weights, how strongly they are pulled towards 0.
    recency : float or "auto", default="auto"
        With times, the user's n-th latest item has the weight n ** -recency. For this and the next
        four, 0 is off, and with "auto" `fit` chooses from the latest training rows.
    sequence_weight : float or "auto", default="auto"
        With times, how much what the neighbours chose next counts beside all that they chose.
    trend : float or "auto", default="auto"
        With times, a relevance is multiplied by up to (the item's share of the latest events over
        its share of all events) ** trend.
    popularity_weight : float or "auto", default="auto"
        With a trend, how much what is popular lately counts beside the neighbours' choices, for a
        user who is back from a break. It is divided by the length of the user's history.
    repeat_weight : float or "auto", default="auto"
        With times and implicit feedback, how much the user's own items count beside the
        neighbours'. It shows with ``exclude_seen=False``.
    user_col, item_col : int or str, default=0 and 1
        The positions or names of the id columns of a table. Other columns are unused.
    time_col : int or str, default=None
        The position or name of a column of numbers, dates or ISO 8601 text: times on a shared
        clock, or just each user's order. Events at one time have no order.
    n_jobs : int, default=None
        The number of threads. None is every core that the process may use.
    verbose : bool, default=False
        Show a progress bar while predicting and recommending.

    Attributes
    ----------
    ratings_ : scipy.sparse.csr_array of shape (n_users, n_items)
        The ratings or counts, read-only. A stored zero is a rating.
    times_ : ndarray of shape (n_ratings,) or None
        The latest time of each entry of `ratings_`. Dates are in seconds since 1970, in UTC.
    users_ : ndarray of shape (n_users,)
        The sorted ids of its rows.
    items_ : ndarray of shape (n_items,)
        The sorted ids of its columns.
    ranking_neighbors_ : int
        The number that `ranking_neighbors` came to.
    recency_, sequence_weight_, trend_, popularity_weight_, repeat_weight_ : float
        The numbers that those parameters came to, which are 0 without times.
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
    _layout: tuple[Any, ...] | None  # a `Layout`, as plain data
    _has_dates: bool | None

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
        ranking_weights: str = "ridge",
        ranking_shrinkage: float = 15.0,
        popularity_discount: float = 1.0,
        ridge_penalty: float = 2.5,
        recency: float | str = "auto",
        sequence_weight: float | str = "auto",
        trend: float | str = "auto",
        popularity_weight: float | str = "auto",
        repeat_weight: float | str = "auto",
        user_col: int | str = 0,
        item_col: int | str = 1,
        time_col: int | str | None = None,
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
        self.recency = recency
        self.sequence_weight = sequence_weight
        self.trend = trend
        self.popularity_weight = popularity_weight
        self.repeat_weight = repeat_weight
        self.user_col = user_col
        self.item_col = item_col
        self.time_col = time_col
        self.n_jobs = n_jobs
        self.verbose = verbose

    @updates_model
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from a table of (user, item) rows, or from a sparse rating matrix.

        Parameters
        ----------
        X : table of shape (n_ratings, n_columns), or sparse matrix of shape (n_users, n_items)
            Ids are strings, finite numbers or UUIDs. In a sparse matrix without y, each stored
            entry is a rating, and the ids are the row and column numbers. Repeated counts add up.
            Repeated ratings are averaged or, with times, the latest wins.
        y : array-like of shape (n_ratings,), default=None
            The ratings or counts of a table's rows.

        Returns
        -------
        self
            The fitted model.
        """
        settings = self._check_parameters()
        self._from_matrix, self._has_dates = validation.is_matrix(X, y), None
        if self._from_matrix:
            if self.time_col is not None:
                raise ValueError("A rating matrix has no times. Pass a table, or time_col=None.")
            interactions = Interactions(validation.read_matrix(X, settings.is_implicit))
            if not interactions.matrix.nnz:
                raise ValueError(f"The matrix X, of shape {X.shape}, stores no rating.")
            check_columns(self, X, reset=True)
            users, items = (Vocabulary(np.arange(size)) for size in X.shape)
            self._layout = None
        else:
            users, items, events = self._read_first_table(X, y, settings.is_implicit)
            interactions = build_interactions(
                events, (len(users), len(items)), settings.is_implicit
            )
            del events  # which is large
        model = Model(interactions, settings)
        self._store(
            users, items, model.with_settings(choose_time_weights(model, Executor(self.n_jobs)))
        )
        return self

    @updates_model
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add users, items and ratings, as a fit on all the rows would.

        There are two exceptions. Without times, a rating of a known pair replaces the earlier one.
        And what `fit` chose for an "auto" time parameter is kept.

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
        (ids, model), settings = self._runtime, self._check_parameters()
        is_timed = model.interactions.times is not None
        if settings.feedback != model.settings.feedback:
            raise ValueError(f"feedback has changed to {self.feedback!r} since fit. Fit again.")
        if is_timed == (self.time_col is None):
            raise ValueError(f"time_col has changed to {self.time_col!r} since fit. Fit again.")
        kept = [name for name in TIME_WEIGHTS if getattr(settings, name) == "auto" or not is_timed]
        settings = settings._replace(**{name: getattr(model.settings, name) for name in kept})
        if is_matrix := validation.is_matrix(X, y):
            ids.require_matrix_fit()
            matrix = validation.read_matrix(X, settings.is_implicit)
            self.n_features_in_ = max(ids.matrix_width or 0, X.shape[1])
            named = [Column("the matrix", np.arange(size)) for size in X.shape]
        else:
            table, columns = self._read_table(X, min_rows=0)
            named = columns.read_ids(table)
            values = validation.read_values(table, y, settings.is_implicit)
            if y is None:
                layout.refuse_unused_counts(table, columns)
            if is_timed and columns.time is None:
                raise ValueError(f"X lacks the column of times, time_col={self.time_col!r}.")
            times, _ = columns.read_times(table, ids.are_dates)
        users, moved_users, user_codes = ids.users.extend(named[0])
        items, moved_items, item_codes = ids.items.extend(named[1])
        shape = len(users), len(items)
        if is_matrix:
            changes = Interactions(renumber(matrix, user_codes, item_codes, shape))
        else:
            events = Events(user_codes, item_codes, values, times)
            changes = build_interactions(events, shape, settings.is_implicit)
        self._store(users, items, model.updated(changes, (moved_users, moved_items), settings))
        return self

    @updates_model
    def forget(self, users: Any = None, items: Any = None) -> Self:
        """Remove users and items, and leave no trace of them. The result equals a fit on the rest.

        As in `partial_fit`, what `fit` chose for an "auto" time parameter is kept.

        Parameters
        ----------
        users, items : id or array-like of ids, default=None
            Those to remove with all their rows. Unknown ones are ignored. After a fit on a table,
            a user or item that is left without a row goes too.

        Returns
        -------
        self
            The updated model.
        """
        model, ids = self._model(), self._runtime.ids
        is_kept = [~find_known(users, "users", ids.users), ~find_known(items, "items", ids.items)]
        matrix = model.ratings
        rest = model.interactions.keep(
            is_kept[0].repeat(matrix.row_sizes()) & is_kept[1][matrix.indices]
        )
        if not rest.matrix.nnz:
            raise ValueError("Nothing would be left of the model. Delete it, or fit it again.")
        if ids.matrix_width is None:
            is_kept = [rest.matrix.row_sizes() > 0, np.zeros(len(ids.items), bool)]
            is_kept[1][rest.matrix.indices] = True
        kept_users, kept_items = (
            Vocabulary.learn(read_column(known.values[mask], "ids"))[0]
            for known, mask in zip((ids.users, ids.items), is_kept, strict=True)
        )
        self._store(kept_users, kept_items, Model(rest.compress(*is_kept), model.settings))
        return self

    @reads_model
    def predict(self, X: Any) -> np.ndarray:
        """Predict the rating of each (user, item) row, or its relevance if feedback is implicit.

        An unknown user or item gets the best mean or baseline known, or a relevance of 0.

        Parameters
        ----------
        X : table of shape (n_pairs, n_columns)
            The columns that `fit` took, or only those of the ids. After a fit on a matrix, row and
            column numbers.

        Returns
        -------
        ndarray of shape (n_pairs,)
            The predictions.
        """
        model, (table, columns) = self._model(), self._read_table(X)
        rows, items = self._runtime.ids.encode_pairs(*columns.read_ids(table))
        return model.predict(None, rows, items, self._executor())

    @reads_model
    def recommend(
        self,
        users: Any,
        n: int = 10,
        *,
        rank_by: str = "relevance",
        exclude_seen: bool = True,
        items: Any = None,
        exclude: Any = None,
    ) -> dict[str, np.ndarray]:
        """List the best items for each user.

        Parameters
        ----------
        users : id, array-like of ids, dict, list of dicts, pandas object or sparse matrix
            Known users by id, or new users by their histories: ``{item: rating}`` or
            ``{item: (rating, time)}`` dicts, a Series or frame indexed by the item column or, after
            a fit on a matrix, rows with that matrix's columns. New users are numbered from 0.
        n : int, default=10
            The length of a list. It is shorter if there are fewer candidates.
        rank_by : {"relevance", "rating"}, default="relevance"
            "rating" is the textbook order, by predicted rating. Ties go by item id.
        exclude_seen : bool, default=True
            Leave out the items of the user's own history.
        items : array-like of ids, dict or table, default=None
            The only items to consider: one list for everyone, or each user's own, as
            ``{user: items}`` or as (user, item) rows. A user who is not in those gets no list.
            Unknown items are ignored.
        exclude : array-like of ids, dict or table, default=None
            Items to leave out, in the same forms.

        Returns
        -------
        dict of ndarray
            The columns ``user``, ``item``, ``rank`` (from 1), ``score`` and ``fallback``, ready
            for ``pandas.DataFrame``. ``fallback`` marks items that no neighbour backs: unknown
            users, and lists that positive relevances cannot fill, get the most rated items, or
            with a trend those most rated lately. In a list by relevance, their score is 0.
        """
        model = self._model(rank_by)
        check_count(n, "n")
        check_flag(exclude_seen, "exclude_seen")
        ids = self._runtime.ids
        asked = ids.read_users(users)
        filters = read_filters(ids, asked, bool(exclude_seen), items, exclude)
        lists = model.recommend(asked.histories, asked.rows, n, self._executor(), rank_by, filters)
        columns, ranks, scores, is_fallback = lists.flat()
        return {
            "user": asked.ids.repeat(lists.sizes),
            "item": ids.items.values.take(columns),
            "rank": ranks,
            "score": scores,
            "fallback": is_fallback,
        }

    @reads_model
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
        return _explanation.list_neighbors(model, self._runtime.ids, user, n, rank_by)

    @reads_model
    def similar_items(self, items: Any, n: int = 10) -> dict[str, np.ndarray]:
        """List the items that were liked by the same users as each item, the most similar first.

        The similarity is that of relevance, with users and items swapped. Times play no part.

        Parameters
        ----------
        items : id or array-like of ids
            The items. An unknown one gets no list.
        n : int, default=10
            The length of a list. It is shorter if fewer items share a user.

        Returns
        -------
        dict of ndarray
            The columns ``item``, ``similar``, ``rank`` (from 1) and ``score``.
        """
        model, ids = self._model(), self._runtime.ids
        check_count(n, "n")
        asked = ids.read_items(items)
        lists = model.ranker.similar_items(asked, n, self._executor())
        similar, ranks, scores, _ = lists.flat()
        return {
            "item": ids.items.values[asked.repeat(lists.sizes)],
            "similar": ids.items.values[similar],
            "rank": ranks,
            "score": scores,
        }

    @reads_model
    def explain(
        self, user: Any, item: Any, *, rank_by: str = "relevance", by: str = "user"
    ) -> dict[str, np.ndarray]:
        """Split a relevance or predicted rating among the neighbours, or the user's own items.

        Parameters
        ----------
        user : id, dict or sparse matrix of one row
            A known user, or a new user's history. With ``by="item"`` there may be many, in any
            form that `recommend` takes: one for each item.
        item : id
            The item. With ``by="item"`` there may be many: one for each user, or all for one.
        rank_by : {"relevance", "rating"}, default="relevance"
            Explain the score of `recommend`, or the predicted rating.
        by : {"user", "item"}, default="user"
            What to share the score among. "item" names no other user, so it can be shown to one.

        Returns
        -------
        dict of ndarray
            Rows whose ``contribution`` adds up to the relevance or the prediction, the strongest
            for or against first. Ridge weights can make a relevance negative; `recommend` lists
            such an item only as a fallback, with a score of 0.

            By user, each neighbour who rated the item has ``user``, ``similarity``, ``weight``,
            ``rating`` and, for a relevance, their preference from 0 to 1 as ``liking``. What
            `popularity_weight` adds is a row with no user or rating. By item, each pair's rows
            have its ``user`` and ``item``, and one of the user's own items as ``because``.

            A rating also has ``source``, which is "neighbor" or "item" but for a "baseline" row
            and, where the training range cut the prediction short, a "clipping" row. Those have
            None for the neighbour or own item.
        """
        model = self._model(rank_by)
        check_choice(by, "by", ("user", "item"))
        explain = _explanation.explain_by_item if by == "item" else _explanation.explain_by_user
        return explain(model, self._runtime.ids, user, item, rank_by)

    @reads_model
    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return R² of the predicted ratings, or NDCG@10 if feedback is implicit.

        Parameters
        ----------
        X : table of shape (n_ratings, n_columns), or sparse matrix of shape (n_users, n_items)
            Held-out rows. Those whose pair was in training are left out, unless that is all of
            them. Or, without y, users' histories: each is split into five fixed parts, and each
            part is predicted from the other four. A history that equals a training user's is taken
            for that user's, and the part is left out of the model too.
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
        return read_settings(vars(self), SIMILARITIES)

    def _store(self, users: Vocabulary, items: Vocabulary, model: Model) -> None:
        if not model.settings.is_implicit:
            validation.check_scale(model.ratings.data)
        self.users_, self.items_ = as_readonly(users.values), as_readonly(items.values)
        self.ratings_, self.times_ = model.ratings.to_scipy(), model.interactions.times
        self.ranking_neighbors_ = model.settings.count_ranking_neighbors(model.ratings)
        for name in TIME_WEIGHTS:
            setattr(self, f"{name}_", getattr(model.settings, name))
        self._settings = model.settings._asdict()
        names: Any = getattr(self, "feature_names_in_", None)
        positions = Layout(*self._layout) if self._layout and names is not None else [None] * 3
        user, item, time = (at if at is None else names[at] for at in positions)
        width = self.n_features_in_ if self._from_matrix else None
        ids = Ids(
            users, items, model.settings.is_implicit, width, (user, item, time), self._has_dates
        )
        self._runtime = _Runtime(ids, model)

    def _migrate(self, state: dict[str, Any], version: int) -> None:
        state |= dict.fromkeys(TIME_WEIGHTS, "auto") | {"time_col": None}
        if "_settings" in state:
            state["_settings"] = state["_settings"] | dict.fromkeys(TIME_WEIGHTS, 0.0)
            columns = state.pop("_id_columns", None)
            state["_layout"] = None if state["_from_matrix"] else (*columns, None)
            state["times_"] = state["_has_dates"] = None

    def _check_state(self) -> None:
        settings = read_settings(self._settings, SIMILARITIES)
        if "auto" in (getattr(settings, name) for name in TIME_WEIGHTS):
            raise ValueError("its time parameters have not been chosen.")
        is_timed, has_layout = self.times_ is not None, bool(self._layout)
        if is_timed == (self._has_dates is None) or self._from_matrix == has_layout:
            raise ValueError("its attributes disagree about what it was fitted on.")
        validation.check_saved(
            self.users_, self.items_, self.ratings_, self.times_, settings.is_implicit
        )

    def _build_runtime(self) -> _Runtime:
        matrix = from_scipy(read_stored(self.ratings_))
        times = None if self.times_ is None else as_readonly(self.times_)
        model = Model(Interactions(matrix, times), read_settings(self._settings, SIMILARITIES))
        # This also makes the public attributes read-only, since kernels read the same arrays.
        self._store(Vocabulary(self.users_), Vocabulary(self.items_), model)
        return self._runtime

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

    def _read_first_table(
        self, X: Any, y: Any, is_implicit: bool
    ) -> tuple[Vocabulary, Vocabulary, Events]:
        """Record the columns of the table of `fit`; return its users, its items and its rows."""
        table = validation.read_pairs(X)
        check_columns(self, table, reset=True)
        values = validation.read_values(table, y, is_implicit)
        columns = layout.find_layout(table, self.user_col, self.item_col, self.time_col)
        if y is None:
            if not isinstance(self.user_col, str) and self.time_col is None:
                layout.refuse_dense_matrix(table, columns)
            layout.refuse_unused_counts(table, columns)
        self._layout = tuple(columns)
        (users, user_codes), (items, item_codes) = map(Vocabulary.learn, columns.read_ids(table))
        times, self._has_dates = columns.read_times(table, None)
        return users, items, Events(user_codes, item_codes, values, times)

    def _read_table(self, X: Any, min_rows: int = 1) -> tuple[Table, Layout]:
        """Wrap a table of pairs that comes after `fit`, and find its columns."""
        if sparse.issparse(X) and (self._from_matrix or X.shape[-1] != self.n_features_in_):
            raise ValueError(
                "Expected a table of (user, item) rows, not a sparse rating matrix. Convert it "
                "with matrix_to_pairs, or pass it to recommend."
            )
        table = validation.read_pairs(X, min_rows)
        if self._layout is None:
            if table.n_columns == self.n_features_in_ > 3:
                raise ValueError(
                    f"Expected a table of (user, item) rows, but X has the {table.n_columns} "
                    "columns of the rating matrix. Pass the two columns of row and column numbers."
                )
            return table, layout.find_layout(table, self.user_col, self.item_col)
        fitted = Layout(*self._layout)
        is_strict = fitted.time is None and str not in (type(self.user_col), type(self.item_col))
        names = self._runtime.ids.names
        matched = layout.match_layout(table, fitted, names, self.n_features_in_, is_strict)
        if matched is None:
            check_columns(self, table, reset=False)
        return table, matched or fitted

    def _hold_out(
        self, X: Any, y: Any, sample_weight: Any, needs_values: bool, exclude_seen: bool = True
    ) -> Iterable[HeldOut]:
        """Read the ratings that `score` and the scorers test the model on."""
        ids, model = self._runtime
        if validation.is_matrix(X, y):
            return hold_out_matrix(model, ids.read_new_users(X), sample_weight, exclude_seen)
        table, columns = self._read_table(X)
        are_clicks = model.settings.is_implicit or (y is None and not needs_values)
        values = validation.read_values(table, y, are_clicks)
        pairs = columns.read_ids(table)
        return [hold_out_pairs(model, ids, pairs, values, sample_weight, exclude_seen)]
