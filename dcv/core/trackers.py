"""Experiment trackers: the user's `on_result`, and MLflow's autologging if it is in use."""

import sys
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from types import CellType, FunctionType
from typing import Any

from dcv.core.options import changed_options

_MLFLOW = "mlflow.utils.autologging_utils"


def tell(on_result: Callable[[Any], object], rows: Any) -> None:
    """Pass on new rows of scores. A tracker that is down must not end a study of many hours."""
    try:
        if len(rows):
            with changed_options(store=None, on_result=None):
                on_result(rows)
    except Exception as error:
        warnings.warn(f"on_result raised {error!r}. The study goes on.", stacklevel=2)


def without_autologging() -> AbstractContextManager[Any]:
    """Keep MLflow from making a run of each trial, as it does in scikit-learn's own loops."""
    module = sys.modules.get(_MLFLOW)
    # Its switch does not nest: leaving it turns the logging on.
    is_on = not getattr(module, "_AUTOLOGGING_GLOBALLY_DISABLED", True)
    return module.disable_autologging() if module and is_on else nullcontext()


def logged_like(theirs: Any, ours: Callable[..., Any]) -> Callable[..., Any]:
    """Give `ours` the wrapper that MLflow has put around scikit-learn's function, if it has.

    MLflow patches only scikit-learn's own classes, and its wrapper holds the original in a cell.
    """
    is_mlflows = getattr(theirs, "__globals__", {}).get("__name__", "").startswith(_MLFLOW)
    if not (is_mlflows and "original" in theirs.__code__.co_freevars):
        return ours
    cells = dict(zip(theirs.__code__.co_freevars, theirs.__closure__, strict=True))
    cells["original"] = CellType(ours)
    return FunctionType(theirs.__code__, theirs.__globals__, closure=tuple(cells.values()))
