"""`python -m devmux.torch.bench [CASE...]`: PyTorch through devmux, over PyTorch used directly.

In a run, each side is a new process, and they take turns. A run's ratio is the median of its
rounds' ratios. A row has the median of the runs, and a 90% interval for it. It says "unsure" unless
the whole interval is on one side of the target. The exit status is 1 if a median misses its target,
or if the case `same` finds that the results differ. Each run's figures go to stderr as they come.
"""

from __future__ import annotations

import argparse
import importlib.util
import json
import math
import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import devmux.torch

Figures = dict[str, float]
Run = list[list[Figures]]  # for each round, through devmux and direct


@dataclass(frozen=True)
class Case:
    what: str
    target: float
    needs: str = "torch"
    is_model: bool = False
    warm_up_rounds: int = 4  # a training job's pool of memory settles in a few steps


CASES = {
    "same": Case("seeded, deterministic training", 0),
    "plain": Case("a training step of a transformer", 1.02, is_model=True),
    "resnet": Case("a training step of ResNet-18", 1.02, "torchvision", is_model=True),
    "gpt": Case("a training step of distilgpt2", 1.02, "transformers", is_model=True),
    "generate": Case("a token of generate()", 1.05, "transformers", warm_up_rounds=1),
    "add": Case("submitting a small add", 1.5),
    "mlp": Case("a training step of a tiny MLP", 1.0),
    "start": Case("import torch to a first result", 1.2, warm_up_rounds=1),
}
MOST_MEMORY = 1.15
FEWEST_RUNS = 5  # that give an interval

# OpenMP's threads spin for a while after their work, and a spare executor loads its plugin.
REST_SECONDS = 0.05
SPARE_SECONDS = 1.0

FIRST_RESULT = """
import sys, time
started = time.perf_counter()
import torch
assert (torch.ones(4, device=sys.argv[1]) + 1).sum().item() == 8
print(time.perf_counter() - started)
"""


