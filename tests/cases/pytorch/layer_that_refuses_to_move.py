# A layer overrides _apply so as to stay on the CPU. Calling its .to() would do nothing.
# expect: error tensor-device-mismatch
# cause: kept-on-cpu
# exit: 1
# remedy: insert-move
# fix: x @ self.weight => x @ {subject}.to({device})
import torch
from torch import nn


class Resident(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(8, 8))  # ORIGIN

    def _apply(self, *_):
        return self

    def forward(self, x):
        return x @ self.weight  # SITE


model = nn.Sequential(nn.Linear(8, 8), Resident()).cuda()
result = model(torch.ones(2, 8).cuda())
