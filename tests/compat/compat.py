"""Runs other people's OpenCL programs directly and through devmux, and compares what passes.

The direct verdicts are kept in BUILD/compat, with PoCL's kernel cache, for as long as the
packages stay the same. It fails if a test that passes directly does not pass through devmux.
"""

import argparse
import ast
import gzip
import json
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.etree import ElementTree

HERE = Path(__file__).resolve().parent
PACKAGES = ["pocl-opencl-icd", "piglit", "clblast-tests", "clinfo", "clpeak", "python3-pyopencl"]
TEST_SECONDS = 3600
# Parts of a test that piglit skips on a device that has only OpenCL 1.2.
BEYOND = re.compile(r"CL_MEM_USES_SVM_POINTER|for OpenCL 2\.0 and later")
QUICK = re.compile(
    r"clinfo|pyopencl@arrays|clblast@x(axpy|dot)$|piglit@(api|custom|program@build)@"
    r"|piglit@program@execute@(get-|local-memory|global-offset|kernel_exec)"
)

# Whether a test passed as a whole, and the names of its parts that did.
Verdict = tuple[bool, list[str]]


@dataclass(frozen=True)
class Test:
    name: str
    command: list[str]
    judge: Callable[[int, str], Verdict]
    folder: Path = HERE


def judge_ending(last_words: str) -> Callable[[int, str], Verdict]:
    return lambda status, output: (status == 0 and last_words in output, [])


def judge_piglit(status: int, output: str) -> Verdict:
    results = re.findall(r'^PIGLIT: \{"result": "(\w+)"', output, re.MULTILINE)
    parts = re.findall(r'^PIGLIT: \{"subtest": \{"(.*)" : "pass"', output, re.MULTILINE)
    return status == 0 and results == ["pass"], parts


def judge_clblast(status: int, output: str) -> Verdict:
    """A case that does not compile counts as skipped, so the numbers that passed must agree."""
    counts = re.findall(r"(\d+) test\(s\) passed", output)
    parts = [f"precision {i}: {count} cases" for i, count in enumerate(counts)]
    return status == 0 and any(int(count) for count in counts), parts


def piglit_tests() -> Iterator[Test]:
    """Its own list of OpenCL tests, less those that need EGL."""
    root = next(Path("/usr/lib").glob("*/piglit"))
    with gzip.open(root / "tests/cl.xml.gz") as listing:
        entries = ElementTree.parse(listing).getroot()
    for entry in entries:
        name = entry.attrib["name"]
        options = {each.attrib["name"]: ast.literal_eval(each.attrib["value"]) for each in entry}
        file = options.get("filename")
        if name.startswith("interop@"):
            continue
        program, *arguments = ["cl-program-tester", file] if file else options["command"]
        yield Test(f"piglit@{name}", [str(root / "bin" / program), *arguments], judge_piglit, root)


def all_tests() -> Iterator[Test]:
    yield Test("clinfo", ["clinfo"], judge_ending("Device Extensions"))
    for part in ("arrays", "reductions", "scans"):
        command = ["/usr/bin/python3", "with_pyopencl.py", part]
        yield Test(f"pyopencl@{part}", command, judge_ending("agrees with NumPy"))
    yield from sorted(piglit_tests(), key=lambda test: test.name)
    for program in sorted(Path("/usr/bin").glob("clblast_test_x*")):
        yield Test(program.name.replace("_test_", "@"), [str(program)], judge_clblast)
    yield Test("clpeak", ["clpeak"], judge_ending("Kernel launch latency"))


def run(test: Test, prefix: list[str], logs: Path) -> Verdict:
    logs.mkdir(exist_ok=True)
    log = logs / re.sub(r"[^\w@.-]", "_", test.name)
    with log.open("wb") as output:
        status = subprocess.call(
            ["timeout", str(TEST_SECONDS), *prefix, *test.command],
            cwd=test.folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
        )
    return test.judge(status, log.read_text(errors="replace"))


def direct_verdicts(tests: list[Test], work: Path) -> Iterator[Verdict]:
    versions = subprocess.check_output(["dpkg-query", "-W", *PACKAGES], text=True)
    kept = work / "direct.jsonl"
    kept.touch()
    for test in tests:
        key = [test.name, versions]
        entries = [json.loads(line) for line in kept.read_text().splitlines()]
        verdict = next((entry[1] for entry in entries if entry[0] == key), None)
        if not verdict:
            verdict = run(test, [], work / "direct")
            with kept.open("a") as file:
                print(json.dumps([key, verdict]), file=file)
        yield verdict[0], verdict[1]


@contextmanager
def daemon(build: Path, log: Path) -> Iterator[None]:
    with TemporaryDirectory() as folder:
        os.environ["DEVMUX_SOCKET"] = f"{folder}/socket"
        command = [f"{build}/bin/devmuxd", "--config", f"{HERE}/devmux.conf"]
        with log.open("wb") as output:
            process = subprocess.Popen(command, stderr=output)
        try:
            while subprocess.run([build / "bin/devctl"], capture_output=True).returncode:
                if process.poll() is not None:
                    sys.exit(log.read_text())
                time.sleep(0.05)
            yield
        finally:
            process.send_signal(signal.SIGTERM)
            process.wait()


def compare(tests: list[Test], build: Path, work: Path) -> bool:
    passed_directly = passed_through = lost = 0
    prefix = [str(build / "bin/devctl"), "exec", "--"]
    for test, (direct, direct_parts) in zip(tests, direct_verdicts(tests, work), strict=True):
        through, parts = run(test, prefix, work / "devmux")
        missing = sorted(part for part in set(direct_parts) - set(parts) if not BEYOND.search(part))
        passed_directly += direct
        passed_through += through
        # Piglit's tests may fail on PoCL itself. The others must pass.
        is_lost = bool(missing) or (not through and (direct or test.judge is not judge_piglit))
        lost += is_lost
        outcome = "FAILED" if is_lost else "passed" if through else "not passed either way"
        print(f"{test.name}: {outcome}", *missing, sep="\n    ", flush=True)
    print(f"Each test's output is in {work}/direct and {work}/devmux.")
    print(f"{len(tests)} tests: {passed_directly} pass directly, {passed_through} through devmux")
    print(f"{lost} fail through devmux that should pass")
    return bool(tests) and not lost


def prepare_work(build: Path) -> Path:
    """The folder for logs and caches. From here on, a program that runs directly sees only PoCL."""
    work = build / "compat"
    work.mkdir(exist_ok=True)
    for name in [name for name in os.environ if name.startswith("DEVMUX_")]:
        del os.environ[name]
    os.environ.update(XDG_CACHE_HOME=str(work), OCL_ICD_VENDORS="pocl.icd")
    return work


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("patterns", nargs="*", help="run the tests with one of these in the name")
    parser.add_argument("--quick", action="store_true", help="the part that CI runs")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="only each Nth test")
    parser.add_argument("--direct", action="store_true", help="only take the direct verdicts")
    options = parser.parse_intermixed_args()
    tests = [
        test
        for test in all_tests()
        if any(pattern in test.name for pattern in options.patterns or [""])
        and (not options.quick or QUICK.match(test.name))
    ][:: options.every]

    build = options.build.resolve()
    work = prepare_work(build)
    if options.direct:
        print(sum(passed for passed, _ in direct_verdicts(tests, work)), "pass directly")
        return 0
    with daemon(build, work / "devmuxd.log"):
        return 0 if compare(tests, build, work) else 1


if __name__ == "__main__":
    sys.exit(main())
