"""Batch scoring and sharded search on a Dask cluster. Needs the `dask` extra."""

from skmini.dask._scoring import predict, recommend
from skmini.dask._sharded import ShardedKNNClassifier

__all__ = ["ShardedKNNClassifier", "predict", "recommend"]
