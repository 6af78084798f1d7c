"""Tables that are read a partition at a time, on the workers."""

import os
from typing import Any


def is_collection(data: Any) -> bool:
    """Whether this is a Dask array, frame or series."""
    return hasattr(type(data), "__dask_graph__") and hasattr(type(data), "npartitions")


def is_partitioned(X: Any) -> bool:
    """Whether this is a Dask collection, or the path of Parquet files."""
    return isinstance(X, str | os.PathLike) or is_collection(X)
