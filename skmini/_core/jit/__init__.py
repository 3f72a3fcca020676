"""The decorators that compile kernels.

Compiled code is serial, releases the GIL and cannot allocate: callers pass in every output and
scratch array. Without allocation there is no reference counting, so arrays and named tuples of
arrays are free to pass around, and cached code loads without starting Numba's compiler.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numpy as np

from skmini._core.jit._private import SubroutineCompiler, collector_paused
from skmini._core.jit.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

# Casts for kernels. Arithmetic that mixes signs gives floats, and an unsigned index spares the
# test for one that counts from the end.
signed: Any = np.int64
unsigned: Any = np.uint64

_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_SUBROUTINE = {**_OPTIONS, "no_cpython_wrapper": True, "pipeline_class": SubroutineCompiler}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, on first use, and keep the result on disk.

    Each new combination of argument types, a read-only flag included, compiles again.
    """
    compiled: Any = numba.njit(nogil=True, **_OPTIONS)(function)
    if compiled is not function:  # NUMBA_DISABLE_JIT leaves it as it is
        compiled._cache = KernelCache(function)
        compiled.compile = collector_paused()(compiled.compile)
    return compiled


def subroutine(function: Function) -> Function:
    """Compile a function that only compiled code calls."""
    return numba.extending.register_jitable(**_SUBROUTINE)(function)


def inline(function: Function) -> Function:
    """Like `subroutine`, with the body always copied into its callers."""
    return numba.extending.register_jitable(forceinline=True, **_SUBROUTINE)(function)
