"""Chooses the number of neighbours and their weights from one search for each fold."""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from numbers import Integral
from typing import Any, Self

import numpy as np

from skmini._core.base import updates_model
from skmini._core.validation.parameters import check_count
from skmini.neighbors._base import BaseKNN
from skmini.neighbors._classifier import KNNClassifier
from skmini.neighbors._prediction.weights import check_weighting
from skmini.neighbors._scoring import Candidate, Fold
from skmini.neighbors._search.searcher import Examples

_SEARCH_PARAMETERS = (
    "algorithm", "leaf_size", "p", "metric", "metric_params", "class_weight", "n_jobs", "verbose",
)  # fmt: skip
_FITTED = (
    "classes_", "outputs_2d_", "n_features_in_", "n_samples_fit_", "effective_metric_",
    "effective_metric_params_", "_runtime",
)  # fmt: skip


class KNNClassifierCV(BaseKNN):
    """A k-nearest-neighbours classifier that chooses `n_neighbors` and `weights` itself.

    The scores equal those of :class:`~sklearn.model_selection.GridSearchCV` over
    :class:`KNNClassifier`, but each fold is searched once, for the largest k. Predictions use the
    best candidate and all the training rows.

    Parameters
    ----------
    n_neighbors : int or list of int, default=30
        The values of k to try, or the largest, for all from 1 up. A k above the number of a fold's
        training rows scores NaN. So does, with a warning, a candidate that fails on some fold.
    weights : list of str or callable, default=("uniform", "distance")
        The weightings to try, or just one. See :class:`KNNClassifier`.
    cv : int, splitter or iterable of splits, default=None
        The folds, as for `GridSearchCV`. None is exact leave-one-out, scored once on the pooled
        predictions.
    scoring : str or callable, default=None
        One scikit-learn scorer or its name. None is accuracy; under leave-one-out, each row counts
        in it by its class's `class_weight`.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default="auto"
        As for :class:`KNNClassifier`.
    leaf_size : int, default=30
        As for :class:`KNNClassifier`.
    p : float, default=2
        As for :class:`KNNClassifier`.
    metric : str or callable, default="minkowski"
        As for :class:`KNNClassifier`.
    metric_params : dict, default=None
        As for :class:`KNNClassifier`.
    class_weight : dict, list of dicts or "balanced", default=None
        As for :class:`KNNClassifier`.
    n_jobs : int, default=None
        The number of threads. None is every core that the process may use.
    verbose : bool, default=False
        Whether searches show a progress bar.

    Attributes
    ----------
    best_params_ : dict
        The `n_neighbors` and `weights` with the highest mean score; the first, if several have it.
    best_score_ : float
        That score.
    best_index_ : int
        That candidate's position in `cv_results_`.
    cv_results_ : dict
        Arrays with an entry for each candidate, under `GridSearchCV`'s keys. A fold's time is
        divided equally among the candidates.
    n_splits_ : int
        The number of folds; 1 for leave-one-out.
    classes_ : ndarray of shape (n_classes,), or a list of one for each output
        The classes, sorted. The other attributes of :class:`KNNClassifier` are there too.

    See Also
    --------
    skmini.neighbors.plot_k_scores : Plots the scores against k.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skmini import KNNClassifierCV
    >>> model = KNNClassifierCV(n_neighbors=[1, 19, 99]).fit(*load_iris(return_X_y=True))
    >>> model.best_params_
    {'n_neighbors': 19, 'weights': 'uniform'}
    """

    def __init__(
        self,
        n_neighbors: int | Sequence[int] = 30,
        *,
        weights: Any = ("uniform", "distance"),
        cv: Any = None,
        scoring: Any = None,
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
        self.cv = cv
        self.scoring = scoring
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.verbose = verbose

    @updates_model
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Score every candidate, and index all the rows for the best.

        Parameters
        ----------
        X : {array-like, data frame, sparse matrix} of shape (n_samples, n_features)
            The rows, or with `metric="precomputed"` the distances between them.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Their classes.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts, in the votes and in the scores, if the scorer takes
            `sample_weight`. A row is left out with all of its weight.
        groups : array-like of shape (n_samples,), default=None
            Each row's group, for a splitter such as `GroupKFold`.

        Returns
        -------
        self
            The fitted classifier.
        """
        candidates, scorer = self._candidates(), self._scorer()
        if groups is not None and self.cv is None:
            raise ValueError("Leave-one-out ignores groups. Pass a cv such as GroupKFold().")
        examples = self._fit(X, y, sample_weight)
        self._search(candidates, scorer, self._folds(examples, X, groups))
        return self

    def _voting_rule(self) -> tuple[int, Any]:
        return self.best_params_["n_neighbors"], self.best_params_["weights"]

    def _candidates(self) -> list[Candidate]:
        counts, weightings = self.n_neighbors, self.weights
        if isinstance(counts, Integral) or not np.iterable(counts):
            check_count(counts, "n_neighbors")
            counts = range(1, int(counts) + 1)
        if isinstance(weightings, str) or not np.iterable(weightings):
            weightings = [weightings]
        candidates = []
        for k, weights in product(counts, weightings):
            check_count(k, "n_neighbors")
            check_weighting(weights)
            candidates.append({"n_neighbors": int(k), "weights": weights})
        if not candidates:
            raise ValueError("n_neighbors and weights must each list at least one value.")
        return candidates

    def _scorer(self) -> Callable[..., float] | None:
        """Return the scorer, or None for accuracy, which class codes give sooner."""
        if not (isinstance(self.scoring, str | None) or callable(self.scoring)):
            raise ValueError(f"scoring must be one scorer or its name; got {self.scoring!r}.")
        if self.scoring in (None, "accuracy"):
            return None
        from sklearn.metrics import check_scoring

        return check_scoring(KNNClassifier(), self.scoring)

    def _search(self, candidates: list[Candidate], scorer: Any, folds: Iterator[Fold]) -> None:
        """Score each candidate on each fold, and record the results. A failure scores NaN."""
        scores, fit_times, score_times, has_ignored_weights = [], [], [], False
        errors: list[Exception] = []
        start = time.perf_counter()
        for fold in folds:
            fitted = time.perf_counter()
            scores.append(fold.score_all(candidates, scorer, errors))
            has_ignored_weights |= fold.has_ignored_weights
            fit_times.append(fitted - start)
            score_times.append((start := time.perf_counter()) - fitted)

        self._check_scores(np.array(scores), errors)
        self._record(candidates, np.array(scores), {"fit": fit_times, "score": score_times})
        if errors:
            message = f"Scoring failed {len(errors)} time(s), so some candidates score NaN."
            warnings.warn(f"{message} The first error was {errors[0]!r}", stacklevel=3)
        if has_ignored_weights:
            message = f"The scoring {scorer} does not support sample_weight, so every held-out row"
            warnings.warn(f"{message} counted once in the scores.", stacklevel=3)

    def _check_scores(self, scores: np.ndarray, errors: list[Exception]) -> None:
        """Refuse folds x candidates scores from which no candidate can be chosen."""
        if not len(scores):
            raise ValueError(
                "cv gave no splits. If it is a generator, an earlier fit may have used it up: pass "
                "the splitter itself, or a list of its splits."
            )
        if not np.isnan(scores.mean(axis=0)).all():
            return
        problem = f"No candidate could be scored on {self.n_samples_fit_} sample(s)"
        if errors:
            raise ValueError(f"{problem}. The first error was {errors[0]!r}") from errors[0]
        raise ValueError(
            f"{problem}: every k is above a fold's number of training rows, or the scorer gave "
            "NaN. Lower n_neighbors."
        )

    def _folds(self, examples: Examples, X: Any, groups: Any) -> Iterator[Fold]:
        rows, codes, weights = examples
        y = self._decode(list(codes.T))
        settings = {name: getattr(self, name) for name in _SEARCH_PARAMETERS}
        if self.cv is None:
            model = Fold(**settings)
            for name in (*_FITTED, *({"feature_names_in_"} & vars(self).keys())):
                setattr(model, name, getattr(self, name))
            if self.scoring is None and self.class_weight is not None:
                # Plain accuracy would choose k = 1, where class_weight changes nothing.
                multipliers = self._class_weights(self._runtime.training.electorate)
                stakes = np.prod([m[c] for m, c in zip(multipliers, codes.T, strict=True)], axis=0)
                weights = stakes if weights is None else stakes * weights
            yield model.holding_out(X, y, weights, leave_one_out=True)
            return
        from sklearn.model_selection import check_cv

        if (schema := self._runtime.schema) is not None:
            settings["metric_params"] = {"categorical_features": schema.is_categorical}
        for train, test in check_cv(self.cv, y, classifier=True).split(rows, y, groups):
            X_train, X_test = rows[train], rows[test]
            if self.effective_metric_ == "precomputed":
                X_train, X_test = X_train[:, train], X_test[:, train]
            model = Fold(**settings).fit(X_train, y[train], _part(weights, train))
            yield model.holding_out(X_test, y[test], _part(weights, test), leave_one_out=False)

    def _record(
        self, candidates: list[Candidate], scores: np.ndarray, times: dict[str, list[float]]
    ) -> None:
        """Set the results from folds x candidates scores."""
        means = scores.mean(axis=0)
        results: dict[str, Any] = {}
        for step, seconds in times.items():
            shares = np.array(seconds) / len(candidates)
            results[f"mean_{step}_time"] = np.full(len(candidates), shares.mean())
            results[f"std_{step}_time"] = np.full(len(candidates), shares.std())
        results["param_n_neighbors"] = np.array([each["n_neighbors"] for each in candidates])
        results["param_weights"] = np.array([each["weights"] for each in candidates], object)
        results["params"] = candidates
        results.update({f"split{at}_test_score": fold for at, fold in enumerate(scores)})
        results["mean_test_score"], results["std_test_score"] = means, scores.std(axis=0)
        ranks = np.sort(-means).searchsorted(-means) + 1  # NaN sorts last
        results["rank_test_score"] = ranks.astype(np.int32)

        self.cv_results_, self.n_splits_ = results, len(scores)
        self.best_index_ = int(ranks.argmin())
        self.best_params_ = dict(candidates[self.best_index_])
        self.best_score_ = float(means[self.best_index_])


def _part(weights: np.ndarray | None, rows: np.ndarray) -> np.ndarray | None:
    return None if weights is None else weights[rows]
