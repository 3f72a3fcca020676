import gc
import importlib
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numba.core.caching import CompileResultCacheImpl
from numba.core.errors import TypingError

from skmini._core import jit
from tests.processes import ROOT, run_python

pytestmark = [
    pytest.mark.compiled,
    pytest.mark.skipif(not jit.USES_PRIVATE_API, reason="the public API keeps no cache"),
]

CALLEE = """
from skmini._core.jit import inline, subroutine

STEP = {step}

@inline
def step():
    return STEP

@subroutine
def bump(value):
    return value + step()
"""
CALLER = """
from sample.callee import bump
from skmini._core.jit import kernel

@kernel
def first_bumped(values):
    return bump(values[0])
"""
FIELD_READER = """
from collections import namedtuple
from skmini._core.jit import kernel

Pair = namedtuple("Pair", "{fields}")

@kernel
def first_bumped(pair):
    return pair.a
"""


@pytest.fixture
def load_kernel(tmp_path, monkeypatch):
    """A function that imports a kernel afresh, as a new process would."""
    (tmp_path / "sample").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "sample/caller.py").write_text(CALLER)

    def load(step=1):
        (tmp_path / "sample/callee.py").write_text(CALLEE.format(step=step))
        for name in ("sample", "sample.caller", "sample.callee"):
            sys.modules.pop(name, None)
        importlib.invalidate_caches()
        return importlib.import_module("sample.caller").first_bumped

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


def test_an_upgrade_after_the_import_does_not_mix_versions(load_kernel, tmp_path):
    old = load_kernel(step=1)
    (tmp_path / "sample/callee.py").write_text(CALLEE.format(step=5))
    assert old(np.array([1])) == 2
    assert load_kernel(step=5)(np.array([1])) == 6
    assert load_kernel(step=1)(np.array([1])) == 2


def test_each_version_in_a_zip_file_runs_its_own_code(tmp_path):
    for step in (1, 5):
        with zipfile.ZipFile(tmp_path / "app.zip", "w") as archive:
            archive.writestr("sample/__init__.py", "")
            archive.writestr("sample/callee.py", CALLEE.format(step=step))
            archive.writestr("sample/caller.py", CALLER)
        printed = run_python(
            "import numpy, sample.caller as c; print(c.first_bumped(numpy.array([1])))",
            PYTHONPATH=f"{tmp_path / 'app.zip'}:{ROOT}",
            XDG_CACHE_HOME=tmp_path,
        )
        assert int(printed) == 1 + step


def test_the_order_of_a_named_tuples_fields_is_noticed(load_kernel, tmp_path):
    for fields, expected in (("a b", 1), ("b a", 2)):
        (tmp_path / "sample/caller.py").write_text(FIELD_READER.format(fields=fields))
        assert load_kernel()(sys.modules["sample.caller"].Pair(1, 2)) == expected


def zero_the_middle(path):
    contents = bytearray(path.read_bytes())
    contents[len(contents) // 3 : len(contents) // 2] = bytes(len(contents) // 6)
    path.write_bytes(contents)


DAMAGE = {
    "empty": lambda path: path.write_bytes(b""),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:-100]),
    "partly zeroed": zero_the_middle,
    "locked": lambda path: (path.unlink(), path.mkdir()),  # file modes do not stop root
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_compiled_again(load_kernel, tmp_path, monkeypatch, damage):
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    load_kernel()(np.array([1]))
    (path,) = (tmp_path / "sample/__pycache__").iterdir()
    DAMAGE[damage](path)
    for is_mended in (False, damage != "locked"):
        again = load_kernel()
        assert again(np.array([1])) == 2
        assert bool(again.stats.cache_hits) == is_mended
    assert list(path.parent.iterdir()) == [path]


def test_kernels_run_with_no_cache_folder(load_kernel, monkeypatch):
    monkeypatch.setattr(CompileResultCacheImpl, "_locator_classes", [])
    assert load_kernel()(np.array([1])) == 2


def test_kernels_run_on_a_full_disk(load_kernel, monkeypatch):
    def fail(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(Path, "replace", fail)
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
