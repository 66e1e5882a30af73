"""Writes the baseline of the saved state: a real daemon's journal, with every kind of record."""

import contextlib
import json
import os
import signal
import socket
import struct
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from google.protobuf import text_format

import devmux
import schema
from tree import BASELINE, BUILD, ENVIRONMENT, run

# As in daemon/supervisor/store/layout.h.
HEADER = struct.Struct("=8sQQ4Q")
HEADER_BYTES = 33952

CONFIG = """
[daemon]
stop_timeout = 0
[default]
priority = high
weight = 4
device_time = 50%
job_memory = 48MiB
[mock]
devices = 2
memory = 64MiB
context_memory = 1MiB
""" + "".join(f"[{each}]\nenabled = no\n" for each in ("cuda", "hip", "opencl", "host"))

# It passes the trial, and then never takes over. So the anchor keeps the journal as it was left.
STAND_IN = f"""#!/bin/sh
[ "$1" = --trial ] && exec '{BUILD}/bin/devmuxd' "$@"
exec sleep 60
"""

DEVCTL = BUILD / "bin/devctl"
Record = schema.message("Record")


def read(pid: int) -> tuple[int, list[Any]]:
    """Its version, and the entries that still count, with one that ends a record."""
    data = b""
    for path in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            if "devmux-journal" in path.readlink().name:
                data = data or path.read_bytes()
    _, version, commits, *spans = HEADER.unpack_from(data)
    at, end = (HEADER_BYTES + each for each in spans[commits % 2 * 2 :][:2])
    by_key: dict[int, list[Any]] = {}
    while at < end:
        (size,) = struct.unpack_from("=I", data, at)
        record = Record.FromString(data[at + 4 : (at := at + 4 + size)])
        by_key[record.key] = [*(by_key[record.key] if record.is_sequel else []), record]
    entries = [each for key in sorted(by_key) for each in by_key[key]]
    return version, [each for each in entries if each.kind] + [
        each for each in entries if not each.kind
    ][:1]


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline, "the daemon did not get that far"
        time.sleep(0.01)


class Node:
    def __init__(self, stack: contextlib.ExitStack) -> None:
        self.stack = stack
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="devmux-")))
        self.program, self.socket, config = (folder / each for each in ("devmuxd", "sock", "conf"))
        self.program.symlink_to(BUILD / "bin/devmuxd")
        config.write_text(CONFIG)
        os.environ.clear()
        os.environ.update(ENVIRONMENT, DEVMUX_SOCKET=str(self.socket), XDG_CACHE_HOME=str(folder))
        self.pid = self.start(self.program, "--config", config).pid
        wait_until(Path(f"{self.socket}.anchor").exists)
        children = Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text()
        self.anchor = int(children)

    def start(self, *command: str | Path) -> subprocess.Popen[bytes]:
        """It ends with the stack, or when its input does."""
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
        self.stack.enter_context(process)
        self.stack.callback(process.kill)
        return process

    def wait_for(self, kind: str) -> None:
        number = Record.Kind.Value(kind)
        wait_until(lambda: any(each.kind == number for each in read(self.anchor)[1]))


def listing() -> Any:
    return json.loads(run(DEVCTL, "ps", "--json"))


def lose_a_name(node: Node) -> None:
    with devmux.open("mock:0", group="unlucky") as device:
        device.resources.create("lost", device.zeros(4))
        os.kill(listing()["jobs"][0]["executor_pid"], signal.SIGKILL)
        node.wait_for("LOSS")


def be_a_job(node: Node) -> list[object]:
    """tests/unit/saved_state.c looks for these values. Returns what must be kept."""
    client = devmux.connect(job_name="trainer")
    device = client.open("mock:0", priority="low", weight=3, group="sweep")
    device.resources.create("counter", device.zeros(4))
    weights = device.zeros(1000)
    device.resources.create("weights", weights, container="model", sealed=True)

    def never_create() -> Any:
        threading.Event().wait()

    threading.Thread(
        target=lambda: device.resources.lookup_or_create("late", never_create, sealed=True),
        daemon=True,
    ).start()
    node.wait_for("CLAIM")
    return [device, weights, device.zeros(500), client.trace(lambda event: None)]


def reserve_and_wait(node: Node) -> None:
    reserve = "exec", "--device", "mock:1", "--reserve", "40MiB"
    node.start(DEVCTL, *reserve, "--", "cat")
    node.wait_for("RESERVATION")
    node.start(DEVCTL, *reserve, "--wait", "--", "cat")
    wait_until(lambda: '"waiting_commands": 1' in run(DEVCTL, "show", "mock:1", "--json"))


def send_part_of_a_frame(node: Node) -> None:
    connection = node.stack.enter_context(socket.socket(socket.AF_UNIX))
    connection.connect(str(node.socket))
    for byte in b"\x20", b"\x00":
        connection.sendall(byte)
        listing()


def stop_in_an_upgrade(node: Node) -> None:
    """With a call that waits for an executor."""
    executor = listing()["jobs"][0]["executor_pid"]
    node.program.unlink()
    node.program.write_text(STAND_IN)
    node.program.chmod(0o755)
    os.kill(executor, signal.SIGSTOP)
    node.stack.callback(os.kill, executor, signal.SIGKILL)
    node.stack.callback(os.kill, node.anchor, signal.SIGTERM)
    node.start(DEVCTL, "ps")
    node.wait_for("CALL")
    node.start(DEVCTL, "upgrade")
    node.wait_for("TRIAL")


def main() -> None:
    with contextlib.ExitStack() as stack:
        node = Node(stack)
        node.start(DEVCTL, "events")
        lose_a_name(node)
        kept = be_a_job(node)
        reserve_and_wait(node)
        run(DEVCTL, "drain", "mock:0", "--grace", "none")
        terms = "--device", "mock:1", "--memory", "25%", "--weight", "2", "--name", "pod"
        run(DEVCTL, "grant", "add", "--listen", f"{node.socket}.pod", *terms)
        send_part_of_a_frame(node)
        stop_in_an_upgrade(node)
        version, records = read(node.anchor)
    del kept
    missing = set(Record.Kind.values()) - {each.kind for each in records}
    assert not missing, f"there is no record of kind {Record.Kind.Name(min(missing))}"
    assert any(each.is_sequel for each in records), "no record has a sequel"
    lines = ["# A Journal of tests/fuzz/script.proto, from `make journal-baseline`."]
    lines.append(f"version: {version}")
    for each in records:
        # Only the program that wrote it reads this, and it has the machine's folders.
        if each.kind == Record.TRIAL:
            each.blobs[-1] = b"the trial's report"
        text = text_format.MessageToString(
            each, as_one_line=True, use_short_repeated_primitives=True
        )
        lines.append(f"records {{ {text} }}")
    (BASELINE / f"journal_{version}.txtpb").write_text("".join(f"{line}\n" for line in lines))


if __name__ == "__main__":
    main()
