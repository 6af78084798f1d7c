"""The scheduler's part of the live page: it keeps each study's latest news, and passes it on.

It imports nothing heavy.
"""

import asyncio
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from distributed import Scheduler
from tornado.web import RedirectHandler, RequestHandler
from tornado.websocket import WebSocketClosedError, WebSocketHandler

from dcv.results.report.templating import render
from dcv.scheduler import dask_private

PAGE = "dcv"
OPERATION = "dcv_news"
MOST_ENDED = 20
_SILENT_SECONDS = 10
_UNDER_WAY = ("running", "waiting", "no news", "driver gone")

News = dict[str, Any]


class _LivePage(RequestHandler):
    def get(self) -> None:
        self.write(render("live.html"))


class _Feed(WebSocketHandler):
    def initialize(self, relay: "Relay") -> None:
        self._relay = relay
        self._unsent: dict[str, None] = {}
        self._sending: asyncio.Task[None] | None = None

    def open(self, *args: str, **kwargs: str) -> None:
        self._relay.viewers.add(self)
        for study in self._relay.studies:
            self.send(study)

    def on_close(self) -> None:
        self._relay.viewers.discard(self)

    def send(self, study: str) -> None:
        """Queue an update. A slow browser gets only each study's latest, so nothing piles up."""
        self._unsent[study] = None
        if self._sending is None or self._sending.done():
            self._sending = asyncio.create_task(self._send_all())

    async def _send_all(self) -> None:
        with suppress(WebSocketClosedError):
            while self._unsent:
                del self._unsent[study := next(iter(self._unsent))]
                await self.write_message(self._relay.studies.get(study, {"study": study}))


class Relay:
    """Holds the studies that are under way, and the last few that have ended."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self.studies: dict[str, News] = {}
        self.viewers: set[_Feed] = set()

    def take(self, news: News) -> int:
        """Take a study's news, and say how many pages are open."""
        self._set(news["study"], news | {"due": time.monotonic() + news["pause"]})
        ended = [key for key, each in self.studies.items() if each["status"] not in _UNDER_WAY]
        for study in ended[:-MOST_ENDED]:
            self._set(study, None)
        return len(self.viewers)

    def look_for_callers(self) -> None:
        """Mark the studies whose callers can no longer speak for themselves."""
        for study, news in list(self.studies.items()):
            silence = news["status"] in _UNDER_WAY and self._silence(news)
            if silence and silence[0] != news["status"]:
                self._set(study, news | {"status": silence[0], "message": silence[1], "left": ""})

    def _silence(self, news: News) -> tuple[str, str] | None:
        """Give the status and the message of a study that sends no news, or else None."""
        if dask_private.is_connected(self._scheduler, news["client"]):
            who = "driver" if news["task"] else "caller"
            is_late = time.monotonic() - news["due"] > _SILENT_SECONDS
            return ("no news", f"The {who} is frozen, asleep or cut off.") if is_late else None
        if not news["task"]:
            return "caller gone", "The caller has died or lost its connection."
        if dask_private.is_unfinished(self._scheduler, news["task"]):
            return "driver gone", "The driver has died. Dask starts another on a free worker."
        return "stopped", "The study has ended without its driver. `dcv status` says how."

    def bars(self) -> Iterator[tuple[str, int, int, int]]:
        """Yield the name of each study under way, and its trials: done, failed and in all."""
        for news in self.studies.values():
            if news["status"] in _UNDER_WAY and news["total"]:
                yield news["name"] or news["heading"], news["done"], news["failed"], news["total"]

    def _set(self, study: str, news: News | None) -> None:
        self.studies.pop(study, None)  # so that they stay in the order of their last news
        if news is not None:
            self.studies[study] = news
        for viewer in list(self.viewers):
            viewer.send(study)


def install(scheduler: Scheduler) -> str | None:
    """Add the page to a scheduler, and give its path; None if it has no dashboard."""
    path = dask_private.page_path(scheduler, PAGE)
    if path is None or dask_private.has_operation(scheduler, OPERATION):
        return path
    relay, root = Relay(scheduler), re.escape(path)
    routes = [
        (root, _LivePage, {}),
        (f"{root}/", RedirectHandler, {"url": f"../{PAGE}", "permanent": False}),
        (f"{root}/feed", _Feed, {"relay": relay}),
    ]
    dask_private.add_page(scheduler, PAGE, routes)
    dask_private.add_operation(scheduler, OPERATION, relay.take)
    dask_private.repeat_each_second(scheduler, OPERATION, relay.look_for_callers)
    dask_private.show_bars(scheduler, relay.bars)
    return path
