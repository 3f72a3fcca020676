import json
import operator
import pickle
import re
import shutil
import subprocess
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

from skmini.datasets import load_play_tennis
from skmini.tree import (
    ID3Classifier,
    export_dict,
    export_graphviz,
    export_rules,
    export_text,
    plot_tree,
)
from tests.tree.helpers import RECOMMENDED, random_table

ODD_TEXTS = [
    "men's",
    'a"b',
    "<b>",
    "$x$",
    "$\\oops$",
    "晴",
    "two\nlines",
    "&amp;",
    "\\N",
    "\x1b[0m",
]


@pytest.fixture
def weather():
    return ID3Classifier().fit(*load_play_tennis(return_X_y=True, as_frame=True))


@pytest.fixture
def plt():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    yield pyplot
    pyplot.close("all")


def odd_model(text):
    return ID3Classifier().fit(pd.DataFrame({text: [text, "plain"]}), [text, "plain"])


def shows(text, shown):
    """Tell whether `shown` is the text itself, or that in JSON's quotes or escapes."""
    return shown in (text, json.dumps(text), json.dumps(text)[1:-1])


def test_text(weather):
    assert export_text(weather).splitlines() == [
        "outlook = overcast: yes (support 4, confidence 100%)",
        "outlook = rain",
        "|   wind = strong: no (support 2, confidence 100%)",
        "|   wind = weak: yes (support 3, confidence 100%)",
        "outlook = sunny",
        "|   humidity = high: no (support 3, confidence 100%)",
        "|   humidity = normal: yes (support 2, confidence 100%)",
    ]


def test_a_cut_is_marked(weather):
    cut = "yes (support 5, confidence 60%) ... 2 leaves not shown"
    assert export_text(weather, max_depth=1).splitlines()[1] == f"outlook = rain: {cut}"
    assert export_rules(weather, max_depth=1).splitlines()[1] == f"if outlook = rain then {cut}"
    assert export_text(weather, max_depth=0).endswith("64.3%) ... 5 leaves not shown")
    assert export_dict(weather, max_depth=1)["nodes"][2]["hidden_leaves"] == 2
    assert export_graphviz(weather, max_depth=1).count("dashed") == 2


def test_names_can_be_given(weather):
    rules = export_rules(weather, feature_names=list("ABCD"), class_names=["stay in", "play"])
    assert rules.splitlines()[0] == "if A = overcast then play (support 4, confidence 100%)"
    for names in ({"feature_names": ["A"]}, {"class_names": "ab"}, {"max_depth": -1}):
        with pytest.raises(ValueError, match=next(iter(names))):
            export_text(weather, **names)


@pytest.mark.parametrize("names", [{"no": "a", "yes": "b"}, {"a", "b"}, True, iter("ab")])
def test_names_must_be_a_list(weather, names):
    with pytest.raises(ValueError, match="class_names must be a list of 2 names"):
        export_text(weather, class_names=names)


@pytest.mark.parametrize(
    ("names", "shown"),
    [
        (list(np.arange(2)), [0, 1]),
        (pd.Series(["a", "b"], index=[1, 0]), ["a", "b"]),
        ([("a", 1), ("b", 2)], ["('a', 1)", "('b', 2)"]),
    ],
)
def test_names_need_not_be_text(weather, names, shown):
    assert json.loads(json.dumps(export_dict(weather, class_names=names)))["classes"] == shown


@pytest.mark.parametrize(
    ("names", "shown"),
    [
        ([2019, 2020], [2019, 2020]),
        ([1, 0], [1, 0]),
        ([0.5, 1.5], [0.5, 1.5]),
        (pd.MultiIndex.from_tuples([("a", 1), ("b", 2)]), ["('a', 1)", "('b', 2)"]),
        (pd.Index([0, None], dtype="Int64"), [0, "<NA>"]),
        ([0, 1], ["x0", "x1"]),
    ],
)
def test_a_frames_own_names_are_shown_even_if_they_are_not_text(names, shown):
    X = pd.DataFrame([[5, 1], [5, 2]], columns=names)
    model = pickle.loads(pickle.dumps(ID3Classifier().fit(X, [0, 1])))
    assert export_dict(model)["features"] == shown
    assert export_text(model) == export_text(model, feature_names=shown)
    assert model.explain(X).tolist() == export_rules(model, feature_names=shown).splitlines()
    assert not hasattr(model, "feature_names_in_")
    assert export_dict(model.fit(X.to_numpy(), [0, 1]))["features"] == ["x0", "x1"]


