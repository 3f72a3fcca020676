"""Measures and writes users' text in matplotlib, as text and in fonts that have its letters."""

import json
from collections.abc import Iterable
from typing import Any

from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font
from matplotlib.textpath import text_to_path

_MEASURING_SIZE = 100
_REGULAR = 400


class Typeface:
    """The default font, and after it any installed ones that some lines of text need.

    A character that no font has is written as its escape, not as an empty box.
    """

    def __init__(self, lines: Iterable[str]) -> None:
        chars, default = set("".join(lines)), FontProperties(weight="normal")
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

    def width(self, lines: list[str], bold: bool = False) -> float:
        """Return the width of the longest line, in font sizes."""
        font = self._font(_MEASURING_SIZE, bold)
        measure = text_to_path.get_text_width_height_descent
        widths = (measure(line.translate(self._escapes), font, False)[0] for line in lines)
        # Hinting makes small text a little wider than its outline.
        return 1.05 * max(widths, default=0) / _MEASURING_SIZE

    def write(
        self, ax: Axes, lines: list[str], x: float, y: float, size: float, bold: bool, **style: Any
    ) -> None:
        """Write lines, centred on a point."""
        text = "\n".join(lines).translate(self._escapes)
        style |= {"ha": "center", "va": "center", "font": self._font(size, bold)}
        ax.text(x, y, text, parse_math=False, usetex=False, **style)

    def _font(self, size: float, bold: bool) -> FontProperties:
        weight = "bold" if bold and self._has_bold else "normal"
        return FontProperties(family=self._families, size=size, weight=weight)


def _lacking(font_path: str, chars: set[str]) -> set[str]:
    font = get_font(font_path)
    return {char for char in chars if not font.get_char_index(ord(char))}
