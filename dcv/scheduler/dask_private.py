"""Every undocumented name of Dask that dcv uses. Tests fail here first when one moves."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from distributed import Client, Future, Scheduler, SpecCluster, Worker


async def describe_workers(client: Client) -> dict[str, dict[str, Any]]:
    """By address, as `Client.scheduler_info` has them. Runs on the client's event loop."""
    identity = await client.scheduler.identity(n_workers=-1)
    return identity["workers"]


def call_on_loop(client: Client, coroutine: Callable[..., Any], *args: Any) -> None:
    client.loop.add_callback(coroutine, *args)  # type: ignore[union-attr]


def send_at_once(sender: Client | Worker | Scheduler) -> None:
    """On its present connections. Dask otherwise waits up to 10 ms for more messages to send."""
    if isinstance(sender, Scheduler):
        streams = [*sender.stream_comms.values(), *sender.client_comms.values()]
    else:
        streams = [sender.scheduler_comm if isinstance(sender, Client) else sender.batched_stream]
    for stream in streams:
        stream.interval = 0


def memory_limit(worker: Worker) -> int | None:
    return worker.memory_manager.memory_limit


def cancellation_check(worker: Worker) -> Callable[[], bool]:
    """Call inside a task. The result says whether anyone still wants it."""
    task = worker.state.tasks[worker.get_current_task()]
    return lambda: task.state == "cancelled"


def has_operation(scheduler: Scheduler, name: str) -> bool:
    return name in scheduler.handlers


def add_operation(scheduler: Scheduler, name: str, function: Callable[..., Any]) -> None:
    """Unlike `run_on_scheduler` and `log_event`, a call to it is neither logged nor kept."""
    scheduler.handlers[name] = function


def call_operation(client: Client, name: str, seconds: float, **arguments: Any) -> Any:
    return client.sync(getattr(client.scheduler, name), callback_timeout=seconds, **arguments)


def _dashboard(scheduler: Scheduler) -> Any:
    apps = scheduler.http_application.applications
    return next((app for app in apps if hasattr(app, "app_paths")), None)


def page_path(scheduler: Scheduler, name: str) -> str | None:
    """None if there is no dashboard."""
    dashboard = _dashboard(scheduler)
    return dashboard and f"{dashboard.prefix}/{name}"


def add_page(scheduler: Scheduler, name: str, routes: Sequence[tuple[str, Any, Any]]) -> None:
    """Serve these routes, and link to `name` from the top of the dashboard."""
    scheduler.http_application.add_handlers(".*", list(routes))
    with suppress(AttributeError, LookupError):  # the page works without its link
        draw_status = _dashboard(scheduler).applications["/status"].application.handlers[0]._func
        draw_status.args[1]["pages"].append(name)


def future_of(client: Client, key: Any) -> Future:
    """For a key that another client has asked for."""
    future: Future[Any] = Future(key, client)
    client._send_to_scheduler({"op": "client-desires-keys", "keys": [key], "client": client.id})
    return future


def is_of_fixed_size(client: Client) -> bool:
    """False if it may adapt, which a client that has only an address cannot rule out."""
    return isinstance(client.cluster, SpecCluster) and client.cluster._adaptive is None
