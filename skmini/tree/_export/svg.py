"""Draws a tree's picture as SVG, for notebooks."""

from html import escape

from skmini.tree._export.description import Description
from skmini.tree._export.formatting import Formatter
from skmini.tree._export.layout import CORNER, LINE_HEIGHT, Rectangle, lay_out
from skmini.tree._export.picture import INK, LINE, make_picture, open_for_slide

_PIXELS = 13  # the size of the font


def to_svg(description: Description) -> str:
    """Return an <svg> element with as much of a tree as fits a slide. It shrinks to fit a page."""
    formatter = Formatter(description, is_open=open_for_slide(description.tree))
    layout = lay_out(make_picture(formatter))
    width, height = _px(layout.width), _px(layout.height)
    path = "".join("M{} {}L{} {}".format(*map(_px, line)) for line in layout.lines)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        f'style="max-width: 100%" font-family="Arial, Helvetica, sans-serif" fill="{INK}" '
        'text-anchor="middle">',
        _rectangle(Rectangle(0, 0, layout.width, layout.height, "white")),  # for dark themes
        f'<path d="{path}" fill="none" stroke="{LINE}"/>',
    ]
    for box in layout.boxes:
        dashes = ' stroke-dasharray="4 3"' * box.is_dashed
        parts.append(_rectangle(box, f' rx="{_px(CORNER)}" stroke="{LINE}"{dashes}'))
    parts += map(_rectangle, layout.bars)
    for text in layout.texts:
        font = f'font-size="{_px(text.size)}"' + ' font-weight="bold"' * text.is_bold
        for row, line in enumerate(text.lines):
            baseline = text.y + text.size * (row * LINE_HEIGHT + 0.97)
            # A notebook's MathJax would take text between two dollar signs for a formula.
            shown = escape(line).replace("$", "<tspan>$</tspan>")
            parts.append(f'<text x="{_px(text.x)}" y="{_px(baseline)}" {font}>{shown}</text>')
    return "\n".join([*parts, "</svg>"])


def _rectangle(shape: Rectangle, style: str = "") -> str:
    x, y, width, height = map(_px, shape[:4])
    return f'<rect x="{x}" y="{y}" width="{width}" height="{height}" fill="{shape.fill}"{style}/>'


def _px(length: float) -> str:
    return f"{length * _PIXELS:.1f}"
