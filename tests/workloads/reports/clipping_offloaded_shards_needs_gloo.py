# PyTorch's own clipping reduces a norm of shards that FSDP keeps on the CPU, and the process group has only NCCL.
# ranks: 2
# expect: error tensor-device-mismatch
# exit: 1
# culprit: norm|grad
# hint: "cpu:gloo,cuda:nccl"
# fix: init_process_group("nccl") => init_process_group("cpu:gloo,cuda:nccl")
import os

import torch
from torch import distributed, nn
from torch.distributed.fsdp import CPUOffloadPolicy, fully_shard

torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
distributed.init_process_group("nccl")  # ORIGIN
model = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 8))
fully_shard(model, offload_policy=CPUOffloadPolicy())  # ORIGIN
model(torch.ones(2, 8).cuda()).sum().backward()  # ORIGIN
nn.utils.clip_grad_norm_(model.parameters(), 1.0)
assert model[0].weight.device.type == "cpu"
