"""The tasks that build shards on the workers, and pool their answers."""

from collections.abc import Callable, Sequence
from typing import Any

import dask
import dask.array as da
import numpy as np
from sklearn.base import BaseEstimator

from skmini._core.parallel import Executor
from skmini._core.validation.targets import encode_classes, read_target_columns
from skmini.dask._collections import as_dask_array, partitions
from skmini.neighbors._distances.registry import Metric
from skmini.neighbors._prediction.voting import Voters
from skmini.neighbors._prediction.weights import vote
from skmini.neighbors._search.searcher import Examples
from skmini.neighbors._shards import Shard
from skmini.neighbors._validation import read_numbers

_FAN_IN = 8  # answers merged by one task, so that none holds every shard's


def index_partitions(
    X: da.Array, y: Any, weights: np.ndarray | None, metric: Metric, algorithm: str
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
        shards.append(_build_shard(rows, classes, own_weights, metric, algorithm))
    return first_rows, dask.persist(*shards)


def read_block(block: Any, metric: Metric) -> np.ndarray:
    """Check a block's cells. Its columns were checked against the model's when it was planned."""
    return read_numbers(BaseEstimator(), block, metric, Executor(1), reset=True)


@dask.delayed
def _build_shard(block: Any, y: Any, weights: Any, metric: Metric, algorithm: str) -> Any:
    rows = read_block(block, metric)
    classes, codes = encode_classes(*read_target_columns(y, rows.shape[0]))
    if weights is not None and not weights.any():
        return classes  # nothing to search, though its classes are still listed
    return Shard(Examples(rows, codes[:, None], weights), classes, metric, algorithm)


@dask.delayed
def take_census(shard: Any) -> tuple[np.ndarray, np.ndarray, int]:
    """Return a shard's classes, their total weights, and how many of its rows can vote."""
    if not isinstance(shard, Shard):
        return shard, np.zeros(len(shard)), 0
    return shard.classes, shard.electorate.class_totals[0], shard.electorate.n_voters


@dask.delayed
def share_votes(voters: Voters, k: int, weights: Any, class_weights: np.ndarray) -> np.ndarray:
    """Return queries x classes probabilities."""
    return vote(voters, k, weights, [class_weights])[0]


def pool_answers(answers: list[Any], pool: Callable[[list[Any]], Any]) -> Any:
    """Merge the shards' delayed answers into one, a few at a time and in order."""
    while len(answers) > 1:
        groups = (answers[at : at + _FAN_IN] for at in range(0, len(answers), _FAN_IN))
        answers = list(map(dask.delayed(pool), groups))
    return answers[0]
