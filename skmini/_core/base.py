"""What the estimators share: saving, loading, and changing in one step."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from sklearn.base import BaseEstimator

from skmini._core.locks import Lock

Method = TypeVar("Method", bound=Callable[..., Any])

FORMAT_VERSION = 2

_update_locks: WeakKeyDictionary["Estimator", Lock] = WeakKeyDictionary()


class Estimator(BaseEstimator):
    """An estimator whose saved state is a format version and plain data.

    Plain data are numbers, text, NumPy and SciPy arrays, and lists, tuples and dicts of those.
    Whatever else a fitted model needs (indexes, named tuples, layouts made for one CPU) lives in
    the attribute `_runtime`, which is never saved: `_build_runtime` derives it from the rest.
    """

    def _migrate(self, state: dict[str, Any], version: int) -> None:
        """Change the attributes of an older format, fitted or not, into those of today's."""

    def _check_state(self) -> None:
        """Raise ValueError unless the loaded attributes agree, since kernels trust their arrays."""

    def _build_runtime(self) -> Any:
        """Return the value of `_runtime` for the fitted attributes, which may be read-only."""
        raise NotImplementedError

    def __sklearn_is_fitted__(self) -> bool:
        return "_runtime" in vars(self)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(vars(self))
        is_fitted = state.pop("_runtime", None) is not None
        return {**state, "_format_version": FORMAT_VERSION, "_fitted": is_fitted}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state, name = dict(state), type(self).__name__
        try:
            version, is_fitted = state.pop("_format_version"), state.pop("_fitted", False)
            if version <= FORMAT_VERSION:
                self._load(state, version, is_fitted)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise ValueError(f"This saved {name} cannot be loaded: {error}") from error
        if version > FORMAT_VERSION:
            raise ValueError(
                f"This {name} was saved in format {version}, and this release of skmini reads "
                f"formats up to {FORMAT_VERSION}. Upgrade skmini to load it."
            )

    def _load(self, state: dict[str, Any], version: int, is_fitted: bool) -> None:
        if version < FORMAT_VERSION:
            self._migrate(state, version)
        self.__dict__.update(state)
        if is_fitted:
            self._check_state()
            self._runtime = self._build_runtime()


def updates_model(method: Method) -> Method:
    """Run a method such as `fit` on a copy, whose attributes then replace the model's at once.

    So other threads never see half a change, and a failed or interrupted call changes nothing.
    The copy is shallow: the method must rebind attributes, and leave their old values usable.
    """

    @wraps(method)
    def update(self: Estimator, *arguments: Any, **options: Any) -> Any:
        with _update_locks.setdefault(self, Lock()):
            draft = _with_attributes(self, dict(vars(self)))
            result = method(draft, *arguments, **options)
            self.__dict__ = vars(draft)
        return self if result is draft else result

    return update  # type: ignore[return-value]


def reads_model(method: Method) -> Method:
    """Run a method such as `predict` on the model as it is now, whatever other threads then do."""

    @wraps(method)
    def read(self: Estimator, *arguments: Any, **options: Any) -> Any:
        return method(snapshot(self), *arguments, **options)

    return read  # type: ignore[return-value]


def snapshot(model: Any) -> Any:
    """Return a model with the same attributes, which later updates leave alone."""
    return _with_attributes(model, vars(model))


def _with_attributes(model: Any, attributes: dict[str, Any]) -> Any:
    twin = object.__new__(type(model))
    twin.__dict__ = attributes
    return twin
