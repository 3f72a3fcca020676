import datetime
import io
from contextlib import nullcontext
from decimal import Decimal
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.io import arff
from sklearn.base import BaseEstimator

from skmini._core.data.columns import MISSING
from skmini._core.data.containers import read_column
from skmini._core.data.encoding import UNSEEN
from skmini._core.data.schema import Schema
from skmini._core.data.tables import read_table
from skmini._core.parallel import Executor
from skmini._core.validation.feature_names import check_columns, column_names
from tests.containers import ARRAYS, TABLES

MIXED = {
    "text": ["b", "a", None, "晴", "b"],
    "count": [3, 1, 2, None, 1],
    "real": [0.5, None, -1.25, 2.0, 1e300],
    "flag": [True, False, True, True, False],
    "unsure": [True, None, False, True, None],
}


@pytest.mark.parametrize("repeats", [1, 20, 700])
@pytest.mark.parametrize("container", TABLES)
def test_every_container_is_read_alike(container, repeats):
    table = read_table(TABLES[container]({k: v * repeats for k, v in MIXED.items()}))
    schema, learnt = Schema.learn(table)
    categories = [None if values is None else values.tolist() for values in schema.categories]
    assert categories == [["a", "b", "晴"], None, None, [False, True], [False, True]]
    numbers = [[3, 0.5], [1, np.nan], [2, -1.25], [np.nan, 2], [1, 1e300]]
    codes = [[1, 1, 1], [0, 0, MISSING], [MISSING, 1, 0], [2, 1, 1], [1, 0, MISSING]]
    for encoded in (learnt, schema.encode(table)):
        assert_array_equal(encoded.numbers, numbers * repeats)
        assert_array_equal(encoded.codes, codes * repeats)


@pytest.mark.parametrize("repeats", [1, 50])
@pytest.mark.parametrize("container", TABLES)
def test_long_ids_stay_apart_beside_a_float_column(container, repeats):
    ids = [2**53, 2**53 + 1] * repeats
    table = read_table(TABLES[container]({"id": ids, "weight": [0.5, 1.5] * repeats}))
    assert Schema.learn(table, [0])[0].categories[0].tolist() == ids[:2]


@pytest.mark.parametrize("container", TABLES)
def test_a_table_of_numbers_becomes_a_matrix(container):
    table = read_table(TABLES[container]({"a": [1, None], "b": [0.5, 2.0], "c": [3, 4]}))
    assert_array_equal(table.to_matrix(), [[1, 0.5, 3], [np.nan, 2, 4]])


@pytest.mark.parametrize("repeats", [1, 50])
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_columns_of_any_two_dtypes_keep_their_values(frame, repeats):
    def extremes(dtype):
        limits = np.finfo(dtype) if dtype[0] == "f" else np.iinfo(dtype)
        return np.array([limits.min, limits.max] * repeats, dtype)

    dtypes = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"]
    for pair in combinations_with_replacement(dtypes, 2):
        a, b = map(extremes, pair)
        matrix = read_table(frame({"a": a, "b": b})).to_matrix().astype(np.float64)
        assert_array_equal(matrix.T, [a.astype(np.float64), b.astype(np.float64)], str(pair))


@pytest.mark.parametrize("repeats", [1, 3000])
@pytest.mark.parametrize("with_numbers", [False, True])
@pytest.mark.parametrize("container", TABLES)
def test_boolean_columns_are_categories(container, with_numbers, repeats):
    def table(cells):
        return read_table(TABLES[container]({k: v * repeats for k, v in cells.items()}))

    cells = {"a": [True, False, True], "n": [1, 2, 3], "b": [True] * 3, "c": [False] * 3}
    if not with_numbers:
        del cells["n"]
    schema, learnt = Schema.learn(table(cells))
    plain, expected = Schema.learn(table(cells), [name != "n" for name in cells])
    np.testing.assert_equal(schema.categories, plain.categories)
    np.testing.assert_equal(learnt, expected)
    assert learnt.codes.dtype == np.int32 and learnt.codes.flags.f_contiguous

    cells |= {"b": [False, True, True], "c": [True, False, False]}
    codes = np.array([[1, UNSEEN, UNSEEN], [0, 0, 0], [1, 0, 0]] * repeats)
    assert_array_equal(schema.encode(table(cells)).codes, codes)
    assert_array_equal(table(cells).to_matrix().T, [v * repeats for v in cells.values()])
    cells["a"][2], codes[2::3, 0] = None, MISSING
    assert_array_equal(schema.encode(table(cells)).codes, codes)


