"""Boosted and bagged ensembles: every size from the largest."""
