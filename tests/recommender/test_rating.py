import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skmini import UserCFRecommender
from tests.recommender.helpers import SHAPES, TEXTBOOK, fit_profiles, random_pairs, ratings
from tests.reference import recommender as reference


def fit_both(X, y, **parameters):
    model = UserCFRecommender(**parameters).fit(X, y)
    return model, reference.Ratings(reference.to_profiles(X, y), model.get_params())


def check_predictions(X, y, n_pairs=25, **parameters):
    model, plain = fit_both(X, y, **parameters)
    pairs = random_pairs(X, n_pairs)
    expected = [plain.predict(user, item) for user, item in pairs.tolist()]
    assert_allclose(model.predict(pairs), expected, rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize("similarity", ["cosine", "pearson", "msd", "jaccard"])
@pytest.mark.parametrize("center", ["baseline", "mean", "zscore", None])
def test_each_similarity_and_center(similarity, center):
    X, y = ratings()
    check_predictions(X, y - 2, n_neighbors=4, similarity=similarity, center=center, shrinkage=3)


@pytest.mark.parametrize("similarity", ["cosine", "pearson", "jaccard"])
@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape(shape, similarity):
    check_predictions(*ratings(shape, seed=1), n_pairs=12, n_neighbors=7, similarity=similarity)


@pytest.mark.parametrize(
    "parameters",
    [{}, TEXTBOOK, {"min_overlap": 3}, {"min_neighbors": 6}, {"bias_penalty": 0, "damping": 2}],
)
def test_other_parameters(parameters):
    check_predictions(*ratings(seed=2), **parameters)


@pytest.mark.compiled
@pytest.mark.parametrize("n_neighbors", [1, 40, None])
@pytest.mark.parametrize("shape", [(1500, 8, 9000), (300, 140, 15_000), (2000, 300, 12_000)])
def test_many_raters_and_many_dense_items(shape, n_neighbors):
    check_predictions(*ratings(shape), n_pairs=30, n_neighbors=n_neighbors)


@pytest.mark.compiled
@pytest.mark.parametrize("shape", ["dense", "sparse", "mixed", (9000, 60, 50_000)])
def test_batches_threads_and_row_order_change_nothing(shape):
    X, y = ratings(shape)
    pairs, order = random_pairs(X, 3000), np.random.default_rng(0).permutation(len(y))
    together = UserCFRecommender(n_jobs=3).fit(X, y).predict(pairs)
    model = UserCFRecommender(n_jobs=1).fit(X[order], y[order])
    assert_array_equal(model.predict(pairs), together)
    assert_array_equal([model.predict([pair])[0] for pair in pairs[:80]], together[:80])


@pytest.mark.parametrize(
    ("factor", "shift"), [(1e-100, 0), (1e-6, 0), (20, -60), (1e90, 0), (1, 1e7)]
)
def test_defaults_follow_the_rating_scale(factor, shift):
    X, y = ratings()
    pairs = random_pairs(X, 30)
    plain, moved = UserCFRecommender().fit(X, y), UserCFRecommender().fit(X, y * factor + shift)
    assert_allclose((moved.predict(pairs) - shift) / factor, plain.predict(pairs), rtol=1e-6)
    assert_array_equal(moved.recommend(range(9))["item"], plain.recommend(range(9))["item"])


@pytest.mark.compiled
def test_users_may_share_more_items_than_16_bits_count():
    X = np.argwhere(np.ones((2, 2**16)))
    model = UserCFRecommender(similarity="jaccard", shrinkage=0).fit(X, X[:, 1] % 5)
    assert model.similar_users(0, rank_by="rating")["similarity"].tolist() == [1]


@pytest.mark.parametrize("shape", ["small", "dense"])
def test_a_call_leaves_nothing_behind_for_the_next(shape):
    X, y = ratings(shape)
    model, pairs = UserCFRecommender().fit(X, y), random_pairs(X, 9)
    first = model.predict(pairs)
    assert len(model.similar_users(0, rank_by="rating")["user"])
    assert not len(model.similar_users(-1, rank_by="rating")["user"])
    assert model.explain(-1, 0, rank_by="rating")["source"].tolist() == ["baseline"]
    assert_array_equal(model.predict(pairs), first)


def test_pearson_keeps_its_precision_far_from_zero():
    X, y = ratings()
    near, far = (
        UserCFRecommender(similarity="pearson", center=None).fit(X, y + c) for c in (0, 1e9)
    )
    expected, found = (model.similar_users(0, rank_by="rating") for model in (near, far))
    assert len(expected["user"])
    assert_allclose(found["similarity"], expected["similarity"])


@pytest.mark.parametrize("center", ["baseline", "zscore", None])
@pytest.mark.parametrize("exclude_seen", [True, False])
@pytest.mark.parametrize("user", [3, {1: 5, 4: 1, 7: 3, 999: 2}])
def test_rating_order(center, exclude_seen, user):
    model, plain = fit_both(*ratings(), center=center)
    candidates = range(0, 20, 2)
    skipped = plain.profile(user) if exclude_seen else ()
    scores = {item: plain.predict(user, item) for item in candidates if item not in skipped}
    lists = model.recommend(user, 5, rank_by="rating", exclude_seen=exclude_seen, items=candidates)
    assert lists["item"].tolist() == reference.best(scores, 5)
    assert_allclose(lists["score"], [scores[item] for item in lists["item"]])
    unbacked = [not plain.similarities(user, plain.raters[item]) for item in lists["item"]]
    assert lists["fallback"].tolist() == unbacked


def test_rating_order_gives_cold_start_users_popular_items():
    model = fit_profiles({"a": {"x": 1, "y": 5}, "b": {"x": 2, "z": 4}, "c": {"x": 1, "z": 3}})
    lists = model.recommend("nobody", rank_by="rating")
    assert lists["item"].tolist() == ["x", "z", "y"]
    assert lists["fallback"].all()
    assert_allclose(lists["score"], model.predict([["nobody", item] for item in "xzy"]))


@pytest.mark.parametrize("shape", ["small", "mixed"])
@pytest.mark.parametrize("similarity", ["cosine", "msd"])
def test_similar_users_by_rating(shape, similarity):
    model, plain = fit_both(*ratings(shape), similarity=similarity)
    for user in (5, {2: 5, 3: 1, 8: 4}, -1):
        expected, found = plain.similarities(user), model.similar_users(user, 6, rank_by="rating")
        assert found["user"].tolist() == reference.best(expected, 6)
        assert_allclose(found["similarity"], [expected[other] for other in found["user"]])


@pytest.mark.parametrize("shape", ["small", "dense"])
@pytest.mark.parametrize("options", [{}, {"center": "zscore"}, TEXTBOOK, {"min_neighbors": 9}])
def test_contributions_add_up_to_the_prediction(shape, options):
    X, y = ratings(shape)
    model, profiles = UserCFRecommender(**options).fit(X, y), reference.to_profiles(X, y)
    pairs = random_pairs(X, 6)
    for (user, item), predicted in zip(pairs, model.predict(pairs), strict=True):
        parts = model.explain(user, item, rank_by="rating")
        assert parts["contribution"].sum() == pytest.approx(predicted, abs=1e-12)
        is_neighbor = parts["source"] == "neighbor"
        neighbors = parts["user"][is_neighbor].tolist()
        assert user not in neighbors
        assert parts["rating"][is_neighbor].tolist() == [profiles[v][item] for v in neighbors]


def test_clipping_is_a_term_of_its_own():
    profiles = {"a": {"x": 5, "y": 4}, "b": {"x": 3, "y": 1, "z": 5}}
    parts = fit_profiles(profiles, center="mean", damping=0).explain("a", "z", rank_by="rating")
    assert parts["source"].tolist() == ["neighbor", "baseline", "clipping"]
    assert parts["user"].tolist() == ["b", None, None]
    assert_allclose(parts["contribution"], [2, 4.5, -1.5])
