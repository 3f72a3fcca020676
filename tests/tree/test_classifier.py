import pickle
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import RFE
from sklearn.inspection import permutation_importance
from sklearn.tree import DecisionTreeClassifier

from skmini.datasets import load_play_tennis
from skmini.tree import ID3Classifier, export_dict, export_graphviz, export_rules, export_text
from skmini.tree._growth import grower
from tests.tree.helpers import PATHS, PESSIMISTIC, assert_same_tree, random_table, take_path

Textbook = partial(ID3Classifier, pruning=None)


def column(*cells):
    return [[cell] for cell in cells]


def test_weather_gives_quinlans_tree():
    model = ID3Classifier().fit(*load_play_tennis(return_X_y=True, as_frame=True))
    nodes = export_dict(model)["nodes"]
    below = {branch["values"][0]: nodes[branch["node"]] for branch in nodes[0]["branches"]}
    assert nodes[0]["feature"] == "outlook"
    assert nodes[0]["gain"] == pytest.approx(0.247, abs=5e-4)
    assert (below["sunny"]["feature"], below["rain"]["feature"]) == ("humidity", "wind")
    assert (model.get_n_leaves(), model.get_depth()) == (5, 2)
    np.testing.assert_allclose(model.feature_importances_, [0.2624, 0, 0.3688, 0.3688], atol=1e-4)


@pytest.mark.parametrize(
    ("X", "y", "n_leaves"),
    [
        (column(*"rgb"), [0, 1, 2], 3),
        (pd.DataFrame({"x": pd.Categorical([1, 2, 3])}), [0, 1, 0], 3),
        (column(True, False, None), [0, 1, 2], 3),
        (column(1700000000, 1700000030), [0, 1], 2),
        (column(1e-9, 5e-8), [0, 1], 2),
        (column(1.0, np.nextafter(1, 2)), [0, 1], 2),
        (column(np.nextafter(1, 0), 1.0), [0, 1], 2),
        (column(-1.7e308, np.finfo(float).max), [0, 1], 2),
        (column(np.finfo(float).max, np.nan), [0, 1], 2),
        (column(0, 5e-324), [0, 1], 2),
        (column(1, 2, np.nan, np.nan), [0, 0, 1, 1], 2),
    ],
)
def test_one_split_fits_exactly(X, y, n_leaves):
    model = ID3Classifier(max_depth=1).fit(X, y)
    assert model.predict(X).tolist() == y
    assert model.get_n_leaves() == n_leaves


@pytest.mark.parametrize("path", ["default", "binned", "presorted"])
def test_values_that_differ_in_their_last_bits_are_told_apart_and_zeros_are_not(path, monkeypatch):
    take_path(monkeypatch, path)
    steps = np.random.default_rng(0).permutation(40)
    model = ID3Classifier().fit(1 + steps[:, None] * 2.0**-52, steps > 12)
    assert (model.get_n_leaves(), model.tree_["threshold"][0]) == (2, 1 + 12 * 2.0**-52)
    assert ID3Classifier().fit(column(0.0, -0.0, np.nan, -np.nan), [0, 1, 0, 1]).get_n_leaves() == 2


def test_a_gain_of_zero_does_not_stop_growth():
    X, y = [["a", "a"], ["a", "b"], ["b", "a"], ["b", "b"]], [0, 1, 1, 0]
    assert ID3Classifier().fit(X, y).predict(X).tolist() == y


def test_equal_rows_give_one_leaf():
    model = ID3Classifier().fit([["a", 1]] * 3, ["y", "y", "n"])
    assert (model.get_n_leaves(), model.get_depth()) == (1, 0)
    assert model.predict([["b", 2]]).tolist() == ["y"]
    assert model.feature_importances_.tolist() == [0, 0]


def test_a_row_with_no_branch_stops_at_the_node():
    model = ID3Classifier().fit(column(*"rrrg"), list("yyyn"))
    assert model.predict(column("b", None)).tolist() == ["y", "y"]
    assert model.predict_proba(column("b")).tolist() == [[0.25, 0.75]]
    assert model.apply(column("b", "g")).tolist() == [0, 1]
    assert ID3Classifier().fit(column(1, 2), [0, 1]).apply(column(np.nan)).tolist() == [0]


def test_thresholds_are_compared_in_float64():
    model = ID3Classifier().fit(column(1, 2), [0, 1])
    assert model.predict(column(1.5, 1.5 + 1e-9)).tolist() == [0, 1]
    assert model.predict_log_proba(column(1)).tolist() == [[0, -np.inf]]


