import re
import shutil
import subprocess
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from skmini.tree import (
    ID3Classifier,
    export_dict,
    export_graphviz,
    plot_tree,
)
from tests.tree.export.helpers import ODD_TEXTS, format_1_model, odd_model, shows, times_table
from tests.tree.helpers import random_table


@pytest.fixture
def plt():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    yield pyplot
    pyplot.close("all")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"fontsize": 0}, "fontsize"),
        ({"fontsize": "large"}, "fontsize"),
        ({"max_depth": "all"}, "max_depth .* 'auto' or None"),
    ],
)
def test_a_plot_names_a_bad_setting(weather, settings, message, plt):
    with pytest.raises((TypeError, ValueError), match=message):
        plot_tree(weather, **settings)
    assert not plt.get_fignums()


def svg_lines(svg):
    texts = ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")
    return ["".join(text.itertext()).strip() for text in texts]


@pytest.fixture(params=["matplotlib", "graphviz", "notebook"])
def lines_of(request):
    """A function from a model to the lines of text in one kind of picture, once it is drawn."""

    def plot(model):
        ax = plot_tree(model)
        ax.figure.canvas.draw()  # warns of a missing glyph, and fails on bad mathematics
        return [line for text in ax.texts for line in text.get_text().splitlines()]

    def graphviz(model):
        source = export_graphviz(model).encode()
        done = subprocess.run(["dot", "-Tsvg"], input=source, capture_output=True, check=True)
        return svg_lines(done.stdout)

    def notebook(model):
        return svg_lines(re.search("<svg.*</svg>", model._repr_mimebundle_()["text/html"], re.S)[0])

    if request.param == "matplotlib":
        request.getfixturevalue("plt")
    if request.param == "graphviz" and not shutil.which("dot"):
        pytest.skip("needs Graphviz")
    return {"matplotlib": plot, "graphviz": graphviz, "notebook": notebook}[request.param]


def said(model, **options):
    """Return the words of a picture, whatever its line breaks."""
    return " ".join(re.sub("<[a-z/][^>]*>", " ", export_graphviz(model, **options)).split())


@pytest.mark.parametrize("text", ODD_TEXTS)
def test_odd_text_stays_text(text, lines_of):
    lines = [line.removeprefix("Predict ") for line in lines_of(odd_model(text))]
    assert sum(shows(text, line) for line in lines) == 3


def test_every_box_has_true_rows_and_the_rate_of_the_rarer_class(lines_of):
    X = pd.DataFrame({"plan": ["basic"] * 10 + ["gold"] * 30})
    y = pd.Series(["bad"] * 4 + ["good"] * 35 + ["bad"], name="risk")
    model = ID3Classifier(class_weight={"bad": 5, "good": 1}).fit(X, y)
    text = " ".join(lines_of(model)).replace(",", "")
    for words in [
        "Predicting risk: bad or good",
        "plan 40 rows 12.5% bad",
        "Predict bad 10 rows 40% bad",
        "Predict good 30 rows 3.3% bad",
        "It predicts bad where that share is 40% or more.",
    ]:
        assert words in text


def test_the_rate_of_yes_is_shown_even_if_no_is_rarer(weather):
    assert "64.3% yes" in said(weather)


def test_each_of_several_classes_has_its_share():
    model = ID3Classifier().fit([[0], [0], [0], [1]], list("aabc"))
    assert "x0 4 rows 50% a 25% b 25% c" in said(model).replace(",", "")
    assert "most common" not in said(model)
    many = ID3Classifier().fit(np.zeros((20, 1)), np.arange(20))
    assert "5% class 2 85% others" in said(many).replace(",", "")


def test_fractional_weights_are_not_called_rows():
    assert "weight 3.5" in said(ID3Classifier().fit([[0], [1]], [0, 1], [1.5, 2]))


def test_a_decision_against_the_majority_is_pointed_out():
    model = ID3Classifier(class_weight={"a": 1, "b": 9, "c": 1}).fit([[0]] * 4, list("aabc"))
    assert "not always the most common class" in said(model)


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([1, 5, 6, 9], ["≤ 5", "≥ 6"]),
        ([-9.0, -6.0, -5.0, 0.0], ["≤ -6", "≥ -5"]),
        ([0, 0, 1, 1], ["= 0", "= 1"]),
        ([1.5, 5, 6, 9], ["≤ 5.5", "&gt; 5.5"]),
        ([1, None, 6, 9], ["≤ 3, or missing", "≥ 4"]),
        ([1, 2, None, None], ["not missing", "missing"]),
        (times_table()["signup"], ["before 2024-03-01", "from 2024-03-01"]),
        (times_table()["wait"], ["&lt; 3 days", "≥ 3 days"]),
        (times_table()["size"], ["XS, S, M", "L, XL"]),
    ],
)
def test_branches_are_labelled_as_the_values_were(values, labels):
    source = export_graphviz(ID3Classifier().fit(pd.DataFrame({"x": values}), [0, 0, 1, 1]))
    assert re.findall("<td>(.*?)</td>", source.replace("<br/>", " ")) == labels


