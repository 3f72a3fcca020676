"""Checks the settings that reproduce the peers: python -m benchmarks.recommender.reproduction

A prediction is compared unless the last place among its neighbours is tied, a neighbour's
similarity is rounding error, or the peer found no neighbour. Fails if any of the others differs.
"""

import sys

import numpy as np

from benchmarks.harness import Unavailable
from benchmarks.recommender import peers
from benchmarks.recommender.cases import REAL, Case, load
from skmini import UserCFRecommender

K = 40
PLAIN = {"damping": 0, "shrinkage": 0}


def from_surprise(case: Case, algorithm: str, similarity: str) -> np.ndarray:
    """Return Surprise's predictions, with NaN where it found no neighbour."""
    model = peers.surprise_fit(case.X, case.y, algorithm, k=K, sim_options={"name": similarity})
    answers = [model.predict(user, item) for user, item in case.X_test.tolist()]
    return np.array([a.est if a.details.get("actual_k") else np.nan for a in answers])


def from_lenskit(case: Case) -> np.ndarray:
    """Return LensKit's predictions, clipped as ours are."""
    *_, ratings = peers.ask_lenskit("predict", case.X, case.y, case.X_test, k=K)
    return ratings.clip(case.y.min(), case.y.max())


# The peer, our parameters, and the tolerance. LensKit computes in float32.
COMPARISONS = {
    "Surprise KNNBasic, msd": (
        lambda case: from_surprise(case, "KNNBasic", "msd"),
        {"similarity": "msd", "center": None},
        1e-9,
    ),
    "Surprise KNNBasic, pearson": (
        lambda case: from_surprise(case, "KNNBasic", "pearson"),
        {"similarity": "pearson", "center": None},
        1e-9,
    ),
    "Surprise KNNWithMeans, pearson": (
        lambda case: from_surprise(case, "KNNWithMeans", "pearson"),
        {"similarity": "pearson", "center": "mean"},
        1e-9,
    ),
    "LensKit UserKNN": (from_lenskit, {"similarity": "cosine", "center": "mean"}, 1e-4),
}


def is_clear_cut(everyone: UserCFRecommender, pair: np.ndarray, tolerance: float) -> bool:
    """Tell whether rounding and the order of ties have no say in a pair's neighbours."""
    parts = everyone.explain(*pair, rank_by="rating")
    similarities = np.sort(parts["similarity"][parts["source"] == "neighbor"])[::-1]
    if len(similarities) > K and similarities[K] >= similarities[K - 1] * (1 - tolerance):
        return False
    return len(similarities) > 0 and similarities.sum() > 10 * tolerance


def main() -> None:
    case, n_wrong = load(REAL[0]), 0
    print("| Peer | Pairs | Compared | Largest difference |\n|---|---|---|---|")
    for label, (ask_peer, parameters, tolerance) in COMPARISONS.items():
        try:
            theirs = ask_peer(case)
        except Unavailable as reason:
            print(f"Skipped {label}: {reason}", file=sys.stderr)
            continue
        ours = UserCFRecommender(K, **PLAIN, **parameters).fit(case.X, case.y).predict(case.X_test)
        everyone = UserCFRecommender(None, **PLAIN, **parameters).fit(case.X, case.y)
        rows = ~np.isnan(theirs) & [is_clear_cut(everyone, pair, tolerance) for pair in case.X_test]
        differences = np.abs(ours - theirs)[rows]
        n_wrong += np.count_nonzero(differences > tolerance)
        print(f"| {label} | {len(rows):,} | {rows.sum():,} | {differences.max():.1e} |")
    sys.exit(f"{n_wrong} predictions differ." if n_wrong else 0)


if __name__ == "__main__":
    main()
