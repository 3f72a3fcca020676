"""The items that a request for top lists may choose from."""

from typing import Any, NamedTuple

import numpy as np

from skmini._core.csr import make_csr
from skmini.recommender._data.ids import Ids, Users
from skmini.recommender._primitives.queries import Queries

_NOTHING = make_csr(np.zeros(1, np.int32), np.empty(0, np.int32), np.empty(0), 0)


class Filters(NamedTuple):
    """The items that may be listed. A query's own are its history in `included` or `excluded`."""

    exclude_seen: bool = True
    allowed: np.ndarray | None = None  # a mask, for all queries
    included: Queries | None = None
    excluded: Queries | None = None

    def exclusions(self, queries: Queries) -> tuple[Queries, Queries]:
        """Return the two sets of items that each query must not get."""
        nothing = Queries(_NOTHING, np.full(len(queries.rows), -1, np.int32), False)
        return queries if self.exclude_seen else nothing, self.excluded or nothing


def read_filters(ids: Ids, users: Users, exclude_seen: bool, items: Any, exclude: Any) -> Filters:
    """Read the arguments of `recommend` that limit the items."""
    allowed, by_user = None, {}
    for label, given in (("items", items), ("exclude", exclude)):
        if given is None:
            continue
        if (sets := ids.read_item_sets(given, users, label)) is not None:
            by_user[label] = Queries(*sets, False)
            continue
        codes, is_named = ids.read_items(given, label), np.zeros(len(ids.items), bool)
        is_named[codes[codes >= 0]] = True
        mask = is_named if label == "items" else ~is_named
        allowed = mask if allowed is None else allowed & mask
    return Filters(exclude_seen, allowed, by_user.get("items"), by_user.get("exclude"))
