"""A worker's copies of the user's modules, which are in `sys.modules` while a batch runs.

A copy holds the globals that the caller has sent, and a placeholder for each of the others. Using
a placeholder, or importing a module that was not sent, stops the batch with `NotSent`. The caller
then sends that too, so a batch that finishes has seen nothing but the caller's values.
"""

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.machinery import PathFinder
from importlib.util import module_from_spec, spec_from_file_location
from types import ModuleType
from typing import Any

from dcv.core.anatomy import is_users_module
from dcv.scheduler.dask_private import is_dask_thread

# A module's name and the name of one of its globals, which is empty for the module itself.
GlobalName = tuple[str, str]


class NotSent(BaseException):
    """The batch needs the globals in `args`. No `except Exception` in a fit can hide it."""


class _Thread(threading.local):
    copies: "ModuleCopies | None" = None  # set while the thread runs a batch


_thread = _Thread()
_next_in_line = threading.Lock()
_changed = threading.Condition()
_running: list["ModuleCopies"] = []  # one entry for each batch, and all the same object


def _is_other_work() -> bool:
    """Whether this thread serves someone else. One that a fit has started does not."""
    return _thread.copies is None and is_dask_thread()


class ModuleCopies:
    """The copies for one set of plans, and an import hook that notices those that are missing."""

    def __init__(self, sendable: set[str], imported: set[str], in_main: list[str]) -> None:
        self._sendable = sendable  # the caller can send these
        self._imported = imported  # the worker imports these from its own files
        self._modules: dict[str, ModuleType] = {}
        self.add("__main__", {}, in_main)  # Python counts on one, even if none is sent
        self._workers_own: dict[str, ModuleType] = {}
        self._missing: dict[GlobalName, None] = {}
        self._names_before: set[str] = set()

    @contextmanager
    def installed(self) -> Iterator[None]:
        """Put the copies in `sys.modules`. Batches with other copies wait for their turn."""
        with _next_in_line, _changed:
            _changed.wait_for(lambda: not _running or _running[0] is self)
            if not _running:
                self._swap_in()
            _running.append(self)
        _thread.copies = self
        try:
            yield
        finally:
            _thread.copies = None
            with _changed:
                _running.pop()
                if not _running:
                    self._swap_out()
                    _changed.notify_all()
            if self._missing:  # whatever else came of the batch, it cannot be trusted
                raise NotSent(*self._missing)

    def _swap_in(self) -> None:
        self._workers_own = {n: m for n, m in sys.modules.copy().items() if self._is_callers(n)}
        self._names_before = set(sys.modules) - self._workers_own.keys()
        _replace_modules(self._workers_own, self._modules)
        sys.meta_path.insert(0, self)

    def _swap_out(self) -> None:
        sys.meta_path.remove(self)
        for name in set(sys.modules) - self._names_before:
            if self._is_callers(name) or is_users_module(name):  # a fit may have imported it
                self._modules[name] = sys.modules[name]
        _replace_modules(self._modules, self._workers_own)

    def _is_callers(self, name: str) -> bool:
        return name in self._imported or name.partition(".")[0] in self._sendable

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        if self._is_callers(name) and name not in self._imported:
            self._missing[name, ""] = None
            if not _is_other_work():
                raise NotSent((name, ""))

    def add(self, name: str, values: dict[str, Any], others: list[str]) -> ModuleType:
        """Make the copy of a module, with placeholders for its `others` globals."""
        module = self._modules[name] = _ModuleCopy(name)
        placeholders = {key: _Placeholder(partial(self._ask, name, key)) for key in others}
        vars(module).update(placeholders, **values)
        if values.get("__file__"):
            module.__spec__ = spec_from_file_location(name, values["__file__"])
        return module

    def _ask(self, module: str, name: str) -> None:
        if _is_other_work() or self not in _running:
            raise AttributeError(f"{module}.{name} was not sent to this worker")
        self._missing[module, name] = None
        raise NotSent((module, name))

    def bind_names(self, code: Sequence[Any]) -> None:
        """Ready these classes and functions to be pickled again, which looks each up by name."""
        named = [each for each in code if hasattr(each, "__qualname__")]
        for each in sorted(named, key=lambda each: "." in each.__qualname__):
            found = vars(self._modules[each.__module__]) if each.__module__ in self._modules else {}
            name, is_inner, _ = each.__qualname__.partition(".")
            if type(found.get(name)) is _Placeholder:
                del found[name]
                found.update({} if is_inner else {name: each})

    def workers_own(self, name: str) -> ModuleType | None:
        """Give the module that the worker would have without dcv, importing it if need be."""
        if name not in self._workers_own:
            parent = name.rpartition(".")[0]
            path = getattr(self.workers_own(parent), "__path__", []) if parent else None
            if (spec := PathFinder.find_spec(name, path)) and spec.loader:
                self._workers_own[name] = module_from_spec(spec)
                spec.loader.exec_module(self._workers_own[name])
        return self._workers_own.get(name)

    def clear(self) -> None:
        """Free the globals now. Functions and their modules form cycles, which are freed late."""
        for module in self._modules.values():
            if type(module) is _ModuleCopy:
                vars(module).clear()


def _replace_modules(old: dict[str, ModuleType], new: dict[str, ModuleType]) -> None:
    sys.modules.update(new)
    for name in old.keys() - new.keys():
        sys.modules.pop(name, None)


def copy_module(name: str, values: dict[str, Any], others: list[str]) -> ModuleType:
    """Unpickle a module, as one of the copies that this thread has installed."""
    assert _thread.copies is not None
    module = sys.modules[name] = _thread.copies.add(name, values, others)
    return module


class _ModuleCopy(ModuleType):
    def __getattribute__(self, name: str) -> Any:
        if not name.startswith("__") and _is_other_work():
            for copies in _running[:1]:
                if own := copies.workers_own(self.__name__):
                    return getattr(own, name)
        value = super().__getattribute__(name)
        return value.ask() if type(value) is _Placeholder else value


class _Placeholder:
    """Stands for a global that was not sent, where code looks in a module's dictionary."""

    def __init__(self, ask: Callable[[], None]) -> None:
        self.ask = ask

    def __getattribute__(self, *arguments: Any, **keywords: Any) -> Any:
        object.__getattribute__(self, "ask")()


# Python looks these up on the type, so they do not pass through `__getattribute__`.
_UNARY = "call bool len iter next contains getitem setitem hash repr str format fspath enter neg"
_COMPARING = "eq ne lt le gt ge float int index instancecheck"
_BINARY = "add sub mul matmul truediv floordiv mod pow and or xor"
for _name in f"{_UNARY} {_COMPARING} {_BINARY} r{_BINARY.replace(' ', ' r')}".split():
    setattr(_Placeholder, f"__{_name}__", _Placeholder.__getattribute__)
