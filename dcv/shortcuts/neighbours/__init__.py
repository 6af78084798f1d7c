"""Nearest neighbours: every `n_neighbors` from one query."""
