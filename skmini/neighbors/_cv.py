"""Chooses the number of neighbours and their weights from one search for each fold."""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import get_config
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter, MethodMapping, process_routing

from skmini._core.base import updates_model
from skmini._core.data.tables import read_table
from skmini._core.locks import lazy_property
from skmini._core.parallel import Executor
from skmini._core.validation.parameters import check_count
from skmini._core.validation.targets import read_sample_weight
from skmini.neighbors._base_classifier import BaseKNNClassifier, accuracy
from skmini.neighbors._classifier import KNNClassifier
from skmini.neighbors._prediction.voting import count_votes, new_results
from skmini.neighbors._prediction.weights import check_weighting, distance_weights, weight_needed
from skmini.neighbors._training import TrainingData

Params = dict[str, Any]

_ENTRIES_PER_PART = 1 << 17
_SEARCH_PARAMETERS = (
    "algorithm", "leaf_size", "p", "metric", "metric_params", "class_weight", "n_jobs", "verbose",
)  # fmt: skip


class KNNClassifierCV(BaseKNNClassifier):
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
    algorithm, leaf_size, p, metric, metric_params, class_weight, n_jobs, verbose
        As for :class:`KNNClassifier`.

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

    # Groups are the splitter's to ask for.
    __metadata_request__fit: ClassVar = {"groups": UNUSED}
    __metadata_request__score: ClassVar = {"sample_weight": True}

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
        super().__init__(
            n_neighbors, algorithm, leaf_size, p, metric, metric_params, n_jobs, verbose
        )
        self.weights = weights
        self.cv = cv
        self.scoring = scoring
        self.class_weight = class_weight

    @updates_model
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **params: Any
    ) -> Self:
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
        **params : dict
            With metadata routing on, whatever else the splitter or the scorer requests.

        Returns
        -------
        self
            The fitted classifier.
        """
        candidates, scorer = self._candidates(), self._scorer()
        if groups is not None and self.cv is None:
            raise ValueError("Leave-one-out ignores groups. Pass a cv such as GroupKFold().")
        sample_weight, for_split, for_score = self._route(sample_weight, groups, params)
        folds = self._folds(self._fit(X, y, sample_weight), X, for_split, for_score)
        self._score_candidates(candidates, scorer, folds)
        return self

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the router of `fit`'s metadata: to the model, its splitter and its scorer."""
        # With no scorer, the scores ask for what `score` does.
        scorer = self._scorer() or super().get_metadata_routing()
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        for callee, consumer in (("split", {"splitter": self.cv}), ("score", {"scorer": scorer})):
            router.add(**consumer, method_mapping=MethodMapping().add(caller="fit", callee=callee))
        return router

    def _route(self, sample_weight: Any, groups: Any, params: Params) -> tuple[Any, Params, Params]:
        """Return the weights of the votes, and the arguments of the splitter and of the scorer."""
        weighted = {} if sample_weight is None else {"sample_weight": sample_weight}
        if not get_config()["enable_metadata_routing"]:
            if params:
                raise TypeError(f"fit takes {sorted(params)} only with metadata routing enabled.")
            return sample_weight, {"groups": groups}, weighted
        grouped = {} if groups is None else {"groups": groups}
        routed = process_routing(self, "fit", **weighted, **grouped, **params)
        is_declined = super().get_metadata_routing().fit.requests["sample_weight"] is False
        return None if is_declined else sample_weight, routed.splitter.split, routed.scorer.score

    def _default_k(self) -> int:
        return self.best_params_["n_neighbors"]

    def _default_weights(self) -> Any:
        return self.best_params_["weights"]

    def _candidates(self) -> list[Params]:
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

    def _score_candidates(
        self, candidates: list[Params], scorer: Any, folds: Iterator["_Fold"]
    ) -> None:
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
            warnings.warn(f"{message} The first error was {errors[0]!r}", stacklevel=4)
        if has_ignored_weights:
            message = f"The scoring {scorer} does not support sample_weight, so every held-out row"
            warnings.warn(f"{message} counted once in the scores.", stacklevel=4)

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

    def _folds(
        self, data: TrainingData, X: Any, for_split: Params, for_score: Params
    ) -> Iterator["_Fold"]:
        rows, codes, weights = data
        y, n_rows = self._decode(list(codes.T)), len(codes)
        settings = {name: getattr(self, name) for name in _SEARCH_PARAMETERS}
        if "sample_weight" in for_score:
            scored = read_sample_weight(for_score["sample_weight"], n_rows, rescale=False)
            for_score = {**for_score, "sample_weight": scored}
        if self.cv is None:
            model = _Fold(**settings)
            model.__dict__ |= {n: v for n, v in vars(self).items() if "_" in (n[0], n[-1])}
            if self.scoring is None and self.class_weight is not None:
                # Plain accuracy would choose k = 1, where class_weight changes nothing.
                outputs = zip(self._voting_rules(), codes.T, strict=True)
                by_class = np.prod([rule.multipliers[each] for rule, each in outputs], axis=0)
                for_score = {"sample_weight": by_class * for_score.get("sample_weight", 1)}
            yield model.holding_out(X, y, for_score, leave_one_out=True)
            return
        from sklearn.model_selection import check_cv

        # Under Gower's metric each fold learns its own kinds, categories and ranges.
        table = rows if self._runtime.encoder is None else read_table(X).source
        take = _safe_indexing if table is not rows else lambda rows, part: rows[part]
        for train, test in check_cv(self.cv, y, classifier=True).split(rows, y, **for_split):
            X_train, X_test = take(table, train), take(table, test)
            if self.effective_metric_ == "precomputed":
                X_train, X_test = X_train[:, train], X_test[:, train]
            model = _Fold(**settings).fit(X_train, y[train], _part(weights, train, n_rows))
            for_fold = {name: _part(value, test, n_rows) for name, value in for_score.items()}
            yield model.holding_out(X_test, y[test], for_fold, leave_one_out=False)

    def _record(
        self, candidates: list[Params], scores: np.ndarray, times: dict[str, list[float]]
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


class _Fold(KNNClassifier):
    """The model that scorers see. It answers for its held-out rows from one stored search."""

    has_ignored_weights = False

    def holding_out(self, X: Any, y: np.ndarray, params: Params, *, leave_one_out: bool) -> Self:
        """Return this model, with the rows to score and the scorer's other arguments."""
        self._held_out, self._leave_one_out = (X, y, params), leave_one_out
        return self

    def score_all(
        self, candidates: list[Params], scorer: Any, errors: list[Exception]
    ) -> np.ndarray:
        """Return each candidate's score, or NaN if its k is too large or it adds to `errors`."""
        most = self._runtime.training.largest_k(leave_one_out=self._leave_one_out)
        possible = {at: each for at, each in enumerate(candidates) if each["n_neighbors"] <= most}
        scores = np.full(len(candidates), np.nan)
        if not possible:
            return scores
        try:
            self._store_search(
                max(weight_needed(c["weights"], c["n_neighbors"]) for c in possible.values())
            )
        except Exception as error:
            errors.append(error)
            return scores
        for at, candidate in possible.items():
            self.n_neighbors, self.weights = candidate["n_neighbors"], candidate["weights"]
            try:
                value = self._accuracy() if scorer is None else self._ask(scorer)
            except Exception as error:
                errors.append(error)
                continue
            if np.asarray(value).dtype.kind not in "biuf" or np.size(value) != 1:
                raise ValueError(f"scoring must return one number; got {value!r}.")
            scores[at] = np.asarray(value).item()
        return scores

    def _store_search(self, k: int) -> None:
        """Store the held-out rows' neighbourhoods, in parts that a thread counts at a time."""
        search = self._search(None if self._leave_one_out else self._held_out[0])
        self._rules, self._part_size = self._voting_rules(), 1 + _ENTRIES_PER_PART // k
        self._parts = search.neighborhoods(k).split(self._part_size)
        self._factors: dict[tuple[int, Any], Any] = {}

    def _accuracy(self) -> float:
        return accuracy(self._vote(self._held_out[0], winners_only=True), *self._truth)

    @lazy_property
    def _truth(self) -> tuple[list[np.ndarray], np.ndarray | None]:
        """The held-out rows' class codes and weights."""
        _, y, params = self._held_out
        weights = read_sample_weight(params.get("sample_weight"), len(y))
        return self._encode_labels(y, len(y)), weights

    def _ask(self, scorer: Any) -> Any:
        """Return a scorer's score, with the held-out rows' weights if it takes them."""
        X, y, params = self._held_out
        try:
            return scorer(self, X, y, **params)
        except TypeError as error:
            if "sample_weight" not in str(error) or params.keys() != {"sample_weight"}:
                raise
        self._held_out, self.has_ignored_weights = (X, y, {}), True
        return scorer(self, X, y)

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Under leave-one-out, keep each held-out row from finding itself."""
        if X is not None and self._is_held_out(X) and self._leave_one_out:
            X = None
        return super().kneighbors(X, n_neighbors, return_distance)

    def _is_held_out(self, X: Any) -> bool:
        if self._leave_one_out and X is not self._held_out[0]:
            raise ValueError("With cv=None, a scorer must predict the very X that it is given.")
        return X is self._held_out[0]

    def _vote(self, X: Any, *, winners_only: bool) -> list[np.ndarray]:
        if not self._is_held_out(X):
            return super()._vote(X, winners_only=winners_only)

        results = new_results(self._rules, len(self._held_out[1]), winners_only)

        def work(part: int, *_: int) -> None:
            near, k, weights = self._parts[part], self.n_neighbors, self.weights
            if weights not in (None, "uniform", "distance"):
                factors = distance_weights(near, weights, k)
            elif (part, weights) in self._factors:  # these are the same for every k
                factors = self._factors[part, weights]
            else:
                factors = self._factors[part, weights] = distance_weights(near, weights, k)
            positions = part * self._part_size + np.arange(len(near.indptr) - 1)
            count_votes(self._rules, results, near, factors, k, positions)

        Executor(self.n_jobs).map(work, len(self._parts), 1)
        return results


def _part(value: Any, rows: np.ndarray, n_rows: int) -> Any:
    """Return some rows' part of an argument that has a value for each row, or else all of it."""
    return _safe_indexing(value, rows) if np.shape(value)[:1] == (n_rows,) else value
