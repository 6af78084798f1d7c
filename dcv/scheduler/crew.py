"""Threads of the caller that run trials beside it. They need nothing started or sent."""

import ctypes
import threading
import time
from collections.abc import Callable

from dcv.core.anatomy import CORE_PACKAGES
from dcv.data.rows import approximate_bytes
from dcv.scheduler.loop import Executor, RunLoop
from dcv.scheduler.threads import n_cores
from dcv.worker.plan import Plan
from dcv.worker.request import Job

_SECONDS_TO_JUDGE = 0.04
_LEAST_SPEED_UP = 1.25
_MOST_THREADS = 8
# On smaller tables, fits let go of the GIL so briefly that threads slow them.
_BYTES_IF_COMPILED, _BYTES_OTHERWISE = 5e4, 8e6
_COMPILED = ("sklearn.ensemble", "sklearn.svm", "sklearn.tree")
_COPIES_FOR_A_FIT, _ALWAYS_ROOM_BYTES = 4, 1e8


def crew_size(job: Job, loop: RunLoop, is_sweep: bool) -> int:
    """How many threads, the caller's among them, could run this loop."""
    count = min(n_cores(), _MOST_THREADS, loop.queue.n_left)
    size = approximate_bytes(job.X)
    are_compiled = any(m.startswith(_COMPILED) for p in loop.plans for m in p.modules)
    may_gain = is_sweep or size > (_BYTES_IF_COMPILED if are_compiled else _BYTES_OTHERWISE)
    if not (may_gain and all(_bears_threads(job, plan) for plan in loop.plans)):
        return 1
    if (each := _COPIES_FOR_A_FIT * size) < _ALWAYS_ROOM_BYTES:
        return count
    import psutil

    return max(1, min(count, psutil.virtual_memory().available // each))


def _bears_threads(job: Job, plan: Plan) -> bool:
    is_known = all(module.partition(".")[0] in CORE_PACKAGES for module in plan.modules)
    nodes = (node for route in plan.routes for node in route.last.path)
    may_take_turns = job.must_repeat and any(node.may_use_global_generator for node in nodes)
    return is_known and not (plan.has_users_code or plan.is_unsafe_in_threads or may_take_turns)


class _Stopped(BaseException):
    pass


class Crew:
    def __init__(self, loop: RunLoop, size: int, make_executor: Callable[[], Executor]) -> None:
        self.size = size  # with the caller's own thread
        self.error: BaseException | None = None
        self.is_dismissed = False
        self._loop = loop
        self._make_executor = make_executor
        # With an event for its end: once Ctrl-C has cut a `join` short, a thread passes for dead.
        self._threads: dict[threading.Thread, threading.Event] = {}
        self._since = (0.0, 0.0)

    @property
    def has_started(self) -> bool:
        return bool(self._threads)

    @property
    def is_working(self) -> bool:
        return not all(ended.is_set() for ended in list(self._threads.values()))

    def start(self) -> None:
        with self._loop.lock:
            self._since = (time.monotonic(), time.process_time())
            for _ in range(0 if self._loop.over.is_set() else self.size - 1):
                ended = threading.Event()
                thread = threading.Thread(target=self._work, args=(ended,), daemon=True)
                thread.start()
                self._threads[thread] = ended

    def review(self) -> float | None:
        """The share of its cores that it keeps busy, once that shows. Too small a one ends it."""
        if self.is_working and self._loop.n_running < 2:  # waiting for work says nothing
            self._since = (time.monotonic(), time.process_time())
        seconds = time.monotonic() - self._since[0]
        if seconds < _SECONDS_TO_JUDGE:
            return None
        speed_up = (time.process_time() - self._since[1]) / seconds
        self.is_dismissed |= speed_up < _LEAST_SPEED_UP  # these fits hold the GIL
        return speed_up / self.size

    def join(self) -> None:
        with self._loop.lock:
            ends = list(self._threads.values())
        for ended in ends:
            ended.wait()

    def interrupt(self) -> None:
        """As Ctrl-C does to the main thread: a fit stops at its next line of Python."""
        with self._loop.lock:
            for thread in (each for each, ended in self._threads.items() if not ended.is_set()):
                ident, stop = ctypes.c_ulong(thread.ident or 0), ctypes.py_object(_Stopped)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ident, stop)

    def _work(self, ended: threading.Event) -> None:
        while not ended.is_set():  # `interrupt` may strike anywhere in here, but only once
            try:
                self._loop.drive(self._make_executor(), is_relieved=lambda: self.is_dismissed)
                with self._loop.lock:
                    ended.set()
            except BaseException as error:
                self.error = self.error or error
                self._loop.stop()
