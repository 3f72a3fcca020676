"""Lists a user's neighbours, and splits a relevance or a predicted rating into its parts."""

from typing import Any, NamedTuple

import numpy as np

from skmini._core.csr import row_span
from skmini._core.data.encoding import Vocabulary
from skmini.recommender._data.ids import Ids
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
    popularity: np.ndarray  # by item


def list_neighbors(model: Model, ids: Ids, user: Any, n: int, rank_by: str) -> Columns:
    """Return the `n` most similar users to one, with ties by id."""
    history, row, _ = ids.read_users(user)
    _require_one(row, "user")
    if rank_by == "relevance":
        users, similarities, weights, *_ = _split(model, model.histories(history), row, row[:0])
    else:
        similarities = model.predictor.similarities(model.profiles(history), row)
        users = np.flatnonzero(similarities)
        similarities = weights = similarities[users]
    order = (-similarities).argsort(kind="stable")[:n]
    user_ids = ids.users.values[users[order]]
    return {"user": user_ids, "similarity": similarities[order], "weight": weights[order]}


def explain_by_user(model: Model, ids: Ids, user: Any, item: Any, rank_by: str) -> Columns:
    """Split one pair's score among the neighbours."""
    (history, row, _), (column, _) = ids.read_users(user), ids.read_named_items(item)
    _require_one(row, "user", " To explain many pairs, pass by='item'.")
    _require_one(column, "item", " To explain many pairs, pass by='item'.")
    explain = _explain_relevance if rank_by == "relevance" else _explain_rating
    parts = explain(model, history, row, column)
    return parts | {"user": _decode(ids.users, parts["user"])}


def explain_by_item(model: Model, ids: Ids, user: Any, item: Any, rank_by: str) -> Columns:
    """Share each pair's score among its user's own items.

    For a rating, "source" tells those rows from the baseline's and the clipping's.
    """
    new_users, rows, user_ids = ids.read_users(user)
    items, item_ids = ids.read_named_items(item)
    if len(rows) != len(items) and 1 not in (len(rows), len(items)):
        raise ValueError(f"Cannot pair {len(rows)} users with {len(items)} items.")
    rows, items, user_ids, item_ids = map(
        np.array, np.broadcast_arrays(rows, items, user_ids, item_ids)
    )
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
        "user": user_ids[pairs[order]],
        "item": item_ids[pairs[order]],
        "because": _decode(ids.items, because[order]),
        "contribution": contributions[order],
    }
    if rank_by == "rating":
        sources = np.array(["clipping", "baseline", "item"], object)
        columns["source"] = sources[np.minimum(because[order], 0) + 2]
    return columns


def _explain_relevance(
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
        columns = _append_row(
            columns,
            user=row[0] if history is None else -1,
            rating=histories.interactions.matrix.data[entry],
            liking=histories.preferences.data[entry] / FULL,
            contribution=parts.repeats[0],
        )
    if parts.popularity[0]:
        columns = _append_row(columns, user=-1, contribution=parts.popularity[0])
    return _largest_first(**columns)


def _split(model: Model, histories: Histories, row: np.ndarray, items: np.ndarray) -> _Relevances:
    """Return the parts of the relevances of some items to the only row."""
    ranker, by_user, known = model.ranker, model.index.by_user, np.maximum(items, 0)
    by_anchor, (repeats, popularity) = np.empty((0, len(items))), np.zeros((2, len(items)))
    anchor_users = anchor_items = np.empty(0, np.uint32)
    with ranker.workspaces.borrow() as space:
        terms, times = ranker.find_terms(histories, row, space)
        own_items, own_weights = terms.own_items.entries(0)
        if times is not None and len(items):
            anchors, sums = times.anchors, space.to_items.accumulator.sums
            by_anchor, by_own = np.empty((len(anchors.users), len(items))), np.empty(len(own_items))
            n = list_time_terms(terms, times, known, sums, by_anchor, by_own, popularity)
            by_anchor, repeats = by_anchor[:n], by_own @ (own_items[:, None] == items)
            anchor_users, anchor_items = anchors.users[:n].copy(), anchors.items[:n].copy()
    users, weights = terms.found.neighbors.entries(0)
    order = users.argsort()
    users, weights = users[order].astype(np.intp), weights[order]
    similarities = terms.found.similarities(terms.own_items.sizes)[0, order]
    entries, is_stored = find_entries(by_user, users.repeat(len(items)), np.tile(known, len(users)))
    preferences = np.zeros((len(users), len(items)))
    preferences.flat[is_stored] = by_user.data[entries[is_stored]] / FULL
    scales = ranker.items.scales[known] + terms.time_weights.trend[0] * ranker.items.boosts[known]
    scales[items < 0] = 0
    units = scales * (terms.found.neighbors.units[0] / FULL)
    return _Relevances(
        users,
        similarities,
        weights,
        own_items,
        own_weights,
        by_neighbor=weights[:, None] * preferences * scales,
        by_anchor=by_anchor * units,
        anchor_users=anchor_users,
        anchor_items=anchor_items,
        repeats=repeats * units,
        popularity=popularity * units,
    )


def _share_relevances(
    model: Model, histories: Histories, row: np.ndarray, items: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return a row's own items, and own items × `items` of their shares of the relevances.

    A neighbour's part goes to the items that made them similar, and an anchor's to its own item.
    The part of popularity, which grows with the neighbours' weights, goes to all the liked items.
    """
    parts = _split(model, histories, row, items)
    shared = model.index.by_user.take(parts.users).to_scipy()[:, parts.own_items]
    overlaps = shared @ parts.own_weights
    shares = parts.own_weights[:, None] * (shared.T @ (parts.by_neighbor / overlaps[:, None]))
    np.add.at(shares, parts.own_items.searchsorted(parts.anchor_items), parts.by_anchor)
    if parts.popularity.any():
        liked = np.maximum(parts.own_weights, 0)
        shares += np.outer(liked / liked.sum(), parts.popularity)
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


def _explain_rating(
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
    columns = {"source": np.full(len(entries), "neighbor", object), **neighbors}
    columns = _append_row(columns, source="baseline", user=-1, contribution=terms.base)
    if terms.clipping:
        columns = _append_row(columns, source="clipping", user=-1, contribution=terms.clipping)
    return columns


def _append_row(columns: Columns, **cells: Any) -> Columns:
    """Return the columns with one more row, which has NaN where no cell is given."""
    return {name: np.append(column, cells.get(name, np.nan)) for name, column in columns.items()}


def _largest_first(**columns: np.ndarray) -> Columns:
    """Reorder columns that are sorted by user."""
    order = (-np.abs(columns["contribution"])).argsort(kind="stable")
    return {name: cells[order] for name, cells in columns.items()}


def _require_one(codes: np.ndarray, kind: str, advice: str = "") -> None:
    if len(codes) != 1:
        raise ValueError(f"Expected one {kind}; got {len(codes)}.{advice}")


def _decode(known: Vocabulary, codes: np.ndarray) -> np.ndarray:
    """Return the ids of some codes, with None for a negative one."""
    ids = known.values[np.maximum(codes, 0)]
    return ids if (codes >= 0).all() else np.where(codes >= 0, ids.astype(object), np.array(None))
