"""Training rows, their labels and queries."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage, sparse
from sklearn.feature_extraction.text import TfidfTransformer

from benchmarks import data
from benchmarks.harness import Unavailable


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


def small_pictures() -> Problem:
    """Return 9,000 of Fashion-MNIST's images, smoothed to 16 x 16 real numbers."""
    images, labels = data.fashion_mnist()
    rows = ndimage.zoom(images[:9000].reshape(-1, 28, 28) / 255, (1, 16 / 28, 16 / 28), order=1)
    return split(rows.reshape(-1, 256), labels[:9000], 1800)


def embeddings_file(name: str) -> Path:
    return Path(os.environ.get("SKMINI_DATA", "../shared/data"), f"debian-{name}.npy")


def embeddings(name: str, n_rows: int) -> Problem:
    """Return float32 rows of length 1, and 10,000 queries: the held-out rows, repeated if fewer.

    The first 50,000 rows are real. Each further one is a + (b - c) / 2 for three of those, scaled
    to length 1: it varies in the same directions as they do, with their clusters blurred.
    """
    if not (path := embeddings_file(name)).exists():
        raise Unavailable(
            f"{path.name} was not found; python -m benchmarks.neighbors.embed makes it"
        )
    real, held_out = np.split(np.load(path), [50_000])
    rng, parts = np.random.default_rng(0), [real]
    while len(parts) * len(real) < n_rows:
        mixed = real + (rng.permutation(real) - rng.permutation(real)) / 2
        parts.append(mixed / np.linalg.norm(mixed, axis=1, keepdims=True))
    return Problem(np.vstack(parts)[:n_rows], None, np.resize(held_out, (10_000, real.shape[1])))


def skewed(n_rows: int, n_columns: int, spread: float) -> Problem:
    """Return correlated log-normal columns of any scale, with a fifth as many queries."""
    rng, size = np.random.default_rng([n_rows, n_columns]), n_rows + n_rows // 5
    logs = (rng.normal(size=(size, 1)) + rng.normal(size=(size, n_columns))) * spread / 2**0.5
    rows = np.exp(logs) * rng.lognormal(0, spread, n_columns)
    return split(rows, rng.integers(5, size=size), n_rows // 5)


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
