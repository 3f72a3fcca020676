"""The public functions that show a tree. Each unpacks the model, and leaves the rest to _export."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import BaseEstimator

from skmini._core.validation.parameters import check_count, check_number
from skmini.tree._export.formatting import Formatter, Names
from skmini.tree._export.graphviz import to_dot
from skmini.tree._export.picture import make_picture, open_for_slide
from skmini.tree._export.text import to_dict, to_table, to_text
from skmini.tree._wrappers import unwrap

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def export_text(
    model: BaseEstimator,
    *,
    feature_names: Names = None,
    class_names: Names = None,
    max_depth: int | None = 10,
) -> str:
    """Show a tree as indented text, with a line for each branch.

    Parameters
    ----------
    model : estimator
        A fitted :class:`ID3Classifier`: alone, or in a pipeline, a search or a threshold
        classifier, whose decisions are then shown.
    feature_names : list of str or dict, default=None
        Names for the columns, or a dict from old name to new. By default those seen in fit, or
        ``x0``, ``x1`` and so on.
    class_names : list of str or dict, default=None
        Names for the classes in the order of ``model.classes_``, or a dict from label to name.
    max_depth : int or None, default=10
        Cut the tree at this depth, and mark each cut. None shows all of it.

    Returns
    -------
    str
        The lines. A leaf's has its class, the training rows that reached it (support), and the
        share of them in that class (confidence). ``sample_weight`` counts, ``class_weight`` not.

    Examples
    --------
    >>> from skmini.tree import ID3Classifier, export_text
    >>> model = ID3Classifier().fit([[1], [2], [4]], ["low", "low", "high"])
    >>> print(export_text(model, feature_names=["size"]))
    size <= 3: low (support 2, confidence 100%)
    size > 3: high (support 1, confidence 100%)
    """
    return to_text(_unpack(model, feature_names, class_names, max_depth))


def export_rules(
    model: BaseEstimator,
    *,
    feature_names: Names = None,
    class_names: Names = None,
    max_depth: int | None = None,
) -> str:
    """Show a tree as one rule for each leaf, with the conditions on each column merged.

    After them come the rules for rows that match no branch, so that every possible input matches
    exactly one rule.

    Parameters
    ----------
    model, feature_names, class_names
        As for :func:`export_text`.
    max_depth : int or None, default=None
        Cut the tree at this depth, and mark each rule that stands for a subtree.

    Returns
    -------
    str
        A line for each rule, with its class, support and confidence as in :func:`export_text`.

    Examples
    --------
    >>> from skmini.tree import ID3Classifier, export_rules
    >>> model = ID3Classifier().fit([[1], [2], [3]], ["no", "yes", "no"])
    >>> print(export_rules(model, feature_names=["size"]))
    if size <= 1.5 then no (support 1, confidence 100%)
    if 1.5 < size <= 2.5 then yes (support 1, confidence 100%)
    if size > 2.5 then no (support 1, confidence 100%)
    if size is missing then no (matches no branch; 66.7% of the 3 rows at this split)
    """
    return "\n".join(_unpack(model, feature_names, class_names, max_depth).rules())


def export_table(
    model: BaseEstimator,
    *,
    feature_names: Names = None,
    class_names: Names = None,
    max_depth: int | None = None,
) -> dict[str, np.ndarray]:
    """Return the rules of :func:`export_rules` as columns, for a data frame or a spreadsheet.

    Every possible input matches exactly one rule.

    Parameters
    ----------
    model, feature_names, class_names
        As for :func:`export_text`.
    max_depth : int or None, default=None
        Cut the tree at this depth.

    Returns
    -------
    dict of ndarray of shape (n_rules,)
        ``leaf`` is the node, as in ``model.apply``; ``rule`` its conditions; ``prediction`` its
        class; and ``probability`` what ``predict_proba`` gives that class. ``rows`` counts the
        training rows that match, and ``share_<class>`` is each class's share of them. Where none
        matches, the shares are those of all the rows that reached the node.

    Examples
    --------
    >>> from skmini.tree import ID3Classifier, export_table
    >>> model = ID3Classifier().fit([[1], [2], [4]], ["low", "low", "high"])
    >>> table = export_table(model, feature_names=["size"])
    >>> table["rule"].tolist(), table["rows"].tolist()
    (['size <= 3', 'size > 3', 'size is missing'], [2, 1, 0])
    """
    formatter = _unpack(model, feature_names, class_names, max_depth)
    if class_names is None:
        return to_table(formatter, formatter.description.classes)
    return to_table(formatter, np.array(formatter.class_names, object))


def export_sql(
    model: BaseEstimator,
    table: str | Sequence[str],
    dialect: str = "sqlite",
    *,
    feature_names: Names = None,
    class_names: Names = None,
    pos_label: Any = None,
) -> str:
    """Return a query that gives each row of a table what ``predict`` would. This needs sqlglot.

    Parameters
    ----------
    model, class_names
        As for :func:`export_text`. A pipeline's steps must not change the columns that the tree
        tests, since the query does not repeat those steps.
    table : str or tuple of str
        The table or view, such as ``"customers"`` or ``"sales.customers"``. The parts of a tuple
        may hold dots themselves.
    dialect : str, default="sqlite"
        ``"sqlite"``, ``"duckdb"``, ``"postgres"``, or another of sqlglot's dialects.
    feature_names : list of str or dict, default=None
        The names of the table's columns, if they are not those seen in fit.
    pos_label : class label, default=None
        The class whose probability is wanted. By default, each row's predicted class.

    Returns
    -------
    str
        A ``SELECT`` of the table's columns with ``prediction``, ``probability`` and ``leaf``, the
        node that ``model.apply`` gives.

    Examples
    --------
    >>> import sqlite3
    >>> from skmini.tree import ID3Classifier, export_sql
    >>> model = ID3Classifier().fit([["red"], ["green"]], ["stop", "go"])
    >>> database = sqlite3.connect(":memory:")
    >>> _ = database.execute("CREATE TABLE lights AS SELECT 'Red' AS colour")
    >>> database.execute(export_sql(model, "lights", feature_names=["colour"])).fetchall()
    [('Red', 'stop', 1.0, 2)]
    >>> database.close()
    """
    from skmini.tree._export.sql import to_sql

    parts = table.split(".") if isinstance(table, str) else table
    if not (isinstance(parts, Sequence) and parts and all(isinstance(p, str) and p for p in parts)):
        raise ValueError(f"table must be a name, or a tuple of names; got {table!r}.")
    description, computed, path = unwrap(model)
    if tested := computed.intersection(description.tree.column.tolist()):
        raise ValueError(
            f"The tree tests {description.names()[min(tested)]!r}, which the pipeline computes. "
            "Fit the tree without that step, as it needs no encoder, imputer or scaler. Or put "
            f"the transformed columns in the table, and pass {path} with their feature_names."
        )
    labels = list(description.classes)
    if pos_label is not None and pos_label not in labels:
        raise ValueError(f"pos_label must be one of {description.classes}; got {pos_label!r}.")
    class_ = None if pos_label is None else labels.index(pos_label)
    return to_sql(Formatter(description, feature_names, class_names), parts, dialect, class_)


def export_dict(
    model: BaseEstimator,
    *,
    feature_names: Names = None,
    class_names: Names = None,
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
        the pairs of class and rows. One that is split has ``feature``, ``gain`` and ``branches``;
        one that is cut has ``hidden_leaves``. A branch has its ``node``, its ``text``, whether it
        takes ``missing`` cells, and one of ``values``, ``at_most`` and ``above``, or for dates and
        times, as text, ``below`` and ``at_least``. Where a split only asks whether a number is
        missing, ``at_most`` is None and ``values`` is empty.
        JSON has no infinity, so such a category is the text ``"Infinity"`` or ``"-Infinity"``.

    Examples
    --------
    >>> from skmini.tree import ID3Classifier, export_dict
    >>> model = ID3Classifier().fit([["red"], ["green"]], ["stop", "go"])
    >>> export_dict(model)["nodes"][0]["branches"][0]
    {'node': 1, 'text': 'x0 = green', 'missing': False, 'values': ['green']}
    """
    return to_dict(_unpack(model, feature_names, class_names, max_depth))


