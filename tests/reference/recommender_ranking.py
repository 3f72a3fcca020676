"""Relevance straight from its formulas, on {user: {item: rating}} and {user: {item: time}}."""

import math
from collections import Counter
from statistics import fmean, mean, pstdev

import numpy as np

from tests.reference.recommender import best


def ages(times):
    """1 for the latest item. Items at one time share their mean age."""
    all_times = list(times.values())
    return {
        item: sum(other > time for other in all_times) + (all_times.count(time) + 1) / 2
        for item, time in times.items()
    }


def step_weight(steps):
    if not -8 <= steps <= 16:
        return 0
    skipped = max(abs(steps) - 1, 0)
    return (0.65**skipped + 0.25 * 0.9**skipped) * (1 if steps > 0 else 0.2 if steps else 0.5)


def rounding_step(values):
    """The least power of 2 in whose multiples each value fits 15 bits, and their sum 24."""
    values = np.abs(list(values))
    total = len(values) ** 0.5 * math.hypot(*values)
    least = max(values.max(initial=0) / (2**15 - 1), total / 2**24)
    return 2.0 ** math.frexp(max(least, 2.0**-100))[1]


def rounded(weights):
    step = rounding_step(weights.values())
    return {key: round(weight / step) * step for key, weight in weights.items()}


