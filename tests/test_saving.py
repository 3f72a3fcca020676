"""Saved models come back whole."""

import copy
import json
import pickle
import platform
from pathlib import Path

import joblib
import numpy as np
import pytest
import skops.io
from scipy import sparse
from sklearn.exceptions import NotFittedError

from skmini._core import base as estimator
from tests.processes import run_python
from tests.samples import CASES, MODELS, assert_same_answers, each_case

SAVED = Path(__file__).parent / "saved_models"


def through_joblib(model, path, **options):
    joblib.dump(model, path)
    return joblib.load(path, **options)


def through_skops(model, path):
    skops.io.dump(model, path)
    own_class = f"{type(model).__module__}.{type(model).__name__}"
    untrusted = skops.io.get_untrusted_types(file=path)
    assert [name for name in untrusted if not name.startswith("scipy.sparse")] == [own_class]
    return skops.io.load(path, trusted=untrusted)


ROUTES = {
    "pickle": lambda model, _: pickle.loads(pickle.dumps(model)),
    "deepcopy": lambda model, _: copy.deepcopy(model),
    "joblib": through_joblib,
    "joblib mmap": lambda model, path: through_joblib(model, path, mmap_mode="r"),
    "skops": through_skops,
}


@pytest.mark.parametrize("route", ROUTES)
@each_case
def test_round_trip(case, route, tmp_path):
    model = case.fitted()
    restored = ROUTES[route](model, tmp_path / "model")
    assert vars(restored).keys() == vars(model).keys()
    assert_same_answers(case.answers(restored), case.answers(model))


@pytest.mark.parametrize("name", ["knn", "knn gower", "recommender"])
def test_a_memory_mapped_model_keeps_learning(name, tmp_path):
    case = CASES[name]
    X, y = case.rows(), case.y
    model = through_joblib(case.make().fit(X[:60], y[:60]), tmp_path / "model", mmap_mode="r")
    assert_same_answers(
        case.answers(model.partial_fit(X[60:], y[60:])), case.answers(case.fitted())
    )


@each_case
def test_an_unfitted_model_stays_unfitted(case):
    with pytest.raises(NotFittedError):
        pickle.loads(pickle.dumps(case.make())).predict(case.rows())


def is_plain(value):
    if type(value) is dict:
        return is_plain(list(value.items()))
    if type(value) in (list, tuple) or (isinstance(value, np.ndarray) and value.dtype == object):
        return all(map(is_plain, value))
    scalars = str | int | float | np.generic | None
    return isinstance(value, scalars | np.ndarray) or sparse.issparse(value)


@each_case
def test_saved_state_is_plain_data(case):
    state = case.fitted().__getstate__()
    assert [name for name, value in state.items() if not is_plain(value)] == []
    assert state["_format_version"] == estimator.FORMAT_VERSION


@each_case
def test_a_newer_format_is_refused(case, monkeypatch):
    with monkeypatch.context() as later_release:
        later_release.setattr(estimator, "FORMAT_VERSION", estimator.FORMAT_VERSION + 1)
        saved = pickle.dumps(case.fitted())
    with pytest.raises(ValueError, match="Upgrade skmini"):
        pickle.loads(saved)


@pytest.mark.parametrize(
    "path", sorted(SAVED.glob("format-*/*.pickle")), ids=lambda p: f"{p.parent.name} {p.stem}"
)
def test_models_of_every_format_still_load(path):
    model = pickle.loads(path.read_bytes())
    record = json.loads(path.with_suffix(".json").read_text())
    case = MODELS[path.stem.partition("@")[0].replace("-", " ")]
    said, expected = case.answers(model, case.wrap(record["X"])), record["answers"]
    if path.parent.name == "format-1" and "recommender" in path.stem:
        # Lists now follow a user's own ratings, so only the predicted ratings stay as they were.
        assert said["user"].tolist() == expected["user"]
        said, expected = ({"predict": each["predict"]} for each in (said, expected))
    assert_same_answers(said, expected)
    assert vars(model).keys() == vars(case.fitted()).keys()


def test_the_current_format_has_a_saved_model_of_each_kind():
    saved = (SAVED / f"format-{estimator.FORMAT_VERSION}").glob("*.pickle")
    assert {path.stem.replace("-", " ") for path in saved} == MODELS.keys()


@pytest.mark.compiled
@pytest.mark.skipif(platform.machine() != "x86_64", reason="names an x86 CPU")
def test_models_load_in_a_process_for_another_cpu(tmp_path):
    models = {name: case.fitted() for name, case in CASES.items()}
    joblib.dump(models, tmp_path / "models")
    run_python(
        """
        import sys, joblib
        from tests.samples import CASES
        models = joblib.load(sys.argv[1])
        joblib.dump({name: CASES[name].answers(models[name]) for name in models}, sys.argv[2])
        """,
        tmp_path / "models",
        tmp_path / "answers",
        NUMBA_CPU_NAME="generic",
    )
    for name, said in joblib.load(tmp_path / "answers").items():
        assert_same_answers(said, CASES[name].answers(models[name]))
