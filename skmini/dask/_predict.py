"""Applies a model that fits on one machine to data that do not."""

import pickle
from typing import Any

import cloudpickle
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from skmini._core.validation.parameters import check_choice
from skmini._core.validation.targets import joint_dtype


def predict(model: Any, X: Any, *, method: str = "predict") -> Any:
    """Predict for each row of a Dask array or frame, lazily.

    The model is copied now, and each computation sends it to each worker once.

    Parameters
    ----------
    model : estimator
        A fitted skmini model, or a pipeline or search that ends in one.
    X : dask.array.Array or dask.dataframe.DataFrame
        The rows, with the columns that `fit` took.
    method : {"predict", "predict_proba"}, default="predict"
        The model's method to call.

    Returns
    -------
    dask.array.Array, dask.dataframe.Series or dask.dataframe.DataFrame
        An array for an array. For a frame, a Series with its index, or a frame with a column for
        each class or output.

    Examples
    --------
    >>> import dask.array as da
    >>> from skmini import KNNClassifier
    >>> from skmini.dask import predict
    >>> model = KNNClassifier(1).fit([[0], [9]], [0, 1])
    >>> predict(model, da.arange(8, chunks=4)[:, None]).compute()
    array([0, 0, 0, 0, 0, 1, 1, 1])
    """
    check_choice(method, "method", ("predict", "predict_proba"))
    check_is_fitted(model)
    empty, headers = _empty_answer(model, method)
    if isinstance(X, dd.DataFrame):
        meta = _as_pandas(empty, X._meta.index, headers)
        return X.map_partitions(_predict_frame, _ship(model), method, empty, headers, meta=meta)
    if not isinstance(X, da.Array) or X.ndim != 2:
        raise TypeError(f"X must be a 2-D Dask array or a Dask DataFrame; got {X!r}.")
    X = X.rechunk({1: -1})
    return X.map_blocks(
        _predict_rows,
        _ship(model),
        method,
        dask.delayed(empty),
        chunks=(X.chunks[0], *empty.shape[1:]),
        drop_axis=[1] if empty.ndim == 1 else None,
        meta=empty,
    )


def recommend(model: Any, users: Any, n: int = 10, **options: Any) -> dd.DataFrame:
    """List the best items for each user of a Dask array or Series, lazily.

    The model is copied now, and each computation sends it to each worker once.

    Parameters
    ----------
    model : skmini.UserCFRecommender
        A fitted recommender.
    users : dask.array.Array, dask.dataframe.Series or dask.dataframe.DataFrame
        The ids, in one dimension or one column.
    n : int, default=10
        The length of a list.
    **options : dict
        `rank_by`, `exclude_seen`, `items` and `exclude`, as for `UserCFRecommender.recommend`. The
        last two are held in memory, and copied with the model.

    Returns
    -------
    dask.dataframe.DataFrame
        The columns `user`, `item`, `rank`, `score` and `fallback`, partitioned like `users`.
    """
    if isinstance(users, da.Array):
        users = dd.from_dask_array(users)
    if isinstance(users, dd.DataFrame) and len(users.columns) == 1:
        users = users[users.columns[0]]
    if not isinstance(users, dd.Series):
        raise TypeError(
            f"users must be a Dask array, Series or frame of one column; got {users!r}."
        )
    meta = _recommend_part(users._meta, model, n, options)  # also checks the arguments
    # Shipped, or Dask would take a table of items for a frame to align with the users.
    arguments = _ship(model), n, _ship(options)
    return users.map_partitions(_recommend_part, *arguments, meta=meta, clear_divisions=True)


def _ship(value: Any) -> Any:
    """Make a value one task's result. As bytes, a model spares the scheduler building its index."""
    return dask.delayed(pickle.loads)(cloudpickle.dumps(value))


def _empty_answer(model: Any, method: str) -> tuple[np.ndarray, list[Any] | None]:
    """Return the answer for no rows, and the names of its columns if they have any."""
    getattr(model, method)  # a missing method fails now, and not on a worker
    if not is_classifier(model):
        return np.empty(0), None
    classes = model.classes_
    if method == "predict_proba":
        if isinstance(classes, list):
            raise ValueError("method='predict_proba' needs a model with one output.")
        return np.empty((0, len(classes))), classes.tolist()
    if not isinstance(classes, list):
        return classes[:0], None
    return np.empty((0, len(classes)), joint_dtype(classes)), None


def _predict_rows(rows: Any, model: Any, method: str, empty: np.ndarray) -> np.ndarray:
    return getattr(model, method)(rows) if rows.shape[0] else empty


def _predict_frame(rows: Any, model: Any, method: str, empty: np.ndarray, headers: Any) -> Any:
    return _as_pandas(_predict_rows(rows, model, method, empty), rows.index, headers)


def _as_pandas(values: np.ndarray, index: pd.Index, headers: list[Any] | None) -> Any:
    # The dtype is given so that an empty part and a full one agree.
    if values.ndim == 1:
        return pd.Series(values, index, values.dtype, name="prediction")
    return pd.DataFrame(values, index, headers, values.dtype)


def _recommend_part(users: pd.Series, model: Any, n: int, options: dict[str, Any]) -> pd.DataFrame:
    lists = model.recommend(users, n, **options)
    dtypes = {name: values.dtype for name, values in lists.items()} | {"user": users.dtype}
    return pd.DataFrame(lists).astype(dtypes)
