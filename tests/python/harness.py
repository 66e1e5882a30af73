"""Real daemons and real programs, for tests."""

import contextlib
import json
import subprocess
import time
from pathlib import Path

import devmux

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(devmux.__file__).parents[2] / "bin"


def without(*platforms):
    """The configuration that turns off the vendors' GPUs, and these platforms too."""
    return "".join(f"[{name}]\nenabled = no\n" for name in ("cuda", "hip", *platforms))


CONFIG = f"""
{without()}
[mock]
devices = 2
peers = all
memory = 256MiB
kernel_time.slow = 20ms
kernel_fault.fail = fail
kernel_fault.crash = crash
kernel_fault.hang = hang
"""


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@contextlib.contextmanager
def started(*argv, **options):
    """A process that is killed if the block leaves it running."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([str(word) for word in argv], **pipes | options) as process:
        try:
            yield process
        finally:
            process.kill()


def run(*argv, status=0, **options):
    with started(*argv, **options) as process:
        out, err = process.communicate()
    assert process.returncode == status, out + err
    return subprocess.CompletedProcess(argv, status, out, err)


@contextlib.contextmanager
def serving(folder, config=CONFIG, status=0):
    """Gives the daemon's process and its socket."""
    socket = folder / "socket"
    (folder / "devmux.conf").write_text(config)
    argv = BIN / "devmuxd", "--socket", socket, "--config", folder / "devmux.conf"
    ends_if_pytest_crashes = "setpriv", "--pdeathsig", "TERM"

    def answers():
        assert process.poll() is None
        with contextlib.suppress(devmux.UnavailableError), devmux.connect(socket) as client:
            return client.devices()

    with started(*ends_if_pytest_crashes, *argv, stdout=None, stderr=None) as process:
        wait_until(answers)
        yield process, socket
        process.terminate()
        assert process.wait() == status


def jobs_of(pid):
    listed = json.loads(run(BIN / "devctl", "ps", "--json").stdout)["jobs"]
    return [job for job in listed if job["pid"] == pid and job["state"] != "ending"]


def mock_kernel(device, name):
    """It does what its name says in CONFIG."""
    return device.compile(f"kernel void {name}(global uchar *x) {{}}")[name]
