"""Every undocumented name of Dask that dcv uses. Tests fail here first when one moves."""

from __future__ import annotations

import asyncio
import concurrent.futures
import threading
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # a sandbox imports this module, and starts sooner without Dask
    from distributed import Client, Future, Scheduler, Worker


async def describe_workers(client: Client) -> dict[str, dict[str, Any]]:
    """Give the workers by address, as `Client.scheduler_info` would, but without blocking."""
    identity = await client.scheduler.identity(n_workers=-1)
    return identity["workers"]


async def is_executing(client: Client, key: str) -> bool:
    """Ask a task's worker whether the task, or one that it waits for, is on a thread."""
    return bool(await client.scheduler.call_stack(keys=[key]))


def run_on_loop(client: Client, work: Coroutine[Any, Any, Any]) -> concurrent.futures.Future[Any]:
    """Start a coroutine on the client's event loop."""
    return asyncio.run_coroutine_threadsafe(work, client.loop.asyncio_loop)  # type: ignore[union-attr]


async def set_task_duration(client: Client, prefix: str, seconds: float) -> None:
    """Tell the scheduler how long the tasks of one name take, as if it had timed one."""

    def record(dask_scheduler: Any) -> None:
        from distributed.scheduler import TaskPrefix

        known = dask_scheduler.task_prefixes.setdefault(prefix, TaskPrefix(prefix))
        known.duration_average = seconds

    await client.run_on_scheduler(record)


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
