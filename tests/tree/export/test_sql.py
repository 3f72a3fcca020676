import math
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import FixedThresholdClassifier

from skmini._core.data.cells import PLACEHOLDERS, SPACES
from skmini.tree import ID3Classifier, export_sql
from tests.tree.export import databases
from tests.tree.export.helpers import ODD_TEXTS, format_1_model, times_table
from tests.tree.helpers import random_table

sqlglot = pytest.importorskip("sqlglot")

DOUBLE = "DOUBLE PRECISION"


@pytest.fixture(scope="module", params=["sqlite", "duckdb", "postgres"])
def database(request):
    with getattr(databases, request.param)() as connection:
        yield databases.Database(request.param, connection)


def assert_agrees(database, model, columns, table="things"):
    """Check the query on a table, given as each column's SQL type and cells."""
    X = pd.DataFrame({name: pd.Series(cells, dtype=object) for name, (_, cells) in columns.items()})
    database.store(table, columns)
    rows = database.rows(export_sql(model, (table,), database.dialect))
    assert len(rows[0]) == len(columns) + 3
    predictions, probabilities, leaves = zip(*(row[-3:] for row in rows), strict=True)
    assert list(leaves) == model.apply(X).tolist()
    assert list(predictions) == model.predict(X).tolist()
    np.testing.assert_allclose(probabilities, model.predict_proba(X).max(axis=1), rtol=1e-14)


def leaf_for_each(values, dtype=None, **settings):
    X = pd.DataFrame({"x": pd.Series(values, dtype=dtype)})
    return ID3Classifier(pruning=None, **settings).fit(X, np.arange(len(values)))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "settings",
    [{}, {"pruning": None, "group_categories": True}, {"pruning": None, "min_samples_leaf": 3}],
    ids=str,
)
def test_random_tables(database, settings, seed):
    names = ["leaf", "f", "prediction", "t"]
    X, y = random_table(seed, 120, "cfnc", missing=0.2)
    model = ID3Classifier(**settings).fit(pd.DataFrame(X, columns=names), y)
    new, rng = random_table(seed + 9, 150, "cfnc")[0], np.random.default_rng(seed)
    new[rng.random(new.shape) < 0.1] = None
    new[::5, 0], new[::7, 3], new[::9, 3], new[::11, 1] = "unseen", " A\t", "", math.nan
    kinds, cells = ["TEXT", DOUBLE, "INTEGER", "TEXT"], np.vstack([X, new]).T.tolist()
    assert_agrees(database, model, dict(zip(names, zip(kinds, cells, strict=True), strict=True)))


def test_thresholds_between_adjacent_floats(database):
    rng = np.random.default_rng(0)
    scattered = rng.normal(size=40) * 10.0 ** rng.integers(-300, 300, 40)
    values = np.array([*scattered, *rng.random(40), 0.1, 0.3, 0, 5e-324, 2.0**53, 1e22, 1e308])
    values = np.unique([values, np.nextafter(values, np.inf)])
    model = leaf_for_each(values)
    thresholds = model.tree_["threshold"][np.isfinite(model.tree_["threshold"])]
    cells = np.concatenate([values, thresholds, np.nextafter(values, -np.inf)])
    assert_agrees(database, model, {"x": (DOUBLE, cells.tolist())})


@pytest.mark.parametrize(
    ("fitted", "kind", "cells"),
    [
        (np.float32([0.1, 0.3, 0.7]), "REAL", np.float32([0.1, 0.2, 0.5, 0.7]).tolist()),
        ([2**53, 2**53 + 2, 2**53 + 4], "BIGINT", [2**53 + at for at in range(6)]),
        ([1, 2, 10], "TEXT", ["1", " 2 ", "10", "9", "", "?", "N/A", None]),
        ([1, 2, 10], "TEXT", [*sorted(PLACEHOLDERS), *sorted(map(str.upper, PLACEHOLDERS))]),
        (["a", "b"], "TEXT", [f"{space}b{space}" for space in SPACES]),
        ([1, 2, None], DOUBLE, [1.0, 5.0, math.nan, None]),
        ([1, 2, None, 9], "TEXT", ["1", "5", "null", "9"]),
        (["1.5", " ", "29.85", "100"], "TEXT", ["\xa029.85\t", "9", "1e2", " ", "NA", "-", None]),
        (["0.3", "0.30000000000000004", "?"], DOUBLE, [0.3, 0.1 + 0.2, None]),
        ([True, False], "BOOLEAN", [True, False, None]),
        ([True, False, None], "TEXT", ["True", "FALSE", "1", "0", "?", None]),
        (["red", "blue", None], "TEXT", ["Red", " red", "BLUE\xa0", "re d", "", " ", "?", None]),
        (["Aa", "aa", "AA", "b"], "TEXT", ["Aa", " aa", "AA ", "aA", "B"]),
        (["A5", "3734", "3735"], "INTEGER", [3734, 3735, 1, None]),
    ],
    ids=str,
)
def test_cells_are_read_as_predict_reads_them(database, fitted, kind, cells):
    assert_agrees(database, leaf_for_each(fitted), {"x": (kind, cells)})


