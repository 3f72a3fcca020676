"""A table as people really have it gives what the clean one would."""

import datetime as dt
import io
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from skmini._core.data import cells
from skmini._core.data.columns import MISSING
from skmini._core.data.encoding import UNSEEN
from skmini._core.data.schema import Schema
from skmini._core.data.tables import read_table

NAN = np.nan
MARCH = 1_709_251_200e6  # 2024-03-01 in UTC
DAY = 86_400e6
SIZES = ["XS", "S", "M", "L", "XL"]


def table(cells):
    if isinstance(cells, list):
        cells = pd.Series(cells, dtype=object)
    frame = {pl.Series: pl.DataFrame, pa.ChunkedArray: pa.table}.get(type(cells), pd.DataFrame)
    return read_table(frame({"x": cells}))


def learn(cells, categorical_features="from_dtype"):
    """Return the schema as a saved model would rebuild it, and the encoded column."""
    schema, encoded = Schema.learn(table(cells), categorical_features)
    schema = Schema(schema.categories, schema.kinds)
    schema.check(1)
    assert_array_equal(np.hstack(encoded).ravel(), encode(schema, cells))
    return schema, np.hstack(encoded).ravel()


def encode(schema, cells):
    return np.hstack(schema.encode(table(cells))).ravel()


@pytest.mark.parametrize("repeats", [1, 1500])
@pytest.mark.parametrize(
    "blank", ["", " ", "?", " ? ", "NA", "N/A", "n/a", "null", "None", "\\N", "-"]
)
def test_placeholders_among_numbers_are_missing(blank, repeats):
    cells = ["3", blank, " -12 ", "0"] * repeats
    for held in (cells, pd.Series(cells), pl.Series(cells), [3, blank, -12.0, 0] * repeats):
        schema, numbers = learn(held)
        assert_array_equal(numbers, [3, NAN, -12, 0] * repeats)
        assert schema.features[0].from_text


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["0.5", "2"], "number"),
        (["1E-3", "2"], "number"),
        ([1, "2"], "number"),
        (["1", "2"], "category"),
        (["12E3", "2"], "category"),
        (["01", "2", "?"], "category"),
        (["1.5", "two"], "category"),
        (["1_0", "?"], "category"),
        (["NA", "DE"], "category"),
        (pd.Categorical(["1.5", "?"]), "category"),
        (["01/02/2024", "02/02/2024"], "category"),
        (["2024-13-45", "2024-01-01"], "category"),
        ([None, None], "empty"),
        (["?", " "], "empty"),
        (np.full(2, NAN), "empty"),
        (pd.Categorical([None, None], ["a"]), "empty"),
    ],
)
def test_the_kind_of_a_column(cells, kind):
    assert learn(cells)[0].features[0].kind == kind


@pytest.mark.parametrize("form", ["${}", "{}%", "1,{:03}.5", "{},5", "01/02/19{:02}"])
def test_ambiguous_amounts_and_dates_are_not_categories_in_silence(form):
    cells = [form.format(number) for number in range(60)]
    with pytest.warns(UserWarning, match="column 'x' looks like numbers or dates"):
        learn(cells)
    assert len(learn(cells, ["x"])[0].categories[0]) == 60


def test_one_word_among_many_numbers_is_pointed_out():
    with pytest.warns(UserWarning, match="'1O.5' is neither"):
        learn([*(f"{number}.5" for number in range(60)), "1O.5"])


@pytest.mark.parametrize("dtype", ["M8[s]", "m8[s]"])
def test_a_time_that_would_overflow_is_refused(dtype):
    with pytest.raises(ValueError, match="Row 1 of column 0"):
        Schema.learn(read_table(np.array([[0], [2 * 10**14]]).astype(dtype)))


def test_naming_a_column_makes_it_categories():
    assert learn(["1.5", "?"], ["x"])[0].categories[0].tolist() == ["1.5", "?"]
    assert learn(pd.Categorical(["S"], SIZES, ordered=True), "all")[0].is_categorical[0]
    schema, _ = learn([dt.date(2024, 3, 1)], ["x"])
    assert encode(schema, pd.to_datetime(["2024-03-01", "2024-03-02"])).tolist() == [0, UNSEEN]


def test_a_column_that_was_empty_is_unused():
    assert np.isnan(encode(learn([None])[0], ["Y", 3, dt.date.min])).all()


