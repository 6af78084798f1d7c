"""What an estimator is made of, and whose code it is."""

import functools
import hashlib
import io
import pickle
import sys
import sysconfig
from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from dcv.core.sklearn_private import are_valid_params, cloned_settings

SCALARS = (str, bytes, int, float, bool, type(None), np.number, np.bool_, np.str_)
CORE_PACKAGES = ("dcv", "numpy", "pandas", "scipy", "sklearn")
# The `score` of most estimators is one of these metrics, and reads nothing but predictions.
USUAL_SCORES = {ClassifierMixin.score: "accuracy", RegressorMixin.score: "r2"}


def is_estimator(thing: Any) -> bool:
    return hasattr(thing, "get_params") and not isinstance(thing, type)


def is_splitter(thing: Any) -> bool:
    return hasattr(thing, "split") and not isinstance(thing, str | type)


def score_method_of(kind: type) -> Any:
    """Find the function behind a class's `score`, if it has one."""
    score = getattr(kind, "score", None)
    # The classifiers of this module override it only to document it.
    only_forwards = getattr(score, "__module__", "") == "sklearn.neighbors._classification"
    return ClassifierMixin.score if only_forwards else score


def module_of(thing: Any) -> str:
    """Name the module that defines a function, a class, or an object's class."""
    if isinstance(thing, ModuleType):
        return thing.__name__
    return str(getattr(thing, "__module__", None) or type(thing).__module__)


def package_of(thing: Any) -> str:
    return module_of(thing).partition(".")[0]


@functools.cache
def _library_folders() -> tuple[str, ...]:
    ours = [sys.modules[name].__path__[0] for name in CORE_PACKAGES if name in sys.modules]
    return (sysconfig.get_path("stdlib"), *ours)


def is_users_module(name: str) -> bool:
    """Whether a module is a script, a notebook or a file beside one, rather than a library."""
    if name == "__main__" or name not in sys.modules:
        return True
    path = getattr(sys.modules[name], "__dict__", {}).get("__file__")
    return isinstance(path, str) and path.endswith(".py") and not is_library_file(path)


def is_users_code(thing: Any) -> bool:
    """Whether the user wrote a function, a class or an object's class.

    One that was defined inside a function counts as the user's, since no worker can import it.
    """
    if isinstance(thing, ModuleType):
        return is_users_module(thing.__name__)
    if isinstance(thing, FunctionType) and is_users_module(_home_of(thing)):
        return True
    defined = thing if hasattr(thing, "__qualname__") else type(thing)
    module = getattr(defined, "__module__", None) or type(thing).__module__
    return "<locals>" in defined.__qualname__ or is_users_module(module)


def is_patched(kind: Any) -> bool:
    """Whether this is a class in which the user has replaced a method."""
    members = (each for base in getattr(kind, "__mro__", ()) for each in vars(base).values())
    homes = {_home_of(each) for each in members if type(each) is FunctionType}
    return any(is_users_module(home) for home in homes if home in sys.modules)


def _home_of(function: FunctionType) -> str:
    """Name the module in which a function runs. `functools.wraps` changes its `__module__`."""
    return function.__globals__.get("__name__", "")


@functools.cache
def is_library_file(path: str) -> bool:
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(Path(path).parts)
    return is_installed or any(Path(path).is_relative_to(folder) for folder in _library_folders())


def code_in(thing: Any) -> set[Any]:
    """Find the classes, functions and modules in an object, at any depth, by pickling it."""
    finder = _CodeFinder(io.BytesIO(), protocol=4)
    finder.found = set()
    with suppress(RecursionError):
        finder.dump(thing)
    return finder.found


