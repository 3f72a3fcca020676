"""Writes a tree's picture in Graphviz's DOT language."""

import textwrap
from html import escape

from skmini.tree._export.layout import SLIDE, best_line_length
from skmini.tree._export.picture import INK, LINE, Box, Picture

_PARAGRAPH_LENGTH = 120


def to_dot(picture: Picture, fit_slide: bool) -> str:
    """Return the source of a picture."""
    font = f'fontname="Helvetica", fontsize=12, fontcolor="{INK}"'
    size = f', size="{SLIDE[0]},{SLIDE[1]}"' * fit_slide
    heading = f'<font point-size="16"><b>{_paragraphs([picture.heading])}</b></font>'
    lines = [
        "digraph tree {",
        f'  graph [ordering="out", ranksep=0.25, nodesep=0.12, splines=line, {font}{size}];',
        f"  node [shape=plain, {font}];",
        f'  edge [arrowhead=none, tailport=s, headport=n, color="{LINE}"];',
        *[f"  label=<{_paragraphs(picture.notes)}>;"] * bool(picture.notes),
        "  subgraph cluster_tree {",
        f"  peripheries=0; label=<{heading}<br/>{_paragraphs([picture.caption])}>;",
    ]
    line_length = best_line_length(picture)
    for at, box in enumerate(picture.boxes):
        lines.append(f"  {at} [label=<{_label(box.wrap(line_length))}>];")
        if at:
            lines.append(f"  {box.parent} -> {at};")
    return "\n".join([*lines, "  }", "}"])


def _label(box: Box) -> str:
    """Return a box with its branch's label on top: beside an edge, it could belong to the next."""
    branch = f"<tr><td>{_join(box.branch)}</td></tr>" * bool(box.branch)
    style = "dashed" if box.is_cut else "rounded"
    return (
        f'<table border="0" cellspacing="0">{branch}<tr><td border="1" cellpadding="5" '
        f'style="{style}" color="{LINE}" bgcolor="{box.fill}">'
        f"<b>{_join(box.title)}</b><br/>{_join(box.details)}</td></tr></table>"
    )


def _paragraphs(texts: list[str]) -> str:
    return _join([line for text in texts for line in textwrap.wrap(text, _PARAGRAPH_LENGTH)])


def _join(lines: list[str]) -> str:
    # Graphviz reads backslash escapes even in an HTML label.
    return escape("\n".join(lines), quote=False).replace("\\", "\\\\").replace("\n", "<br/>")
