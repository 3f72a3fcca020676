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

# skmini's default tree is pruned, so the peer's is too.
PRUNED_TREE = """from sklearn.tree import DecisionTreeClassifier
print(*DecisionTreeClassifier(ccp_alpha=0.02, random_state=0).fit(X, y).predict(X))"""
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


def predicting(module: str, name: str) -> str:
    return f"from {module} import {name}; print(*{name}().fit(X, y).predict(X))"


KNN, ID3, USER_CF = (
    predicting("skmini", name) for name in ("KNNClassifier", "ID3Classifier", "UserCFRecommender")
)
JOBS = {
    "KNNClassifier": Job(IRIS, KNN, predicting("sklearn.neighbors", "KNeighborsClassifier")),
    "ID3Classifier": Job(IRIS, ID3, PRUNED_TREE),
    "ID3Classifier with text": Job(IRIS_WITH_TEXT, ID3, f"X = pd.get_dummies(X)\n{PRUNED_TREE}"),
    # scikit-learn has no recommender, so its nearest relatives stand in.
    "UserCFRecommender": Job(
        RATINGS, USER_CF, predicting("sklearn.neighbors", "KNeighborsRegressor")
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
        for group, target in (("start-up, warm cache", 1 / 1.5), ("start-up, first run", 1 / 6)):
            build = partial(contest, job, empty_cache=group.endswith("first run"))
            yield Workload(f"{group}, {name}", build, target, group=group)
