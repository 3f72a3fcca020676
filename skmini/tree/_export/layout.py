"""Places a picture's boxes, lines and text. Lengths are in font sizes, and y runs downwards."""

import math
import textwrap
import unicodedata
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from skmini.tree._export.picture import Box, Picture

Measure = Callable[[str, bool], float]  # the width of a line, given whether it is bold

SLIDE = (13.33, 7.5)  # inches
LINE_HEIGHT = 1.25
CORNER = 0.4

_LINE_LENGTHS = (24, 10, 14, 18, 32, 44)  # the first is for trees too large to try each
_MAX_BOXES_TO_TRY = 64
_PADDING = 0.5
_GAP = 0.6
_DROP = 0.6  # from a box to the line that joins its branches, and from there to their labels
_BAR = 0.3  # the height of the bar of class shares
_SMALL, _LARGE = 0.9, 1.35  # the sizes of details and of the heading
_STEP = 0.2  # the height of a row of an outline


class Rectangle(NamedTuple):
    """A box, or a class's part of the bar in one."""

    x: float
    y: float
    width: float
    height: float
    fill: str
    is_dashed: bool = False


class Text(NamedTuple):
    """Lines of text, centred on x and hanging from y."""

    x: float
    y: float
    lines: list[str]
    size: float = 1
    is_bold: bool = False

    @property
    def bottom(self) -> float:
        return self.y + self.size * LINE_HEIGHT * len(self.lines)


class Layout(NamedTuple):
    """Everything to draw."""

    width: float
    height: float
    boxes: list[Rectangle]
    bars: list[Rectangle]
    lines: list[tuple[float, float, float, float]]  # from x, y to x, y
    texts: list[Text]


def estimate_width(line: str, is_bold: bool = False) -> float:
    """Return an upper estimate of a line's width in Arial, for where no font can be measured."""
    width = 0.0
    for char in line:
        if char in "mwMW@%…" or unicodedata.east_asian_width(char) in "WF":
            width += 1
        else:
            width += 0.33 if char in " .,:;'()-/fijlrtI" else 0.74 if char.isupper() else 0.58
    return width * (1.1 if is_bold else 1)


def best_line_length(picture: Picture) -> int:
    """Return the characters in a line of a box or label that let the text be largest on a slide."""
    if len(picture.boxes) > _MAX_BOXES_TO_TRY:
        return _LINE_LENGTHS[0]
    estimate = cache(estimate_width)
    sizes = {length: _lay_out(picture, length, estimate)[:2] for length in _LINE_LENGTHS}
    return min(sizes, key=lambda length: max(np.divide(sizes[length], SLIDE)))


def lay_out(picture: Picture, measure: Measure = estimate_width) -> Layout:
    """Return the layout of a picture, at its best length of line."""
    return _lay_out(picture, best_line_length(picture), cache(measure))


def _lay_out(picture: Picture, line_length: int, measure: Measure) -> Layout:
    def widest(lines: list[str], is_bold: bool = False) -> float:
        return max((measure(line, is_bold) for line in lines), default=0)

    boxes = [box.wrap(line_length) for box in picture.boxes]
    widths = [max(widest(box.title, True), _SMALL * widest(box.details)) for box in boxes]
    widths = [width + 2 * _PADDING for width in widths]
    heights = [LINE_HEIGHT * (len(box.title) + _SMALL * len(box.details)) for box in boxes]
    heights = [height + 2 * _PADDING + _BAR for height in heights]
    children: list[list[int]] = [[] for _ in boxes]
    for at, box in enumerate(boxes[1:], 1):
        children[box.parent].append(at)
    label_widths = [widest(box.branch) for box in boxes]
    x, y, (tree_width, tree_height) = _place(boxes, children, widths, heights, label_widths)

    # Paragraphs may be wider than a tall tree, as a slide is.
    room = max(tree_width, 1.3 * tree_height, 32)
    heading = Text(0, _GAP, _wrap(picture.heading, room / _LARGE / 1.1, measure), _LARGE, True)
    caption = Text(0, heading.bottom, _wrap(picture.caption, room / _SMALL, measure), _SMALL)
    top = caption.bottom + _GAP
    notes = [line for note in picture.notes for line in _wrap(note, room / _SMALL, measure)]
    paragraphs = [heading, caption, Text(0, top + tree_height, notes, _SMALL)]
    text_width = max(text.size * widest(text.lines, text.is_bold) for text in paragraphs)
    width = max(tree_width, text_width) + 2 * _GAP
    texts = [text._replace(x=width / 2) for text in paragraphs]
    layout = Layout(width, paragraphs[-1].bottom + _GAP, [], [], [], texts)

    x, y = x + (width - tree_width) / 2, y + top
    for at, box in enumerate(boxes):
        _add_box(layout, box, x[at], y[at], widths[at], heights[at])
        if at:
            label = Text(x[at], y[at] - LINE_HEIGHT * len(box.branch) - 0.1, box.branch)
            layout.lines.append(
                (x[at], y[box.parent] + heights[box.parent] + _DROP, x[at], label.y)
            )
            texts.append(label)
        if children[at]:
            bottom, left, right = y[at] + heights[at], x[children[at][0]], x[children[at][-1]]
            layout.lines.append((x[at], bottom, x[at], bottom + _DROP))
            layout.lines.append((left, bottom + _DROP, right, bottom + _DROP))
    return layout._replace(texts=[text for text in texts if text.lines])


