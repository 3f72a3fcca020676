"""Compares all three estimators' answers between CPUs, for `.ci/arm`.

`python -m tests.cpus save FILE` runs on one, and `python -m tests.cpus check FILE` on the other.
The inputs are made by exact arithmetic, so that they are the same everywhere.
"""

import platform
import sys

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from skmini import ID3Classifier, KNNClassifier, UserCFRecommender
from skmini.neighbors._search.dense import planner


def neighbors(rng):
    planner._VALUES_FOR_CASCADE = 0  # emulation is too slow for a table that gets one at once
    factors = rng.integers(-99, 99, (10_000, 12)) @ rng.integers(-9, 9, (12, 250))
    wide = (factors + rng.integers(-50, 50, factors.shape)) / 7
    for name, rows, algorithm in [
        ("brute force", wide[:300, :9], "auto"),
        ("kd-tree", wide[:, :3], "kd_tree"),
        ("16-bit filter", wide[:900, :19], "brute"),
        ("8-bit filter", rng.integers(256, size=(900, 19)).astype(float), "brute"),
        ("cascade", wide, "brute"),
    ]:
        model = KNNClassifier(algorithm=algorithm).fit(rows[9:], np.arange(len(rows) - 9) % 3)
        yield (
            f"k-NN, {name}",
            np.hstack([*model.kneighbors(rows[:9]), model.predict_proba(rows[:9])]),
        )


def tree(rng):
    X = np.column_stack([rng.integers(9, size=(2000, 3)), rng.integers(10**6, size=2000) / 7])
    y = (X[:, 0] > 3) + (X[:, 3] > 9000 * X[:, 1]).astype(int) + (rng.random(2000) < 0.1)
    model = ID3Classifier().fit(X[:1800], y[:1800])
    yield "tree, classes", model.predict(X)
    yield "tree, probabilities (sums)", model.predict_proba(X)


def recommender(rng):
    pairs = np.unique(rng.integers(90, size=(3000, 2)), axis=0)
    model = UserCFRecommender().fit(pairs, rng.integers(1, 6, len(pairs)).astype(float))
    lists = model.recommend(np.arange(90), 5)
    yield "recommender, items", np.asarray(lists["item"])
    yield "recommender, scores (sums)", np.asarray(lists["score"])
    yield "recommender, ratings (sums)", model.predict(rng.integers(90, size=(500, 2)))


def main(action, path):
    jobs = neighbors, tree, recommender
    answers = dict(answer for job in jobs for answer in job(np.random.default_rng(0)))
    if action == "save":
        np.savez(path, **answers)
        return
    expected = np.load(path)
    assert list(expected) == list(answers)
    for name, answer in answers.items():
        if name.endswith("(sums)"):  # whose last bits may differ
            assert_allclose(answer, expected[name], rtol=1e-9, err_msg=name)
        else:
            assert_array_equal(answer, expected[name], err_msg=name)
        print(f"{name}: the same on {platform.machine()}")


if __name__ == "__main__":
    main(*sys.argv[1:])
