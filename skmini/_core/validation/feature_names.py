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
    others = [] if names else list(map(_as_plain_data, headers))
    fitted = [] if reset else column_names(estimator) or []
    if not reset and (names or others) == fitted and X.shape[1] == estimator.n_features_in_:
        return  # `validate_data` would take as long as the rest of a one-row prediction

    is_structured = bool(names) and isinstance(source, np.ndarray)
    if is_structured and not reset and hasattr(estimator, "feature_names_in_"):
        raise _mismatch(fitted, headers)
    source = np.broadcast_to(0, X.shape) if is_structured else source
    validate_data(estimator, source, reset=reset, skip_check_array=True)

    if reset:
        vars(estimator).pop("_headers", None)
        if names:
            estimator.feature_names_in_ = np.array(names, dtype=object)
        elif others:
            estimator._headers = others
        return
    fitted = getattr(estimator, "_headers", [])
    # A frame made from an array has 0, 1, 2... for names, which say nothing unless shuffled.
    is_unnamed = list(range(len(others))) in (fitted, others) and set(fitted) != set(others)
    if fitted and others and fitted != others and not is_unnamed:
        raise _mismatch(fitted, others)


def column_names(estimator: Any) -> list[Any] | None:
    """Return the names of the columns that `fit` saw, text or not, or None if they had none."""
    if hasattr(estimator, "feature_names_in_"):
        return estimator.feature_names_in_.tolist()
    headers = getattr(estimator, "_headers", [])
    return None if headers == list(range(len(headers))) else headers


def _as_plain_data(header: Any) -> Any:
    return header if type(header) in (int, float) and header == header else str(header)


def _mismatch(fitted: list[Any], headers: list[Any]) -> ValueError:
    return ValueError(
        "The feature names should match those that were passed during fit, in the same order: "
        f"fit saw {fitted!s:.200}, and X has {headers!s:.200}."
    )
