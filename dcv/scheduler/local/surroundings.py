"""What a local worker takes over from its caller, which may have changed since it started."""

import functools
import importlib
import os
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from dcv.core.anatomy import is_users_module

_modules_were_fresh = time.time()


@dataclass(frozen=True)
class Surroundings:
    path: list[str]
    folder: str
    environment: dict[str, str]

    def adopt(self) -> None:
        sys.path[:] = self.path
        os.chdir(self.folder)
        present = dict(os.environ)
        for name in present.keys() - self.environment.keys():
            del os.environ[name]
        os.environ.update(self.environment.items() - present.items())
        _forget_edited_modules()


def users_modules() -> list[str]:
    return _users_among(tuple(sys.modules))


@functools.lru_cache(maxsize=1)
def _users_among(names: tuple[str, ...]) -> list[str]:
    """Going through all modules takes as long as a small fit, so it is done after imports only."""
    return [name for name in names if name != "__main__" and is_users_module(name)]


def _forget_edited_modules() -> None:
    """A worker outlives edits to the user's files, some of which it has imported for itself."""
    global _modules_were_fresh
    names = users_modules()
    files = [Path(str(sys.modules[name].__file__)) for name in names]
    if any(not file.exists() or file.stat().st_mtime > _modules_were_fresh for file in files):
        _modules_were_fresh = time.time()
        for name in names:
            del sys.modules[name]
    importlib.invalidate_caches()
