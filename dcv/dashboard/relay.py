"""The scheduler's part: it serves the page, and passes news on to whoever has it open.

It keeps no news, and imports nothing heavy.
"""

import asyncio
import re
from contextlib import suppress
from typing import Any

from distributed import Scheduler
from tornado.web import RequestHandler
from tornado.websocket import WebSocketClosedError, WebSocketHandler

from dcv.results.report.templating import render
from dcv.scheduler import dask_private

PAGE = "dcv"
OPERATION = "dcv_news"


class _LivePage(RequestHandler):
    def get(self) -> None:
        self.write(render("live.html"))


class _Feed(WebSocketHandler):
    def initialize(self, viewers: set["_Feed"]) -> None:
        self._viewers = viewers
        self._unsent: dict[str, dict[str, Any]] = {}
        self._sending: asyncio.Task[None] | None = None

    def open(self, *args: str, **kwargs: str) -> None:
        self._viewers.add(self)

    def on_close(self) -> None:
        self._viewers.discard(self)

    def send(self, news: dict[str, Any]) -> None:
        """Queue an update. A slow browser gets only each study's latest, so nothing piles up."""
        self._unsent[news["study"]] = news
        if self._sending is None or self._sending.done():
            self._sending = asyncio.create_task(self._send_all())

    async def _send_all(self) -> None:
        with suppress(WebSocketClosedError):
            while self._unsent:
                await self.write_message(self._unsent.pop(next(iter(self._unsent))))


def install(scheduler: Scheduler) -> str | None:
    """Add the page to a scheduler, and give its path; None if it has no dashboard."""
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
    routes = [(root, _LivePage, {}), (f"{root}/feed", _Feed, {"viewers": viewers})]
    dask_private.add_page(scheduler, PAGE, routes)
    dask_private.add_operation(scheduler, OPERATION, relay)
    return path
