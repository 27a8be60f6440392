# A mask's constructor picks "cuda" unless it is given a device, and the attention checks devices itself.
# expect: error tensor-device-mismatch
# exit: 1
# culprit: starts|mask
# hint: torch\.tensor\(\.\.\., device="cuda:1"\)
# fix: device=device or "cuda") => device="cuda:1")
import torch
from torch import nn


class Mask:
    def __init__(self, lengths, device=None):
        self.starts = torch.tensor([0, *lengths], device=device or "cuda").cumsum(0)  # ORIGIN


def attend(query, mask):
    if mask.starts.device != query.device:
        raise ValueError("The mask and the query should be on the same device")
    sequence = torch.bucketize(torch.arange(len(query), device=query.device), mask.starts, right=True)
    return (query @ query.T).masked_fill(sequence[:, None] != sequence, -1e9).softmax(-1) @ query


class Layer(nn.Linear):
    def forward(self, x):
        mask = Mask([2, 3])  # ORIGIN
        return attend(super().forward(x), mask)


result = Layer(8, 8).to("cuda:1")(torch.ones(5, 8).to("cuda:1"))
assert result.device.index == 1