class Relevance:
    """Relevances under a fitted model's parameters. A user is an id or, if new, a history."""

    def __init__(self, profiles, model, times=None):
        vars(self).update(model.get_params())
        self.model, self.k, self.times = model, model.ranking_neighbors_, times
        self.items = sorted({item for profile in profiles.values() for item in profile})
        self.profiles = {user: self.positive(profile) for user, profile in profiles.items()}
        self.preferences = {user: self.prefer(profile) for user, profile in self.profiles.items()}
        self.popularity = Counter(item for profile in self.profiles.values() for item in profile)
        self.n_users = sum(map(bool, self.profiles.values()))
        ratings = [rating for profile in self.profiles.values() for rating in profile.values()]
        self.mean, self.spread = mean(ratings), pstdev(ratings) or math.inf
        self.faded, self.lately, self.totals = Counter(), Counter(), Counter()
        if model.trend_:
            self.measure_trend()

    def measure_trend(self):
        events = [(self.times[u][i], i) for u, profile in self.profiles.items() for i in profile]
        times, n = sorted((time for time, _ in events), reverse=True), len(events)
        n_half = max(int(0.025 * n), min(50, n // 4), 1)
        self.now, start = times[0], times[min(8 * n_half, n) - 1]
        self.horizon, half_life = self.now - start, self.now - times[min(n_half, n - 1)]
        for profile in self.profiles.values():
            for item, count in profile.items():
                self.totals[item] += min(max(count, 1), 10) if self.feedback == "implicit" else 1
        for time, item in events:
            if time >= start:
                age = self.now - time
                self.faded[item] += 2 ** (-age / half_life) if half_life else age == 0
                self.lately[item] += 4 ** (-age / half_life) if half_life else age == 0

    def positive(self, profile):
        is_explicit, known = self.feedback == "explicit", set(self.items)
        return {i: r for i, r in profile.items() if i in known and (is_explicit or r > 0)}

    def prefer(self, profile):
        if not profile:
            return {}
        if self.feedback == "implicit":
            top = math.log1p(max(profile.values()))
            exact = {item: (1 + math.log1p(count) / top) / 2 for item, count in profile.items()}
        else:
            center, spread = mean(profile.values()), pstdev(profile.values()) or 1
            exact = {i: min(max(1.5 * (r - center) / spread + 2, 0), 1) for i, r in profile.items()}
        return {item: math.floor(64 * value + 0.5) / 64 for item, value in exact.items()}

    def profile(self, user):
        if not isinstance(user, dict):
            return self.profiles.get(user, {})
        return self.positive({i: v[0] if isinstance(v, tuple) else v for i, v in user.items()})

    def own_times(self, user):
        if not isinstance(user, dict):
            return {item: self.times[user][item] for item in self.profile(user)}
        return {
            i: user[i][1] if isinstance(user[i], tuple) else math.inf for i in self.profile(user)
        }

    def own_weights(self, user):
        own = self.profile(user)
        weights = self.prefer(own)
        if self.feedback == "explicit":
            center = (sum(own.values()) + 3 * self.mean) / (len(own) + 3)
            for item, rating in own.items():
                z = (rating - center) / self.spread
                weights[item] = max(min(1 + 0.3 * z, 2 + 1.25 * z), -0.25)
        if self.ranking_weights == "similarity":
            for item in own:
                weights[item] *= (1 + self.popularity[item] / 10) ** -0.3
        if self.times:
            for item, age in ages(self.own_times(user)).items():
                weights[item] *= min(age, 1000) ** -self.model.recency_
        return rounded(weights)

    def similarities(self, user):
        own, found = self.own_weights(user), {}
        for other, preferences in self.preferences.items():
            shared = own.keys() & preferences.keys()
            overlap = sum(own[item] * preferences[item] for item in shared)
            if other != user and len(shared) >= self.min_overlap and overlap > 0:
                norms = len(own) ** 0.3 * (len(preferences) + self.ranking_shrinkage) ** 0.7
                found[other] = overlap / norms
        return {other: found[other] for other in best(found, self.k)}

    def weights(self, user, s):
        """The weights of the neighbours whose similarities are `s`."""
        if s and self.ranking_weights == "ridge":
            return dict(zip(s, np.linalg.solve(*self.ridge_system(user, s)), strict=True))
        origin = 0.75 * min(s.values()) if len(s) == self.k else 0
        size = len(self.profile(user)) ** 0.3  # which is applied after the rounding
        weights = rounded({other: ((value - origin) * size) ** 1.5 for other, value in s.items()})
        total = sum(weights.values())
        return {other: weight / total for other, weight in weights.items()}

    def penalties(self, neighbors):
        return (
            self.ridge_penalty
            * (1 + 2.5 * self.model.trend_)
            * np.array([len(self.profiles[v]) + 40 for v in neighbors])
        )

    def ridge_system(self, user, neighbors):
        ranked = best({item: self.popularity[item] for item in self.items}, None)
        counts = np.array([self.popularity[item] for item in ranked])
        fills = [counts[at : at + 64].sum() / 64 / len(self.profiles) for at in range(0, 256, 64)]
        width = 64 * max(1, sum(fill >= 1 / 32 for fill in fills))
        L = np.array([[self.preferences[v].get(item, 0) for item in ranked] for v in neighbors])
        head, rest = L[:, :width], counts[width:]
        tails = [len(self.profiles[v]) for v in neighbors] - np.count_nonzero(head, axis=1)
        pooled = np.outer(tails, tails) * (rest @ rest) / max(rest.sum(), 1) ** 2
        own = self.own_weights(user)
        x = np.array([own.get(item, 0) for item in ranked])
        return head @ head.T + pooled + np.diag(self.penalties(neighbors)), L @ x

    def scores(self, user, s, weights):
        """The relevance of each item, given the neighbours' similarities and weights."""
        scores = dict.fromkeys(self.items, 0.0)
        for other, weight in weights.items():
            for item, preference in self.preferences[other].items():
                scores[item] += weight * preference
        if self.times and weights:
            total = sum(max(weight, 0) * len(self.profiles[v]) for v, weight in weights.items())
            _, sequence_weight, popularity_weight, _ = self.time_weights(user)
            for item, share in self.next_items(user, s).items():
                scores[item] += sequence_weight * total * share
            for item in self.by_popularity(self.lately)[:100]:
                share = self.lately[item] / self.lately.total()
                scores[item] += popularity_weight * total * share / self.trend_factor(user, item)
            own = {i: x * self.profile(user)[i] for i, x in self.own_weights(user).items()}
            total *= self.model.repeat_weight_ * (1 + sequence_weight)
            for item, value in own.items() if self.feedback == "implicit" else ():
                scores[item] += total * value / sum(own.values()) * self.rise(item) ** -0.6
        return {item: score * self.scale(user, item) for item, score in scores.items() if score}

    def next_items(self, user, s):
        own_ages, own, anchors = ages(self.own_times(user)), self.prefer(self.profile(user)), []
        for age in sorted({age for age in own_ages.values() if age <= 32}):
            if len(anchors) < 50 + self.k // 4:
                for item in (item for item in own if own_ages[item] == age and own[item]):
                    others = [v for v in s if item in self.profiles[v]]
                    near = {v: s[v] ** 0.5 * self.nearness(user, v, item) for v in others}
                    crowd = sum(near.values()) ** 0.25
                    anchors += [(v, item, near[v] * own[item] / age**1.25 / crowd) for v in others]
        total = sum(weight for *_, weight in anchors) * sum(map(step_weight, range(-8, 17)))
        shares, all_ages = Counter(), {v: ages(self.own_times(v)) for v in s}
        for other, anchor, weight in anchors:
            theirs = all_ages[other]
            is_crowded = list(theirs.values()).count(theirs[anchor]) > 17
            for item, age in theirs.items():
                if item != anchor and not (is_crowded and age == theirs[anchor]):
                    step = step_weight(theirs[anchor] - age)
                    shares[item] += weight / total * step * self.preferences[other][item]
        return shares

    def nearness(self, user, other, item):
        if not self.model.trend_:
            return 1
        gap = self.times[other][item] - min(self.own_times(user)[item], self.now)
        return 1 / (1 + abs(gap) * self.time_weights(user)[3])

    def time_weights(self, user):
        """How much the trend, the sequences and popularity count, and the anchors' time penalty."""
        weight, size = self.model.sequence_weight_, len(self.profile(user))
        if not self.model.trend_:
            return 0, weight, 0, 0
        gap = max(self.now - max(self.own_times(user).values()), 0)
        absence = gap / self.horizon if self.horizon else 1e9 * (gap > 0)
        had_break, is_active = absence / (absence + 0.001), 1 / (1 + (absence / 0.65) ** 3)
        least = 1 / (1 + weight**2)
        trend = least + (1 - least) * is_active
        return (
            trend,
            weight / (1 + had_break * is_active * weight * size / 20),
            self.model.popularity_weight_ * had_break / size,
            self.horizon and (1 - had_break * is_active) * (1 - least) * 2.5 / self.horizon,
        )

    def scale(self, user, item):
        share, n = self.popularity[item] / self.n_users, self.popularity.total()
        scale = 1 / (1 + self.popularity_discount * share)
        if self.ranking_weights == "ridge":
            scale, density = 1, n / (self.n_users * len(self.popularity) + 20_000)
            if density > 0.25:
                usual = fmean(row[item] for row in self.preferences.values() if item in row)
                scale = (share**3 / max(usual, 2 / 3)) ** min(4 * density - 1, 1)
        return scale * self.trend_factor(user, item)

    def trend_factor(self, user, item):
        return 1 + self.time_weights(user)[0] * (self.rise(item) - 1)

    def rise(self, item):
        if not self.model.trend_:
            return 1
        expected = self.faded[item] * self.totals.total() / self.faded.total()
        return ((expected + 20) / (self.totals[item] + 20)) ** self.model.trend_

    def by_popularity(self, items):
        return sorted(items, key=lambda i: (-round(self.lately[i], 10), -self.popularity[i], i))

    def similar_items(self, item):
        columns = {
            i: {user: row[i] for user, row in self.preferences.items() if i in row}
            for i in self.items
        }
        own, found = columns.pop(item), {}
        for other, column in columns.items():
            overlap = sum(own[user] * column[user] for user in own.keys() & column.keys())
            norms = len(own) ** 0.3 * (len(column) + self.ranking_shrinkage) ** 0.7
            found |= {other: overlap / norms} if overlap else {}
        return found