def test_numbers_among_text_are_text():
    schema, codes = learn([71053, "85123A", "71053", 71053.0])
    assert schema.categories[0].tolist() == ["71053", "85123A"]
    assert codes.tolist() == [0, 1, 0, 0]


def test_later_cells_are_read_as_the_columns_kind():
    tickets, _ = learn(["007", "1.50", "3734", "A5", "True"])
    for row in ("3734", "3734.0"):
        assert encode(tickets, pd.read_csv(io.StringIO(f"x\n{row}"))["x"]).tolist() == [2]
    assert encode(tickets, [7, 1.5, 8, None]).tolist() == [0, 1, UNSEEN, MISSING]
    assert encode(tickets, np.array([True, False])).tolist() == [4, UNSEEN]
    assert_array_equal(encode(learn([1.0])[0], ["29.85", " ", "007"]), [29.85, NAN, 7])
    assert encode(learn([3, 4], "all")[0], ["4", "?", "5"]).tolist() == [1, MISSING, UNSEEN]
    assert encode(learn([False, True])[0], ["TRUE", "false", ""]).tolist() == [1, 0, MISSING]


def test_a_cell_that_cannot_be_read_is_shown_with_the_way_out():
    with pytest.raises(
        ValueError, match=r"column 'x', but row 1 holds 'ten'.*categorical_features"
    ):
        encode(learn([1.0])[0], ["1", "ten"])


def test_spaces_and_letter_case():
    schema, codes = learn(["red", " red", "blue\xa0", " "])
    assert codes.tolist() == [1, 1, 0, MISSING]
    assert encode(schema, ["Red", " red", "BLUE ", "re d", ""]).tolist() == [
        1,
        1,
        0,
        UNSEEN,
        MISSING,
    ]
    schema, codes = learn(["Aa", "aa", "AA"])
    assert codes.tolist() == [1, 2, 0]
    assert encode(schema, [" Aa", "aA"]).tolist() == [1, UNSEEN]


def test_float32_rounding_does_not_hide_a_category():
    values = np.array([0.1, 0.7])
    for fitted, asked in ((np.float32(values), values), (values, np.float32(values))):
        assert encode(learn(fitted, "all")[0], asked).tolist() == [0, 1]
    assert encode(learn(values, "all")[0], values + 1e-12).tolist() == [UNSEEN] * 2
    assert encode(learn([2**24], "all")[0], np.array([2.0**24 + 1])).tolist() == [UNSEEN]
    assert encode(learn([0.1, 0.1 + 1e-12], "all")[0], np.float32([0.1])).tolist() == [UNSEEN]


DATES = [dt.date(2024, 3, 1), None, dt.date(2024, 2, 29)]
DATE_COLUMNS = {
    "objects": DATES,
    "ISO text": ["2024-03-01", "?", "2024-02-29 00:00:00"],
    **{unit: np.array(DATES, f"M8[{unit}]") for unit in ("s", "ns")},
    "periods": pd.PeriodIndex(DATES, freq="D"),
    "polars": pl.Series(DATES),
    "polars ms": pl.Series(DATES).cast(pl.Datetime("ms")),
    "arrow": pa.chunked_array([DATES]),
    "pandas arrow": pd.Series(DATES, dtype=pd.ArrowDtype(pa.date32())),
}


@pytest.mark.parametrize("container", DATE_COLUMNS)
def test_dates_in_any_form(container):
    schema, numbers = learn(DATE_COLUMNS[container])
    assert_array_equal(numbers, [MARCH, NAN, MARCH - DAY])
    feature = schema.features[0]
    assert feature.decode(feature.round_between(MARCH - DAY, MARCH)) == DATES[0]
    for other in DATE_COLUMNS.values():
        assert_array_equal(encode(schema, other), numbers)


