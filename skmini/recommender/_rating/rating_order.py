"""Lists items in the textbook order: by predicted rating."""

import numpy as np

from skmini._core.jit import kernel
from skmini._core.parallel import Executor
from skmini.recommender._primitives.queries import (
    Candidates,
    Queries,
    TopLists,
    chunk_size,
    history_span,
    make_top_lists,
)
from skmini.recommender._primitives.top_k import (
    TopK,
    make_top_k,
    select_best,
    sort_best,
    with_padding,
)
from skmini.recommender._rating.predictor import Profiles, RatingPredictor

_STEPS_PER_PAIR = 2000  # overstated, so that a chunk is small enough to stay in the cache


def list_by_rating(
    predictor: RatingPredictor,
    profiles: Profiles,
    rows: np.ndarray,
    n: int,
    candidates: Candidates,
    executor: Executor,
) -> TopLists:
    """List up to `n` candidates for each row. A user without a history gets the popular ones."""
    items = np.sort(candidates.popular).astype(np.int32)
    lists = make_top_lists(len(rows), max(1, min(n, len(items))))
    places = np.full(len(candidates.scales), -1, np.int32)
    places[items] = np.arange(len(items))
    popular, all_ids = places[candidates.popular], np.arange(len(items), dtype=np.uint32)
    seen_places = places if candidates.exclude_seen else np.full_like(places, -1)

    def work(start: int, stop: int, thread: int) -> None:
        part, shape = rows[start:stop], (stop - start, len(items))
        pairs = part.repeat(len(items)), np.tile(items, len(part))
        ratings, _, is_backed = predictor.predict(profiles, *pairs, Executor(1))
        _list_highest(
            profiles.queries(part),
            with_padding(ratings.reshape(shape)),
            is_backed.reshape(shape),
            items,
            seen_places,
            popular,
            all_ids,
            make_top_k(len(items)),
            lists.part(start, stop),
        )

    steps = predictor.steps_per_query + _STEPS_PER_PAIR * len(items)
    executor.map(work, len(rows), chunk_size(len(rows), steps, executor), "Ranking")
    return lists


@kernel
def _list_highest(
    queries: Queries,
    ratings: np.ndarray,
    is_backed: np.ndarray,
    items: np.ndarray,
    seen_places: np.ndarray,
    popular: np.ndarray,
    all_ids: np.ndarray,
    best: TopK,
    lists: TopLists,
) -> None:
    """Fill the lists from queries × candidates of ratings, whose columns stand for `items`.

    `seen_places` has the column to skip for each item of a history, or -1. `popular` orders the
    columns by popularity, and `all_ids` counts them.
    """
    n = min(lists.items.shape[1], len(items))
    for query in range(len(queries.rows)):
        start, stop = history_span(queries, query)
        for entry in range(start, stop):
            place = seen_places[queries.histories.indices[entry]]
            if place >= 0:
                ratings[query, place] = -np.inf
        if start < stop:
            size = select_best(ratings[query], all_ids, len(items), n, -np.inf, best)
            sort_best(best, size)
        else:
            size = n
            for at in range(size):
                best.ids[at] = popular[at]
        lists.sizes[query] = size
        for at in range(size):
            place = best.ids[at]
            lists.items[query, at], lists.scores[query, at] = items[place], ratings[query, place]
            lists.is_fallback[query, at] = not is_backed[query, place]
