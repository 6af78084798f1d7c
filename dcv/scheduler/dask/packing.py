"""Packs a call's job and plans for workers, and names whatever cannot be packed.

The user's code goes by value, with one copy of each of the user's modules.
"""

import dis
import functools
import importlib
import io
import os
import pickle
import pkgutil
import re
import sys
import threading
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from enum import Enum
from types import CodeType, FunctionType, ModuleType
from typing import Any, NewType

import cloudpickle
import numpy as np

from dcv.core.anatomy import is_library_file, is_users_module
from dcv.core.errors import ClusterError
from dcv.scheduler.dask.module_copies import GlobalName, copy_module
from dcv.scheduler.dask.payload import Packed, code_by_number
from dcv.worker.plan import Plan

RUN_HERE = "or run in this process with dcv.options(n_jobs=1)."
_LARGE_BUFFER = 2**16
_CachedFunction = type(functools.cache(len))
_READ_DICTIONARIES = {"globals", "vars", "__dict__"}
_LOOK_UP = {"getattr", "import_module", "__import__", *_READ_DICTIONARIES}
_LOCATION = ("__file__", "__package__", "__path__")
_PYTHONS_OWN = {"__builtins__", "__warningregistry__", "__annotations__", *vars(ModuleType(""))}
# A worker runs on these, so it keeps its own even if the caller has them in a checkout.
_WORKERS_OWN = ("dask", "distributed", "cloudpickle", "tornado")
_registry_lock = threading.Lock()


class Packer:
    """Packs the job once, and each set of plans with all the user's code that either needs."""

    def __init__(self, job: Any, shares_files: bool, must_go: bool) -> None:
        self._shares_files = shares_files  # whether the workers see the caller's files
        self._must_go = must_go
        self._asked_for: list[GlobalName] = []
        self._imported: set[str] = set()  # workers import these modules from their own files
        pickler = DataPickler(users_modules())
        try:
            self.job = Packed(None, pickler.frames(job), pickler.code, None)
        except Exception as error:
            raise _unpicklable(iter(vars(getattr(job, "study", job)).items()), error) from error

    def pack(self, plans: Sequence[Plan]) -> Packed:
        modules = users_modules()
        pickler = CodePickler(modules, self._imported)
        asked_for = [pickler.assignment(*name) for name in reversed(self._asked_for)]
        value = (asked_for, self.job.code, plans)
        try:
            frames = pickler.frames((value, pickler.code))  # the list is full by its turn
        except Exception as error:
            if self._import_instead(pickler, plans, error):
                return self.pack(plans)
            raise _unpicklable(_parts(plans, pickler.globals_sent), error) from error
        # Work without the user's code leaves a shared worker's modules alone.
        has_code = pickler.code or self._imported or self._shares_files
        return Packed(
            value, frames, pickler.code, self._module_names(modules) if has_code else None
        )

    def pack_for_good(self) -> Packed:
        """Pack the job's code for workers that cannot ask for more, with all that it may reach."""
        while True:
            packed, modules = self.pack([]), users_modules()
            sendable = self._module_names(modules)[0]
            sent = [each.__name__ for each in packed.code if isinstance(each, ModuleType)]
            wanted: set[GlobalName] = set()
            for function in (each for each in packed.code if isinstance(each, FunctionType)):
                words = _words_looked_up(function.__code__)
                imports = {*_names_in(function.__code__)[1], *words}
                wanted |= {(name, "") for name in imports if name.partition(".")[0] in sendable}
                wanted |= {(m, word) for m in sent for word in words & vars(sys.modules[m]).keys()}
            known = {*self._asked_for, *((name, "") for name in self._imported)}
            if not (new := [each for each in wanted - known if each[0] not in self._imported]):
                return packed
            self.add(sorted(new))

    def _module_names(self, modules: dict[str, Any]) -> tuple[set[str], set[str], list[str]]:
        sendable = {"__main__", *(name for name in modules if "." not in name)}
        if not self._shares_files:
            # A fit may be the first to import one, and the worker's may be old or missing.
            folders = [f for f in sys.path if not is_library_file(os.path.join(f, "module.py"))]
            sendable |= {found.name for found in pkgutil.iter_modules(folders)} - sys.modules.keys()
        in_main = [name for name in dir(sys.modules["__main__"]) if not name.startswith("__")]
        return sendable, self._imported, in_main

    def add(self, missing: Sequence[GlobalName]) -> None:
        """Send these too from now on, since a batch has asked for them."""
        for module, name in missing:
            if module not in sys.modules:
                with suppress(Exception):  # the worker will meet the same error in its fit
                    importlib.import_module(module)
            if module not in users_modules() and module not in self._imported:
                self._imported.add(module)
            elif (module, name) not in self._asked_for:
                self._asked_for.append((module, name))
            elif not self._leave_to_workers(module, f"{module}.{name} cannot be sent by value"):
                raise ClusterError(
                    f"{module}.{name} cannot be sent to workers. Define it in a module that "
                    f"they can import, {RUN_HERE}"
                )

    def _import_instead(self, pickler: "CodePickler", plans: Any, error: Exception) -> bool:
        """Find a module that cannot go by value. False if the fault lies elsewhere."""
        for module, name in reversed(pickler.globals_sent):
            if not _pickles(vars(sys.modules[module]).get(name)):
                return self._leave_to_workers(
                    module, f"{module}.{name} cannot be pickled ({error})"
                )
        # The fault may be inside a class or a function, most likely one of the last that were met.
        return _pickles(plans) and any(
            self._leave_to_workers(each.__module__, f"{each!r} cannot be pickled ({error})")
            for each in reversed(pickler.code)
            if getattr(each, "__module__", None) in pickler.modules
        )

    def _leave_to_workers(self, module: str, reason: str) -> bool:
        if module == "__main__" or module in self._imported or not self._must_go:
            return False
        self._imported.update(n for n in users_modules() if f"{n}.".startswith(f"{module}."))
        warnings.warn(
            f"{reason}, so the workers import {module} from their own files. They do not see "
            "changes that this process has made to it, and their scores may differ for that.",
            stacklevel=2,
        )
        return True


