"""ID3 as the manual states it, recursive and in plain Python.

A row is a list of cells: None is missing, and a column is a category if it is in `categorical`.
"""

import math
from collections import Counter
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cache
from itertools import combinations, pairwise
from statistics import NormalDist

EQUAL = 1e-9
EXTRA_BITS = {"gain_ratio": 0, "auto": 10}  # of split information, for the ratios


@dataclass
class Node:
    counts: Counter
    column: int | None = None
    gain: float = 0.0
    bits: float = 0.0  # the gain, as if there were two classes
    tests: list = field(default_factory=list)  # a function of a cell for each child
    children: list = field(default_factory=list)

    @property
    def weight(self):
        return self.counts.total()

    def walk(self):
        yield self
        for child in self.children:
            yield from child.walk()

    def path(self, row):
        for test, child in zip(self.tests, self.children, strict=True):
            if test(row[self.column]):
                return [self, *child.path(row)]
        return [self]

    def make_leaf(self):
        self.column, self.gain, self.tests, self.children = None, 0.0, [], []


@dataclass
class Split:
    column: int
    tests: list
    parts: list
    gain: float
    split_info: float
    penalty: float = 0.0


@dataclass
class ID3:
    categorical: set
    criterion: str = "entropy"
    group_categories: bool = False
    pruning: str | None = None
    confidence: float = 0.25
    ccp_alpha: float = 0.0
    smoothing: float = 0.0
    max_depth: float = math.inf
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0

    def fit(self, X, y, weights=None):
        self.X, self.y, self.weights = X, y, weights or [1] * len(y)
        self.total = sum(self.weights)
        self.root = self.grow([row for row in range(len(y)) if self.weights[row]], 0, Counter())
        if self.pruning:
            self.prune_errors(trial := deepcopy(self.root), 0, 0)
            leaves = [node for node in trial.walk() if not node.children]
            rate = sum(map(errors, leaves)) / sum(leaf.weight for leaf in leaves)
            majority = 1 - errors(self.root) / self.root.weight
            price, per_bit = (14 * min(1, 2 * majority), 1.5) if self.pruning == "auto" else (5, 0)
            self.prune_errors(self.root, price * rate * (1 - rate), per_bit)
        if self.ccp_alpha:
            self.prune_cost(self.root)
        return self

    def predict_proba(self, row):
        classes, probabilities, m = sorted(set(self.y)), Counter(), 0
        for node in self.root.path(row):
            probabilities = {
                label: (node.counts[label] + m * probabilities[label]) / (node.weight + m)
                for label in classes
            }
            m = self.smoothing
        return list(probabilities.values())

    def count(self, rows):
        counts = Counter()
        for row in rows:
            counts[self.y[row]] += self.weights[row]
        return counts

    def impurity(self, rows):
        """The impurity of rows times their weight."""
        weights = list(self.count(rows).values())
        if self.criterion == "gini":
            return sum(weight * (1 - weight / sum(weights)) for weight in weights)
        return entropy(weights)

    def size(self, rows):
        return sum(max(1, self.weights[row]) for row in rows)

    def is_large(self, rows):
        share = self.count(rows).total() / self.total
        return (
            self.size(rows) >= self.min_samples_leaf
            and share >= self.min_weight_fraction_leaf - EQUAL
        )

    def gain_of_a_bit(self, rows):
        counts = self.count(rows)
        if self.criterion != "gini":
            return 1
        return 2 * math.log(2) * self.impurity(rows) / counts.total() / (len(counts) - 1)

    def grow(self, rows, depth, rates):
        node = Node(self.count(rows))
        if len(node.counts) < 2 or depth >= self.max_depth:
            return node
        if self.size(rows) < self.min_samples_split:
            return node
        if self.pruning == "auto" and self.min_samples_leaf > 1 and depth and errors(node) <= 1:
            return node
        splits = [self.best_split(rows, column) for column in range(len(self.X[0]))]
        scored = [(s.gain - s.penalty * bool(self.pruning), s) for s in splits if s]
        scored = [(gain, s) for gain, s in scored if gain > EQUAL or not self.pruning]
        if self.criterion == "auto":
            gains, others = Counter({s.column: gain for gain, s in scored}), 200 * (depth > 0)
            scored = [(gain + 20 * rates[s.column], s) for gain, s in scored]
            rates = [
                (gains[at] + others * rates[at]) / (node.weight + others)
                for at in range(len(splits))
            ]
        split = self.choose(scored)
        if split and split.gain / self.total >= self.min_impurity_decrease - EQUAL:
            node.column, node.gain, node.tests = split.column, split.gain, split.tests
            gini_bit = 2 * math.log(2) * self.impurity(rows) / node.weight
            node.bits = split.gain / (gini_bit if self.criterion == "gini" else 1)
            node.children = [self.grow(part, depth + 1, rates) for part in split.parts]
        return node

    def choose(self, scored):
        if scored and self.criterion in EXTRA_BITS:
            mean = sum(gain for gain, _ in scored) / len(scored)
            scored = [(self.score(gain, s), s) for gain, s in scored if gain >= mean - EQUAL]
        return first_best(scored)

    def score(self, gain, split):
        is_ratio = self.criterion in EXTRA_BITS and gain > 0
        return gain / (split.split_info + EXTRA_BITS[self.criterion]) if is_ratio else gain

    def try_split(self, rows, column, tests):
        parts = [[row for row in rows if test(self.X[row][column])] for test in tests]
        moved = [row for part in parts for row in part]
        gain = self.impurity(moved) - sum(map(self.impurity, parts))
        stayed = set(rows) - set(moved)
        split_info = entropy([self.count(part).total() for part in [*parts, stayed] if part])
        return Split(column, tests, parts, gain, split_info)

    def best_split(self, rows, column):
        cells = {self.X[row][column] for row in rows}
        values = [None] * (None in cells) + sorted(cells - {None})
        if len(values) < 2:
            return None
        if column not in self.categorical:
            return self.best_threshold(rows, column, values)
        rows_of = {value: [row for row in rows if self.X[row][column] == value] for value in values}
        if self.group_categories:
            return self.best_grouping(rows, column, rows_of)
        tests = [{value}.__contains__ for value in values if self.is_large(rows_of[value])]
        return self.try_split(rows, column, tests) if len(tests) > 1 else None

    def best_threshold(self, rows, column, values):
        present = [value for value in values if value is not None]
        middles = [(low + high) / 2 for low, high in pairwise(present)]
        if values[0] is None:
            choices = [(middle, "right") for middle in [*middles, math.inf]]
            choices += [(middle, "left") for middle in middles]
        else:
            choices = [(middle, None) for middle in middles]
        splits = [self.try_split(rows, column, threshold_tests(*choice)) for choice in choices]
        best = first_best([(s.gain, s) for s in splits if all(map(self.is_large, s.parts))])
        if best:
            best.penalty = self.gain_of_a_bit(rows) * math.log2(len(values) - 1)
        return best

    def best_grouping(self, rows, column, rows_of):
        def members(*groups):
            return [row for group in groups for value in group for row in rows_of[value]]

        groups, scored, counts = [{value} for value in rows_of], [], self.count(rows)
        while len(groups) >= 2:
            small = [group for group in groups if not self.is_large(members(group))]
            if not small:
                split = self.try_split(rows, column, [group.__contains__ for group in groups])
                bits = math.log2(n_groupings(len(rows_of), len(groups)))
                n_parameters = (len(groups) - 2) * (len(counts) - 1)
                bits += n_parameters * math.log2(max(counts.total(), 1)) / 2
                split.penalty = self.gain_of_a_bit(rows) * bits
                score = self.score(split.gain - split.penalty, split)
                if len(groups) == 2 or self.pruning != "auto":
                    scored.insert(0, (score, split))
            pairs = [(b, a) for a, b in combinations(range(len(groups)), 2)]
            savings = []
            for b, a in sorted(pairs):
                if not small or groups[a] in small or groups[b] in small:
                    apart = self.impurity(members(groups[a])) + self.impurity(members(groups[b]))
                    savings.append((apart - self.impurity(members(groups[a], groups[b])), (a, b)))
            a, b = first_best(savings)
            groups[a] = groups[a] | groups.pop(b)
        return first_best(scored)

    def prune_errors(self, node, price, per_bit):
        as_leaf = expected_errors(errors(node), node.weight, self.confidence)
        stayed = 1 - sum(child.weight for child in node.children) / node.weight
        kept = sum(self.prune_errors(child, price, per_bit) for child in node.children)
        kept += as_leaf * stayed - per_bit * max(node.bits - 12, 0)
        if node.children and kept < as_leaf + price - EQUAL:
            return kept
        node.make_leaf()
        return as_leaf + price

    def prune_cost(self, node):
        kept = sum(map(self.prune_cost, node.children)) - node.gain / self.total
        if node.children and kept < self.ccp_alpha - 1e-12:
            return kept
        node.make_leaf()
        return self.ccp_alpha


def first_best(scored):
    best = max((score for score, _ in scored), default=None)
    return next((choice for score, choice in scored if score >= best - EQUAL), None)


def entropy(weights):
    return sum(weight * math.log2(sum(weights) / weight) for weight in weights)


def errors(node):
    return node.weight - max(node.counts.values())


def threshold_tests(threshold, missing_side):
    return [
        lambda cell: missing_side == "left" if cell is None else cell <= threshold,
        lambda cell: missing_side == "right" if cell is None else cell > threshold,
    ]


@cache
def n_groupings(n_values, n_groups):
    if n_groups in (1, n_values):
        return 1
    return n_groups * n_groupings(n_values - 1, n_groups) + n_groupings(n_values - 1, n_groups - 1)


def expected_errors(n_errors, n, confidence):
    if n_errors < 1:
        if_none = n * (1 - confidence ** (1 / n))
        return if_none + n_errors * (expected_errors(1, n, confidence) - if_none)
    z, f = NormalDist().inv_cdf(1 - confidence), min((n_errors + 0.5) / n, 1)
    root = math.sqrt(f * (1 - f) / n + z**2 / (4 * n**2))
    return n * (f + z**2 / (2 * n) + z * root) / (1 + z**2 / n)
