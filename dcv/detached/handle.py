"""`dcv.attach`, and what can be done with a detached study."""

import math
import tempfile
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from dcv.core.errors import ClusterError, StoreError
from dcv.core.options import current_options
from dcv.core.pacing import Pace
from dcv.core.trackers import tell
from dcv.dashboard.broadcast import page_address
from dcv.dashboard.relay import PAGE
from dcv.detached.entry import Entry, Header
from dcv.detached.mirror import reachable
from dcv.detached.submission import Code, load_result
from dcv.results.new_scores import NewScores
from dcv.results.results import Results, load
from dcv.scheduler import bars
from dcv.scheduler.bars import ProgressState
from dcv.scheduler.dask.clients import connected
from dcv.scheduler.dask.payload import RemoteTraceback
from dcv.scheduler.dask_private import dashboard_link
from dcv.scheduler.placement import place
from dcv.store.journal import Journal

_POLL_SECONDS, _PIPED_SECONDS = 0.25, 5.0
_CANCEL_SECONDS = 20
_PAUSE_TO_WORK = 20
_TRIES_FOR_THE_LOCK = 16


def chosen_cluster() -> Any:
    """Give the client, cluster or address that a study would run on."""
    if (cluster := place(replace(current_options(), n_jobs=None)).cluster) is None:
        raise ValueError(
            "A detached study needs a cluster that outlives this process. Name it with "
            "dcv.options(client=...), or with --scheduler on the command line."
        )
    return cluster


def attach(name: str) -> "DetachedStudy":
    """Find a study that was submitted to the cluster, from any process.

    Parameters
    ----------
    name : str
        The name that `dcv.submit` was given.

    Returns
    -------
    DetachedStudy
        With `status`, `results()`, `wait()` and `cancel()`.

    Examples
    --------
    This cluster has no workers yet, so the study waits for one.

    >>> import dcv
    >>> from distributed import LocalCluster
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> X, y = load_diabetes(return_X_y=True)
    >>> cluster = LocalCluster(n_workers=0, dashboard_address="127.0.0.1:0")
    >>> with cluster, dcv.options(client=cluster.scheduler_address):
    ...     submitted = dcv.submit(dcv.evaluate, Ridge(), X, y, name="monday")
    ...     dcv.attach("monday").status
    'running'
    """
    cluster = chosen_cluster()
    with connected(cluster) as client:
        return DetachedStudy(cluster, Entry.named(client, name).header)


def progress_of(entry: Entry, state: dict[str, Any]) -> ProgressState:
    """Give the progress that the driver last reported, under the status of the whole study."""
    if "progress" in state:
        progress = ProgressState(**state["progress"])
        # The driver's address of the page may be of no use outside the cluster.
        path = urlsplit(progress.advice).path
        link = page_address(dashboard_link(entry.client), path if path.endswith(PAGE) else None)
        progress = replace(progress, advice=link or "")
    else:
        progress = ProgressState(0, 0, ("planning" if "driver" in state else "not begun",))
    if "status" in state:
        ending = {"status": state["status"], "message": state.get("message", progress.message)}
        return replace(progress, seconds_left=0, **ending)
    if not state["has_worker"]:
        return replace(progress, seconds_left=0, status="waiting", message="no worker drives it.")
    return progress if progress.status == "waiting" else replace(progress, status="running")


