"""Fingerprints a kernel by the code in memory: its own, its callees', and the constants they read.

Source files will not do. They change under a running process when the package is upgraded, and a
frozen or zipped install has none.
"""

import hashlib
import inspect
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba import types


def fingerprint(function: Callable[..., Any], *others: Any) -> str:
    """Return a digest of all that decides a kernel's machine code, given its argument types."""
    packages = {name.partition(".")[0] for name in (__name__, function.__module__)}
    parts = _Describer(packages).describe((function, *others))
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()


class _Describer:
    """Turns values into text that is the same in every process. Only `packages` are looked into."""

    def __init__(self, packages: set[str]) -> None:
        self._packages = packages
        self._seen: dict[Any, int] = {}
        self._names: dict[str, None] = {}  # of every global and attribute read so far, in order

    def describe(self, value: Any) -> Iterator[str]:
        if callable(value) and not isinstance(value, type):
            value = inspect.unwrap(value)  # kernels and intrinsics wrap plain functions
        if isinstance(value, tuple | list | dict):
            yield f"{type(value).__name__} of {len(value)}"
            for item in value.items() if isinstance(value, dict) else value:
                yield from self.describe(item)
        elif isinstance(value, frozenset):
            yield repr(sorted(map(repr, value)))
        elif isinstance(value, np.ndarray):
            yield f"{value.dtype} {value.shape} {value.tobytes().hex()}"
        elif isinstance(value, CodeType):
            yield f"{value.co_code.hex()} {value.co_names} {value.co_varnames}"
            yield from self.describe(value.co_consts)
        elif isinstance(value, types.Type):
            yield str(value)  # which leaves out the fields of a named tuple, and our own additions
            yield from self.describe([vars(value).get(key) for key in _TYPE_PARTS])
        elif isinstance(value, FunctionType | type):
            yield from self._definition(value)
        else:
            yield getattr(value, "__name__", None) or str(value)

    def _definition(self, value: Any) -> Iterator[str]:
        yield f"{value.__module__}.{value.__qualname__}"
        if not self._is_ours(value.__module__):
            return
        if value in self._seen:
            yield str(self._seen[value])
            return
        self._seen[value] = len(self._seen)
        if isinstance(value, type):
            members = vars(value)
            used = [members[name] for name in self._names if inspect.isfunction(members.get(name))]
            yield from self.describe((members.get("_fields"), used))
        else:
            names = dict.fromkeys(_names_in(value.__code__))
            self._names |= names
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            read = list(self._look_up(names, value.__globals__))
            yield from self.describe((value.__code__, value.__defaults__, cells, read))

    def _look_up(self, names: dict[str, None], namespace: dict[str, Any]) -> Iterator[Any]:
        """Yield the values of these names in a module, and in those of ours that it names."""
        for value in (namespace[name] for name in names if name in namespace):
            yield value
            if isinstance(value, ModuleType) and self._is_ours(value.__name__):
                yield [vars(value)[name] for name in names if name in vars(value)]

    def _is_ours(self, module: str | None) -> bool:
        return (module or "").partition(".")[0] in self._packages


_TYPE_PARTS = ("instance_class", "types", "layout", "operators")


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
