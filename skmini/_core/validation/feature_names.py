"""Records the number and names of X's columns in an estimator, and checks later tables by them."""

from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from skmini._core.data.tables import Table


def check_columns(estimator: Any, X: Any, *, reset: bool) -> None:
    """Record (`reset`) or check the number and names of a Table's or sparse matrix's columns.

    scikit-learn sees neither names that are not text, which go in `_headers`, nor those of a
    structured array.
    """
    source, headers, names = (
        (X.source, X.headers, X.names) if isinstance(X, Table) else (X, [], None)
    )
    is_structured = bool(names) and isinstance(source, np.ndarray)
    if is_structured and not reset and hasattr(estimator, "feature_names_in_"):
        return _check_headers(estimator.feature_names_in_.tolist(), headers)
    source = np.broadcast_to(0, X.shape) if is_structured else source
    validate_data(estimator, source, reset=reset, skip_check_array=True)

    others = (
        []
        if names
        else [
            each if type(each) in (int, float) and each == each else str(each) for each in headers
        ]
    )
    if reset:
        vars(estimator).pop("_headers", None)
        if names:
            estimator.feature_names_in_ = np.array(names, dtype=object)
        elif others:
            estimator._headers = others
    else:
        fitted = getattr(estimator, "_headers", [])
        # A frame made from an array has 0, 1, 2... for names, which say nothing unless shuffled.
        is_unnamed = list(range(len(others))) in (fitted, others) and set(fitted) != set(others)
        if fitted and others and not is_unnamed:
            _check_headers(fitted, others)
    return None


def column_names(estimator: Any) -> list[Any] | None:
    """Return the names of the columns that `fit` saw, text or not, or None if they had none."""
    if hasattr(estimator, "feature_names_in_"):
        return estimator.feature_names_in_.tolist()
    headers = getattr(estimator, "_headers", [])
    return None if headers == list(range(len(headers))) else headers


def _check_headers(fitted: list[Any], headers: list[Any]) -> None:
    if fitted != headers:
        raise ValueError(
            "The feature names should match those that were passed during fit, in the same order: "
            f"fit saw {fitted!s:.200}, and X has {headers!s:.200}."
        )
