"""Import, fit and predict on a small table, in a new process."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks.harness import Contest, Workload

IRIS = "from sklearn.datasets import load_iris; X, y = load_iris(return_X_y=True)"
IRIS_WITH_TEXT = f"""{IRIS}
import pandas as pd
X = pd.DataFrame(X, columns=list("abcd")).round({{"a": 0}}).astype({{"a": str}})"""
# Everyone rates items alike, and all but user 0 have rated the best.
RATINGS = """import numpy as np
X = np.delete(np.argwhere(np.ones((15, 10))), 9, axis=0); y = X[:, 1] // 2 + 1.0"""

ONE_HOT_TREE = """from sklearn.tree import DecisionTreeClassifier
X = pd.get_dummies(X)
print(*DecisionTreeClassifier().fit(X, y).predict(X))"""
RECOMMEND = """from skmini import UserCFRecommender
print(*UserCFRecommender().fit(X, y).recommend(0, n=1)["item"])"""
RECOMMEND_BY_HAND = """from sklearn.neighbors import NearestNeighbors
R = np.zeros((15, 10)); R[*X.T] = y
similar = NearestNeighbors(metric="cosine").fit(R).kneighbors(R[:1], return_distance=False)[0]
print((R[similar].sum(axis=0) * (R[0] == 0)).argmax())"""


class Job(NamedTuple):
    """Scripts that make X and y, and that print skmini's and scikit-learn's answers."""

    data: str
    ours: str
    theirs: str


def predicting(data: str, ours: str, module: str, theirs: str) -> Job:
    script = "from {0} import {1}; print(*{1}().fit(X, y).predict(X))"
    return Job(data, script.format("skmini", ours), script.format(f"sklearn.{module}", theirs))


TREE = predicting(IRIS, "ID3Classifier", "tree", "DecisionTreeClassifier")
JOBS = {
    "KNNClassifier": predicting(IRIS, "KNNClassifier", "neighbors", "KNeighborsClassifier"),
    "ID3Classifier": TREE,
    "ID3Classifier with text": Job(IRIS_WITH_TEXT, TREE.ours, ONE_HOT_TREE),
    # scikit-learn has no recommender, so its nearest relatives stand in.
    "UserCFRecommender": predicting(
        RATINGS, "UserCFRecommender", "neighbors", "KNeighborsRegressor"
    ),
    "UserCFRecommender.recommend": Job(RATINGS, RECOMMEND, RECOMMEND_BY_HAND),
}


def run_script(data: str, script: str, *, empty_cache: bool = False) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | ({"NUMBA_CACHE_DIR": folder} if empty_cache else {})
        environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
        command = [sys.executable, "-c", f"{data}\n{script}"]
        return np.array(subprocess.check_output(command, env=environment).split(), float)


def contest(job: Job, empty_cache: bool) -> Contest:
    return Contest(
        partial(run_script, job.data, job.ours, empty_cache=empty_cache),
        {"scikit-learn": partial(run_script, job.data, job.theirs)},
        agree=lambda ours, theirs: np.mean(np.abs(ours - theirs) < 0.5) > 0.98,
    )


def workloads() -> Iterator[Workload]:
    for name, job in JOBS.items():
        yield Workload(f"start-up, {name}, warm cache", partial(contest, job, False), 1 / 1.5)
        yield Workload(f"start-up, {name}, first run ever", partial(contest, job, True), 1 / 6)
