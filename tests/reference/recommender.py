"""User-based collaborative filtering straight from its formulas, on {user: {item: rating}}."""

import math
from collections import defaultdict
from statistics import fmean, mean, pstdev

import numpy as np


def to_profiles(X, y):
    repeats = defaultdict(lambda: defaultdict(list))
    for (user, item), rating in zip(np.asarray(X).tolist(), np.asarray(y).tolist(), strict=True):
        repeats[user][item].append(rating)
    return {
        user: {item: mean(ratings) for item, ratings in items.items()}
        for user, items in repeats.items()
    }


def best(scores, n):
    """The keys of the n highest scores, with ties (to ten digits) by key."""
    return sorted(scores, key=lambda key: (-float(f"{scores[key]:.10g}"), key))[:n]


class Ratings:
    """Predicted ratings. A user is an id or, if new, a profile."""

    def __init__(self, profiles, parameters):
        self.profiles = profiles
        vars(self).update(parameters)
        self.all = [rating for profile in profiles.values() for rating in profile.values()]
        self.mean = mean(self.all)
        self.raters = defaultdict(dict)
        for user, profile in profiles.items():
            for item, rating in profile.items():
                self.raters[item][user] = rating
        self.item_bias = defaultdict(float)
        user_bias = defaultdict(float)
        for _ in range(10 if self.center == "baseline" else 0):
            for item, raters in self.raters.items():
                self.item_bias[item] = self.bias(raters, user_bias)
            for user, profile in profiles.items():
                user_bias[user] = self.bias(profile, self.item_bias)
        self.residuals = {user: self.centered(profile) for user, profile in profiles.items()}

    def bias(self, ratings, other_biases):
        rest = sum(rating - self.mean - other_biases[key] for key, rating in ratings.items())
        return rest / (len(ratings) + self.bias_penalty)

    def b(self, profile, item):
        if self.center == "baseline":
            return self.mean + self.bias(profile, self.item_bias) + self.item_bias[item]
        return 0 if self.center is None else mean(profile.values())

    def scale(self, profile):
        return pstdev(profile.values()) if self.center == "zscore" else 1

    def centered(self, profile):
        scale = self.scale(profile) or 1
        return {item: (rating - self.b(profile, item)) / scale for item, rating in profile.items()}

    def similarity_of(self, a, b):
        pairs = [(a[item], b[item]) for item in a if item in b]
        n = len(pairs)
        if n < self.min_overlap:
            return 0
        if self.similarity == "jaccard":
            plain = n / len(a.keys() | b.keys())
        elif self.similarity == "msd":
            plain = 1 / (1 + fmean((x - y) ** 2 for x, y in pairs))
        else:
            xs, ys = a.values(), b.values()
            if self.similarity == "pearson":
                x_mean, y_mean = (mean(side) for side in zip(*pairs, strict=True))
                pairs = [(x - x_mean, y - y_mean) for x, y in pairs]
                xs, ys = zip(*pairs, strict=True)
            norms = math.hypot(*xs) * math.hypot(*ys)
            plain = sum(x * y for x, y in pairs) / norms if norms else 0
        return plain * n / (n + self.shrinkage) if plain > 1e-12 else 0

    def profile(self, user):
        if isinstance(user, dict):
            return {item: rating for item, rating in user.items() if item in self.raters}
        return self.profiles.get(user, {})

    def similarities(self, user, among=None):
        own = self.centered(self.profile(user))
        others = (other for other in (self.profiles if among is None else among) if other != user)
        found = {other: self.similarity_of(own, self.residuals[other]) for other in others}
        return {other: similarity for other, similarity in found.items() if similarity > 0}

    def predict(self, user, item):
        return min(max(self.unclipped(user, item), min(self.all)), max(self.all))

    def unclipped(self, user, item):
        profile, raters = self.profile(user), self.raters.get(item, {})
        if not profile and self.center == "baseline":
            return self.mean + self.item_bias[item]
        if not profile:
            return mean(raters.values()) if raters else self.mean
        s = self.similarities(user, raters)
        neighbors = best(s, self.n_neighbors)
        if len(neighbors) < self.min_neighbors:
            return self.b(profile, item) if self.center else mean(profile.values())
        total = sum(s[other] * self.residuals[other][item] for other in neighbors)
        weight = self.damping + sum(s[other] for other in neighbors)
        return self.b(profile, item) + self.scale(profile) * total / weight


def ranking_metric(metric, listed, relevant, k):
    """One user's score for a list of items."""
    ranks = [rank for rank, item in enumerate(listed[:k], 1) if item in relevant]
    possible = min(k, len(relevant))
    ideal = sum(1 / math.log2(rank + 1) for rank in range(1, possible + 1))
    return {
        "ndcg": sum(1 / math.log2(rank + 1) for rank in ranks) / ideal,
        "precision": len(ranks) / k,
        "recall": len(ranks) / len(relevant),
        "map": sum(hit / rank for hit, rank in enumerate(ranks, 1)) / possible,
        "mrr": 1 / ranks[0] if ranks else 0,
        "hit_rate": float(bool(ranks)),
    }[metric]
