"""Lists a user's neighbours, and what each adds to a relevance or a predicted rating.

`rows` and `item` are arrays of one number each. The column "user" holds user numbers, which the
estimator turns into ids.
"""

import numpy as np

from skmini._core.csr import CSR
from skmini.recommender._data.interactions import (
    find_entries,
)
from skmini.recommender._model import Model

Columns = dict[str, np.ndarray]


def list_neighbors(
    model: Model, history: CSR | None, rows: np.ndarray, n: int, rank_by: str
) -> Columns:
    """Return the `n` most similar users to the only row, with ties by id."""
    if rank_by == "relevance":
        users, similarities, weights = model.ranker.neighbors(model.queries(history, rows))
    else:
        similarities = model.predictor.similarities(model.predictor.profiles(history), rows)
        users = np.flatnonzero(similarities)
        similarities = weights = similarities[users]
    order = np.lexsort((users, -similarities))[:n]
    return {"user": users[order], "similarity": similarities[order], "weight": weights[order]}


def explain_relevance(
    model: Model, history: CSR | None, rows: np.ndarray, item: np.ndarray
) -> Columns:
    """Return the neighbours who chose an item. The contributions add up to its relevance."""
    users, similarities, weights = model.ranker.neighbors(model.queries(history, rows))
    item_users, preferences, discount = model.ranker.opinions(item[0])
    users, among_neighbors, among_choosers = np.intersect1d(
        users, item_users, assume_unique=True, return_indices=True
    )
    weights, preferences = weights[among_neighbors], preferences[among_choosers]
    return _largest_first(
        user=users,
        similarity=similarities[among_neighbors],
        weight=weights,
        rating=_ratings_of(model.ratings, users, item),
        liking=preferences,
        contribution=weights * preferences * discount,
    )


def explain_rating(
    model: Model, history: CSR | None, rows: np.ndarray, item: np.ndarray
) -> tuple[Columns, dict[str, float]]:
    """Return the neighbours who rated an item, and the other terms of the prediction by name."""
    parts = model.predictor.explain(model.predictor.profiles(history), rows, item)
    terms = {"baseline": parts.base}
    if parts.clipping:
        terms["clipping"] = parts.clipping
    neighbors = _largest_first(
        user=parts.users,
        similarity=parts.similarities,
        weight=parts.weights,
        rating=_ratings_of(model.ratings, parts.users, item),
        contribution=parts.contributions,
    )
    return neighbors, terms


def add_terms(neighbors: Columns, terms: dict[str, float]) -> Columns:
    """Append a row for each term that is no neighbour's, and say in "source" which is which."""
    counts = [len(neighbors["user"])] + [1] * len(terms)
    blanks = np.array([np.nan] * len(terms))
    added = {"user": np.empty(len(terms), object), "contribution": np.array([*terms.values()])}
    joined = {
        name: np.concatenate([cells, added.get(name, blanks)]) for name, cells in neighbors.items()
    }
    return {"source": np.array(["neighbor", *terms], object).repeat(counts), **joined}


def _ratings_of(ratings: CSR, users: np.ndarray, item: np.ndarray) -> np.ndarray:
    return ratings.data[find_entries(ratings, users, item.repeat(len(users)))[0]]


def _largest_first(**columns: np.ndarray) -> Columns:
    """Reorder columns that are sorted by user."""
    order = (-np.abs(columns["contribution"])).argsort(kind="stable")
    return {name: cells[order] for name, cells in columns.items()}
