"""The caller's settings and warning filters, as a trial has them wherever it runs."""

import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import sklearn

from dcv.core.anatomy import is_users_module
from dcv.core.options import changed_options, current_options
from dcv.core.outcomes import Warned
from dcv.core.seeds import is_globally_seeded


class _Local(threading.local):
    caught: list[Warned] | None = None
    filters: list[Any] | None = None


_COSMETIC = ("display", "print_changed_only")
_thread = _Local()
_outside_filters: list[Any] = []  # the process's own, while trials run in it


def is_in_trial() -> bool:
    return _thread.caught is not None


@contextmanager
def recording_warnings() -> Iterator[list[Warned]]:
    """Collect this thread's warnings. Works inside `CallerConfig.applied`."""
    caught: list[Warned] = []
    outer, _thread.caught = _thread.caught, caught
    try:
        yield caught
    finally:
        _thread.caught = outer


class Shared:
    """Enters a context for the first thread that comes, and leaves it after the last."""

    def __init__(self, make: Callable[[], AbstractContextManager[Any]]) -> None:
        self._make = make
        self._lock = threading.Lock()
        self._stack = ExitStack()
        self._users = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._stack.enter_context(self._make())
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._stack.close()


@contextmanager
def _diverting_warnings() -> Iterator[None]:
    """Send warnings to the thread that raised them, under that thread's own filters."""
    show = warnings.showwarning
    _outside_filters[:] = warnings.filters

    def divert(message: Any, category: type, filename: str, lineno: int, *rest: Any) -> None:
        filters = _outside_filters if _thread.filters is None else _thread.filters
        action = _action_for(filters, str(message), category, filename, lineno)
        if action == "error":
            raise message
        if action == "ignore":
            return
        if _thread.caught is None:
            show(message, category, filename, lineno, *rest)
        else:  # repeats too: the caller's filters thin them out when they are shown
            warned = Warned(category.__name__, str(message), filename, lineno, message)
            _thread.caught.append(warned)

    with warnings.catch_warnings():
        warnings.resetwarnings()
        warnings.simplefilter("always")
        warnings.showwarning = divert  # type: ignore[assignment]
        try:
            yield
        finally:
            _outside_filters.clear()


def _action_for(filters: list[Any], text: str, category: type, filename: str, line: int) -> str:
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    names = (f.f_globals.get("__name__", "") for f in frames if f.f_code.co_filename == filename)
    module = next(names, filename)
    for action, text_pattern, kind, module_pattern, wanted_line in filters:
        is_of_kind = issubclass(category, _category_of(kind) or ()) and wanted_line in (0, line)
        if is_of_kind and _matches(text_pattern, text) and _matches(module_pattern, module):
            return action
    return "default"


def _matches(pattern: Any, text: str) -> bool:
    return pattern is None or bool(
        pattern == text if isinstance(pattern, str) else pattern.match(text)
    )


_diverted_warnings = Shared(_diverting_warnings)


@dataclass(frozen=True)
class CallerConfig:
    """The caller's settings of scikit-learn, numpy and pandas, and its warning filters."""

    sklearn_config: dict[str, Any]
    numpy_errors: dict[str, Any]
    pandas_options: dict[str, Any]
    filters: list[tuple[Any, ...]]
    shortcut_options: dict[str, Any]  # for calls of dcv inside a fit
    is_seeded: bool  # whether the caller expects draws from the global generator to repeat

    @classmethod
    def here(cls) -> "CallerConfig":
        chosen = current_options()
        return cls(
            sklearn.get_config(),
            {**np.geterr(), "call": np.geterrcall()},
            _pandas_options(),
            list(_thread.filters or _outside_filters or warnings.filters),
            {"exact": chosen.exact, "shortcuts": chosen.shortcuts},
            is_globally_seeded() or chosen.store is not None,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        # By name, or a worker would import every library that the caller has a filter for.
        filters = [(*entry[:2], _name_of(entry[2]), *entry[3:]) for entry in self.filters]
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return CallerConfig, tuple((values | {"filters": filters}).values())

    def identity(self) -> Any:
        """Give the settings that can change a trial's outcome, for the key of a stored trial."""
        config = {k: v for k, v in self.sklearn_config.items() if k not in _COSMETIC}
        raising = [entry for entry in self.filters if entry[0] == "error"]
        return config, self.numpy_errors, self.pandas_options, raising

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Context manager under which this thread, in any process, has the caller's settings."""
        with ExitStack() as stack:
            stack.enter_context(sklearn.config_context(**self.sklearn_config))
            stack.enter_context(changed_options(**self.shortcut_options))
            stack.enter_context(np.errstate(**self.numpy_errors))
            stack.callback(setattr, _thread, "filters", _thread.filters)
            stack.enter_context(_diverted_warnings)
            # The caller has heard already that an option is deprecated.
            _thread.filters = [("ignore", None, Warning, None, 0)]
            stack.enter_context(self._with_pandas_options)
            stack.callback(setattr, _thread, "filters", _thread.filters)
            _thread.filters = self.filters
            yield

    @cached_property
    def _with_pandas_options(self) -> Shared:
        """The options of pandas belong to the process, so its threads set them together."""

        def changed() -> AbstractContextManager[Any]:
            present = _pandas_options()
            pairs = [(k, v) for k, v in self.pandas_options.items() if present.get(k, v) != v]
            return pd.option_context(*chain(*pairs)) if pairs else nullcontext()

        return Shared(changed)


def _pandas_options() -> dict[str, Any]:
    """Read the options that bear on results; `get_option` would warn of the deprecated ones."""
    return {
        f"{section}.{name}": value
        for section in ("compute", "future", "mode")
        for name, value in getattr(pd.options, section).d.items()
    }


def _name_of(category: Any) -> Any:
    if isinstance(category, type) and not is_users_module(category.__module__):
        return category.__module__, category.__name__
    return category


def _category_of(name: Any) -> type | None:
    return name if isinstance(name, type) else getattr(sys.modules.get(name[0]), name[1], None)