class Side:
    def __init__(self, device: str, is_gpu: bool) -> None:
        self.device = device
        script = str(Path(__file__).with_name("_bench_side.py"))
        self.environment = {**os.environ, "DEVMUX_TORCH": str(int(device == "devmux"))}
        self.process = subprocess.Popen(
            [sys.executable, script, device, "gpu" if is_gpu else "cpu"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=self.environment,
            text=True,
        )

    def first_result(self) -> Figures:
        time.sleep(SPARE_SECONDS)
        command = [sys.executable, "-c", FIRST_RESULT, self.device]
        return {"time": float(subprocess.check_output(command, env=self.environment))}

    def round(self, name: str) -> Figures:
        if name == "start":
            return self.first_result()
        time.sleep(REST_SECONDS)
        self.ask(name)
        return self.answer(name)

    def ask(self, name: str) -> None:
        print(name, file=self.process.stdin, flush=True)

    def answer(self, name: str) -> Figures:
        assert self.process.stdout
        line = self.process.stdout.readline()
        if not line:
            sys.exit(f"devmux.torch.bench: the case {name} failed on {self.device}")
        figures: Figures = json.loads(line)
        return figures


def set_up(name: str, sides: tuple[Side, Side]) -> None:
    """Imports and making a model take one core and are not timed, so the sides do them at once."""
    for side in sides:
        side.ask(name)
    for side in sides:
        side.answer(name)


def duration(seconds: float) -> str:
    unit, scale = next(
        each
        for each in (("s", 1), ("ms", 1e3), ("us", 1e6))
        if seconds * each[1] >= 1 or each[0] == "us"
    )
    return f"{seconds * scale:.3g} {unit}"


def median_interval(figures: list[float]) -> tuple[float, float]:
    """The sign test's: each figure is below the true median as often as a coin shows heads."""
    count, ordered = len(figures), sorted(figures)
    if count < FEWEST_RUNS:
        return -math.inf, math.inf
    rank = 0
    while sum(math.comb(count, below) for below in range(rank + 2)) <= 0.05 * 2**count:
        rank += 1
    return ordered[rank], ordered[-1 - rank]


def row(
    what: str, times: list[str], result: float, target: float, ends: tuple[float, float] | None
) -> bool:
    low, high = ends or (result, result)
    interval = f"{low:.3f}-{high:.3f}" if ends and math.isfinite(low) else ""
    verdict = "unsure: " * (low <= target < high) + ("ok" if result <= target else "MISSED")
    print(f"{what:34}{times[0]:>9}{times[1]:>9}{result:8.3f}{interval:>13}{target:8.3g}  {verdict}")
    return result <= target


def compare(sides: tuple[Side, Side]) -> bool:
    """The direct side runs twice, since a difference means nothing if torch does not repeat."""
    set_up("same", sides)
    through, direct, again = (side.round("same") for side in (*sides, sides[1]))
    if through == direct:
        outcome = f"the same bits, with a last loss of {direct['loss']:.9g}  ok"
    else:
        control = "repeats" if direct == again else "does not repeat"
        outcome = (
            f"other bits, with a last loss of {through['loss']:.9g} against {direct['loss']:.9g}; "
            f"the direct run {control} itself  DIFFERENT"
        )
    print(f"{CASES['same'].what:34}{outcome}", flush=True)
    return through == direct


def measure(name: str, sides: tuple[Side, Side], rounds: int) -> Run:
    """Each round of `start` has new processes already."""
    if name != "start":
        set_up(name, sides)
    warm_up, rounds = CASES[name].warm_up_rounds, 1 if name == "start" else rounds
    return [[side.round(name) for side in sides] for _ in range(warm_up + rounds)][warm_up:]


def ratio_of(run: Run) -> float:
    return statistics.median(through["time"] / direct["time"] for through, direct in run)


def times_of(pairs: Run) -> list[str]:
    return [duration(statistics.median(pair[side]["time"] for pair in pairs)) for side in (0, 1)]


def report(case: Case, runs: list[Run]) -> bool:
    pairs = [pair for run in runs for pair in run]
    ratios, times = [ratio_of(run) for run in runs], times_of(pairs)
    met = row(case.what, times, statistics.median(ratios), case.target, median_interval(ratios))
    if case.is_model:
        waits, memory = (max(pair[0][key] for pair in pairs) for key in ("waits", "memory"))
        met &= row("  waits in a step", ["", ""], waits, 0, None)
        met &= row("  peak memory, over live tensors'", ["", ""], memory, MOST_MEMORY, None)
    return met


def main() -> None:
    parser = argparse.ArgumentParser("python -m devmux.torch.bench", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}")
    parser.add_argument("--runs", type=int, default=FEWEST_RUNS, help="default: %(default)s")
    parser.add_argument("--rounds", type=int, default=5, help="in a run; default: %(default)s")
    options = parser.parse_args()
    if min(options.runs, options.rounds) < 1 or not CASES.keys() >= set(options.cases):
        parser.error(f"it takes a run and a round at least, and the cases are {', '.join(CASES)}")
    try:
        where = devmux.torch.get_device_properties()
    except RuntimeError as error:
        sys.exit(f"devmux.torch.bench: {error}")
    platform, ordinal = where.id.split(":")
    is_gpu = platform != "host"
    print(f"{where.id}, {where.name}, torch {importlib.import_module('torch').__version__}")
    runs: dict[str, list[Run]] = {}
    for name in options.cases or CASES:
        if not importlib.util.find_spec(CASES[name].needs):
            print(f"{CASES[name].what}: not run, since {CASES[name].needs} is not installed")
        elif name != "same":
            runs[name] = []
    all_met = True
    for number in range(options.runs if runs else 1):
        sides = Side("devmux", is_gpu), Side(f"cuda:{ordinal}" if is_gpu else "cpu", is_gpu)
        if number == 0 and "same" in (options.cases or CASES):
            all_met = compare(sides)
        for name, earlier in runs.items():
            print(
                f"run {number + 1} of {options.runs}, {name}:", end=" ", file=sys.stderr, flush=True
            )
            started = time.monotonic()
            earlier.append(run := measure(name, sides, options.rounds))
            times, taken = " against ".join(times_of(run)), time.monotonic() - started
            print(f"{ratio_of(run):.3f}, {times}, in {taken:.0f} s", file=sys.stderr)
        for side in sides:
            side.process.communicate()
    if runs:
        print(f"{'':34}{'through':>9}{'direct':>9}{'result':>8}{'interval':>13}{'target':>8}")
    for name, all_runs in runs.items():
        all_met &= report(CASES[name], all_runs)
    sys.exit(0 if all_met else 1)


if __name__ == "__main__":
    main()
