import gc
import importlib
import os
import sys

import numpy as np
import pytest
from numba.core.caching import CompileResultCacheImpl
from numba.core.errors import TypingError

from skmini._core.jit import cache as kernel_cache

pytestmark = pytest.mark.compiled

CALLEE = """
from skmini._core.jit import inline, subroutine

@inline
def step():
    return {step}

@subroutine
def bump(value):
    return value + step()
"""
CALLER = """
from sample_callee import bump
from skmini._core.jit import kernel

@kernel
def first_bumped(values):
    return bump(values[0])
"""


@pytest.fixture
def load_kernel(tmp_path, monkeypatch):
    """A function that imports a kernel afresh, as a new process would."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "sample_caller.py").write_text(CALLER)

    def load(step=1):
        (tmp_path / "sample_callee.py").write_text(CALLEE.format(step=step))
        for name in ("sample_caller", "sample_callee"):
            sys.modules.pop(name, None)
        importlib.invalidate_caches()
        kernel_cache._source_digest.cache_clear()
        return importlib.import_module("sample_caller").first_bumped

    return load


def test_each_signature_is_found_again(load_kernel):
    inputs = np.array([1]), np.array([0.5])
    for values in inputs:
        load_kernel()(values)
    again = load_kernel()
    assert [again(values) for values in inputs] == [2, 1.5]
    assert len(again.stats.cache_hits) == 2 and not again.stats.cache_misses


def test_an_edit_to_a_callee_is_noticed(load_kernel):
    assert load_kernel(step=1)(np.array([1])) == 2
    assert load_kernel(step=5)(np.array([1])) == 6


def test_kernels_run_with_no_cache_folder(load_kernel, monkeypatch):
    monkeypatch.setattr(CompileResultCacheImpl, "_locator_classes", [])
    assert load_kernel()(np.array([1])) == 2


def test_kernels_run_on_a_full_disk(load_kernel, monkeypatch):
    def fail(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "replace", fail)
    assert load_kernel()(np.array([1])) == 2


@pytest.mark.parametrize("enabled", [True, False])
def test_compiling_leaves_garbage_collection_as_it_was(load_kernel, enabled):
    first_bumped = load_kernel()
    (gc.enable if enabled else gc.disable)()
    try:
        assert first_bumped(np.ones(1)) == 2
        assert gc.isenabled() == enabled
        with pytest.raises(TypingError):
            first_bumped(None)
        assert gc.isenabled() == enabled
    finally:
        gc.enable()
