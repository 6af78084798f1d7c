from contextlib import contextmanager

import dask.config


@contextmanager
def using_keys(folder):
    """As if DASK_CONFIG had named the folder when this process began."""
    found = dask.config.collect([str(folder)], env={})
    with dask.config.set(dask.config.merge(dask.config.config, found)):
        yield
