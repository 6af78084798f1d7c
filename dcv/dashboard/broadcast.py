"""The caller's part: updates of a study, made only while someone has the page open."""

import logging
import threading
import time
import uuid
from collections.abc import Callable
from typing import Any
from urllib.parse import urljoin, urlsplit

from distributed import Client

from dcv.dashboard.relay import OPERATION, PAGE
from dcv.scheduler.bars import ProgressState
from dcv.scheduler.dask_private import call_operation

_PAUSE_SECONDS = 1.0
_PAUSE_OVER_WORK = 20  # so that updates of a huge study take a twentieth of one core at most
_ANSWER_SECONDS = 30
_LAST_UPDATE_SECONDS = 1.0


class Broadcast:
    """Sends a study's panel to the live page, from a thread whose errors end only the updates."""

    def __init__(
        self,
        client: Client,
        dashboard: Callable[[], str | None],
        progress: Callable[[], ProgressState],
        results_so_far: Callable[[], Any],
    ) -> None:
        self._client, self._dashboard = client, dashboard
        self._progress, self._results_so_far = progress, results_so_far
        self._study = uuid.uuid4().hex
        self._path: str | None = None
        self._is_watched = False
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._run, name="dcv-broadcast", daemon=True)
        self._thread.start()

    def address(self) -> str | None:
        """Give the live page's address once it is there, and until then Dask's own."""
        link = self._dashboard()
        if not (link and self._path):
            return link
        # Dask's link leaves out the dashboard's prefix, unless it was configured for a proxy.
        return urljoin(link, self._path if urlsplit(link).path == "/status" else PAGE)

    def close(self) -> None:
        self._ended.set()
        if self._is_watched:
            self._thread.join(_LAST_UPDATE_SECONDS)

    def _run(self) -> None:
        try:
            if not self._ended.wait(_PAUSE_SECONDS) and self._dashboard():
                self._path = self._client.run_on_scheduler(
                    _make_installer(), callback_timeout=_ANSWER_SECONDS
                )
            if self._path:
                self._keep_sending()
        except Exception:
            logging.getLogger("dcv").debug("The live page gets no more updates.", exc_info=True)

    def _keep_sending(self) -> None:
        while not self._ended.is_set():
            self._is_watched = self._send(None)
            began = time.thread_time()
            if self._is_watched:
                self._send(self._update(is_over=False))
            self._ended.wait(max(_PAUSE_SECONDS, _PAUSE_OVER_WORK * (time.thread_time() - began)))
        if self._is_watched:
            self._send(self._update(is_over=True))

    def _send(self, news: dict[str, Any] | None) -> bool:
        return call_operation(self._client, OPERATION, _ANSWER_SECONDS, news=news) > 0

    def _update(self, is_over: bool) -> dict[str, Any]:
        from dcv.dashboard.panel import panel

        html = panel(self._progress(), self._results_so_far(), is_over)
        return {"study": self._study, "html": html, "is_over": is_over}


def _make_installer() -> Callable[[Any], str | None]:
    """Make a function that Dask pickles by value, so that a scheduler without dcv can say no."""

    def install_dcv_page(dask_scheduler: Any) -> str | None:
        try:
            from dcv.dashboard.relay import install
        except ImportError:
            return None
        return install(dask_scheduler)

    return install_dcv_page
