"""A model stays whole through edits, saving, refits and threads."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.base import clone

from skmini.tree import ID3Classifier
from tests.tree.helpers import random_table


@pytest.fixture
def model():
    return ID3Classifier(pruning=None).fit(*random_table(0, 60))


@pytest.mark.parametrize(
    ("name", "at", "value"),
    [
        ("parent", 2, 5),
        ("end", 1, 0),
        ("depth", -1, 0),
        ("column", 0, 5),
        ("column", -1, 1),
        ("threshold", -1, 0),
        ("missing", 0, 3),
        ("edge_child", 0, 0),
        ("edge_code", -1, 99),
        ("count_offsets", -1, 0),
        ("count_class", 0, 3),
        ("weight", 0, np.nan),
    ],
)
def test_a_damaged_tree_does_not_load(name, at, value, model):
    state = model.__getstate__()
    state["tree_"] = state["tree_"] | {name: (array := state["tree_"][name].copy())}
    array[at] = value
    with pytest.raises(ValueError, match="tree_ is damaged"):
        ID3Classifier().__setstate__(state)


@pytest.mark.parametrize(
    "edit",
    [
        lambda model: setattr(model, "classes_", model.classes_[:2]),
        lambda model: setattr(model, "n_features_in_", 2),
        lambda model: model.tree_.update(parent=model.tree_["parent"][::-1]),
    ],
)
def test_an_edited_attribute_is_an_error(edit, model):
    edit(model)
    with pytest.raises(ValueError, match="changed after fit"):
        model.predict(random_table(0, 3)[0])
    with pytest.raises(ValueError, match="cannot be loaded"):
        pickle.loads(pickle.dumps(model))


def test_the_tree_cannot_be_edited_in_place(model):
    with pytest.raises(ValueError, match="read-only"):
        model.tree_["parent"][1] = 7


@pytest.mark.parametrize("seed", range(3))
def test_any_sequence_of_calls_equals_the_last_fit(seed):
    rng, model = np.random.default_rng(seed), ID3Classifier()
    options = {"pruning": ["auto", None], "max_leaf_nodes": [None, 4], "smoothing": ["auto", 9]}
    for step, action in enumerate(["fit", *rng.choice(["fit", "set", "save"], 12)]):
        if action == "fit":
            X, y = random_table(step, rng.integers(20, 90), rng.choice(["cnf", "fn"]))
            expected = clone(model).fit(X, y).predict_proba(X)
            model.fit(X, y)
        elif action == "set":
            model.set_params(**{name: each[rng.integers(2)] for name, each in options.items()})
        else:
            model = pickle.loads(pickle.dumps(model))
        np.testing.assert_array_equal(model.predict_proba(X), expected)


def test_each_answer_during_refits_is_one_models():
    X, y = random_table(0, 40, "nf", missing=0)
    targets = y, np.array(["a", "b"])[y % 2]
    model = ID3Classifier()
    answers = [model.fit(X, each).predict(X).tolist() for each in targets]
    with ThreadPoolExecutor(3) as pool:
        queries = [
            pool.submit(lambda: [model.predict(X).tolist() for _ in range(40)]) for _ in "ab"
        ]
        while not all(query.done() for query in queries):
            for each in targets:
                model.fit(X, each)
    assert all(answer in answers for query in queries for answer in query.result())
