"""Lists a user's neighbours, and splits a relevance or a predicted rating into its parts.

The columns "user" and "because" hold numbers, which the estimator turns into ids; -1 is none.
"""

from typing import Any, NamedTuple

import numpy as np

from skmini._core.csr import row_span
from skmini.recommender._data.interactions import Interactions, find_entries
from skmini.recommender._model import Model
from skmini.recommender._primitives.products import FULL
from skmini.recommender._primitives.queries import group_pairs
from skmini.recommender._ranking.preferences import Histories
from skmini.recommender._ranking.scores import list_time_terms
from skmini.recommender._rating.predictor import Profiles

Columns = dict[str, np.ndarray]

_ITEMS_AT_ONCE = 64


class _Relevances(NamedTuple):
    """One user's neighbours, sorted, and the parts of the relevances of some items."""

    users: np.ndarray
    similarities: np.ndarray
    weights: np.ndarray
    own_items: np.ndarray
    own_weights: np.ndarray
    by_neighbor: np.ndarray  # neighbours × items: from weight × preference
    by_anchor: np.ndarray  # anchors × items
    anchor_users: np.ndarray
    anchor_items: np.ndarray
    repeats: np.ndarray  # by item


def list_neighbors(
    model: Model, history: Interactions | None, row: np.ndarray, n: int, rank_by: str
) -> Columns:
    """Return the `n` most similar users to the only row, with ties by id."""
    if rank_by == "relevance":
        users, similarities, weights, *_ = _split(model, model.histories(history), row, row[:0])
    else:
        similarities = model.predictor.similarities(model.profiles(history), row)
        users = np.flatnonzero(similarities)
        similarities = weights = similarities[users]
    order = (-similarities).argsort(kind="stable")[:n]
    return {"user": users[order], "similarity": similarities[order], "weight": weights[order]}


def explain_relevance(
    model: Model, history: Interactions | None, row: np.ndarray, item: np.ndarray
) -> Columns:
    """Return the neighbours who chose an item. The contributions add up to its relevance."""
    histories = model.histories(history)
    parts = _split(model, histories, row, item)
    users, by_user = parts.users, model.index.by_user
    places = users.searchsorted(parts.anchor_users)
    totals = parts.by_neighbor[:, 0] + np.bincount(places, parts.by_anchor[:, 0], len(users))
    entries, has_item = find_entries(by_user, users, item.repeat(len(users)))
    entries = entries[has_item]
    columns = {
        "user": users[has_item],
        "similarity": parts.similarities[has_item],
        "weight": parts.weights[has_item],
        "rating": model.positive.matrix.data[entries],
        "liking": by_user.data[entries] / FULL,
        "contribution": totals[has_item],
    }
    if parts.repeats[0]:  # users who repeat an item are their own neighbours for it
        entry = find_entries(histories.preferences, row, item)[0][0]
        own = histories.interactions.matrix.data[entry], histories.preferences.data[entry] / FULL
        cells = row[0] if history is None else -1, np.nan, np.nan, *own, parts.repeats[0]
        columns = {
            name: np.append(columns[name], cell) for name, cell in zip(columns, cells, strict=True)
        }
    return _largest_first(**columns)


def explain_by_item(
    model: Model, new_users: Interactions | None, rows: np.ndarray, items: np.ndarray, rank_by: str
) -> Columns:
    """Share each pair's score among its user's own items; "pair" is the pair's position.

    For a rating, "source" tells those rows from the baseline's and the clipping's.
    """
    found = [(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0))]
    if rank_by == "relevance":
        histories, (distinct, targets) = model.histories(new_users), group_pairs(rows, items)
        for query in range(len(distinct)):
            row = distinct[query : query + 1]
            places = targets.places[targets.starts[query] : targets.starts[query + 1]]
            for pairs in np.split(places, range(_ITEMS_AT_ONCE, len(places), _ITEMS_AT_ONCE)):
                own_items, shares = _share_relevances(model, histories, row, items[pairs])
                own, target = shares.nonzero()
                found.append((pairs[target], own_items[own], shares[own, target]))
    else:
        profiles = model.profiles(new_users)
        for pair in range(len(rows)):
            because, shares = _share_rating(model, profiles, rows[[pair]], items[[pair]])
            found.append((np.full(len(because), pair), because, shares))
    pairs, because, contributions = map(np.concatenate, zip(*found, strict=True))
    order = np.lexsort((because, -np.abs(contributions), because < 0, pairs))
    columns = {
        "pair": pairs[order],
        "because": because[order],
        "contribution": contributions[order],
    }
    if rank_by == "rating":
        sources = np.array(["clipping", "baseline", "item"], object)
        columns["source"] = sources[np.minimum(columns["because"], 0) + 2]
    return columns


