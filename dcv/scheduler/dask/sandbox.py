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
from dcv.scheduler.dask.payload import Payload, load_reply
from dcv.scheduler.dask.replies import Raised
from dcv.scheduler.processes import start_child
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
    def __init__(self, status: Status, cause: str, stack: str, was_killed: bool = False) -> None:
        self.status = status
        self.failure = Failure(cause, f"{stack}{cause}\n")
        self.was_killed = was_killed


class Sandbox:
    def __init__(self) -> None:
        self._child: _Child | None = None

    def run(
        self, job: Payload, plans: Payload, limits: Limits, atom: TrialBlock
    ) -> tuple[Outcomes, float]:
        try:
            try:
                return self._try(job, plans, limits, atom)
            except _Died as death:
                if not death.was_killed:
                    raise
            # The signal may have come from outside; a fit that earns it will earn it again.
            return self._try(job, plans, limits, atom)
        except _Died as death:
            unit = plans.open()[atom.plan].units[atom.units[0]]
            return _outcomes_of(death, unit, len(atom.splits), limits), 0.0

    def _try(
        self, job: Payload, plans: Payload, limits: Limits, atom: TrialBlock
    ) -> tuple[Outcomes, float]:
        child, self._child = self._child or _Child(), None
        try:
            reply = load_reply(child.ask(job, plans, atom, limits), job.code + plans.code)
        except BaseException:
            child.stop()
            raise
        self._child = child
        return reply.again() if isinstance(reply, Raised) else reply


def _outcomes_of(death: _Died, unit: Unit, n_splits: int, limits: Limits) -> Outcomes:
    outcomes = Outcomes(len(unit.candidates), n_splits)
    if unit.shortcut is not None:
        outcomes.status[:] = Status.DECLINED
        use = ShortcutUse(unit.shortcut.name, death.failure.message)
        outcomes.shortcuts[use] = outcomes.status.size
        return outcomes
    outcomes.status[:] = death.status
    outcomes.fit_time[:] = (limits.seconds or 0) * (death.status == Status.TIMEOUT)
    outcomes.failures[death.failure] = [(0, split) for split in range(n_splits)]
    outcomes.n_fits = 1
    return outcomes


class _Child:
    def __init__(self) -> None:
        self._process, self._connection = start_child("dcv.scheduler.dask.sandboxed", os.environ)
        descriptor, self._log = tempfile.mkstemp(prefix="dcv-")
        self._log_file = os.fdopen(descriptor)
        self._sent: weakref.WeakSet[Payload] = weakref.WeakSet()
        self.stop = weakref.finalize(self, _stop, self._process, self._connection, self._log_file)
        try:
            self._connection.send(self._log)
            self._connection.recv()
        except (EOFError, OSError) as error:
            if self._process.wait() < 0:
                raise self._death(None) from error
            raise ClusterError("A worker could not start the process for a fit.") from error
        finally:
            os.unlink(self._log)

    def ask(self, job: Payload, plans: Payload, atom: TrialBlock, limits: Limits) -> bytes:
        news = [
            None if p in self._sent else Payload(p.source, p.surroundings) for p in (job, plans)
        ]
        self._sent.update((job, plans))
        with suppress(EOFError, OSError, psutil.Error):
            self._connection.send((*news, atom, limits.seconds))
            while not self._connection.poll(_POLL_SECONDS) and self._process.poll() is None:
                if limits.is_cancelled():
                    raise ClusterError("The task was cancelled.")
                used = psutil.Process(self._process.pid).memory_info().rss
                if limits.memory and used > limits.memory:
                    limit = f"{limits.memory / 1e6:,.0f} MB"
                    raise _Died(Status.CRASHED, f"The fit ran out of memory ({limit}).", "")
            if self._connection.poll():
                return self._connection.recv_bytes()
        raise self._death(limits.seconds)

    def _death(self, timeout: float | None) -> _Died:
        code = self._process.wait()
        lines = self._log_file.read().splitlines(keepends=True)
        frames = [line for line in lines if line.startswith("  File")][:_FRAMES_SHOWN]
        stack = "Traceback (most recent call last):\n" + "".join(reversed(frames)) if frames else ""
        if lines and lines[0].startswith("Timeout"):
            return _Died(Status.TIMEOUT, f"The fit was stopped after {timeout:g} seconds.", stack)
        how = f"signal {signal.Signals(-code).name}" if code < 0 else f"exit status {code}"
        was_killed = code in (-signal.SIGKILL, -signal.SIGTERM)
        hint = ", as when memory runs out" if code == -signal.SIGKILL else ""
        return _Died(Status.CRASHED, f"The fit ended its process ({how}{hint}).", stack, was_killed)


def _stop(process: subprocess.Popen[bytes], *files: object) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)  # with any processes that the fit started
    process.wait()
    for file in files:
        file.close()  # type: ignore[attr-defined]
