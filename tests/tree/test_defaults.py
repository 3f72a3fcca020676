"""What pruning="auto" does for tables as people have them, and what max_leaf_nodes does."""

import io
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_breast_cancer, make_classification
from sklearn.ensemble import AdaBoostClassifier

from skmini.tree import ID3Classifier, export_rules, export_table
from skmini.tree._model import pruning
from skmini.tree._model.tree import Tree
from tests.tree.helpers import assert_same_tree, random_table


@pytest.mark.parametrize(
    ("n_rows", "weight", "is_textbook"), [(50, 1, True), (51, 1, False), (26, 2, False)]
)
def test_up_to_50_rows_by_weight_give_the_textbook_tree(n_rows, weight, is_textbook):
    X, y = random_table(0, n_rows)
    auto, textbook = (
        export_rules(ID3Classifier(pruning=each).fit(X, y, np.full(n_rows, weight)))
        for each in ("auto", None)
    )
    assert (auto == textbook) == is_textbook


@pytest.mark.parametrize("criterion", ["auto", "gain_ratio", "gini"])
def test_a_column_of_names_goes_last(criterion):
    X, y = pd.DataFrame({"name": list("pqrs"), "sex": list("ffmm")}), [1, 1, 0, 0]
    new, model = pd.DataFrame({"name": ["t"], "sex": ["f"]}), ID3Classifier(criterion=criterion)
    assert model.fit(X, y).predict(new) == 1
    assert model.fit(X, [1, 0, 0, 0]).score(X, [1, 0, 0, 0]) == 1  # it is still used in the end
    assert ID3Classifier(pruning=None).fit(X, y).predict(new) == 0


@pytest.mark.parametrize("seed", range(3))
def test_ids_codes_and_row_numbers_are_ignored(seed):
    X, y = make_classification(600, 4, flip_y=0.3, random_state=seed)
    codes = np.random.default_rng(0).integers(150, size=600)
    X = pd.DataFrame(X).add_prefix("x").assign(row=range(600), code=[f"c{at}" for at in codes])
    model = ID3Classifier().fit(X.assign(id=[f"id{at}" for at in range(600)]), y)
    assert model.feature_importances_[4] < 0.02
    assert not model.feature_importances_[5:].any()


