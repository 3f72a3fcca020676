"""Every way of growing a tree gives the plain version's tree."""

import numpy as np
import pytest
from scipy import sparse

from skmini._core.jit import kernel
from skmini.tree import ID3Classifier
from skmini.tree._growth.columns import sort
from skmini.tree._model import values as node_values
from tests.reference.tree import ID3
from tests.tree.helpers import PATHS, PESSIMISTIC, assert_same_tree, random_table, take_path

SETTINGS = [
    {},
    {"criterion": "gini"},
    {"criterion": "gain_ratio"},
    PESSIMISTIC,
    {**PESSIMISTIC, "criterion": "gini", "confidence": 0.1},
    {"group_categories": True, "min_samples_leaf": 4},
    {"pruning": "pessimistic", "min_samples_leaf": 3, "smoothing": 2.0},
    {"max_depth": 2, "smoothing": 0.5},
    {"min_samples_split": 7, "min_weight_fraction_leaf": 0.05},
    {"min_impurity_decrease": 0.02},
    {"ccp_alpha": 0.02, "min_samples_leaf": 2},
]


def make_weights(kind, seed, n_rows):
    rng = np.random.default_rng(seed)
    if kind == "whole":
        return [1, *rng.integers(4, size=n_rows - 1).tolist()]
    return [n_rows / 4 + 1, *rng.uniform(0.7, 3, n_rows - 1).tolist()] if kind else None


def check(X, y, kinds, weights, settings, queries):
    categorical = {column for column, kind in enumerate(kinds) if kind == "c"}
    settings = {"pruning": None, **settings}
    plain = ID3(categorical, **settings).fit(X.tolist(), y.tolist(), weights)
    model = ID3Classifier(n_jobs=3, categorical_features=sorted(categorical), **settings)
    tree = model.fit(X, y, weights).tree_

    nodes = list(plain.root.walk())
    assert tree["column"].tolist() == [-1 if node.column is None else node.column for node in nodes]
    np.testing.assert_allclose(tree["weight"], [node.weight for node in nodes])
    gains = [node.gain / node.weight for node in nodes]
    np.testing.assert_allclose(tree["gain"], gains, atol=1e-9)

    rows = np.vstack([X, queries])
    expected = [plain.predict_proba(row) for row in rows.tolist()]
    np.testing.assert_allclose(model.predict_proba(rows), expected, atol=1e-12)
    number = {id(node): at for at, node in enumerate(nodes)}
    paths = [[number[id(node)] for node in plain.root.path(row)] for row in rows.tolist()]
    assert model.apply(rows).tolist() == [path[-1] for path in paths]
    assert model.decision_path(rows).tolil().rows.tolist() == paths


@pytest.mark.parametrize("weighting", [None, "whole", "fractions"])
@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_every_setting(settings, weighting, monkeypatch):
    for seed, path in enumerate(PATHS, 7 * SETTINGS.index(settings)):
        with monkeypatch.context() as patch:
            take_path(patch, path)
            X, y = random_table(seed, 50, n_classes=2 + seed % 3)
            queries, _ = random_table(seed + 1, 30, missing=0.3)
            check(X, y, "cnfcn", make_weights(weighting, seed, 50), settings, queries)


@pytest.mark.parametrize("path", ["default", "binned", "subtrees", "shared nodes"])
def test_automatic_pruning(path, monkeypatch):
    take_path(monkeypatch, path)
    seed = list(PATHS).index(path)
    X, y = random_table(seed, 120, n_classes=2 + seed % 2)
    settings = {"pruning": "auto", "criterion": "auto", "group_categories": True}
    settings |= {"min_samples_leaf": 2, "smoothing": 3}
    check(X, y, "cnfcn", make_weights("whole" * (seed == 1), 0, 120), settings, X[:1])


@pytest.mark.parametrize("criterion", ["entropy", "gini"])
@pytest.mark.parametrize("dtype", ["f8", "f4", "i8"])
def test_coarse_bins_give_the_exact_tree(dtype, criterion, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(700, 4)) * 1000
    y = np.digitize(X.sum(axis=1) + 600 * rng.normal(size=700), [-500, 900])
    X[:, 0], X[:, 1] = np.where(rng.random(700) < 0.6, 0, X[:, 0]), np.exp(X[:, 1] / 200) * 99
    if dtype != "i8":
        X[rng.random(700) < 0.2, 2] = X[y == 2, 3] = np.nan
    X, weights = X.astype(dtype, "C" if dtype == "f8" else "F"), rng.integers(1, 3, 700)
    model = ID3Classifier(pruning=None, criterion=criterion, max_depth=4, n_jobs=2)
    expected = model.fit(X, y, weights).tree_
    take_path(monkeypatch, "coarse")
    monkeypatch.setattr("skmini.tree._growth.grower.SHARED_NODE", 2000)
    np.testing.assert_equal(model.fit(X, y, weights).tree_, expected)


