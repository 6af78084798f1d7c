"""What identifies code: the user's by its bytecode and variables, a library's by its version.

This sees ordinary edits. What it cannot see, such as a file that the code reads or a module that
it imports while it runs, is left to the check in `checkpointer.py`.
"""

import dis
import functools
import hashlib
import importlib.util
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from dcv.core.anatomy import CORE_PACKAGES, is_library_file, is_users_code, is_users_module

# The object that holds a variable, the variable's name, and its value.
Variable = tuple[Any, str, Any]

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


def is_own_code(thing: Any) -> bool:
    """Whether this is itself a class, a function or a module of the user's."""
    if isinstance(thing, FunctionType):  # a decorator copies `__module__`, but not the globals
        return is_users_module(thing.__globals__.get("__name__", "__main__"))
    if isinstance(thing, ModuleType):
        # A package with no `__init__.py` has only folders to go by.
        folders = () if vars(thing).get("__file__") else vars(thing).get("__path__", ())
        return is_users_module(thing.__name__) or not all(map(is_library_file, folders))
    return isinstance(thing, type) and is_users_code(thing)


def variables_of(thing: Any) -> list[Variable]:
    """List what the user's code is made of and refers to. Any other object is its own variable."""
    if not is_own_code(thing):
        return [(thing, "", thing)]
    if isinstance(thing, FunctionType):
        return list(_variables_of_function(thing))
    if isinstance(thing, ModuleType):
        path = vars(thing).get("__file__") or ""
        # The driver of a detached study has copies of modules, and perhaps not their files.
        return [(thing, "source", Path(path).read_bytes() if os.path.isfile(path) else None)]
    members = {**vars(thing), "__qualname__": thing.__qualname__, "__bases__": thing.__bases__}
    return [(thing, name, members[name]) for name in sorted(members.keys() - _BOOKKEEPING)]


def _variables_of_function(function: FunctionType) -> Iterator[Variable]:
    for name in ("__code__", "__defaults__", "__kwdefaults__", "__dict__"):
        yield function, name, getattr(function, name)
    codes = [function.__code__]
    for code in codes:  # the list grows
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    steps = (step for code in codes for step in dis.get_instructions(code))
    loaded = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    found: list[Variable] = [(cell, "", cell.cell_contents) for cell in function.__closure__ or ()]
    found += [(function.__globals__, n, function.__globals__.get(n)) for n in sorted(loaded)]
    attributes = {name for code in codes for name in code.co_names}
    modules = set()
    for _, _, value in found:  # it grows too, by what `settings.RATE` would reach
        if isinstance(value, ModuleType) and is_own_code(value) and value not in modules:
            modules.add(value)
            space = vars(value)
            found += [(space, name, space[name]) for name in sorted(attributes & space.keys())]
    yield from found


@functools.cache
def version_of(package: str) -> str:
    """Hash a package's code, since one's own is often installed again under the same version."""
    if "." in package:
        return version_of(package.partition(".")[0])
    if package in CORE_PACKAGES or package in sys.stdlib_module_names:
        return ""  # these versions are in every key
    spec = importlib.util.find_spec(package)
    folders = map(Path, (spec and spec.submodule_search_locations) or ())
    files = [file for each in folders for file in (*each.rglob("*.py"), *each.rglob("*.*.so"))]
    if not files and spec and spec.has_location:
        files = [Path(str(spec.origin))]
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files))).hexdigest()
