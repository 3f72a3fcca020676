import pytest

from skmini.neighbors._search import duplicates
from skmini.neighbors._search.dense.kd_tree import KDTree
from skmini.neighbors._search.dense.points import BruteForce
from skmini.neighbors._search.dense.quantized import QuantizedFilter


@pytest.fixture(params=["single rows", "grouped"])
def either_grouping(request, monkeypatch):
    """Runs a test twice: the second time, even a small table's duplicates are grouped."""
    if request.param == "grouped":
        monkeypatch.setattr(duplicates, "_FEW_ROWS", 20)


@pytest.fixture
def used(monkeypatch):
    """The methods that have been asked for candidates, in order."""
    methods = []

    def record(kind):
        candidates = kind.candidates
        monkeypatch.setattr(
            kind, "candidates", lambda self, *args: methods.append(self) or candidates(self, *args)
        )

    for kind in (BruteForce, KDTree, QuantizedFilter):
        record(kind)
    return methods