@pytest.mark.parametrize("n_rows", [1, 2, 3, 9, 33])
@pytest.mark.parametrize("kinds", ["c", "n", "f", "nfn", "ccc"])
def test_every_shape(kinds, n_rows):
    for seed in range(4):
        X, y = random_table(seed, n_rows, kinds, n_classes=2 + 5 * (seed == 3), missing=0.3)
        check(X, y, kinds, None, {}, random_table(seed + 1, 10, kinds)[0])


@pytest.mark.parametrize("weighting", [None, "fractions"])
@pytest.mark.parametrize("criterion", ["entropy", "gain_ratio", "gini"])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_skipping_blocks_of_thresholds_loses_no_split(n_classes, criterion, weighting, monkeypatch):
    take_path(monkeypatch, "presorted")
    X, y = random_table(n_classes, 160, "ffn", n_classes)
    settings = {"criterion": criterion, "max_depth": 2, "min_samples_leaf": 5}
    check(X, y, "ffn", make_weights(weighting, 0, 160), settings, X[:1])


@pytest.mark.parametrize("smoothing", [0.0, 3.0])
def test_probabilities_without_a_table(smoothing, monkeypatch):
    X, y = random_table(1, 60)
    expected = ID3Classifier(pruning=None, smoothing=smoothing).fit(X, y).predict(X)
    monkeypatch.setattr(node_values, "MAX_TABLE", 0)
    monkeypatch.setattr(node_values, "_CLASSES_PER_CALL", 2)
    check(X, y, "cnfcn", None, {"smoothing": smoothing}, random_table(2, 30)[0])
    model = ID3Classifier(pruning=None, smoothing=smoothing).fit(X, y)
    np.testing.assert_array_equal(model.predict(X), expected)
    np.testing.assert_allclose(np.exp(model.predict_log_proba(X)), model.predict_proba(X))


