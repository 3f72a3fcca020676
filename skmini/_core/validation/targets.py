"""Reads a classifier's labels and weights."""

import math
import warnings
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import DataConversionWarning

from skmini._core.data.arrays import as_array, object_array
from skmini._core.data.cells import normalize
from skmini._core.data.columns import Column, from_objects
from skmini._core.data.containers import read_column
from skmini._core.data.encoding import Vocabulary
from skmini._core.data.sparse import read_sparse
from skmini._core.data.tables import read_table

MAX_WEIGHT = 1e100  # leaves room to sum and square weights in float64


def read_target_columns(y: Any, n_rows: int, *, multi_output: bool = False) -> list[Column]:
    """Return y's columns: one, unless `multi_output`. None has a missing cell."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if sparse.issparse(y):
        y = read_sparse(y).astype(y.dtype).toarray()
    if not hasattr(y, "shape") and not hasattr(y, "to_pylist"):
        y = as_array(y)
    if len(getattr(y, "shape", ())) < 2:
        columns = [read_column(y, "y")]
    else:
        table = read_table(y)
        columns = [column._replace(label=f"{column.label} of y") for column in table.columns()]
        if table.n_columns == 1:
            message = "A column-vector y was passed when a 1d array was expected. Use y.ravel()."
            warnings.warn(message, DataConversionWarning, stacklevel=3)
        elif not multi_output:
            raise ValueError(f"y should be a 1d array, but has shape {table.shape}.")
    for column in columns:
        if len(column.values) != n_rows:
            raise ValueError(
                f"X and y have inconsistent numbers of samples: {n_rows} and {len(column.values)}."
            )
        if (missing := column.missing()).any():
            raise ValueError(
                f"Input y contains NaN or a missing value, first in row {missing.argmax()}. "
                "Drop such rows."
            )
    return list(map(_as_given, columns))


def _as_given(column: Column) -> Column:
    """Undo what reading did to bytes and time zones, so that labels come back equal."""
    if column.from_bytes and column.levels is not None and column.kinds == {"text"}:
        levels = object_array([level.encode() for level in column.levels])
        return column._replace(levels=levels, kinds=frozenset(["bytes"]))
    return column.with_levels() if column.time_zone else column


def encode_classes(column: Column) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted classes, in the labels' own dtype if numeric, and int32 class codes."""
    vocabulary, codes = Vocabulary.learn(column)
    classes = vocabulary.values
    if classes.dtype.kind == "f" and not column.declared:
        odd = classes[np.argmax((classes != np.rint(classes)) | np.isinf(classes))]
        raise ValueError(
            f"Unknown label type: {column.label} is continuous, with values such as {odd}. A "
            "classifier needs classes: whole numbers, text or booleans."
        )
    return classes.astype(column.dtype), codes


def joint_dtype(classes: Sequence[np.ndarray]) -> np.dtype:
    """Return the dtype of a matrix of several outputs' labels, in which each keeps its kind."""
    same_kind = len({output.dtype.kind for output in classes}) == 1
    return np.result_type(*classes) if same_kind else np.dtype(object)


def encode_labels(column: Column, classes: Vocabulary) -> np.ndarray:
    """Return the class codes of true labels, negative for a class that `fit` did not see."""
    codes = classes.encode(column := like_classes(column, classes))
    if codes.min() < 0:
        encode_classes(column)  # refuses continuous values
    return codes


def like_classes(column: Column, classes: Vocabulary) -> Column:
    """Return bytes and intervals as text if the classes are, as format 1 saved them."""
    is_object = column.kinds == {"bytes"} or (column.declared and column.kinds - {"text", "number"})
    if not (is_object and column.levels is not None and isinstance(classes.values[0], str)):
        return column
    texts = [each.decode() if isinstance(each, bytes) else str(each) for each in column.levels]
    return from_objects(texts, column.values, column.label)


def read_sample_weight(
    sample_weight: Any, n_rows: int, *, rescale: bool = True
) -> np.ndarray | None:
    """Return a float64 copy of the weights, or None. See `as_repeats` for `rescale`."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    weights = read_column(sample_weight, "sample_weight").to_numbers().astype(np.float64)
    if len(weights) != n_rows:
        raise ValueError(f"sample_weight has {len(weights)} values, but X has {n_rows} rows.")
    if (bad := ~np.isfinite(weights) | (weights < 0)).any():
        row = bad.argmax()
        raise ValueError(
            f"sample_weight must be finite and not negative, but row {row} has {weights[row]}."
        )
    if weights.max() > MAX_WEIGHT:
        raise ValueError(f"sample_weight reaches {weights.max()}, past the limit of {MAX_WEIGHT}.")
    return as_repeats(weights) if rescale else weights


def as_repeats(weights: np.ndarray) -> np.ndarray:
    """Scale positive weights that average below 1, as boosting's do, to average 1."""
    positive = weights[weights > 0]
    if not len(positive):
        raise ValueError("Every sample_weight is zero, which leaves no row to learn from.")
    if positive.min() >= 1:
        return weights
    # Relative to the largest, so that equal weights become exactly 1; fsum ignores row order.
    largest = positive.max()
    mean = math.fsum((positive / largest).tolist()) / len(positive)
    return weights / largest / mean if mean * largest < 1 else weights


def read_class_weight(
    class_weight: Any, classes: np.ndarray, codes: np.ndarray, weights: np.ndarray | None
) -> np.ndarray | None:
    """Return each class's multiplier, or None. "balanced" counts a row `weights` times."""
    if class_weight is None:
        return None
    if isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.bincount(codes, weights, minlength=len(classes))
        share = totals.sum() / np.count_nonzero(totals)
        return share / np.where(totals > 0, totals, share)
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict; got {class_weight!r}.")
    labels = list(map(normalize, classes)) if classes.dtype.kind in "mM" else classes.tolist()
    # A fold may lack a class, so an extra key is a mistake only if a class was left out too.
    extra, left_out = class_weight.keys() - labels, set(labels) - class_weight.keys()
    if extra and left_out:
        raise ValueError(f"class_weight names {list(extra)}, but the classes are {labels}.")
    multipliers = np.array([class_weight.get(label, 1.0) for label in labels], np.float64)
    if not ((multipliers >= 0) & (multipliers <= MAX_WEIGHT)).all() or not multipliers.any():
        raise ValueError(
            f"class_weight's values must lie between 0 and {MAX_WEIGHT}, and not all be zero; "
            f"got {class_weight!r}."
        )
    return multipliers
