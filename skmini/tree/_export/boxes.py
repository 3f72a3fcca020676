"""The boxes of a tree's picture, which Graphviz and matplotlib both draw."""

import colorsys
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skmini.tree._export.conditions import Interval
from skmini.tree._export.description import Description
from skmini.tree._export.formatting import Formatter, Outcome, amount, number, percent, quote
from skmini.tree._model.tree import NO_COLUMN, Tree

MAX_BRANCHES = 50  # a node with more shows its heaviest few, and one box for the rest
_SLIDE_LEAVES = 16  # as many boxes as can be read side by side
_LINE_LENGTH = 18
_MAX_LINES = 5

INK, LINE, PAPER = "#1f2933", "#8792a0", "#f4f6f8"
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_PALETTE = ("#e69f00", "#56b4e9", "#009e73", "#cc79a7", "#f0e442", "#d55e00", "#0072b2")


class Box(NamedTuple):
    """One node of the picture. Texts are lists of lines."""

    parent: int  # its place in the list of boxes; -1 for the root
    branch: list[str]  # the values that lead here
    title: list[str]  # the column that is tested, or the class that is predicted
    details: list[str]
    fill: str
    is_cut: bool = False


def make_boxes(
    description: Description,
    feature_names: Sequence[str] | None,
    class_names: Sequence[str] | None,
    max_depth: int | str | None,
) -> list[Box]:
    """Return the boxes of a tree cut at a depth, in depth-first order."""
    if isinstance(max_depth, str) and max_depth != "auto":
        raise ValueError(f"max_depth must be a whole number, 'auto' or None; got {max_depth!r}.")
    depth = _slide_depth(description.tree) if isinstance(max_depth, str) else max_depth
    formatter = Formatter(description, feature_names, class_names, depth)
    tree, outcomes = formatter.tree, list(formatter.outcomes(np.arange(len(formatter.ids))))
    boxes: list[Box] = []
    waiting = [(0, -1, 0)]  # a node, its parent's box, and how many branches it stands for
    while waiting:
        node, parent, n_branches = waiting.pop()
        if n_branches:
            boxes.append(Box(parent, ["other"], ["…"], [f"{n_branches:,} branches"], PAPER, True))
            continue
        boxes.append(_make_box(formatter, node, parent, outcomes[node]))
        children = tree.children(node)
        if len(children) > MAX_BRANCHES:
            waiting.append((node, len(boxes) - 1, len(children) - _SLIDE_LEAVES))
            children = sorted(sorted(children, key=lambda at: -tree.weight[at])[:_SLIDE_LEAVES])
        waiting += [(child, len(boxes) - 1, 0) for child in reversed(children)]
    return boxes


def _slide_depth(tree: Tree) -> int:
    """Return the greatest depth, from 1 to 6, at which the tree is narrow enough for a slide."""
    leaves = np.bincount(tree.depth, tree.column == NO_COLUMN)
    widths = np.bincount(tree.depth) + leaves.cumsum() - leaves
    return int(np.clip(np.count_nonzero(widths <= _SLIDE_LEAVES) - 1, 1, 6))


def _make_box(formatter: Formatter, node: int, parent: int, outcome: Outcome) -> Box:
    class_, support, confidence = outcome
    branch = _branch_lines(formatter, node) if node else []
    rows = f"{amount(support)} row{'' if support == 1 else 's'}"
    column, n_hidden = formatter.tree.column[node], int(formatter.n_hidden[node])
    if column != NO_COLUMN:
        return Box(parent, branch, _wrap(quote(formatter.features[column])), [rows], PAPER)
    details = [rows, percent(confidence)]
    if n_hidden:
        details.append(f"… {n_hidden:,} leaves")
    title = _wrap(quote(formatter.classes[class_]))
    return Box(parent, branch, title, details, _class_colour(class_, confidence), n_hidden > 0)


def _branch_lines(formatter: Formatter, node: int) -> list[str]:
    condition = formatter.conditions[node]
    if isinstance(condition, Interval):
        _, low, high, _ = condition
        if low == -np.inf:
            lines = ["not missing" if high == np.inf else f"≤ {number(high)}"]
        else:
            lines = [] if low == np.inf else [f"> {number(low)}"]
    else:
        lines = _list_lines([quote(value) for value in condition.look_up(formatter.categories)])
    return [*lines, "or missing" if lines else "missing"] if condition.has_missing else lines


def _list_lines(values: list[str]) -> list[str]:
    """Fill a few lines with values, breaking between them, and count those left out."""
    lines: list[str] = []
    for n_shown, value in enumerate(values):
        value += "," if n_shown + 1 < len(values) else ""
        if lines and len(lines[-1]) + len(value) < _LINE_LENGTH:
            lines[-1] += f" {value}"
        elif len(lines) >= _MAX_LINES - 1 and n_shown + 1 < len(values):
            return [*lines, f"and {len(values) - n_shown:,} more"]
        else:
            lines += _wrap(value)
    return lines


def _wrap(text: str) -> list[str]:
    return textwrap.wrap(text, _LINE_LENGTH + 6, max_lines=_MAX_LINES, placeholder="…")


def _class_colour(class_: int, confidence: float) -> str:
    """Return the class's colour, paler for a less confident prediction."""
    if class_ < len(_PALETTE):
        colour = np.array(list(bytes.fromhex(_PALETTE[class_][1:])))
    else:
        colour = 255 * np.array(colorsys.hls_to_rgb(class_ * 0.382 % 1, 0.55, 0.6))
    strength = 0.1 + 0.5 * confidence**2
    return "#" + bytes((255 - strength * (255 - colour)).astype(np.uint8)).hex()
