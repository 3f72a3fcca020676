import numpy as np

from skmini.tree._growth import grower
from skmini.tree._growth.columns import histogram, layout

# The settings nearest to C4.5.
PESSIMISTIC = {
    "criterion": "gain_ratio",
    "pruning": "pessimistic",
    "group_categories": True,
    "min_samples_leaf": 2,
}

# Limits that steer a small table down each of the paths that large ones take.
_LARGE = [(grower, "SMALL_TABLE", 0), (histogram, "_ROWS_PER_BIN", 0)]
_THREADED = [*_LARGE, (grower, "CELLS_PER_THREAD", 1)]
PATHS = {
    "default": [],
    "binned": [
        (grower, "SMALL_TABLE", 0),
        (histogram, "_BLOCK_ROWS", 0),
        (layout, "_ROWS_PER_RANK", 1),
    ],
    "presorted": [*_LARGE, (layout, "MAX_RANKS", 0)],
    "coarse": [*_THREADED, (layout, "COARSE_ROWS", 0), (histogram, "_BLOCK_ROWS", -1000)],
    "subtrees": [*_THREADED, (grower, "_NODES_PER_STEP", 3)],
    "shared nodes": [*_THREADED, (grower, "SHARED_NODE", 40)],
}


def take_path(monkeypatch, name):
    for limit in PATHS[name]:
        monkeypatch.setattr(*limit)


def random_table(seed, n_rows, kinds="cnfcn", n_classes=3, missing=0.1):
    """Rows of categories (c), small whole numbers (n) and fractions (f), with noisy classes."""
    rng = np.random.default_rng(seed)
    X, signal = np.empty((n_rows, len(kinds)), object), rng.normal(size=n_rows)
    for column, kind in enumerate(kinds):
        n_values = 400 if kind == "f" else int(rng.integers(1, 7))
        codes = rng.integers(n_values, size=n_rows)
        signal += rng.normal(size=n_values)[codes] if kind == "c" else 3 * codes / n_values
        cells = {"c": np.array(list("abcdef"))[codes % 6], "n": codes - 2, "f": codes / 8}[kind]
        X[:, column] = cells.tolist()
        X[rng.random(n_rows) < missing * rng.integers(2), column] = None
    y = signal.argsort().argsort() * n_classes // n_rows
    return X, y


def assert_same_tree(one, other):
    for name, values in one.tree_.items():
        if name not in ("count_weight", "weight_unit"):
            np.testing.assert_allclose(values, other.tree_[name], 1e-9, 1e-12, err_msg=name)
