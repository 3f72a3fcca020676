"""Scores every candidate on one fold, from a single search."""

from typing import Any, Self

import numpy as np

from skmini._core.locks import lazy_property
from skmini._core.parallel import Executor
from skmini._core.validation.targets import read_sample_weight
from skmini.neighbors._base import accuracy, queries_per_vote
from skmini.neighbors._classifier import KNNClassifier
from skmini.neighbors._prediction.voting import Voters, count_votes
from skmini.neighbors._prediction.weights import closeness, votes_needed

Candidate = dict[str, Any]

_VOTERS_PER_PART = 1 << 17


class Fold(KNNClassifier):
    """The model that scorers see. It answers for its held-out rows from one stored search."""

    has_ignored_weights = False

    def holding_out(self, X: Any, y: np.ndarray, weights: Any, *, leave_one_out: bool) -> Self:
        self._held_out, self._leave_one_out = (X, y, weights), leave_one_out
        return self

    def score_all(
        self, candidates: list[Candidate], scorer: Any, errors: list[Exception]
    ) -> np.ndarray:
        """Return each candidate's score, or NaN if its k is too large or it adds to `errors`."""
        most = self._runtime.training.electorate.most_votes(leave_one_out=self._leave_one_out)
        possible = {at: each for at, each in enumerate(candidates) if each["n_neighbors"] <= most}
        scores = np.full(len(candidates), np.nan)
        if not possible:
            return scores
        try:
            self._search(max(map(_votes_needed, possible.values())))
        except Exception as error:
            errors.append(error)
            return scores
        for at, candidate in possible.items():
            self.n_neighbors, self.weights = candidate["n_neighbors"], candidate["weights"]
            try:
                value = self._accuracy() if scorer is None else self._ask(scorer)
            except Exception as error:
                errors.append(error)
                continue
            if np.asarray(value).dtype.kind not in "biuf" or np.size(value) != 1:
                raise ValueError(f"scoring must return one number; got {value!r}.")
            scores[at] = np.asarray(value).item()
        return scores

    def _search(self, n_votes: int) -> None:
        """Store the held-out rows' voters, in parts that a thread counts at a time."""
        electorate, executor = self._prepare()
        queries, _ = self._read_queries(
            None if self._leave_one_out else self._held_out[0], executor
        )
        self._multipliers = self._class_weights(electorate)
        size = min(queries_per_vote(self._multipliers), _VOTERS_PER_PART // n_votes + 1)
        self._parts = _split(electorate.all_voters(queries, n_votes, executor), size)
        self._closeness: dict[tuple[int, Any], Any] = {}

    def _accuracy(self) -> float:
        return accuracy(self._poll(self._held_out[0], winners_only=True), *self._truth)

    @lazy_property
    def _truth(self) -> tuple[list[np.ndarray], np.ndarray | None]:
        """The held-out rows' class codes and weights."""
        _, y, weights = self._held_out
        return self._encode_labels(y, len(y)), read_sample_weight(weights, len(y))

    def _ask(self, scorer: Any) -> Any:
        """Call a scorer, with the held-out rows' weights if it takes them."""
        X, y, weights = self._held_out
        if weights is not None:
            try:
                return scorer(self, X, y, sample_weight=weights)
            except TypeError as error:
                if "sample_weight" not in str(error):
                    raise
            self._held_out, self.has_ignored_weights = (X, y, None), True
        return scorer(self, X, y)

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Under leave-one-out, keep each held-out row from finding itself."""
        if X is not None and self._is_held_out(X) and self._leave_one_out:
            X = None
        return super().kneighbors(X, n_neighbors, return_distance)

    def _is_held_out(self, X: Any) -> bool:
        if self._leave_one_out and X is not self._held_out[0]:
            raise ValueError("With cv=None, a scorer must predict the very X that it is given.")
        return X is self._held_out[0]

    def _poll(self, X: Any, *, winners_only: bool) -> list[np.ndarray]:
        if not self._is_held_out(X):
            return super()._poll(X, winners_only=winners_only)

        def work(part: int, *_: int) -> list[np.ndarray]:
            voters, k, weights = self._parts[part], self.n_neighbors, self.weights
            if weights not in (None, "uniform", "distance"):
                factors = closeness(voters, weights, k)
            elif (part, weights) in self._closeness:  # these are the same for every k
                factors = self._closeness[part, weights]
            else:
                factors = self._closeness[part, weights] = closeness(voters, weights, k)
            outputs = count_votes(voters, factors, k, self._multipliers)
            return [shares.argmax(axis=1) if winners_only else shares for shares in outputs]

        parts = Executor(self.n_jobs).map(work, len(self._parts), 1)
        return [np.concatenate(output) for output in zip(*parts, strict=True)]


def _votes_needed(candidate: Candidate) -> int:
    return votes_needed(candidate["weights"], candidate["n_neighbors"])


def _split(voters: Voters, size: int) -> list[Voters]:
    """Cut voters into views of `size` queries."""
    starts = range(0, len(voters.offsets) - 1, size)
    cuts = (voters.offsets[start : start + size + 1] for start in starts)
    return [Voters(cut - cut[0], *(part[cut[0] : cut[-1]] for part in voters[1:])) for cut in cuts]
