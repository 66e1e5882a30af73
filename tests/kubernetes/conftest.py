"""A node for each test: a real daemon on the mock, the plugin, and the kubelet's side."""

import contextlib
import json
import os
import tempfile
from pathlib import Path

import pytest

from harness import BIN, run, serving, started, wait_until, without
from kubelet import Kubelet

MOCK = """
[mock]
devices = 2
memory = 136MiB
[mock:1]
fail_open_while = {folder}/broken
"""
CONFIG = without("opencl") + MOCK
# The grace is at most this many rounds, each of which has one list.
ROUNDS_OF_GRACE = 5


class Node:
    def __init__(self, folder):
        self.folder = folder
        self.kubelet = Kubelet(folder / "kubelet")
        self.daemon, self.plugin = contextlib.ExitStack(), contextlib.ExitStack()
        self.command = [BIN / "devmux-kubernetes", f"--socket={folder}/socket", "--unit=16MiB"]
        self.command += [f"--kubelet={folder}/kubelet", f"--state={folder}/state"]
        self.command += ["--interval=10ms", f"--grace={10 * ROUNDS_OF_GRACE}ms"]

    def start_daemon(self, config=CONFIG):
        self.daemon.enter_context(serving(self.folder, config.format(folder=self.folder)))

    def start_plugin(self, *options):
        log = self.plugin.enter_context((self.folder / "log").open("a"))
        argv = "setpriv", "--pdeathsig", "KILL", *self.command, *options
        self.process = self.plugin.enter_context(started(*argv, stderr=log))

    def log(self):
        return (self.folder / "log").read_text()

    def devctl(self, *words, **options):
        return run(BIN / "devctl", "--socket", self.folder / "socket", *words, **options).stdout

    def grants(self):
        """By the folder of its socket, each grant's MiB and weight on each device."""
        return {
            Path(grant["socket"]).parent: {
                each["id"]: (each["memory_bytes"] >> 20, each["weight"])
                for each in grant["devices"]
            }
            for grant in json.loads(self.devctl("grant", "list", "--json"))["grants"]
        }

    def units(self, ordinal):
        return [unit for unit in self.kubelet.units if f"{ordinal:012}-" in unit]

    def outlast_grace(self):
        self.kubelet.await_lists(ROUNDS_OF_GRACE + 5)

    def await_log(self, text):
        wait_until(lambda: text in self.log())


@pytest.fixture
def bare_node():
    for name in [name for name in os.environ if name.startswith("DEVMUX_")]:
        del os.environ[name]
    # pytest's own folders are too deep for sockets.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        node = Node(Path(folder))
        node.kubelet.start()
        with node.daemon, node.plugin:
            yield node
            node.kubelet.stop()
            if hasattr(node, "process"):
                print(node.log())
                node.process.terminate()
                assert node.process.wait() == 0


@pytest.fixture
def node(bare_node):
    bare_node.start_daemon()
    bare_node.start_plugin()
    bare_node.registration = bare_node.kubelet.await_registration()
    return bare_node
