"""Model evaluation on Dask."""