def test_time_zones():
    tokyo = pd.Series(pd.to_datetime(["2024-03-01 09:00", None])).dt.tz_localize("Asia/Tokyo")
    schema, numbers = learn(tokyo)
    assert_array_equal(numbers, [MARCH, NAN])
    for same in (
        tokyo.dt.tz_convert("America/Lima"),
        pl.from_pandas(tokyo),
        pa.chunked_array([pa.array(tokyo)]),
        tokyo.tolist(),
        ["2024-03-01T01:00:00+01:00", ""],
    ):
        assert_array_equal(encode(schema, same), numbers)
    feature = schema.features[0]
    midnight = feature.decode(feature.round_between(MARCH, MARCH + DAY))
    assert midnight == dt.datetime(2024, 3, 2, tzinfo=ZoneInfo("Asia/Tokyo")) and not midnight.hour
    with pytest.raises(ValueError, match=r"column 'x'.*Asia/Tokyo"):
        encode(schema, tokyo.dt.tz_localize(None))


@pytest.mark.parametrize("value", [dt.time(1, 30), dt.timedelta(minutes=90)])
def test_times_of_day_and_durations(value):
    cells = [value, None]
    for held in (cells, pd.Series(cells), pl.Series(cells), pa.chunked_array([cells])):
        schema, numbers = learn(held)
        assert_array_equal(numbers, [5_400e6, NAN])
        assert schema.features[0].decode(numbers[0]) == value


@pytest.mark.parametrize("repeats", [1, 1500])
def test_an_ordered_categorical_is_ordered_by_its_levels(repeats):
    cells = ["L", None, "XS"] * repeats
    ordered = pd.Categorical(cells, SIZES, ordered=True)
    for held in (
        ordered,
        pl.Series(cells, dtype=pl.Enum(SIZES)),
        pa.chunked_array([pa.array(ordered)]),
    ):
        schema, numbers = learn(held)
        assert_array_equal(numbers, [3, NAN, 0] * repeats)
        assert schema.features[0].decode(3) == "L"
        assert_array_equal(encode(schema, ["xl", "M", "XXL"]), [4, 2, NAN])


def test_ordered_numbers_and_intervals():
    schema, numbers = learn(pd.Categorical([1, 3], [3, 2, 1], ordered=True))
    assert numbers.tolist() == [2, 0]
    assert_array_equal(encode(schema, np.array([2, 9])), [1, NAN])
    bands = pd.cut([12, 7], [5, 10, 15])
    schema, numbers = learn(bands)
    assert numbers.tolist() == encode(schema, list(bands)).tolist() == [1, 0]
    assert schema.features[0].decode(0) == "(5, 10]"


def test_extending_gives_the_schema_of_all_the_rows():
    schema, moves = learn(["b", "red"])[0].extend(table(["Red", " b", 7]))
    assert schema.categories[0].tolist() == ["7", "Red", "b", "red"]
    assert moves[0].tolist() == [2, 3]
    assert schema.extend(table(["b", None])) == (schema, {})
    assert learn([None])[0].extend(table(["a"]))[0].categories[0].tolist() == ["a"]
    with pytest.raises(ValueError, match="'XXL', which is none of its ordered levels"):
        learn(pd.Categorical(["S"], SIZES, ordered=True))[0].extend(table(["S", "XXL"]))


@pytest.mark.parametrize(
    ("categories", "kinds"),
    [
        ([None, None], {}),
        ([np.array([2, 1])], {}),
        ([None], {1: {"kind": "date"}}),
        ([None], {0: {"kind": "ordered"}}),
        ([None], {0: {"kind": "colour"}}),
    ],
)
def test_a_damaged_schema_is_refused(categories, kinds):
    with pytest.raises(ValueError, match="kind"):
        Schema(categories, kinds).check(1)


@pytest.mark.parametrize("seed", range(4))
def test_plain_dates_are_read_as_they_are_cell_by_cell(seed):
    rng = np.random.default_rng(seed)
    parts = [
        ["2024-02-29", "1969-12-31", "0001-01-01", "9999-12-31", "2023-02-29", "0000-01-01"],
        ["", " 09:30", "T23:59:59", " 00:00:01.25", "T01:02:03.123456789", " 24:00", " 23:59:60"],
        ["", "", "Z", "+00:00", "+01:00", "\n2024-01-01"],
    ]
    n_read = 0
    for _ in range(500):
        texts = ["".join(map(rng.choice, parts)) for _ in range(2)]
        try:
            moments, zone = cells.to_datetime64(texts)
        except ValueError:
            continue
        n_read += 1
        assert moments.view(int).tolist() == [cells.to_microseconds(t, "datetime") for t in texts]
        assert (zone == "UTC") == any(cells.to_datetime(text).tzinfo for text in texts)
    assert n_read > 10
