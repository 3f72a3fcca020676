"""What a tree's picture says, whether matplotlib, Graphviz or a browser draws it."""

import colorsys
import heapq
import math
import textwrap
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from skmini._core.data.features import TIME_KINDS
from skmini.tree._export.conditions import Categories, Condition, Interval
from skmini.tree._export.formatting import Formatter, Outcome
from skmini.tree._export.strings import amount, bound, introduce, percent, quote
from skmini.tree._model.tree import NO_COLUMN, Tree

_SLIDE_LEAVES = 12  # a large tree is cut down to so many
_UNCUT_LEAVES = 16  # and one with no more than these is left whole
_MAX_BRANCHES = 50  # a node with more shows its heaviest few, and one box for the rest
_MAX_CLASSES = 10  # in a box
_MAX_LABEL = 90  # characters of categories on a branch; a longer list goes in a note
_MAX_NOTE = 300  # categories in a note
_MAX_LINES = 8  # of one name or value

INK, LINE, PAPER = "#1f2933", "#8792a0", "#f4f6f8"
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_PALETTE = ("#56b4e9", "#e69f00", "#009e73", "#cc79a7", "#f0e442", "#d55e00", "#0072b2")


class Box(NamedTuple):
    """One node of the picture. Its texts are lists of phrases, or of lines once it is wrapped."""

    parent: int  # its place in the list of boxes; -1 for the root
    branch: list[str]  # the values that lead here
    title: list[str]  # the feature that is tested, or the class that is predicted
    details: list[str]
    shares: list[tuple[float, str]]  # of the classes, with their colours
    fill: str = PAPER
    is_cut: bool = False

    def wrap(self, length: int) -> "Box":
        """Return the box with its phrases in lines of about so many characters."""
        branch = [f"{phrase}," for phrase in self.branch[:-1]] + self.branch[-1:]
        return Box(
            self.parent,
            _fill_lines(branch, length, " "),
            _fill_lines(self.title, length, " "),
            _fill_lines(self.details, length, ", "),
            self.shares,
            self.fill,
            self.is_cut,
        )


class Picture(NamedTuple):
    """A tree's boxes in depth-first order, and the paragraphs above and below them."""

    heading: str
    caption: str
    boxes: list[Box]
    notes: list[str]


def open_for_slide(tree: Tree) -> np.ndarray:
    """Return a mask of the nodes whose branches fit a slide, opened in order of their gain."""
    is_inner = tree.column != NO_COLUMN
    if np.count_nonzero(~is_inner) <= _UNCUT_LEAVES:
        return is_inner
    is_open, n_leaves, heap = np.zeros_like(is_inner), 1, [(0.0, 0)]
    while heap:
        _, node = heapq.heappop(heap)
        children = tree.children(node)
        if node == 0 or n_leaves + len(children) - 1 <= _SLIDE_LEAVES:
            is_open[node], n_leaves = True, n_leaves + len(children) - 1
            for child in filter(is_inner.item, children):
                heapq.heappush(heap, (-tree.gain[child] * tree.weight[child], child))
    return is_open


def make_picture(formatter: Formatter) -> Picture:
    """Return the picture of a tree."""
    return _Writer(formatter).write()


