"""Runs PyOpenCL's own tests through devmux and directly, and fails if one passes only directly.

The tests come from the source release of the PyOpenCL that is installed. They, the direct verdicts
and PoCL's kernel cache are kept in BUILD/compat.
"""

import argparse
import os
import re
import subprocess
import sys
import tarfile
from collections import Counter
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import verdicts
from compat import HERE, TEST_SECONDS, daemon, prepare_work

# Shared virtual memory is OpenCL 2.0's, so these skip themselves on devmux's devices.
BEYOND = re.compile(r"::test_(coarse_grain_svm|fine_grain_svm|arrays_with_svm_allocators)\[")


def fetch_tests(work: Path) -> Path:
    release = f"pyopencl-{version('pyopencl')}"
    if not (work / release).exists():
        with TemporaryDirectory(dir=work) as folder:
            download = ["download", "--quiet", "--no-deps", "--no-binary=pyopencl", "-d", folder]
            subprocess.check_call(
                [sys.executable, "-m", "pip", *download, release.replace("-", "==")]
            )
            with tarfile.open(f"{folder}/{release}.tar.gz") as archive:
                archive.extractall(folder)
            Path(folder, release, "test").rename(work / release)
    return work / release


def run(tests: Path, prefix: list[str], kept: Path, wanted: str, every: int) -> dict[str, str]:
    """Gives a verdict to each of the wanted tests that has none in `kept`."""
    plugin = {"VERDICTS": str(kept), "WANTED": wanted, "EVERY": str(every), "PYTHONPATH": str(HERE)}
    command = [
        sys.executable,
        "-B",
        "-m",
        "pytest",
        "-v",
        "-rs",
        "-p",
        "verdicts",
        "-c",
        os.devnull,
    ]
    verdicts.keep(kept, lambda verdict: verdict != "crashed")  # or was interrupted
    while True:
        before = verdicts.read(kept)
        with kept.with_suffix(".log").open("ab") as log:
            status = subprocess.call(
                ["timeout", str(TEST_SECONDS), *prefix, *command, "--rootdir", "."],
                cwd=tests,
                env=os.environ | plugin,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
            )
        if status in (0, 1, 5):  # all passed, some failed, or none was left
            return verdicts.read(kept)
        if verdicts.read(kept) == before:
            sys.exit(f"pytest ended with {status}; see {kept.with_suffix('.log')}")


def compare(direct: dict[str, str], through: dict[str, str]) -> bool:
    lost = beyond = 0
    for name, verdict in through.items():
        if verdict != "passed" and direct[name] == "passed":
            is_beyond = verdict == "skipped" and bool(BEYOND.search(name))
            beyond += is_beyond
            lost += not is_beyond
            print(f"{name}: {'needs more than OpenCL 1.2' if is_beyond else f'FAILED ({verdict})'}")
    for way, known in (("directly", direct), ("through devmux", through)):
        counts = Counter(known.get(name, "not run") for name in through)
        print(
            f"{len(through)} tests {way}:", ", ".join(f"{n} {v}" for v, n in counts.most_common())
        )
    print(f"{lost} pass only directly, apart from {beyond} that need more than OpenCL 1.2")
    return bool(through) and not lost


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("patterns", nargs="*", help="run the tests with one of these in the name")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="only each Nth test")
    parser.add_argument("--resume", action="store_true", help="leave out what passed last time")
    parser.add_argument("--lazy", action="store_true", help="run directly only what did not pass")
    options = parser.parse_intermixed_args()

    build = options.build.resolve()
    work = prepare_work(build)
    tests = fetch_tests(work)
    kept = work / "pyopencl-devmux.jsonl"
    verdicts.keep(kept, lambda verdict: options.resume and verdict == "passed")
    if not options.resume:
        kept.with_suffix(".log").unlink(missing_ok=True)
    wanted = "|".join(map(re.escape, options.patterns))
    with daemon(build, work / "pyopencl-devmuxd.log"):
        through = run(tests, [str(build / "bin/devctl"), "exec", "--"], kept, wanted, options.every)

    pocl = subprocess.check_output(["dpkg-query", "-Wf${Version}", "pocl-opencl-icd"], text=True)
    names = [name for name in through if not options.lazy or through[name] != "passed"]
    wanted = f"^({'|'.join(map(re.escape, names))})$"
    direct = run(tests, [], work / f"{tests.name}-on-{pocl}.jsonl", wanted, 1)
    print(f"The output is in {work}/pyopencl-*.log.")
    return 0 if compare(direct, through) else 1


if __name__ == "__main__":
    sys.exit(main())
