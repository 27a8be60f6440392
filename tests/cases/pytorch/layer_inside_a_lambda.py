# expect: error tensor-device-mismatch
# cause: layer-hidden-in-callable
# exit: 1
# remedy: rewrite
# fix: inner = nn => self.inner = inner = nn
import torch
from torch import nn


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(8)
        inner = nn.Linear(8, 8)
        self.branch = lambda x: inner(x).relu()  # ORIGIN

    def forward(self, x):
        return self.branch(self.norm(x))


block = Block().cuda()
result = block(torch.ones(2, 8).cuda())
