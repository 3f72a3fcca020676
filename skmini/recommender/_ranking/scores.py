"""Sums a neighbourhood's preferences into the relevance of items, and lists the best."""

from typing import NamedTuple

import numpy as np

from skmini._core.csr import CSR
from skmini._core.jit import kernel, signed, subroutine
from skmini.recommender._data.interactions import row_size
from skmini.recommender._primitives.accumulator import (
    Accumulator,
    add_one,
    clear_accumulator,
    take_best,
)
from skmini.recommender._primitives.lists import TopLists, fill_history
from skmini.recommender._primitives.products import FULL, Vectors, add_product
from skmini.recommender._primitives.queries import Queries, Targets, history_span
from skmini.recommender._primitives.top_k import sort_best
from skmini.recommender._ranking.sequences import (
    Anchors,
    SequenceIndex,
    Sequences,
    add_all_next_items,
    add_next_items,
    find_anchors,
)
from skmini.recommender._ranking.trend import TimeWeights
from skmini.recommender._similarity.overlap import Neighborhoods


class Terms(NamedTuple):
    """What some queries' relevances are summed from."""

    by_user: CSR  # all preferences
    own_items: Vectors
    found: Neighborhoods
    products: np.ndarray  # see `add_product`
    time_weights: TimeWeights


class TimeTerms(NamedTuple):
    """What the terms that depend on times are summed from."""

    queries: Queries
    own_sequences: Sequences
    sequences: SequenceIndex
    repeat_weight: float
    repeat_scales: np.ndarray  # by item
    popular_items: np.ndarray  # those with a share
    popular_shares: np.ndarray  # by item
    rises: np.ndarray  # by item: the trend's whole factor
    anchors: Anchors


class ItemScales(NamedTuple):
    """An item's sum is multiplied by `scales + boosts * the query's weight of the trend`."""

    scales: np.ndarray
    boosts: np.ndarray
    popular: np.ndarray  # the items that may be listed, the most popular first


@kernel
def list_best_items(
    terms: Terms,
    times: TimeTerms | None,
    items: ItemScales,
    seen: Queries,
    excluded: Queries,
    space: Accumulator,
    lists: TopLists,
) -> None:
    """Fill each query's list with the most relevant items, and then with popular ones."""
    n, sums, best, zero = lists.items.shape[1], space.sums, space.best, np.float64(0)
    for query in range(len(lists.sizes)):
        n_touched = _sum_terms(terms, times, query, space)
        for history in (seen, excluded):
            fill_history(history, query, sums, zero)
        trend = terms.time_weights.trend[query]
        size = take_best(space, n_touched, items.scales, items.boosts, trend, n)
        sort_best(best, size)
        for at in range(size):
            lists.items[query, at] = best.ids[at]
            lists.scores[query, at] = best.scores[at] * (terms.found.neighbors.units[query] / FULL)
        lists.sizes[query] = size
        if size < n:  # the sums serve to mark the items to pass over
            for mark in (zero + 1, zero):
                for history in (seen, excluded):
                    fill_history(history, query, sums, mark)
                for at in range(size):
                    sums[best.ids[at]] = mark
                if mark:
                    _add_popular(items.popular, sums, lists, query)


@kernel
def score_items(
    terms: Terms,
    times: TimeTerms | None,
    items: ItemScales,
    targets: Targets,
    space: Accumulator,
    scores: np.ndarray,
) -> None:
    """Write the relevance of each known target at its place."""
    for query in range(len(terms.own_items.sizes)):
        n_touched = _sum_terms(terms, times, query, space)
        unit = terms.found.neighbors.units[query] / FULL
        for target in range(targets.starts[query], targets.starts[query + 1]):
            place = targets.places[target]
            item = targets.items[place]
            if item >= 0:
                scale = items.scales[item] + terms.time_weights.trend[query] * items.boosts[item]
                scores[place] = space.sums[item] * scale * unit
        clear_accumulator(space, n_touched)