@pytest.mark.parametrize("n_rows", [40, 60, 400])
@pytest.mark.parametrize("kind", ["flags", "text", "numbers", "sparse"])
def test_xor_is_found(kind, n_rows):
    cells = np.random.default_rng(n_rows).random((n_rows + 300, 2 if n_rows <= 50 else 6))
    y = (cells[:, -1] > 0.5) ^ (cells[:, -2] > 0.5)
    X = {
        "flags": cells > 0.5,
        "text": np.where(cells > 0.5, "on", "off"),
        "numbers": cells,
        "sparse": sparse.csr_array(cells.round()),
    }[kind]
    model = ID3Classifier().fit(X[:n_rows], y[:n_rows])
    assert model.score(X[n_rows:], y[n_rows:]) >= (0.8 if kind == "numbers" else 1)
    assert model.get_n_leaves() == 4 or kind == "numbers"


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("n_values", [3, 4, 6])
def test_xor_of_groups_of_categories_is_found(n_values, seed):
    codes = np.random.default_rng(seed).integers(n_values, size=(400, 4))
    X, y = np.array(list("abcdef"))[codes], (codes[:, 1] % 2) ^ (codes[:, 3] < n_values // 2)
    assert ID3Classifier().fit(X[:100], y[:100]).score(X[100:], y[100:]) == 1


def test_xor_is_found_below_another_split():
    X = np.random.default_rng(0).random((900, 6))
    y = np.where(X[:, 0] > 0.5, 2, (X[:, 3] > 0.5) ^ (X[:, 4] > 0.5))
    assert ID3Classifier().fit(X[:600], y[:600]).score(X[600:], y[600:]) > 0.95


def test_large_weights_add_no_evidence():
    X, y = random_table(1, 200, n_classes=2)
    plain = ID3Classifier().fit(X, y)
    for weight in (100, 7.5):
        assert_same_tree(ID3Classifier().fit(X, y, np.full(200, weight)), plain)
    by_class = ID3Classifier(class_weight={0: 20}).fit(X, y)
    assert_same_tree(ID3Classifier().fit(X, y, np.where(y, 1, 20)), by_class)


def test_a_rare_class_of_noise_gets_no_leaves_of_its_own():
    X, y = np.random.default_rng(0).random((800, 4)), np.arange(800) < 20
    model = ID3Classifier(class_weight="balanced").fit(X, y)
    assert model.get_n_leaves() <= 3
    assert export_table(model)["rows"].sum() == pytest.approx(800)


@pytest.mark.compiled
def test_boosted_stumps_keep_improving():
    X = np.random.default_rng(0).normal(size=(1500, 5))
    y = (X**2).sum(axis=1) > 4.35
    boosted = AdaBoostClassifier(ID3Classifier(max_depth=1), n_estimators=100).fit(X[:500], y[:500])
    assert len(boosted.estimators_) == 100
    assert boosted.score(X[500:], y[500:]) > 0.8


@pytest.mark.compiled
@pytest.mark.parametrize("setting", ["auto", "pessimistic", None])
@pytest.mark.parametrize("criterion", ["auto", "gain_ratio", "gini"])
def test_word_counts_do_not_give_a_chain(criterion, setting):
    rng = np.random.default_rng(0)
    cells = np.arange(3000).repeat(30), (5000 ** rng.random(90_000)).astype(int) - 1
    X = sparse.csr_array((np.ones(90_000), cells))
    y = X[:, 10:300] @ rng.normal(size=290) ** 3 > 0
    # A plain gain ratio splits off one word at a time, to a depth of several hundred.
    assert ID3Classifier(criterion=criterion, pruning=setting).fit(X, y).get_depth() < 100


def subtrees(tree, node=0):
    """Yield the leaves of every way to prune below a node."""
    yield [node]
    if children := tree.children(node):
        for parts in product(*(subtrees(tree, child) for child in children)):
            yield [leaf for part in parts for leaf in part]


@pytest.mark.parametrize("seed", range(4))
def test_the_best_subtree_of_each_size_is_kept(seed):
    X, y = random_table(seed, 40, "cnf", n_classes=2 + seed % 2)
    tree = Tree(**ID3Classifier(max_depth=3, min_samples_leaf=3).fit(X, y).tree_)
    costs = [
        (len(leaves), pruning.training_cost(tree.cut(np.isin(np.arange(len(tree.end)), leaves))))
        for leaves in subtrees(tree)
    ]
    assert len(costs) > 3
    for size in range(2, 9):
        cut = pruning.prune_to_size(tree, size)
        assert np.count_nonzero(cut.column < 0) <= size
        best = min(cost for n_leaves, cost in costs if n_leaves <= size)
        assert pruning.training_cost(cut) == pytest.approx(best)


@pytest.mark.parametrize("most_exact", [0, 1000])
@pytest.mark.parametrize("setting", ["auto", None])
def test_max_leaf_nodes_is_a_limit_that_is_used(setting, most_exact, monkeypatch):
    monkeypatch.setattr(pruning, "_MAX_EXACT_LEAVES", most_exact)
    X, y = random_table(2, 150, "ccnf")
    for size in (2, 6):
        model = ID3Classifier(pruning=setting, max_leaf_nodes=size).fit(X, y)
        assert (size // 2 if most_exact else size // 3) <= model.get_n_leaves() <= size
        assert model.get_n_leaves() > 1 or not most_exact


def read(text):
    return pd.read_csv(io.StringIO(text))


@pytest.mark.compiled
def test_one_question_mark_is_one_missing_cell():
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    X.loc[3, "worst perimeter"] = np.nan
    marked, empty = (ID3Classifier().fit(read(X.to_csv(na_rep=mark)), y) for mark in ("?", ""))
    assert_same_tree(marked, empty)


@pytest.mark.parametrize(
    ("cells", "query", "expected"),
    [
        (["A5", "3734", "3735"], read("x\n3734")["x"], [1]),
        ([71053, "85123A"], ["85123A", 71053], [1, 0]),
        (["blue", "red"], ["Red", " red"], [1, 1]),
        (["Aa", "aa", "AA"], ["AA", "aa", "Aa"], [2, 1, 0]),
        (pd.Categorical(np.float32([0.3, 0.1])), [0.1], [1]),
        (["?", "1.5", "2.5"], ["2.6", "NA"], [2, 0]),
    ],
)
def test_a_query_is_read_as_the_column_was_in_fit(cells, query, expected):
    model = ID3Classifier().fit(pd.DataFrame({"x": cells}), range(len(cells)))
    assert model.predict(pd.DataFrame({"x": query})).tolist() == expected


def test_a_column_that_was_empty_is_unused():
    model = ID3Classifier().fit(read("x,note\n1,\n2,\n8,\n9,"), [0, 0, 1, 1])
    assert model.predict(read("x,note\n8.5,Y")) == 1


def test_dates_and_ordered_categories_are_cut_between_values():
    days = pd.DataFrame({"signup": pd.to_datetime(["2024-02-20", "2024-02-29", "2024-03-01"])})
    assert "signup < 2024-03-01" in export_rules(ID3Classifier().fit(days, [0, 0, 1]))
    sizes = pd.CategoricalDtype(["XS", "S", "M", "L", "XL"], ordered=True)
    model = ID3Classifier().fit(pd.DataFrame({"size": ["S", "M", "L"]}, dtype=sizes), [0, 0, 1])
    assert model.predict(pd.DataFrame({"size": ["XS", "XL"]}, dtype=sizes)).tolist() == [0, 1]


@pytest.mark.parametrize("y", [np.array([b"n", b"y"]), pd.cut([1, 9], [0, 5, 10])])
def test_labels_come_back_as_they_were_given(y):
    model = ID3Classifier(class_weight={y[0]: 2, y[1]: 1}).fit([[0], [1]], y)
    assert list(model.predict([[0], [1]])) == list(y)
    assert model.score([[0], [1]], y) == 1


@pytest.mark.compiled
def test_arrow_and_polars_tables_give_the_same_tree():
    pa, pl = pytest.importorskip("pyarrow"), pytest.importorskip("polars")
    compute = pytest.importorskip("pyarrow.compute")
    rng = np.random.default_rng(0)
    cells = {"^a.*$": rng.choice(["red", "a rather long name", "blue"], 3000).tolist()}
    cells["ab"] = np.sort(rng.integers(9, size=3000))
    y = (np.array(cells["^a.*$"]) == "red") & (cells["ab"] > 3)
    expected = export_rules(ID3Classifier().fit(pd.DataFrame(cells), y))
    runs = pa.table({name: compute.run_end_encode(pa.array(cells[name])) for name in cells})
    for X in (pl.DataFrame(cells), pa.table(pl.DataFrame(cells)), runs):
        model = ID3Classifier().fit(X, y)
        assert export_rules(model) == expected
        assert model.score(X, y) == 1


def test_other_containers():
    records = np.array([(1.0, b"a"), (2.0, b"b")], [("size", "f8"), ("kind", "S1")])
    assert ID3Classifier().fit(records, [0, 1]).feature_names_in_.tolist() == ["size", "kind"]

    model = ID3Classifier().fit(pd.DataFrame([[0, 1], [1, 0]], columns=[10, 20]), [0, 1])
    with pytest.raises(ValueError, match="same order"):
        model.predict(pd.DataFrame([[0, 1]], columns=[20, 10]))

    twice = sparse.coo_array(([True, True], ([0, 0], [0, 0])), shape=(1, 1))
    assert ID3Classifier().fit([[0], [1], [2]], [0, 1, 2]).predict(twice) == 1
