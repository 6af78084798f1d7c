"""Picklers that send the user's code by value, with one copy of each of the user's modules."""

import dis
import functools
import importlib
import io
import pickle
import sys
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from enum import Enum
from types import CodeType, FunctionType, ModuleType
from typing import Any, NewType

import cloudpickle
import numpy as np

from dcv.core.anatomy import is_library_file, is_users_module
from dcv.scheduler.dask.module_copies import GlobalName, copy_module
from dcv.scheduler.dask.payload import code_by_number

_LARGE_BUFFER = 2**16
_CachedFunction = type(functools.cache(len))
_READ_DICTIONARIES = {"globals", "vars", "__dict__"}
_LOCATION = ("__file__", "__package__", "__path__")
_PYTHONS_OWN = {"__builtins__", "__warningregistry__", "__annotations__", *vars(ModuleType(""))}
# A worker runs on these, so it keeps its own even if the caller has them in a checkout.
_WORKERS_OWN = ("dask", "distributed", "cloudpickle", "tornado")
_registry_lock = threading.Lock()


def users_modules() -> dict[str, ModuleType]:
    """Give the user's imported modules by name, with the packages that hold them."""
    modules = {name: sys.modules.get(name) for name in _users_among(tuple(sys.modules))}
    return {n: m for n, m in modules.items() if isinstance(m, ModuleType) and m.__name__ == n}


@functools.lru_cache(maxsize=1)
def _users_among(names: tuple[str, ...]) -> set[str]:
    """Going through all modules takes as long as a small fit, so it is done after imports only."""
    found = set()
    for name in filter(is_users_module, names):
        top = name.partition(".")[0]
        folders = getattr(sys.modules.get(top), "__path__", ())
        if top not in _WORKERS_OWN and not any(map(is_library_file, folders)):
            found.update(_with_parents(name))
    return found


def _with_parents(name: str) -> list[str]:
    return [name.rsplit(".", n)[0] for n in range(name.count(".") + 1)]


@contextmanager
def _pickled_by_value(modules: dict[str, ModuleType]) -> Iterator[None]:
    with _registry_lock:
        names = modules.keys() - cloudpickle.list_registry_pickle_by_value()
        for name in names:
            cloudpickle.register_pickle_by_value(modules[name])
        try:
            yield
        finally:
            for name in names:
                cloudpickle.unregister_pickle_by_value(modules[name])


class _Call:
    """Unpickles as `function(*arguments)`."""

    def __init__(self, function: Any, *arguments: Any) -> None:
        self._reduced = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduced


class DataPickler(cloudpickle.Pickler):
    """Keeps large arrays out of the pickle, and refers to the user's code by its place in `code`.

    The code itself goes with the plans, so that data and models share one copy of it.
    """

    def __init__(self, modules: dict[str, ModuleType]) -> None:
        self.modules = modules
        self.code: list[Any] = []
        self._file = io.BytesIO()
        buffers = self._buffers = []  # type: ignore[var-annotated]

        def is_in_band(buffer: pickle.PickleBuffer) -> bool:
            if buffer.raw().nbytes < _LARGE_BUFFER:
                return True
            buffers.append(buffer.raw())
            return False

        super().__init__(self._file, protocol=5, buffer_callback=is_in_band)

    def frames(self, value: Any) -> list[Any]:
        """Give the pickle of `value`, and then its large buffers, which are not copied."""
        with _pickled_by_value(self.modules):
            self.dump(value)
        return [self._file.getvalue(), *self._buffers]

    def reducer_override(self, thing: Any) -> Any:
        if type(thing) is np.ndarray and thing.nbytes > _LARGE_BUFFER and not thing.flags.forc:
            return thing.copy(order="K").__reduce_ex__(5)  # numpy would put it in the pickle
        reduced = super().reducer_override(thing)
        is_users = type(thing) is _CachedFunction and is_users_module(thing.__module__)
        is_users |= isinstance(thing, ModuleType) and thing.__name__ in self.modules
        return self._reduce_code(thing, reduced) if is_users or _has_state(reduced) else reduced

    def _reduce_code(self, thing: Any, reduced: Any) -> Any:
        self.code.append(thing)
        return code_by_number, (len(self.code) - 1,)


def _has_state(reduced: Any) -> bool:
    """Whether cloudpickle has chosen to send a class or a function by value."""
    return reduced is not NotImplemented and len(reduced) > 2


