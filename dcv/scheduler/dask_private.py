"""Every undocumented name of Dask that dcv uses. Tests fail here first when one moves."""

from __future__ import annotations

import asyncio
import concurrent.futures
import re
import threading
from collections import Counter
from collections.abc import Callable, Coroutine, Iterable, Sequence
from contextlib import suppress
from itertools import islice
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

if TYPE_CHECKING:  # a sandbox imports this module, and starts sooner without Dask
    from distributed import Client, Future, Scheduler, Worker

_has_demand: WeakSet[Client] = WeakSet()  # clients whose schedulers take `ask_for_threads`
_OUR_TASK = re.compile(r"[a-z-]+-0[0-9a-f]{32}")
_MOST_TASKS_SEARCHED = 2000


async def describe_workers(client: Client) -> dict[str, dict[str, Any]]:
    """Give the workers by address, as `Client.scheduler_info` would, but without blocking."""
    identity = await client.scheduler.identity(n_workers=-1)
    return identity["workers"]


async def executing_for(client: Client, key: str) -> set[str]:
    """Give the keys that are running now, among a task and the tasks that it waits for."""
    stacks = await client.scheduler.call_stack(keys=[key])
    return {running for of_worker in stacks.values() for running in of_worker}


def run_on_loop(client: Client, work: Coroutine[Any, Any, Any]) -> concurrent.futures.Future[Any]:
    """Start a coroutine on the client's event loop."""
    return asyncio.run_coroutine_threadsafe(work, client.loop.asyncio_loop)  # type: ignore[union-attr]


