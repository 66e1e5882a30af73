"""Fits a line with DDP, as a script for CUDA and srun would. It knows nothing of devmux."""

import os

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

rank, ranks = int(os.environ["SLURM_PROCID"]), int(os.environ["SLURM_NTASKS"])
torch.cuda.set_device(int(os.environ["SLURM_LOCALID"]))
dist.init_process_group("nccl", init_method="tcp://127.0.0.1:29500", rank=rank, world_size=ranks)

# Each rank's data has only one of the two features, so neither could learn both weights alone.
torch.manual_seed(rank)
truth = torch.tensor([[2.0, -3.0]], device="cuda")
inputs = (torch.randn(64, 2) * torch.eye(2)[rank]).cuda()
model = DistributedDataParallel(torch.nn.Linear(2, 1, bias=False).cuda())
optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
for _ in range(20):
    optimizer.zero_grad()
    torch.nn.functional.mse_loss(model(inputs), inputs @ truth.T).backward()
    optimizer.step()

weight = model.module.weight.detach()
assert weight.is_cuda
assert torch.allclose(weight, truth, atol=0.01), weight
learned = ",".join(map(str, weight[0].tolist()))
print(f"rank {rank} has {torch.cuda.mem_get_info()[1] >> 20} MiB, and learned {learned}")
dist.destroy_process_group()
