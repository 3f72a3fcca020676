"""Exports a fitted tree in Graphviz's DOT language."""

from skmini.tree._export.boxes import INK, LINE, Box


def to_dot(boxes: list[Box]) -> str:
    """Return the source of a picture."""
    font = f'fontname="Helvetica", fontcolor="{INK}", color="{LINE}"'
    lines = [
        "digraph tree {",
        '  ordering="out";',
        f'  node [shape=box, style="rounded,filled", fontsize=12, {font}];',
        f"  edge [arrowhead=none, fontsize=11, {font}];",
    ]
    for at, box in enumerate(boxes):
        style = ', style="rounded,filled,dashed"' if box.is_cut else ""
        lines.append(
            f'  {at} [label={_label(box.title + box.details)}, fillcolor="{box.fill}"{style}];'
        )
        if at:
            lines.append(
                f"  {box.parent} -> {at} [label={_label([f' {line} ' for line in box.branch])}];"
            )
    return "\n".join([*lines, "}"])


def _label(lines: list[str]) -> str:
    # Graphviz reads backslash escapes and HTML entities even in a quoted string.
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(line.translate(escapes) for line in lines) + '"'
