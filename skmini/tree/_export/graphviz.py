"""Exports a fitted tree in Graphviz's DOT language."""

from collections.abc import Sequence

from skmini.tree._classifier import ID3Classifier
from skmini.tree._export.layout import INK, LINE, make_boxes


def export_graphviz(
    model: ID3Classifier,
    *,
    feature_names: Sequence[str] | None = None,
    class_names: Sequence[str] | None = None,
    max_depth: int | str | None = "auto",
) -> str:
    """Return DOT source for the picture that :func:`plot_tree` draws.

    Parameters
    ----------
    model : ID3Classifier
        A fitted model.
    feature_names : list of str, default=None
        Names for the columns. By default those seen in fit, or ``x0``, ``x1`` and so on.
    class_names : list of str, default=None
        Names for the classes, in the order of ``model.classes_``.
    max_depth : int, "auto" or None, default="auto"
        Cut the tree at this depth, with a dashed box for each cut. ``"auto"`` is the depth that
        fits a slide, and None shows all of it.

    Returns
    -------
    str
        The source, for ``dot -Tsvg`` or ``graphviz.Source``.

    Examples
    --------
    >>> from skmini.tree import ID3Classifier, export_graphviz
    >>> model = ID3Classifier().fit([["red"], ["green"]], ["stop", "go"])
    >>> export_graphviz(model).splitlines()[0]
    'digraph tree {'
    """
    font = f'fontname="Helvetica", fontcolor="{INK}", color="{LINE}"'
    lines = [
        "digraph tree {",
        '  ordering="out";',
        f'  node [shape=box, style="rounded,filled", fontsize=12, {font}];',
        f"  edge [arrowhead=none, fontsize=11, {font}];",
    ]
    for at, box in enumerate(make_boxes(model, feature_names, class_names, max_depth)):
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