def _unpicklable(parts: Iterator[tuple[str, Any]], error: Exception) -> ClusterError:
    culprit = next((name for name, part in parts if not _pickles(part)), "The work")
    return ClusterError(
        f"{culprit} cannot be pickled, so it cannot be sent to workers: {error}. "
        f"Make it picklable, {RUN_HERE}"
    )


def _parts(plans: Sequence[Plan], names: Sequence[GlobalName]) -> Iterator[tuple[str, Any]]:
    for module, name in reversed(names):
        yield f"The global {module}.{name}", vars(sys.modules[module]).get(name)
    for request in (plan.request for plan in plans if plan.request is not None):
        for scorer in request.scorers:
            name = getattr(scorer.function, "__name__", None) or repr(scorer.function)
            yield f"The scorer {name}", scorer
        yield f"The statistic {request.statistic!r}", request.statistic
        for candidate in request.candidates:
            yield f"The estimator {type(candidate.estimator).__name__}", candidate.estimator
            for name, value in {**candidate.params, **candidate.fit_params}.items():
                yield f"The value of {name}", value


def _pickles(thing: Any) -> bool:
    try:
        cloudpickle.dumps(thing, buffer_callback=lambda buffer: None)
    except Exception:
        return False
    return True


def users_modules() -> dict[str, ModuleType]:
    """Give the user's imported modules by name, with the packages that hold them."""
    modules = {name: sys.modules.get(name) for name in _users_among(tuple(sys.modules))}
    return {n: m for n, m in modules.items() if isinstance(m, ModuleType) and m.__name__ == n}


@functools.lru_cache(maxsize=1)
def _users_among(names: tuple[str, ...]) -> set[str]:
    """Pick the user's modules. That takes as long as a small fit, so it is cached."""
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


def _words_looked_up(code: CodeType) -> set[str]:
    """Find the strings by which code may reach a global, as in `getattr` or in "a < @LIMIT"."""
    looks_up, words = not _LOOK_UP.isdisjoint(code.co_names), set()
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            words |= _words_looked_up(constant)
        elif isinstance(constant, str):
            words.update(re.findall(r"@(\w+)", constant))
            words.update(re.findall(r"^[\w.]+$", constant) if looks_up else ())
    return words - _PYTHONS_OWN


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _ignore(thing: Any, state: Any) -> None:
    """Set a state that was pickled only for the effects of unpickling it."""
