"""Draws a fitted tree with matplotlib."""

from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import FancyBboxPatch

from skmini.tree._export.boxes import INK, LINE, Box
from skmini.tree._export.fonts import Typeface

# All lengths are in font sizes.
_LINE_HEIGHT = 1.25
_PADDING = 0.55
_GAP = 0.7
_DROP = 1.1  # from a box to the bar that joins its branches, and from there to their labels
_SMALL = 0.85  # the size of details
_MAX_INCHES = 100


class _Layout(NamedTuple):
    """Each box's centre line, top and size, and the bar above it. y runs downwards."""

    x: np.ndarray
    top: np.ndarray
    width: np.ndarray
    height: np.ndarray
    bar: np.ndarray
    size: tuple[float, float]


def draw(boxes: list[Box], ax: Axes | None, fontsize: float) -> Axes:
    """Draw a picture in the given axes, or in a new figure of its own size, and return the axes."""
    face = Typeface(line for box in boxes for line in box.branch + box.title + box.details)
    layout = _lay_out(boxes, face)
    size = np.array(layout.size)
    if ax is None:
        inches = size * min(fontsize / 72, _MAX_INCHES / size.max())
        ax = plt.figure(figsize=tuple(inches)).add_axes((0, 0, 1, 1))
    ax.set_axis_off()
    points = np.multiply(ax.get_window_extent().size, 72 / ax.figure.dpi)
    fontsize = min(fontsize, *(points / size))
    spare = (points / fontsize - size) / 2
    ax.set(xlim=(-spare[0], size[0] + spare[0]), ylim=(size[1] + spare[1], -spare[1]))
    for at, box in enumerate(boxes):
        _draw_box(ax, box, at, layout, face, fontsize)
    _draw_branches(ax, boxes, layout, fontsize)
    return ax


def _lay_out(boxes: list[Box], face: Typeface) -> _Layout:
    """Give each level a band of its own, and push subtrees as close together as they can go."""
    width = 2 * _PADDING + np.array(
        [max(face.width(box.title, bold=True), _SMALL * face.width(box.details)) for box in boxes]
    )
    n_lines = np.array([len(box.title) + _SMALL * len(box.details) for box in boxes])
    height = _LINE_HEIGHT * n_lines + 1.5 * _PADDING
    reach = (np.maximum(width, [face.width(box.branch) + _GAP for box in boxes]) + _GAP) / 2

    x, depth = _offsets_from_parents(boxes, reach), np.zeros(len(boxes), int)
    for at, box in enumerate(boxes[1:], 1):
        x[at] += x[box.parent]
        depth[at] = depth[box.parent] + 1
    x += _GAP - (x - reach).min()

    box_band, label_band = np.zeros((2, depth.max() + 1))
    np.maximum.at(box_band, depth, height)
    np.maximum.at(label_band, depth, [_LINE_HEIGHT * len(box.branch) + _DROP for box in boxes])
    bottom = (label_band + box_band + _DROP).cumsum() - _DROP
    top = bottom - box_band
    size = (x + reach).max() + _GAP, bottom[-1] + _DROP
    return _Layout(x, top[depth], width, height, (top - label_band)[depth], size)


def _offsets_from_parents(boxes: list[Box], reach: np.ndarray) -> np.ndarray:
    """Place siblings from the bottom up, each against the outline of those on its left."""
    children: list[list[int]] = [[] for _ in boxes]
    for at, box in enumerate(boxes[1:], 1):
        children[box.parent].append(at)
    offsets = np.zeros(len(boxes))
    outlines: dict[int, np.ndarray] = {}  # a subtree's left and right edge at each of its levels
    for at in reversed(range(len(boxes))):
        joined = np.empty((0, 2))
        for child in children[at]:
            outline = outlines.pop(child)
            shared = min(len(joined), len(outline))
            offsets[child] = (joined[:shared, 1] - outline[:shared, 0]).max(initial=0)
            outline += offsets[child]
            outline[:shared, 0] = joined[:shared, 0]
            joined = np.vstack([outline, joined[shared:]])
        middle = offsets[children[at][-1]] / 2 if children[at] else 0
        offsets[children[at]] -= middle
        outlines[at] = np.vstack([[-reach[at], reach[at]], joined - middle])
    return offsets


def _draw_box(
    ax: Axes, box: Box, at: int, layout: _Layout, face: Typeface, fontsize: float
) -> None:
    """Draw a box, its text, and its branch's label above it."""
    x, top, width = layout.x[at], layout.top[at], layout.width[at]

    def write(lines: list[str], y: float, scale: float = 1, bold: bool = False) -> float:
        height = scale * _LINE_HEIGHT * len(lines)
        if lines:
            face.write(ax, lines, x, y + height / 2, scale * fontsize, bold=bold, color=INK)
        return y + height

    outline = FancyBboxPatch(
        (x - width / 2, top),
        width,
        layout.height[at],
        "round,pad=0,rounding_size=0.45",
        facecolor=box.fill,
        edgecolor=LINE,
        linestyle="--" if box.is_cut else "-",
        linewidth=fontsize / 12,
    )
    ax.add_artist(outline)
    write(box.branch, _label_top(box, top))
    write(box.details, write(box.title, top + 0.75 * _PADDING, bold=True), _SMALL)


def _draw_branches(ax: Axes, boxes: list[Box], layout: _Layout, fontsize: float) -> None:
    """Draw all the lines as one, so that they are no darker where they run together."""
    xs, ys = [], []
    for at, box in enumerate(boxes[1:], 1):
        start = layout.top[box.parent] + layout.height[box.parent]
        end = _label_top(box, layout.top[at]) - 0.1
        xs += [layout.x[box.parent], layout.x[box.parent], layout.x[at], layout.x[at], np.nan]
        ys += [start, layout.bar[at], layout.bar[at], end, np.nan]
    ax.plot(xs, ys, color=LINE, linewidth=fontsize / 12, zorder=0.5, snap=True)


def _label_top(box: Box, top: float) -> float:
    return top - _LINE_HEIGHT * len(box.branch) - 0.2
