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

_PR_SET_PDEATHSIG = 1
# The collector would slow the imports by a sixth. The child's `main` calls `end_imports`.
_START = "import gc; gc.disable(); from {} import main; main()"


def start_child(
    module: str, environment: Mapping[str, str]
) -> tuple[subprocess.Popen[bytes], Connection]:
    """Unlike `multiprocessing`, this never runs the user's script again.

    The child leads a process group of its own, which a terminal's Ctrl-C does not reach.
    """
    ours, theirs = multiprocessing.Pipe()
    path = os.pathsep.join(entry or os.getcwd() for entry in sys.path)
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START.format(module), str(theirs.fileno())],
            stdin=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            env={**environment, "PYTHONPATH": path},
            start_new_session=True,
        )
    return process, ours


def end_imports() -> None:
    gc.freeze()
    gc.enable()


def connection_to_parent() -> Connection:
    os.set_inheritable(int(sys.argv[1]), False)
    return Connection(int(sys.argv[1]))


def die_with_parent() -> None:
    """The kernel does it, so that it works while a fit holds the interpreter's lock."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
