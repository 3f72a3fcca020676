"""Compiles kernels. This is the only folder that imports Numba or llvmlite.

Compiled code is serial, releases the GIL and does not allocate: callers pass in every output and
scratch array. That lets `_private` turn reference counting off, so that arrays and named tuples of
arrays are free to pass around.
"""

import os
from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numpy as np
from numba.extending import overload, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Casts for kernels. Arithmetic that mixes signs gives floats, and an unsigned index spares the
# test for one that counts from the end.
signed: Any = np.int64
unsigned: Any = np.uint64

# Numba's private names can change in any release, so they serve only the versions that CI runs.
TESTED_NUMBA = ("0.68.0", "0.68.1")
USES_PRIVATE_API = numba.__version__ in TESTED_NUMBA and not os.environ.get("SKMINI_PUBLIC_NUMBA")

_KERNEL: dict[str, Any] = {"error_model": "numpy", "nogil": True}
_SUBROUTINE: dict[str, Any] = {"error_model": "numpy"}
if USES_PRIVATE_API:
    from skmini._core.jit import _private

    _KERNEL |= _private.KERNEL_OPTIONS
    _SUBROUTINE |= _private.SUBROUTINE_OPTIONS


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, on first use, and keep the result on disk.

    Each new combination of argument types, a read-only flag included, compiles again. On the
    public API nothing is kept: Numba's own cache can run damaged or outdated machine code.
    """
    compiled: Any = numba.njit(**_KERNEL)(function)
    if USES_PRIVATE_API and compiled is not function:  # NUMBA_DISABLE_JIT leaves it as it is
        _private.add_cache(compiled)
    return compiled


def subroutine(function: Function) -> Function:
    """Compile a function that only compiled code calls."""
    return register_jitable(**_SUBROUTINE)(function)


def inline(function: Function) -> Function:
    """Like `subroutine`, with the body always copied into its callers."""
    return register_jitable(forceinline=True, **_SUBROUTINE)(function)


def method_call(function: Function) -> Function:
    """Let compiled code call a method of a named tuple, which Numba cannot do by itself.

    `function(self, ...)` has the method's name and parameters, and returns what the method does.
    """

    def find_method(self: Any, *arguments: Any) -> Any:
        return getattr(self.instance_class, function.__name__)

    options: Any = {"forceinline": True, **_SUBROUTINE}
    overload(function, strict=False, jit_options=options)(find_method)
    return function
