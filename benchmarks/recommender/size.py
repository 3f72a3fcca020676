"""Time and memory at a million users: python -m benchmarks.recommender.size

Each size is fitted, recommends for 2,000 users and predicts for 200, once without times and once
with. Memory is the peak beyond the input, the model included.
"""

import time
import tracemalloc

import numpy as np

from skmini import UserCFRecommender
from skmini.datasets import make_ratings

SIZES = [(100_000, 10_000, 2_000_000), (1_000_000, 100_000, 20_000_000)]


def measure(X: np.ndarray, y: np.ndarray) -> list[str]:
    """Return each step's seconds, and the peak memory after recommending and after predicting."""
    model, cells = UserCFRecommender(time_col=2 if X.shape[1] == 3 else None), []
    tracemalloc.start()
    for step in (
        lambda: model.fit(X, y),
        lambda: model.recommend(model.users_[:: max(1, len(model.users_) // 2000)]),
        lambda: model.predict(np.column_stack([X[:200, 0], X[-200:, 1]])),
    ):
        start = time.perf_counter()
        step()
        seconds, (_, peak) = time.perf_counter() - start, tracemalloc.get_traced_memory()
        cells.append(f"{seconds:.2f} s, {peak / 1e6:,.0f} MB")
    tracemalloc.stop()
    return cells


def main() -> None:
    measure(*make_ratings(timed=True))  # compiles
    print("| Users × items, ratings | Times | fit | then recommend | then predict |")
    print("|---|---|---|---|---|")
    for n_users, n_items, n_ratings in SIZES:
        X, y = make_ratings(n_users, n_items, n_ratings, timed=True)
        for times, width in (("no", 2), ("yes", 3)):
            label = f"{n_users:,} × {n_items:,}, {n_ratings:,}"
            print(f"| {label} | {times} | {' | '.join(measure(X[:, :width], y))} |", flush=True)


if __name__ == "__main__":
    main()
