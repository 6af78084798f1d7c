"""What identifies a class, a function or a module: the user's by its code, others by name."""

import dis
import functools
import hashlib
import importlib.util
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from dcv.core.anatomy import CORE_PACKAGES, is_library_file, is_users_code, is_users_module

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
_LOOKS_UP_ATTRIBUTES = frozenset({"__dict__", "attrgetter", "getattr", "vars"})
_READS_ENVIRONMENT = frozenset({"environ", "getenv"})


def of_class(kind: type) -> tuple[Any, ...]:
    if not is_users_code(kind):
        return (kind.__module__, kind.__qualname__, version_of(kind.__module__))
    members = sorted((k, v) for k, v in vars(kind).items() if k not in _BOOKKEEPING)
    return (kind.__qualname__, kind.__bases__, *members)


def of_function(function: FunctionType) -> tuple[Any, ...]:
    cells = tuple(cell.cell_contents for cell in function.__closure__ or ())
    module = function.__globals__.get("__name__", "__main__")
    if not is_users_module(module):
        line = function.__code__.co_firstlineno
        return (module, function.__qualname__, line, version_of(module), cells)
    codes = list(_nested_code(function.__code__))
    steps = [step for code in codes for step in dis.get_instructions(code)]
    names = {name for code in codes for name in code.co_names}
    texts = {text for code in codes for text in code.co_consts if isinstance(text, str)}
    read = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    imported = sorted(set(_imports(steps, function.__globals__.get("__package__"))))
    if names & _LOOKS_UP_NAMES:
        imported.append(module)
        read.update(word for text in texts for word in re.findall(r"\w+", text))
    used = {name: function.__globals__[name] for name in sorted(read & function.__globals__.keys())}
    defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
    modules = [each for each in (*used.values(), *cells, *defaults) if isinstance(each, ModuleType)]
    modules += [sys.modules[name] for name in imported if _is_users_import(name)]
    variables = texts & set(os.environ) if names & _READS_ENVIRONMENT else ()
    return (
        (function.__code__, function.__defaults__, function.__kwdefaults__, vars(function)),
        (cells, used, tuple(_reached(modules, names)), tuple(map(of_module, imported))),
        sys.argv if "argv" in names else None,
        [(name, os.environ[name]) for name in sorted(variables)],
    )


def of_code(code: CodeType) -> tuple[Any, ...]:
    signature = (code.co_argcount, code.co_kwonlyargcount, code.co_varnames)
    return (code.co_code, code.co_consts, code.co_names, code.co_exceptiontable, signature)


def _reached(modules: list[ModuleType], names: set[str]) -> Iterator[tuple[str, Any]]:
    """What code with these names can get at in the user's modules, and through them in others."""
    for module in filter(_is_users, modules):  # the list grows
        for name, value in sorted(vars(module).items()):
            is_any = names & _LOOKS_UP_ATTRIBUTES and not name.startswith("__")
            if is_any or name in names:
                yield name, value
                if isinstance(value, ModuleType) and value not in modules:
                    modules.append(value)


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


def of_module(name: str) -> tuple[Any, ...]:
    path = getattr(sys.modules.get(name), "__file__", None)
    if path is not None and is_users_module(name):
        return (name, Path(path).read_bytes())
    return (name, version_of(name))


@functools.cache
def version_of(module: str) -> str:
    """By its source, since a user's own package is often installed again under one version."""
    package = module.partition(".")[0]
    if package in CORE_PACKAGES or package in sys.stdlib_module_names:
        return ""  # these versions are in every key
    if package != module:
        return version_of(package)
    spec = importlib.util.find_spec(package)
    folders = (spec and spec.submodule_search_locations) or ()
    files = [file for folder in folders for file in sorted(Path(folder).rglob("*.py"))]
    if not files and spec and spec.has_location:
        files = [Path(str(spec.origin))]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
