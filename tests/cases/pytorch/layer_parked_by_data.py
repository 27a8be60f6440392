# A layer is sent to the CPU through `.data` to save memory, and is then called. Moving it for good would undo that.
# expect: error tensor-device-mismatch
# cause: kept-on-cpu
# exit: 1
# hint: `model\[1\]` to the GPU before each call of it, and offload them again
# remedy: rewrite
# fix: result = model(x) => send(model[1], "cuda"); result = model(x); send(model[1], "cpu")
import torch
from torch import nn


def send(layer, device):
    for weight in layer.parameters():
        weight.data = weight.data.to(device)  # ORIGIN


model, x = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 8)).cuda(), torch.ones(2, 8).cuda()
send(model[1], "cpu")
result = model(x)  # SITE
