"""Process-wide state that a fit depends on: configuration, warnings, the global generator."""

import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import sklearn

from dcv.core.anatomy import is_users_module
from dcv.core.options import current_options, options
from dcv.core.outcomes import Warned


class _Local(threading.local):
    caught: list[Warned] | None = None


_thread = _Local()


def is_in_trial() -> bool:
    return _thread.caught is not None


@contextmanager
def recording_warnings() -> Iterator[list[Warned]]:
    """Collect this thread's warnings. Works inside `Ambient.applied`."""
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
    show = warnings.showwarning

    def divert(message: Any, category: type, filename: str, lineno: int, *rest: Any) -> None:
        if _thread.caught is None:
            show(message, category, filename, lineno, *rest)
        else:
            warned = Warned(category.__name__, str(message), filename, lineno, message)
            _thread.caught.append(warned)

    with warnings.catch_warnings():
        warnings.showwarning = divert  # type: ignore[assignment]
        yield


@contextmanager
def swapping_global_generator(substitute: np.random.MT19937) -> Iterator[None]:
    original, state = np.random.get_bit_generator(), np.random.get_state(legacy=False)
    np.random.set_bit_generator(substitute)
    try:
        yield
    finally:
        np.random.set_bit_generator(original)
        np.random.set_state(state)  # for the normal variate that it holds in reserve


_diverted_warnings = Shared(_diverting_warnings)
_spare_generator = np.random.MT19937(0)
borrowed_global_generator = Shared(lambda: swapping_global_generator(_spare_generator))


@dataclass(frozen=True)
class Ambient:
    """The caller's scikit-learn configuration and warning filters."""

    config: dict[str, Any]
    filters: list[tuple[Any, ...]]
    shortcut_options: dict[str, bool]  # for calls of dcv inside a fit

    @classmethod
    def here(cls) -> "Ambient":
        chosen = current_options()
        shortcut_options = {"exact": chosen.exact, "shortcuts": chosen.shortcuts}
        return cls(sklearn.get_config(), list(warnings.filters), shortcut_options)

    def __reduce__(self) -> tuple[Any, ...]:
        # By name, or a worker would import every library that the caller has a filter for.
        filters = [(*entry[:2], _name_of(entry[2]), *entry[3:]) for entry in self.filters]
        return Ambient, (self.config, filters, self.shortcut_options)

    @contextmanager
    def applied(self) -> Iterator[None]:
        # A call inside a trial leaves that trial's filters as it found them.
        scope = warnings.catch_warnings() if is_in_trial() else ExitStack()
        with sklearn.config_context(**self.config), _diverted_warnings, scope:
            self._install_filters()
            with options(**self.shortcut_options):
                yield

    def _install_filters(self) -> None:
        # Repeats are all recorded. The caller's own filters thin them out when they are shown.
        filters = [
            (action if action in ("error", "ignore") else "always", text, category, *rest)
            for action, text, name, *rest in self.filters
            if (category := _category_of(name))
        ]
        warnings.filters[:] = filters  # type: ignore[index]
        warnings.simplefilter("always", append=True)


def _name_of(category: Any) -> Any:
    if isinstance(category, type) and not is_users_module(category.__module__):
        return category.__module__, category.__name__
    return category


def _category_of(name: Any) -> type | None:
    return name if isinstance(name, type) else getattr(sys.modules.get(name[0]), name[1], None)
