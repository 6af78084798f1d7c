"""The caller's part of the live page: it sends the state of a study to the scheduler."""

import logging
import threading
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit

from distributed import Client

from dcv.core.options import Options
from dcv.core.pacing import Pace
from dcv.dashboard.relay import OPERATION, PAGE
from dcv.scheduler.bars import ProgressState
from dcv.scheduler.dask_private import call_operation

_PAUSE_SECONDS = 1.0
_PAUSE_OVER_WORK = 20  # so that updates of a huge study take a twentieth of one core at most
_ANSWER_SECONDS = 10
_LAST_UPDATE_SECONDS = 5.0
_SECONDS_WORTH_INTERVALS = 20  # a shorter study that nobody watches does not wait for them


class Broadcast:
    """Sends a study's state to the live page, from a thread whose errors cost only an update."""

    def __init__(
        self,
        options: Options,
        client: Client,
        dashboard: Callable[[], str | None],
        progress: Callable[[], ProgressState],
    ) -> None:
        self._client, self._dashboard, self._progress = client, dashboard, progress
        self._about = {
            "study": uuid.uuid4().hex,
            "name": Path(options.store or "").name,
            "began": time.time(),
            "task": None,
        }
        if (each := options.detached) is not None:  # each driver takes the place of the last
            study = f"{each.id} {each.began}"
            self._about = {"study": study, "name": each.name, "began": each.began, "task": each.id}
        self._began = time.monotonic()
        self._path: str | None = None
        self._is_watched = self._has_begun = False
        self._last: ProgressState | None = None
        self._pace = Pace(_PAUSE_OVER_WORK, _PAUSE_SECONDS)
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._run, name="dcv-broadcast", daemon=True)
        self._thread.start()

    def address(self) -> str | None:
        """Give the live page's address once it is there, and until then Dask's own."""
        return page_address(self._dashboard(), self._path)

    def close(self, is_notable: bool) -> None:
        """Send the last state. A study that is over within a second must be notable for that."""
        self._has_begun |= is_notable and bool(self._dashboard())
        if self._has_begun:
            self._last = self._progress()
        self._ended.set()
        if self._has_begun:
            self._thread.join(_LAST_UPDATE_SECONDS)

    def _run(self) -> None:
        if self._ended.wait(_PAUSE_SECONDS) and not self._has_begun:
            return
        self._has_begun = True
        while self._client.status == "running":
            is_last = self._ended.is_set()
            try:
                if not self._install() or (is_last and self._last is None):
                    return
                self._send(self._last or self._progress(), is_last)
            except Exception as error:
                logging.getLogger("dcv").debug("The live page missed an update.", exc_info=True)
                is_last &= not isinstance(error, TimeoutError)  # the scheduler may come back
            if is_last:
                return
            self._ended.wait(self._pace.pause)

    def _install(self) -> bool:
        if self._path is None and self._dashboard():
            self._path = self._client.run_on_scheduler(
                _make_installer(), callback_timeout=_ANSWER_SECONDS
            )
        return self._path is not None

    def _send(self, state: ProgressState, is_last: bool) -> None:
        from dcv.dashboard.panel import panel

        is_long = time.monotonic() - self._began > _SECONDS_WORTH_INTERVALS
        with self._pace.step():
            shown = panel(state, self._is_watched or (is_last and is_long))
        news = self._about | shown | {"client": self._client.id, "pause": self._pace.pause}
        self._is_watched = call_operation(self._client, OPERATION, _ANSWER_SECONDS, news=news) > 0


def page_address(link: str | None, path: str | None) -> str | None:
    """Join a client's link to the dashboard and the live page's path, if there are both."""
    if not (link and path):
        return link
    # Dask's link leaves out the dashboard's prefix, unless it was configured for a proxy.
    return urljoin(link, path if urlsplit(link).path == "/status" else PAGE)


def _make_installer() -> Callable[[Any], str | None]:
    """Make a function that Dask pickles by value, so that a scheduler without dcv can say no."""

    def install_dcv_page(dask_scheduler: Any) -> str | None:
        try:
            from dcv.dashboard.relay import install
        except ImportError:
            return None
        return install(dask_scheduler)

    return install_dcv_page
