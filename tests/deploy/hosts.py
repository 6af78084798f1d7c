"""Several hosts on one machine: network namespaces on a bridge, with no way out."""

import os
import shutil
import signal
import subprocess
import sys
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from tests.processes import environment


def ip(*arguments):
    return subprocess.run(["ip", *arguments], check=True, capture_output=True, text=True).stdout


class Hosts(ExitStack):
    """The first host holds the bridge. Each has a folder of its own, and sees no other's."""

    def __init__(self, folder, keys):
        super().__init__()
        self.folder, self.keys = folder, keys
        self.addresses = {}
        self._prefix = f"dcv-{uuid.uuid4().hex[:8]}"

    def _space(self, host):
        return f"{self._prefix}-{host}"

    def add(self, host):
        if not (shutil.which("ip") and shutil.which("ss")):
            pytest.skip("iproute2 is not installed")
        space, hub = self._space(host), self._space(next(iter(self.addresses), host))
        try:
            ip("netns", "add", space)
        except subprocess.CalledProcessError as error:
            pytest.skip(f"network namespaces cannot be made here: {error.stderr.strip()}")
        self.callback(ip, "netns", "delete", space)
        if space == hub:
            ip("-n", space, "link", "add", "eth0", "type", "bridge")
            # Or it would borrow a port's, and lose it when that host is cut off.
            ip("-n", space, "link", "set", "eth0", "address", "02:00:00:00:00:01")
        else:
            ip("-n", hub, "link", "add", host, "type", "veth", "peer", "eth0", "netns", space)
            ip("-n", hub, "link", "set", host, "master", "eth0", "up")
        address = self.addresses[host] = f"10.77.0.{len(self.addresses) + 1}"
        ip("-n", space, "address", "add", f"{address}/24", "dev", "eth0")
        for device in ("lo", "eth0"):
            ip("-n", space, "link", "set", device, "up")
        shutil.copytree(self.keys, self.folder / host / "keys")

    def start(self, host, *command, variables=(), **popen):
        home = self.folder / host
        others = [self.folder / other for other in self.addresses if other != host]
        # `ip netns exec` gives the command mounts of its own.
        hide = "".join(f"mount -t tmpfs none '{other}' && " for other in others)
        inside = ["ip", "netns", "exec", self._space(host), "sh", "-c", hide + 'exec "$@"', "-"]
        process = subprocess.Popen(
            [*inside, *map(str, command)],
            cwd=home,
            env={
                **environment(),
                "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
                "DASK_CONFIG": str(home / "keys"),
                "TMPDIR": str(home),
                **dict(variables),
            },
            start_new_session=True,
            text=True,
            **popen,
        )
        self.enter_context(process)
        self.callback(_kill_group, process.pid)
        return process

    def cut_off(self, host):
        """Its packets vanish, and nobody is told."""
        ip("-n", self._space(next(iter(self.addresses))), "link", "set", host, "nomaster")

    def listeners(self, host):
        lines = ip("netns", "exec", self._space(host), "ss", "-ltnH").splitlines()
        return {line.split()[3] for line in lines}


def _kill_group(leader):
    with suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)
