"""A hash of all that an object's behaviour depends on, which is the same in every process."""

import hashlib
import io
import pickle
import threading
from collections import OrderedDict, defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain, islice
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from dcv.core.anatomy import SCALARS, package_of
from dcv.store.code import of_class, of_code, of_function, of_module, version_of
from dcv.store.tables import of_table

# They cannot be pickled, and have no bearing on a result.
_LOCKS = (type(threading.Lock()), type(threading.RLock()))
_DICTS = (dict, defaultdict, OrderedDict)
_PLAIN = frozenset({str, int, float, bool, type(None)})


class Unidentifiable(Exception):
    """Nothing says whether this object is the same the next time."""


def digest(*things: Any) -> str:
    return _Hasher(things, {}).digest


class Snapshot:
    """An object's digest, and the means to tell later whether only its caches have filled."""

    def __init__(self, thing: Any) -> None:
        hasher = _Hasher(thing, {})
        self.digest, self._thing = hasher.digest, thing
        self._dicts = [(each, len(each)) for each in hasher.dicts]

    def catch_up(self) -> bool:
        """Take the present digest, if dicts have gained entries and nothing else has changed."""
        sizes = {id(each): size for each, size in self._dicts if len(each) > size}
        if not sizes or _Hasher(self._thing, sizes).digest != self.digest:
            return False
        self.digest = _Hasher(self._thing, {}).digest
        return True


class _Hasher:
    def __init__(self, thing: Any, sizes: Mapping[int, int]) -> None:
        """`sizes` says, by their ids, how many entries of some dicts count."""
        self.dicts: list[dict[Any, Any]] = []
        self._hash, self._sizes = hashlib.sha256(), sizes
        self._seen: dict[int, tuple[int, Any]] = {}  # holds the objects, so ids are not reused
        try:
            self._feed(thing)
        except Exception as error:
            raise Unidentifiable(f"{type(error).__name__}: {error}") from error
        self.digest = self._hash.hexdigest()[:32]

    def _feed(self, thing: Any) -> None:
        kind = type(thing)
        if kind is bytes:
            self._write("bytes", thing)
        elif isinstance(thing, SCALARS) and kind.__module__ in ("builtins", "numpy"):
            self._write(kind.__name__, repr(thing).encode(errors="backslashreplace"))
        elif kind is tuple:
            self._feed_all("tuple", thing)
        elif id(thing) in self._seen:
            self._write("again", str(self._seen[id(thing)][0]).encode())
        else:
            self._seen[id(thing)] = (len(self._seen), thing)
            if kind is list:
                self._feed_all("list", thing)
            elif kind in _DICTS:
                self._feed_dict(thing)
            elif kind is np.ndarray or kind is np.memmap:
                self._feed_array(thing)
            else:
                self._feed(_essence(thing))

    def _write(self, label: str, data: Any) -> None:
        self._hash.update(f"{label} {len(data)} ".encode())
        self._hash.update(data)

    def _feed_all(self, label: str, items: Any) -> None:
        self._write(label, str(len(items)).encode())
        if len(items) > 64 and _are_plain(items):
            file = io.BytesIO()
            pickler = pickle.Pickler(file, protocol=5)
            pickler.fast = True  # no memo, which would tell equal strings from identical ones
            pickler.dump(list(items))
            self._write("scalars", file.getbuffer())
        else:
            for item in items:
                self._feed(item)

    def _feed_dict(self, entries: dict[Any, Any]) -> None:
        self.dicts.append(entries)
        if isinstance(entries, defaultdict):
            self._feed(entries.default_factory)
        items = islice(entries.items(), self._sizes.get(id(entries)))
        self._feed_all(type(entries).__name__, list(chain.from_iterable(items)))

    def _feed_array(self, array: np.ndarray) -> None:
        is_by_column = array.ndim > 1 and array.flags.f_contiguous
        self._feed(("array", str(array.dtype), array.shape, is_by_column))
        if array.dtype.hasobject:
            self._feed_all("objects", array.ravel().tolist())
        else:
            flat = np.ascontiguousarray(array.T if is_by_column else array).reshape(-1)
            self._write("values", flat.view(np.uint8).data)


def _are_plain(items: Any) -> bool:
    """Whether these are Python's own scalars, or rows of them."""
    kinds = set(map(type, items))
    if kinds <= {list, tuple}:
        kinds = set(map(type, chain.from_iterable(items)))
    return kinds <= _PLAIN


def _essence(thing: Any) -> tuple[Any, ...]:
    kind = type(thing)
    if kind in (set, frozenset):
        return ("set", *sorted(map(digest, thing)))
    if isinstance(thing, type):
        return of_class(thing)
    if isinstance(thing, FunctionType):
        return of_function(thing)
    if isinstance(thing, CodeType):
        return of_code(thing)
    if isinstance(thing, ModuleType):
        return of_module(thing.__name__)
    if isinstance(thing, _LOCKS):
        return ("lock",)
    if kind in (io.BytesIO, io.StringIO):
        return (kind, thing.getvalue(), thing.tell())
    if isinstance(thing, io.IOBase):  # a number only tells which descriptor happened to be free
        return ("file", name if isinstance(name := getattr(thing, "name", None), str) else None)
    if hasattr(kind, "__dcv_identity__"):
        return (kind, thing.__dcv_identity__())
    if package_of(kind) == "numba" and hasattr(thing, "py_func"):
        return ("compiled", thing.py_func)
    if package_of(kind) == "scipy" and hasattr(thing, "_random_state"):
        # A distribution refers to the global generator, but searches draw with their own.
        return (kind, {k: v for k, v in thing.__getstate__().items() if k != "_random_state"})
    return of_table(thing) or _as_pickled(thing)


def _as_pickled(thing: Any) -> tuple[Any, ...]:
    reduce = cloudpickle.Pickler.dispatch_table.get(type(thing))
    reduced = reduce(thing) if reduce else thing.__reduce_ex__(4)
    if isinstance(reduced, str):  # by name, as compiled and cached functions are
        module = getattr(thing, "__module__", None) or "builtins"
        return (reduced, version_of(module), getattr(thing, "__wrapped__", None))
    return tuple(tuple(part) if isinstance(part, Iterator) else part for part in reduced)