def test_a_branch_names_only_the_levels_that_reach_it():
    source = export_graphviz(ID3Classifier().fit(times_table()[["size"]], [0, 1, 1, 2]))
    assert {"XS", "S, M, L", "XL"} <= set(re.findall("<td>(.*?)</td>", source))


def test_a_cut_is_marked(weather):
    assert export_graphviz(weather, max_depth=1).count('"dashed"') == 2
    assert said(weather, max_depth=1).count("… 2 leaves") == 2
    assert "dashed" not in export_graphviz(weather)


def test_a_deep_tree_of_twelve_leaves_fits_a_slide_uncut(plt):
    X = pd.DataFrame(np.eye(12)[:, :11]).add_prefix("question ")
    ax = plot_tree(ID3Classifier().fit(X, np.arange(12) % 12))
    assert len(ax.patches) == 23
    assert (ax.figure.get_size_inches() <= (13.34, 7.51)).all()
    assert_nothing_overlaps(ax)


def test_a_large_tree_shows_its_most_informative_branches():
    rng = np.random.default_rng(0)
    X = rng.random((400, 2))
    y = np.where(X[:, 0] < 0.5, (X[:, 1] * 8).astype(int) + 2, rng.random(400) < 0.1)
    text = said(ID3Classifier(pruning=None).fit(X, y))
    assert text.count("Predict ") == 12
    assert all(f"Predict class {class_} " in text for class_ in range(2, 10))


def test_a_plot_borrows_letters_from_other_fonts(plt):
    ax = plot_tree(odd_model("\N{SCRIPT SMALL G}"))  # in matplotlib's STIX, but not in DejaVu Sans
    ax.figure.canvas.draw()
    assert "\N{SCRIPT SMALL G}" in [text.get_text() for text in ax.texts]


def assert_nothing_overlaps(ax):
    ax.figure.canvas.draw()
    boxes = [patch.get_window_extent() for patch in ax.patches]
    texts = [text.get_window_extent().padded(-0.5) for text in ax.texts]
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    assert not any(one.overlaps(other) for one, other in combinations(texts, 2))
    for text in texts:
        for box in [ax.get_window_extent(), *(box for box in boxes if box.overlaps(text))]:
            assert box.contains(*text.min)
            assert box.contains(*text.max)


@pytest.mark.parametrize("figsize", [None, (10, 4), (5, 9)])
@pytest.mark.parametrize("settings", [{}, {"group_categories": True}], ids=str)
def test_nothing_overlaps(settings, figsize, plt):
    model = ID3Classifier(pruning=None, **settings).fit(
        *random_table(2, 150, n_classes=9, missing=0.2)
    )
    ax = plot_tree(model, ax=plt.subplots(figsize=figsize)[1] if figsize else None)
    assert 5 < len(ax.patches) < 40
    assert_nothing_overlaps(ax)


def test_a_picture_of_a_model_of_format_1(lines_of):
    model, _ = format_1_model("id3-mixed")
    assert "Decision tree" in lines_of(model)


def test_a_notebook_shows_an_unfitted_model_as_scikit_learn_does():
    assert "ID3Classifier" in ID3Classifier()._repr_html_()
    assert "Follow the branches" not in ID3Classifier()._repr_html_()


def test_a_picture_of_one_leaf(lines_of):
    assert "Predict only" in lines_of(ID3Classifier().fit([[0]], ["only"]))


def test_a_long_list_of_categories_goes_in_a_note(lines_of):
    X, y = [[f"v{at:02}"] for at in range(80)] * 9, np.arange(720) % 2
    text = " ".join(lines_of(ID3Classifier(pruning=None, group_categories=True).fit(X, y)))
    assert sorted(re.findall(r"v\d\d", text)) == [row[0] for row in X[:80]]
    assert "see note 2" in text
    assert "Note 2, x0: v01, v03" in text


def test_pictures_count_the_values_that_they_leave_out():
    X, y = [[f"v{at}"] for at in range(700)] * 2, np.arange(1400) % 2
    assert "684 branches" in said(ID3Classifier(pruning=None).fit(X, y))
    text = said(ID3Classifier(pruning=None, group_categories=True).fit(X, y))
    assert (len(re.findall(r"v\d", text)), text.count("and 50 more")) == (600, 2)


@pytest.mark.compiled
@pytest.mark.parametrize("name", ["telco", "adult", "credit-g"])
def test_twelve_leaves_of_real_data_can_be_read_on_a_slide(name, real_data, plt):
    X = real_data(name)
    y = X.pop("class")
    model = ID3Classifier(max_leaf_nodes=12).fit(X, y)
    ax = plot_tree(model)
    assert len(ax.patches) == len(export_dict(model)["nodes"])
    assert (ax.figure.get_size_inches() <= (13.34, 7.51)).all()
    assert min(text.get_fontsize() for text in ax.texts) >= 7
    assert_nothing_overlaps(ax)
