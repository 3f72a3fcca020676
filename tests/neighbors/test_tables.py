"""Tables as people have them, under Gower's metric and under those that need numbers."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skmini import KNNClassifier, NearestNeighbors

SIZES = ["XS", "S", "M", "L", "XL"]


def distances(rows, queries, **params):
    """Return Gower's queries x rows matrix."""
    model = NearestNeighbors(len(rows), metric="gower", metric_params=params).fit(rows)
    return model.kneighbors_graph(queries, mode="distance").toarray()


def column(*cells):
    return pd.DataFrame({"x": list(cells)})


@pytest.mark.parametrize(
    "sized",
    [
        lambda cells: pd.DataFrame({"x": pd.Categorical(cells, SIZES, ordered=True)}),
        lambda cells: pl.DataFrame({"x": pl.Series(cells, dtype=pl.Enum(SIZES))}),
    ],
)
def test_ordered_levels_span_a_range_whether_seen_or_not(sized):
    assert distances(sized(["XL", "XS"]), sized(["L"])).tolist() == [[0.25, 0.75]]
    assert distances(sized(["M", "S"]), sized(["L"])).tolist() == [[0.25, 0.5]]
    assert distances(sized(["M", "S"]), sized(["L"]), categorical_features="all").all()


@pytest.mark.parametrize("convert", [list, pd.to_datetime, lambda days: pd.to_datetime(days).date])
def test_dates_span_a_range(convert):
    rows = column(*convert(["2024-03-01", "2024-03-05"]))
    assert_allclose(distances(rows, column("2024-03-02")), [[0.25, 0.75]])


@pytest.mark.parametrize(
    ("cells", "query", "expected"),
    [
        (["1.0", "?", "3"], 1.5, [0.25, np.inf, 0.75]),
        ([1, 3], "1.5", [0.25, 0.75]),
        (["A5", "3734", "3735"], 3734, [1, 0, 1]),
        ([71053, "85123A"], "71053", [0, 1]),
        (["red", "blue"], " Red", [0, 1]),
        (["Aa", "aa", "AA"], "aa", [1, 0, 1]),
    ],
)
def test_cells_are_read_as_the_clean_file_would_have_them(cells, query, expected):
    assert distances(column(*cells), column(query)).tolist() == [expected]


def test_a_category_fitted_as_float32():
    rows = np.array([[0.1], [0.2]], np.float32)
    assert distances(rows, [[0.1]], categorical_features="all").tolist() == [[0, 1]]


def test_a_column_that_was_empty_in_fit_is_unused():
    rows = pd.read_csv(io.StringIO("x,note\n1,\n2,\n8,\n9,\n"))
    model = KNNClassifier(1, metric="gower").fit(rows, [0, 0, 1, 1])
    assert model.predict(pd.DataFrame({"x": [8.5], "note": ["Y"]})) == 1


def test_column_weights_by_name_or_position():
    rows = pd.DataFrame({"kind": ["a", "b", None], "n": [0, 4, 2]})
    for weights in ([3, 1], {"kind": 3}, {0: 6, "n": 2}):
        assert_allclose(distances(rows, rows[:1], w=weights), [[0, 1, 0.5]])
        assert_allclose(distances(rows, rows[:1].assign(n=4), w=weights), [[0.25, 0.75, 0.5]])
    with pytest.raises(ValueError, match=r"metric_params\['w'\] asks for column 'kinds'"):
        distances(rows, rows, w={"kinds": 3})


def test_telco_as_it_is_read(real_data):
    X = real_data("telco")[:2000]
    y, clean = X.pop("class"), X.assign(TotalCharges=pd.to_numeric(X.TotalCharges, errors="coerce"))
    models = (
        KNNClassifier(metric="gower").fit(table, y).kneighbors(table[:20]) for table in (X, clean)
    )
    assert_array_equal(*models)


@pytest.mark.parametrize("labels", [np.array([b"n", b"y"]), pd.cut([1, 9], [0, 5, 10])])
def test_labels_come_back_as_given(labels):
    X = [[0], [1]]
    model = KNNClassifier(1, class_weight={labels[0]: 2}).fit(X[:1], labels[:1])
    model.partial_fit(X[1:], labels[1:])
    assert list(model.predict(X)) == list(labels)
    assert model.score(X, labels) == 1


@pytest.mark.parametrize(
    "contain",
    [
        lambda rows: rows.astype(str),
        lambda rows: pd.DataFrame(rows).astype(str),
        lambda rows: rows.astype(np.float16),
        lambda rows: pd.Series(list(rows)),
        lambda rows: pl.Series(rows),
        lambda rows: np.rec.fromarrays(rows.T),
    ],
)
def test_other_forms_of_numbers(contain):
    rows = np.array([[0, 0.5], [3, 4.5]])
    assert (
        NearestNeighbors(2).fit(contain(rows)).kneighbors(contain(rows))[0].tolist() == [[0, 5]] * 2
    )


def test_float16_is_held_as_float32():
    state = NearestNeighbors().fit(np.eye(3, dtype=np.float16)).__getstate__()
    assert state["_saved"]["rows"].dtype == np.float32


def test_numbered_columns_in_another_order_are_refused():
    rows = pd.DataFrame(np.eye(2), columns=[10, 20])
    with pytest.raises(ValueError, match="same order"):
        NearestNeighbors(1).fit(rows).kneighbors(rows[[20, 10]])


def test_true_stored_twice_is_one():
    twice = sparse.coo_array(([True, True], ([0, 0], [0, 0])), shape=(1, 1))
    assert NearestNeighbors(1).fit(twice).kneighbors([[1]])[0] == 0
