"""Time and memory at a million users: python -m benchmarks.recommender.size

Each size is fitted, recommends for 10,000 users and predicts for 1,000, once with small ids and
once with ids near 1e18. Memory is the peak beyond the input, the model included.
"""

import time
import tracemalloc

import numpy as np

from skmini import UserCFRecommender
from skmini.datasets import make_ratings

SIZES = [(100_000, 10_000, 2_000_000), (1_000_000, 100_000, 20_000_000)]


def measure(X: np.ndarray, y: np.ndarray) -> list[str]:
    """Return each step's seconds, and the peak memory after recommending and after predicting."""
    model, cells = UserCFRecommender(), []
    tracemalloc.start()
    for step in (
        lambda: model.fit(X, y),
        lambda: model.recommend(model.users_[:: max(1, len(model.users_) // 10_000)]),
        lambda: model.predict(np.column_stack([X[:1000, 0], X[-1000:, 1]])),
    ):
        start = time.perf_counter()
        step()
        seconds, (_, peak) = time.perf_counter() - start, tracemalloc.get_traced_memory()
        cells.append(f"{seconds:.2f} s, {peak / 1e6:,.0f} MB")
    tracemalloc.stop()
    return cells


def main() -> None:
    measure(*make_ratings())  # compiles
    print("| Users × items, ratings | Ids | fit | then recommend | then predict |")
    print("|---|---|---|---|---|")
    for n_users, n_items, n_ratings in SIZES:
        X, y = make_ratings(n_users, n_items, n_ratings)
        for ids, factor in (("small", 1), ("up to 1e18", 10**18 // n_users)):
            label = f"{n_users:,} × {n_items:,}, {n_ratings:,}"
            print(f"| {label} | {ids} | {' | '.join(measure(X * factor, y))} |", flush=True)


if __name__ == "__main__":
    main()
