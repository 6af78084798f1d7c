"""Every undocumented name of Dask that dcv uses. Tests fail here first when one moves."""

from collections.abc import Callable
from typing import Any

from distributed import Client, Worker


async def describe_workers(client: Client) -> dict[str, dict[str, Any]]:
    """By address, as `Client.scheduler_info` has them. Runs on the client's event loop."""
    identity = await client.scheduler.identity(n_workers=-1)  # type: ignore[union-attr]
    return identity["workers"]


def call_on_loop(client: Client, coroutine: Callable[..., Any], *args: Any) -> None:
    client.loop.add_callback(coroutine, *args)  # type: ignore[union-attr]


def memory_limit(worker: Worker) -> int | None:
    return worker.memory_manager.memory_limit


def cancellation_check(worker: Worker) -> Callable[[], bool]:
    """Call inside a task. The result says whether anyone still wants it."""
    task = worker.state.tasks[worker.get_current_task()]
    return lambda: task.state == "cancelled"
