"""Fit, predict and score. The same code runs in the caller and on workers; it knows no Dask."""
