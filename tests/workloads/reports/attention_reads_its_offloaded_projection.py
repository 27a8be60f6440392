# MultiheadAttention reads the weights of its output layer without calling it, so its offloading hook never runs.
# expect: error tensor-device-mismatch
# exit: 1
# culprit: out_proj
# hint: preload_module_classes=\["MultiheadAttention"\]
# fix: torch.device("cuda")) => torch.device("cuda"), preload_module_classes=["MultiheadAttention"])
import torch
from accelerate import cpu_offload
from torch import nn


class Pool(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention = nn.MultiheadAttention(8, 2)

    def forward(self, x):
        return x + self.attention(x, x, x)[0]


model = cpu_offload(Pool(), torch.device("cuda"))  # ORIGIN
with torch.no_grad():
    result = model(torch.ones(3, 1, 8).cuda())
assert model.attention.out_proj.weight.is_meta
