# ranks: 2
# gpus: 2
# expect: error tensor-device-mismatch
# cause: offloading-needs-a-cpu-backend
# exit: 1
# hint: "cpu:gloo,cuda:nccl"
import os

import torch
from torch.distributed.fsdp import CPUOffloadPolicy, fully_shard

torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
torch.distributed.init_process_group("nccl")
model = torch.nn.Linear(8, 8)
fully_shard(model, offload_policy=CPUOffloadPolicy())
model(torch.ones(8).cuda()).sum().backward()
torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)  # SITE
