"""The fitted tree, as plain arrays."""

from typing import NamedTuple

import numpy as np

NO_COLUMN = -1
# A node's branches count from 1. Rows with no branch stay in the node.
STAY, LEFT, RIGHT = 0, 1, 2
# Two numbers packed in an int64, `high << LOW_BITS | low`, sort as a pair.
LOW_BITS = 32
LOW_MASK = 2**LOW_BITS - 1


class Tree(NamedTuple):
    """A tree's nodes in depth-first order: a subtree is the range `node:end[node]`."""

    parent: np.ndarray  # -1 for the root
    end: np.ndarray
    depth: np.ndarray
    column: np.ndarray  # NO_COLUMN for a leaf
    threshold: np.ndarray  # the first child takes values up to this; NaN if there is none
    missing: np.ndarray  # the branch of missing numbers: STAY, LEFT or RIGHT
    weight: np.ndarray  # of the training rows that reached the node
    errors: np.ndarray  # the part of that weight outside the largest class
    impurity: np.ndarray
    gain: np.ndarray  # the fall in impurity that the node's split brings
    # The categories that lead to each child, sorted by the child's parent and then by code.
    edge_child: np.ndarray
    edge_code: np.ndarray
    # The classes of the training rows that ended in each node, laid out like a CSR matrix. Storing
    # no more than these keeps the tree smaller than the data, however many classes there are.
    count_offsets: np.ndarray
    count_class: np.ndarray
    count_weight: np.ndarray  # whole numbers
    weight_unit: float  # the `count_weight` of one row

    def children(self, node: int) -> list[int]:
        """Return a node's children, in the order of their branches."""
        children, child = [], node + 1
        stop = self.end.item(node)
        while child < stop:
            children.append(child)
            child = self.end.item(child)
        return children

    def find_kept(self, becomes_leaf: np.ndarray) -> np.ndarray:
        """Return a mask of the nodes that are not below any of those in a mask."""
        cut_until = np.maximum.accumulate(np.where(becomes_leaf, self.end, 0))
        return np.append(True, cut_until[:-1] <= np.arange(1, len(self.parent)))

    def cut(self, becomes_leaf: np.ndarray) -> "Tree":
        """Return the tree without the nodes below those of a mask."""
        is_kept = self.find_kept(becomes_leaf)
        kept = np.flatnonzero(is_kept)
        number = np.append(0, is_kept.cumsum()).astype(np.int32)
        is_leaf, has_edge = becomes_leaf[kept], is_kept[self.edge_child]
        # A new leaf's counts run up to the next node that is kept, so they cover its old subtree.
        counts = merge_counts(self.count_offsets[kept], self.count_class, self.count_weight)
        return Tree(
            np.append(np.int32(-1), number[self.parent[kept[1:]]]),
            number[self.end[kept]],
            self.depth[kept],
            np.where(is_leaf, NO_COLUMN, self.column[kept]),
            np.where(is_leaf, np.nan, self.threshold[kept]),
            np.where(is_leaf, STAY, self.missing[kept]),
            self.weight[kept],
            self.errors[kept],
            self.impurity[kept],
            np.where(is_leaf, 0.0, self.gain[kept]),
            number[self.edge_child[has_edge]],
            self.edge_code[has_edge],
            *counts,
            self.weight_unit,
        )


def merge_counts(
    starts: np.ndarray, classes: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a tree's counts, from classes and weights in which each node's follow the last's."""
    # Most leaves are pure, so adding up neighbours first leaves little to sort.
    is_first = np.empty(len(classes), bool)
    is_first[1:], is_first[starts] = classes[1:] != classes[:-1], True
    (firsts,) = is_first.nonzero()
    owners = np.bincount(starts, minlength=len(classes)).cumsum().take(firsts) - 1
    keys = owners << LOW_BITS | classes.take(firsts)
    order = keys.argsort()
    keys, weights = keys.take(order), np.add.reduceat(weights, firsts).take(order)

    (firsts,) = np.concatenate([[True], keys[1:] != keys[:-1]]).nonzero()
    keys = keys.take(firsts)
    offsets = keys.searchsorted(np.arange(len(starts) + 1) << LOW_BITS)
    return (
        offsets.astype(np.int32),
        (keys & LOW_MASK).astype(np.int32),
        np.add.reduceat(weights, firsts),
    )