def export_graphviz(
    model: BaseEstimator,
    *,
    feature_names: Names = None,
    class_names: Names = None,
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
    formatter = _unpack(model, feature_names, class_names, max_depth, is_picture=True)
    return to_dot(make_picture(formatter), fit_slide=max_depth == "auto")


def plot_tree(
    model: BaseEstimator,
    *,
    feature_names: Names = None,
    class_names: Names = None,
    max_depth: int | str | None = "auto",
    ax: "Axes | None" = None,
    fontsize: float | None = None,
) -> "Axes":
    """Draw a tree, with room for every box and label. This needs matplotlib.

    Every box shows its training rows and each class's share of them, or with two classes the rate
    of one. A caption names the target and tells how to read the picture.

    Parameters
    ----------
    model, feature_names, class_names
        As for :func:`export_text`.
    max_depth : int, "auto" or None, default="auto"
        Cut the tree at this depth, with a dashed box for each cut. ``"auto"`` shows up to 16
        leaves, or the most informative 12 of a larger tree. None shows all of it.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. By default, in a new figure of the tree's own size.
    fontsize : float, default=None
        The size of the text in points, reduced if the tree would not fit in ``ax``. By default 12,
        or as much less as makes a new figure fit a landscape slide.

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

    if fontsize is not None:
        check_number(fontsize, "fontsize", minimum=1)
    formatter = _unpack(model, feature_names, class_names, max_depth, is_picture=True)
    return draw(make_picture(formatter), ax, fontsize)


def _unpack(
    model: BaseEstimator,
    feature_names: Names,
    class_names: Names,
    max_depth: Any,
    is_picture: bool = False,
) -> Formatter:
    description = unwrap(model).description
    if is_picture and isinstance(max_depth, str):
        if max_depth != "auto":
            raise ValueError(
                f"max_depth must be a whole number, 'auto' or None; got {max_depth!r}."
            )
        is_open = open_for_slide(description.tree)
    else:
        check_count(max_depth, "max_depth", 0, optional=True)
        is_open = description.tree.depth < (np.inf if max_depth is None else max_depth)
    return Formatter(description, feature_names, class_names, is_open)
