"""Child processes that run a module of dcv, talk over a private socket and end with the parent."""

import ctypes
import gc
import multiprocessing
import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from multiprocessing.connection import Connection

# Tells a sandbox the address by which its worker reaches the scheduler.
SCHEDULER_VARIABLE = "DCV_SCHEDULER_OF_WORKER"
_PR_SET_PDEATHSIG = 1
# The collector would slow the imports by a sixth. The child's `main` calls `end_imports`.
_START = "import gc; gc.disable(); from {} import main; main()"


def start_child(
    module: str, environment: Mapping[str, str], *descriptors: int
) -> tuple[subprocess.Popen[bytes], Connection]:
    """Run a module's `main` in a new process, and give a connection to it.

    Unlike `multiprocessing`, this never runs the user's script again. The child leads a process
    group of its own, which a terminal's Ctrl-C does not reach.
    """
    ours, theirs = multiprocessing.Pipe()
    folder = working_folder() or ""
    path = os.pathsep.join(os.path.join(folder, entry) for entry in sys.path)
    descriptors = (theirs.fileno(), *descriptors)  # the child finds them in `sys.argv`
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START.format(module), *map(str, descriptors)],
            stdin=subprocess.DEVNULL,
            pass_fds=descriptors,
            env={**environment, "PYTHONPATH": path},
            start_new_session=True,
        )
    return process, ours


def working_folder() -> str | None:
    """Give the working directory, or None if it has been deleted."""
    try:
        return os.getcwd()
    except FileNotFoundError:
        return None


def private_folder(path: str) -> str:
    """Make a temporary folder again if it has been deleted, and check that it is this user's."""
    os.makedirs(path, mode=0o700, exist_ok=True)
    if os.lstat(path).st_uid != os.getuid():
        raise PermissionError(f"{path} belongs to another user")
    return path


def end_imports() -> None:
    gc.freeze()
    gc.enable()


def connection_to_parent() -> Connection:
    os.set_inheritable(int(sys.argv[1]), False)
    return Connection(int(sys.argv[1]))


def die_with_parent() -> None:
    """Have the kernel kill this process when its parent ends, even while a fit holds the GIL."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
