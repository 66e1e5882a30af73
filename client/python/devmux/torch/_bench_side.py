"""One side of the benchmark: `python _bench_side.py DEVICE cpu|gpu`, with a case on each line.

A case's first line sets it up. It answers each other line with a round's figures, as JSON. It is
run by its path, so that the direct side imports nothing of devmux.
"""

from __future__ import annotations

import copy
import functools
import gc
import hashlib
import importlib
import itertools
import json
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

DEVICE = torch.device(sys.argv[1])
MODULE = torch.get_device_module(DEVICE)
IS_THROUGH = DEVICE.type == "devmux"
assert IS_THROUGH or "devmux" not in sys.modules, "the direct side is not direct"

# A GPU gets batches that keep it busy, and rounds that are long enough to time.
BATCH_SCALE, STEPS = (16, 10) if sys.argv[2] == "gpu" else (1, 1)

Rounds = Iterator[dict[str, float]]


def timed(work: Callable[[], object], count: int, *, waits: bool = True) -> dict[str, float]:
    """The seconds that `work` takes each time, and the job's waits for the executor in all."""
    before = MODULE.wait_count() if IS_THROUGH else 0
    started = time.perf_counter()
    for _ in range(count):
        work()
    submitted = time.perf_counter()
    waited = MODULE.wait_count() - before if IS_THROUGH else 0
    MODULE.synchronize()
    return {
        "time": ((time.perf_counter() if waits else submitted) - started) / count,
        "waits": waited,
    }


def training(loss: Callable[[], Tensor], optimiser: torch.optim.Optimizer, steps: int) -> Rounds:
    def step() -> None:
        optimiser.zero_grad()
        torch.autograd.backward(loss())
        optimiser.step()

    while True:
        if IS_THROUGH:
            MODULE.reset_peak_memory_stats()
        figures = timed(step, steps)
        if IS_THROUGH:
            free, total = MODULE.mem_get_info()
            held = max(total - free, MODULE.max_memory_reserved())
            figures["memory"] = held / MODULE.max_memory_allocated()
        yield figures


class Block(nn.Module):
    """Attention is spelled out, since torch chooses among its fused kernels by device type."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.mix = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.feed = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.mix(x).chunk(3, -1)
        x = x + (query @ key.mT / x.shape[-1] ** 0.5).softmax(-1) @ value
        return x + nn.functional.dropout(self.feed(x), 0.1)


def transformer(width: int) -> tuple[Callable[[], Tensor], torch.optim.Optimizer]:
    """The loss and the optimiser of a model that needs nothing but torch."""
    blocks = [Block(width) for _ in range(4)]
    model = nn.Sequential(nn.Embedding(256, width), *blocks, nn.Linear(width, 256)).to(DEVICE)
    tokens, labels = torch.randint(256, (2, 4 * BATCH_SCALE, 128)).to(DEVICE)
    return (
        lambda: nn.functional.cross_entropy(model(tokens).flatten(0, 1), labels.flatten()),
        torch.optim.AdamW(model.parameters(), lr=1e-3, foreach=True),
    )


def plain() -> Rounds:
    return training(*transformer(1024 if BATCH_SCALE > 1 else 256), STEPS)


def seeded_run() -> dict[str, float]:
    """The last loss, and as much of a hash of all losses and weights as a float holds."""
    torch.manual_seed(0)
    loss, optimiser = transformer(64)
    torch.manual_seed(1)  # on the CPU, making the model has drawn from the dropout's generator
    losses = []
    for _ in range(20):
        optimiser.zero_grad()
        losses.append(loss())
        torch.autograd.backward(losses[-1])
        optimiser.step()
    tensors = [*losses, *optimiser.param_groups[0]["params"]]
    digest = hashlib.sha256(b"".join(each.detach().cpu().numpy().tobytes() for each in tensors))
    return {"loss": losses[-1].item(), "hash": int(digest.hexdigest()[:12], 16)}


def same() -> Rounds:
    while True:
        torch.use_deterministic_algorithms(True)
        figures = seeded_run()
        torch.use_deterministic_algorithms(False)
        yield figures


def resnet() -> Rounds:
    model = importlib.import_module("torchvision.models").resnet18().to(DEVICE)
    images = torch.randn(8 * BATCH_SCALE, 3, 224, 224).to(DEVICE)
    labels = torch.randint(1000, (len(images),)).to(DEVICE)
    optimiser = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    return training(lambda: nn.functional.cross_entropy(model(images), labels), optimiser, STEPS)


@functools.cache
def distilgpt2() -> Any:
    """On the CPU, for cases to copy. Its weights do not change its speed, so are not fetched."""
    transformers = importlib.import_module("transformers")
    transformers.logging.set_verbosity_error()
    return transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=6))


def gpt() -> Rounds:
    model = copy.deepcopy(distilgpt2()).to(DEVICE)
    tokens = torch.randint(50257, (2 * BATCH_SCALE, 128)).to(DEVICE)
    optimiser = torch.optim.AdamW(model.parameters(), lr=1e-5)
    return training(lambda: model(tokens, labels=tokens).loss, optimiser, STEPS)


def generate() -> Rounds:
    """Each round goes on from the length at which the last ended, so its shapes are all new."""
    model = copy.deepcopy(distilgpt2()).to(DEVICE).eval()
    count = 24

    def tokens_after(length: int) -> dict[str, float]:
        prompt = torch.randint(50257, (1, 4 + length % 900)).to(DEVICE)
        figures = timed(
            lambda: model.generate(prompt, min_new_tokens=count, max_new_tokens=count), 1
        )
        return {"time": figures["time"] / count}

    return map(tokens_after, itertools.count(79, count + 1))


def mlp() -> Rounds:
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4)).to(DEVICE)
    inputs, wanted = torch.randn(8, 16).to(DEVICE), torch.randn(8, 4).to(DEVICE)
    optimiser = torch.optim.SGD(model.parameters(), lr=0.01)
    return training(lambda: nn.functional.mse_loss(model(inputs), wanted), optimiser, 500)


def add() -> Rounds:
    a, b = torch.ones(16).to(DEVICE), torch.ones(16).to(DEVICE)
    while True:
        bursts = sorted(timed(lambda: a + b, 500, waits=False)["time"] for _ in range(21))
        yield {"time": bursts[len(bursts) // 2]}


def main() -> None:
    cases = {each.__name__: each for each in (same, plain, resnet, gpt, generate, mlp, add)}
    for name, lines in itertools.groupby(line.strip() for line in sys.stdin):
        torch.manual_seed(0)
        rounds = cases[name]()
        MODULE.synchronize()
        for number, _ in enumerate(lines):
            print(json.dumps(next(rounds) if number else {}), flush=True)
        del rounds
        gc.collect()
        if IS_THROUGH:
            MODULE.empty_cache()


if __name__ == "__main__":
    main()