@pytest.mark.parametrize(
    ("fitted", "kind", "cells"),
    [
        ([1, 2, 30, None], "INTEGER", [1, 2, 3, 30, None]),
        ([1, 2, 30], "TEXT", ["1", "2.0", "?", "4"]),
        ([2**60, 2**60 + 1], "BIGINT", [2**60, 2**60 + 1, 2**60 + 2, None]),
        (np.float32([0.1, 0.25]), DOUBLE, [0.1, float(np.float32(0.1)), 0.25, 0.2]),
        ([0.1, 0.7, math.inf], "REAL", [*np.float32([0.1, 0.7, 0.2]).tolist(), math.inf]),
    ],
    ids=str,
)
def test_numbers_as_categories(database, fitted, kind, cells):
    assert_agrees(database, leaf_for_each(fitted, categorical_features="all"), {"x": (kind, cells)})


@pytest.mark.parametrize("group_categories", [False, True])
def test_letter_case_in_any_alphabet(database, group_categories):
    words = ["École", "straße", "İzmir", "Izmir", "Οδός", "a*[é]?", "Ñ", "ñ", "plain", "晴", None]
    words += [
        "Съешь же ещё этих мягких французских булок да выпей чаю",
        *(f"é{at}" for at in range(40)),
    ]
    X, y = pd.DataFrame({"x": words * 2}), np.arange(2 * len(words)) % 2
    model = ID3Classifier(pruning=None, group_categories=group_categories).fit(X, y)
    cases = (str, str.upper, str.lower, str.swapcase)
    cells = [case(word) for word in words if word for case in cases] + ["ecole", "ab[é]c", None]
    assert_agrees(database, model, {"x": ("TEXT", cells)})


def test_categories_that_differ_only_in_spaces(database):
    """Models of format 1 have such."""
    model = leaf_for_each(["a", "b", "c", "d", None])
    model.categories_[0][:] = ["", " red", "blue ", "red"]
    model.__setstate__(model.__getstate__())
    cells = ["", " ", " red", "red", "red ", "BLUE", None]
    assert_agrees(database, model, {"x": ("TEXT", cells)})


@pytest.mark.parametrize("fitted", [["S", "L", "XL"], ["S", "L", None]], ids=str)
def test_ordered_levels(database, fitted):
    model = leaf_for_each(fitted, pd.CategoricalDtype(["XS", "S", "M", "L", "XL"], ordered=True))
    assert_agrees(database, model, {"x": ("TEXT", ["XS", "s", "M", "L ", "XL", "XXL", None])})


def around(moment):
    steps = [timedelta(microseconds=1), timedelta(seconds=1), timedelta(hours=1), timedelta(1)]
    return [None, moment, *(moment + sign * step for step in steps for sign in (-1, 1))]


@pytest.mark.parametrize(
    ("column", "kind", "cells"),
    [
        ("signup", "DATE", [date(2024, 2, 29), date(2024, 3, 1), date(1900, 1, 1), None]),
        ("signup", "TIMESTAMP", around(datetime(2024, 3, 1))),
        ("written", "TEXT", ["2024-02-29", " 2024-03-01", "2024-02-29T23:59:59.9999", "?", ""]),
        ("zoned", "TIMESTAMPTZ", around(datetime(2024, 3, 1, tzinfo=ZoneInfo("Europe/Paris")))),
        ("zoned", "TIMESTAMPTZ", around(datetime(2024, 2, 29, 23, tzinfo=UTC))),
        ("seen", "TIMESTAMP", around(datetime(2024, 3, 1, 9, 30))),
        ("opens", "TIME", [time(9, 29, 59, 999_999), time(9, 30), time(0), time(23), None]),
        ("wait", "INTERVAL", [*around(timedelta(3)), timedelta(-5)]),
    ],
)
def test_times(database, column, kind, cells):
    model = ID3Classifier().fit(times_table()[[column]], [0, 0, 1, 1])
    if (column, database.dialect) == ("wait", "sqlite"):
        with pytest.raises(ValueError, match=r"durations.*such as the seconds"):
            export_sql(model, "things", "sqlite")
        return
    if kind == "TIMESTAMPTZ" and database.dialect == "duckdb":
        pytest.importorskip("pytz")  # with which DuckDB returns such cells
    assert_agrees(database, model, {column: (kind, cells)})


