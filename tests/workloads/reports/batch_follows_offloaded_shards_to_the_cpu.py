# A trainer sends its batch to the device of the model's parameters, which FSDP keeps on the CPU.
# ranks: 2
# expect: error tensor-device-mismatch
# exit: 1
# culprit: tokens
# fix: value.to(device) => value.cuda()
import os

import torch
from torch import nn
from torch.distributed.fsdp import CPUOffloadPolicy, fully_shard

torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
torch.distributed.init_process_group("cpu:gloo,cuda:nccl")
model = nn.Sequential(nn.Embedding(16, 8), nn.Linear(8, 16))
fully_shard(model, offload_policy=CPUOffloadPolicy())


def prepare(batch):
    device = next(model.parameters()).device
    return {key: value.to(device) for key, value in batch.items()}  # ORIGIN


def log_probabilities(batch):
    return model(batch["tokens"]).log_softmax(-1).gather(-1, batch["tokens"][..., None])


log_probabilities(prepare({"tokens": torch.randint(16, (2, 5))})).sum().backward()
assert model[1].weight.device.type == "cpu"
