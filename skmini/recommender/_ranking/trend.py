"""Measures which items are rising: how their share of the latest events compares with the usual."""

from typing import NamedTuple

import numpy as np

from skmini._core.jit import kernel
from skmini.recommender._data.interactions import Interactions
from skmini.recommender._primitives.queries import Queries, history_span

_HALF_LIFE_SHARE = 0.02  # the half-life is the time that this share of the events took
_FEWEST_IN_HALF_LIFE = 50  # events, or a quarter of a shorter log
_N_HALF_LIVES = 10  # older events are left out
_MOST_REPEATS = 10  # a larger count is more likely a quantity than so many events
_PRIOR = 20.0  # as if each item had so many more events, at a steady rate


class Trend(NamedTuple):
    """The latest events of a log."""

    totals: np.ndarray  # by item, of all events
    counts: np.ndarray  # by item, each event faded by its age
    ratios: np.ndarray  # by item: its share of those counts over its share of all events
    now: float
    horizon: float  # the time that the latest events span


def measure_trend(interactions: Interactions, is_implicit: bool) -> Trend:
    """Return the trend of at least one interaction, with times."""
    (_, items, values, n_items), times = interactions
    assert times is not None
    # A pair has only its latest time, so an item that is bought again and again would always
    # seem to be rising if its repeats were not counted here.
    repeats = np.clip(values, 1, _MOST_REPEATS) if is_implicit and values.max() > 1 else None
    totals, n = np.bincount(items, repeats, n_items), len(times)
    n_half = max(int(_HALF_LIFE_SHARE * n), min(_FEWEST_IN_HALF_LIFE, n // 4), 1)
    start = kth_latest(times, _N_HALF_LIVES * n_half)
    recent = np.flatnonzero(times >= start)
    items, times = items[recent], times[recent]
    now = times.max()
    half_life = now - kth_latest(times, n_half + 1)
    with np.errstate(over="ignore"):
        weights = np.exp2((times - now) / half_life) if half_life else times == now
    counts = np.bincount(items, weights, n_items)
    ratios = (counts * (totals.sum() / counts.sum()) + _PRIOR) / (totals + _PRIOR)
    return Trend(totals, counts, ratios, now, now - start)


def kth_latest(times: np.ndarray, k: int) -> float:
    """Return the `k`-th latest time, or the earliest if there are fewer."""
    at = max(len(times) - k, 0)
    return np.partition(times, at)[at]


@kernel
def measure_freshness(
    queries: Queries, times: np.ndarray, now: float, horizon: float, least: float, out: np.ndarray
) -> None:
    """Write how much the trend counts for each query.

    That falls from 1 to `least` as the time since the query's latest event passes the horizon.
    """
    for query in range(len(out)):
        start, stop = history_span(queries, query)
        absence = np.inf
        for entry in range(start, stop):
            absence = min(absence, max(now - times[entry], 0.0))
        fading = 1 / (1 + (absence / horizon) ** 3) if absence < 1e9 * horizon else absence == 0
        out[query] = least + (1 - least) * fading
