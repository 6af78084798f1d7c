"""TEMPORARY: forwards to `dcv.findings.scores` until its importers are renamed."""

from dcv.findings.scores import dummy_score

__all__ = ["dummy_score"]