def _split(model: Model, histories: Histories, row: np.ndarray, items: np.ndarray) -> _Relevances:
    """Return the parts of the relevances of some items to the only row."""
    ranker, by_user, known = model.ranker, model.index.by_user, np.maximum(items, 0)
    by_anchor, repeats = np.empty((0, len(items))), np.zeros(len(items))
    anchor_users = anchor_items = np.empty(0, np.uint32)
    with ranker.workspaces.borrow() as space:
        terms, times = ranker.find_terms(histories, row, space)
        own_items, own_weights = terms.own_items.entries(0)
        if times is not None and len(items):
            by_anchor, by_own = (
                np.empty((len(times.anchors.users), len(items))),
                np.empty(len(own_items)),
            )
            sums = space.to_items.accumulator.sums
            n = list_time_terms(terms, times, known, sums, by_anchor, by_own)
            by_anchor, repeats = by_anchor[:n], by_own @ (own_items[:, None] == items)
            anchor_users, anchor_items = (
                times.anchors.users[:n].copy(),
                times.anchors.items[:n].copy(),
            )
    users, weights = terms.found.neighbors.entries(0)
    order = users.argsort()
    users, weights = users[order].astype(np.intp), weights[order]
    similarities = terms.found.similarities(terms.own_items.sizes)[0, order]
    entries, is_stored = find_entries(by_user, users.repeat(len(items)), np.tile(known, len(users)))
    preferences = np.zeros((len(users), len(items)))
    preferences.flat[is_stored] = by_user.data[entries[is_stored]] / FULL
    scales = (ranker.items.scales[known] + terms.freshness[0] * ranker.items.boosts[known]) * (
        items >= 0
    )
    units = scales * (terms.found.neighbors.units[0] / FULL)
    parts = weights[:, None] * preferences * scales, by_anchor * units, anchor_users, anchor_items
    return _Relevances(
        users, similarities, weights, own_items, own_weights, *parts, repeats * units
    )


def _share_relevances(
    model: Model, histories: Histories, row: np.ndarray, items: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return a row's own items, and own items × `items` of their shares of the relevances.

    A neighbour's part goes to the items that made them similar, and an anchor's to its own item.
    """
    parts = _split(model, histories, row, items)
    shared = model.index.by_user.take(parts.users).to_scipy()[:, parts.own_items]
    overlaps = shared @ parts.own_weights
    shares = parts.own_weights[:, None] * (shared.T @ (parts.by_neighbor / overlaps[:, None]))
    np.add.at(shares, parts.own_items.searchsorted(parts.anchor_items), parts.by_anchor)
    return parts.own_items, shares + (parts.own_items[:, None] == items) * parts.repeats


def _share_rating(
    model: Model, profiles: Profiles, row: np.ndarray, item: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the parts of a prediction: a row's own items, then -1 for the base, -2 for clipping.

    A neighbour's part goes to the shared items on which the two agree, or evenly if there are none.
    """
    terms = model.predictor.explain(profiles, row, item)
    entries = slice(*row_span(profiles.residuals, row[0]))
    own_items, own = profiles.residuals.indices[entries], profiles.residuals.data[entries]
    shared = model.profiles(None).residuals.take(terms.users).to_scipy()[:, own_items]
    shared.data = np.maximum(shared.data * own[shared.indices], 1e-250)
    shared.data /= shared.sum(axis=1).repeat(np.diff(shared.indptr))
    shares = np.append(shared.T @ terms.contributions, [terms.base, terms.clipping])
    because = np.append(own_items.astype(np.intp), [-1, -2])
    is_listed = (np.abs(shares) > 1e-200) | (because == -1)
    return because[is_listed], shares[is_listed]


def explain_rating(
    model: Model, history: Interactions | None, row: np.ndarray, item: np.ndarray
) -> Columns:
    """Return the neighbours who rated an item, and then the other terms of the prediction."""
    terms = model.predictor.explain(model.profiles(history), row, item)
    entries, _ = find_entries(model.ratings, terms.users, item.repeat(len(terms.users)))
    neighbors = _largest_first(
        user=terms.users,
        similarity=terms.similarities,
        weight=terms.weights,
        rating=model.ratings.data[entries],
        contribution=terms.contributions,
    )
    others = {"baseline": terms.base} | ({"clipping": terms.clipping} if terms.clipping else {})
    added: dict[str, Any] = {"user": [-1] * len(others), "contribution": [*others.values()]}
    blanks, sources = [np.nan] * len(others), ["neighbor"] * len(entries) + [*others]
    joined = {name: np.append(cells, added.get(name, blanks)) for name, cells in neighbors.items()}
    return {"source": np.array(sources, object), **joined}


def _largest_first(**columns: np.ndarray) -> Columns:
    """Reorder columns that are sorted by user."""
    order = (-np.abs(columns["contribution"])).argsort(kind="stable")
    return {name: cells[order] for name, cells in columns.items()}
