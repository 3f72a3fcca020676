"""Plots the results of `KNNClassifierCV`."""

from typing import TYPE_CHECKING

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skmini.neighbors._cv import KNNClassifierCV

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_k_scores(model: KNNClassifierCV, *, ax: "Axes | None" = None) -> "Axes":
    """Plot the cross-validated score against k, with a line for each weighting.

    With several folds, a band shows one standard deviation either way. Needs matplotlib.

    Parameters
    ----------
    model : KNNClassifierCV
        A fitted model.
    ax : matplotlib.axes.Axes, default=None
        Where to draw; by default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The plot.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skmini.neighbors import KNNClassifierCV, plot_k_scores
    >>> ax = plot_k_scores(KNNClassifierCV().fit(*load_iris(return_X_y=True)))
    >>> ax.get_ylabel()
    'accuracy'
    """
    if not isinstance(model, KNNClassifierCV):
        raise TypeError(f"plot_k_scores takes a KNNClassifierCV; got {type(model).__name__}.")
    check_is_fitted(model)
    import matplotlib.pyplot as plt

    if ax is None:
        _, ax = plt.subplots(layout="constrained")
    results, handles, names = model.cv_results_, [], []
    for weights in dict.fromkeys(results["param_weights"]):
        (rows,) = np.nonzero([each == weights for each in results["param_weights"]])
        rows = rows[results["param_n_neighbors"][rows].argsort()]
        k, mean, spread = (
            results[key][rows] for key in ("param_n_neighbors", "mean_test_score", "std_test_score")
        )
        handles += ax.plot(k, mean, marker=".")
        names.append(getattr(weights, "__name__", str(weights or "uniform")))
        if model.n_splits_ > 1:
            color = handles[-1].get_color()
            ax.fill_between(k, mean - spread, mean + spread, color=color, alpha=0.15, linewidth=0)

    best_k = model.best_params_["n_neighbors"]
    handles += ax.plot(best_k, model.best_score_, "o", color="black", fillstyle="none", ms=11)
    for text in ax.legend(handles, [*names, f"best: k = {best_k}"]).get_texts():
        text.set_parse_math(False)
    scoring = model.scoring or "accuracy"
    ax.set(xlabel="k (n_neighbors)", ylabel=scoring if isinstance(scoring, str) else "score")
    ax.locator_params(axis="x", integer=True)
    return ax
