import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skmini import UserCFRecommender
from tests.recommender.helpers import fit_both, fit_profiles, log, random_pairs, ratings

TIMED = {"recency": 0.5, "sequence_weight": 2, "trend": 1}
TIMED |= {"popularity_weight": 3, "repeat_weight": 0.5}
MODELS = {
    "ridge": {},
    "similarity": {"ranking_weights": "similarity"},
    "timed": TIMED,
    "timed clicks": TIMED | {"feedback": "implicit"},
}


@pytest.fixture(params=MODELS)
def both(request):
    X, y = log(n_times=25) if "timed" in request.param else ratings()
    return fit_both(X, y, ranking_neighbors=15, **MODELS[request.param])


@pytest.mark.parametrize("user", [4, {1: 4, 3: 5, 8: 4}])
def test_neighbors_add_up_to_the_score(both, user):
    model, plain = both
    lists = model.recommend(user, 8, exclude_seen=False)
    for item, score in zip(lists["item"], lists["score"], strict=True):
        parts = pd.DataFrame(model.explain(user, item))
        assert parts["contribution"].sum() == pytest.approx(score, rel=1e-12)
        assert (np.diff(np.abs(parts["contribution"])) <= 0).all()
        popular, parts = parts[parts["rating"].isna()], parts[parts["rating"].notna()]
        has_popularity = plain.time_weights(user)[2] * plain.lately[item] > 0
        assert popular["user"].tolist() == [None] * has_popularity
        own, others = parts[parts["weight"].isna()], parts[parts["weight"].notna()]
        is_repeat = model.feedback == "implicit" and item in plain.profile(user)
        assert own["user"].tolist() == [None if isinstance(user, dict) else user] * is_repeat
        assert others["liking"].tolist() == [plain.preferences[v][item] for v in others["user"]]
        assert others["rating"].tolist() == [plain.profiles[v][item] for v in others["user"]]


def test_own_items_add_up_to_the_score(both):
    model, plain = both
    lists = pd.DataFrame(model.recommend([5, 2, 9], 6, exclude_seen=False))[::-1]
    parts = pd.DataFrame(model.explain(lists["user"], lists["item"], by="item"))
    assert list(parts) == ["user", "item", "because", "contribution"]
    totals = parts.groupby(["user", "item"], sort=False)["contribution"].sum()
    assert_allclose(totals, lists["score"], rtol=1e-9)
    assert all(row.because in plain.profiles[row.user] for row in parts.itertuples())
    user, items = 5, lists.loc[lists["user"] == 5, "item"]
    alone = pd.DataFrame(model.explain(user, items, by="item"))
    pd.testing.assert_frame_equal(alone, parts[parts["user"] == user].reset_index(drop=True))


def test_the_reason_is_the_item_that_the_neighbors_share():
    profiles = {user: {"tent": 5, "stove": 5} for user in "abc"} | {"d": {"pan": 5, "whisk": 5}}
    model = fit_profiles(profiles)
    parts = model.explain({"tent": 5, "pan": 5}, ["stove", "whisk"], by="item")
    assert (parts["item"].tolist(), parts["because"].tolist()) == (
        ["stove", "whisk"],
        ["tent", "pan"],
    )


@pytest.mark.parametrize("options", [{}, {"similarity": "jaccard", "center": "mean", "damping": 0}])
def test_own_items_add_up_to_the_prediction(options):
    X, y = ratings()
    model, pairs = UserCFRecommender(**options).fit(X, y), np.unique(random_pairs(X, 20), axis=0)
    parts = pd.DataFrame(model.explain(*pairs.T, rank_by="rating", by="item"))
    assert_allclose(parts.groupby(["user", "item"])["contribution"].sum(), model.predict(pairs))
    assert (parts["because"].isna() == (parts["source"] != "item")).all()


@pytest.mark.parametrize("by", ["user", "item"])
@pytest.mark.parametrize(("user", "item"), [(-1, 3), (3, -1)])
def test_nothing_contributes_for_unknown_ids(both, user, item, by):
    assert pd.DataFrame(both[0].explain(user, item, by=by)).empty
