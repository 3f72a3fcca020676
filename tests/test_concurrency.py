"""Threads, forks, worker processes and Ctrl-C."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import skmini
from skmini._core import jit
from tests.processes import run_python
from tests.samples import CASES, answers, assert_same_answers

pytestmark = pytest.mark.compiled

NAMES = ["knn", "id3 numbers", "recommender"]


def large_problem(name, n_rows=30_000):
    """Enough rows that the work is split among threads."""
    if name == "recommender":
        return skmini.datasets.make_ratings(n_rows // 20, 400, n_rows)
    X = np.random.default_rng(0).normal(size=(n_rows, 6))
    return X, (X[:, 0] * X[:, 1] + X[:, 2] > 0).astype(int)


@pytest.mark.parametrize("name", NAMES)
def test_thread_count_changes_nothing(name):
    X, y = large_problem(name)
    one, three = (answers(CASES[name].make(n_jobs=n).fit(X, y), X[::-1]) for n in (1, 3))
    assert_same_answers(three, one)


@pytest.mark.parametrize("name", NAMES)
def test_concurrent_calls_on_one_new_model(name):
    X, y = large_problem(name)
    model, twin = (CASES[name].make(n_jobs=2).fit(X, y) for _ in range(2))
    batches = [X[start::step] for start, step in enumerate([3, 5, 7, 9000] * 3)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda batch: answers(model, batch), batches))
    for batch, result in zip(batches, results, strict=True):
        assert_same_answers(result, answers(twin, batch))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_fork_after_use():
    run_python("""
        import multiprocessing
        from tests.test_concurrency import *

        def use_everything():
            problems = {name: large_problem(name) for name in NAMES}
            return [answers(CASES[n].make(n_jobs=2).fit(X, y), X) for n, (X, y) in problems.items()]

        expected = use_everything()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            for pair in zip(pool.apply_async(use_everything).get(120), expected, strict=True):
                assert_same_answers(*pair)
    """)


@pytest.mark.skipif(not jit.USES_PRIVATE_API, reason="the public API keeps no cache")
def test_two_workers_compile_into_one_empty_cache(tmp_path):
    search = """
        import sys
        from sklearn.model_selection import GridSearchCV, KFold
        from tests.test_concurrency import CASES, NAMES

        for case in map(CASES.get, NAMES):
            folds = KFold(4, shuffle=True, random_state=0)
            search = GridSearchCV(
                case.make(), {}, cv=folds, n_jobs=int(sys.argv[1]), error_score="raise", refit=False
            )
            print(search.fit(case.rows(), case.y).best_score_)
    """
    in_workers = run_python(search, 2, NUMBA_CACHE_DIR=tmp_path)
    written = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nbc")}
    assert run_python(search, 1, NUMBA_CACHE_DIR=tmp_path) == in_workers
    assert written
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nbc")} == written


def test_an_install_with_no_writable_cache(tmp_path):
    # A file where each folder should go blocks even root, who ignores permissions.
    package = tmp_path / "skmini"
    shutil.copytree(
        Path(skmini.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )
    for marker in package.rglob("__init__.py"):
        (marker.parent / "__pycache__").touch()
    blocked = package / "__pycache__"
    printed = run_python(
        """
        import sys
        sys.path.insert(0, sys.argv[1])
        from tests.test_concurrency import CASES, NAMES, skmini
        print(skmini.__file__)
        print([case.fitted().predict(case.rows()).tolist() for case in map(CASES.get, NAMES)])
        """,
        tmp_path,
        **dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], blocked),
    )
    expected = [case.fitted().predict(case.rows()).tolist() for case in map(CASES.get, NAMES)]
    assert printed.splitlines() == [str(package / "__init__.py"), str(expected)]
    assert not list(tmp_path.rglob("*.nbc"))


# Each leaves the names `model`, `small` and `long_work`.
LONG_WORK = {
    "knn predict": """
        X = rng.normal(size=(200_000, 40))
        model, small = KNNClassifier(metric="manhattan").fit(X, X[:, 0] > 0), X[:500]
        long_work = lambda: model.predict(X)
    """,
    "id3 fit": """
        X, y = rng.normal(size=(600_000, 40)), rng.integers(30, size=600_000)
        model, small = ID3Classifier().fit(X[:80_000], y[:80_000]), X[:500]
        long_work = lambda: model.fit(X, y)
    """,
    "recommend": """
        X, y = make_ratings(200_000, 300, 2_000_000)
        model, small = UserCFRecommender().fit(X, y), X[:500]
        model.recommend(model.users_[:100])
        long_work = lambda: model.recommend(model.users_)
    """,
}
INTERRUPTED = """
        import signal, threading
        import numpy as np
        from skmini import *
        from skmini.datasets import make_ratings
        rng = np.random.default_rng(0)
        {set_up}
        expected = model.predict(small)
        signal.signal(signal.SIGINT, signal.default_int_handler)  # the parent may ignore it
        threading.Timer(0.7, signal.raise_signal, [signal.SIGINT]).start()
        try:
            long_work()
        except KeyboardInterrupt:
            assert (model.predict(small) == expected).all()
            print("interrupted")
"""


@pytest.mark.parametrize("job", LONG_WORK)
def test_ctrl_c_stops_long_work_and_leaves_the_model_usable(job):
    assert run_python(INTERRUPTED.format(set_up=LONG_WORK[job])) == "interrupted\n"
