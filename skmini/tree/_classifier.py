"""The ID3 estimator."""

import operator
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin, clone
from sklearn.utils import Bunch, Tags, check_random_state, estimator_html_repr
from sklearn.utils.validation import check_is_fitted

from skmini._core.base import Estimator, reads_model, updates_model
from skmini._core.data.encoding import Vocabulary
from skmini._core.data.schema import Schema
from skmini._core.locks import lazy_property
from skmini._core.memory import as_readonly
from skmini._core.parallel import Executor
from skmini._core.validation.feature_names import check_columns, column_names
from skmini._core.validation.parameters import check_number
from skmini._core.validation.targets import (
    encode_classes,
    encode_labels,
    read_class_weight,
    read_sample_weight,
    read_target_columns,
)
from skmini.tree import _validation
from skmini.tree._export.description import Description
from skmini.tree._export.formatting import Formatter
from skmini.tree._export.svg import to_svg
from skmini.tree._fitting import fit_tree
from skmini.tree._model.checking import check_row_counts, check_tree
from skmini.tree._model.counts import RowCounts
from skmini.tree._model.predictor import TreePredictor, find_nodes, make_predictor, trace_paths
from skmini.tree._model.pruning import cost_complexity_path
from skmini.tree._model.tree import NO_COLUMN, Tree
from skmini.tree._model.values import Probabilities


class _Runtime:
    """A fitted tree, and what is derived from it when first needed."""

    def __init__(self, description: Description) -> None:
        self.description = description

    @lazy_property
    def predictor(self) -> TreePredictor:
        return make_predictor(self.description.tree, self.description.schema.is_categorical)

    @lazy_property
    def formatter(self) -> Formatter:
        return Formatter(self.description)


