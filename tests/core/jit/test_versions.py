"""Numba's private names serve only the versions that have been tested."""

import re

import pytest

from tests.processes import ROOT, run_python


@pytest.mark.compiled
def test_an_unknown_numba_is_used_through_its_public_api():
    printed = run_python("""
        import sys, numba, numba.core.caching
        numba.__version__ = "9.0.0"
        del numba.core.caching.CompileResultCacheImpl
        import skmini.neighbors, skmini.recommender, skmini.tree
        print(*skmini.ID3Classifier().fit([[0], [1]], ["a", "b"]).predict([[1]]))
        print("skmini._core.jit._private" in sys.modules)
    """)
    assert printed.split() == ["b", "False"]


def test_one_module_names_numbas_internals():
    private = re.compile(r"\bnumba\.(core|cpython|np|misc)\b|[\"']_nrt\b")
    users = [path for path in (ROOT / "skmini").rglob("*.py") if private.search(path.read_text())]
    assert [path.name for path in users] == ["_private.py"]
