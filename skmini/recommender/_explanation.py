"""Lists a user's neighbours, and what each adds to a relevance or a predicted rating.

The column "user" holds user numbers, which the estimator turns into ids.
"""

import numpy as np
from scipy.sparse import csr_array

from skmini.recommender._model import Model

Columns = dict[str, np.ndarray]


def list_neighbors(
    model: Model, history: csr_array | None, rows: np.ndarray, n: int, rank_by: str
) -> Columns:
    """Return the `n` most similar users to the only row, with ties by id."""
    if rank_by == "relevance":
        users, similarities, weights = model.ranker.neighbors(model.queries(history, rows))
    else:
        similarities = model.predictor.similarities(model.predictor.profiles(history), rows[0])
        users = np.flatnonzero(similarities)
        similarities = weights = similarities[users]
    order = np.lexsort((users, -similarities))[:n]
    return {"user": users[order], "similarity": similarities[order], "weight": weights[order]}


def explain_relevance(
    model: Model, history: csr_array | None, rows: np.ndarray, item: int
) -> Columns:
    """Return the neighbours who chose an item. The contributions add up to its relevance."""
    users, similarities, weights = model.ranker.neighbors(model.queries(history, rows))
    choosers, likings, discount = model.ranker.opinions(max(item, 0))
    users, among_neighbors, among_choosers = np.intersect1d(
        users if item >= 0 else users[:0], choosers, assume_unique=True, return_indices=True
    )
    weights, likings = weights[among_neighbors], likings[among_choosers]
    return _largest_first(
        user=users,
        similarity=similarities[among_neighbors],
        weight=weights,
        rating=_ratings_of(model.ratings, users, item),
        liking=likings,
        contribution=weights * likings * discount,
    )


def explain_rating(
    model: Model, history: csr_array | None, rows: np.ndarray, item: int
) -> tuple[Columns, dict[str, float]]:
    """Return the neighbours who rated an item, and the other terms of the prediction by name."""
    evidence = model.predictor.explain(model.predictor.profiles(history), rows[0], item)
    terms = {"baseline": evidence.base}
    if evidence.clipping:
        terms["clipping"] = evidence.clipping
    neighbors = _largest_first(
        user=evidence.users,
        similarity=evidence.similarities,
        weight=evidence.weights,
        rating=_ratings_of(model.ratings, evidence.users, item),
        contribution=evidence.contributions,
    )
    return neighbors, terms


def add_terms(neighbors: Columns, terms: dict[str, float]) -> Columns:
    """Append a row for each term that is no neighbour's, and say in "source" which is which."""
    blanks = np.full(len(terms), np.nan)
    added = {"user": np.full(len(terms), None), "contribution": np.array(list(terms.values()))}
    sources = ["neighbor"] * len(neighbors["user"]) + list(terms)
    joined = {
        name: np.concatenate([cells, added.get(name, blanks)]) for name, cells in neighbors.items()
    }
    return {"source": np.array(sources, dtype=object), **joined}


def _ratings_of(ratings: csr_array, users: np.ndarray, item: int) -> np.ndarray:
    return ratings[users, np.full(len(users), item)] if len(users) else np.empty(0)


def _largest_first(**columns: np.ndarray) -> Columns:
    order = np.lexsort((columns["user"], -np.abs(columns["contribution"])))
    return {name: cells[order] for name, cells in columns.items()}
