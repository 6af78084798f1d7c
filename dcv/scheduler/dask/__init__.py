"""Batches as tasks on a Dask cluster: what is sent, what runs there, and what comes back."""
