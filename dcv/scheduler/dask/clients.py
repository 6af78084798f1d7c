"""A client for whatever names a cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from distributed import Client
from distributed.comm import parse_address
from distributed.comm.registry import get_backend

from dcv.core.errors import ClusterError


@contextmanager
def connected(cluster: Any) -> Iterator[Client]:
    """Give the client itself, or one of this cluster or address that is closed afterwards."""
    if isinstance(cluster, Client):
        yield cluster
        return
    if isinstance(cluster, str):
        get_backend(parse_address(cluster)[0])  # a client with an unknown scheme never closes
    try:
        client = Client(cluster, set_as_default=False)
    except OSError as error:
        raise ClusterError(f"The Dask scheduler at {cluster} cannot be reached.") from error
    try:
        yield client
    finally:
        client.close()