@pytest.mark.parametrize("criterion", ["entropy", "gain_ratio", "gini"])
def test_equal_gains_go_to_the_leftmost_column(criterion):
    for seed in range(5):
        model = ID3Classifier(criterion=criterion, random_state=seed).fit([[0, 0], [1, 1]], [0, 1])
        assert model.predict([[0, 1]]).tolist() == [0]
    # The same splits, with their terms summed in other orders.
    X, y = random_table(0, 80, "f", missing=0)
    weights = np.random.default_rng(0).uniform(1, 2, 80)
    model = ID3Classifier(criterion=criterion, pruning=None).fit(
        np.hstack([X, -X, 3 * X]), y, weights
    )
    assert model.feature_importances_.tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    "settings", [{}, {"pruning": None}, PESSIMISTIC, {"max_features": 2}], ids=str
)
def test_row_order_and_threads_do_not_matter(settings, monkeypatch):
    X, y = random_table(3, 120)
    rng = np.random.default_rng(0)
    weights = rng.lognormal(size=len(y))
    expected = ID3Classifier(random_state=0, n_jobs=1, **settings).fit(X, y, weights)
    for path in PATHS.keys() - {"coarse"} if not settings else PATHS:  # its penalties differ
        with monkeypatch.context() as patch:
            take_path(patch, path)
            order = rng.permutation(len(y))
            model = ID3Classifier(random_state=0, n_jobs=4, **settings)
            model.fit(X[order], y[order], weights[order])
            np.testing.assert_equal(model.tree_, expected.tree_)


@pytest.mark.parametrize("settings", [{}, PESSIMISTIC, {"min_samples_leaf": 0.05}], ids=str)
def test_whole_weights_repeat_rows(settings):
    X, y = random_table(4, 60, missing=0)
    weights = np.random.default_rng(0).integers(4, size=60)
    weighted = ID3Classifier(**settings).fit(X, y, weights)
    assert_same_tree(
        weighted, ID3Classifier(**settings).fit(X.repeat(weights, 0), y.repeat(weights))
    )


def test_weights_count_in_the_size_rules():
    assert (
        ID3Classifier(min_samples_split=3).fit(column(0, 1), [0, 1], [50, 50]).get_n_leaves() == 2
    )
    light = Textbook().fit(column(0, 1, 2), [0, 1, 0], [1e-30, 1e-3, 1e6])
    assert light.predict(column(0, 1, 2)).tolist() == [0, 1, 0]


def test_weights_that_sum_to_one_are_no_weights():
    X, y = random_table(5, 70)
    boosted = ID3Classifier(**PESSIMISTIC).fit(X, y, np.full(70, 1 / 70))
    assert_same_tree(boosted, ID3Classifier(**PESSIMISTIC).fit(X, y))


@pytest.mark.parametrize("max_table", [0, 100])
@pytest.mark.parametrize("counts", [(11, 4), (13, 2), (14, 11), (14, 13)])
def test_rounded_weights_do_not_break_a_tie(counts, max_table, monkeypatch):
    monkeypatch.setattr("skmini.tree._model.values.MAX_TABLE", max_table)
    y = np.repeat([0, 1], counts)
    model = ID3Classifier(class_weight="balanced").fit(np.zeros((len(y), 1)), y)
    ((first, second),) = model.predict_proba([[0]])
    assert first == second
    assert model.predict([[0]]) == 0


def test_class_weights_shift_the_balance_but_add_no_rows():
    X, y = column(*"aaab"), [0, 0, 1, 1]
    model = ID3Classifier(class_weight={1: 6}).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(column("a")), [[0.25, 0.75]])
    assert model.set_params(min_samples_leaf=2).fit(X, y).get_n_leaves() == 1
    assert ID3Classifier(class_weight={0: 0}).fit(X, y).predict(X).tolist() == [1] * 4
    with pytest.raises(ValueError, match="no row"):
        ID3Classifier(class_weight={0: 0}).fit(X, y, [1, 1, 0, 0])

    X, y = random_table(5, 70)
    heavy = ID3Classifier(class_weight=dict.fromkeys(range(3), 1000), **PESSIMISTIC).fit(X, y)
    assert_same_tree(heavy, ID3Classifier(**PESSIMISTIC).fit(X, y))