async def ask_for_threads(client: Client, asker: str, number: int, n_threads: int) -> None:
    """Raise the size that the scheduler gives adaptive clusters. An asker's last request counts."""

    def add_dcv_demand(dask_scheduler: Any) -> None:  # by value, as the scheduler may lack dcv
        if "dcv_demand" in dask_scheduler.handlers:
            return
        usual_target = dask_scheduler.adaptive_target
        requests: dict[tuple[str, str], tuple[int, int]] = {}

        def take(client: str, asker: str, number: int, n_threads: int) -> None:
            for key in [key for key in requests if key[0] not in dask_scheduler.clients]:
                del requests[key]
            before = requests.get((client, asker), (0, 0))
            requests[client, asker] = max(before, (number, n_threads))

        def target(target_duration: Any = None) -> int:
            wanted = sum(n for key, (_, n) in requests.items() if key[0] in dask_scheduler.clients)
            threads = [worker.nthreads for worker in dask_scheduler.workers.values()] or [1]
            return max(usual_target(target_duration), -(-wanted * len(threads) // sum(threads)))

        dask_scheduler.adaptive_target = dask_scheduler.handlers["adaptive_target"] = target
        dask_scheduler.handlers["dcv_demand"] = take
        getattr(dask_scheduler, "_get_handler_cache", {}).clear()  # Dask has one from 2027.1

    if client not in _has_demand:
        await client.run_on_scheduler(add_dcv_demand)
        _has_demand.add(client)
    await client.scheduler.dcv_demand(
        client=client.id, asker=asker, number=number, n_threads=n_threads
    )


def is_dask_thread() -> bool:
    """Whether this is the thread of a worker's event loop, or one that Dask has started."""
    thread = threading.current_thread()
    return thread is threading.main_thread() or "Dask-" in thread.name


def send_at_once(sender: Any) -> None:
    """Stop a client, worker or scheduler from waiting up to 10 ms for more messages to send."""
    from distributed import Client, Scheduler

    if isinstance(sender, Scheduler):
        streams = [*sender.stream_comms.values(), *sender.client_comms.values()]
    else:
        streams = [sender.scheduler_comm if isinstance(sender, Client) else sender.batched_stream]
    for stream in streams:
        stream.interval = 0


def memory_limit(worker: Worker) -> int | None:
    return worker.memory_manager.memory_limit


def cancellation_check(worker: Worker) -> Callable[[], bool]:
    """Give a function that says whether the task on this thread has been cancelled."""
    task = worker.state.tasks[worker.get_current_task()]
    return lambda: task.state == "cancelled"


def has_operation(scheduler: Scheduler, name: str) -> bool:
    return name in scheduler.handlers


def add_operation(scheduler: Scheduler, name: str, function: Callable[..., Any]) -> None:
    """Add a remote call. Unlike `run_on_scheduler` and `log_event`, it leaves no log."""
    scheduler.handlers[name] = function


def call_operation(client: Client, name: str, seconds: float, **arguments: Any) -> Any:
    return client.sync(getattr(client.scheduler, name), callback_timeout=seconds, **arguments)


def is_connected(scheduler: Scheduler, client: str) -> bool:
    return client in scheduler.clients


def is_unfinished(scheduler: Scheduler, key: str) -> bool:
    return key in scheduler.tasks and scheduler.tasks[key].state not in ("memory", "erred")


def repeat_each_second(scheduler: Scheduler, name: str, function: Callable[[], None]) -> None:
    """Call a function on the scheduler's event loop until the scheduler closes."""
    from tornado.ioloop import PeriodicCallback

    scheduler.periodic_callbacks[name] = PeriodicCallback(function, 1000)
    scheduler.periodic_callbacks[name].start()


def show_bars(
    scheduler: Scheduler, bars: Callable[[], Iterable[tuple[str, int, int, int]]]
) -> None:
    """Have Dask's progress chart draw these bars in place of those of dcv's tasks.

    A bar is a name, and the counts of what is done, has failed, and is there in all.
    """
    from distributed.dashboard.components.scheduler import TaskProgress

    vars(scheduler)["dcv_bars"] = bars
    if hasattr(TaskProgress, "update_without_dcv"):
        return

    def update(chart: Any) -> None:
        real = chart.scheduler
        if own := list(getattr(real, "dcv_bars", tuple)()):
            chart.scheduler = SimpleNamespace(task_prefixes=_with_bars(real, own))
        try:
            chart.update_without_dcv()
        finally:
            chart.scheduler = real

    # On the class, so that the pages which are already open change too.
    TaskProgress.update_without_dcv, TaskProgress.update = TaskProgress.update, update  # type: ignore[attr-defined, method-assign]


def _with_bars(scheduler: Scheduler, bars: Iterable[tuple[str, int, int, int]]) -> dict[str, Any]:
    latest = islice(reversed(scheduler.tasks.values()), _MOST_TASKS_SEARCHED)
    ours = {task.prefix.name for task in latest if _OUR_TASK.fullmatch(str(task.key))}
    shown: dict[str, Any] = {k: v for k, v in scheduler.task_prefixes.items() if k not in ours}
    for name, done, failed, total in bars:
        while name in shown:
            name += " "
        states = Counter(memory=done - failed, erred=failed, waiting=total - done)
        shown[name] = SimpleNamespace(name=name, states=states)
    return shown


def dashboard_link(client: Client) -> str | None:
    """Give `client.dashboard_link`, if there is one, without a call to the scheduler."""
    from distributed.comm import get_address_host
    from distributed.utils import format_dashboard_link

    with suppress(AttributeError):
        return client.cluster.dashboard_link or None
    port = client._scheduler_identity.get("services", {}).get("dashboard")
    if not (port and (scheduler := client.scheduler)):
        return None
    return format_dashboard_link(get_address_host(scheduler.address), port)


def _dashboard(scheduler: Scheduler) -> Any:
    apps = scheduler.http_application.applications
    return next((app for app in apps if hasattr(app, "app_paths")), None)


def page_path(scheduler: Scheduler, name: str) -> str | None:
    """Give the path of a page on the dashboard, or None if there is no dashboard."""
    dashboard = _dashboard(scheduler)
    return dashboard and f"{dashboard.prefix}/{name}"


def add_page(scheduler: Scheduler, name: str, routes: Sequence[tuple[str, Any, Any]]) -> None:
    """Serve these routes, and link to `name` from the top of the dashboard."""
    scheduler.http_application.add_handlers(".*", list(routes))
    with suppress(AttributeError, LookupError):  # the page works without its link
        draw_status = _dashboard(scheduler).applications["/status"].application.handlers[0]._func
        draw_status.args[1]["pages"].append(name)


def future_of(client: Client, key: Any) -> Future:
    """Give a future for a key that another client has asked for."""
    from distributed import Future

    future: Future[Any] = Future(key, client)
    client._send_to_scheduler({"op": "client-desires-keys", "keys": [key], "client": client.id})
    return future


def state_of_task(client: Client, key: str) -> str | None:
    """Give the scheduler's word for a task, such as "processing"; None if it has no such task."""
    return client.sync(client.scheduler.get_task_status, keys=[key])[key]


def forgive_deaths(client: Client, key: str) -> None:
    """Have the scheduler run a task again however many workers die under it."""

    def forgive(dask_scheduler: Any) -> None:
        dask_scheduler.tasks[key].suspicious = -(10**6)

    client.run_on_scheduler(forgive)


def keep_metadata(client: Client, key: str) -> None:
    """Have the scheduler keep its metadata under this key when a client restarts the cluster."""
    from distributed import SchedulerPlugin

    class KeepMetadata(SchedulerPlugin):  # by value, as the scheduler may lack dcv
        name, idempotent = f"keep-{key}-metadata", True

        async def start(self, scheduler: Any) -> None:
            self.kept = scheduler.task_metadata.setdefault(key, {})

        def restart(self, scheduler: Any) -> None:
            scheduler.task_metadata[key] = self.kept

    client.register_plugin(KeepMetadata())


def is_of_fixed_size(client: Client) -> bool:
    """Whether the cluster is known not to adapt. A client with only an address cannot tell."""
    from distributed import SpecCluster

    return isinstance(client.cluster, SpecCluster) and client.cluster._adaptive is None


def keep_while_wanted(result: Any) -> None:
    """Keep the running task's result alive until Dask lets go of it, even if Dask spills it."""
    from distributed import get_worker

    worker = get_worker()
    key = worker.get_current_task()

    def look(held: Any) -> None:
        task = worker.state.tasks.get(key)
        if task is not None and task.state in ("executing", "memory"):
            worker.loop.call_later(0.05, look, held)

    worker.loop.add_callback(look, result)
