import dask.dataframe as dd
import pandas as pd
import pytest

from skmini import UserCFRecommender
from skmini.dask import recommend
from tests.recommender.helpers import log

SETS = {1: [2, 3, 4], 20: [5, 6]}
ROWS = pd.DataFrame([(user, item) for user, items in SETS.items() for item in items])


@pytest.mark.parametrize(
    "options", [{"items": SETS}, {"items": ROWS, "exclude": [2]}, {"exclude": ROWS}]
)
def test_each_partition_gets_its_users_items(options):
    model, users = UserCFRecommender(time_col=2).fit(*log()), pd.Series(range(-1, 33))
    lists = recommend(model, dd.from_pandas(users, npartitions=3), 3, exclude_seen=False, **options)
    expected = pd.DataFrame(model.recommend(users, 3, exclude_seen=False, **options))
    assert lists.compute(scheduler="sync").to_dict("list") == expected.to_dict("list")
