"""A real Ray cluster of two nodes, in namespaces of its own.

Its network has only loopback, so Ray reaches no other host, and all of its processes end with the
first. The driver's node has no CPU slots. The other has them all, and where the driver keeps its
sessions it has a separate, empty disk.
"""

import fcntl
import json
import os
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import textwrap
import traceback
from pathlib import Path

from tests.support.processes import REPOSITORY, isolated_environment, wait_for

_UNSHARE = [
    *("unshare", *["--map-root-user"] * (os.geteuid() != 0)),
    *("--net", "--pid", "--fork", "--mount-proc", "--kill-child"),
]
_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Or Ray looks for its own address by a route to the outside.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_DEDUP_LOGS": "0",
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.2",
    "GLOO_SOCKET_IFNAME": "lo",
}
_STORE_BYTES = 100 << 20
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1


def why_not():
    """The reason why this machine cannot hold a cluster, if there is one."""
    if shutil.which("unshare") is None:
        return "there is no `unshare` to keep Ray off the network"
    trial = subprocess.run([*_UNSHARE, "true"], capture_output=True, text=True)
    return trial.returncode and f"no namespace can be made for Ray: {trial.stderr.strip()}"


class Cluster:
    def __init__(self):
        # Short, since Ray's sockets are in it.
        self.folder = Path(tempfile.mkdtemp(prefix="ray", dir="/tmp"))
        self.root = self.folder / "sessions"
        self.root.mkdir()
        self._log = self.folder / "log"
        variables = {"DASH_EXT_DIR": self.root, "PYTHONPATH": REPOSITORY, "TMPDIR": self.folder}
        environment = isolated_environment(self.folder, **_QUIET, **variables)
        with self._log.open("w") as log:
            self._driver = subprocess.Popen(
                [*_UNSHARE, sys.executable, "-m", __name__],
                cwd=self.folder,
                env={name: value for name, value in environment.items() if name != "RAY_ADDRESS"},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )

    def run(self, code):
        """Run `code` in the driver, like a cell, and return what it leaves in `result`."""
        print(json.dumps(textwrap.dedent(code)), file=self._driver.stdin, flush=True)
        reply = self._driver.stdout.readline()
        error, result = json.loads(reply) if reply else ("the driver has ended", None)
        assert error is None, f"{error}\n{self.output()[-4000:]}"
        return result

    def output(self):
        return self._log.read_text()

    def close(self):
        self._driver.kill()
        self._driver.communicate()
        shutil.rmtree(self.folder, ignore_errors=True)


def _start():
    assert os.getpid() == 1, "Ray may only start inside the namespaces"
    with socket.socket() as probe:
        fcntl.ioctl(probe, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))

    import ray

    context = ray.init(
        address="local",
        num_cpus=0,
        include_dashboard=False,
        object_store_memory=_STORE_BYTES,
        _node_ip_address="127.0.0.1",
        _temp_dir=os.getcwd(),
    )
    node = [sys.executable, "-m", __spec__.name, context.address_info["gcs_address"]]
    hide = 'mount -t tmpfs tmpfs "$DASH_EXT_DIR" && exec "$@"'
    subprocess.Popen(["unshare", "--mount", "sh", "-c", hide, "-", *node], stdin=subprocess.DEVNULL)
    wait_for(lambda: ray.cluster_resources().get("CPU"), 60)


def _join(address):
    """As `ray start` would, which refuses while Ray is kept from looking for its address."""
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    parameters = RayParams(
        gcs_address=address,
        node_ip_address="127.0.0.1",
        num_cpus=2,
        object_store_memory=_STORE_BYTES,
        dashboard_agent_listen_port=0,
    )
    Node(parameters, head=False, shutdown_at_exit=False, spawn_reaper=False)
    signal.pause()


def _serve():
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    _start()
    cell = {"__name__": "__main__"}
    for line in sys.stdin:
        try:
            exec(json.loads(line), cell)
            reply = json.dumps([None, cell.pop("result", None)], default=str)
        except Exception:  # noqa: BLE001
            reply = json.dumps([traceback.format_exc(), None])
        print(reply, file=replies, flush=True)


if __name__ == "__main__":
    _join(sys.argv[1]) if sys.argv[1:] else _serve()
