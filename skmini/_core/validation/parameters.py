"""Checks of estimators' parameters."""

import math
import sys
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_scalar


def check_choice(value: object, name: str, choices: Collection[str | None]) -> None:
    """Require one of a few names."""
    if not isinstance(value, str | None) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name} must be one of {listed}; got {value!r}.")


def check_count(value: Any, name: str, minimum: int = 1, *, optional: bool = False) -> None:
    """Require a whole number of at least `minimum`, or None if `optional`."""
    is_plainly_valid = type(value) is int and value >= minimum  # check_scalar is slow
    if not (is_plainly_valid or (optional and value is None)):
        check_scalar(value, name, Integral, min_val=minimum)


def check_number(value: Any, name: str, minimum: float = 0, maximum: float | None = None) -> None:
    """Require a finite number between two inclusive limits."""
    limit = math.inf if maximum is None else maximum
    if type(value) not in (int, float) or not minimum <= value <= limit:  # check_scalar is slow
        check_scalar(value, name, Real, min_val=minimum, max_val=maximum)
    if (type(value) is int and abs(value) > sys.float_info.max) or not math.isfinite(value):
        raise ValueError(f"{name} must be finite; got {value!r}.")


def check_flag(value: object, name: str) -> None:
    """Require True or False."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False; got {value!r}.")


def check_n_jobs(n_jobs: Any) -> None:
    """Require None or a whole number other than 0."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a whole number other than 0; got {n_jobs!r}.")
