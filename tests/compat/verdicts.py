"""A pytest plugin that writes each test's verdict to a file, and leaves out those that have one.

So a run that a crash has ended goes on behind the test that crashed.
"""

import json
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest


def read(path: Path) -> dict[str, str]:
    """A test's last line counts."""
    lines = path.read_text().splitlines() if path.exists() else []
    return dict(json.loads(line) for line in lines)


def keep(path: Path, is_kept: Callable[[str], bool]) -> None:
    pairs = [pair for pair in read(path).items() if is_kept(pair[1])]
    path.write_text("".join(f"{json.dumps(pair)}\n" for pair in pairs))


def name_of(node: str) -> str:
    """Without the device and its platform, so that it is the same both ways."""
    return re.sub(r"<(context factory for <)?pyopencl\.(Device|Platform) .*?>+", "device", node)


def note(node: str, verdict: str) -> None:
    with Path(os.environ["VERDICTS"]).open("a") as file:
        print(json.dumps([name_of(node), verdict]), file=file)


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    settled = read(Path(os.environ["VERDICTS"]))
    wanted = re.compile(os.environ["WANTED"])
    names = [name_of(item.nodeid) for item in items]
    if len(set(names)) < len(names):
        raise pytest.UsageError("two tests have one name: is there more than one device?")
    chosen = [pair for pair in zip(names, items, strict=True) if wanted.search(pair[0])]
    chosen = chosen[:: int(os.environ["EVERY"])]
    items[:] = [item for name, item in chosen if name not in settled]


def pytest_runtest_logstart(nodeid: str) -> None:
    note(nodeid, "crashed")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport() -> Iterator[None]:
    result: Any = yield
    report = result.get_result()
    if report.when == "call" or not report.passed:
        note(report.nodeid, report.outcome)
