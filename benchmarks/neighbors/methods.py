"""Every other method, option and interface, against scikit-learn."""

import pickle
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.harness import Contest, Timed, Workload, n_threads
from benchmarks.neighbors import peers, problems
from benchmarks.neighbors.problems import Problem
from skmini import KNNClassifier, KNNClassifierCV

WEIGHTS = ["uniform", "distance"]
FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)

untied = partial(problems.gaussian, 20_000, 20)
letter = partial(problems.real, "letter")


def theirs(**settings: Any) -> KNeighborsClassifier:
    return KNeighborsClassifier(n_jobs=n_threads(), **settings)


def same_job(job: Callable[..., Any], make: Callable[[], Problem] = untied) -> Contest:
    """Run `job(make_model, X, y, queries)` with each library; the answers must be equal."""
    problem = make()
    return Contest(
        partial(job, KNNClassifier, *problem),
        {"scikit-learn": partial(job, theirs, *problem)},
        np.allclose,
    )


def softly(distances: np.ndarray) -> np.ndarray:
    return np.exp(-distances)


def triangular(distances: np.ndarray) -> np.ndarray:
    return 1 - distances / distances[:, -1:]


def as_polars() -> Problem:
    X, y, queries = untied()
    return Problem(pl.DataFrame(X), pl.Series(y), pl.DataFrame(queries))


JOBS: dict[str, Callable[..., Any]] = {
    "predict_proba": lambda new, X, y, Q: new().fit(X, y).predict_proba(Q),
    "leave-one-out": lambda new, X, y, Q: new().fit(X, y).predict(None),
    "k=2000": lambda new, X, y, Q: new(n_neighbors=2000).fit(X, y).predict_proba(Q[:500]),
    "function weights": lambda new, X, y, Q: new(weights=softly).fit(X, y).predict(Q),
    "multilabel": lambda new, X, y, Q: new().fit(X, X[:, :10] > 0).predict(Q),
    "2,000 classes": lambda new, X, y, Q: new().fit(X, np.arange(len(X)) % 2000).predict(Q),
    "pipeline": lambda new, X, y, Q: make_pipeline(StandardScaler(), new()).fit(X, y).predict(Q),
    "pickle and predict": lambda new, X, y, Q: pickle.loads(pickle.dumps(new().fit(X, y))).predict(
        Q
    ),
}


def beyond(ours: Callable[..., Any], nearest_thing: Callable[..., Any]) -> Contest:
    """Compare a feature that scikit-learn lacks with the way to get its result there."""
    problem = untied()
    return Contest(
        partial(ours, *problem), {"scikit-learn": partial(nearest_thing, *problem)}, np.allclose
    )


def in_batches(X: Any, y: Any, queries: Any) -> np.ndarray:
    model = KNNClassifier()
    for start in range(0, len(X), 200):
        model.partial_fit(X[start : start + 200], y[start : start + 200])
    return model.predict(queries)


BEYOND: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "partial_fit in 100 batches": (in_batches, lambda X, y, Q: theirs().fit(X, y).predict(Q)),
    "sample_weight": (
        lambda X, y, Q: KNNClassifier().fit(X, y, y % 3).predict(Q),
        lambda X, y, Q: theirs().fit(X.repeat(y % 3, 0), y.repeat(y % 3)).predict(Q),
    ),
    "triangular weights": (
        lambda X, y, Q: KNNClassifier(weights="triangular").fit(X, y).predict(Q),
        lambda X, y, Q: theirs(n_neighbors=6, weights=triangular).fit(X, y).predict(Q),
    ),
}


def one_row(make: Callable[[], Problem], **settings: Any) -> Contest:
    X, y, queries = make()
    ours, peer = (new(**settings).fit(X, y) for new in (KNNClassifier, KNeighborsClassifier))
    rows = [queries[at : at + 1] for at in range(20)]
    return Contest(
        lambda: np.concatenate([ours.predict(row) for row in rows]),
        {"scikit-learn": lambda: np.concatenate([peer.predict(row) for row in rows])},
        peers.agreement(ours, queries[:20]),
    )


def search(model: Any, counts: Any, X: Any, y: Any) -> np.ndarray:
    grid = {"n_neighbors": counts, "weights": WEIGHTS}
    return GridSearchCV(model, grid, cv=FOLDS).fit(X, y).cv_results_["mean_test_score"]


def similar_scores(ours: np.ndarray, theirs: np.ndarray) -> bool:
    return np.allclose(ours, theirs, atol=0.005)  # letter's ties are broken differently


def tuned_by_cv() -> Contest:
    X, y, _ = letter()
    sampled = np.arange(5, 50, 10)

    def ours() -> np.ndarray:
        scores = KNNClassifierCV(50, cv=FOLDS).fit(X, y).cv_results_["mean_test_score"]
        return scores.reshape(50, 2)[sampled - 1].ravel()

    def peer() -> Timed:
        start = time.perf_counter()
        scores = search(theirs(), sampled, X, y)
        return Timed(10 * (time.perf_counter() - start), scores, "scaled up from every tenth k")

    return Contest(ours, {"scikit-learn": peer}, similar_scores)


def tuned_by_leave_one_out() -> Contest:
    X, y, _ = problems.gaussian(5000, 20)
    return Contest(
        lambda: KNNClassifierCV(10).fit(X, y).cv_results_["mean_test_score"],
        {
            "scikit-learn": lambda: [
                theirs(n_neighbors=k, weights=weights).fit(X, y).score(None, y)
                for k in range(1, 11)
                for weights in WEIGHTS
            ]
        },
        np.allclose,
    )


def from_pandas() -> Contest:
    return peers.fit_and_predict(problems.frames("letter"), peers.SCIKIT_LEARN)


def workloads() -> Iterator[Workload]:
    for name, make in {
        "letter": letter,
        "Gaussian 500,000 × 3": partial(problems.gaussian, 500_000, 3),
        "Gaussian 100,000 × 64": partial(problems.gaussian, 100_000, 64),
        "sparse text": partial(problems.text, 15_000, 20),
    }.items():
        group = "k-NN one row at a time"
        yield Workload(f"{group}, {name}", partial(one_row, make), target=3, group=group)
    yield Workload("KNNClassifierCV, k = 1..50, letter", tuned_by_cv, target=50, headline=True)
    yield Workload("KNNClassifierCV, leave-one-out", tuned_by_leave_one_out)
    for name, build in {
        "pandas": from_pandas,
        "polars": partial(same_job, JOBS["predict_proba"], as_polars),
        **{name: partial(same_job, job) for name, job in JOBS.items()},
        **{name: partial(beyond, *pair) for name, pair in BEYOND.items()},
    }.items():
        yield Workload(f"k-NN methods, {name}", build, group="k-NN methods")
