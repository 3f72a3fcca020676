"""The parameters that shape a model, as they were when it was fitted."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from skmini._core.csr import CSR
from skmini._core.validation.parameters import check_choice, check_count, check_number

TIME_WEIGHTS = ("recency", "sequence_weight", "trend", "popularity_weight", "repeat_weight")
CENTERS = ("baseline", "mean", "zscore", None)

_RIDGE_ENTRIES = 40_000  # about so many ratings in a neighbourhood


class Settings(NamedTuple):
    """See `UserCFRecommender` for the meanings."""

    n_neighbors: int | None
    similarity: str
    center: str | None
    damping: float
    shrinkage: float
    bias_penalty: float
    min_overlap: int
    min_neighbors: int
    feedback: str
    ranking_neighbors: int | str | None
    ranking_weights: str
    ranking_shrinkage: float
    popularity_discount: float
    ridge_penalty: float
    # Each of these is "auto" until `fit` has chosen it, and 0 without times.
    recency: Any
    sequence_weight: Any
    trend: Any
    popularity_weight: Any
    repeat_weight: Any

    @property
    def is_implicit(self) -> bool:
        return self.feedback == "implicit"

    def count_ranking_neighbors(self, ratings: CSR) -> int:
        """Return the size of a full neighbourhood for ranking."""
        n_users = ratings.n_rows
        if not isinstance(self.ranking_neighbors, str):
            wanted = self.ranking_neighbors or n_users
        elif self.ranking_weights == "ridge":
            # Short histories say little each, and ridge cancels what distant ones have in common.
            wanted = min(max(_RIDGE_ENTRIES * n_users // max(ratings.nnz, 1), 400), 1000)
        else:
            wanted = min(max(n_users // 3, 100), 400)
        return min(wanted, n_users)


def read_settings(parameters: Mapping[str, Any], similarities: Collection[str]) -> Settings:
    """Check the parameters, and copy them as plain Python values."""
    values = {name: parameters[name] for name in Settings._fields}
    for name, choices in {"similarity": similarities, **_CHOICES}.items():
        check_choice(values[name], name, choices)
    for name, optional in _COUNTS.items():
        if name == "ranking_neighbors" and isinstance(values[name], str):
            check_choice(values[name], name, ["auto"])
            continue
        check_count(values[name], name, optional=optional)
        values[name] = values[name] and min(int(values[name]), 2**31)
    for name, (minimum, maximum) in _NUMBERS.items():
        if name in TIME_WEIGHTS and isinstance(values[name], str):
            check_choice(values[name], name, ["auto"])
            continue
        check_number(values[name], name, minimum, maximum)
        values[name] = float(values[name])
    if values["min_neighbors"] > (values["n_neighbors"] or 2**31):
        raise ValueError(
            f"min_neighbors={parameters['min_neighbors']} can never be met with "
            f"n_neighbors={parameters['n_neighbors']}."
        )
    return Settings(**values)


_CHOICES: dict[str, Collection[str | None]] = {
    "center": CENTERS,
    "feedback": ("explicit", "implicit"),
    "ranking_weights": ("similarity", "ridge"),
}
# Whether each may be None.
_COUNTS = {
    "n_neighbors": True,
    "ranking_neighbors": True,
    "min_overlap": False,
    "min_neighbors": False,
}
_NUMBERS = {
    "damping": (0, None),
    "shrinkage": (0, None),
    "bias_penalty": (0, None),
    "ranking_shrinkage": (0, 1e12),
    "popularity_discount": (0, None),
    "ridge_penalty": (1e-3, 1e12),
    "recency": (0, 10),
    "sequence_weight": (0, 1e6),
    "trend": (0, 10),
    "popularity_weight": (0, 1e6),
    "repeat_weight": (0, 1e6),
}
