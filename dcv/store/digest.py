"""A hash of all that an object's behaviour depends on, which is the same in every process."""

import dis
import functools
import hashlib
import importlib.util
import io
import pickle
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
import scipy.sparse as sp

from dcv.core.anatomy import (
    CORE_PACKAGES,
    SCALARS,
    is_library_file,
    is_users_code,
    is_users_module,
    package_of,
)

# They cannot be pickled, and have no bearing on a result.
_INERT = (io.IOBase, type(threading.Lock()), type(threading.RLock()))
# What Python itself puts in a class, some of it only once the class has been used.
_BOOKKEEPING = frozenset(
    [
        "__abstractmethods__",
        "__annotations__",
        "__dataclass_fields__",
        "__dataclass_params__",
        "__dict__",
        "__doc__",
        "__firstlineno__",
        "__slotnames__",
        "__weakref__",
        "_abc_impl",
    ]
)
_LOOKS_UP_NAMES = frozenset({"eval", "exec", "globals", "import_module", "modules"})


class Unidentifiable(Exception):
    """Nothing says whether this object is the same the next time."""


def digest(*things: Any) -> str:
    hasher = _Hasher()
    try:
        hasher.feed(things)
    except Exception as error:
        raise Unidentifiable(f"{type(error).__name__}: {error}") from error
    return hasher.hash.hexdigest()[:32]


class _Hasher:
    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        self._seen: dict[int, tuple[int, Any]] = {}  # holds the objects, so ids are not reused

    def feed(self, thing: Any) -> None:
        kind = type(thing)
        if isinstance(thing, SCALARS) and kind.__module__ in ("builtins", "numpy"):
            self._write(kind.__name__, repr(thing).encode(errors="backslashreplace"))
        elif kind is tuple:
            self._feed_all("tuple", thing)
        elif id(thing) in self._seen:
            self._write("again", str(self._seen[id(thing)][0]).encode())
        else:
            self._seen[id(thing)] = (len(self._seen), thing)
            if kind is list:
                self._feed_all("list", thing)
            elif kind is np.ndarray or kind is np.memmap:
                self._feed_array(thing)
            else:
                self.feed(_essence(thing))

    def _write(self, label: str, data: Any) -> None:
        self.hash.update(f"{label} {len(data)} ".encode())
        self.hash.update(data)

    def _feed_all(self, label: str, items: Any) -> None:
        self._write(label, str(len(items)).encode())
        if len(items) > 64 and set(map(type, items)) <= {str, int, float, bool, type(None)}:
            file = io.BytesIO()
            pickler = pickle.Pickler(file, protocol=5)
            pickler.fast = True  # no memo, which would tell equal strings from identical ones
            pickler.dump(list(items))
            self._write("scalars", file.getbuffer())
        else:
            for item in items:
                self.feed(item)

    def _feed_array(self, array: np.ndarray) -> None:
        is_by_column = array.ndim > 1 and array.flags.f_contiguous
        self.feed(("array", str(array.dtype), array.shape, is_by_column))
        if array.dtype.hasobject:
            self._feed_all("objects", array.ravel().tolist())
        else:
            flat = np.ascontiguousarray(array.T if is_by_column else array).reshape(-1)
            self._write("bytes", flat.view(np.uint8).data)


def _essence(thing: Any) -> tuple[Any, ...]:
    kind = type(thing)
    if kind is dict:
        return ("dict", *thing.items())
    if kind in (set, frozenset):
        return ("set", *sorted(map(digest, thing)))
    if isinstance(thing, type):
        return _of_class(thing)
    if isinstance(thing, FunctionType):
        return _of_function(thing)
    if isinstance(thing, CodeType):
        signature = (thing.co_argcount, thing.co_kwonlyargcount, thing.co_varnames)
        return (thing.co_code, thing.co_consts, thing.co_names, thing.co_exceptiontable, signature)
    if isinstance(thing, ModuleType):
        return _of_module(thing.__name__)
    if isinstance(thing, _INERT):
        return ("inert",)
    if hasattr(kind, "__dcv_identity__"):
        return (kind, thing.__dcv_identity__())
    if package_of(kind) == "numba" and hasattr(thing, "py_func"):
        return ("compiled", thing.py_func)
    if package_of(kind) == "scipy" and hasattr(thing, "_random_state"):
        # A distribution refers to the global generator, but searches draw with their own.
        return (kind, {k: v for k, v in thing.__getstate__().items() if k != "_random_state"})
    return _of_table(thing) or _as_pickled(thing)