def test_names_that_are_not_text_survive_skops():
    skops = pytest.importorskip("skops.io")
    saved = skops.dumps(ID3Classifier().fit(pd.DataFrame({2019: [1, 2]}), [0, 1]))
    model = skops.loads(saved, trusted=skops.get_untrusted_types(data=saved))
    assert export_text(model).startswith("2019 <= 1.5")


def test_infinite_categories_and_classes_are_strict_json():
    values = [-np.inf, 0.5, np.inf]
    X, y = pd.DataFrame({np.nan: pd.Categorical(values)}), pd.Series(values, dtype="category")
    tree = json.loads(json.dumps(export_dict(ID3Classifier().fit(X, y)), allow_nan=False))
    shown = ["-Infinity", 0.5, "Infinity"]
    assert (tree["features"], tree["classes"]) == (["NaN"], shown)
    assert [branch["values"] for branch in tree["nodes"][0]["branches"]] == [[at] for at in shown]
    assert [node["counts"] for node in tree["nodes"][1:]] == [[[at, 1]] for at in shown]


def test_a_float32_category_is_printed_as_the_number_that_it_is():
    X = np.float32([[0.1], [0.25]])
    model = ID3Classifier(categorical_features="all").fit(X, [0, 1])
    printed = [[float(rule.split()[3])] for rule in export_rules(model).splitlines()]
    assert model.apply(printed).tolist() == model.apply(X).tolist() == [1, 2]


def test_a_colon_in_a_value_is_not_taken_for_the_one_before_the_class():
    model = ID3Classifier().fit([["12:30"], ["a: yes"]], ["yes", "no"])
    assert [line.split(" (")[0] for line in export_text(model).splitlines()] == [
        "x0 = 12:30: yes",
        'x0 = "a: yes": no',
    ]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"fontsize": 0}, "fontsize"),
        ({"fontsize": "large"}, "fontsize"),
        ({"max_depth": "all"}, "max_depth .* 'auto' or None"),
    ],
)
def test_a_plot_names_a_bad_setting(weather, settings, message, plt):
    with pytest.raises((TypeError, ValueError), match=message):
        plot_tree(weather, **settings)
    assert not plt.get_fignums()


def test_a_pipeline_is_not_a_tree(weather):
    with pytest.raises(TypeError, match=r"pipeline\[-1\]"):
        export_text(make_pipeline(weather))


def test_missing_is_a_word():
    model = ID3Classifier().fit([[1], [2], [np.nan], [np.nan]], [0, 0, 1, 1])
    assert [line.split(":")[0] for line in export_text(model).splitlines()] == [
        "x0 is not missing",
        "x0 is missing",
    ]
    assert export_dict(model)["nodes"][0]["branches"] == [
        {"node": 1, "text": "x0 is not missing", "missing": False, "at_most": None},
        {"node": 2, "text": "x0 is missing", "missing": True, "values": []},
    ]
    assert "inf" not in export_graphviz(model)
    assert "not missing" in export_graphviz(model)

    model = ID3Classifier().fit([["missing"], [None], [""]], [0, 1, 2])
    tests = [line.split(":")[0] for line in export_text(model).splitlines()]
    assert tests == ["x0 is missing", 'x0 = ""', 'x0 = "missing"']


def test_thresholds_have_no_needless_digits():
    for low, high, shown in [(0.1, 0.2, "0.15"), (1, 3, "2"), (1 / 3, 3 / 7, "0.38095")]:
        model = ID3Classifier().fit([[low], [high]], [0, 1])
        assert export_text(model).startswith(f"x0 <= {shown}:")


