"""What the command line asks of a study, beyond the study's own arguments."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from dcv.core.options import options
from dcv.results.record import Record
from dcv.worker.request import Job, Request

_remarks: ContextVar[tuple[str, ...]] = ContextVar("dcv_remarks", default=())
_rehearsing = ContextVar("dcv_rehearsing", default=False)


class _Rehearsed(Exception):
    pass


@contextmanager
def _set(variable: ContextVar[Any], value: Any) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def remarking(remarks: Iterable[str]) -> AbstractContextManager[None]:
    """Studies inside this block record these sentences about their data."""
    return _set(_remarks, tuple(remarks))


def with_remarks(record: Record) -> Record:
    return replace(record, remarks=_remarks.get())


def first_request(study: Callable[[], Any]) -> tuple[Job, Request]:
    """What a study would run first, after all its checks. Nothing is fitted or stored."""
    with _set(_rehearsing, True), options(store=None, progress=False):
        try:
            study()
        except _Rehearsed as stopped:
            return stopped.args[0], stopped.args[1]
    raise AssertionError("Every study runs its trials through a ledger.")


def stop_if_rehearsing(job: Job, request: Request) -> None:
    if _rehearsing.get():
        raise _Rehearsed(replace(job), request)  # the session empties its own job as it closes
