"""Running a test's function as a job of its own, in a fork of a process that has imported torch."""

import contextlib
import multiprocessing
import os
import signal
import traceback

from harness import jobs_of, without

HOST_ONLY = f"""
[daemon]
stop_timeout = 100ms
{without("opencl")}
[host]
devices = 2
"""

forks = multiprocessing.get_context("forkserver")
forks.set_forkserver_preload(["devmux.torch", "pytest"])


def _answer(pipe, environment, function, arguments):
    os.environ.clear()
    os.environ.update(environment)
    try:
        pipe.send((function(*arguments), None))
    except BaseException:
        pipe.send((None, traceback.format_exc()))


@contextlib.contextmanager
def job(function, *arguments, **variables):
    """Gives a function that waits for the result, and fails if the job has."""
    ours, theirs = forks.Pipe(duplex=False)
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    process = forks.Process(target=_answer, args=(theirs, environment, function, arguments))
    process.start()
    theirs.close()

    def result():
        value, failure = ours.recv()
        assert not failure, failure
        process.join()
        assert process.exitcode == 0
        return value

    try:
        yield result
    finally:
        process.kill()
        process.join()


def run_job(function, *arguments, **variables):
    with job(function, *arguments, **variables) as result:
        return result()


def own_listing(device="host:0"):
    """What `devctl ps` says of this process."""
    (listing,) = [each for each in jobs_of(os.getpid()) if each["device"] == device]
    return listing


@contextlib.contextmanager
def executor_stopped():
    executor = own_listing()["executor_pid"]
    os.kill(executor, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(executor, signal.SIGCONT)
