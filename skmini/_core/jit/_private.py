"""Every use of Numba's private names. It is imported only on the versions in TESTED_NUMBA."""

import gc
import os
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import CompileResultCacheImpl, NullCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.serialize import dumps

from skmini._core.jit import cache
from skmini._core.jit.fingerprint import fingerprint


def add_cache(dispatcher: Any) -> None:
    """Make a kernel keep its machine code on disk."""
    dispatcher._cache = _KernelCache(dispatcher.py_func)
    dispatcher.compile = _collector_paused()(dispatcher.compile)


class _KernelCache(NullCache):
    """Stands in for Numba's `cache=True`, in the same folders, with four differences.

    - Each signature and CPU has a file of its own. With one index for all of them, two processes
      that compile at once can leave a signature pointing at another's code.
    - An entry belongs to the code in memory, callees included, and not to a file's date.
    - A damaged file, or a folder that cannot be written, only means compiling again.
    - Loading does not start the compiler, which takes longer than a small fit.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(OSError, RuntimeError):  # the latter if no folder is writable
            storage, path, key = self._entry(signature, context.codegen())
            if payload := cache.read(path, key):
                return storage.rebuild(context, pickle.loads(payload))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError, RuntimeError):
            storage, path, key = self._entry(signature, compiled.codegen)
            if storage.check_cachable(compiled):
                cache.write(path, key, dumps(storage.reduce(compiled)))

    def _entry(self, signature: Any, codegen: Any) -> tuple[Any, Path, str]:
        """Return Numba's serializer, the entry's file, and the key that its contents must have."""
        storage, config = CompileResultCacheImpl(self._function), vars(numba.config)
        variant = signature, codegen.magic_tuple(), config["BOUNDSCHECK"], int(config["OPT"])
        name = cache.file_name(self._function, variant)
        code = fingerprint(self._function, signature, KERNEL_OPTIONS, SUBROUTINE_OPTIONS)
        return storage, Path(storage.locator.get_cache_path(), name), f"{numba.__version__} {code}"


class _SubroutineCompiler(Compiler):
    """Stops at LLVM IR, which each kernel links in and optimises as its own.

    Numba would also optimise each subroutine alone, and make machine code that nothing calls.
    Skipping that cuts a third off the wait on a first run.
    """

    def define_pipelines(self) -> Any:
        codegen, name = self.state.targetctx.codegen(), self.state.func_id.func_qualname
        self.state.library = _LinkOnlyLibrary(codegen, name)
        return super().define_pipelines()


class _LinkOnlyLibrary(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    @property
    def codegen(self) -> Any:
        return _NoEngine()


class _NoEngine:
    def set_env(self, name: str, environment: Any) -> None:
        """Only code that handles Python objects reads its environment."""


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Hold off garbage collection, which would walk the whole heap many times as Numba works."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


KERNEL_OPTIONS = {"_nrt": False, "no_cfunc_wrapper": True}
SUBROUTINE_OPTIONS = {
    **KERNEL_OPTIONS,
    "no_cpython_wrapper": True,
    "pipeline_class": _SubroutineCompiler,
}

if hasattr(os, "register_at_fork"):
    # A child forked while another thread compiles would wait for that thread for ever.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )
