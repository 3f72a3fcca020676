"""The public functions that show a tree. Each unpacks the model, and leaves the rest to _export."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from skmini._core.base import snapshot
from skmini._core.validation.parameters import check_number
from skmini.tree._classifier import ID3Classifier
from skmini.tree._export.boxes import make_boxes
from skmini.tree._export.description import Description
from skmini.tree._export.formatting import Formatter
from skmini.tree._export.graphviz import to_dot
from skmini.tree._export.text import to_dict, to_rules, to_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def export_text(
    model: ID3Classifier,
    *,
    feature_names: Sequence[str] | None = None,
    class_names: Sequence[str] | None = None,
    max_depth: int | None = 10,
) -> str:
    """Show a tree as indented text, with a line for each branch.

    Parameters
    ----------
    model : ID3Classifier
        A fitted model.
    feature_names : list of str, default=None
        Names for the columns. By default those seen in fit, or ``x0``, ``x1`` and so on.
    class_names : list of str, default=None
        Names for the classes, in the order of ``model.classes_``.
    max_depth : int or None, default=10
        Cut the tree at this depth, and mark each cut. None shows all of it.

    Returns
    -------
    str
        The lines. A leaf's has its class, the weight of the training rows that reached it
        (support), and the share of it in that class (confidence).

    Examples
    --------
    >>> from skmini.tree import ID3Classifier, export_text
    >>> model = ID3Classifier().fit([[1], [2], [4]], ["low", "low", "high"])
    >>> print(export_text(model, feature_names=["size"]))
    size <= 3: low (support 2, confidence 100%)
    size > 3: high (support 1, confidence 100%)
    """
    return to_text(Formatter(_describe(model), feature_names, class_names, max_depth))


def export_rules(
    model: ID3Classifier,
    *,
    feature_names: Sequence[str] | None = None,
    class_names: Sequence[str] | None = None,
    max_depth: int | None = None,
) -> str:
    """Show a tree as one rule for each leaf, with the conditions on each column merged.

    A rule selects exactly the rows that reach its leaf.

    Parameters
    ----------
    model, feature_names, class_names
        As for :func:`export_text`.
    max_depth : int or None, default=None
        Cut the tree at this depth, and mark each rule that stands for a subtree.

    Returns
    -------
    str
        A line for each rule, with its class, the weight of the training rows that it selects
        (support), and the share of it in that class (confidence).

    Examples
    --------
    >>> from skmini.tree import ID3Classifier, export_rules
    >>> model = ID3Classifier().fit([[1], [2], [3]], ["no", "yes", "no"])
    >>> print(export_rules(model, feature_names=["size"]))
    if size <= 1.5 then no (support 1, confidence 100%)
    if 1.5 < size <= 2.5 then yes (support 1, confidence 100%)
    if size > 2.5 then no (support 1, confidence 100%)
    """
    return to_rules(Formatter(_describe(model), feature_names, class_names, max_depth))


def export_dict(
    model: ID3Classifier,
    *,
    feature_names: Sequence[str] | None = None,
    class_names: Sequence[str] | None = None,
    max_depth: int | None = None,
) -> dict[str, Any]:
    """Return a tree as data that :func:`json.dumps` accepts.

    The nodes are a flat list, so a tree of any depth can be written and read back.

    Parameters
    ----------
    model, feature_names, class_names
        As for :func:`export_text`.
    max_depth : int or None, default=None
        Cut the tree at this depth.

    Returns
    -------
    dict
        ``features``, ``classes`` and ``nodes``, the root first. Each node has its ``id`` (as in
        ``model.apply``), ``prediction``, ``support``, ``confidence``, ``impurity`` and ``counts``,
        the pairs of class and weight. One that is split has ``feature``, ``gain`` and ``branches``;
        one that is cut has ``hidden_leaves``. A branch has its ``node``, its ``text``, whether it
        takes ``missing`` cells, and one of ``values``, ``at_most`` and ``above``. Where a split
        only asks whether a number is missing, ``at_most`` is None and ``values`` is empty.
        JSON has no infinity, so such a category is the text ``"Infinity"`` or ``"-Infinity"``.

    Examples
    --------
    >>> from skmini.tree import ID3Classifier, export_dict
    >>> model = ID3Classifier().fit([["red"], ["green"]], ["stop", "go"])
    >>> export_dict(model)["nodes"][0]["branches"][0]
    {'node': 1, 'text': 'x0 = green', 'missing': False, 'values': ['green']}
    """
    return to_dict(Formatter(_describe(model), feature_names, class_names, max_depth))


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
    model, feature_names, class_names, max_depth
        As for :func:`plot_tree`.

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
    return to_dot(make_boxes(_describe(model), feature_names, class_names, max_depth))


def plot_tree(
    model: ID3Classifier,
    *,
    feature_names: Sequence[str] | None = None,
    class_names: Sequence[str] | None = None,
    max_depth: int | str | None = "auto",
    ax: "Axes | None" = None,
    fontsize: float = 12,
) -> "Axes":
    """Draw a tree, with room for every box and label. This needs matplotlib.

    A leaf shows its class, its training rows, and the share of them in that class.

    Parameters
    ----------
    model, feature_names, class_names
        As for :func:`export_text`.
    max_depth : int, "auto" or None, default="auto"
        Cut the tree at this depth, with a dashed box for each cut. ``"auto"`` is the depth that
        fits a slide, and None shows all of it.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. By default, in a new figure of the tree's own size.
    fontsize : float, default=12
        The size of the text in points, reduced if the tree would not fit in ``ax``.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn in.

    Examples
    --------
    >>> from skmini.tree import ID3Classifier, plot_tree
    >>> model = ID3Classifier().fit([["red"], ["green"]], ["stop", "go"])
    >>> figure = plot_tree(model, feature_names=["light"]).figure
    """
    from skmini.tree._export.plot import draw

    check_number(fontsize, "fontsize", minimum=1)
    return draw(make_boxes(_describe(model), feature_names, class_names, max_depth), ax, fontsize)


def _describe(model: ID3Classifier) -> Description:
    if not isinstance(model, ID3Classifier):
        raise TypeError(
            f"Expected a fitted ID3Classifier; got a {type(model).__name__}. Take it out of a "
            "pipeline with pipeline[-1], or out of a search with search.best_estimator_."
        )
    return snapshot(model)._describe()
