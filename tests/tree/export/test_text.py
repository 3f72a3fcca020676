import json
import operator
import pickle
import re

import numpy as np
import pandas as pd
import pytest

from skmini.tree import (
    ID3Classifier,
    export_dict,
    export_graphviz,
    export_rules,
    export_table,
    export_text,
)
from tests.tree.export.helpers import ODD_TEXTS, odd_model, shows, times_table
from tests.tree.helpers import random_table

SETTINGS = [
    {"pruning": None},
    {"pruning": None, "group_categories": True},
    {"pruning": None, "min_samples_leaf": 4},
    {},
]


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
    assert export_table(weather, max_depth=1)["rows"].tolist() == [4, 5, 5, 0]


def test_names_can_be_given(weather):
    rules = export_rules(weather, feature_names=list("ABCD"), class_names=["stay in", "play"])
    assert rules.splitlines()[0] == "if A = overcast then play (support 4, confidence 100%)"
    for names in ({"feature_names": ["A"]}, {"class_names": "ab"}, {"max_depth": -1}):
        with pytest.raises(ValueError, match=next(iter(names))):
            export_text(weather, **names)


@pytest.mark.parametrize("names", [{"a", "b"}, True, iter("ab")])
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
    assert model.explain(X).tolist() == export_rules(model, feature_names=shown).splitlines()[:2]
    assert not hasattr(model, "feature_names_in_")
    assert export_dict(model.fit(X.to_numpy(), [0, 1]))["features"] == ["x0", "x1"]


def test_names_that_are_not_text_survive_skops():
    skops = pytest.importorskip("skops.io")
    saved = skops.dumps(ID3Classifier().fit(pd.DataFrame({2019: [1, 2]}), [0, 1]))
    model = skops.loads(saved, trusted=skops.get_untrusted_types(data=saved))
    assert export_text(model).startswith("column 2019 <= 1.5")


def test_infinite_categories_and_classes_are_strict_json():
    values = [-np.inf, 0.5, np.inf]
    X, y = pd.DataFrame({np.inf: pd.Categorical(values)}), pd.Series(values, dtype="category")
    tree = json.loads(json.dumps(export_dict(ID3Classifier().fit(X, y)), allow_nan=False))
    shown = ["-Infinity", 0.5, "Infinity"]
    assert (tree["features"], tree["classes"]) == (["Infinity"], shown)
    assert [branch["values"] for branch in tree["nodes"][0]["branches"]] == [[at] for at in shown]
    assert [node["counts"] for node in tree["nodes"][1:]] == [[[at, 1]] for at in shown]


def test_a_float32_category_is_printed_as_the_number_that_it_is():
    X = np.float32([[0.1], [0.25]])
    model = ID3Classifier(categorical_features="all").fit(X, [0, 1])
    printed = [[float(rule.split()[3])] for rule in export_rules(model).splitlines()[:2]]
    assert model.apply(printed).tolist() == model.apply(X).tolist() == [1, 2]


def test_a_colon_in_a_value_is_not_taken_for_the_one_before_the_class():
    model = ID3Classifier().fit([["12:30"], ["a: yes"]], ["yes", "no"])
    assert [line.split(" (")[0] for line in export_text(model).splitlines()] == [
        "x0 = 12:30: yes",
        'x0 = "a: yes": no',
    ]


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

    model = ID3Classifier().fit([["missing"], [None]], [0, 1])
    assert export_table(model)["rule"].tolist() == [
        "x0 is missing",
        'x0 = "missing"',
        'x0 not in {"missing"}',
    ]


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
        "if outlook = rain and (wind not in {strong, weak} or missing) then yes "
        "(matches no branch; 60% of the 5 rows at this split)",
        "if (outlook not in {overcast, rain, sunny} or missing) then yes "
        "(matches no branch; 64.3% of the 14 rows at this split)",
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
        return (cell in re.split(" = | in ", test)[1].strip("{}").split(", ")) != (" not " in test)
    words = test.split()
    sides = [cell if word[0] == "x" else float(word) for word in words[::2]]
    signs = [{"<": operator.lt, "<=": operator.le, ">": operator.gt}[sign] for sign in words[1::2]]
    return all(sign(*sides[at : at + 2]) for at, sign in enumerate(signs))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_every_row_matches_exactly_the_printed_rule_of_its_node(settings, seed):
    X, y = random_table(seed, 100, "cfnc", missing=0.2)
    X[:, 3] = random_table(seed, 100, "c", missing=0)[0][:, 0]
    model = ID3Classifier(**settings).fit(X, y)
    new, rng = random_table(seed + 9, 150, "cfnc")[0], np.random.default_rng(seed)
    new[rng.random(new.shape) < 0.15] = None
    new[::5, 0], new[::7, 3] = "unseen", "unseen"
    rows = np.vstack([X, new])
    nodes, explanations, table = model.apply(rows), model.explain(rows), export_table(model)
    assert set(nodes) <= set(table["leaf"])
    assert table["rows"].sum() == 100
    for line, rule in zip(
        export_rules(model).splitlines(), pd.DataFrame(table).itertuples(), strict=True
    ):
        assert line.startswith(f"if {rule.rule} then {rule.prediction} (")
        tests = rule.rule.split(" and ")
        assert len(set(re.findall(r"x\d", rule.rule))) == len(tests)
        selected = np.array([all(passes(test, row) for test in tests) for row in rows])
        np.testing.assert_array_equal(selected, nodes == rule.leaf)
        assert set(explanations[selected]) <= {line}
        assert rule.rows == selected[:100].sum()
        if selected.any():
            assert model.predict(rows[selected])[0] == rule.prediction
            assert model.predict_proba(rows[selected]).max() == rule.probability
        if rule.rows:
            shares = np.bincount(y[selected[:100]], minlength=3) / rule.rows
            assert [rule.share_0, rule.share_1, rule.share_2] == shares.tolist()
        if numbers := re.search(r"support (\d+), confidence (.*)%", line):
            assert int(numbers[1]) == rule.rows
            assert float(numbers[2]) == pytest.approx(100 * shares[rule.prediction], abs=0.051)