@kernel
def list_time_terms(
    terms: Terms,
    times: TimeTerms,
    items: np.ndarray,
    sums: np.ndarray,
    by_anchor: np.ndarray,
    repeats: np.ndarray,
    popularity: np.ndarray,
) -> int:
    """Write what each anchor of the only query adds to the sums of `items`; return their number.

    Also writes the `repeats` that each of its own items gets, and the `popularity` that each of
    `items` does. `sums` is 0 before and after.
    """
    query, index = signed(0), times.sequences
    total = _total_weight(terms, query)
    _weigh_repeats(terms, times, query, total, repeats)
    for at in range(len(items)):
        popularity[at] = _popularity(terms, times, query, total, items[at])
    n, sequence_total = _find_anchors(terms, times, query), terms.time_weights.sequence[0] * total
    for anchor in range(n):
        start, stop = add_next_items(index, times.anchors, anchor, sequence_total, sums)
        for at in range(len(items)):
            by_anchor[anchor, at] = sums[items[at]]
        for entry in range(start, stop):
            sums[index.sequences.items[entry]] = 0
    return n


@subroutine
def _sum_terms(terms: Terms, times: TimeTerms | None, query: int, space: Accumulator) -> int:
    """Put a query's sums by item in `space`, in its integer units; return the number touched."""
    n_touched = add_product(terms.by_user, terms.found.neighbors, query, terms.products, space)
    if times is not None:
        total = _total_weight(terms, query)
        sequence_total = terms.time_weights.sequence[query] * total
        if sequence_total:
            n = _find_anchors(terms, times, query)
            add_all_next_items(times.sequences, times.anchors, n, sequence_total, space.sums)
        if terms.time_weights.popularity[query]:
            for item in times.popular_items:
                amount = _popularity(terms, times, query, total, item)
                n_touched = add_one(space, n_touched, item, amount)
        if times.repeat_weight:
            _weigh_repeats(terms, times, query, total, space.scores)
            for at in range(terms.own_items.sizes[query]):
                item = terms.own_items.indices[query, at]
                n_touched = add_one(space, n_touched, item, space.scores[at])
    return n_touched


@subroutine
def _total_weight(terms: Terms, query: int) -> float:
    """Return the sum of positive weight × size of history over the neighbours, or 1 for none."""
    neighbors, total = terms.found.neighbors, 0
    for at in range(neighbors.sizes[query]):
        size = row_size(terms.by_user, neighbors.indices[query, at])
        total += max(signed(neighbors.weights[query, at]), 0) * size
    return np.float64(max(total, 1))


@subroutine
def _popularity(terms: Terms, times: TimeTerms, query: int, total: float, item: int) -> float:
    """Return what an item gets for being popular lately. Without neighbours, it is a fallback."""
    if not terms.found.neighbors.sizes[query]:
        return 0.0
    # The share is already that of now, so this undoes the trend's factor on the whole sum.
    rise = max(1 + terms.time_weights.trend[query] * (times.rises[item] - 1), 1e-9)
    return terms.time_weights.popularity[query] * total * FULL * times.popular_shares[item] / rise


@subroutine
def _find_anchors(terms: Terms, times: TimeTerms, query: int) -> int:
    start, stop = history_span(times.queries, query)
    index, own, penalty = times.sequences, times.own_sequences, terms.time_weights.time_penalty
    return find_anchors(index, own, start, stop, terms.found, query, penalty[query], times.anchors)


@subroutine
def _weigh_repeats(
    terms: Terms, times: TimeTerms, query: int, total: float, repeats: np.ndarray
) -> None:
    """Share `repeat_weight` times the other terms among a query's items, by weight × count."""
    start, stop = history_span(times.queries, query)
    own_total = 0.0
    for at in range(stop - start):
        repeats[at] = terms.own_items.weights[query, at] * times.queries.histories.data[start + at]
        own_total += repeats[at]
    shared = times.repeat_weight * (1 + terms.time_weights.sequence[query]) * total * FULL
    for at in range(stop - start):
        scale = times.repeat_scales[terms.own_items.indices[query, at]]
        repeats[at] = repeats[at] / own_total * shared * scale if own_total > 0 else 0.0


@subroutine
def _add_popular(popular: np.ndarray, marks: np.ndarray, lists: TopLists, query: int) -> None:
    """Lengthen one list with the popular items that are not marked."""
    size = lists.sizes[query]
    for item in popular:
        if size == lists.items.shape[1]:
            break
        if not marks[item]:
            lists.items[query, size], lists.is_fallback[query, size] = item, True
            size += 1
    lists.sizes[query] = size
