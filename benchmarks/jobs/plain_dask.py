"""How a peer's script gets on to Dask."""

import joblib


def use_dask(where=None):
    """`where` is a scheduler's address, "local" for a new cluster, or None for no Dask."""
    if where is not None:
        from distributed import Client

        local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
        joblib.parallel_config(
            "dask", client=Client(**local) if where == "local" else Client(where)
        )
