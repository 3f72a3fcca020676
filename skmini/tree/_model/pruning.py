"""Cuts back a grown tree: by expected errors, by cost and complexity, or to a number of leaves."""

import heapq

import numpy as np
from scipy.special import entr, ndtri

from skmini._core.csr import counts_to_indptr
from skmini._core.jit import kernel
from skmini.tree._model.tree import NO_COLUMN, Tree

_TOLERANCE = 1e-10  # the share by which two costs may differ and still be equal
# A split that changes no class may still improve the probabilities. Each bit that it gains, beyond
# those that chance gives, is worth some errors.
_ERRORS_PER_BIT, _CHANCE_BITS = 1.5, 12
# What a nat of log loss is worth, in errors, when leaves are few. With two classes, rows are as
# often ranked by their probability as classified.
_LOSS_PRICE, _TWO_CLASS_LOSS_PRICE = 0.25, 3.0
_MAX_EXACT_LEAVES = 1000  # the exact choice of leaves takes time in nodes × leaves


def prune_pessimistically(
    tree: Tree, confidence: float, noise_price: float, bits: np.ndarray | float, keep_root: bool
) -> Tree:
    """Make a leaf of each node that is expected to err no more often than its subtree.

    That alone leaves many splits that fit noise. So the tree is pruned with a price on each leaf
    that, like Mallows's Cp, grows with the variance of the errors of a tree pruned without one.
    Each split is credited for the `bits` of information that it gains.
    """
    errors = _expected_errors(tree.errors, tree.weight, confidence)
    as_branch = errors * _staying_share(tree)  # such rows are predicted by the node, at its rate
    is_leaf = _cheapest_leaves(tree, errors, as_branch.copy())
    is_leaf &= tree.find_kept(is_leaf)
    rate = tree.errors[is_leaf].sum() / tree.weight[is_leaf].sum()
    as_branch -= _ERRORS_PER_BIT * np.maximum(bits - _CHANCE_BITS, 0)
    if keep_root:
        as_branch[0] = -np.inf
    return tree.cut(_cheapest_leaves(tree, errors + noise_price * rate * (1 - rate), as_branch))


def error_rate(tree: Tree) -> float:
    """Return the share of the leaves' training weight that lies outside their largest classes."""
    is_leaf = tree.column == NO_COLUMN
    return float(tree.errors[is_leaf].sum() / tree.weight[is_leaf].sum())


def _staying_share(tree: Tree) -> np.ndarray:
    return 1 - np.bincount(tree.parent[1:], tree.weight[1:], len(tree.parent)) / tree.weight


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


def training_cost(tree: Tree) -> float:
    """Return what `prune_to_size` minimises: the training errors, and a part of the log loss."""
    return float(_leaf_costs(tree) @ _staying_share(tree))


def _leaf_costs(tree: Tree) -> np.ndarray:
    """Return each node's errors plus the priced entropy of erring, whatever the criterion."""
    rate = np.minimum(tree.errors / tree.weight, 0.5)  # so that more errors never cost less
    price = _LOSS_PRICE if tree.count_class.max() > 1 else _TWO_CLASS_LOSS_PRICE
    return tree.errors + price * tree.weight * (entr(rate) + entr(1 - rate))


def prune_to_size(tree: Tree, max_leaves: int) -> Tree:
    """Return the subtree of at most `max_leaves` leaves with the least `training_cost`."""
    is_leaf = tree.column == NO_COLUMN
    if is_leaf.sum() <= max_leaves:
        return tree
    as_leaf = _leaf_costs(tree)
    as_branch = as_leaf * _staying_share(tree)
    if max_leaves > _MAX_EXACT_LEAVES:  # search for the lowest price of a leaf that leaves so few
        low, high = 0.0, as_leaf[0] + 1
        for _ in range(40):
            price = (low + high) / 2
            is_leaf = _cheapest_leaves(tree, as_leaf + price, as_branch.copy())
            is_few = (is_leaf & tree.find_kept(is_leaf)).sum() <= max_leaves
            low, high = (low, price) if is_few else (price, high)
        return tree.cut(_cheapest_leaves(tree, as_leaf + high, as_branch))

    # A node's *forest* is its subtree and those of its later siblings. It has a cost for each
    # number of leaves beyond one a subtree, and in `shares` how many of those the node gets.
    by_parent, leaves_before = tree.parent.argsort(kind="stable"), counts_to_indptr(is_leaf)
    parents, n_roots = tree.parent[by_parent], np.empty_like(by_parent)
    n_roots[by_parent] = parents.searchsorted(parents, "right") - np.arange(len(parents))
    n_spare = leaves_before[tree.end[tree.parent.clip(0)]] - leaves_before[:-1] - n_roots
    indptr = counts_to_indptr(np.minimum(n_spare + 1, max_leaves))
    costs, shares = np.full(indptr[-1], np.inf), np.zeros(indptr[-1], np.int64)
    _share_leaves(tree.end, n_roots, as_leaf, as_branch, indptr, costs, shares)

    waiting = [(0, int(costs[: indptr[1]].argmin()))]
    while waiting:
        node, spare = waiting.pop()
        own = shares[indptr[node] + spare]
        is_leaf[node] = own == 0
        if own:
            waiting.append((node + 1, own + 1 - n_roots[node + 1]))
        if n_roots[node] > 1:
            waiting.append((tree.end[node], spare - own))
    return tree.cut(is_leaf)


@kernel
def _share_leaves(
    end: np.ndarray,
    n_roots: np.ndarray,
    as_leaf: np.ndarray,
    as_branch: np.ndarray,
    indptr: np.ndarray,
    costs: np.ndarray,
    shares: np.ndarray,
) -> None:
    """From the last node back, find each forest's least cost for each number of spare leaves."""
    for node in range(len(end) - 1, -1, -1):
        first, size = indptr[node], indptr[node + 1] - indptr[node]
        has_sibling, has_child = n_roots[node] > 1, end[node] > node + 1
        n_below = indptr[node + 2] - indptr[node + 1] if has_child else 0
        n_beside = indptr[end[node] + 1] - indptr[end[node]] if has_sibling else 1
        for below in range(-1, n_below):  # -1 makes the node a leaf
            own, own_cost = 0, as_leaf[node]
            if below >= 0:
                own = below + n_roots[node + 1] - 1
                own_cost = as_branch[node] + costs[indptr[node + 1] + below]
            for beside in range(min(n_beside, size - own)):
                cost = own_cost + (costs[indptr[end[node]] + beside] if has_sibling else 0.0)
                if cost < costs[first + own + beside]:
                    costs[first + own + beside], shares[first + own + beside] = cost, own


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
