"""Plans trials, batches them into tasks, runs them here or on Dask, and gathers the outcomes."""
