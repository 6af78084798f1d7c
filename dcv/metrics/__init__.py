"""Metrics by name, and the usual ones computed over blocks of candidates and splits."""

from dcv.metrics.block import Block
from dcv.metrics.block_metric import BlockMetric
from dcv.metrics.catalogue import block_metric
from dcv.metrics.names import Metric, describe_scorer, resolve_metrics
from dcv.metrics.targets import Targets

__all__ = [
    "Block",
    "BlockMetric",
    "Metric",
    "Targets",
    "block_metric",
    "describe_scorer",
    "resolve_metrics",
]