@pytest.mark.parametrize(("max_features", "n_drawn"), [(1, 1), ("sqrt", 3), ("log2", 3), (0.5, 4)])
def test_max_features_draws_that_many_columns(max_features, n_drawn):
    # Each column is worse than the one before, so the root shows the first that was drawn.
    y = np.arange(40) % 2
    X = np.column_stack([np.where(np.arange(40) < 3 * at, 0, y) for at in range(9)])
    model = ID3Classifier(max_features=max_features, max_depth=1)
    roots = [
        model.set_params(random_state=seed).fit(X, y).tree_["column"][0] for seed in range(150)
    ]
    assert np.mean(roots) == pytest.approx(10 / (n_drawn + 1) - 1, rel=0.2)
    assert max(roots) <= 9 - n_drawn


def test_max_features_draws_on_until_a_column_can_split():
    X = np.column_stack([np.zeros(6), np.arange(6) == 0, np.arange(6)])
    for seed in range(10):
        model = ID3Classifier(max_features=1, min_samples_leaf=2, random_state=seed)
        assert model.fit(X, np.arange(6) // 3).tree_["column"][0] == 2


@pytest.mark.parametrize("n_classes", [2, 5, 70])
def test_grouping_finds_the_classes_among_many_values(n_classes):
    values = np.arange(140).repeat(4)
    X, y = values[:, None], values % n_classes
    model = ID3Classifier(pruning=None, categorical_features="all", group_categories=True).fit(X, y)
    assert (model.score(X, y), model.get_n_leaves()) == (1, n_classes)
    assert_same_tree(model, ID3Classifier(**model.get_params()).fit(X[::-1], y[::-1]))


@pytest.mark.parametrize("criterion", ["entropy", "gini"])
def test_matches_scikit_learn_where_no_gains_are_equal(criterion):
    X, y = make_classification(400, 5, n_informative=3, n_classes=3, flip_y=0.3, random_state=0)
    X = X.astype(np.float32)
    ours, theirs = (
        kind(criterion=criterion, min_samples_leaf=25, max_depth=4).fit(X, y)
        for kind in (Textbook, DecisionTreeClassifier)
    )
    np.testing.assert_array_equal(ours.apply(X), theirs.apply(X))
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X))
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_)
    paths = [model.cost_complexity_pruning_path(X, y) for model in (ours, theirs)]
    np.testing.assert_allclose(paths[0].ccp_alphas, paths[1].ccp_alphas)
    np.testing.assert_allclose(paths[0].impurities, paths[1].impurities)


def test_the_tree_changes_exactly_at_the_alphas_of_the_path():
    X, y = random_table(6, 60)
    path = Textbook(ccp_alpha=1).cost_complexity_pruning_path(X, y)
    sizes = []
    for alpha, impurity in zip(path.ccp_alphas, path.impurities, strict=True):
        model = Textbook(ccp_alpha=alpha).fit(X, y)
        assert model.tree_["impurity"][model.apply(X)].mean() == pytest.approx(impurity, abs=1e-12)
        if sizes:
            assert Textbook(ccp_alpha=alpha * 0.99999).fit(X, y).get_n_leaves() == sizes[-1]
        sizes.append(model.get_n_leaves())
    assert sizes == sorted(set(sizes), reverse=True)
    assert len(sizes) > 5
    assert sizes[-1] == 1


@pytest.mark.parametrize(
    "wrap",
    [
        lambda tree: BaggingClassifier(tree, n_estimators=5, random_state=0),
        lambda tree: AdaBoostClassifier(tree.set_params(max_depth=2), n_estimators=5),
        lambda tree: CalibratedClassifierCV(tree, cv=2),
        lambda tree: RFE(tree, n_features_to_select=3),
    ],
)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_works_inside_meta_estimators(wrap, container):
    X, y = make_classification(120, 6, class_sep=2, random_state=0)
    assert wrap(ID3Classifier()).fit(container(X), y).score(container(X), y) > 0.9


def test_meta_estimators_that_let_text_through():
    X, y = load_play_tennis(return_X_y=True, as_frame=True)
    result = permutation_importance(ID3Classifier().fit(X, y), X, y, random_state=0)
    assert (result.importances_mean > 0).tolist() == [True, False, True, True]
    X, y = pd.concat([X] * 4), pd.concat([y] * 4)
    for model in (
        BaggingClassifier(ID3Classifier(), random_state=0),
        AdaBoostClassifier(Textbook(max_depth=1), n_estimators=20),
        AdaBoostClassifier(ID3Classifier(max_depth=2), n_estimators=20),
        CalibratedClassifierCV(ID3Classifier(), cv=2),
    ):
        assert model.fit(X, y).score(X, y) == 1


