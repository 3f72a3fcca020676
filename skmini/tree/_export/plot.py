"""Draws a tree's picture with matplotlib."""

import json

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font
from matplotlib.patches import FancyBboxPatch
from matplotlib.textpath import text_to_path

from skmini.tree._export.layout import CORNER, SLIDE, Layout, Text, lay_out
from skmini.tree._export.picture import INK, LINE, Picture

_FONT_SIZE, _SMALLEST_ON_SLIDE = 12, 5  # points
_MAX_INCHES = 100
_MEASURING_SIZE = 100
_REGULAR = 400


def draw(picture: Picture, ax: Axes | None, fontsize: float | None) -> Axes:
    """Draw a picture in the given axes, or in a new figure of its own size, and return the axes."""
    phrases = [phrase for box in picture.boxes for phrase in box.branch + box.title + box.details]
    fonts = _Fonts("".join([picture.heading, picture.caption, *picture.notes, *phrases]))
    layout = lay_out(picture, fonts.measure)
    size = np.array([layout.width, layout.height])
    if fontsize is None:
        on_slide = 72 * min(SLIDE / size)
        is_shrunk = ax is None and _SMALLEST_ON_SLIDE <= on_slide < _FONT_SIZE
        fontsize = on_slide if is_shrunk else _FONT_SIZE
    if ax is None:
        inches = size * min(fontsize / 72, _MAX_INCHES / size.max())
        ax = plt.figure(figsize=tuple(inches)).add_axes((0, 0, 1, 1))
    ax.set_axis_off()
    points = np.multiply(ax.get_window_extent().size, 72 / ax.figure.dpi)
    fontsize = min(fontsize, *(points / size))
    spare = (points / fontsize - size) / 2
    ax.set(xlim=(-spare[0], size[0] + spare[0]), ylim=(size[1] + spare[1], -spare[1]))
    _draw_shapes(ax, layout, fontsize / 12)
    for text in layout.texts:
        fonts.write(ax, text, fontsize)
    return ax


def _draw_shapes(ax: Axes, layout: Layout, linewidth: float) -> None:
    lines = LineCollection(list(np.reshape(layout.lines, (-1, 2, 2))), color=LINE, lw=linewidth)
    ax.add_collection(lines, autolim=False)
    for x, y, width, height, fill, is_dashed in layout.boxes:
        box = FancyBboxPatch((x, y), width, height, f"round,pad=0,rounding_size={CORNER}")
        box.set(fc=fill, ec=LINE, linestyle="--" if is_dashed else "-", linewidth=linewidth)
        ax.add_artist(box)
    corners = [
        [(x, y), (x + width, y), (x + width, y + height), (x, y + height)]
        for x, y, width, height, *_ in layout.bars
    ]
    colours = [bar.fill for bar in layout.bars]
    ax.add_collection(PolyCollection(corners, fc=colours, lw=0, zorder=2), autolim=False)


class _Fonts:
    """The default font, and after it any installed ones that a text needs.

    A character that no font has is written as its escape, not as an empty box.
    """

    def __init__(self, text: str) -> None:
        chars, default = set(text), FontProperties(weight="normal")
        self._families = list(default.get_family())
        self._has_bold = not _lacking(findfont(FontProperties(weight="bold")), chars)
        lacking = _lacking(findfont(default), chars)
        for font in fontManager.ttflist:
            is_regular = font.style == "normal" and font.weight == _REGULAR
            if lacking and is_regular and not font.name.startswith("Last Resort"):
                still_lacking = _lacking(font.fname, lacking)
                if still_lacking != lacking:
                    self._families.append(font.name)
                    lacking = still_lacking
        self._escapes = {ord(char): json.dumps(char)[1:-1] for char in lacking}

    def measure(self, line: str, is_bold: bool) -> float:
        """Return the width of a line, in font sizes."""
        font, shown = self._font(_MEASURING_SIZE, is_bold), line.translate(self._escapes)
        width, _, _ = text_to_path.get_text_width_height_descent(shown, font, False)
        return 1.08 * width / _MEASURING_SIZE  # hinting makes small text a little wider

    def write(self, ax: Axes, text: Text, fontsize: float) -> None:
        """Write lines as they are, never as mathematics."""
        shown = "\n".join(text.lines).translate(self._escapes)
        font = self._font(text.size * fontsize, text.is_bold)
        style = {"ha": "center", "va": "center", "font": font, "color": INK, "linespacing": 1.2}
        ax.text(text.x, (text.y + text.bottom) / 2, shown, style, parse_math=False, usetex=False)

    def _font(self, size: float, is_bold: bool) -> FontProperties:
        weight = "bold" if is_bold and self._has_bold else "normal"
        return FontProperties(family=self._families, size=size, weight=weight)


def _lacking(font_path: str, chars: set[str]) -> set[str]:
    font = get_font(font_path)
    return {char for char in chars if not font.get_char_index(ord(char))}
