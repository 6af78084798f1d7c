"""Child processes that run a module of dcv, talk over a private pipe and end with the parent."""

import ctypes
import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import psutil

# Tells a sandbox the address by which its worker reaches the scheduler.
SCHEDULER_VARIABLE = "DCV_SCHEDULER_OF_WORKER"
_PR_SET_PDEATHSIG = 1
# The collector would slow the imports by a sixth. The child's `main` calls `end_imports`.
_START = "import gc; gc.disable(); from {} import main; main()"


def start_child(
    module: str, environment: Mapping[str, str], stdin: Any = subprocess.DEVNULL
) -> tuple[subprocess.Popen[bytes], Connection]:
    """Run a module's `main` in a new process, and give a connection to it.

    Unlike `multiprocessing`, this never runs the user's script again. The child leads a process
    group of its own, which a terminal's Ctrl-C does not reach.
    """
    ours, theirs = multiprocessing.Pipe()
    folder = working_folder() or ""
    path = os.pathsep.join(os.path.join(folder, entry) for entry in sys.path)
    arguments = map(str, (theirs.fileno(), os.getpid()))
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START.format(module), *arguments],
            stdin=stdin,
            env={**environment, "PYTHONPATH": path},
            **_apart_but_with(theirs.fileno()),
        )
    return process, ours


def _apart_but_with(handle: int) -> dict[str, Any]:
    if sys.platform == "win32":
        os.set_handle_inheritable(handle, True)
        return {
            "startupinfo": subprocess.STARTUPINFO(lpAttributeList={"handle_list": [handle]}),
            "creationflags": subprocess.CREATE_NEW_PROCESS_GROUP,
        }
    return {"pass_fds": [handle], "start_new_session": True}


def parent_id() -> int:
    """In a child, give the id of the process that started it. A launcher may stand between."""
    parent = multiprocessing.parent_process()
    return int(sys.argv[2]) if parent is None else parent.pid or 0


def connection_to_parent() -> Connection:
    handle = int(sys.argv[1])
    if sys.platform == "win32":
        return multiprocessing.connection.PipeConnection(handle)
    os.set_inheritable(handle, False)
    return Connection(handle)


def family_of(pid: int) -> list[psutil.Process]:
    """List a process and its descendants."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        return [process, *process.children(recursive=True)]
    return []


def is_running(pid: int) -> bool:
    """Whether a process lives. One that has ended does not, even before it can be reaped."""
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def kill_family(pid: int) -> None:
    """Kill a child of `start_child`, with any processes that it has started."""
    if hasattr(os, "killpg"):  # which also reaches those whose parent has died
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)
        return
    for process in sorted(family_of(pid), key=lambda each: each.pid == os.getpid()):
        with suppress(psutil.Error):
            process.kill()


def die_with_parent() -> None:
    """End this process when its parent ends; on Linux, even while a fit holds the GIL."""

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            psutil.Process(parent_id()).wait()
        os._exit(1)

    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    else:
        threading.Thread(target=watch, daemon=True).start()


def working_folder() -> str | None:
    """Give the working directory, or None if it has been deleted."""
    try:
        return os.getcwd()
    except FileNotFoundError:
        return None


def private_folder(path: str) -> str:
    """Make a temporary folder again if it has been deleted, and check that it is this user's."""
    os.makedirs(path, mode=0o700, exist_ok=True)
    # On Windows, each user has a temporary folder of their own.
    if hasattr(os, "getuid") and os.lstat(path).st_uid != os.getuid():
        raise PermissionError(f"{path} belongs to another user")
    return path


def end_imports() -> None:
    gc.freeze()
    gc.enable()
