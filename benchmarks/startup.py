"""Import, fit and predict on a small table, in a new process."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.harness import Contest, Workload

IRIS = "from sklearn.datasets import load_iris; X, y = load_iris(return_X_y=True)"
RATINGS = "import numpy as np; X = np.argwhere(np.ones((15, 10))); y = X[:, 1] // 2 + 1.0"
# scikit-learn has no recommender, so its nearest relative stands in.
PAIRS = [
    ("KNNClassifier", "neighbors", "KNeighborsClassifier", IRIS),
    ("ID3Classifier", "tree", "DecisionTreeClassifier", IRIS),
    ("UserCFRecommender", "neighbors", "KNeighborsRegressor", RATINGS),
]


def run_script(module: str, estimator: str, data: str, *, empty_cache: bool = False) -> np.ndarray:
    script = f"from {module} import {estimator}; {data}; print(*{estimator}().fit(X, y).predict(X))"
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | ({"NUMBA_CACHE_DIR": folder} if empty_cache else {})
        environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
        printed = subprocess.check_output([sys.executable, "-c", script], env=environment)
    return np.array(printed.split(), float)


def contest(ours: str, module: str, peer: str, data: str, empty_cache: bool) -> Contest:
    return Contest(
        partial(run_script, "skmini", ours, data, empty_cache=empty_cache),
        {"scikit-learn": partial(run_script, f"sklearn.{module}", peer, data)},
        agree=lambda ours, theirs: np.mean(np.abs(ours - theirs) < 0.5) > 0.98,
    )


def workloads() -> Iterator[Workload]:
    for pair in PAIRS:
        name = f"start-up, {pair[0]}"
        yield Workload(f"{name}, warm cache", partial(contest, *pair, False), target=1 / 1.3)
        yield Workload(f"{name}, first run ever", partial(contest, *pair, True), target=1 / 5)
