"""Batch scoring and sharded search on a Dask cluster. Needs the `dask` extra."""

from skmini.dask._classifier import ShardedKNNClassifier
from skmini.dask._predict import predict, recommend

__all__ = ["ShardedKNNClassifier", "predict", "recommend"]