def _of_table(thing: Any) -> tuple[Any, ...] | None:
    """By their values, since their pickles also hold caches and the layout of memory."""
    if isinstance(thing, pd.DataFrame):
        columns = tuple(column.array for _, column in thing.items())
        return (type(thing), thing.columns, thing.index, columns)
    if isinstance(thing, pd.RangeIndex):
        return ("range", thing.name, thing.start, thing.stop, thing.step)
    if isinstance(thing, pd.Index):
        return ("index", tuple(thing.names), thing.to_flat_index().array)
    if isinstance(thing, pd.Series):
        return ("series", thing.name, thing.index, thing.array)
    if isinstance(thing, pd.Categorical):
        return ("categories", thing.categories, thing.ordered, thing.codes)
    if isinstance(thing, pd.api.extensions.ExtensionArray):
        is_plain = isinstance(thing, pd.arrays.NumpyExtensionArray)
        values = getattr(thing, "asi8", None)
        if values is None:  # as objects, since floats would round large nullable integers
            values = np.asarray(thing, None if is_plain else object)
        return (str(thing.dtype), values)
    if sp.issparse(thing):
        rows = thing.tocsr()
        return (type(thing), thing.shape, rows.data, rows.indices, rows.indptr)
    return None


def _as_pickled(thing: Any) -> tuple[Any, ...]:
    reduce = cloudpickle.Pickler.dispatch_table.get(type(thing))
    reduced = reduce(thing) if reduce else thing.__reduce_ex__(4)
    if isinstance(reduced, str):  # by name, as compiled and cached functions are
        module = getattr(thing, "__module__", None) or "builtins"
        return (reduced, _version_of(module), getattr(thing, "__wrapped__", None))
    return tuple(tuple(part) if isinstance(part, Iterator) else part for part in reduced)


def _of_class(kind: type) -> tuple[Any, ...]:
    if not is_users_code(kind):
        return (kind.__module__, kind.__qualname__, _version_of(kind.__module__))
    members = sorted((k, v) for k, v in vars(kind).items() if k not in _BOOKKEEPING)
    return (kind.__qualname__, kind.__bases__, *members)


def _of_function(function: FunctionType) -> tuple[Any, ...]:
    cells = tuple(cell.cell_contents for cell in function.__closure__ or ())
    module = function.__globals__.get("__name__", "__main__")
    if not is_users_module(module):
        line = function.__code__.co_firstlineno
        return (module, function.__qualname__, line, _version_of(module), cells)
    codes = list(_nested_code(function.__code__))
    steps = [step for code in codes for step in dis.get_instructions(code)]
    names = sorted({name for code in codes for name in code.co_names})
    read = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    used = [
        (name, function.__globals__[name]) for name in sorted(read & function.__globals__.keys())
    ]
    imported = sorted(set(_imports(steps, function.__globals__.get("__package__"))))
    if _LOOKS_UP_NAMES.intersection(names):
        imported.append(module)
    # What the function can name in the user's other modules counts as its own globals do.
    modules = [value for _, value in used if isinstance(value, ModuleType)]
    modules += [sys.modules[name] for name in imported if _is_users_import(name)]
    reached = []
    for each in modules:  # it grows
        found = [(name, vars(each)[name]) for name in names if name in vars(each)]
        if _is_users(each):
            reached += found
            modules += [v for _, v in found if isinstance(v, ModuleType) and v not in modules]
    defaults = (function.__defaults__, function.__kwdefaults__, vars(function))
    sources = tuple(map(_of_module, imported))
    return (function.__code__, defaults, cells, tuple(used), tuple(reached), sources)


def _nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested_code(constant)


def _imports(steps: list[dis.Instruction], package: str | None) -> Iterator[str]:
    """The modules that the code imports, with what it takes from them, which may be modules."""
    steps = [step for step in steps if step.opname != "EXTENDED_ARG"]
    for level, taken, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":
            name = importlib.util.resolve_name("." * level.argval + step.argval, package)
            yield from (name, *(f"{name}.{part}" for part in taken.argval or ()))


def _is_users(module: ModuleType) -> bool:
    """A folder with no `__init__.py` has no file to go by."""
    folders = () if getattr(module, "__file__", None) else vars(module).get("__path__", ())
    return is_users_module(module.__name__) or any(not is_library_file(f) for f in folders)


def _is_users_import(name: str) -> bool:
    """Imports the module if it is the user's, so that it counts the same before its first use."""
    top = name.partition(".")[0]
    spec = None if top == "__main__" else importlib.util.find_spec(top)
    places = spec and ([spec.origin] if spec.has_location else spec.submodule_search_locations)
    if places and not any(is_library_file(str(place)) for place in places):
        with suppress(ModuleNotFoundError):
            importlib.import_module(name)
    return name in sys.modules and _is_users(sys.modules[name])


def _of_module(name: str) -> tuple[Any, ...]:
    path = getattr(sys.modules.get(name), "__file__", None)
    if path is not None and is_users_module(name):
        return (name, Path(path).read_bytes())
    return (name, _version_of(name))


@functools.cache
def _version_of(module: str) -> str:
    """By its source, since a user's own package is often installed again under one version."""
    package = module.partition(".")[0]
    if package in CORE_PACKAGES or package in sys.stdlib_module_names:
        return ""  # these versions are in every key
    if package != module:
        return _version_of(package)
    spec = importlib.util.find_spec(package)
    folders = (spec and spec.submodule_search_locations) or ()
    files = [file for folder in folders for file in sorted(Path(folder).rglob("*.py"))]
    if not files and spec and spec.has_location:
        files = [Path(str(spec.origin))]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
