"""The scheduler's part: it serves the page, and passes news on to whoever has it open.

It keeps no news, and imports nothing heavy.
"""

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


def install(scheduler: Scheduler) -> bool:
    """Whether the page is there. A scheduler without a dashboard does not get one."""
    if dask_private.has_operation(scheduler, OPERATION):
        return True
    viewers: set[_Feed] = set()

    def relay(news: dict[str, Any] | None = None) -> int:
        for viewer in list(viewers) if news else ():
            viewer.send(news or {})
        return len(viewers)

    routes = [("", _Page, {}), ("/feed", _Feed, {"viewers": viewers})]
    if is_added := dask_private.add_page(scheduler, PAGE, routes):
        dask_private.add_operation(scheduler, OPERATION, relay)
    return is_added
