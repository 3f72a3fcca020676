"""Finds pairs of columns that matter only together, as in XOR, where no single split gains.

Each column is reduced to tests: above its median, or among some categories. If the product of two
tests correlates with a node's majority class, then the class XOR one test depends on the other
column alone. The node is split as if those were its classes.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skmini.tree._growth.columns.layout import Features
from skmini.tree._growth.grower import Grown, Hints
from skmini.tree._growth.weights import Weights

_MAX_TESTS = 128
_MAX_CATEGORIES = 8  # a column with more gives no tests
_MAX_GROUPED = 6  # and one with more is only tested for single categories
_LEAST_SHARE = 0.2  # of all rows in a node that is examined, and of errors in its rows
_MARGIN = 12  # bits of a gain, or units of χ², beyond what chance gives
_CELLS_PER_CHUNK = 500_000


class _Tests(NamedTuple):
    """Tests of some rows: numbers above a median, and then codes in a set."""

    medians: np.ndarray
    code_columns: np.ndarray
    sets: np.ndarray  # with the bit `code + 1` for each member

    def apply(self, features: Features, rows: np.ndarray) -> np.ndarray:
        is_member = self.sets >> (features.codes[rows][:, self.code_columns] + 1) & 1 > 0
        return np.hstack([_dense(features.numbers[rows]) > self.medians, is_member])


def find_hints(
    grown: Grown, features: Features, classes: np.ndarray, weights: Weights, max_depth: int | None
) -> Hints:
    """Return the large, mixed nodes in which a pair of columns does far better than their split."""
    nodes, n_rows = grown.nodes, len(classes)
    nodes = nodes[nodes["stop"] - nodes["start"] >= _LEAST_SHARE * n_rows]
    nodes = nodes[nodes["majority"] <= (1 - _LEAST_SHARE) * nodes["weight"]]
    is_weak = nodes["gain"] < nodes["bit"] * (_MARGIN + math.log2(n_rows))
    nodes = nodes[is_weak & (nodes["depth"] + 2 <= (max_depth or math.inf))]

    hinted, targets, examined_until = [], np.zeros(n_rows, np.uint32), 0
    for at in np.lexsort((nodes["depth"], nodes["start"])):
        node = nodes[at]
        if node["start"] >= examined_until and 2 <= len(features.schema.categories) <= _MAX_TESTS:
            rows, examined_until = np.sort(grown.rows[node["start"] : node["stop"]]), node["stop"]
            own = weights.weights[rows] if len(weights.weights) else np.ones(len(rows))
            is_majority = classes[rows] == np.bincount(classes[rows], own).argmax()
            to_beat = 2 * math.log(2) * node["gain"] / node["bit"]  # as χ²
            passed = _best_test(features, rows, is_majority, own / weights.weight_unit, to_beat)
            if passed is not None:
                hinted.append(at)
                targets[rows] = is_majority ^ passed
    return Hints(nodes[hinted], targets)


def _best_test(
    features: Features, rows: np.ndarray, y: np.ndarray, weights: np.ndarray, to_beat: float
) -> np.ndarray | None:
    """Return the rows' results in one test of the best pair, or None if no pair is significant."""
    tests = _make_tests(features, rows)
    n_tests = len(tests.medians) + len(tests.sets)
    if n_tests < 2 or weights.sum() < _MARGIN:
        return None
    chunks = np.array_split(np.arange(len(rows)), 1 + len(rows) * n_tests // _CELLS_PER_CHUNK)
    passed = [tests.apply(features, rows[chunk]) for chunk in chunks]
    means = sum(weights[chunk] @ part for chunk, part in zip(chunks, passed, strict=True))
    residuals, sums = y - np.average(y, weights=weights), np.zeros((2, n_tests, n_tests))
    for chunk, part in zip(chunks, passed, strict=True):
        centred = part - means / weights.sum()
        sums[0] += (centred.T * weights[chunk] * residuals[chunk]) @ centred
        centred *= centred
        sums[1] += (centred.T * weights[chunk] * residuals[chunk] ** 2) @ centred
    # Rounded, so that the order of the rows cannot decide between equal pairs.
    chi_square = np.triu(sums[0] ** 2 / (sums[1] + 1e-9), 1).astype(np.float32)
    if chi_square.max() < max(to_beat, 2 * math.log(n_tests * (n_tests - 1) / 2)) + _MARGIN:
        return None
    return np.concatenate([part[:, chi_square.argmax() % n_tests] for part in passed])


def _make_tests(features: Features, rows: np.ndarray) -> _Tests:
    medians = np.empty(features.numbers.shape[1])
    step = 1 + _CELLS_PER_CHUNK // len(rows)
    for first in range(0, len(medians), step):
        cells = np.sort(_dense(features.numbers[:, first : first + step][rows]).T)
        middle = cells[:, len(rows) // 2, None]
        # The median's own rows go to the side that leaves the halves more even.
        goes_up = (cells > middle).sum(axis=1) < (cells < middle).sum(axis=1)
        middle = middle[:, 0].astype(np.float64)
        medians[first : first + step] = np.where(goes_up, np.nextafter(middle, -np.inf), middle)

    sizes = [len(each) for each in features.schema.categories if each is not None]
    tests = sorted(  # the smallest sets first, in case there is no room for all
        (members.bit_count(), column, members)
        for column, size in enumerate(sizes)
        for members in _category_sets(size)
    )[: max(_MAX_TESTS - len(medians), 0)]
    _, columns, sets = np.array(tests, np.int32).reshape(-1, 3).T
    return _Tests(medians, columns, sets << 1)


@cache
def _category_sets(size: int) -> list[int]:
    """Return the smaller side of each way to divide so many categories in two, as bits."""
    if size == 1 or size > _MAX_GROUPED:  # a single category may have missing cells beside it
        return [1 << code for code in range(size)] if size <= _MAX_CATEGORIES else []
    every = 2**size - 1
    return [min(side, every - side, key=int.bit_count) for side in range(1, 2**size // 2)]


def _dense(cells: np.ndarray | sparse.csr_array) -> np.ndarray:
    return cells if isinstance(cells, np.ndarray) else cells.toarray()