def test_too_many_stored_cells_are_refused(monkeypatch):
    monkeypatch.setattr("skmini.tree._growth.columns.sparse.MAX_ROWS", 50)
    with pytest.raises(ValueError, match="past the limit"):
        ID3Classifier().fit(sparse.eye_array(40), np.arange(40) % 2)


def test_too_many_columns_are_refused():
    with pytest.raises(ValueError, match="columns, past the limit"):
        ID3Classifier().fit(sparse.csr_array((2, 2**31 - 1)), [0, 1])


def test_a_sparse_matrix_with_no_stored_cell():
    X = sparse.csr_array((40, 3))
    for max_features in (None, 1):
        model = ID3Classifier(max_features=max_features).fit(X, np.arange(40) > 9)
        assert model.predict_proba(X[:1]).tolist() == [[0.25, 0.75]]


def test_sparse_columns_can_be_categories():
    X, y = sparse.csr_array(column(0, 1, 2)), [0, 1, 0]
    for chosen in ("all", [0]):
        model = ID3Classifier(categorical_features=chosen, max_depth=1).fit(X, y)
        assert model.predict(X).tolist() == y


@pytest.mark.parametrize(
    "settings",
    [
        {"criterion": "log"},
        {"pruning": True},
        {"confidence": 0},
        {"confidence": 0.6},
        {"ccp_alpha": -1},
        {"smoothing": np.inf},
        {"max_depth": 0},
        {"max_leaf_nodes": 1},
        {"smoothing": "high"},
        {"min_samples_split": 1},
        {"min_samples_leaf": 1.5},
        {"min_weight_fraction_leaf": 0.6},
        {"max_features": "all"},
        {"max_features": 0},
        {"group_categories": "yes"},
        {"n_jobs": 0},
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(settings):
    with pytest.raises((TypeError, ValueError), match=next(iter(settings))):
        ID3Classifier(**settings).fit(column(0, 1), [0, 1])


@pytest.mark.parametrize(
    "name", ["max_depth", "max_leaf_nodes", "min_samples_leaf", "min_samples_split"]
)
def test_a_huge_limit_is_just_a_limit(name):
    model = ID3Classifier(**{name: 10**30}).fit(column(0, 1), [0, 1], [1.5, 2.5])
    assert model.get_n_leaves() == (2 if name.startswith("max") else 1)


def test_bad_input_names_the_column():
    good, y = pd.DataFrame({"size": [1.0, 2.0], "kind": ["a", "b"]}), [0, 1]
    model = ID3Classifier().fit(good, y)
    with pytest.raises(ValueError, match="size"):
        model.fit(good.assign(size=[1, np.inf]), y)
    for cells in ([1, -np.inf], ["1", "large"]):
        with pytest.raises(ValueError, match="size"):
            model.predict(good.assign(size=cells))
    with pytest.raises(ValueError, match="infinity in column 1"):
        model.fit(sparse.csr_array([[1, 0], [0, np.inf]]), y)
    with pytest.raises(ValueError, match="continuous"):
        model.fit(good, [0.5, 1.5])
    assert model.predict(good).tolist() == y


@pytest.mark.parametrize("labels", [["a", "b", "c"], [1.0, 2.0, 3.0], np.int8([1, 2, 3])])
def test_score_is_the_weighted_accuracy(labels):
    X = column(0, 1, 2)
    model = ID3Classifier().fit(X[:2], labels[:2])
    assert model.score(X, labels) == 2 / 3
    assert model.score(X, pd.Series(labels), sample_weight=[1, 0, 3]) == 0.25


def test_score_refuses_labels_of_another_kind():
    model = ID3Classifier().fit(column(0, 1), [0, 1])
    for y, message in (([0.5, 1], "continuous"), (["0", "1"], "same type")):
        with pytest.raises(ValueError, match=message):
            model.score(column(0, 1), y)


@pytest.mark.parametrize("y", [[0, 1], [0, 0]], ids=["split", "one leaf"])
def test_infinity_is_refused_in_any_chunk_of_rows_to_predict(y, monkeypatch):
    monkeypatch.setattr("skmini.tree._model.predictor._CELLS_PER_CHUNK", 8)
    model, X = ID3Classifier(n_jobs=2).fit([[0, 0], [1, 1]], y), np.zeros((30, 2))
    X[29, 1] = -np.inf
    with pytest.raises(ValueError, match="infinity in column 1, row 29"):
        model.predict(X)


def test_unfitted():
    for use in (export_text, ID3Classifier.get_depth, lambda model: model.feature_importances_):
        with pytest.raises(NotFittedError):
            use(ID3Classifier())


def test_parameters_changed_after_fit_change_nothing():
    X, y = random_table(7, 40)
    model = ID3Classifier(smoothing=1).fit(X, y)
    expected = model.predict_proba(X)
    model.set_params(smoothing=50, categorical_features="all", max_depth=1)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), expected)


