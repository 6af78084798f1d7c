"""Packs a call's job and plans for workers, and names whatever cannot be packed."""

import importlib
import os
import pkgutil
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import cloudpickle

from dcv.core.anatomy import is_library_file
from dcv.core.errors import ClusterError
from dcv.scheduler.dask.module_copies import GlobalName
from dcv.scheduler.dask.payload import Packed
from dcv.scheduler.dask.pickling import CodePickler, DataPickler, users_modules
from dcv.scheduler.dask.requirements import RUN_HERE
from dcv.worker.plan import Plan
from dcv.worker.request import Job


class Packer:
    """Packs the job once, and each set of plans with all the user's code that either needs."""

    def __init__(self, job: Job, shares_files: bool, must_go: bool) -> None:
        self._shares_files = shares_files  # whether the workers see the caller's files
        self._must_go = must_go
        self._asked_for: list[GlobalName] = []
        self._imported: set[str] = set()  # workers import these modules from their own files
        pickler = DataPickler(users_modules())
        try:
            self.job = Packed(None, pickler.frames(job), pickler.code, None)
        except Exception as error:
            raise _unpicklable(iter([("X", job.X), ("y", job.y)]), error) from error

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

    def _import_instead(self, pickler: CodePickler, plans: Any, error: Exception) -> bool:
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
