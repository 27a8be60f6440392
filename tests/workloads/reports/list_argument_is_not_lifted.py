# A quantizer stores each layer's arguments on the CPU, and lifts those that are tensors. One is a list of tensors.
# expect: error tensor-device-mismatch
# exit: 1
# culprit: cosines|rotary
# fix: if torch.is_tensor(value) else value => if torch.is_tensor(value) else [each.to(device) for each in value]
import torch
from torch import nn


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(8, 8)

    def forward(self, hidden, mask, rotary):
        cosines, sines = rotary
        hidden = self.project(hidden) * mask
        return hidden * cosines + hidden.flip(-1) * sines


def lifted(arguments, device):
    return {key: value.to(device) if torch.is_tensor(value) else value for key, value in arguments.items()}


angles = torch.arange(32.0).view(4, 8)  # ORIGIN
stored = {"hidden": torch.randn(4, 8), "mask": torch.ones(4, 1), "rotary": [angles.cos(), angles.sin()]}
with torch.no_grad():
    output = Block().cuda()(**lifted(stored, "cuda"))
