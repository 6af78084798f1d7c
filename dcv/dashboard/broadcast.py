"""The caller's part: news of a study, made only while someone has the page open."""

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
_PAUSE_OVER_WORK = 20  # so that news of a huge study takes a twentieth of one core at most
_ANSWER_SECONDS = 30
_FAREWELL_SECONDS = 1.0


class Broadcast:
    """Works in a thread of its own, and whatever goes wrong there ends only the news."""

    def __init__(
        self,
        client: Client,
        dashboard: Callable[[], str | None],
        standing: Callable[[], ProgressState],
        results_so_far: Callable[[], Any],
    ) -> None:
        self._client, self._dashboard = client, dashboard
        self._standing, self._results_so_far = standing, results_so_far
        self._study = uuid.uuid4().hex
        self._path: str | None = None
        self._is_watched = False
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._run, name="dcv-broadcast", daemon=True)
        self._thread.start()

    def address(self) -> str | None:
        """That of the live page once it is there, and until then Dask's own."""
        link = self._dashboard()
        if not (link and self._path):
            return link
        # Dask's link leaves out the dashboard's prefix, unless it was configured for a proxy.
        return urljoin(link, self._path if urlsplit(link).path == "/status" else PAGE)

    def close(self) -> None:
        self._ended.set()
        if self._is_watched:
            self._thread.join(_FAREWELL_SECONDS)

    def _run(self) -> None:
        try:
            if not self._ended.wait(_PAUSE_SECONDS) and self._dashboard():
                self._path = self._client.run_on_scheduler(
                    _make_installer(), callback_timeout=_ANSWER_SECONDS
                )
            if self._path:
                self._keep_telling()
        except Exception:
            logging.getLogger("dcv").debug("The live page gets no more news.", exc_info=True)

    def _keep_telling(self) -> None:
        while not self._ended.is_set():
            self._is_watched = self._tell(None)
            began = time.thread_time()
            if self._is_watched:
                self._tell(self._news(is_over=False))
            self._ended.wait(max(_PAUSE_SECONDS, _PAUSE_OVER_WORK * (time.thread_time() - began)))
        if self._is_watched:
            self._tell(self._news(is_over=True))

    def _tell(self, news: dict[str, Any] | None) -> bool:
        return call_operation(self._client, OPERATION, _ANSWER_SECONDS, news=news) > 0

    def _news(self, is_over: bool) -> dict[str, Any]:
        from dcv.dashboard.panel import panel

        html = panel(self._standing(), self._results_so_far(), is_over)
        return {"study": self._study, "html": html, "is_over": is_over}


def _make_installer() -> Callable[[Any], str | None]:
    """A function that Dask pickles by value, so that a scheduler without dcv can say no."""

    def install_dcv_page(dask_scheduler: Any) -> str | None:
        try:
            from dcv.dashboard.relay import install
        except ImportError:
            return None
        return install(dask_scheduler)

    return install_dcv_page