class DetachedStudy:
    """A study on a cluster. Given an address, it connects anew for each use."""

    def __init__(self, cluster: Any, header: Header) -> None:
        self.name = header.name
        self._cluster, self._header = cluster, header
        self._fetched: Results | None = None

    def __repr__(self) -> str:
        return f"<DetachedStudy {self.name!r}>"

    @property
    def status(self) -> Literal["running", "finished", "failed", "cancelled"]:
        """Whether it has ended, and how. A study that waits for workers is "running"."""
        if self._fetched is not None:
            return "finished"
        with self._entry() as entry:
            return entry.state().get("status", "running")

    @property
    def progress(self) -> str:
        """The progress line, with what the study waits for or why it failed."""
        with self._entry() as entry:
            progress = progress_of(entry, entry.state())
        return f"{progress.text}  {progress.remarks}".strip()

    def results(self) -> Results:
        """Give the results so far, without waiting.

        Returns
        -------
        Results
            Like those of `dcv.load`, they hold neither data nor models.
        """
        if self._fetched is not None:
            return self._fetched
        with self._entry() as entry:
            status, results = entry.state().get("status"), _so_far(entry)
            if status in ("failed", "cancelled"):  # there is nothing more to fetch
                self._take(entry, self._store)
        return results

    def wait(self, timeout: float | None = None) -> Results:
        """Wait for the end, and fetch the results. Ctrl-C ends only the wait.

        Parameters
        ----------
        timeout : float, optional
            Raise `TimeoutError` after so many seconds.

        Returns
        -------
        Results
            What the call itself would have returned, with its data and models.

        Raises
        ------
        Exception
            What the call raised, or `concurrent.futures.CancelledError`. It has `results`.
        """
        if self._fetched is not None:
            return self._fetched
        with self._entry() as entry:
            state, store, value = self._follow(entry, timeout), self._store, None
            if (packed := entry.packed_result()) is not None:
                value = load_result(packed[0], Code(*packed[1]), store)
            so_far = None if state["status"] == "finished" else _so_far(entry)
            self._take(entry, store)
        for text in state.get("warnings", ()):
            warnings.warn(text, stacklevel=2)
        if state["status"] == "finished":
            self._fetched = Results(*value)  # type: ignore[misc]
            return self._fetched
        if state["status"] == "cancelled":
            value = CancelledError(f"The study {self.name!r} was cancelled.")
        error = ClusterError(state["message"]) if value is None else value
        vars(error).update(results=so_far)
        raise error from (
            RemoteTraceback(f"\n{state['traceback']}") if "traceback" in state else None
        )

    def cancel(self) -> None:
        """Stop the study, and keep the trials that have finished. One that has ended stays so."""
        with self._entry() as entry:
            entry.set(is_cancelled=True)
            end = time.monotonic() + _CANCEL_SECONDS
            while "status" not in (state := entry.state()) and time.monotonic() < end:
                if not ("driver" in state and state["has_worker"]):
                    break
                time.sleep(_POLL_SECONDS / 2)
            entry.end("cancelled")

    def remove(self) -> None:
        """Cancel the study if it runs, and delete all that the scheduler keeps of it."""
        self.cancel()
        with self._entry() as entry:
            entry.remove()

    def copy_to(self, folder: Path, waits: bool) -> tuple[Results, ProgressState]:
        """Add the trials to a run folder, for `dcv fetch`. None of the user's code is loaded."""
        with self._entry() as entry:
            state = self._follow(entry, None) if waits else entry.state()
            _copy(entry, folder)
            results = _so_far(entry)
            if "status" in state:
                entry.set(is_fetched=True)
            progress = progress_of(entry, state)
        for text in state.get("warnings", ()):
            warnings.warn(text, stacklevel=2)
        return results, progress

    @property
    def _store(self) -> Path | None:
        return reachable(self._header.store)

    @contextmanager
    def _entry(self) -> Iterator[Entry]:
        with connected(self._cluster) as client:
            try:
                self._check(entry := Entry(client, self._header))
                yield entry
            except Exception as error:
                if client.status == "running" or isinstance(error, ClusterError):
                    raise
                raise ClusterError(
                    "The connection to the Dask scheduler is lost or closed. If the scheduler "
                    f"lives, so does the study: call dcv.attach({self.name!r}) on a new client."
                ) from error

    def _check(self, entry: Entry) -> None:
        if not entry.exists():
            raise ValueError(f"The study {self.name!r} is no longer on the cluster.")

    def _follow(self, entry: Entry, timeout: float | None) -> dict[str, Any]:
        """Show the progress and pass on the scores until the study ends. Gives its last state."""
        options, display = current_options(), bars.choose_display()
        is_live = display is not bars.as_lines
        is_shown = is_live if options.progress is None else options.progress
        showing, telling = Pace(0, 0 if is_live else _PIPED_SECONDS), Pace(_PAUSE_TO_WORK, 1)
        end, new_scores = time.monotonic() + (math.inf if timeout is None else timeout), NewScores()
        with display() if is_shown else nullcontext(lambda state: None) as show:
            while True:
                is_over = "status" in (state := entry.state())
                self._check(entry)
                if is_over or showing.is_due:
                    with showing.step():
                        show(progress_of(entry, state))
                if options.on_result and (is_over or telling.is_due):
                    with telling.step():
                        results = _so_far(entry)
                    if results.work.n_finished:
                        tell(options.on_result, new_scores.of(results._view))
                if is_over:
                    return state
                if time.monotonic() > end:
                    raise TimeoutError(f"The study {self.name!r} still runs after {timeout:g} s.")
                time.sleep(_POLL_SECONDS)

    def _take(self, entry: Entry, store: Path | None) -> None:
        """Mark the study as fetched, once its run folder here has all its trials."""
        try:
            if store is not None:
                _copy(entry, store)
            entry.set(is_fetched=True)
        except StoreError as error:
            warnings.warn(f"The study stays on the cluster. {error}", stacklevel=3)


def _copy(entry: Entry, folder: str | Path) -> int:
    """Add a study's journal to a run folder, and count the studies there."""
    lines = list(entry.lines())
    with closing(_opened(folder)) as journal:
        journal.merge(lines)
        return len(journal.subjects("study"))


def _opened(folder: str | Path) -> Journal:
    """Open a run folder for writing. A driver that shares it has the lock for moments."""
    for _ in range(_TRIES_FOR_THE_LOCK):
        with suppress(StoreError):
            return Journal(folder, writes=True)
        time.sleep(_POLL_SECONDS / 2)
    return Journal(folder, writes=True)


def _so_far(entry: Entry) -> Results:
    n_earlier = entry.state().get("n_earlier", math.inf)  # the studies that its store held
    with tempfile.TemporaryDirectory(prefix="dcv-") as folder:
        if _copy(entry, folder) > n_earlier:
            return load(folder)
    return Results(entry.first_record(), {})
