"""A network namespace that has only loopback, and the Ray clusters that may be started inside it."""

import json
import os
import pickle
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import psutil
import pytest

from simapp.fleet.connection import RAY_PYTHON_VERSION, private_environment
from tests.support import ROOT, SIMAPP, simapp

requires_ray = pytest.mark.skipif(
    not find_spec("ray"), reason=f"Ray is not installed; it needs Python {RAY_PYTHON_VERSION}"
)
# The second makes a user namespace too, which a user other than root needs.
_UNSHARE = (["unshare", "--net"], ["unshare", "--net", "--map-root-user"])
_WITH_LOOPBACK = ["sh", "-c", 'PATH=$PATH:/usr/sbin:/sbin ip link set lo up && exec "$@"', "sh"]


@cache
def isolation():
    """The words that put a command in a new namespace, or None where none can be made."""
    for words in _UNSHARE:
        try:
            subprocess.run([*words, *_WITH_LOOPBACK, "true"], check=True, capture_output=True)
        except OSError, subprocess.CalledProcessError:
            continue
        return [*words, *_WITH_LOOPBACK]
    return None


def run_isolated(*command, **options):
    assert isolation(), "Ray is only run in a network namespace, which needs Linux, unshare and ip"
    return subprocess.run([*isolation(), *map(str, command)], cwd=ROOT, text=True, **options)


def measured_in_isolation(module, function, *arguments):
    """Return all that a benchmark's function yields when it is called in a new namespace."""
    with tempfile.NamedTemporaryFile() as file:
        call = f"list(importlib.import_module({module!r}).{function}(*{arguments!r}))"
        program = f"import importlib, pickle; pickle.dump({call}, open({file.name!r}, 'wb'))"
        run_isolated(sys.executable, "-c", program, check=True)
        return pickle.load(file)


def is_isolated():
    return [name for name, link in psutil.net_if_stats().items() if link.isup] == ["lo"]


def attempts_beyond_loopback():
    """The kernel's count of connections and datagrams in this namespace for which there was no route."""
    names, values = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines()[:2])
    six = Path("/proc/net/snmp6")
    words = six.read_text().split() if six.exists() else ["Ip6OutNoRoutes", "0"]
    return int(values[names.index("OutNoRoutes")]) + int(words[words.index("Ip6OutNoRoutes") + 1])


@dataclass
class Nodes:
    cluster: object
    folder: Path

    @property
    def address(self):
        return self.cluster.address

    @property
    def head(self):
        return self.cluster.head_node.node_id

    def add(self, cpus, **options):
        """Start a node that has a cache of its own and no worlds, and return its id."""
        own = self.folder / f"node{len(list(self.folder.glob('node*')))}"
        own.mkdir()
        with mock.patch.dict(os.environ, SIMAPP_CACHE_DIR=str(own), SIMAPP_WORLDS=str(own / "none")):
            return self.cluster.add_node(num_cpus=cpus, **options).node_id

    def kill(self, node_id):
        (node,) = (node for node in self.cluster.worker_nodes if node.node_id == node_id)
        self.cluster.remove_node(node, allow_graceful=False)


@contextmanager
def three_nodes(*, impatient=False):
    """A head with 3 CPUs and two nodes with 1. If impatient, it notices a dead node in seconds, not 20."""
    assert is_isolated()
    with (
        tempfile.TemporaryDirectory(prefix="lab", dir="/tmp", ignore_cleanup_errors=True) as folder,
        mock.patch.dict(os.environ, private_environment(Path(folder))),
    ):
        from ray.cluster_utils import Cluster

        checks = {"initial_delay_ms": 0, "period_ms": 300, "failure_threshold": 3} if impatient else {}
        config = {f"health_check_{name}": value for name, value in checks.items()}
        nodes = Nodes(Cluster(), Path(folder))
        try:
            nodes.add(3, include_dashboard=False, _system_config=config)
            nodes.add(1)
            nodes.add(1)
            yield nodes
        finally:
            nodes.cluster.shutdown()


@contextmanager
def running(*arguments, **options):
    """Run the command line in the background, and leave nothing of it behind."""
    assert is_isolated()
    with subprocess.Popen([*SIMAPP, *map(str, arguments)], text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(90)
            finally:
                process.kill()


def fleet_status(*options):
    done = simapp("fleet", "status", "--json", *options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def snapshots(path, last=0):
    """The whole lines of a file of JSON lines that is still being written: all, or the last few."""
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [json.loads(line) for line in lines[-last:]]
