import enum

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import DataConversionWarning

from skmini._core.validation.targets import (
    encode_classes,
    read_class_weight,
    read_sample_weight,
    read_target_columns,
)


@pytest.mark.parametrize(
    "labels", [["b", "a", "b"], [7, 2, 7], [True, False, True], [7.0, 2.0, 7.0]]
)
@pytest.mark.parametrize(
    "container", [list, tuple, np.array, pd.Series, pd.Categorical, pd.array, pl.Series, pa.array]
)
def test_labels_keep_their_type(container, labels):
    [column] = read_target_columns(container(labels), 3)
    classes, codes = encode_classes(column)
    assert [(type(c), c) for c in classes[codes].tolist()] == [(type(c), c) for c in labels]
    assert codes.tolist() == [1, 0, 1]


def test_targets_with_columns():
    with pytest.warns(DataConversionWarning):
        assert len(read_target_columns([[0], [1]], 2)) == 1
    columns = read_target_columns(sparse.csr_array([[0, 1], [1, 1]]), 2, multi_output=True)
    assert [column.values.tolist() for column in columns] == [[0, 1], [1, 1]]


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "requires y"),
        ([0], "inconsistent numbers"),
        ([[0, 1], [1, 0]], "1d array"),
        (["a", None], "row 1"),
        ([0, 0.5], "continuous"),
        ([0, np.inf], "continuous"),
        (["a", 1], "text and numbers"),
    ],
)
def test_bad_targets(y, message):
    with pytest.raises(ValueError, match=message):
        encode_classes(*read_target_columns(y, 2))


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ([2, 0, 1], [2, 0, 1]),
        ([0.5, 4, 0], [0.5, 4, 0]),
        ([0.25, 0, 0.75], [0.5, 0, 1.5]),
        ([1e-320] * 3, [1, 1, 1]),
        (0.1, [1, 1, 1]),
    ],
)
def test_small_weights_are_scaled_to_average_one(given, expected):
    assert_array_equal(read_sample_weight(given, 3), expected)


@pytest.mark.parametrize("weights", [[1], [1, -1], [1, None], [0, 0], [1, 1e200], ["a", "b"]])
def test_bad_sample_weights(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        read_sample_weight(weights, 2)


def test_class_weights():
    classes, codes = np.array(["a", "b", "c"], dtype=object), np.array([0, 0, 1, 2])
    balanced = read_class_weight("balanced", classes, codes, np.array([1.0, 2, 1, 0]))
    assert_allclose(balanced, [2 / 3, 2, 1])
    assert_array_equal(read_class_weight({"b": 3}, classes, codes, None), [1, 3, 1])
    assert read_class_weight(None, classes, codes, None) is None
    for bad in ("even", {"z": 1}, {"a": -1}, dict.fromkeys("abc", 0)):
        with pytest.raises(ValueError, match="class_weight"):
            read_class_weight(bad, classes, codes, None)


Size = enum.Enum("Size", "SMALL LARGE")
DAYS = pd.to_datetime(["2024-03-02", "2024-03-01", "2024-03-02"])


@pytest.mark.parametrize(
    "y",
    [
        np.array([b"y", b"n", b"y"]),
        pd.cut(pd.Series([12, 7, 11]), [5, 10, 15]),
        pd.Series([Size.SMALL, Size.LARGE, Size.SMALL]),
        pd.Series([(2, "a"), (1, "b"), (2, "a")]),
        pd.Series(DAYS),
        pd.Series(DAYS.date),
        pd.Series(DAYS.tz_localize("Asia/Tokyo")),
        pd.Series(DAYS.to_period("D")),
    ],
    ids=["bytes", "intervals", "enums", "tuples", "datetime64", "dates", "zoned", "periods"],
)
def test_labels_of_any_type_come_back_equal(y):
    classes, codes = encode_classes(*read_target_columns(y, 3))
    assert codes.tolist() == [1, 0, 1]
    assert (classes[codes] == y).all()
    first = next(iter(y))
    assert read_class_weight({first: 5}, classes, codes, None).tolist() == [1, 5]
