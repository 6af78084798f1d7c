"""The process that runs a detached study, as a caller with a run folder would.

If it dies, the next one resumes from the lines that this one has copied to the scheduler.
"""

import logging
import os
import signal
import threading
import time
import traceback
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from distributed import Client

from dcv.core.errors import ClusterError
from dcv.core.options import Detached, changed_options
from dcv.detached.entry import Entry, Header
from dcv.detached.mirror import Mirror
from dcv.detached.submission import Code, Submission, pack_result
from dcv.scheduler.bars import ProgressState
from dcv.scheduler.dask.module_copies import NotSent
from dcv.scheduler.dask.payload import Payload, portable
from dcv.scheduler.dask_private import forgive_deaths, future_of
from dcv.scheduler.processes import connection_to_parent, die_with_parent, end_imports

_PAUSE_SECONDS = 0.5
_TRY_AGAIN = 75  # any exit status but 0 and 1 has the task start another driver
_DEATHS_TO_SANDBOX = 2
_MOST_FRUITLESS = 8  # drivers in a row that finish no new trial
_TRIES_FOR_THE_STORE, _MOST_WARNINGS = 20, 20


class Driver:
    """Runs one study to its end, while a thread keeps the scheduler up to date."""

    def __init__(self, entry: Entry, folder: Path) -> None:
        self._entry, self._folder = entry, folder
        self._before = entry.state()
        self._number = self._before.get("driver", 0) + 1
        self._began = time.monotonic()
        self._progress: ProgressState | None = None
        self._n_done = self._before.get("n_done", 0)
        self._mirror: Mirror | None = None
        self._is_over = threading.Event()
        self._lock = threading.Lock()

    def run(self) -> None:
        entry, n_fruitless = self._entry, self._before.get("n_fruitless", 0)
        if "status" in self._before or self._before.get("is_cancelled"):
            return entry.end("cancelled")
        if n_fruitless >= _MOST_FRUITLESS:
            message = (
                f"The study's driver died {n_fruitless} times without finishing a trial. It holds "
                "the data beside a worker, so look at the workers' logs and their memory."
            )
            return entry.end("failed", message=message)
        entry.set(driver=self._number, n_fruitless=n_fruitless + 1)
        forgive_deaths(entry.client, entry.header.key)
        frames, fields = entry.packed_study()
        # `installed` raises again for what was not sent, which by then has been reported.
        with suppress(NotSent), warnings.catch_warnings(record=True) as self._warned:
            try:
                with Code(*fields).installed() as (of_study, code):
                    self._run(Payload(frames).load(of_study), fields, code)
            except Exception as error:
                self._end("failed", message=f"The driver cannot load the study: {error!r}.")
        return None

    def _run(self, submission: Submission, fields: Any, code: Sequence[Any]) -> None:
        client, header = self._entry.client, self._entry.header
        futures = submission.futures
        for future in futures:
            future.bind_client(client)
            future_of(client, future.key)  # so that the scheduler says how it stands
        self._mirror = Mirror(self._entry, self._folder, submission.stored)
        detached = Detached(
            header.name,
            header.key,
            header.began,
            lambda state: setattr(self, "_progress", state),
            is_sandboxed=self._number > _DEATHS_TO_SANDBOX,
            seconds_spent=self._before.get("seconds", 0.0),
        )
        signal.signal(signal.SIGINT, self._interrupt)
        try:
            threading.Thread(target=self._keep_reporting, daemon=True).start()
            with submission.applied(client=client, store=self._folder, detached=detached):
                results = submission.study.run()
                if submission.tests_winner and results._view.winner is not None:
                    # It has its own place on the live page, and leaves the search's progress.
                    test = replace(detached, began=time.time(), show=lambda state: None)
                    with changed_options(detached=test):
                        results.final_test()
            self._is_over.set()
            held = results._record, results._outcomes, results._in_memory
            self._end("finished", (pack_result(held, code, self._folder), fields), futures)
        except KeyboardInterrupt:
            self._end("cancelled")
        except BaseException as raised:
            text, error = "".join(traceback.format_exception(raised)), self._plain(raised)
            result = pack_result(portable(error, RuntimeError, code), code, self._folder), fields
            self._end("failed", result, message=f"{type(error).__name__}: {error}", traceback=text)

    def _plain(self, error: BaseException) -> BaseException:
        """Make an error fit for someone who has never seen this process."""
        if isinstance(error, NotSent):
            names = ", ".join(".".join(filter(None, each)) for each in error.args)
            return ClusterError(
                f"A fit uses {names}, which was not sent with the study since no code names it. "
                "Import it before you submit, and write its name in the function that uses it."
            )
        for name in ("results", "store"):
            vars(error).pop(name, None)
        notes = getattr(error, "__notes__", ())
        error.__notes__ = [note for note in notes if str(self._folder) not in note]
        return error if isinstance(error, Exception) else RuntimeError(repr(error))

    def _interrupt(self, *signal_and_frame: Any) -> None:
        if not self._is_over.is_set():
            self._is_over.set()
            raise KeyboardInterrupt

    def _keep_reporting(self) -> None:
        while not self._is_over.wait(_PAUSE_SECONDS):
            try:
                self._report()
                if self._entry.state().get("is_cancelled"):
                    signal.raise_signal(signal.SIGINT)
            except Exception:
                logging.getLogger("dcv").warning("dcv: a report was lost.", exc_info=True)

    def _report(self) -> bool:
        """Send the new trials and the progress. Say whether the run folder is up to date."""
        entry, state = self._entry, self._progress
        with self._lock:
            if entry.client.status != "running" or entry.state().get("driver") != self._number:
                os._exit(_TRY_AGAIN)  # it is cut off, or another has taken over
            is_stored = self._mirror is None or self._mirror.flush()
            entry.set(seconds=self._before.get("seconds", 0) + time.monotonic() - self._began)
            if state is not None:
                entry.set(progress=asdict(replace(state, leaders=None)))
                if state.done > self._n_done:
                    self._n_done = state.done
                    entry.set(n_done=state.done, n_fruitless=0)
        return is_stored

    def _end(self, status: str, *result: Any, **values: Any) -> None:
        self._is_over.set()
        for _ in range(_TRIES_FOR_THE_STORE):
            if self._report():
                break
            time.sleep(_PAUSE_SECONDS)
        else:
            warnings.warn(self._mirror.trouble, stacklevel=1)  # type: ignore[union-attr]
        texts = list(dict.fromkeys(str(each.message) for each in self._warned))
        self._entry.end(status, *result, warnings=texts[:_MOST_WARNINGS], **values)


def _die_when_closed(connection: Connection) -> None:
    with suppress(EOFError, OSError):
        connection.recv()
    os._exit(0)


def main() -> None:
    die_with_parent()
    end_imports()
    worker = connection_to_parent()
    address, security, header, folder = worker.recv()
    threading.Thread(target=_die_when_closed, args=(worker,), daemon=True).start()
    client = Client(
        address, security=security, set_as_default=False, direct_to_workers=True, name="dcv-driver"
    )
    entry = Entry(client, Header(**header))
    while not entry.exists():  # if the upload never ends, Dask cancels the task
        time.sleep(_PAUSE_SECONDS)
    Driver(entry, Path(folder, "run")).run()
    client.close()