def test_coding_booleans_leaves_the_input_alone():
    flags = np.ones((3, 2), bool)
    assert not Schema.learn(read_table(flags))[1].codes.any()
    assert flags.all()


@pytest.mark.parametrize("rows", [2, 100, 3000])
@pytest.mark.parametrize("dtype", ["Int128", "UInt128"])
def test_integers_wider_than_numpys(dtype, rows):
    if not hasattr(pl, dtype):
        pytest.skip(f"this polars has no {dtype}")
    X = pl.DataFrame({"a": pl.Series(range(rows), dtype=getattr(pl, dtype)), "b": [True] * rows})
    assert_array_equal(read_table(X).to_matrix(), [[row, 1] for row in range(rows)])


def test_arrow_tables_in_pieces():
    table = pa.table({"a": [1, None, 3], "b": [0.5, 1.5, None]})
    cells = [[1, 0.5], [np.nan, 1.5], [3, np.nan]]
    assert_array_equal(read_table(table[1:]).to_matrix(), cells[1:])
    assert_array_equal(read_table(pa.concat_tables([table, table])).to_matrix(), cells * 2)
    assert read_table(table.to_batches()[0]).names == ["a", "b"]
    assert read_table(table[:0], min_rows=0).to_matrix().shape == (0, 2)


@pytest.mark.parametrize("layout", ARRAYS)
def test_arrays_come_out_native_and_aligned(layout):
    values = np.arange(12.0).reshape(4, 3)
    matrix = read_table(ARRAYS[layout](values)).to_matrix()
    assert_array_equal(matrix, values)
    assert matrix.dtype.isnative and matrix.flags.aligned


def test_masked_cells_are_missing():
    masked = np.ma.masked_array([[1, 2], [3, 4]], mask=[[0, 1], [0, 0]])
    assert_array_equal(read_table(masked).to_matrix(), [[1, np.nan], [3, 4]])


@pytest.mark.parametrize("dtype", ["U", "S", "T"])
def test_numpy_text_dtypes(dtype):
    schema, encoded = Schema.learn(read_table(np.array([["b"], ["a"]], dtype=dtype)))
    assert schema.categories[0].tolist() == ["a", "b"]
    assert encoded.codes.tolist() == [[1], [0]]


def test_decimals_are_numbers_and_intervals_are_text():
    frame = pd.DataFrame(
        {"price": [Decimal("1.5"), Decimal(2)], "band": pd.cut([1, 7], [0, 5, 9]).as_unordered()}
    )
    schema, encoded = Schema.learn(read_table(frame))
    assert encoded.numbers.tolist() == [[1.5], [2]]
    assert schema.categories[1].tolist() == ["(0, 5]", "(5, 9]"]


def test_booleans_among_numbers_are_numbers():
    column = read_column([True, 0, None, 1], "x")
    assert column.dtype != bool
    assert_array_equal(column.to_numbers(), [1, 0, np.nan, 1])


@pytest.mark.parametrize("rows", [3, 3300])
def test_declared_numeric_categories_match_plain_floats(rows):
    values = [1, 2, None] * (rows // 3)
    for X in (
        pd.DataFrame({"x": pd.Categorical(values)}),
        pa.table({"x": pa.array(values).dictionary_encode()}),
    ):
        schema, _ = Schema.learn(read_table(X))
        codes = schema.encode(read_table([[2.0], [np.nan], [2.5]])).codes
        assert codes.ravel().tolist() == [1, MISSING, UNSEEN]


@pytest.mark.parametrize(
    "cells",
    [
        pl.Series([None] * 3000, dtype=pl.String),
        pa.chunked_array([[None] * 3000], pa.int64()),
        pd.Series([None] * 3000, dtype="category"),
    ],
    ids=["polars", "arrow", "pandas"],
)
def test_a_long_column_with_nothing_in_it(cells):
    assert read_column(cells, "x").missing().sum() == 3000


def test_a_column_with_nothing_in_it_suits_any_type():
    schema, _ = Schema.learn(read_table([["a", 1.0]]))
    encoded = schema.encode(read_table(pl.DataFrame({"a": [float("nan")], "b": [None]})))
    assert encoded.codes.tolist() == [[MISSING]]
    assert np.isnan(encoded.numbers).all()


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ("all", [0, 1, 2]),
        (["b"], [1, 2]),
        ([-3], [0, 2]),
        ([True, False, False], [0, 2]),
        ([], [2]),
    ],
)
def test_choosing_categorical_columns(choice, expected):
    table = read_table(pd.DataFrame({"a": [1], "b": [2.5], "c": ["x"]}))
    assert Schema.learn(table, choice)[0].category_columns.tolist() == expected


