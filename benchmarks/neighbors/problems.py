"""Training rows, their labels and queries."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

from benchmarks import data


class Problem(NamedTuple):
    X: Any
    y: Any
    queries: Any


def split(rows: Any, y: Any, n_queries: int) -> Problem:
    return Problem(rows[n_queries:], y[n_queries:], rows[:n_queries])


def real(name: str) -> Problem:
    """Return a table as float64 and class codes, with a fifth held out."""
    X, y = data.classification(name)
    return split(np.ascontiguousarray(X, float), y.factorize(sort=True)[0], len(X) // 5)


def frames(name: str) -> Problem:
    """Return a table as pandas reads it, with a fifth held out."""
    X, y = data.classification(name)
    return split(X, y, len(X) // 5)


def fashion() -> Problem:
    images, labels = data.fashion_mnist()
    rows = images.astype(np.float32)
    return Problem(rows[:60_000], labels[:60_000], rows[60_000:])


def gaussian(n_rows: int, n_columns: int, n_queries: int | None = None) -> Problem:
    """Return standard normal rows in five classes, by default with a fifth as many queries."""
    n_queries = n_queries or n_rows // 5
    rng = np.random.default_rng([n_rows, n_columns])
    rows = rng.normal(size=(n_rows + n_queries, n_columns))
    return split(rows, rng.integers(5, size=len(rows)), n_queries)


def single_precision(n_rows: int, n_columns: int) -> Problem:
    X, y, queries = gaussian(n_rows, n_columns)
    return Problem(X.astype(np.float32), y, queries.astype(np.float32))


def clusters(n_rows: int, n_columns: int, n_queries: int) -> Problem:
    """Return 40 clusters of uneven size and spread, sorted by cluster, in columns of any scale."""
    rng = np.random.default_rng([n_rows, n_columns])
    labels = rng.choice(40, n_rows + n_queries, p=rng.dirichlet(np.ones(40)))
    labels[n_queries:].sort()
    noise = rng.normal(size=(len(labels), n_columns)) * rng.lognormal(-1, 1, (40, 1))[labels]
    rows = (rng.normal(size=(40, n_columns))[labels] + noise) * rng.lognormal(0, 1, n_columns)
    return split(rows, (labels + (rng.random(len(labels)) < 0.2)) % 5, n_queries)


def whole_numbers(n_rows: int, n_columns: int, n_values: int, n_queries: int) -> Problem:
    """Return rows of small whole numbers: many ties, and with few columns many copies."""
    rng = np.random.default_rng([n_rows, n_columns])
    rows = rng.integers(n_values, size=(n_rows + n_queries, n_columns)).astype(float)
    return split(rows, rng.integers(5, size=len(rows)), n_queries)


def text(n_rows: int, n_queries: int, n_words: int = 50_000) -> Problem:
    """Return the TF-IDF of documents of about 100 words, drawn by Zipf's law from 20 topics."""
    rng = np.random.default_rng(n_rows)
    topics = rng.integers(20, size=n_rows + n_queries)
    documents = np.arange(len(topics)).repeat(1 + rng.lognormal(4.3, 0.7, len(topics)).astype(int))
    ranks = (n_words ** rng.random(len(documents))).astype(int)
    words = np.where(rng.random(len(ranks)) < 0.3, ranks + 997 * topics[documents], ranks) % n_words
    cells = documents.astype(np.int32), words.astype(np.int32)
    counts = sparse.csr_array((np.ones(len(words)), cells), (len(topics), n_words))
    return split(TfidfTransformer().fit_transform(counts), topics, n_queries)
