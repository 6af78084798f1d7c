"""Splitters for holdouts, bootstraps and time series. They work in scikit-learn too."""

from dcv.splits.bootstrap import Bootstrap
from dcv.splits.holdout import Holdout
from dcv.splits.rolling import Rolling

__all__ = ["Bootstrap", "Holdout", "Rolling"]