def test_explain_says_where_a_row_stopped(weather):
    X = pd.DataFrame(
        [["rain", "hot", "high", "weak"], ["rain", "hot", "high", "gale"], [None] * 4],
        columns=weather.feature_names_in_,
    )
    assert weather.explain(X).tolist() == [
        "if outlook = rain and wind = weak then yes (support 3, confidence 100%)",
        "if outlook = rain and wind matches no branch then yes (support 5, confidence 60%)",
        "if outlook matches no branch then yes (support 14, confidence 64.3%)",
    ]


def passes(test, row):
    """Read one printed condition as a person would."""
    cell = row[int(re.search(r"x(\d)", test)[1])]
    if cell is None:
        return test.endswith(("is missing", "or missing)"))
    test = test.strip("()").removesuffix(" or missing")
    if test.endswith("missing"):
        return test.endswith("not missing")
    if isinstance(cell, str):
        return cell in test.split(" ", 2)[2].strip("{}").split(", ")
    words = test.split()
    sides = [cell if word[0] == "x" else float(word) for word in words[::2]]
    signs = [{"<": operator.lt, "<=": operator.le, ">": operator.gt}[sign] for sign in words[1::2]]
    return all(sign(*sides[at : at + 2]) for at, sign in enumerate(signs))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("settings", [{}, {"group_categories": True}, RECOMMENDED], ids=str)
def test_a_printed_rule_selects_exactly_the_rows_of_its_leaf(settings, seed):
    X, y = random_table(seed, 100, "cfnc", missing=0.2)
    model = ID3Classifier(**settings).fit(X, y)
    rows = np.vstack([X, random_table(seed + 9, 100, "cfnc", missing=0.2)[0]])
    nodes, explanations = model.apply(rows), model.explain(rows)
    leaves = np.flatnonzero(model.tree_["column"] < 0)
    for leaf, rule in zip(leaves, export_rules(model).splitlines(), strict=True):
        pattern = r"if (.*) then (\d) \(support (\d+), confidence (.*)%\)"
        premise, label, support, confidence = re.fullmatch(pattern, rule).groups()
        tests = premise.split(" and ")
        assert len(set(re.findall(r"x\d", premise))) == len(tests)
        selected = np.array([all(passes(test, row) for test in tests) for row in rows])
        np.testing.assert_array_equal(selected, nodes == leaf)
        assert set(explanations[selected]) == {rule}
        assert int(support) == selected[:100].sum()
        share = np.mean(y[selected[:100]] == int(label))
        assert float(confidence) == pytest.approx(100 * share, abs=0.051)


def test_the_dict_is_enough_to_predict():
    X, y = random_table(1, 80, missing=0.2)
    model = ID3Classifier(group_categories=True, max_depth=4).fit(X, y)
    nodes = json.loads(json.dumps(export_dict(model), allow_nan=False))["nodes"]

    def takes(branch, cell):
        if cell is None:
            return branch["missing"]
        if "values" in branch:
            return cell in branch["values"]
        if "above" in branch:
            return cell > branch["above"]
        return branch["at_most"] is None or cell <= branch["at_most"]

    for row, expected in zip(X, model.predict_proba(X), strict=True):
        node = nodes[0]
        while "branches" in node:
            cell = row[int(node["feature"][1:])]
            (node,) = (nodes[branch["node"]] for branch in node["branches"] if takes(branch, cell))
        counts = dict(node["counts"])
        assert [counts.get(label, 0) / node["support"] for label in range(3)] == expected.tolist()
        assert node["prediction"] == expected.argmax()


@pytest.mark.parametrize("max_depth", [0, 2, None])
def test_the_dict_counts_the_training_rows_of_every_node(max_depth):
    X, y = random_table(2, 90, n_classes=5)
    model = ID3Classifier(min_samples_leaf=3).fit(X, y)  # some rows stay in inner nodes
    reached = model.decision_path(X).toarray().T == 1
    for node in export_dict(model, max_depth=max_depth)["nodes"]:
        counts = np.unique(y[reached[node["id"]]], return_counts=True)
        assert node["counts"] == np.column_stack(counts).tolist()


