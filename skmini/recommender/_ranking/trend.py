"""Measures which items are rising: how their share of the latest events compares with the usual."""

from typing import NamedTuple

import numpy as np

from skmini._core.jit import kernel
from skmini.recommender._data.interactions import Interactions
from skmini.recommender._primitives.queries import Queries, history_span

_HALF_LIFE_SHARE = 0.025  # the half-life is the time that this share of the events took
_FEWEST_IN_HALF_LIFE = 50  # events, or a quarter of a shorter log
_N_HALF_LIVES = 8  # older events are left out
_MOST_REPEATS = 10  # a larger count is more likely a quantity than so many events
_PRIOR = 20.0  # as if each item had this many more events, at a steady rate
_SESSION, _LONG_ABSENCE = 0.001, 0.65  # in horizons
_TIME_PENALTY = 2.5  # for each horizon, where order matters most
_FADING = 20  # after a break, the sequence weight is at most this over the length of the history


class Trend(NamedTuple):
    """The latest events of a log."""

    totals: np.ndarray  # by item, of all events
    ratios: np.ndarray  # by item: its share of the events, faded by age, over its share of all
    counts: np.ndarray  # by item, of events that fade twice as fast: what is popular lately
    now: float
    horizon: float  # the time that the latest events span

    def concentration(self) -> float:
        """Return the chance that two of the latest events are of the same item."""
        # Less each event with itself: the squares of fading weights add up to half their sum.
        return float(self.counts @ (self.counts - 0.5) / self.counts.sum() ** 2)


class TimeWeights(NamedTuple):
    """How much each effect of times counts, by query."""

    trend: np.ndarray  # from 0 to 1
    sequence: np.ndarray
    popularity: np.ndarray
    time_penalty: np.ndarray  # on an anchor, for each unit of time from the query's own event


def measure_trend(interactions: Interactions, is_implicit: bool) -> Trend:
    """Return the trend of at least one interaction, with times."""
    (_, items, values, n_items), times = interactions
    assert times is not None
    # A pair has only its latest time, so an item that is bought again and again would always
    # seem to be rising if its repeats were not counted here.
    repeats = np.clip(values, 1, _MOST_REPEATS) if is_implicit and values.max() > 1 else None
    totals, n = np.bincount(items, repeats, n_items), len(times)
    n_half = max(int(_HALF_LIFE_SHARE * n), min(_FEWEST_IN_HALF_LIFE, n // 4), 1)
    start = kth_highest(times, _N_HALF_LIVES * n_half)
    recent = np.flatnonzero(times >= start)
    items, times = items[recent], times[recent]
    now = times.max()
    half_life = now - kth_highest(times, n_half + 1)
    with np.errstate(over="ignore"):
        weights = np.exp2((times - now) / half_life) if half_life else times == now
    faded = np.bincount(items, weights, n_items)
    ratios = (faded * (totals.sum() / faded.sum()) + _PRIOR) / (totals + _PRIOR)
    return Trend(totals, ratios, np.bincount(items, weights * weights, n_items), now, now - start)


def kth_highest(values: np.ndarray, k: int) -> float:
    """Return the `k`-th highest value, or the lowest if there are fewer."""
    at = max(len(values) - k, 0)
    return np.partition(values, at)[at]


@kernel
def weigh_by_absence(
    queries: Queries, times: np.ndarray, now: float, horizon: float, out: TimeWeights
) -> None:
    """Adjust each query's weights to the time since its latest event, which is first in `times`.

    A user who is still in a session goes on from their latest items. One who is back from a break
    turns to what is popular now. If order matters, the trend says little of one who is long gone.
    """
    for query in range(len(queries.rows)):
        start, stop = history_span(queries, query)
        gap = max(now - times[start], 0.0) if start < stop else 0.0
        absence = gap / horizon if gap < 1e9 * horizon else 1e9 * (gap > 0)
        had_break = absence / (absence + _SESSION)
        is_active = 1 / (1 + (absence / _LONG_ABSENCE) ** 3)
        is_back, weight, size = had_break * is_active, out.sequence[query], stop - start
        least = 1 / (1 + weight**2)
        out.trend[query] = least + (1 - least) * is_active
        out.sequence[query] = weight / (1 + is_back * weight * size / _FADING)
        out.popularity[query] *= had_break / max(size, 1)
        out.time_penalty[query] = (1 - is_back) * (1 - least) * _TIME_PENALTY / (horizon or np.inf)
