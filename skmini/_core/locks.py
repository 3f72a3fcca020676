"""Locks, and properties computed once, that survive a fork."""

import os
import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class Lock:
    """A re-entrant lock that is free in a forked child, where its holder no longer exists."""

    def __init__(self) -> None:
        self._by_process: dict[int, threading.RLock] = {}

    def __enter__(self) -> None:
        self._own().acquire()

    def __exit__(self, *_: object) -> None:
        self._own().release()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Lock, ()

    def _own(self) -> threading.RLock:
        return self._by_process.setdefault(os.getpid(), threading.RLock())


class lazy_property(Generic[Value]):
    """Like `functools.cached_property`, with a `Lock` for each object, so that it is built once.

    In Python 3.11 that one shares a lock among all objects, on which a forked child can hang.
    """

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute, self._name, self.__doc__ = compute, compute.__name__, compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        values = vars(instance)
        with values.setdefault(f"_lock_of_{self._name}", Lock()):
            if self._name not in values:
                values[self._name] = self._compute(instance)
        return values[self._name]
