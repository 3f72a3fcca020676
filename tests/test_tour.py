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
    assert printed.count("(support") == 4 and "id = " not in printed
    untimed, timed = map(float, re.findall(r"times: (\S+)", printed))
    assert timed > untimed
    assert len(re.findall(r"item \d+, because they bought item \d+", printed)) == 3


def test_an_estimator_imports_only_what_it_needs():
    loaded = run_python("""
        import sys
        from skmini import KNNClassifier
        KNNClassifier(1).fit([[0], [1]], [0, 1]).predict([[0]])
        print(*sys.modules)
    """).split()
    unneeded = {"skmini.tree", "skmini.recommender", "sklearn.neighbors", "matplotlib", "dask"}
    assert unneeded.isdisjoint(loaded)