class _Writer:
    """Writes the boxes of one picture, and collects the notes that they refer to."""

    def __init__(self, formatter: Formatter) -> None:
        self._formatter, self._nodes = formatter, np.arange(len(formatter.ids))
        self._notes: list[str] = []
        self._names = [introduce("class", quote(name, False)) for name in formatter.class_names]
        self._outcomes = formatter.outcomes(self._nodes)
        self._is_weighted = bool((formatter.counts.reached % 1).any())

        self._shares = [
            {class_: rows / outcome.support for class_, rows in counts.items()}
            for counts, outcome in zip(formatter.counts.by_node(), self._outcomes, strict=True)
        ]

        self._colours = [_class_colour(class_) for class_ in range(len(self._names))]
        self._rated = None  # of two classes, the one whose rate is shown: 1, yes or the rarer
        if len(self._names) == 2:
            second = formatter.class_names[1]
            is_positive = not isinstance(second, str) or second.lower() in ("yes", "true")
            self._rated = 1 if is_positive or self._shares[0].get(0, 0) >= 0.5 else 0
            self._colours = self._colours if self._rated else self._colours[::-1]

    def write(self) -> Picture:
        formatter, boxes = self._formatter, []
        conditions = [  # merged, so that a branch names only the levels that can reach it
            path.get(own.column) if formatter.features[own.column].kind == "ordered" else own
            for own, path in zip(formatter.conditions, formatter.paths(self._nodes), strict=True)
        ]
        waiting = [(0, -1, 0)]  # a node, its parent's box, and how many branches it stands for
        while waiting:
            node, parent, n_others = waiting.pop()
            if n_others:
                details = [f"{n_others:,} branches"]
                boxes.append(Box(parent, ["other"], ["…"], details, [], is_cut=True))
                continue
            condition = conditions[node] if node else None
            boxes.append(self._box(node, parent, self._branch(condition) if condition else []))
            children = formatter.tree.children(node)
            if len(children) > _MAX_BRANCHES:
                waiting.append((node, len(boxes) - 1, len(children) - _UNCUT_LEAVES))
                children.sort(key=formatter.counts.reached.item, reverse=True)
                children = sorted(children[:_UNCUT_LEAVES])
            waiting += [(child, len(boxes) - 1, 0) for child in reversed(children)]
        target = formatter.description.target_name
        heading = "Decision tree" if target is None else f"Predicting {quote(target, False)}"
        if target is not None and self._rated is not None:
            heading += f": {' or '.join(self._names)}"
        return Picture(heading, self._caption(boxes), boxes, self._notes)

    def _caption(self, boxes: list[Box]) -> str:
        rows = "the weight of its training rows" if self._is_weighted else "its training rows"
        which = "in each class" if self._rated is None else f"that are {self._names[self._rated]}"
        sentences = [
            "Follow the branches from the top down to a prediction.",
            f"Each box shows {rows}, and the share of them {which}.",
        ]
        leaves = [
            (self._outcomes[leaf], self._shares[leaf])
            for leaf in np.flatnonzero(self._formatter.is_leaf).tolist()
        ]
        if any(outcome.confidence < max(shares.values()) for outcome, shares in leaves):
            sentences.append(self._explain_decisions(leaves))
        if any(box.is_cut for box in boxes):
            sentences.append("A dashed box hides more branches.")
        return " ".join(sentences)

    def _explain_decisions(self, leaves: list[tuple[Outcome, dict[int, float]]]) -> str:
        """Return a sentence for a reader who expects each leaf's most common class."""
        if (rated := self._rated) is not None:
            chosen = [each.confidence for each, _ in leaves if each.class_ == rated]
            others = [shares.get(rated, 0) for each, shares in leaves if each.class_ != rated]
            if chosen and min(chosen) > max(others, default=0):
                least = percent(min(chosen))
                return f"It predicts {self._names[rated]} where that share is {least} or more."
        return "The prediction is not always the most common class in its box."

    def _box(self, node: int, parent: int, branch: list[str]) -> Box:
        formatter, shares = self._formatter, self._shares[node]
        class_, support, confidence = self._outcomes[node]
        rows = f"{amount(support)} row{'s' * (support != 1)}"
        details = [f"weight {amount(support)}" if self._is_weighted else rows]
        shown = sorted(shares, key=shares.__getitem__, reverse=True)
        if self._rated is not None:
            details.append(f"{percent(shares.get(self._rated, 0))} {self._names[self._rated]}")
            shown.sort(key=lambda each: each != self._rated)
        else:
            shown = shown if len(shown) <= _MAX_CLASSES else shown[:3]
            details += [f"{percent(shares[each])} {self._names[each]}" for each in shown]
            if len(shown) < len(shares):
                details.append(f"{percent(1 - sum(shares[each] for each in shown))} others")
        bar = [(shares[each], self._colours[each]) for each in shown]
        if not formatter.is_leaf[node]:
            name = quote(formatter.feature_names[formatter.tree.column[node]], False)
            return Box(parent, branch, [introduce("column", name)], details, bar)
        if n_hidden := formatter.n_hidden.item(node):
            details.append(f"… {n_hidden:,} leaves")
        fill = _lighten(self._colours[class_], 0.25 + 0.3 * confidence**2)
        return Box(
            parent, branch, ["Predict", self._names[class_]], details, bar, fill, n_hidden > 0
        )

    def _branch(self, condition: Condition) -> list[str]:
        feature = self._formatter.features[condition.column]
        if isinstance(condition, Interval) and feature.kind == "ordered":
            condition = condition.to_levels(feature)
        if isinstance(condition, Categories):
            phrases = self._categories(condition)
        else:
            phrases = [] if condition.low == math.inf else [self._comparison(condition)]
        if condition.has_missing:
            phrases.append("or missing" if phrases else "missing")
        return phrases

    def _categories(self, condition: Categories) -> list[str]:
        feature = self._formatter.features[condition.column]
        values = [quote(value, False) for value in condition.look_up(feature)]
        if len(values) <= 3 or len(", ".join(values)) <= _MAX_LABEL:
            return values
        name = quote(self._formatter.feature_names[condition.column], False)
        rest = f" and {len(values) - _MAX_NOTE:,} more" if len(values) > _MAX_NOTE else ""
        self._notes.append(
            f"Note {len(self._notes) + 1}, {name}: {', '.join(values[:_MAX_NOTE])}{rest}"
        )
        return [f"{len(values):,} values", f"see note {len(self._notes)}"]

    def _comparison(self, condition: Interval) -> str:
        """Return the label of a branch that takes one side of a threshold."""
        description, (column, low, high, _) = self._formatter.description, condition
        feature, is_high = self._formatter.features[column], low != -math.inf
        threshold = low if is_high else high
        if threshold == math.inf:
            return "not missing"
        if feature.kind in TIME_KINDS:
            signs = ("<", "≥") if feature.kind == "duration" else ("before", "from")
            return f"{signs[is_high]} {bound(threshold, feature)}"
        if description.is_binary is not None and description.is_binary[column]:
            return f"= {int(is_high)}"
        is_whole = description.is_whole is not None and description.is_whole[column]
        if is_whole and abs(threshold) < 2**53:
            return f"{'≤≥'[is_high]} {math.floor(threshold) + is_high}"
        return f"{'≤>'[is_high]} {bound(threshold, feature)}"


def _fill_lines(phrases: list[str], length: int, separator: str) -> list[str]:
    """Return lines that break between phrases, and inside only those that are too long."""
    lines: list[str] = []
    for phrase in phrases:
        if lines and len(lines[-1]) + len(separator) + len(phrase) <= length:
            lines[-1] += separator + phrase
        elif len(phrase) <= length + 6:
            lines.append(phrase)
        else:
            lines += textwrap.wrap(
                phrase, max(length + 6, 20), max_lines=_MAX_LINES, placeholder="…"
            )
    return lines


def _class_colour(class_: int) -> str:
    if class_ < len(_PALETTE):
        return _PALETTE[class_]
    parts = colorsys.hls_to_rgb(class_ * 0.382 % 1, 0.55, 0.6)
    return "#" + bytes(int(255 * part) for part in parts).hex()


@lru_cache(maxsize=1024)
def _lighten(colour: str, strength: float) -> str:
    parts = bytes.fromhex(colour[1:])
    return "#" + bytes(int(255 - strength * (255 - part)) for part in parts).hex()
