"""A real Ray cluster on this machine, which keeps to loopback.

Run as a script, it runs a command in a network namespace that has nothing else, as a backstop.
"""

import fcntl
import os
import socket
import struct
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import psutil

_SET_FLAGS, _UP = 0x8914, 0x41


@contextmanager
def cluster(cpus=(1, 1)):
    """The head is the first node. Ray mustn't have been imported yet."""
    with tempfile.TemporaryDirectory(prefix="ray-") as home:
        (Path(home) / "ray_bootstrap_config.yaml").write_text("{}")
        # The nodes must import the same enliven as this process.
        paths = [str(Path(__file__).with_name("support")), os.environ.get("PYTHONPATH")]
        settings = {
            "HOME": home,
            "PYTHONPATH": os.pathsep.join(filter(None, paths)),
            "RAY_TMPDIR": home,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "nowhere",
        }
        with mock.patch.dict(os.environ, settings):
            import ray
            from ray.cluster_utils import Cluster

            assert ray.util.get_node_ip_address() == "127.0.0.1"
            nodes = Cluster()
            try:
                head = {"include_dashboard": False, "dashboard_host": "127.0.0.1"}
                # Ray's own checks take 20 s to give a node up.
                checks = {"initial_delay_ms": 0, "period_ms": 500, "failure_threshold": 4}
                head["_system_config"] = {f"health_check_{key}": it for key, it in checks.items()}
                add_node(nodes, cpus[0], no_monitor=True, **head)
                for count in cpus[1:]:
                    add_node(nodes, count)
                yield nodes
            finally:
                ray.shutdown()
                nodes.shutdown()


def add_node(nodes, cpus=1, **options):
    size = 100 << 20
    return nodes.add_node(
        node_ip_address="127.0.0.1", num_cpus=cpus, object_store_memory=size, **options
    )


def kill_node(nodes, node):
    """With its actors, which would outlive Ray's own processes by a second or so."""
    workers = psutil.Process(node.all_processes["raylet"][0].process.pid).children()
    for it in workers:
        with suppress(psutil.NoSuchProcess):
            it.kill()
    nodes.remove_node(node, allow_graceful=False)


def _isolated(command):
    if command[0] == "--inside":
        with socket.socket() as any_socket:
            fcntl.ioctl(any_socket, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
        os.execvp(command[1], command[1:])
    unshare = ["unshare", "--net", *["--map-root-user"] * (os.geteuid() != 0)]
    if subprocess.run([*unshare, "true"]).returncode:
        print("No network namespace can be made here: Ray's settings alone keep it to loopback.")
        os.execvp(command[0], command)
    os.execvp("unshare", [*unshare, sys.executable, __file__, "--inside", *command])


if __name__ == "__main__":
    _isolated(sys.argv[1:])
