"""Two changes to Numba's compiler that cut a third off the wait on a first run."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class SubroutineCompiler(Compiler):
    """Stops at LLVM IR, which each kernel links in and optimises as its own.

    Numba would also optimise each subroutine alone, and make machine code that nothing calls.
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
def collector_paused() -> Iterator[None]:
    """Hold off garbage collection, which would walk the whole heap many times as Numba works."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