def test_adjacent_microseconds(database):
    cells = [datetime(1969, 12, 31, 23, 59, 59, at) for at in (0, 1, 2, 123_456, 123_457, 999_999)]
    cells += [datetime(9999, 12, 30), datetime(9999, 12, 31)]
    assert_agrees(database, leaf_for_each(cells, "M8[us]"), {"x": ("TIMESTAMP", cells)})


@pytest.mark.parametrize(
    "text", [*ODD_TEXTS, "'; DROP TABLE things; --", "a.b", "%s ? :x", "*/", "\\'", "_cell_"]
)
def test_names_and_values_stay_text(database, text):
    model = ID3Classifier().fit(pd.DataFrame({text: [text, "plain"]}), [text, "plain"])
    assert_agrees(database, model, {text: ("TEXT", [text, "plain", "other"])}, table=text)


@pytest.mark.parametrize("labels", [[True, False], [-1, 2**40], [1.0, 2.0]], ids=str)
def test_labels_keep_their_type(database, labels):
    model = ID3Classifier().fit(pd.DataFrame({"x": [0, 1]}), labels)
    assert_agrees(database, model, {"x": ("INTEGER", [0, 1])})


def test_labels_become_text_if_one_is_given_a_name(database):
    model = ID3Classifier().fit(pd.DataFrame({"x": [0, 1]}), [0, 1])
    database.store("things", {"x": ("INTEGER", [0, 1])})
    query = export_sql(model, "things", database.dialect, class_names={1: "fraud"})
    assert [row[1] for row in database.rows(query)] == ["0", "fraud"]


@pytest.mark.parametrize("name", ["id3-mixed", "id3-numbers"])
def test_a_model_of_format_1(database, name):
    model, rows = format_1_model(name)
    kinds = {str: "TEXT", bool: "BOOLEAN", int: "BIGINT", float: DOUBLE}
    columns = {
        f"x{at}": (kinds[type(next(filter(None, cells)))], cells)
        for at, cells in enumerate(zip(*rows, strict=True))
    }
    database.store("things", columns)
    found = database.rows(export_sql(model, "things", database.dialect))
    assert [row[-3] for row in found] == model.predict(rows).tolist()


@pytest.mark.compiled
def test_one_leaf_and_a_chain_of_hundreds(database):
    cells = list(range(300))
    for y in (np.zeros(300, int), np.arange(300) % 2):
        model = ID3Classifier(pruning=None).fit(pd.DataFrame({"x": cells}), y)
        assert_agrees(database, model, {"x": ("INTEGER", cells)})
    assert model.get_depth() == 299


def test_a_threshold_and_the_probability_of_one_class(database):
    X, y = pd.DataFrame({"x": [0, 0, 0, 0, 1]}), ["no", "no", "no", "yes", "no"]
    model = FixedThresholdClassifier(ID3Classifier(), threshold=0.2).fit(X, y)
    database.store("things", {"age": ("INTEGER", [0, 1])})
    names = {"feature_names": {"x": "age"}, "class_names": {"yes": "call"}}
    table = "public.things" if database.dialect == "postgres" else "main.things"
    query = export_sql(model, table, database.dialect, pos_label="yes", **names)
    assert database.rows(query) == [(0, "call", 0.25, 1), (1, "no", 0, 2)]


def test_a_column_that_the_table_lacks_is_an_error(database, weather):
    database.store("things", {"other": ("TEXT", ["a"])})
    with pytest.raises(Exception, match=r"outlook|wind|humidity"):
        database.rows(export_sql(weather, "things", database.dialect))


@pytest.mark.parametrize(
    "dialect", ["mysql", "bigquery", "snowflake", "tsql", "oracle", "spark", "trino", "redshift"]
)
def test_other_dialects_read_back_the_same_names_and_values(dialect):
    name, values = 'a`b"c]d', ["it's", "back\\slash", "É", None]
    X = times_table()[["signup"]].assign(**{name: values})
    for column, texts in [(name, set(values[:3])), ("signup", {"2024-03-01 00:00:00"})]:
        model = ID3Classifier().fit(X[[column]], [0, 1, 2, 2] if column == name else [0, 0, 1, 1])
        query = sqlglot.parse_one(export_sql(model, "things", dialect), dialect)
        assert query.named_selects[-3:] == ["prediction", "probability", "leaf"]
        assert {each.name for each in query.find_all(sqlglot.exp.Column)} == {"*", column}
        assert texts <= {each.name for each in query.find_all(sqlglot.exp.Literal)}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"table": ""}, "table must be"),
        ({"table": pd.DataFrame()}, "table must be"),
        ({"table": "a\0b"}, "null character"),
        ({"table": "a", "dialect": "excel"}, "excel"),
        ({"table": "a", "pos_label": "maybe"}, "pos_label"),
    ],
)
def test_bad_arguments(weather, arguments, message):
    with pytest.raises(ValueError, match=message):
        export_sql(weather, **arguments)
