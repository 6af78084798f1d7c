"""Model evaluation on Dask: cross-validation, search and bootstrap, with scikit-learn's numbers."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dcv.core.errors import ClusterError as ClusterError
    from dcv.core.errors import StoreError as StoreError
    from dcv.core.options import options as options
    from dcv.detached.handle import DetachedStudy as DetachedStudy
    from dcv.detached.handle import attach as attach
    from dcv.detached.submit import submit as submit
    from dcv.files.reader import read_table as read_table
    from dcv.results.results import Results as Results
    from dcv.results.results import load as load
    from dcv.studies.bootstrap import bootstrap as bootstrap
    from dcv.studies.evaluate import evaluate as evaluate
    from dcv.studies.fixed import bootstrap_predictions as bootstrap_predictions
    from dcv.studies.fixed import bootstrap_statistic as bootstrap_statistic
    from dcv.studies.search import search as search

__version__ = "0.2.0"

# Names load on first use, so that importing the package costs nothing.
_HOMES = {
    "ClusterError": "dcv.core.errors",
    "StoreError": "dcv.core.errors",
    "options": "dcv.core.options",
    "DetachedStudy": "dcv.detached.handle",
    "attach": "dcv.detached.handle",
    "submit": "dcv.detached.submit",
    "read_table": "dcv.files.reader",
    "Results": "dcv.results.results",
    "load": "dcv.results.results",
    "bootstrap": "dcv.studies.bootstrap",
    "bootstrap_predictions": "dcv.studies.fixed",
    "bootstrap_statistic": "dcv.studies.fixed",
    "evaluate": "dcv.studies.evaluate",
    "search": "dcv.studies.search",
}
_SUBPACKAGES = ("model_selection", "shortcuts", "splits")

__all__ = [*_HOMES, *_SUBPACKAGES]


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return importlib.import_module(f"dcv.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'dcv' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