def test_the_table_of_one_leaf():
    table = export_table(ID3Classifier().fit([[0]], [b"only"]))
    assert {name: column.tolist() for name, column in table.items()} == {
        "leaf": [0],
        "rule": ["always"],
        "prediction": [b"only"],
        "probability": [1],
        "rows": [1],
        "share_only": [1],
    }


@pytest.mark.parametrize("class_weight", [{0: 5, 2: 0.3}, {0: 0}, "balanced", None], ids=str)
@pytest.mark.parametrize("repeats", [1, 3])
def test_rows_and_shares_are_free_of_class_weights(class_weight, repeats):
    X, y = random_table(3, 200)
    y[::3], weights = 1, 1 + np.arange(200) % repeats
    model = ID3Classifier(class_weight=class_weight, max_depth=2).fit(X, y, weights)
    reached = model.decision_path(X).toarray().T
    for node in export_dict(model)["nodes"]:
        counts = np.bincount(y, weights * reached[node["id"]], 3)
        assert dict(node["counts"]) == {at: count for at, count in enumerate(counts) if count}
        assert node["confidence"] == counts[node["prediction"]] / node["support"]
    table = export_table(model)
    rows = np.bincount(model.apply(X), weights, len(reached))
    assert table["rows"].tolist() == rows[table["leaf"]].tolist()


@pytest.mark.parametrize(
    ("column", "low", "high"),
    [
        ("signup", "signup < 2024-03-01", "signup >= 2024-03-01"),
        ("written", "written < 2024-03-01", "written >= 2024-03-01"),
        ("zoned", "zoned < 2024-03-01 00:00+01:00", "zoned >= 2024-03-01 00:00+01:00"),
        ("seen", "seen < 2024-03-01 09:30", "seen >= 2024-03-01 09:30"),
        ("opens", "opens < 09:30", "opens >= 09:30"),
        ("wait", "wait < 3 days", "wait >= 3 days"),
        ("size", "size in {XS, S, M}", "size in {L, XL}"),
    ],
)
def test_times_and_levels_are_shown_as_such(column, low, high):
    model = ID3Classifier().fit(times_table()[[column]], [0, 0, 1, 1])
    other = (
        "(size not in {XS, S, M, L, XL} or missing)" if column == "size" else f"{column} is missing"
    )
    assert export_table(model)["rule"].tolist() == [low, high, other]
    first, second = json.loads(json.dumps(export_dict(model)))["nodes"][0]["branches"]
    if column == "size":
        assert (first["values"], second["values"]) == (["XS", "S", "M"], ["L", "XL"])
    else:
        assert first["below"] == second["at_least"] == low.split(" < ")[1]


def test_a_range_of_dates_includes_its_start():
    X = pd.DataFrame({"day": pd.date_range("2024-03-01", periods=3)})
    rules = export_table(ID3Classifier().fit(X, [0, 1, 0]))["rule"]
    assert rules[1] == "2024-03-02 <= day < 2024-03-03"


def test_a_name_is_not_taken_for_a_bound():
    model = ID3Classifier().fit(pd.DataFrame({1: [1, 2, 3]}), [0, 1, 0])
    assert export_table(model)["rule"][1] == "1.5 < column 1 <= 2.5"


@pytest.mark.parametrize(
    "names",
    [
        {"class_names": ["yes", "no"]},
        {"class_names": ["Yes", "stay in"]},
        {"class_names": {"maybe": "play"}},
        {"feature_names": ["wind", "temperature", "humidity", "outlook"]},
    ],
    ids=str,
)
def test_names_that_would_mislead_are_refused(weather, names):
    with pytest.raises(ValueError, match=f"{next(iter(names))} (would show|renames)"):
        export_rules(weather, **names)


def test_a_dict_renames(weather):
    names = {"class_names": {"yes": "play", "no": "rest"}, "feature_names": {"outlook": "sky"}}
    assert export_text(weather, **names).splitlines()[2] == (
        "|   wind = strong: rest (support 2, confidence 100%)"
    )
    table = export_table(weather, **names)
    assert (table["rule"][0], table["prediction"][0]) == ("sky = overcast", "play")
    assert list(table)[-2:] == ["share_rest", "share_play"]
    with pytest.raises(ValueError, match="a name of its own"):
        export_table(weather, class_names=["same", "same"])


def test_the_dict_is_enough_to_predict():
    X, y = random_table(1, 80, missing=0.2)
    model = ID3Classifier(pruning=None, group_categories=True, max_depth=4).fit(X, y)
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
    model = ID3Classifier(pruning=None, min_samples_leaf=3).fit(
        X, y
    )  # some rows stay in inner nodes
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