@pytest.mark.parametrize("choice", ["some", None, ["z"], [2], [0.5], [True]])
def test_bad_choice_of_columns(choice):
    with pytest.raises(ValueError, match="categorical_features"):
        Schema.learn(read_table(pd.DataFrame({"a": [1], "b": [2]})), choice)


def test_columns_read_on_threads_keep_their_order():
    cells = np.random.default_rng(0).integers(5, size=(1000, 450))
    _, encoded = Schema.learn(read_table(cells), "all", Executor(3))
    assert_array_equal(encoded.codes, cells)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (pd.Series([10**400, 1], dtype=object), "numbers in column 'odd', but row 0 holds 1000"),
        (["1.5", "inf"], "infinity in column 'odd', row 1"),
        ([object(), "a"], "object .* in column 'odd'"),
        ([1.0, np.inf], "infinity in column 'odd', row 1"),
        ([{}, {}], "dict .* in column 'odd'"),
        ([b"caf\xe9"] * 2, "in column 'odd' is not UTF-8"),
        ([1j, 2j], "Complex data not supported, as in column 'odd'"),
    ],
)
def test_bad_cells_name_their_column(cells, message):
    with pytest.raises(ValueError, match=message):
        Schema.learn(read_table(pd.DataFrame({"fine": ["a", "b"], "odd": cells})))


def test_infinity_far_down_a_long_table_names_its_row():
    cells = np.zeros((700_000, 4), np.float32)
    cells[600_000, 2] = -np.inf
    with pytest.raises(ValueError, match="infinity in column 2, row 600000"):
        Schema.learn(read_table(cells), executor=Executor(2))


@pytest.mark.parametrize(
    ("before", "now"),
    [([1], ["a"]), ([True], ["maybe"]), ([datetime.date.min], [3]), ([3], [datetime.date.min])],
)
def test_a_changed_type_names_its_column(before, now):
    schema, _ = Schema.learn(read_table(pd.DataFrame({"odd": before})))
    with pytest.raises(TypeError, match="column 'odd'"):
        schema.encode(read_table(pd.DataFrame({"odd": now})))


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([1, 2], "Reshape your data"),
        ([[1, 2], [3]], "rows of equal length"),
        ([[[1, 2]], [[3, 4]]], "2D table"),
        ([], "2D table"),
        (pl.LazyFrame({"a": [1]}), "X is a LazyFrame"),
        (np.empty((0, 2)), "0 sample"),
        (np.empty((2, 0)), "0 feature"),
        (np.broadcast_to(0.0, (2**31, 1)), "past the limit"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "more than one column named 'a'"),
        (pa.table([[1], [2]], names=["a", "a"]), "more than one column named 'a'"),
        (sparse.eye_array(2), "sparse"),
    ],
)
def test_bad_tables(X, message):
    with pytest.raises((ValueError, TypeError), match=message):
        read_table(X)


def test_a_column_must_be_flat():
    with pytest.raises(ValueError, match="users to be 1-dimensional"):
        read_column([[1], [2]], "users")


