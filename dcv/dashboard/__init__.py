"""The live page on Dask's dashboard."""
