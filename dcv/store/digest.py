"""Hashes of objects and of the user's code in them, which are the same in every process."""

import hashlib
import io
import marshal
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import cloudpickle

from dcv.core.anatomy import package_of
from dcv.store.code import is_own_code, variables_of, version_of
from dcv.store.tables import table_parts

# They cannot be pickled, and have no bearing on a result.
_LOCKS = (type(threading.Lock()), type(threading.RLock()))
_PLAIN = frozenset({str, bytes, int, float, bool, type(None)})


class Unidentifiable(Exception):
    """Nothing says whether this object is the same the next time."""


class Identity(NamedTuple):
    digest: str
    code: str = ""  # the digest of the user's code in the object; empty if it holds none


class _Value(NamedTuple):
    """A hash in which the user's code stands only by name, and that code."""

    digest: bytes
    code: tuple[Any, ...]


# For a variable and a value that trials have left in it: the value that they had found there.
_before_trials: dict[tuple[Any, _Value], _Value] = {}


def digest(*things: Any) -> str:
    """Hash these objects by their values. Raises `Unidentifiable` if that cannot be done."""
    return Digester().identify(things).digest


class Digester:
    """Identifies the objects of one call, reading each object and variable only once."""

    def __init__(self) -> None:
        # Each entry holds its owner, so that the id is not given to another.
        self._values: dict[tuple[int, str], tuple[_Value, Any]] = {}
        self._code_digests: dict[tuple[Any, ...], str] = {(): ""}
        self._watched: dict[int, Any] = {}  # the user's code, and the objects that hold some

    def identify(self, thing: Any) -> Identity:
        try:
            value = self._read(thing, "", thing)
            if value.code not in self._code_digests:
                self._code_digests[value.code] = self._digest_code(value.code)
        except Exception as error:
            raise Unidentifiable(f"{type(error).__name__}: {error}") from error
        if value.code:
            self._watched[id(thing)] = thing
        code = self._code_digests[value.code]
        return Identity(value.digest.hex() + code, code)

    def excuse_changes(self) -> None:
        """Let variables that changed during the call, such as caches, keep their earlier hashes.

        A change that is made between calls still counts.
        """
        for thing in self._watched.values():
            with suppress(Exception):  # then the next call says what it cannot identify
                for owner, name, value in variables_of(thing):
                    found, left = self._read(owner, name, value), _value_of(value)
                    if left != found:
                        _before_trials[_place(owner, name, value), left] = found

    def _read(self, owner: Any, name: str, thing: Any) -> _Value:
        if (id(owner), name) not in self._values:
            value = _value_of(thing)
            value = _before_trials.get((_place(owner, name, thing), value), value)
            self._values[id(owner), name] = (value, owner)
        return self._values[id(owner), name][0]

    def _digest_code(self, roots: Sequence[Any]) -> str:
        code, parts = list(roots), []
        for each in code:  # the list grows, until it has all the code that can be reached
            self._watched[id(each)] = each
            for owner, name, thing in variables_of(each):
                value = self._read(owner, name, thing)
                code += [other for other in value.code if other not in code]
                parts.append((name, value.digest, list(map(code.index, value.code))))
        return _hash_plain(parts).hex()


def _place(owner: Any, name: str, thing: Any) -> Any:
    """Say where a variable is. A whole object is nowhere, as each call wraps a scorer anew."""
    return None if owner is thing else (id(owner), name)


def _hash_plain(values: Any) -> bytes:
    # Unlike pickle and later versions, this one writes equal and identical objects alike.
    return hashlib.sha256(marshal.dumps(values, 2)).digest()[:16]


def _value_of(root: Any) -> _Value:
    code: list[Any] = []
    seen: dict[int, tuple[bytes, Any]] = {}  # holds the objects, so that ids are not reused

    def hash_of(thing: Any) -> bytes:
        if id(thing) not in seen:
            seen[id(thing)] = (b"cycle %d" % len(seen), thing)
            if is_own_code(thing):
                code.append(thing)
                parts: Any = ("code", thing.__name__, len(code))
            else:
                parts = _parts(thing)
            if not _are_plain(parts):
                parts = type(parts)(p if type(p) in _PLAIN else hash_of(p) for p in parts)
            seen[id(thing)] = (_hash_plain((parts, type(thing) is tuple)), thing)
        return seen[id(thing)][0]

    return _Value(hash_of(root), tuple(code))


def _are_plain(items: Any) -> bool:
    """Whether these are Python's own scalars, or rows of them."""
    kinds = set(map(type, items))
    if kinds <= {list, tuple}:
        kinds = set(map(type, chain.from_iterable(items)))
    return kinds <= _PLAIN


def _parts(thing: Any) -> Any:
    """Take an object apart, into a list or a tuple of what its behaviour depends on."""
    kind = type(thing)
    if kind in (list, tuple):
        return thing
    if kind in _PLAIN:
        return ("scalar", thing)
    if kind is dict:
        return ("dict", *chain.from_iterable(thing.items()))
    if kind in (set, frozenset):
        return ("set", *sorted(thing, key=lambda member: _value_of(member).digest))
    if isinstance(thing, type):
        return ("class", thing.__module__, thing.__qualname__, version_of(thing.__module__))
    if isinstance(thing, FunctionType):
        module, cells = thing.__globals__["__name__"], thing.__closure__ or ()
        place = (module, thing.__qualname__, thing.__code__.co_firstlineno, version_of(module))
        return ("function", *place, *(cell.cell_contents for cell in cells))
    if isinstance(thing, CodeType):
        signature = (thing.co_argcount, thing.co_kwonlyargcount, thing.co_varnames)
        return (thing.co_code, thing.co_consts, thing.co_names, thing.co_exceptiontable, signature)
    if isinstance(thing, ModuleType):
        return ("module", thing.__name__, version_of(thing.__name__))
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
    return table_parts(thing) or _pickled_parts(thing)


def _pickled_parts(thing: Any) -> tuple[Any, ...]:
    reduce = cloudpickle.Pickler.dispatch_table.get(type(thing))
    reduced = reduce(thing) if reduce else thing.__reduce_ex__(4)
    if isinstance(reduced, str):  # by name, as compiled and cached functions are
        module = getattr(thing, "__module__", None) or "builtins"
        if hasattr(thing, "__wrapped__"):
            return (reduced, thing.__wrapped__)
        return (reduced, version_of(module))
    return tuple(tuple(part) if isinstance(part, Iterator) else part for part in reduced)