@pytest.mark.parametrize("weighting", [None, "whole"])
@pytest.mark.parametrize(
    "settings", [{}, {"pruning": None}, {"pruning": None, "max_features": 9}, PESSIMISTIC], ids=str
)
@pytest.mark.parametrize("path", ["default", "shared nodes"])
def test_sparse_equals_dense(settings, weighting, path, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.choice([-2, -1, 1, 2.5, np.nan], (200, 30)) * 1.0
    X[rng.random(X.shape) > np.where(np.arange(30) % 10, 0.04, 0.5)] = 0
    X[:, 7] = 0
    y = (np.nan_to_num(X, nan=3).sum(axis=1) + rng.normal(size=200) / 4).clip(-1, 1).astype(int)
    weights = make_weights(weighting, 0, 200)
    dense = ID3Classifier(random_state=0, **settings).fit(X, y, weights)
    take_path(monkeypatch, path)
    model = ID3Classifier(random_state=0, n_jobs=3, **settings).fit(sparse.csc_array(X), y, weights)
    assert dense.get_n_leaves() > (3 if settings else 2)
    assert_same_tree(model, dense)
    for container in (sparse.coo_matrix, sparse.csr_array):
        np.testing.assert_array_equal(model.apply(container(X)), dense.apply(X))


@pytest.mark.parametrize("settings", [{}, {"group_categories": True}, {"max_depth": 1}], ids=str)
@pytest.mark.parametrize("kinds", ["nfn", "fnc", "ccn"])
@pytest.mark.parametrize("rare_turns", [0, 2], ids=["in blocks", "row by row"])
def test_both_ways_of_descending(rare_turns, kinds, settings, monkeypatch):
    monkeypatch.setattr("skmini.tree._model.predictor._RARE_TURNS", rare_turns)
    X, y = random_table(4, 60, kinds, missing=0.2)
    check(X, y, kinds, None, settings, random_table(5, 150, kinds, missing=0.3)[0])


def test_sparse_rows_may_repeat_a_cell_and_store_zeros():
    model = ID3Classifier().fit([[0, 0], [0, 1], [0, 2], [1, 0]], [0, 1, 2, 3])
    cells = np.array([1, 0, 1, 1, 1, -1], np.float32), [1, 0, 1, 0, 1, 0], [0, 3, 3, 6]
    assert model.predict(sparse.csr_array(cells)).tolist() == [2, 0, 1]
    assert cells[0].tolist() == [1, 0, 1, 1, 1, -1]


@pytest.mark.parametrize("path", ["default", "binned", "shared nodes"])
@pytest.mark.parametrize("max_features", [1, 3])
def test_sorting_only_the_drawn_columns_gives_the_same_tree(max_features, path, monkeypatch):
    X, y = random_table(max_features, 70, "fnffcfnf", missing=0.3)
    model = ID3Classifier(
        pruning=None, max_features=max_features, random_state=1, min_samples_leaf=2, n_jobs=2
    )
    expected = model.fit(X, y).tree_
    take_path(monkeypatch, path)
    monkeypatch.setattr("skmini.tree._growth.columns.layout.DRAWN_RATIO", 2)
    np.testing.assert_equal(model.fit(X, y).tree_, expected)


sort_values = kernel(sort.sort_values)


@pytest.mark.parametrize("n_values", [1, 2, 9, 400])
@pytest.mark.parametrize(
    "pool",
    [
        np.linspace(-1, 1, 999),
        10.0 ** np.arange(-300, 300),
        [-1.7e308, 1.7e308, 0, np.inf],
        [0, 5e-324, 1e-323, 1e-300],
        [np.inf],
        [3],
    ],
    ids=["even", "heavy tail", "widest", "narrowest", "missing", "constant"],
)
def test_sorting_in_a_kernel(pool, n_values):
    values = np.random.default_rng(n_values).choice(pool, n_values).astype(float)
    entries = np.empty(n_values, np.int64)
    sort_values(sort.make_sorter(n_values), values, np.arange(n_values), entries)
    ranks, rows = np.divmod(entries, 2**32)
    assert sorted(rows) == list(range(n_values))
    np.testing.assert_array_equal(values[rows], np.sort(values))
    np.testing.assert_array_equal(ranks, np.unique(values).searchsorted(values[rows]))


@pytest.mark.parametrize("weighting", [None, "fractions"])
@pytest.mark.parametrize("path", ["binned", "subtrees", "shared nodes"])
def test_lopsided_splits_that_reuse_their_parents_counts(path, weighting, monkeypatch):
    take_path(monkeypatch, path)
    rng = np.random.default_rng(0)
    X = (rng.random((100, 10)) < 0.12).astype(int)
    y = (X @ rng.integers(1, 3, 10) + (rng.random(100) < 0.1)) % 3
    check(X.astype(object), y, "nnnnnnnncn", make_weights(weighting, 0, 100), {}, X[:1])


@pytest.mark.parametrize("n_values", [255, 256, 257, 300])
def test_columns_around_the_size_of_a_byte(n_values, monkeypatch):
    take_path(monkeypatch, "binned")
    rng = np.random.default_rng(0)
    values = np.append(rng.normal(size=n_values - 1), np.nan)
    X, y = np.tile(values, 2)[:, None], np.tile(np.sin(2 * values) > 0.5, 2)
    assert ID3Classifier(pruning=None).fit(X, y).score(X, y) == 1
    model = ID3Classifier(pruning=None, categorical_features="all").fit(X, y)
    assert (model.score(X, y), model.get_n_leaves()) == (1, n_values)


@pytest.mark.compiled
@pytest.mark.parametrize("criterion", ["entropy", "gain_ratio", "gini"])
def test_large_table_is_the_same_on_every_path(criterion, monkeypatch):
    rng = np.random.default_rng(0)
    X = np.hstack([rng.normal(size=(25_000, 3)), rng.integers(30, size=(25_000, 3)) / 10])
    y = (X.sum(axis=1) + rng.normal(size=len(X)) / 2).clip(3, 5).astype(int)
    X[rng.random(X.shape) < 0.02] = np.nan
    fast = ID3Classifier(pruning=None, criterion=criterion, n_jobs=3).fit(X, y)
    monkeypatch.setattr("skmini.tree._growth.grower.SMALL_TABLE", X.size)
    assert_same_tree(fast, ID3Classifier(pruning=None, criterion=criterion, n_jobs=1).fit(X, y))
