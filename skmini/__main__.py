"""A short tour, which needs no network: `python -m skmini`."""

from typing import Any

from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from skmini import ID3Classifier, KNNClassifier, UserCFRecommender
from skmini.datasets import load_play_tennis, make_ratings
from skmini.recommender import UserKFold, make_ranking_scorer, make_rating_scorer
from skmini.tree import export_text

FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)


def tour_neighbors() -> None:
    """Tune a scaler and a KNNClassifier together."""
    print("\nKNNClassifier on 178 wines, in a pipeline")
    pipeline = Pipeline([("scale", StandardScaler()), ("knn", KNNClassifier())])
    grid = {"knn__n_neighbors": [1, 5, 15], "knn__weights": ["uniform", "distance"]}
    search = GridSearchCV(pipeline, grid, cv=FOLDS).fit(*load_wine(return_X_y=True))
    _print_best(search, "accuracy")


def tour_tree() -> None:
    """Tune an ID3Classifier, then print a tree learnt from text."""
    print("\nID3Classifier on 569 breast tumours")
    grid = {"max_depth": [2, 4, None], "pruning": [None, "pessimistic"]}
    search = GridSearchCV(ID3Classifier(), grid, cv=FOLDS)
    _print_best(search.fit(*load_breast_cancer(return_X_y=True)), "accuracy")

    print("\nQuinlan's weather table: is it a day for tennis?")
    weather = load_play_tennis()
    tree = ID3Classifier().fit(weather.data, weather.target)
    print(export_text(tree, feature_names=weather.feature_names).rstrip())


def tour_recommender() -> None:
    """Tune a UserCFRecommender on two metrics at once, then recommend."""
    X, y = make_ratings()
    print(f"\nUserCFRecommender on {len(y):,} synthetic ratings")
    search = GridSearchCV(
        UserCFRecommender(),
        {"n_neighbors": [10, 40], "ranking_weights": ["similarity", "ridge"]},
        scoring={"ndcg": make_ranking_scorer("ndcg"), "rmse": make_rating_scorer("rmse")},
        refit="ndcg",
        cv=UserKFold(3),
    ).fit(X, y)
    _print_best(search, "NDCG@10")
    print(f"  RMSE {-search.cv_results_['mean_test_rmse'][search.best_index_]:.3f}")

    top = search.best_estimator_.recommend([0, 1, 2], n=5)
    for user in range(3):
        print(f"  for user {user}: items {top['item'][top['user'] == user].tolist()}")


def _print_best(search: Any, metric: str) -> None:
    settings = ", ".join(f"{name}={value!r}" for name, value in search.best_params_.items())
    print(f"  {metric} {search.best_score_:.3f} with {settings}")


def main() -> None:
    """Run the tour."""
    print("A tour of skmini. The first run compiles its kernels, and later runs reuse them.")
    tour_neighbors()
    tour_tree()
    tour_recommender()


if __name__ == "__main__":
    main()
