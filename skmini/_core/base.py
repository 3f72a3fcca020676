"""What the estimators share: saving, loading and all-or-nothing fitting."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

FORMAT_VERSION = 1


class Estimator(BaseEstimator):
    """An estimator whose saved state is a format version and plain data.

    Plain data are numbers, text, NumPy and SciPy arrays, and lists, tuples and dicts of those.
    Whatever else a fitted model needs (indexes, named tuples, layouts made for one CPU) lives in
    the attribute `_runtime`, which is never saved: `_build_runtime` derives it from the rest.
    """

    def _build_runtime(self) -> Any:
        """Return the value of `_runtime` for the fitted attributes, which may be read-only."""
        raise NotImplementedError

    def __sklearn_is_fitted__(self) -> bool:
        return "_runtime" in vars(self)

    def _check_fitted(self) -> None:
        """Do the job of `check_is_fitted`, which takes longer than predicting one row."""
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "_runtime"}
        return {**state, "_format_version": FORMAT_VERSION, "_fitted": "_runtime" in vars(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version, fitted = state.pop("_format_version"), state.pop("_fitted", False)
        if version > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was saved in format {version}, and this release of "
                f"skmini reads formats up to {FORMAT_VERSION}. Upgrade skmini to load it."
            )
        self.__dict__.update(state)
        if fitted:
            self._runtime = self._build_runtime()

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """Restore every attribute if the block fails or is interrupted.

        The block must rebind attributes, and never change their values in place.
        """
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise
