"""Every example in the manual and in the docstrings runs."""

import doctest
import pkgutil
import re
from importlib import import_module

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import skmini
from skmini.datasets import make_ratings
from tests.processes import ROOT

pytestmark = pytest.mark.compiled

EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MODULES = [module.name for module in pkgutil.walk_packages(skmini.__path__, "skmini.")]
PUBLIC = ["skmini.neighbors", "skmini.tree", "skmini.recommender", "skmini.datasets", "skmini.dask"]


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


def write_movielens(ratings, movies):
    ratings.set_axis(["userId", "movieId", "rating", "timestamp"], axis=1).to_csv(
        "ratings.csv", index=False
    )
    movies.set_axis(["movieId", "title", "genres"], axis=1).to_csv("movies.csv", index=False)


def write_synthetic_movielens():
    X, y = make_ratings()
    ratings = pd.DataFrame(X + 1).assign(rating=y, timestamp=np.arange(len(y)))
    movies = [(item, f"Film {item}", "Drama") for item in np.unique(X[:, 1] + 1)]
    write_movielens(ratings, pd.DataFrame(movies))


def run_page(page):
    text, namespace = page.read_text(), {"__name__": "__main__"}
    for example in EXAMPLE.finditer(text):
        padding = "\n" * text.count("\n", 0, example.start(1))  # tracebacks show the page's lines
        exec(compile(padding + example[1], page, "exec"), namespace)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda p: p.name
)
def test_pages(page):
    write_synthetic_movielens()
    run_page(page)


def test_the_movielens_page_on_real_data(real_data):
    write_movielens(real_data("ml-latest-small"), real_data("ml-latest-small-titles"))
    run_page(ROOT / "docs" / "movielens.md")


def test_docstring_examples():
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    results = [doctest.testmod(import_module(name), optionflags=flags) for name in MODULES]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0


@pytest.mark.parametrize("module", PUBLIC)
def test_public_names_are_documented_and_in_the_reference(module):
    reference = (ROOT / "docs" / "api.md").read_text()
    for name in import_module(module).__all__:
        assert "Parameters\n" in getattr(import_module(module), name).__doc__
        assert f"{module}.{name}\n" in reference or f"skmini.{name}\n" in reference