def test_names_are_recorded_checked_and_forgotten():
    model = BaseEstimator()
    check_columns(model, read_table(pa.table({"a": [1], "b": [2]})), reset=True)
    check_columns(model, read_table(pl.DataFrame({"a": [1], "b": [2]})), reset=False)
    for frame in (pd.DataFrame, pl.DataFrame, pa.table):
        with pytest.raises(ValueError, match="same order"):
            check_columns(model, read_table(frame({"b": [1], "a": [2]})), reset=False)
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        check_columns(model, read_table([[1, 2]]), reset=False)
    check_columns(model, sparse.eye_array(3), reset=True)
    assert vars(model) == {"n_features_in_": 3}
    with pytest.raises(ValueError, match="X has 2 features"):
        check_columns(model, read_table([[1, 2]]), reset=False)
    with pytest.raises(TypeError, match="string names"):
        check_columns(model, read_table(pd.DataFrame({"a": [1], 0: [2]})), reset=True)


@pytest.mark.parametrize(
    ("fitted", "asked", "is_refused"),
    [
        ([10, 20], [20, 10], True),
        ([10, 20], [10, 30], True),
        ([0, 1], [1, 0], True),
        ([1, 0], [0, 1], True),
        ([10, 20], [10, 20], False),
        ([10, 20], [0, 1], False),
        ([0, 1], [5, 6], False),
    ],
)
def test_names_that_are_not_text_are_checked_too(fitted, asked, is_refused):
    model = BaseEstimator()
    check_columns(model, read_table(pd.DataFrame([[1, 2]], columns=fitted)), reset=True)
    assert column_names(model) == (None if fitted == [0, 1] else fitted)
    with pytest.raises(ValueError, match="same order") if is_refused else nullcontext():
        check_columns(model, read_table(pd.DataFrame([[1, 2]], columns=asked)), reset=False)


def test_an_arff_file_is_a_table_with_named_columns():
    text = "@relation r\n@attribute sky {sun,rain}\n@attribute wind numeric\n@data\nsun,3\nrain,?"
    records, model = arff.loadarff(io.StringIO(text))[0], BaseEstimator()
    check_columns(model, read_table(records), reset=True)
    assert column_names(model) == ["sky", "wind"]
    schema, encoded = Schema.learn(read_table(records))
    assert schema.categories[0].tolist() == ["rain", "sun"]
    assert_array_equal(encoded.numbers, [[3], [np.nan]])
    check_columns(model, read_table(records), reset=False)
    check_columns(model, read_table(pd.DataFrame(records)), reset=False)
    with pytest.raises(ValueError, match="same order"):
        check_columns(model, read_table(records[["wind", "sky"]]), reset=False)


def run_end_encoded(cells):
    return pa.table({name: pc.run_end_encode(pa.array(values)) for name, values in cells.items()})


ODD_FRAMES = {
    "Arrow from polars": lambda cells: pa.table(pl.DataFrame(cells)),
    "Arrow from polars categories": lambda cells: pa.table(
        pl.DataFrame(cells).cast({"text": pl.Categorical})
    ),
    "run-end encoded": run_end_encoded,
    "a name like a pattern": lambda cells: pl.DataFrame(
        {f"^{name}.*$": values for name, values in cells.items()}
    ),
}


@pytest.mark.parametrize("repeats", [1, 700])
@pytest.mark.parametrize("names", [list(MIXED), ["text"], ["count", "real"]])
@pytest.mark.parametrize("container", ODD_FRAMES)
def test_unusual_layouts_and_names(container, names, repeats):
    cells = {name: MIXED[name] * repeats for name in names}
    if "text" not in names and "categories" in container:
        cells["text"] = ["a"] * 5 * repeats
    _, expected = Schema.learn(read_table(pd.DataFrame(cells)))
    table = read_table(ODD_FRAMES[container](cells))
    np.testing.assert_equal(Schema.learn(table)[1], expected)
    assert table.slice_rows(1, 4).shape == (3, len(cells))


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_a_column_of_vectors_is_a_matrix(dtype):
    vectors = np.arange(6, dtype=dtype).reshape(3, 2)
    singles = list(vectors.astype(np.float32))
    for held in (vectors, pd.Series(list(vectors)), pl.Series(singles), pa.array(singles)):
        assert_array_equal(read_table(held).to_matrix(), np.float32(vectors), strict=True)
    assert_array_equal(read_table(pd.Series(vectors.tolist())).to_matrix(), vectors)
