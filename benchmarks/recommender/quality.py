"""RMSE and NDCG@10 on the held-out fifth of the real sets: python -m benchmarks.recommender.quality

EASE gets the best of several penalties, chosen on the held-out ratings themselves.
"""

import sys
from functools import partial

from benchmarks.harness import Unavailable
from benchmarks.recommender import peers
from benchmarks.recommender.accuracy import as_lists, ndcg, rmse
from benchmarks.recommender.cases import REAL, Case, load
from skmini import UserCFRecommender

SETS = (*REAL, "jester-2k")
EASE_PENALTIES = (100, 300, 1000)


def our_rmse(case: Case) -> float:
    return rmse(case, UserCFRecommender().fit(case.X, case.y).predict(case.X_test))


def surprise_rmse(case: Case, **options) -> float:
    model = peers.surprise_fit(case.X, case.y, **options)
    return rmse(case, peers.surprise_predict(model, case.X_test))


def lenskit_rmse(case: Case) -> float:
    *_, ratings = peers.ask_lenskit("predict", case.X, case.y, case.X_test, fallback=True, k=40)
    return rmse(case, ratings)


def our_ndcg(case: Case, **parameters) -> float:
    model = UserCFRecommender(**parameters).fit(case.X, case.y)
    return ndcg(case, as_lists(model.recommend(model.users_)))


def our_ndcg_on_liked(case: Case) -> float:
    """Only held-out ratings of at least four fifths of the highest count: 4 stars of 5."""
    is_liked = case.y_test >= 0.8 * case.y.max()
    return our_ndcg(case._replace(X_test=case.X_test[is_liked]))


def lenskit_ndcg(case: Case) -> float:
    return ndcg(case, peers.time_lenskit_lists(case, len(case.users)).answer)


def ease_ndcg(case: Case) -> float:
    return max(ndcg(case, peers.ease_lists(case.X, penalty)) for penalty in EASE_PENALTIES)


ROWS = {
    "RMSE, skmini": our_rmse,
    "RMSE, Surprise SVD": partial(surprise_rmse, algorithm="SVD", random_state=0),
    "RMSE, Surprise KNNBaseline, msd": surprise_rmse,
    "RMSE, Surprise KNNBaseline, pearson_baseline": partial(
        surprise_rmse, sim_options={"name": "pearson_baseline"}
    ),
    "RMSE, LensKit UserKNN": lenskit_rmse,
    "NDCG@10, skmini": our_ndcg,
    "NDCG@10, skmini with similarity weights": partial(our_ndcg, ranking_weights="similarity"),
    "NDCG@10 on the better-rated items, skmini": our_ndcg_on_liked,
    "NDCG@10, LensKit UserKNN, implicit": lenskit_ndcg,
    "NDCG@10, popularity": lambda case: ndcg(case, peers.popular_lists(case.X)),
    "NDCG@10, EASE": ease_ndcg,
}


def main(pattern: str = "") -> None:
    """Print the rows whose names contain `pattern`."""
    print(f"| | {' | '.join(SETS)} |\n|---|---|---|---|")
    for label, measure in ROWS.items():
        if pattern not in label:
            continue
        try:
            cells = [f"{measure(load(name)):.4f}" for name in SETS]
        except Unavailable as reason:
            print(f"Skipped {label}: {reason}", file=sys.stderr)
        else:
            print(f"| {label} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