class _CodeFinder(pickle.Pickler):
    found: set[Any]

    def reducer_override(self, thing: Any) -> Any:
        if thing is tuple:
            return NotImplemented
        is_code = isinstance(thing, type | FunctionType | ModuleType)
        self.found.add(thing if is_code else type(thing))
        inside: Any = ()
        with suppress(Exception):  # what cannot be pickled is known by its class alone
            if isinstance(thing, FunctionType):
                inside = [cell.cell_contents for cell in thing.__closure__ or ()]
            elif not (is_code or (isinstance(thing, np.ndarray) and thing.dtype != object)):
                inside = [getattr(thing, "__dict__", {}).get("__wrapped__")]
                inside += thing.__reduce_ex__(4)[1:]
        # As the state of an empty tuple, so that an object which holds itself is visited once.
        return tuple, (), [list(part) if isinstance(part, Iterator) else part for part in inside]


def fingerprint(thing: Any) -> bytes:
    """Hash an object's state, to tell later in this process whether it has changed."""
    hashed = hashlib.sha256()
    _StatePickler(SimpleNamespace(write=hashed.update), protocol=5).dump(thing)
    return hashed.digest()


class _StatePickler(pickle.Pickler):
    def reducer_override(self, thing: Any) -> Any:
        if thing is not int and isinstance(thing, type | FunctionType | ModuleType):
            return int, (id(thing),)
        return NotImplemented


class Anatomy:
    """Looks inside estimators, asking each object for its parameters only once."""

    def __init__(self) -> None:
        # Each entry holds its object, so that the id is not given to another.
        self._params: dict[int, tuple[Any, dict[str, Any]]] = {}
        self._keys: dict[int, tuple[Any, int]] = {}
        self._numbers: dict[Hashable, int] = {}
        self._validity: dict[Hashable, bool] = {}

    def params(self, estimator: Any) -> dict[str, Any]:
        if id(estimator) not in self._params:
            self._params[id(estimator)] = (estimator, estimator.get_params(deep=False))
        return self._params[id(estimator)][1]

    def parts(self, thing: Any) -> Iterator[Any]:
        """Yield `thing` and all nested in it, apart from scalars and the containers themselves."""
        if isinstance(thing, SCALARS):
            return
        if isinstance(thing, dict | list | tuple | set | frozenset):
            inner = thing.values() if isinstance(thing, dict) else thing
        else:
            yield thing
            if isinstance(thing, functools.partial):
                inner = (thing.func, thing.args, thing.keywords)
            else:
                inner = self.params(thing).values() if is_estimator(thing) else ()
        for part in inner:
            yield from self.parts(part)

    def key(self, thing: Any) -> Any:
        """Make a key that is equal only for things whose clones behave alike.

        It is valid for the life of this object.
        """
        if isinstance(thing, SCALARS):
            return (type(thing), repr(thing))
        if type(thing) in (list, tuple):
            return (type(thing), *map(self.key, thing))
        if type(thing) is dict:
            return (dict, *map(self.key, thing.items()))
        if id(thing) not in self._keys:
            number = self._numbers.setdefault(self._describe(thing), len(self._numbers))
            self._keys[id(thing)] = (thing, number)
        return self._keys[id(thing)][1]

    def are_valid(self, kind: type, params: Mapping[str, Any]) -> bool:
        """Whether these values meet the constraints that the class declares to scikit-learn."""
        for name, value in params.items():
            if (key := (kind, name, self.key(value))) not in self._validity:
                self._validity[key] = are_valid_params(kind, {name: value})
            if not self._validity[key]:
                return False
        return True

    def settings_key(self, estimator: Any) -> Hashable:
        return self.key(cloned_settings(estimator))

    def _describe(self, thing: Any) -> Any:
        kind = type(thing)
        if getattr(kind, "__sklearn_clone__", None) is BaseEstimator.__sklearn_clone__:
            return (kind, self.key(self.params(thing)), self.settings_key(thing))
        if not is_estimator(thing):
            # `clone` copies such values, and copies of equal pickles behave alike.
            with suppress(Exception):
                return hashlib.sha256(pickle.dumps(thing)).digest()
        return id(thing)