def test_an_interrupt_stops_every_thread_and_keeps_the_old_tree(monkeypatch):
    take_path(monkeypatch, "subtrees")
    X, y = random_table(8, 200)
    model = Textbook(n_jobs=3).fit(X[:20], y[:20])
    expected, split_many, steps = model.apply(X), grower.split_many, iter(range(1000))

    def interrupted(*arguments):
        if next(steps) == 5:
            raise KeyboardInterrupt(threading.current_thread().name)
        return split_many(*arguments)

    monkeypatch.setattr(grower, "split_many", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    np.testing.assert_array_equal(model.apply(X), expected)


def test_the_progress_bar_counts_every_row(capsys, monkeypatch):
    take_path(monkeypatch, "shared nodes")
    ID3Classifier(verbose=True, min_samples_leaf=3).fit(*random_table(0, 90))
    assert "90/90" in capsys.readouterr().err


def use_in_every_way(model, X, y):
    assert pickle.loads(pickle.dumps(model)).score(X, y) == 1
    n_leaves = model.get_n_leaves()
    assert export_rules(model).count("(support") == n_leaves
    assert len(export_text(model, max_depth=None).splitlines()) >= n_leaves
    assert len(export_dict(model)["nodes"]) > n_leaves
    assert export_graphviz(model, max_depth=None).endswith("}")
    assert model.explain(X[-1:])[0].startswith("if ")


@pytest.mark.compiled
def test_a_tree_thousands_of_levels_deep():
    X, y = np.arange(3000.0)[:, None], np.arange(3000) % 2
    model = Textbook(smoothing=0.1).fit(X, y)
    assert model.get_depth() == 2999
    assert model.decision_path(X[-1:]).nnz == 3000
    assert len(model.cost_complexity_pruning_path(X, y).ccp_alphas) == 2
    use_in_every_way(model, X, y)


@pytest.mark.compiled
@pytest.mark.parametrize("group", [False, True])
def test_a_column_with_100_000_values(group):
    X, y = np.array([[f"v{at}"] for at in range(100_000)], object), np.arange(100_000) % 3
    model = Textbook(group_categories=group).fit(X, y)
    assert model.get_n_leaves() == (3 if group else 100_000)
    use_in_every_way(model, X, y)


@pytest.mark.compiled
def test_memory_does_not_grow_with_nodes_times_classes():
    X, y = np.arange(20_000.0)[:, None], np.arange(20_000) // 2
    Textbook().fit(X, y).predict(X[:1])  # compiles
    tracemalloc.start()
    try:
        model = Textbook().fit(X, y)
        assert model.score(X, y) == 1
        assert tracemalloc.get_traced_memory()[1] < 30e6  # a table would take 1,600 MB
    finally:
        tracemalloc.stop()
    assert len(pickle.dumps(model)) < 3e6


@pytest.mark.compiled
def test_a_sparse_matrix_too_large_to_make_dense():
    rows, y = np.arange(200_000), np.arange(200_000) % 50 == 0
    X = sparse.csr_array((np.ones(len(y)), (rows, np.where(y, 77, rows + 100))))
    model = ID3Classifier().fit(X, y)
    assert (model.score(X, y), model.tree_["column"].tolist()) == (1, [77, -1, -1])


@pytest.mark.parametrize("max_table", [0, 10_000])
def test_threads_may_share_a_first_prediction(max_table, monkeypatch):
    monkeypatch.setattr("skmini.tree._model.values.MAX_TABLE", max_table)
    X, y = random_table(0, 60)
    model = ID3Classifier(smoothing=2).fit(X, y)
    saved, expected = pickle.dumps(model), model.predict(X)
    with ThreadPoolExecutor(4) as pool:
        for _ in range(5):
            np.testing.assert_array_equal(
                [*pool.map(pickle.loads(saved).predict, [X] * 4)], [expected] * 4
            )
