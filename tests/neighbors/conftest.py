import pytest

from skmini.neighbors._search import duplicates


@pytest.fixture(params=["single rows", "grouped"])
def either_grouping(request, monkeypatch):
    """Runs a test twice: the second time, even a small table's duplicates are grouped."""
    if request.param == "grouped":
        monkeypatch.setattr(duplicates, "_FEW_ROWS", 20)