class ID3Classifier(ClassifierMixin, Estimator):
    """A decision tree that splits categories by value and numbers by threshold.

    With its defaults it grows Quinlan's textbook ID3 on up to 50 rows, and on more a pruned tree
    with grouped categories and smoothed probabilities. ``pruning=None`` is the textbook at any
    size: each node splits on the column with the highest information gain, with one branch for each
    value, until its rows are of one class or no column separates them.

    Text columns need no encoder, and cells may be missing. A row that matches no branch of a node
    stops there, and gets that node's probabilities.

    Parameters
    ----------
    criterion : {"auto", "entropy", "gain_ratio", "gini"}, default="auto"
        How splits are compared. ``"gain_ratio"`` divides the information gain by the entropy of
        the branches' sizes, among columns of at least average gain. ``"auto"`` is entropy, or
        under automatic pruning a milder gain ratio. Of equal splits, the leftmost column wins.
    categorical_features : {"from_dtype", "all"} or array-like, default="from_dtype"
        The columns that are categories: those of text, categorical or boolean type; all of them;
        or those given by names, positions or a mask. Text is always a category.
    group_categories : bool or "auto", default="auto"
        Let values that behave alike share a branch. ``"auto"`` does so under automatic pruning.
    pruning : {"auto", "pessimistic"} or None, default="auto"
        ``"pessimistic"`` makes a split pay, out of its gain, for the choice of its threshold or
        grouping, and then removes the subtrees that are not expected to lower the error enough.
        ``"auto"`` does that on more than 50 rows, with its own prices, a search for pairs of
        columns that matter only together, and weights that cannot overstate the evidence.
    confidence : float, default=0.25
        The confidence level of pessimistic pruning, above 0 and at most 0.5. Lower prunes more.
    ccp_alpha : float, default=0.0
        The price of a leaf in cost-complexity pruning, which follows pessimistic pruning.
    smoothing : float or "auto", default="auto"
        With ``m``, a node's probabilities are (class counts + m × its parent's) / (rows + m).
        ``"auto"`` is 0, or under automatic pruning 1 + 50 × the training error rate.
    max_depth : int, default=None
        The most tests on the way to a leaf.
    max_leaf_nodes : int, default=None
        The most leaves. A larger tree is grown, and cut back to its best subtree of this size.
    min_samples_split : int or float, default=2
        The fewest rows in a node that is split, or their share of all rows.
    min_samples_leaf : int, float or "auto", default="auto"
        The fewest rows in a branch, or their share of all rows. The rows of a rarer value stay in
        the node, or with ``group_categories`` join another branch. ``"auto"`` is 1, or under
        automatic pruning 2.
    min_weight_fraction_leaf : float, default=0.0
        The smallest share of the total weight in a branch.
    min_impurity_decrease : float, default=0.0
        The least that a split must gain, times its node's share of the total weight.
    max_features : int, float, {"sqrt", "log2"} or None, default=None
        The number or share of columns drawn at each node, among those that vary there. More are
        drawn if none of them can split it.
    class_weight : dict or "balanced", default=None
        Multiplies the weight of each class's rows, and then scales all weights back to their
        former total. It does not affect ``min_samples_*``.
    random_state : int, RandomState or None, default=None
        Seeds the draws of ``max_features``. Nothing else is random.
    n_jobs : int, default=None
        The number of threads. None is every core that the process may use.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels, sorted.
    n_classes_ : int
        The number of classes.
    categories_ : list of ndarray or None
        For each column, its sorted values, or None if it holds numbers.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share of the total fall in impurity.
    tree_ : dict of ndarray
        The nodes in depth-first order. :func:`skmini.tree.export_dict` is easier to read.
    n_features_in_ : int
        The number of columns seen in fit.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they were all text.

    Examples
    --------
    >>> from skmini import ID3Classifier
    >>> X = [["red", 1.0], ["green", 2.0], ["blue", 3.0], ["blue", 5.0]]
    >>> model = ID3Classifier().fit(X, ["stop", "go", "go", "wait"])
    >>> model.predict([["red", 2.5]]).tolist()
    ['stop']
    """

    def __init__(
        self,
        *,
        criterion: str = "auto",
        categorical_features: Any = "from_dtype",
        group_categories: bool | str = "auto",
        pruning: str | None = "auto",
        confidence: float = 0.25,
        ccp_alpha: float = 0.0,
        smoothing: float | str = "auto",
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float | str = "auto",
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_features: float | str | None = None,
        class_weight: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.criterion = criterion
        self.categorical_features = categorical_features
        self.group_categories = group_categories
        self.pruning = pruning
        self.confidence = confidence
        self.ccp_alpha = ccp_alpha
        self.smoothing = smoothing
        self.max_depth = max_depth
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.min_impurity_decrease = min_impurity_decrease
        self.max_features = max_features
        self.class_weight = class_weight
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @updates_model
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree, and prune it.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            Numbers, text, booleans and categories, with or without missing cells.
        y : array-like of shape (n_samples,)
            The classes.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts. Weights that average below 1 are scaled to average 1.

        Returns
        -------
        ID3Classifier
            This estimator.
        """
        _validation.check_parameters(vars(self))
        executor, chosen = self._executor(), self.categorical_features
        keep_sparse = isinstance(chosen, str) and chosen == "from_dtype"
        table = _validation.read_X(X, keep_sparse, is_query=False)
        check_columns(self, table, reset=True)
        schema, features = _validation.encode_features(table, chosen, executor)
        (labels,) = read_target_columns(y, len(features.codes))
        self.classes_, classes = encode_classes(labels)
        self.n_classes_, self.categories_ = len(self.classes_), schema.categories
        self._kinds = schema.kinds

        sample_weight = read_sample_weight(sample_weight, len(classes))
        class_weight = read_class_weight(self.class_weight, self.classes_, classes, sample_weight)
        is_random = self.max_features is not None
        seed = check_random_state(self.random_state).randint(2**31 - 1) if is_random else 0
        weights, parameters = (sample_weight, class_weight), vars(self) | {"seed": seed}
        tree, self._fitted_smoothing, row_counts = fit_tree(
            features, classes, self.n_classes_, *weights, parameters, executor
        )
        self.tree_, self._row_counts = tree._asdict(), row_counts and tuple(row_counts)
        self._is_whole, self._is_binary = _validation.find_whole_columns(features, tree.column)
        (name,) = getattr(y, "columns", [getattr(y, "name", None)])
        self._target_name = name if isinstance(name, str) and name else None
        self._runtime = self._build_runtime()
        return self

    @reads_model
    def predict(self, X: Any) -> np.ndarray:
        """Return each row's most likely class; of equally likely ones, the first.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            Rows with the columns seen in fit.

        Returns
        -------
        ndarray of shape (n_samples,)
            The classes.
        """
        nodes = self._find_nodes(X)
        return self.classes_.take(self._runtime.description.probabilities.most_likely(nodes))

    @reads_model
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the class probabilities of the node in which each row ends.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            Rows with the columns seen in fit.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of ``classes_``.
        """
        nodes = self._find_nodes(X)
        return self._runtime.description.probabilities.of(nodes)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the natural logarithm of :meth:`predict_proba`.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            Rows with the columns seen in fit.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The logarithms, with minus infinity for a probability of 0.
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    @reads_model
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy, for labels of any type.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            Rows with the columns seen in fit.
        y : array-like of shape (n_samples,)
            Their true classes.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts.

        Returns
        -------
        float
            The share of the rows that are predicted correctly.
        """
        nodes = self._find_nodes(X)
        (labels,) = read_target_columns(y, len(nodes))
        classes, _ = Vocabulary.learn(*read_target_columns(self.classes_, len(self.classes_)))
        predicted = self._runtime.description.probabilities.most_likely(nodes)
        weights = read_sample_weight(sample_weight, len(nodes))
        return float(np.average(predicted == encode_labels(labels, classes), weights=weights))

    @reads_model
    def apply(self, X: Any) -> np.ndarray:
        """Return the node in which each row ends: a leaf, or a node with no branch for the row.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            Rows with the columns seen in fit.

        Returns
        -------
        ndarray of shape (n_samples,)
            Node numbers, which count from the root, 0, in depth-first order.
        """
        return self._find_nodes(X)

    @reads_model
    def decision_path(self, X: Any) -> sparse.csr_array:
        """Return the nodes that each row passes through.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            Rows with the columns seen in fit.

        Returns
        -------
        scipy.sparse.csr_array of shape (n_samples, n_nodes)
            1 for each node from the root to the one that :meth:`apply` gives.
        """
        return trace_paths(self._describe().tree, self._find_nodes(X), self._executor())

    @reads_model
    def explain(self, X: Any) -> np.ndarray:
        """Return the rule that decides each row, as text.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            Rows with the columns seen in fit.

        Returns
        -------
        ndarray of str objects, of shape (n_samples,)
            Rules as :func:`skmini.tree.export_rules` words them. For a row that stops before a
            leaf, the last condition says that its value matched no branch.
        """
        nodes, positions = np.unique(self._find_nodes(X), return_inverse=True)
        return np.array(self._runtime.formatter.rules(nodes), dtype=object)[positions]

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """Return the values of ``ccp_alpha`` at which the tree for these data changes.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            As for :meth:`fit`. This estimator is not changed.
        y : array-like of shape (n_samples,)
            The classes.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        sklearn.utils.Bunch
            ``ccp_alphas``, rising from 0, and ``impurities``, those of the pruned trees.
        """
        unpruned = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)
        alphas, impurities = cost_complexity_path(unpruned._describe().tree)
        return Bunch(ccp_alphas=alphas, impurities=impurities)

    @reads_model
    def get_depth(self) -> int:
        """Return the most tests on the way to a leaf."""
        return int(self._describe().tree.depth.max())

    @reads_model
    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        return int(np.count_nonzero(self._describe().tree.column == NO_COLUMN))

    @property
    @reads_model
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the total fall in impurity; all 0 if there is none."""
        tree = self._describe().tree
        gains = tree.gain * tree.weight
        totals = np.bincount(tree.column.clip(0), gains, len(self.categories_))  # leaves gain 0
        return totals / (totals.sum() or 1.0)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    @reads_model
    def _html_repr(self) -> str:
        """Return what a notebook shows: the fitted tree, above scikit-learn's own diagram."""
        picture = f"<div>{to_svg(self._describe())}</div>" if self.__sklearn_is_fitted__() else ""
        return picture + estimator_html_repr(self)

    def _describe(self) -> Description:
        check_is_fitted(self)
        described = self._runtime.description
        if not (
            len(self.classes_) == len(described.classes)
            and self.n_features_in_ == len(described.schema.categories)
            and all(map(operator.is_, map(self.tree_.get, Tree._fields), described.tree))
        ):
            raise ValueError("tree_, classes_ or n_features_in_ was changed after fit. Fit again.")
        return described

    def _find_nodes(self, X: Any) -> np.ndarray:
        schema, executor = self._describe().schema, self._executor()
        table = _validation.read_X(X, schema.is_numeric, is_query=True)
        check_columns(self, table, reset=False)
        queries = _validation.encode_queries(table, schema, executor)
        return find_nodes(self._runtime.predictor, queries, executor)

    def _executor(self) -> Executor:
        return Executor(self.n_jobs, self.verbose)

    def _migrate(self, state: dict[str, Any], version: int) -> None:
        state["max_leaf_nodes"] = None
        if "tree_" in state:
            state["_kinds"] = {}
            state |= dict.fromkeys(["_target_name", "_row_counts", "_is_whole", "_is_binary"])

    def _check_state(self) -> None:
        n_classes, n_columns = len(self.classes_), len(self.categories_)
        schema = Schema(self.categories_, self._kinds)
        schema.check(self.n_features_in_)
        check_tree(Tree(**self.tree_), schema, n_classes)
        if self._row_counts is not None:
            check_row_counts(RowCounts(*self._row_counts), len(self.tree_["parent"]), n_classes)
        check_number(self._fitted_smoothing, "smoothing")
        names, masks = column_names(self), (self._is_whole, self._is_binary)
        if not (
            self.classes_.shape == (self.n_classes_,)
            and all(each is None or len(each) == n_columns for each in (names, *masks))
        ):
            raise ValueError("its attributes disagree about the number of classes or of columns.")

    def _build_runtime(self) -> _Runtime:
        *arrays, weight_unit = Tree(**self.tree_)
        tree = Tree._make([*map(as_readonly, arrays), float(weight_unit)])
        self.tree_ = tree._asdict()  # which nobody can now change under a kernel
        probabilities = Probabilities(tree, len(self.classes_), float(self._fitted_smoothing))
        description = Description(
            tree,
            probabilities,
            Schema(self.categories_, self._kinds),
            column_names(self),
            self.classes_,
            self._target_name,
            RowCounts(*self._row_counts) if self._row_counts else None,
            self._is_whole,
            self._is_binary,
        )
        return _Runtime(description)
