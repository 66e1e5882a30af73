"""An ordinary script for CUDA. It trains until SIGUSR1, and checks each step against the CPU."""

import copy
import signal
import time

import torch

signals = []
signal.signal(signal.SIGUSR1, lambda number, frame: signals.append(number))


def step(model, inputs):
    model.zero_grad()
    loss = (model(inputs) - inputs.sum(1, keepdim=True)).square().mean()
    loss.backward()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter -= 0.05 * parameter.grad
    return loss.item()


on_cpu = torch.nn.Linear(8, 1)
on_gpu = copy.deepcopy(on_cpu).cuda()


def train(steps):
    for _ in range(steps):
        inputs = torch.randn(32, 8)
        loss = step(on_gpu, inputs.cuda())
        assert abs(loss - step(on_cpu, inputs)) < 1e-3
    return loss


print("training on", on_gpu.weight.device, flush=True)
while not signals:
    train(1)
    time.sleep(1)
print("learned" if train(60) < 0.01 else "the loss is still high")
