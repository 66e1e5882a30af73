#!/usr/bin/env python3
"""Compares two builds on devmux-bench's cases, by turns.

Each run has a new daemon, and each build runs its own daemon, library and benchmark. A row has
devmux's figure in the new build over that in the old one: the median of the pairs of runs, and a
90% interval for it. A build is better only if the whole interval is on its side of 1.
"""

import argparse
import json
import math
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

MORE_IS_BETTER = {"bytes/s", "fraction"}
FEWEST_RUNS = 5


def median_interval(figures: list[float]) -> tuple[float, float]:
    """The sign test's, as in interval.c."""
    count, ordered = len(figures), sorted(figures)
    rank = 0
    while sum(math.comb(count, below) for below in range(rank + 2)) <= 0.05 * 2**count:
        rank += 1
    return ordered[rank], ordered[-1 - rank]


def command_for(build: Path, options: argparse.Namespace) -> list[str]:
    bench = str(build / "bin/devmux-bench")
    repeats = "--runs" in subprocess.check_output([bench, "--help"], text=True)
    return [
        str(build / "bin/devmuxd"),
        *(["--config", options.config] if options.config else []),
        *["--", bench, "--json"],
        *(["--runs", "1"] if repeats else []),
        *(["--device", options.device] if options.device else []),
    ]


def run(command: list[str], case: str) -> dict[str, Any]:
    done = subprocess.run([*command, case], capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"compare.py: {case} failed under {command[0]}:\n{done.stderr}")
    return {row["name"]: row for row in json.loads(done.stdout)["cases"]}


def describe(pairs: list[tuple[Any, Any]]) -> str:
    unit = pairs[0][0]["unit"]
    if not all(row["devmux"] for pair in pairs for row in pair):
        return "a run gave 0, or no figure"
    old, new = (statistics.median(pair[side]["devmux"] for pair in pairs) for side in (0, 1))
    ratios = [second["devmux"] / first["devmux"] for first, second in pairs]
    low, high = median_interval(ratios)
    verdict = "better" if (low > 1) == (unit in MORE_IS_BETTER) else "worse"
    return (
        f"{old:10.4g}{new:11.4g}  {unit:9}{statistics.median(ratios):8.3f}"
        f"  {low:.3f} to {high:.3f}  {'unsure' if low <= 1 <= high else verdict}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old", type=Path, help="a build folder, such as ../before/build")
    parser.add_argument("new", type=Path)
    parser.add_argument("cases", nargs="+", metavar="CASE", help="a case or a group")
    parser.add_argument("--config", metavar="FILE", help="of both daemons")
    parser.add_argument("--device", metavar="D")
    parser.add_argument("--runs", type=int, default=11, metavar="N", help="default: 11")
    options = parser.parse_args()
    if options.runs < FEWEST_RUNS:
        parser.error(f"an interval takes at least {FEWEST_RUNS} runs")
    try:
        commands = [command_for(build, options) for build in (options.old, options.new)]
    except OSError as error:
        parser.error(str(error))
    print(f"{'CASE':19}{'OLD':>10}{'NEW':>11}  {'UNIT':9}{'NEW/OLD':>8}  {'INTERVAL':16}NEW IS")
    for case in options.cases:
        turns = [
            {side: run(commands[side], case) for side in (turn % 2, 1 - turn % 2)}
            for turn in range(options.runs)
        ]
        for name in (name for name in turns[0][0] if name in turns[0][1]):
            pairs = [(turn[0][name], turn[1][name]) for turn in turns]
            print(f"{name:19}{describe(pairs)}", flush=True)


if __name__ == "__main__":
    main()
