"""Metrics by name, and the usual ones computed over blocks of candidates and splits."""

from dcv.metrics.block import Block, Targets
from dcv.metrics.catalogue import BlockMetric, block_metric
from dcv.metrics.names import Metric, describe_scorer, resolve_metrics

__all__ = [
    "Block",
    "BlockMetric",
    "Metric",
    "Targets",
    "block_metric",
    "describe_scorer",
    "resolve_metrics",
]
