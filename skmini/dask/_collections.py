"""Takes Dask collections apart into blocks of rows, and puts results together again."""

from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np

from skmini._core.data.arrays import as_array

_ROWS_PER_BLOCK = 20_000  # of data that are given in memory


def as_dask_array(values: Any) -> da.Array:
    """Return a Dask array whose chunk sizes are known."""
    if isinstance(values, dd.DataFrame | dd.Series):
        values = values.map_partitions(np.asarray, meta=np.asarray(values._meta))
    if not isinstance(values, da.Array):
        array = as_array(values)
        return da.from_array(array, chunks=(_ROWS_PER_BLOCK, *array.shape[1:]))
    return values.copy().compute_chunk_sizes() if np.isnan(values.size) else values


def partitions(array: da.Array) -> list[tuple[int, int, Any]]:
    """Return the first row, the length and the delayed block of each partition that has rows."""
    sizes = array.chunks[0]
    first_rows = (np.cumsum(sizes) - sizes).tolist()
    parts = zip(first_rows, sizes, array.to_delayed().ravel(), strict=True)
    return [part for part in parts if part[1]]


def join_blocks(blocks: list[tuple[int, Any]], width: int, dtype: type) -> da.Array:
    """Stack delayed matrices, each given with its number of rows."""
    return da.concatenate([da.from_delayed(block, (n, width), dtype) for n, block in blocks])


def lazy_like(X: Any, *results: da.Array) -> tuple[Any, ...]:
    """Leave the results lazy if X is, and compute them if not."""
    return results if dask.is_dask_collection(X) else dask.compute(*results)
