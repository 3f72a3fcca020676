"""The tables that the speed workloads run on, each cut into training and test rows."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import make_classification

from benchmarks import data

_TEST_ROWS = 2000  # of a generated table


class Table(NamedTuple):
    X: Any
    y: Any
    X_test: Any
    y_test: Any


@lru_cache(maxsize=6)
def load(name: str) -> Table:
    """Return a real set by name, or a generated one such as "continuous 1000x10".

    A real set holds out a tenth of its rows, or 1,000 at most.
    """
    if name == "fashion-mnist":
        X, y = data.fashion_mnist()
        return Table(X[:60_000], y[:60_000], X[60_000:], y[60_000:])
    if " " not in name:
        X, y = data.classification(name)
        cut = len(y) - min(len(y) // 10, 1000)
        return Table(X[:cut], y[:cut], X[cut:], y[cut:])
    kind, shape = name.rsplit(" ", 1)
    n_rows, n_columns = map(int, shape.split("x"))
    X, y = _MAKERS[kind](n_rows + _TEST_ROWS, n_columns, np.random.default_rng(n_rows + n_columns))
    return Table(X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:])


def _continuous(n_rows: int, n_columns: int, rng: Any, n_classes: int = 2) -> tuple[Any, Any]:
    return make_classification(
        n_rows,
        n_columns,
        n_informative=min(n_columns // 2, 15),
        n_redundant=1,
        n_classes=n_classes,
        class_sep=1 if n_classes == 2 else 2,
        random_state=rng.integers(2**31),
    )


def _with_missing(n_rows: int, n_columns: int, rng: Any) -> tuple[Any, Any]:
    X, y = _continuous(n_rows, n_columns, rng)
    return np.where(rng.random(X.shape) < 0.1, np.nan, X), y


def _words(n_rows: int, n_columns: int, rng: Any) -> tuple[Any, Any]:
    """Counts of 40 words a row, with Zipf's frequencies; some words decide the class."""
    words = (n_columns ** rng.random((n_rows, 40))).astype(np.int32) - 1
    rows = np.arange(n_rows, dtype=np.int32).repeat(40)
    X = sparse.csr_array((np.ones(len(rows)), (rows, words.ravel())), shape=(n_rows, n_columns))
    signal = X[:, 10:300] @ rng.normal(size=290) ** 3
    return X, (signal > np.median(signal)).astype(int)


def _one_hot(n_rows: int, n_columns: int, rng: Any) -> tuple[Any, Any]:
    """Eight columns of categories, encoded by the user. Their trees are deep and lopsided."""
    n_values = n_columns // 8
    ones = rng.integers(n_values, size=(n_rows, 8)) + n_values * np.arange(8)
    X = np.zeros((n_rows, n_columns))
    np.put_along_axis(X, ones, 1, axis=1)
    return X, X @ rng.normal(size=n_columns) + rng.normal(size=n_rows) / 4 > 0


def _dummies(n_rows: int, n_columns: int, rng: Any) -> tuple[Any, Any]:
    """A frame of booleans, as `pandas.get_dummies` makes."""
    X, y = _one_hot(n_rows, n_columns, rng)
    return pd.DataFrame(X > 0).add_prefix("is_"), y


def _postcodes(n_rows: int, n_values: int, rng: Any) -> tuple[Any, Any]:
    """A text column with many values, beside a number."""
    codes, income = rng.integers(n_values, size=n_rows), rng.normal(size=n_rows)
    y = rng.choice([-3, 3], n_values)[codes] + income > 0
    return pd.DataFrame({"postcode": [f"P{code}" for code in codes], "income": income}), y


_MAKERS = {
    "continuous": _continuous,
    "100 classes": lambda *arguments: _continuous(*arguments, n_classes=100),
    "1000 classes": lambda *arguments: _continuous(*arguments, n_classes=1000),
    "one-hot": _one_hot,
    "boolean frame": _dummies,
    "missing": _with_missing,
    "sparse": _words,
    "postcodes": _postcodes,
}