@pytest.mark.parametrize("text", ODD_TEXTS)
def test_odd_text_stays_text(text):
    model = odd_model(text)
    assert text in export_dict(model)["features"]
    for export in (export_text, export_rules):
        (line,) = (line for line in export(model).splitlines() if "plain" not in line)
        parts = re.fullmatch(r"(?:if )?(.*) = (.*?)(?::| then) (.*) \(support.*", line).groups()
        assert line.isprintable()
        assert all(shows(text, part) for part in parts)


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
@pytest.mark.parametrize("text", ODD_TEXTS)
def test_odd_text_stays_text_in_graphviz(text):
    source = export_graphviz(odd_model(text)).encode()
    svg = subprocess.run(["dot", "-Tsvg"], input=source, capture_output=True, check=True).stdout
    labels = ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")
    assert sum(shows(text, label.text.strip()) for label in labels) == 3


@pytest.mark.parametrize("text", ODD_TEXTS)
def test_odd_text_stays_text_in_a_plot(text, plt):
    ax = plot_tree(odd_model(text))
    ax.figure.canvas.draw()  # warns of a missing glyph, and fails on bad mathematics
    lines = [line for label in ax.texts for line in label.get_text().splitlines()]
    assert sum(shows(text, line) for line in lines) == 3


def test_a_plot_borrows_letters_from_other_fonts(plt):
    ax = plot_tree(odd_model("\N{SCRIPT SMALL G}"))  # in matplotlib's STIX, but not in DejaVu Sans
    ax.figure.canvas.draw()
    assert ax.texts[0].get_text() == "\N{SCRIPT SMALL G}"


def assert_nothing_overlaps(ax):
    ax.figure.canvas.draw()
    boxes = [patch.get_window_extent() for patch in ax.patches]
    texts = [text.get_window_extent().padded(-0.5) for text in ax.texts]
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    assert not any(one.overlaps(other) for one, other in combinations(texts, 2))
    for text in texts:
        for box in [ax.get_window_extent(), *(box for box in boxes if box.overlaps(text))]:
            assert box.contains(*text.min)
            assert box.contains(*text.max)


@pytest.mark.parametrize("figsize", [None, (10, 4), (5, 9)])
@pytest.mark.parametrize("settings", [{}, {"group_categories": True}], ids=str)
def test_nothing_overlaps(settings, figsize, plt):
    model = ID3Classifier(**settings).fit(*random_table(2, 150, n_classes=9, missing=0.2))
    ax = plot_tree(model, ax=plt.subplots(figsize=figsize)[1] if figsize else None)
    assert 5 < len(ax.patches) < 40
    assert_nothing_overlaps(ax)


def test_a_plot_of_one_leaf(plt):
    ax = plot_tree(ID3Classifier().fit([[0]], ["only"]))
    assert [text.get_text() for text in ax.texts] == ["only", "1 row\n100%"]


def test_pictures_count_the_values_that_they_leave_out():
    X, y = [[f"value {at}"] for at in range(100)], np.arange(100) % 2
    assert "84 branches" in export_graphviz(ID3Classifier().fit(X, y))
    source = export_graphviz(ID3Classifier(group_categories=True).fit(X, y))
    assert source.count("value ") + sum(map(int, re.findall(r"and (\d+) more", source))) == 100
    assert source.count("value ") < 20


@pytest.mark.compiled
@pytest.mark.parametrize("name", ["mushroom", "adult"])
@pytest.mark.parametrize("settings", [{}, RECOMMENDED], ids=["default", "recommended"])
def test_nothing_overlaps_on_real_data(name, settings, real_data, plt):
    X = real_data(name)
    y = X.pop("class")
    assert_nothing_overlaps(plot_tree(ID3Classifier(**settings).fit(X, y)))
