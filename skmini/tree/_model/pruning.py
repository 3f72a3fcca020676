"""Cuts back a grown tree: pessimistic pruning, and cost-complexity pruning."""

import heapq

import numpy as np
from scipy.special import ndtri

from skmini._core.jit import kernel
from skmini.tree._model.tree import NO_COLUMN, Tree

_NOISE_PRICE = 5  # chosen on repeated folds of 23 data sets, where 2 did nearly as well
_TOLERANCE = 1e-10  # the share by which two costs may differ and still be equal


def prune_pessimistically(tree: Tree, confidence: float) -> Tree:
    """Make a leaf of each node that is expected to err no more often than its subtree.

    That alone leaves many splits that fit noise. So the tree is pruned once more, with a price on
    each leaf that, like Mallows's Cp, grows with the variance of the first tree's errors.
    """
    tree = _prune_by_errors(tree, confidence, leaf_price=0)
    leaves = tree.column == NO_COLUMN
    error_rate = tree.errors[leaves].sum() / tree.weight[leaves].sum()
    return _prune_by_errors(tree, confidence, _NOISE_PRICE * error_rate * (1 - error_rate))


def _prune_by_errors(tree: Tree, confidence: float, leaf_price: float) -> Tree:
    errors = _expected_errors(tree.errors, tree.weight, confidence)
    in_children = np.bincount(tree.parent[1:], tree.weight[1:], len(tree.parent))
    # Rows that stay in a node are predicted by it, and so at its rate of error.
    of_staying_rows = errors * (1 - in_children / tree.weight)
    return tree.cut(_cheapest_leaves(tree, errors + leaf_price, of_staying_rows))


def _expected_errors(errors: np.ndarray, weight: np.ndarray, confidence: float) -> np.ndarray:
    """Return C4.5's upper confidence limit on the number of errors.

    It is the exact binomial limit for no error, Wilson's with a continuity correction from one
    error up, and a straight line between the two.
    """
    z = -ndtri(confidence)
    if_none = weight * -np.expm1(np.log(confidence) / weight)
    rate = np.minimum((np.maximum(errors, 1) + 0.5) / weight, 1)
    spread = z * np.sqrt(weight * rate * (1 - rate) + z * z / 4)
    if_some = weight * (weight * rate + z * z / 2 + spread) / (weight + z * z)
    return if_none + np.minimum(errors, 1) * (if_some - if_none)


def prune_by_cost(tree: Tree, alpha: float) -> Tree:
    """Return the smallest subtree that minimises its impurity plus `alpha` for each leaf."""
    as_leaf = np.full(len(tree.parent), float(alpha))
    # Measured from the subtree's own impurity, a leaf costs the gains that it gives up.
    return tree.cut(_cheapest_leaves(tree, as_leaf, -_weighted_gains(tree)))


def _weighted_gains(tree: Tree) -> np.ndarray:
    return tree.gain * tree.weight / tree.weight[0]


def _cheapest_leaves(tree: Tree, as_leaf: np.ndarray, as_branch: np.ndarray) -> np.ndarray:
    is_leaf = tree.column == NO_COLUMN
    _collapse(tree.parent, as_leaf, as_branch, is_leaf)
    return is_leaf


@kernel
def _collapse(
    parent: np.ndarray, as_leaf: np.ndarray, as_branch: np.ndarray, is_leaf: np.ndarray
) -> None:
    """From the bottom up, mark the nodes that cost no more as leaves than with their children.

    `as_branch` starts as each node's own cost if it keeps its split, and gathers its children's.
    """
    for node in range(len(parent) - 1, -1, -1):
        is_leaf[node] |= as_leaf[node] * (1 - _TOLERANCE) <= as_branch[node]
        if node:
            as_branch[parent[node]] += as_leaf[node] if is_leaf[node] else as_branch[node]


def cost_complexity_path(tree: Tree) -> tuple[np.ndarray, np.ndarray]:
    """Return each alpha at which the pruned tree changes, from 0 up, and its impurity there."""
    gains = _weighted_gains(tree).tolist()
    n_children = np.bincount(tree.parent[1:], minlength=len(gains)).tolist()
    parents = tree.parent.tolist()
    # For each node, a heap of the cuts below it, the last first: (-alpha, gain, leaves saved).
    cuts_below: dict[int, list[tuple[float, float, int]]] = {}
    for node in np.flatnonzero(n_children)[::-1].tolist():
        cuts = cuts_below.pop(node, [])
        gain, n_saved = gains[node], n_children[node] - 1
        while cuts and -cuts[0][0] >= gain / n_saved:  # this node is cut first, and takes it along
            _, more_gain, more_saved = heapq.heappop(cuts)
            gain, n_saved = gain + more_gain, n_saved + more_saved
        heapq.heappush(cuts, (-gain / n_saved, gain, n_saved))
        fewer, more = sorted((cuts, cuts_below.get(parents[node], [])), key=len)
        for cut in fewer:
            heapq.heappush(more, cut)
        cuts_below[parents[node]] = more

    steps = np.array([(0.0, 0.0, 0), *sorted(cuts_below.get(-1, []), reverse=True)])
    alphas, lost = np.abs(steps[:, 0]), steps[:, 1].cumsum()
    is_last = np.append(alphas[1:] > alphas[:-1] * (1 + _TOLERANCE), True)
    return alphas[is_last], np.maximum(tree.impurity[0] - lost[-1] + lost[is_last], 0)
