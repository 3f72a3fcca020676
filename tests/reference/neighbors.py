"""k-NN as the textbook has it: measure every row, sort, and count in exact fractions."""

import math
from fractions import Fraction
from itertools import groupby

import numpy as np


def _total(terms):
    """Sum over the last axis from left to right."""
    return np.cumsum(terms, axis=-1)[..., -1]


def distances(queries, rows, metric="euclidean", p=None):
    """Return the queries x rows matrix."""
    q, x = np.asarray(queries, float)[:, None], np.asarray(rows, float)[None]
    if metric == "cosine":
        squares = _total(x * x) * _total(q * q)
        cosines = _total(x * q) / np.sqrt(np.where(squares > 0, squares, 1))
        return np.where(x.any(-1) | q.any(-1), np.clip(1 - cosines, 0, 2), 0)
    gaps = np.abs(x - q)
    if metric == "minkowski":
        power = np.vectorize(math.pow)
        return power(_total(power(gaps, p)), 1 / p)
    if metric == "canberra":
        return _total(gaps / np.where(gaps > 0, np.abs(x) + np.abs(q), 1))
    return {
        "euclidean": lambda: np.sqrt(_total(gaps * gaps)),
        "sqeuclidean": lambda: _total(gaps * gaps),
        "manhattan": lambda: _total(gaps),
        "chebyshev": lambda: gaps.max(-1),
        "hamming": lambda: _total(gaps > 0) / gaps.shape[-1],
    }[metric]()


def gower(queries, rows, categorical):
    """Return the matrix for lists of rows in which None is missing."""
    spans = []
    for column, cells in enumerate(zip(*rows, strict=True)):
        present = [cell for cell in cells if cell is not None]
        spans.append(0 if column in categorical else max(present) - min(present))

    def distance(query, row):
        terms = [
            abs(a - b) / span if span else float(a != b)
            for a, b, span in zip(query, row, spans, strict=True)
            if a is not None and b is not None
        ]
        return _total(terms) / len(terms) if terms else math.inf

    return np.array([[distance(query, row) for row in rows] for query in queries])


def nearest(matrix, k, leave_one_out=False):
    """Return the distances and numbers of each query's first k rows, ties in row order."""
    order = np.argsort(matrix, axis=1, kind="stable")
    if leave_one_out:
        order = np.array([row[row != own] for own, row in enumerate(order)])
    return np.take_along_axis(matrix, order[:, :k], axis=1), order[:, :k]


def probabilities(matrix, y, k, weights="uniform", repeats=None, leave_one_out=False):
    """Return each class's share of the votes, where the last tie shares what votes are left."""
    classes, codes = np.unique(y, return_inverse=True)
    repeats = [1] * len(y) if repeats is None else list(map(Fraction, np.asarray(repeats).tolist()))
    result = []
    for own, row in enumerate(matrix.tolist()):
        others = [at for at in range(len(y)) if repeats[at] and not (leave_one_out and at == own)]
        others.sort(key=row.__getitem__)
        votes, left = [Fraction(0)] * len(classes), Fraction(k)
        for distance, tie in groupby(others, row.__getitem__):
            tie = list(tie)
            held = sum(repeats[at] for at in tie)
            share = min(left, held) / Fraction(held)
            if weights == "distance":
                share *= 1 / Fraction(distance) if row[others[0]] else distance == 0
            for at in tie:
                votes[codes[at]] += repeats[at] * share
            if (left := left - held) <= 0:
                break
        result.append([float(vote / sum(votes)) for vote in votes])
    return np.array(result)
