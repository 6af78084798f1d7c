"""A study packed for its driver, and its result packed for whoever fetches it."""

import importlib
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from distributed import Future, futures_of

from dcv.core.options import Options, changed_options
from dcv.core.seeds import is_globally_seeded
from dcv.scheduler.dask.module_copies import ModuleCopies
from dcv.scheduler.dask.packing import Packer
from dcv.scheduler.dask.payload import Payload, dump_with_code, load_with_code
from dcv.store.digest import Digester
from dcv.studies.study import Study
from dcv.worker.config import CallerConfig


def _global_generator() -> Any:
    return np.random.get_state(legacy=False) if is_globally_seeded() else None


@dataclass(frozen=True)
class Submission:
    """A study, with all else in its caller that bears on the numbers."""

    study: Study
    options: Options
    stored: bytes  # the lines of its run folder, from which it resumes
    tests_winner: bool  # as the command line does
    config: CallerConfig = field(default_factory=CallerConfig.here)
    generator: Any = field(default_factory=_global_generator)

    @property
    def futures(self) -> list[Future]:
        """The parts of its persisted collections."""
        return futures_of(list(vars(self.study).values()))

    @contextmanager
    def applied(self, **settings: Any) -> Iterator[None]:
        if self.generator is not None:
            np.random.seed(0)  # this marks it as seeded
            np.random.set_state(self.generator)
        with self.config.applied(), changed_options(**vars(self.options) | settings):
            yield


class Code(NamedTuple):
    """The user's classes, functions and modules that a study uses."""

    frames: list[Any]
    identities: list[tuple[str, str, str] | None]  # of each: its module, its name and its digest

    @contextmanager
    def installed(self) -> Iterator[tuple[Sequence[Any], Sequence[Any]]]:
        """Put copies in `sys.modules`. Gives what the study refers to by number, and all of it."""
        payload = Payload(self.frames)
        names = payload.header[2]
        if names is None:  # there is none
            yield (), ()
            return
        with (copies := ModuleCopies(*names)).installed():
            (_, of_study, _), everything = payload.load()
            copies.bind_names(everything)
            yield of_study, everything

    def in_this_process(self) -> list[Any]:
        """Give this process's own classes and functions where they are the same, else copies."""
        digester = Digester()
        own = [each and _find(digester, *each) for each in self.identities]
        if all(each is not None for each in own):
            return own
        with self.installed() as (_, copies):
            return [copy if each is None else each for each, copy in zip(own, copies, strict=True)]


def pack(submission: Submission) -> tuple[list[Any], tuple[Any, ...]]:
    """Give the frames of a submission, and the fields of its `Code`."""
    packer, digester = Packer(submission, shares_files=False, must_go=True), Digester()
    code = packer.pack_for_good()
    return packer.job.frames, (code.frames, [_identity(digester, each) for each in code.code])


def pack_result(value: Any, code: Sequence[Any], folder: Path) -> bytes:
    """Pickle what a driver has made. Its code and its run folder go by number."""
    return dump_with_code(value, [*code, folder])


def load_result(data: bytes, code: Code, store: Path | None) -> Any:
    return load_with_code(data, [*code.in_this_process(), store])


def _identity(digester: Digester, thing: Any) -> tuple[str, str, str] | None:
    with suppress(Exception):
        return thing.__module__, thing.__qualname__, digester.identify(thing).digest
    return None


def _find(digester: Digester, module: str, name: str, digest: str) -> Any:
    with suppress(Exception):
        home = sys.modules.get(module) or importlib.import_module(module)
        if digester.identify(thing := reduce(getattr, name.split("."), home)).digest == digest:
            return thing
    return None
