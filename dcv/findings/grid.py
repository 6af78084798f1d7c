"""TEMPORARY: forwards to `dcv.findings.scores` until its importers are renamed."""

from dcv.findings.scores import edge_of_grid

__all__ = ["edge_of_grid"]
