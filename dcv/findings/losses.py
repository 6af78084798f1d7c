"""TEMPORARY: forwards to `dcv.findings.scores` until its importers are renamed."""

from dcv.findings.scores import autocorrelated_losses, row_losses

__all__ = ["autocorrelated_losses", "row_losses"]
