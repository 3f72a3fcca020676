"""The disk cache of compiled kernels."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import CompileResultCacheImpl, IndexDataCacheFile, NullCache


class KernelCache(NullCache):
    """Stands in for Numba's `cache=True`, in the same folders, with four differences.

    - Each signature and CPU has files of its own. With one index for all of them, two processes
      that compile at once can leave a signature pointing at another's code.
    - An edit to a callee in another file, or turning bounds checks on, is noticed.
    - Where nothing can be written, kernels still run, compiled anew in each process.
    - Loading does not start the compiler, which takes longer than a small fit.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        if self._storage is None:
            return None
        saved = self._entry(signature, context.codegen()).load("code")
        return None if saved is None else self._storage.rebuild(context, saved)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if self._storage is not None and self._storage.check_cachable(compiled):
            with suppress(OSError):  # a full disk costs time, not results
                entry = self._entry(signature, compiled.codegen)
                entry.save("code", self._storage.reduce(compiled))

    @cached_property
    def _storage(self) -> Any:
        try:
            return CompileResultCacheImpl(self._function)
        except RuntimeError:  # no cache folder is writable
            return None

    def _entry(self, signature: Any, codegen: Any) -> IndexDataCacheFile:
        folder = Path(self._function.__code__.co_filename).parent
        sources = _source_digest(folder), _source_digest(Path(__file__).parent)
        checks_bounds = numba.config.BOUNDSCHECK  # type: ignore[attr-defined]
        variant = signature, codegen.magic_tuple(), checks_bounds, sources
        digest = hashlib.sha256(repr(variant).encode()).hexdigest()[:24]
        name = f"{self._storage.filename_base}-{digest}"
        return IndexDataCacheFile(self._storage.locator.get_cache_path(), name, digest)


@cache
def _source_digest(folder: Path) -> str:
    """Fingerprint the subpackage that holds `folder`: its kernels may call each other."""
    package = Path(__file__).parent.parent
    while package in folder.parent.parents:
        folder = folder.parent
    sources = b"".join(path.read_bytes() for path in sorted(folder.rglob("*.py")))
    return hashlib.sha256(sources).hexdigest()
