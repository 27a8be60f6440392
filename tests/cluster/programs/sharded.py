"""sharded.py LAYERS WIDTH fsdp|ddp: a script that knows nothing of --only-rank."""

import os
import sys

import torch
import torch.distributed as dist
from torch.distributed.fsdp import fully_shard

layers, width = int(sys.argv[1]), int(sys.argv[2])
device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
torch.cuda.set_device(device)
if sys.argv[3] == "ddp":
    dist.init_process_group("cpu:gloo,cuda:nccl", device_id=device)
    dist.barrier(dist.new_group(backend="gloo"))
else:
    dist.init_process_group("nccl")
with torch.device("meta"):
    model = torch.nn.Sequential(*(torch.nn.Linear(width, width, bias=False) for _ in range(layers)))
if sys.argv[3] == "ddp":
    model = torch.nn.parallel.DistributedDataParallel(model.to_empty(device=device))
else:
    for layer in model:
        fully_shard(layer)
    fully_shard(model).to_empty(device=device)
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(2):
    optimizer.zero_grad()
    model(torch.ones(2, width, device=device)).sum().backward()
    optimizer.step()
dist.destroy_process_group()
