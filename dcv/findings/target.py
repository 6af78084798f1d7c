"""TEMPORARY: forwards to `dcv.findings.sample` until its importers are renamed."""

from dcv.findings.sample import Target, class_shares, read_target

__all__ = ["Target", "class_shares", "read_target"]
