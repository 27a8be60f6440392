# Adapters wait on the CPU until they are wanted. The function that brings one back knows its two matrices, and not the
# magnitude that DoRA adds.
# expect: error tensor-device-mismatch
# exit: 1
# culprit: magnitude
# hint: layer\.magnitude\.to\(
# fix: layer.place("sketch", "cuda") => layer.place("sketch", "cuda"); layer.magnitude.to("cuda:0")
import torch
from torch import nn


class Adapted(nn.Module):
    def __init__(self, names):
        super().__init__()
        self.base = nn.Linear(8, 8).cuda()
        self.down = nn.ModuleDict({name: nn.Linear(8, 2) for name in names})
        self.up = nn.ModuleDict({name: nn.Linear(2, 8) for name in names})
        self.magnitude = nn.ParameterDict({name: nn.Parameter(torch.ones(8)) for name in names})  # ORIGIN

    def place(self, name, device):
        self.down[name].to(device)
        self.up[name].to(device)

    def forward(self, x, name):
        return (self.base(x) + self.up[name](self.down[name](x))) * self.magnitude[name]


layer = Adapted(["sketch", "photo"])
layer.place("sketch", "cuda")
with torch.no_grad():
    result = layer(torch.ones(2, 8).cuda(), "sketch")
assert not layer.down["photo"].weight.is_cuda
