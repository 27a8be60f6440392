# A 4-bit weight carries its scales and its code book in a state object, whose move forgets the code book.
# expect: error tensor-device-mismatch
# exit: 1
# culprit: book
# fix: self.scales = self.scales.to(device) => self.scales, self.book = self.scales.to(device), self.book.to(device)
import torch
from torch import nn


class State:
    def __init__(self, weight):
        self.scales = weight.abs().amax(1, keepdim=True)
        self.book = torch.linspace(-1, 1, 16, device=weight.device)  # ORIGIN

    def to(self, device):
        self.scales = self.scales.to(device)


class Linear4(nn.Module):
    def __init__(self, weight):
        super().__init__()
        self.state = State(weight)
        self.register_buffer("codes", torch.bucketize(weight / self.state.scales, self.state.book).clamp(max=15))

    def _apply(self, convert, *options):
        super()._apply(convert, *options)
        self.state.to(self.codes.device)
        return self

    def forward(self, x):
        return x @ (self.state.book.take(self.codes) * self.state.scales).T


layer = Linear4(torch.randn(8, 8, device="cuda:0")).to("cuda:1")
result = layer(torch.ones(2, 8, device="cuda:1"))
assert result.device.index == 1