class CodePickler(DataPickler):
    """Sends classes and functions by value, into copies of their modules, and lists them in `code`.

    Of a module's globals it sends the numbers, and those that the functions name.
    """

    def __init__(self, modules: dict[str, ModuleType], imported: Collection[str]) -> None:
        super().__init__(modules)
        self._imported = imported
        self._by_globals = {id(vars(module)): module for module in modules.values()}
        self.globals_sent: list[GlobalName] = []

    def assignment(self, module_name: str, name: str) -> Any:
        """Give something that, when it is unpickled, sets a global in its module's copy."""
        module = self.modules.get(module_name)
        if module is None or module_name in self._imported or name not in vars(module):
            return module
        self.globals_sent.append((module_name, name))
        return _Call(setattr, module, name, vars(module)[name])

    def reducer_override(self, thing: Any) -> Any:
        if type(thing) is functools.cached_property:  # before Python 3.12 it holds a lock
            return type(thing), (thing.func,), {"attrname": thing.attrname}
        if isinstance(thing, NewType) and thing.__module__ in self.modules:
            return NewType, (thing.__name__, thing.__supertype__)
        return super().reducer_override(thing)

    def _reduce_code(self, thing: Any, reduced: Any) -> Any:
        if isinstance(thing, ModuleType):
            if thing.__name__ in self._imported:
                return importlib.import_module, (thing.__name__,)
            reduced = self._reduce_module(thing)
        elif thing.__module__ in self._imported and "<" not in thing.__qualname__:
            return NotImplemented
        elif isinstance(thing, FunctionType):
            reduced = self._reduce_function(thing, *reduced)
        elif isinstance(thing, type):
            reduced = _reduce_class(thing, *reduced)
        else:
            reduced = _Call(_cached, thing.__wrapped__, thing.cache_parameters()).__reduce__()
        self.code.append(thing)
        return reduced

    def _reduce_module(self, module: ModuleType) -> tuple[Any, ...]:
        found = {k: v for k, v in vars(module).copy().items() if k not in _PYTHONS_OWN}
        values = {k: v for k, v in found.items() if type(v) in (bool, int, float, type(None))}
        values |= {key: vars(module)[key] for key in _LOCATION if key in vars(module)}
        if "__path__" in values:
            values["__path__"] = list(values["__path__"])
        parent, _, child = module.__name__.rpartition(".")
        link = self.assignment(parent, child) if parent else None
        arguments = (module.__name__, values, list(found))
        return copy_module, arguments, link, None, None, _ignore

    def _reduce_function(self, function: FunctionType, make: Any, args: Any, *rest: Any) -> Any:
        module = self._by_globals.get(id(function.__globals__))
        if module is not None:
            args = (args[0], _Call(vars, module), *args[2:])
        slots = rest[0][1]
        if module is not None and module.__name__ in self._imported:
            slots["__globals__"] = {}
        elif module is not None:
            self.globals_sent += [(module.__name__, name) for name in slots["__globals__"]]
        # cloudpickle unpickles this list with the function, and then drops it.
        slots["_cloudpickle_submodules"] += self._attributes_named(function, slots["__globals__"])
        return make, args, *rest

    def _attributes_named(self, function: FunctionType, used: dict[str, Any]) -> list[Any]:
        """Find the likes of `config.FACTOR`. What this misses costs a second try of a batch."""
        names, imports = _names_in(function.__code__)
        packages = ["", *_with_parents(function.__globals__.get("__package__") or "")]
        queue = [f"{package}.{name}".strip(".") for package in packages for name in imports]
        queue += [value.__name__ for value in used.values() if isinstance(value, ModuleType)]
        if "globals" in names:
            queue.append(function.__globals__.get("__name__", ""))
        found = []
        for module in queue:
            if module in self.modules:
                values = vars(self.modules[module]).copy()
                attributes = set(names & values.keys())
                if names & _READ_DICTIONARIES:  # `str.join` refuses a placeholder without using it
                    attributes |= {k for k, v in values.items() if type(v) is str} - _PYTHONS_OWN
                found += [self.assignment(module, name) for name in ("", *attributes)]
                queue += [f"{module}.{name}" for name in attributes]
        return found


def _reduce_class(kind: type, make: Any, args: Any, state: Any, *rest: Any) -> Any:
    if issubclass(kind, Enum):  # cloudpickle drops what `__init__` has set on the members
        state[1]["members"] = [
            _Call(setattr, member, name, value)
            for member in kind
            for name, value in vars(member).items()
            if not name.endswith("_")
        ]
    # Without its id, a worker makes a new class and does not change that of another call.
    return make, (*args[:-2], None, args[-1]), state, *rest


@functools.lru_cache(maxsize=4096)
def _names_in(code: CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """Give the names that code uses, and those of the modules that it may import."""
    names = set(code.co_names)
    imports = {step.argval for step in dis.get_instructions(code) if step.opname == "IMPORT_NAME"}
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            inner_names, inner_imports = _names_in(constant)
            names |= inner_names
            imports |= inner_imports
        elif isinstance(constant, str) and constant in sys.modules:
            imports.add(constant)
    return frozenset(names - _PYTHONS_OWN), frozenset(imports)


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _ignore(thing: Any, state: Any) -> None:
    """Set a state that was pickled only for the effects of unpickling it."""
