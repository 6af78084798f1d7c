"""Runs trials one at a time in a child of the worker, which can be stopped and can crash alone.

A timeout or a segfault then costs one trial, and nothing that the worker holds for others.
"""

import os
import signal
import subprocess
import tempfile
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import psutil

from dcv.core.errors import ClusterError
from dcv.core.outcomes import Failure, Outcomes, ShortcutUse, Status
from dcv.scheduler.dask.payload import Payload, Work, load_reply
from dcv.scheduler.processes import SCHEDULER_VARIABLE, kill_family, private_folder, start_child
from dcv.worker.batch import TrialBlock
from dcv.worker.plan import Unit

_POLL_SECONDS = 0.05
_FRAMES_SHOWN = 12


@dataclass(frozen=True)
class Limits:
    seconds: float | None
    memory: int | None
    is_cancelled: Callable[[], bool]


class _Died(Exception):
    """The child ended. `may_be_blameless` means that the cause may lie outside the fit."""

    def __init__(self, status: Status, cause: str, stack: str, may_be_blameless: bool) -> None:
        self.status = status
        self.failure = Failure(cause, f"{stack}{cause}\n")
        self.may_be_blameless = may_be_blameless


class Sandbox:
    """Keeps a child process from one block to the next, and replaces it when it dies."""

    def __init__(self, folder: str, scheduler: str) -> None:
        self._folder = folder
        self._scheduler = scheduler
        self._child: _Child | None = None

    def run(
        self, job: Payload, plans: Payload, work: Work, limits: Limits, block: TrialBlock
    ) -> tuple[Outcomes, float]:
        message = (job.file(self._folder), plans.file(self._folder), block, limits.seconds)
        try:
            try:
                return load_reply(self._ask(message, limits), work.code)
            except _Died as death:
                if not death.may_be_blameless:
                    raise
            # A fit that is to blame will end a new process too.
            return load_reply(self._ask(message, limits), work.code)
        except _Died as death:
            unit = work.plans[block.plan].units[block.units[0]]
            return _outcomes_of(death, unit, len(block.splits), limits), 0.0

    def _ask(self, message: object, limits: Limits) -> bytes:
        child, self._child = self._child or _Child(self._folder, self._scheduler), None
        try:
            reply = child.ask(message, limits)
        except BaseException:
            child.stop()
            raise
        self._child = child
        return reply


def _outcomes_of(death: _Died, unit: Unit, n_splits: int, limits: Limits) -> Outcomes:
    outcomes = Outcomes(len(unit.candidates), n_splits)
    if unit.shortcut is not None:
        outcomes.status[:] = Status.DECLINED
        use = ShortcutUse(unit.shortcut.name, death.failure.message)
        outcomes.shortcuts[use] = outcomes.status.size
        return outcomes
    outcomes.status[:] = death.status
    outcomes.fit_time[:] = limits.seconds if death.status == Status.TIMEOUT else 0
    outcomes.failures[death.failure] = [(0, split) for split in range(n_splits)]
    outcomes.n_fits = 1
    return outcomes


class _Child:
    def __init__(self, folder: str, scheduler: str) -> None:
        environment = {**os.environ, SCHEDULER_VARIABLE: scheduler}
        self._log = tempfile.TemporaryFile("w+", dir=private_folder(folder))  # noqa: SIM115
        self._process, self._connection = start_child(
            "dcv.scheduler.dask.sandboxed", environment, stdin=self._log
        )
        self._is_used = False
        self.stop = weakref.finalize(self, _stop, self._process, self._connection, self._log)
        try:
            self._pid = self._connection.recv()  # on Windows, `_process` may be a launcher
        except (EOFError, OSError) as error:
            if self._process.wait() < 0:
                raise self._death(None) from error
            raise ClusterError("A worker could not start the process for a fit.") from error

    def ask(self, message: object, limits: Limits) -> bytes:
        # Memory that earlier fits have kept may be what leaves no room for this one.
        was_used, self._is_used = self._is_used, True
        with suppress(EOFError, OSError, psutil.Error):
            self._connection.send(message)
            while not self._connection.poll(_POLL_SECONDS) and self._process.poll() is None:
                if limits.is_cancelled():
                    raise ClusterError("The task was cancelled.")
                used = psutil.Process(self._pid).memory_info().rss
                if limits.memory and used > limits.memory:
                    cause = f"The fit ran out of memory ({limits.memory / 1e6:,.0f} MB)."
                    raise _Died(Status.CRASHED, cause, "", was_used)
            if self._connection.poll():
                return self._connection.recv_bytes()
        raise self._death(limits.seconds)

    def _death(self, timeout: float | None) -> _Died:
        code = self._process.wait()
        self._log.seek(0)
        lines = self._log.readlines()
        frames = [line for line in lines if line.startswith("  File")][:_FRAMES_SHOWN]
        stack = "Traceback (most recent call last):\n" + "".join(reversed(frames)) if frames else ""
        if lines and lines[0].startswith("Timeout"):
            cause = f"The fit was stopped after {timeout:g} seconds."
            return _Died(Status.TIMEOUT, cause, stack, False)
        how = f"signal {signal.Signals(-code).name}" if code < 0 else f"exit status {code}"
        was_killed = how.endswith(("SIGKILL", "SIGTERM"))
        hint = ", as when memory runs out" if how.endswith("SIGKILL") else ""
        return _Died(Status.CRASHED, f"The fit ended its process ({how}{hint}).", stack, was_killed)


def _stop(process: subprocess.Popen[bytes], *files: object) -> None:
    kill_family(process.pid)
    process.wait()
    for file in files:
        file.close()  # type: ignore[attr-defined]
