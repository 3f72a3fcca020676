import re

import pytest

from skmini.__main__ import main
from tests.processes import run_python

pytestmark = pytest.mark.compiled


def test_the_tour_shows_scores_a_tree_and_recommendations(capsys):
    main()
    printed = capsys.readouterr().out
    accuracies = [float(score) for score in re.findall(r"accuracy (\S+)", printed)]
    assert len(accuracies) == 2 and min(accuracies) > 0.9
    assert "outlook" in printed
    assert len(re.findall(r"for user \d: items \[\d+(?:, \d+){4}\]", printed)) == 3


def test_an_estimator_imports_only_what_it_needs():
    loaded = run_python("""
        import sys
        from skmini import KNNClassifier
        KNNClassifier(1).fit([[0], [1]], [0, 1]).predict([[0]])
        print(*sys.modules)
    """).split()
    unneeded = {"skmini.tree", "skmini.recommender", "sklearn.neighbors", "matplotlib", "dask"}
    assert unneeded.isdisjoint(loaded)
