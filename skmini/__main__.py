"""A short tour, which needs no network: `python -m skmini`."""

import numpy as np
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from skmini import ID3Classifier, KNNClassifier, UserCFRecommender
from skmini.datasets import make_ratings
from skmini.recommender import TimeSplit, make_ranking_scorer
from skmini.tree import export_text

FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)


def tour_neighbors() -> None:
    """Tune a KNNClassifier inside a pipeline."""
    _announce("KNNClassifier on 178 wines, tuned in a pipeline", "searching and voting")
    pipeline = Pipeline([("scale", StandardScaler()), ("knn", KNNClassifier())])
    search = GridSearchCV(pipeline, {"knn__n_neighbors": [1, 5, 15]}, cv=FOLDS)
    search.fit(*load_wine(return_X_y=True))
    print(f"  accuracy {search.best_score_:.3f} with {search.best_params_}")


def tour_tree() -> None:
    """Grow a tree, with no options, from a table as a CSV file would hold it."""
    _announce("ID3Classifier on 569 tumours, as text with ids and gaps", "growing and pruning")
    tumours = load_breast_cancer()
    ids = [f"case {number}" for number in range(len(tumours.data))]
    X, y = np.column_stack([ids, tumours.data]), tumours.target_names[tumours.target]
    X[::20, 1::4] = "?"
    print(f"  accuracy {cross_val_score(ID3Classifier(), X, y, cv=FOLDS).mean():.3f}")

    print("  the best tree of four leaves:")
    tree = ID3Classifier(max_leaf_nodes=4).fit(X, y)
    for line in export_text(tree, feature_names=["id", *tumours.feature_names]).splitlines():
        print(f"    {line}")


def tour_recommender() -> None:
    """Score a UserCFRecommender on the future, without times and with them, and explain a list."""
    log, _ = make_ratings(timed=True)
    _announce(f"UserCFRecommender on {len(log):,} made-up purchases", "ranking and explaining")
    future, ndcg = TimeSplit(time_col=2), make_ranking_scorer("ndcg")
    for time_col, label in ((None, "without times"), (2, "with times")):
        model = UserCFRecommender(feedback="implicit", time_col=time_col)
        (score,) = cross_val_score(model, log, cv=future, scoring=ndcg)
        print(f"  NDCG@10 on the last fifth of the log, {label}: {score:.3f}", flush=True)

    for item in model.fit(log).recommend(7, n=3)["item"]:
        reason = model.explain(7, item, by="item")["because"][0]
        print(f"  for user 7: item {item}, because they bought item {reason}")


def _announce(title: str, kernels: str) -> None:
    print(f"\n{title}\n  (a first run now compiles the code for {kernels})", flush=True)


def main() -> None:
    """Run the tour."""
    print("A tour of skmini. Compiling takes some seconds, and later runs reuse the result.")
    tour_neighbors()
    tour_tree()
    tour_recommender()


if __name__ == "__main__":
    main()