def _add_box(layout: Layout, box: Box, x: float, y: float, width: float, height: float) -> None:
    layout.boxes.append(Rectangle(x - width / 2, y, width, height, box.fill, box.is_cut))
    title = Text(x, y + 0.7 * _PADDING, box.title, is_bold=True)
    layout.texts.extend([title, Text(x, title.bottom, box.details, _SMALL)])
    length = width - 2 * _PADDING
    left, top = x - length / 2, y + height - _PADDING - _BAR
    for share, colour in box.shares:
        layout.bars.append(Rectangle(left, top, share * length, _BAR, colour))
        left += share * length


def _place(
    boxes: list[Box],
    children: list[list[int]],
    widths: list[float],
    heights: list[float],
    label_widths: list[float],
) -> tuple[np.ndarray, np.ndarray, tuple[float, float]]:
    """Return each box's centre line and top, and the size of the tree.

    Siblings are placed from the bottom up, each against the outline of those on its left. Only
    siblings are level with each other, so a tall label lengthens no other branch.
    """
    above = np.zeros(len(boxes))  # from the line that joins the siblings to the box
    for siblings in filter(None, children):
        above[siblings] = _DROP + LINE_HEIGHT * max(len(boxes[at].branch) for at in siblings)

    x, y = np.zeros((2, len(boxes)))  # first from the parent's, then from the picture's corner
    outlines: dict[int, np.ndarray] = {}  # a subtree's left and right edge in each row
    for at in reversed(range(len(boxes))):
        joined = np.empty((0, 2))
        for child in children[at]:
            outline = outlines.pop(child)
            shared = min(len(joined), len(outline))
            x[child] = (joined[:shared, 1] - outline[:shared, 0]).max(initial=0)
            outline += x[child]
            outline[:shared, 0] = joined[:shared, 0]
            joined = np.vstack([outline, joined[shared:]])
        middle = x[children[at][-1]] / 2 if children[at] else 0
        x[children[at]] -= middle
        n_above, n_below = round(above[at] / _STEP), math.ceil((heights[at] + _DROP) / _STEP)
        y[children[at]] = n_below * _STEP + (above[children[at]] / _STEP).round() * _STEP
        reach = np.repeat([label_widths[at] + _GAP, widths[at]], [n_above, n_below]) + _GAP
        reach[max(n_above - 2, 0) : n_above] = max(reach[0], reach[-1])
        outlines[at] = np.vstack([np.outer(reach / 2, [-1, 1]), joined - middle])

    x[0] = -outlines[0].min()
    for at, box in enumerate(boxes[1:], 1):
        x[at], y[at] = x[at] + x[box.parent], y[at] + y[box.parent]
    return x, y, (np.ptp(outlines[0]), len(outlines[0]) * _STEP)


def _wrap(paragraph: str, room: float, measure: Measure) -> list[str]:
    """Return a paragraph as lines of about the given width."""
    return textwrap.wrap(paragraph, int(room * len(paragraph) / measure(paragraph, False)))
