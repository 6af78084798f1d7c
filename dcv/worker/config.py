"""Process-wide state that a fit depends on: configuration, warnings, the global generator."""

import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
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
    """Enters a context for the first thread that comes, and units it after the last."""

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
    """Filters belong to the process, so they let all through, and each thread applies its own."""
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


@contextmanager
def swapping_global_generator(substitute: np.random.MT19937) -> Iterator[None]:
    original, state = np.random.mtrand.get_bit_generator(), np.random.get_state(legacy=False)
    np.random.mtrand.set_bit_generator(substitute)
    try:
        yield
    finally:
        np.random.mtrand.set_bit_generator(original)
        np.random.set_state(state)  # for the normal variate that it holds in reserve


_diverted_warnings = Shared(_diverting_warnings)


@dataclass(frozen=True)
class CallerConfig:
    """The caller's scikit-learn configuration and warning filters."""

    sklearn_config: dict[str, Any]
    filters: list[tuple[Any, ...]]
    shortcut_options: dict[str, bool]  # for calls of dcv inside a fit
    is_seeded: bool  # whether the caller expects draws from the global generator to repeat

    @classmethod
    def here(cls) -> "CallerConfig":
        chosen = current_options()
        shortcut_options = {"exact": chosen.exact, "shortcuts": chosen.shortcuts}
        filters = _thread.filters or _outside_filters or warnings.filters
        is_seeded = is_globally_seeded() or chosen.store is not None
        return cls(sklearn.get_config(), list(filters), shortcut_options, is_seeded)

    def __reduce__(self) -> tuple[Any, ...]:
        # By name, or a worker would import every library that the caller has a filter for.
        filters = [(*entry[:2], _name_of(entry[2]), *entry[3:]) for entry in self.filters]
        return CallerConfig, (self.sklearn_config, filters, self.shortcut_options, self.is_seeded)

    def identity(self) -> Any:
        """The settings that can change a trial's outcome, for the key of a stored trial."""
        config = {k: v for k, v in self.sklearn_config.items() if k not in _COSMETIC}
        return config, [entry for entry in self.filters if entry[0] == "error"]

    @contextmanager
    def applied(self) -> Iterator[None]:
        with (
            sklearn.config_context(**self.sklearn_config),
            changed_options(**self.shortcut_options),
        ):
            outer, _thread.filters = _thread.filters, self.filters
            try:
                with _diverted_warnings:
                    yield
            finally:
                _thread.filters = outer


def _name_of(category: Any) -> Any:
    if isinstance(category, type) and not is_users_module(category.__module__):
        return category.__module__, category.__name__
    return category


def _category_of(name: Any) -> type | None:
    return name if isinstance(name, type) else getattr(sys.modules.get(name[0]), name[1], None)
