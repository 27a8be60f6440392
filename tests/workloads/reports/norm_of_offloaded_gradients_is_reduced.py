# A trainer adds up its gradients' norm where they are, which under offloading is the CPU, and reduces it over NCCL. The
# sum then scales those gradients, so it cannot simply be made on the GPU.
# ranks: 2
# expect: error tensor-device-mismatch
# exit: 1
# culprit: total
# hint: "cpu:gloo,cuda:nccl"
# fix: init_process_group("nccl") => init_process_group("cpu:gloo,cuda:nccl")
import os

import torch
from torch import distributed, nn
from torch.distributed.fsdp import CPUOffloadPolicy, fully_shard


def clip(parameters):
    gradients = [each.grad.to_local() for each in parameters]
    total = torch.zeros((), device=gradients[0].device)  # ORIGIN
    for gradient in gradients:
        total += gradient.square().sum()
    distributed.all_reduce(total)
    for gradient in gradients:
        gradient.div_(total.sqrt().clamp(min=1))


torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
distributed.init_process_group("nccl")
model = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 8))
fully_shard(model, offload_policy=CPUOffloadPolicy())  # ORIGIN
model(torch.ones(2, 8).cuda()).sum().backward()
clip(model.parameters())
assert model[0].weight.device.type == "cpu"
