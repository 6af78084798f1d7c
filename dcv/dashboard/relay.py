"""The scheduler's part: it serves the page, and passes news on to whoever has it open.

It keeps no news, and imports nothing heavy.
"""

import re
from contextlib import suppress
from typing import Any

from distributed import Scheduler
from tornado.web import RequestHandler
from tornado.websocket import WebSocketClosedError, WebSocketHandler

from dcv.report.templating import render
from dcv.scheduler import dask_private

PAGE = "dcv"
OPERATION = "dcv_news"


class _Page(RequestHandler):
    def get(self) -> None:
        self.write(render("live.html"))


class _Feed(WebSocketHandler):
    def initialize(self, viewers: set["_Feed"]) -> None:
        self._viewers = viewers
        self._sending: Any = None

    def open(self, *args: str, **kwargs: str) -> None:
        self._viewers.add(self)

    def on_close(self) -> None:
        self._viewers.discard(self)

    def send(self, news: dict[str, Any]) -> None:
        """A browser that has stopped reading misses news, which would else pile up here."""
        if self._sending is None or self._sending.done():
            with suppress(WebSocketClosedError):
                self._sending = self.write_message(news)
                self._sending.add_done_callback(lambda sent: sent.cancelled() or sent.exception())


def install(scheduler: Scheduler) -> str | None:
    """The page's path. A scheduler without a dashboard does not get one."""
    path = dask_private.page_path(scheduler, PAGE)
    if path is None or dask_private.has_operation(scheduler, OPERATION):
        return path
    viewers: set[_Feed] = set()

    def relay(news: dict[str, Any] | None = None) -> int:
        if news is not None:
            for viewer in list(viewers):
                viewer.send(news)
        return len(viewers)

    root = re.escape(path)
    routes = [(root, _Page, {}), (f"{root}/feed", _Feed, {"viewers": viewers})]
    dask_private.add_page(scheduler, PAGE, routes)
    dask_private.add_operation(scheduler, OPERATION, relay)
    return path
