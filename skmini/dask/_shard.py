"""A shard is an index of one partition. These tasks build shards and merge their answers."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import dask
import dask.array as da
import numpy as np

from skmini._core.parallel import Executor
from skmini._core.validation.targets import encode_classes, read_target_columns
from skmini.dask._collections import as_dask_array, partitions
from skmini.neighbors._prediction.voting import VotingRule, compact, count_votes, new_results
from skmini.neighbors._prediction.weights import distance_weights
from skmini.neighbors._primitives.neighborhoods import Neighborhoods, merge
from skmini.neighbors._queries import Queries, Search
from skmini.neighbors._search.searcher import SearchSettings
from skmini.neighbors._training import TrainingData, TrainingSet
from skmini.neighbors._validation import read_rows, wrap

_FAN_IN = 8  # answers merged by one task, so that none holds every shard's

#: Queries x neighbours distances and row numbers, nearest first, with ties in row order.
Nearest = tuple[np.ndarray, np.ndarray]


class Shard:
    """An index of consecutive training rows, whose labels are codes into its own `classes`."""

    def __init__(self, data: TrainingData, classes: np.ndarray, settings: SearchSettings) -> None:
        self.classes = classes
        self._n_bytes = 12 * data.rows.size  # the float64 rows, and their quantized copy
        self.training = TrainingSet.build(data, settings, Executor())
        self.training.unit = 1.0  # the weights were scaled over all the shards

    def neighborhoods(
        self, queries: Queries, k: int, codes: np.ndarray, executor: Executor
    ) -> Neighborhoods:
        """Return the queries' neighbourhoods here. `codes` numbers its classes in the whole."""
        near = Search(self.training, queries, executor).neighborhoods(k)
        return near._replace(values=codes[near.values])

    def nearest(self, queries: Queries, k: int, first_row: int, executor: Executor) -> Nearest:
        """Return the queries' k nearest rows here, or all if there are fewer."""
        k = min(k, self.training.n_active)
        distances, rows = Search(self.training, queries, executor).nearest(k)
        return distances, rows + first_row

    def __sizeof__(self) -> int:
        # A scheduler that knows the size sends the queries to the shard, and not the reverse.
        return self._n_bytes

    def __reduce__(self) -> tuple[Any, ...]:
        return Shard, (self.training.data(), self.classes, self.training.settings)


def index_partitions(
    X: da.Array, y: Any, weights: np.ndarray | None, settings: SearchSettings
) -> tuple[list[int], Sequence[Any]]:
    """Start indexing each partition; return their first rows and the persisted shards."""
    y = as_dask_array(y)
    if y.shape != (len(X),):
        raise ValueError(f"y should be a 1d array of X's {len(X)} rows, but has shape {y.shape}.")
    first_rows, shards = [], []
    labels = partitions(y.rechunk((X.chunks[0],)))
    for (start, n_rows, rows), (*_, classes) in zip(partitions(X), labels, strict=True):
        own_weights = None if weights is None else weights[start : start + n_rows]
        first_rows.append(start)
        shards.append(_build_shard(rows, classes, own_weights, settings))
    return first_rows, dask.persist(*shards)


def _read_block(block: Any, settings: SearchSettings) -> np.ndarray:
    """Return a block's checked values. Its columns were checked when its task was made."""
    return read_rows(wrap(block, settings.metric), settings.metric, Executor(1))


def read_queries(block: Any, settings: SearchSettings) -> Queries:
    """Return a block as queries."""
    return Queries(len(block), [(0, _read_block(block, settings))])


@dask.delayed
def _build_shard(block: Any, y: Any, weights: Any, settings: SearchSettings) -> Any:
    rows = _read_block(block, settings)
    classes, codes = encode_classes(*read_target_columns(y, rows.shape[0]))
    if weights is not None and not weights.any():
        return classes  # nothing to search, though its classes are still listed
    return Shard(TrainingData(rows, codes[:, None], weights), classes, settings)


@dask.delayed
def summarize(shard: Any) -> tuple[np.ndarray, np.ndarray, int]:
    """Return a shard's classes, their total weights, and how many of its rows can vote."""
    if not isinstance(shard, Shard):
        return shard, np.zeros(len(shard)), 0
    return shard.classes, shard.training.class_totals[0], shard.training.n_active


@dask.delayed
def vote(near: Neighborhoods, k: int, weights: Any, rule: VotingRule) -> np.ndarray:
    """Return queries x classes probabilities."""
    positions = np.arange(len(near.indptr) - 1)
    results = new_results([rule], len(positions), winners_only=False)
    count_votes([rule], results, near, distance_weights(near, weights, k), k, positions)
    return results[0]


def merge_answers(answers: list[Any], combine: Callable[[list[Any]], Any]) -> Any:
    """Merge the shards' delayed answers into one, a few at a time and in order."""
    while len(answers) > 1:
        groups = (answers[at : at + _FAN_IN] for at in range(0, len(answers), _FAN_IN))
        answers = list(map(dask.delayed(combine), groups))
    return answers[0]


def merge_neighborhoods(parts: Sequence[Neighborhoods], k: int) -> Neighborhoods:
    """Return the neighbourhoods in several shards together, as far as their weights reach k."""
    return compact(reduce(merge, parts).trim(k), k)


def merge_nearest(parts: Sequence[Nearest], k: int) -> Nearest:
    """Return the k nearest of the rows from several shards, which must come in row order."""
    distances, rows = map(np.hstack, zip(*parts, strict=True))
    order = distances.argsort(axis=1, kind="stable")[:, :k]
    return np.take_along_axis(distances, order, 1), np.take_along_axis(rows, order, 1)
